//! Conversions that operators, filters and tests make before minijinja sees their arguments.

use minijinja::value::ValueKind;
use minijinja::{Error, State, Value};

use super::{number, stock, undefined};

/// A copy of `value` with `convert` applied to every number in it, however deep.
/// In a strict template, it fails if any part of `value` is missing.
pub fn map_numbers(
    state: &State,
    value: &Value,
    convert: &dyn Fn(&Value) -> Value,
) -> Result<Value, Error> {
    state.consume_fuel(1)?;
    if number::is_number(value) {
        return Ok(convert(value));
    }
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => value
            .try_iter()?
            .map(|item| map_numbers(state, &item, convert))
            .collect(),
        ValueKind::Map => {
            let mut pairs = Vec::new();
            for key in value.try_iter()? {
                let item = map_numbers(state, &value.get_item(&key)?, convert)?;
                pairs.push((key, item));
            }
            Ok(Value::from_pairs(pairs))
        }
        _ => {
            undefined::check_defined(state, value)?;
            Ok(value.clone())
        }
    }
}

/// The item or key of `collection` that is the same number as `item`, or else `item` itself.
/// This is how `1.10` is found in `[1.1]` and in `["1.10"]`.
pub fn matching_member(item: &Value, collection: &Value) -> Value {
    let Some(members) = collection.as_object().and_then(|object| object.try_iter()) else {
        return item.clone();
    };
    members
        .take(stock::FUEL as usize)
        .find(|member| number::same_number(item, member))
        .unwrap_or_else(|| item.clone())
}

/// Makes a value print as `true` or as nothing, where minijinja would print `True` or `None`.
pub fn printable(value: &Value) -> Value {
    match value.kind() {
        ValueKind::Bool => Value::from(value.is_true().to_string()),
        ValueKind::None => Value::from(""),
        _ => value.clone(),
    }
}
