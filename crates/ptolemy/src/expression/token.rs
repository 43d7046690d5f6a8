//! A value together with its type, which Ptolemy II calls a token. tryst's values alone cannot tell an `int`
//! from a `long`.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tryst_common::value::{Table, Value};

use super::types::Type;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Token {
    pub value: Value,
    pub ty: Type,
}

impl Token {
    /// Finds the type of a value. `hint` supplies what the value does not show: that a whole number is a
    /// long, or what an empty array would hold.
    pub fn new(value: Value, hint: &Type) -> Self {
        let ty = match &value {
            _ if *hint == Type::Any => Type::Any,
            Value::Nil => Type::Unknown,
            Value::Bool(_) => Type::Boolean,
            Value::Int(int) if *hint == Type::Long || i32::try_from(*int).is_err() => Type::Long,
            Value::Int(_) => Type::Int,
            Value::Float(_) => Type::Double,
            Value::Text(_) => Type::String,
            Value::Table(table) if !table.fields().is_empty() => Type::record(
                table.named().map(|(name, field)| (name, Self::new(field.clone(), &hint.field(name)).ty)),
            ),
            Value::Table(_) if matches!(hint, Type::Array(_)) && !hint.is_mixed() => hint.clone(),
            Value::Table(table) => {
                let items = table.list().iter().map(|item| Self::new(item.clone(), &hint.item()).ty);
                Type::array(items.fold(Type::Unknown, |common, item| common.join(&item)))
            }
        };
        Self { value, ty }
    }

    /// A token whose whole numbers are ints, where they fit.
    pub fn of(value: impl Into<Value>) -> Self {
        Self::new(value.into(), &Type::General)
    }

    /// The zero to subtract this token from. For a record it is a record of zeros.
    pub fn zero(&self) -> Self {
        let fields = self.fields();
        if fields.is_empty() {
            return Self::whole(0, if self.ty == Type::Any { &Type::Any } else { &Type::Int });
        }
        Self::record(fields.into_iter().map(|(name, field)| (name, field.zero())).collect())
    }

    /// A whole number of the type `ty`. An int overflows as in Java, keeping the low 32 bits.
    pub(super) fn whole(number: i64, ty: &Type) -> Self {
        Self::new(if *ty == Type::Int { (number as i32).into() } else { number.into() }, ty)
    }

    /// An array whose items are converted to their common type.
    pub fn array(items: Vec<Self>) -> Result<Self> {
        ensure!(!items.iter().any(|item| item.value.is_nil()), "nil in an array is not supported");
        let mut common = Type::common(items.iter().map(|item| &item.ty));
        if common == Type::Any && items.iter().any(|item| has_float(&item.value)) {
            common = Type::Double;
        }
        Value::list(items.iter().map(|item| item.value.clone())).check_limits()?;
        let items = items.into_iter().map(|item| item.convert(&common).value);
        Ok(Self { value: Value::list(items), ty: Type::array(common) })
    }

    /// An array whose items are left as they are, either because they share a type already or because each
    /// keeps its own.
    pub(super) fn list(items: Vec<Self>) -> Self {
        let ty = Type::array(Type::common(items.iter().map(|item| &item.ty)));
        Self { value: Value::list(items.into_iter().map(|item| item.value)), ty }
    }

    pub fn record(fields: Vec<(&str, Self)>) -> Self {
        let ty = Type::record(fields.iter().map(|(name, field)| (*name, field.ty.clone())));
        Self { value: Value::table(fields.into_iter().map(|(name, field)| (name, field.value))), ty }
    }

    /// The items of an array, or `None` if this is not one.
    pub fn items(&self) -> Option<Vec<Self>> {
        let array = self.value.as_table().filter(|table| table.fields().is_empty())?;
        let hint = self.ty.item();
        Some(array.list().iter().map(|item| Self::new(item.clone(), &hint)).collect())
    }

