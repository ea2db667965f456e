//! Converts between JSON and minijinja's values, keeping the spelling of numbers.

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind};
use serde_json::{Map, Value};

use super::{bounds, number};
use crate::model::{limits, text};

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
/// out. It stops as soon as the result is sure to be past the limits of a value.
pub fn to_json(value: &minijinja::Value) -> Result<Option<Value>, Error> {
    let mut room = Room(limits::VALUE_BYTES);
    // The caller applies the exact limit. This one only keeps the stack from overflowing.
    convert(value, &mut room, limits::VALUE_DEPTH + 2)
}

/// How many more bytes the result may take as JSON.
struct Room(usize);

impl Room {
    fn take(&mut self, bytes: usize) -> Result<(), Error> {
        let left = self.0.checked_sub(bytes);
        self.0 = left.ok_or_else(bounds::result_too_large)?;
        Ok(())
    }
}

fn convert(
    value: &minijinja::Value,
    room: &mut Room,
    depth: usize,
) -> Result<Option<Value>, Error> {
    let Some(depth) = depth.checked_sub(1) else {
        return Err(bounds::too_large("the result", "64 levels of nesting"));
    };
    if number::is_number(value) {
        let text = value.to_string();
        room.take(text.len())?;
        // JSON has no infinity or NaN.
        let not_finite = |_| Error::new(ErrorKind::InvalidOperation, format!("it comes to {text}"));
        return Ok(Some(Value::Number(text.parse().map_err(not_finite)?)));
    }
    let json = match value.kind() {
        ValueKind::Undefined => return Ok(None),
        ValueKind::None => Value::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Seq | ValueKind::Iterable => {
            // Its commas are paid for first, so that a huge list is refused at once.
            let length = value.len();
            room.take(length.unwrap_or(0))?;
            let mut array = Vec::new();
            for item in value.try_iter()? {
                room.take(usize::from(length.is_none()))?;
                array.push(convert(&item, room, depth)?.unwrap_or(Value::Null));
            }
            Value::Array(array)
        }
        ValueKind::Map => {
            let mut object = Map::new();
            for key in value.try_iter()? {
                if let Some(member) = convert(&value.get_item(&key)?, room, depth)? {
                    let key = key.to_string();
                    room.take(key.len() + r#""":,"#.len())?;
                    object.insert(key, member);
                }
            }
            Value::Object(object)
        }
        _ => {
            let text = value.to_string();
            room.take(text.len())?;
            text.into()
        }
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
