//! A value with its type, which tells an `int` from a `long`. Tokens convert to wider types, and to text.

use anyhow::{Result, ensure};
use tryst_common::value::{Table, Value};

use super::Type;

#[derive(Clone, Debug, Default)]
pub struct Token {
    pub value: Value,
    pub ty: Type,
}

impl Token {
    /// `hint` supplies what the value does not show: that a whole number is a long, or what an empty array would hold.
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

    /// What leaves a token like this one as it is, when added to it.
    pub fn zero(&self) -> Self {
        match self.fields() {
            fields if fields.is_empty() => {
                Self::whole(0, if self.ty == Type::Any { &self.ty } else { &Type::Int })
            }
            fields => Self::record(fields.into_iter().map(|(name, field)| (name, field.zero())).collect()),
        }
    }

    /// A whole number, of which an int keeps the low 32 bits.
    pub(super) fn whole(number: i64, ty: &Type) -> Self {
        Self::new(if *ty == Type::Int { (number as i32).into() } else { number.into() }, ty)
    }

    /// An array whose items are converted to their common type.
    pub(super) fn array(items: Vec<Self>) -> Result<Self> {
        ensure!(!items.iter().any(|item| item.value.is_nil()), "nil in an array is not supported");
        let mut common = Type::common(items.iter().map(|item| &item.ty));
        if common == Type::Any && items.iter().any(|item| has_float(&item.value)) {
            common = Type::Double;
        }
        Value::list(items.iter().map(|item| item.value.clone())).check_limits()?;
        let items = items.into_iter().map(|item| item.convert(&common).value);
        Ok(Self { value: Value::list(items), ty: Type::array(common) })
    }

    /// An array of results, which already have a common type or are meant to keep their own.
    pub(super) fn list(items: Vec<Self>) -> Self {
        let ty = Type::array(Type::common(items.iter().map(|item| &item.ty)));
        Self { value: Value::list(items.into_iter().map(|item| item.value)), ty }
    }

    pub(super) fn record(fields: Vec<(&str, Self)>) -> Self {
        let ty = Type::record(fields.iter().map(|(name, field)| (*name, field.ty.clone())));
        Self { value: Value::table(fields.into_iter().map(|(name, field)| (name, field.value))), ty }
    }

    /// `None` unless it is an array.
    pub(super) fn items(&self) -> Option<Vec<Self>> {
        let (table, hint) =
            (self.value.as_table().filter(|table| table.fields().is_empty())?, self.ty.item());
        Some(table.list().iter().map(|item| Self::new(item.clone(), &hint)).collect())
    }

    pub(super) fn field(&self, name: &str) -> Option<Self> {
        Some(Self::new(self.value.get(name)?.clone(), &self.ty.field(name)))
    }

    /// There are none unless it is a record.
    pub(super) fn fields(&self) -> Vec<(&str, Self)> {
        let named = self.value.as_table().into_iter().flat_map(Table::named);
        named.map(|(name, field)| (name, Self::new(field.clone(), &self.ty.field(name)))).collect()
    }

    /// Widens it, as a port of that type does. What has no conversion to the type stays as it is.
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

    /// What it adds to a string.
    pub fn to_text(&self) -> String {
        match &self.value {
            Value::Text(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            _ => self.to_literal(),
        }
    }

    /// As Ptolemy II writes it, with a string in quotes.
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

/// Ptolemy II writes at most 13 decimals, or 15 before an exponent.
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

/// Whether it is a float, or an array of them.
pub fn has_float(value: &Value) -> bool {
    matches!(value, Value::Float(_))
        || value.as_table().is_some_and(|table| table.list().iter().any(has_float))
}

pub fn to_floats(value: &Value) -> Value {
    match value {
        Value::Int(int) => Value::Float(*int as f64),
        Value::Table(table) if table.fields().is_empty() => Value::list(table.list().iter().map(to_floats)),
        _ => value.clone(),
    }
}
