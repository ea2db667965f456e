//! Converts between JSON and minijinja's values, keeping the spelling of numbers.

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind};
use serde_json::{Map, Value};

use super::number;
use crate::model::text;

/// Written by hand, because through serde a number of arbitrary precision would arrive as a map.
pub fn from_json(value: &Value) -> minijinja::Value {
    match value {
        Value::Null => ().into(),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number::from_json(number),
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(from_json).collect(),
        Value::Object(map) => {
            let pairs = map.iter().map(|(key, item)| (key, from_json(item)));
            minijinja::Value::from_pairs(pairs)
        }
    }
}

/// Returns `None` for an undefined value. Inside a list one becomes null; from a map it is left
/// out.
pub fn to_json(value: &minijinja::Value) -> Result<Option<Value>, Error> {
    if number::is_number(value) {
        // JSON has no infinity or NaN.
        let not_finite =
            |_| Error::new(ErrorKind::InvalidOperation, format!("it comes to {value}"));
        let number = value.to_string().parse().map_err(not_finite)?;
        return Ok(Some(Value::Number(number)));
    }
    let json = match value.kind() {
        ValueKind::Undefined => return Ok(None),
        ValueKind::None => Value::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Seq | ValueKind::Iterable => {
            let mut array = Vec::new();
            for item in value.try_iter()? {
                array.push(to_json(&item)?.unwrap_or(Value::Null));
            }
            Value::Array(array)
        }
        ValueKind::Map => {
            let mut object = Map::new();
            for key in value.try_iter()? {
                if let Some(member) = to_json(&value.get_item(&key)?)? {
                    object.insert(key.to_string(), member);
                }
            }
            Value::Object(object)
        }
        _ => value.to_string().into(),
    };
    Ok(Some(json))
}

/// How a template prints a value: null as nothing, a string without quotes, the rest as JSON.
pub fn to_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        other => text::plain(other).into_owned(),
    }
}
