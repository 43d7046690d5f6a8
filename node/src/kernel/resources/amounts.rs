//! Adding a container's amounts as they are written, so that ten times 0.1 is 1.

/// A sum is taken for a decimal number if it is near one with this many digits.
const DIGITS: i32 = 12;
/// How near, as a share of the larger operand. Some fifty additions can go that far wrong.
const NOISE: f64 = 1e-14;

/// `level + amount`, without the error of floats where the sum is plainly a short decimal number.
pub fn add(level: f64, amount: f64) -> f64 {
    let sum = level + amount;
    if (level.fract() == 0.0 && amount.fract() == 0.0) || !sum.is_finite() {
        return sum;
    }
    let (smaller, larger) = (level.abs().min(amount.abs()), level.abs().max(amount.abs()));
    let decimals = DIGITS - libm::log10(larger).ceil() as i32;
    // Beyond 1e22 a power of ten is not exact itself.
    let scale = (0..decimals.clamp(0, 22)).fold(1.0, |scale, _| scale * 10.0);
    let decimal = (sum * scale).round() / scale;
    // A tiny amount must not be taken for noise on a large level.
    let noise = (larger * NOISE).min(smaller / 1000.0);
    // Adding 0 turns -0 into 0.
    if (decimal - sum).abs() <= noise { decimal + 0.0 } else { sum }
}

#[cfg(test)]
mod tests {
    use super::add;

    #[test]
    fn decimals_and_simple_fractions_come_out_even() {
        let times =
            |count: u32, start: f64, amount: f64| (0..count).fold(start, |level, _| add(level, amount));
        assert_eq!([times(3, 0.0, 0.1), times(10, 1.0, -0.1), times(7, 0.0, 0.07)], [0.3, 0.0, 0.49]);
        assert_eq!(times(1_000_000, 0.0, 0.001), 1000.0);
        for parts in [3, 7, 12, 60] {
            let part = 1.0 / f64::from(parts);
            assert_eq!([times(100 * parts, 0.0, part), times(parts, 1.0, -part)], [100.0, 0.0], "{parts}");
        }
    }

    #[test]
    fn no_real_amount_is_lost() {
        assert_eq!([add(4e15, 1.0), add(1e6, 1e-9), add(1e-30, 1e-30)], [4e15 + 1.0, 1e6 + 1e-9, 2e-30]);
    }
}