    pub fn field(&self, name: &str) -> Option<Self> {
        Some(Self::new(self.value.get(name)?.clone(), &self.ty.field(name)))
    }

    /// The fields of a record. Any other token has none.
    pub(super) fn fields(&self) -> Vec<(&str, Self)> {
        let named = self.value.as_table().into_iter().flat_map(Table::named);
        named.map(|(name, field)| (name, Self::new(field.clone(), &self.ty.field(name)))).collect()
    }

    /// Widens the token, as a port of the type `target` does. If there is no such conversion, it stays as it
    /// is.
    pub fn convert(self, target: &Type) -> Self {
        if self.ty == *target {
            return self;
        }
        match (&self.value, target) {
            (Value::Int(int), Type::Double) => Self::of(*int as f64),
            (Value::Int(_), Type::Long) => Self { ty: Type::Long, ..self },
            (Value::Bool(_) | Value::Int(_) | Value::Float(_), Type::String) => Self::of(self.to_text()),
            (Value::Table(table), Type::Record(_)) if !table.fields().is_empty() => {
                let fields = self.fields().into_iter();
                Self::record(fields.map(|(name, field)| (name, field.convert(&target.field(name)))).collect())
            }
            (Value::Table(_), Type::Double) => Self { value: to_floats(&self.value), ty: Type::Any },
            (Value::Nil, _) => self,
            (_, Type::Array(item)) => {
                let items = self.items().unwrap_or_else(|| vec![self]);
                Self::new(Value::list(items.into_iter().map(|own| own.convert(item).value)), target)
            }
            _ => self,
        }
    }

    /// The text that the token contributes when it is added to a string.
    pub fn to_text(&self) -> String {
        match &self.value {
            Value::Text(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            _ => self.to_literal(),
        }
    }

    /// The token as Ptolemy II prints it, with a string in quotes.
    pub(super) fn to_literal(&self) -> String {
        match (&self.value, self.items()) {
            (Value::Int(int), _) if self.ty == Type::Long => format!("{int}L"),
            (Value::Float(float), _) => double_text(*float),
            (_, Some(items)) => {
                format!("{{{}}}", items.iter().map(Self::to_literal).collect::<Vec<_>>().join(", "))
            }
            (Value::Table(_), None) => {
                let fields = self.fields().into_iter();
                let fields: Vec<_> =
                    fields.map(|(name, field)| format!("{name} = {}", field.to_literal())).collect();
                format!("{{{}}}", fields.join(", "))
            }
            (other, _) => other.to_string(),
        }
    }
}

/// Prints a double as Ptolemy II does: with at most 13 decimals, or 15 before an exponent.
fn double_text(number: f64) -> String {
    if !number.is_finite() {
        return number.to_string().replace("inf", "Infinity");
    }
    let decimals = |text: &str| text.split(['.', 'E']).nth(1).map_or(0, str::len);
    let is_plain = number == 0.0 || number.abs() > 1e-3 && number.abs() < 1e6;
    let text = match if is_plain { format!("{number}") } else { format!("{number:E}") } {
        shortest if is_plain && decimals(&shortest) > 13 => format!("{number:.13}"),
        shortest if decimals(&shortest) > 15 => format!("{number:.15E}"),
        shortest => shortest,
    };
    let (digits, exponent) = text.split_at(text.find('E').unwrap_or(text.len()));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    format!("{whole}.{:0<1}{exponent}", fraction.trim_end_matches('0'))
}

/// Whether a value is a float, or an array with a float in it.
pub fn has_float(value: &Value) -> bool {
    matches!(value, Value::Float(_))
        || value.as_table().is_some_and(|table| table.list().iter().any(has_float))
}

/// Turns a whole number, or those in an array, into floats.
pub fn to_floats(value: &Value) -> Value {
    match value {
        Value::Int(int) => Value::Float(*int as f64),
        Value::Table(table) if table.fields().is_empty() => Value::list(table.list().iter().map(to_floats)),
        _ => value.clone(),
    }
}
