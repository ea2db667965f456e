//! JSON values into the template engine and out again, with nothing lost on the way.

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind};
use serde_json::{Map, Value};

use super::number;
use crate::model::text;

// By hand, because serde would hand over a big-number JSON value as a map.
pub fn from_json(value: &Value) -> minijinja::Value {
    match value {
        Value::Null => ().into(),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number::from_json(number),
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(from_json).collect(),
        Value::Object(map) => {
            minijinja::Value::from_pairs(map.iter().map(|(key, item)| (key, from_json(item))))
        }
    }
}

/// `None` is undefined.
pub fn to_json(value: &minijinja::Value) -> Result<Option<Value>, Error> {
    Ok(Some(match value.kind() {
        _ if number::is_number(value) => {
            let not_finite =
                |_| Error::new(ErrorKind::InvalidOperation, format!("it comes to {value}"));
            Value::Number(value.to_string().parse().map_err(not_finite)?)
        }
        ValueKind::Undefined => return Ok(None),
        ValueKind::None => Value::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Seq | ValueKind::Iterable => {
            let items = value
                .try_iter()?
                .map(|item| to_json(&item).map(Option::unwrap_or_default));
            items.collect::<Result<_, _>>()?
        }
        ValueKind::Map => {
            let mut map = Map::new();
            for key in value.try_iter()? {
                map.extend(to_json(&value.get_item(&key)?)?.map(|item| (key.to_string(), item)));
            }
            Value::Object(map)
        }
        _ => value.to_string().into(),
    }))
}

/// How a value reads inside text.
pub fn printed(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        other => text::plain(other).into_owned(),
    }
}
