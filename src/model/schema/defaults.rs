//! A schema's `default` keywords: finding them, and filling a value in from them.

use serde_json::Value;

use super::pointer::pointer;
use super::resolve;

/// How many defaults are tried one at a time. Each try validates the whole value.
const MAX_TRIED_SINGLY: usize = 100;

/// The JSON Pointer to each `default` keyword in `schema`.
pub fn default_pointers(schema: &Value) -> Vec<String> {
    let mut found = Vec::new();
    find_defaults(schema, "", &mut found);
    found
}

/// Goes by keyword, so that a property which is merely called `default` is not taken for one.
fn find_defaults(schema: &Value, schema_pointer: &str, found: &mut Vec<String>) {
    for (keyword, value) in resolve::members(schema) {
        let here = pointer(schema_pointer, keyword);
        match keyword.as_str() {
            "default" => found.push(here),
            "items" if value.is_object() => find_defaults(value, &here, found),
            // Each of these holds a map or a list of schemas.
            "properties" | "$defs" | "definitions" | "items" | "prefixItems" | "allOf"
            | "anyOf" | "oneOf" => {
                for (name, subschema) in resolve::members(value) {
                    find_defaults(subschema, &pointer(&here, name), found);
                }
                for (index, subschema) in resolve::items(value).iter().enumerate() {
                    find_defaults(subschema, &format!("{here}/{index}"), found);
                }
            }
            _ => {}
        }
    }
}

/// A property that a value lacks, and that has a default.
struct Missing<'a> {
    /// The JSON Pointer to the object that lacks it.
    parent: String,
    key: &'a str,
    default: &'a Value,
    /// The default is reached through `properties` alone, with no `$ref` or `allOf` on the way.
    direct: bool,
}

/// Adds each missing property that has a `default`.
///
/// A default behind `$ref` or `allOf` is shared, and may not suit every place that uses it. So it
/// is left out if it would make a valid value invalid.
pub fn fill_defaults(schema: &Value, value: &mut Value) {
    let mut missing = Vec::new();
    find_missing(schema, &[schema], schema, value, "", &mut missing);
    let (direct, shared): (Vec<_>, Vec<_>) = missing.iter().partition(|missing| missing.direct);
    *value = with_defaults(value, &direct);
    if !shared.is_empty() {
        fill_shared_defaults(schema, value, &shared);
    }
}

fn fill_shared_defaults(schema: &Value, value: &mut Value, shared: &[&Missing]) {
    let Ok(validator) = super::validate::validator(schema) else {
        return;
    };
    let with_all = with_defaults(value, shared);
    if validator.is_valid(&with_all) || !validator.is_valid(value) {
        *value = with_all;
        return;
    }
    for one in shared.iter().take(MAX_TRIED_SINGLY) {
        let with_one = with_defaults(value, &[one]);
        if validator.is_valid(&with_one) {
            *value = with_one;
        }
    }
}

/// `schemas` all apply to `value`. `direct_schema` is the one among them that is reached through
/// `properties` alone, or null if there is none.
fn find_missing<'a>(
    root: &'a Value,
    schemas: &[&'a Value],
    direct_schema: &Value,
    value: &Value,
    value_pointer: &str,
    missing: &mut Vec<Missing<'a>>,
) {
    let Some(object) = value.as_object() else {
        return;
    };
    let expanded = resolve::expand(root, schemas);
    for key in resolve::property_names(&expanded) {
        let property_schemas: Vec<_> = expanded
            .iter()
            .filter_map(|schema| schema["properties"].get(key))
            .collect();
        let direct_schema = &direct_schema["properties"][key];
        if let Some(member) = object.get(key) {
            let here = pointer(value_pointer, key);
            find_missing(
                root,
                &property_schemas,
                direct_schema,
                member,
                &here,
                missing,
            );
        } else if let Some(default) = first_default(root, &property_schemas) {
            missing.push(Missing {
                parent: value_pointer.into(),
                key,
                default,
                direct: direct_schema.get("default").is_some(),
            });
        }
    }
}

fn first_default<'a>(root: &'a Value, schemas: &[&'a Value]) -> Option<&'a Value> {
    let expanded = resolve::expand(root, schemas);
    expanded.iter().find_map(|schema| schema.get("default"))
}

fn with_defaults(value: &Value, missing: &[&Missing]) -> Value {
    let mut filled = value.clone();
    for property in missing {
        if let Some(Value::Object(object)) = filled.pointer_mut(&property.parent) {
            object.insert(property.key.into(), property.default.clone());
        }
    }
    filled
}
