//! Units of time, and the conversion of a time that is written with one.

use serde::{Deserialize, Serialize};

use crate::text::to_digits;

/// A unit's symbol, its other names, and its length in seconds as a factor and a power of ten.
struct Definition {
    symbol: &'static str,
    names: &'static [&'static str],
    factor: f64,
    power: i32,
}

const fn unit(symbol: &'static str, names: &'static [&'static str], factor: f64, power: i32) -> Definition {
    Definition { symbol, names, factor, power }
}

const UNITS: [Definition; 8] = [
    unit("s", &["sec", "second"], 1.0, 0),
    unit("ps", &["picosecond"], 1.0, -12),
    unit("ns", &["nanosecond"], 1.0, -9),
    unit("us", &["µs", "μs", "microsecond"], 1.0, -6),
    unit("ms", &["msec", "millisecond"], 1.0, -3),
    unit("min", &["minute"], 60.0, 0),
    unit("h", &["hr", "hour"], 3600.0, 0),
    unit("d", &["day"], 86_400.0, 0),
];

/// The endings that make any text a time. Other texts, such as `3d`, stay text.
const SUFFIXES: [&str; 9] = ["ps", "ns", "us", "µs", "μs", "ms", "s", "min", "h"];

/// What a model time of 1 stands for. The default is the second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeUnit(u8);

impl TimeUnit {
    /// The unit of a model that names none.
    pub const SECOND: Self = Self(0);

    /// The symbols of all units.
    pub fn symbols() -> impl Iterator<Item = &'static str> + Clone {
        UNITS.iter().map(|unit| unit.symbol)
    }

    /// The unit with a symbol or a name such as `min` or `Minutes`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim().to_lowercase();
        let find =
            |name: &str| UNITS.iter().position(|unit| unit.symbol == name || unit.names.contains(&name));
        find(&name)
            .or_else(|| find(name.strip_suffix('s').filter(|rest| rest.len() > 1)?))
            .map(|own| Self(own as u8))
    }

    fn definition(self) -> &'static Definition {
        UNITS.get(usize::from(self.0)).unwrap_or(&UNITS[0])
    }

    /// Such as `min`.
    pub fn symbol(self) -> &'static str {
        self.definition().symbol
    }

    /// Converts a time from the unit `given` to this one.
    pub fn convert(self, time: f64, given: Self) -> f64 {
        let (from, to) = (given.definition(), self.definition());
        // Moving the decimal point rounds once, where multiplying would round twice.
        let shifted = format!("{time}e{}", from.power - to.power).parse().unwrap_or(time);
        if from.factor == to.factor { shifted } else { shifted * from.factor / to.factor }
    }

    /// A time in this unit as seconds, without the stray last digits of a product.
    pub fn to_seconds(self, time: f64) -> f64 {
        match self.definition().factor {
            _ if self == Self::SECOND => time,
            1.0 => Self::SECOND.convert(time, self),
            factor => to_digits(time * factor, 15),
        }
    }

    /// Reads a time with a unit, such as `2.5ms`, and converts it to this unit.
    pub fn read(self, text: &str) -> Option<f64> {
        let text =
            Some(text.trim()).filter(|text| text.starts_with(|c: char| c.is_ascii_digit() || c == '.'))?;
        let (number, given) =
            SUFFIXES.iter().find_map(|suffix| Some((text.strip_suffix(suffix)?, Self::named(suffix)?)))?;
        Some(self.convert(number.trim_end().parse().ok().filter(|number: &f64| number.is_finite())?, given))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_converts_from_its_own_unit() {
        let read = |unit, text| TimeUnit::named(unit).unwrap().read(text);
        assert_eq!(read("Minutes", "90s"), Some(1.5));
        assert_eq!(read("min", "0.1 min"), Some(0.1));
        assert_eq!(read("days", "36h"), Some(1.5));
        assert_eq!(read("ms", "0.3us"), Some(0.0003));
        assert_eq!(read("s", "3d"), None);
        assert_eq!(TimeUnit::named("m"), None);
    }
}
