//! Fills a value's missing properties from their defaults.

use serde_json::Value;

use super::{pointer, resolve};

/// Each default that is tried by itself costs a validation of the whole value.
const MOST_TRIED: usize = 100;

struct Missing<'a> {
    /// The JSON Pointer to the object that lacks it.
    parent: String,
    key: &'a str,
    default: &'a Value,
    /// It is reached through `properties` alone, with no `$ref` or `allOf` on the way.
    direct: bool,
}

/// Adds each missing property that has a `default`, also behind `$ref` and `allOf`.
///
/// A shared definition's default may not suit every place that uses it, so it never makes a valid value invalid.
pub fn fill_defaults(schema: &Value, value: &mut Value) {
    let mut missing = Vec::new();
    find_missing(schema, &[schema], schema, value, "", &mut missing);
    let (direct, shared): (Vec<_>, Vec<_>) = missing.iter().partition(|missing| missing.direct);
    *value = with_added(value, &direct);
    if shared.is_empty() {
        return;
    }
    let Ok(validator) = jsonschema::validator_for(schema) else {
        return;
    };
    let with_all = with_added(value, &shared);
    if validator.is_valid(&with_all) || !validator.is_valid(value) {
        *value = with_all;
        return;
    }
    for one in shared.into_iter().take(MOST_TRIED) {
        let with_one = with_added(value, &[one]);
        if validator.is_valid(&with_one) {
            *value = with_one;
        }
    }
}

/// `direct` is the one of `schemas` that is reached through `properties` alone, or null.
fn find_missing<'a>(
    root: &'a Value,
    schemas: &[&'a Value],
    direct: &Value,
    value: &Value,
    at: &str,
    missing: &mut Vec<Missing<'a>>,
) {
    let Some(object) = value.as_object() else {
        return;
    };
    let expanded = resolve::expand(root, schemas);
    for key in resolve::property_names(&expanded) {
        let declared: Vec<_> = expanded
            .iter()
            .filter_map(|schema| schema["properties"].get(key))
            .collect();
        let direct = &direct["properties"][key];
        if let Some(inner) = object.get(key) {
            find_missing(root, &declared, direct, inner, &pointer(at, key), missing);
        } else if let Some(default) = resolve::expand(root, &declared)
            .iter()
            .find_map(|schema| schema.get("default"))
        {
            missing.push(Missing {
                parent: at.into(),
                key,
                default,
                direct: direct.get("default").is_some(),
            });
        }
    }
}

fn with_added(value: &Value, missing: &[&Missing]) -> Value {
    let mut filled = value.clone();
    for Missing {
        parent,
        key,
        default,
        ..
    } in missing
    {
        if let Some(Value::Object(object)) = filled.pointer_mut(parent) {
            object.insert((*key).into(), (*default).clone());
        }
    }
    filled
}
