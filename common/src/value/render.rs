//! Values as JSON, which is also how people see them.

use std::fmt;

use serde::{Serialize, Serializer};

use super::Value;

/// Serialises a value as plain JSON. What JSON lacks (infinities, NaN, keys that are not strings)
/// becomes a string.
pub struct Json<'a>(pub &'a Value);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Nil => json.serialize_unit(),
            Value::Bool(truth) => json.serialize_bool(*truth),
            Value::Int(int) => json.serialize_i64(*int),
            Value::Float(float) if float.is_finite() => json.serialize_f64(*float),
            Value::Float(float) if float.is_nan() => json.serialize_str("nan"),
            Value::Float(float) => json.collect_str(float),
            Value::Text(bytes) => json.serialize_str(&String::from_utf8_lossy(bytes)),
            Value::Table(table) if table.fields().is_empty() => {
                json.collect_seq(table.list().iter().map(Json))
            }
            Value::Table(table) => json.collect_map(table.iter().map(|(key, value)| {
                let key = match key {
                    Value::Text(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
                    Value::Float(float) => format!("{float:?}"),
                    other => other.to_string(),
                };
                (key, Json(value))
            })),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nil => out.write_str("nil"),
            Self::Float(float) if !float.is_finite() => write!(out, "{float}"),
            _ => out.write_str(&serde_json::to_string(&Json(self)).map_err(|_| fmt::Error)?),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_render_the_same_whatever_order_built_them() {
        let entries =
            [(2, Value::from("b")), (7, f64::INFINITY.into()), (1, Value::list([1, 2])), (3, ().into())];
        let forward = Value::table(entries.clone());
        assert_eq!(forward, Value::table(entries.into_iter().rev()));
        assert_eq!(forward.to_string(), r#"{"1":[1,2],"2":"b","7":"inf"}"#);
    }
}
