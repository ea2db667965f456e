//! Finds the subschemas that apply to a value.
//!
//! In each function, `root` is the whole schema, against which a `$ref` is resolved, and `expanded`
//! is the result of [`expand`] or [`expand_branches`].

use std::collections::HashSet;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

/// The schemas, each followed by all those that it includes through `$ref` and `allOf`.
pub fn expand<'a>(root: &'a Value, schemas: &[&'a Value]) -> Vec<&'a Value> {
    reach(root, schemas, |schema| {
        items(&schema["allOf"]).iter().collect()
    })
}

/// Like [`expand`], but adds every alternative and conditional branch, whether it applies or not.
pub fn expand_branches<'a>(root: &'a Value, schemas: &[&'a Value]) -> Vec<&'a Value> {
    reach(root, schemas, branches)
}

pub(super) fn branches(schema: &Value) -> Vec<&Value> {
    let mut branches = Vec::new();
    for keyword in ["allOf", "anyOf", "oneOf"] {
        branches.extend(items(&schema[keyword]));
    }
    for keyword in ["then", "else"] {
        branches.extend(schema.get(keyword));
    }
    for keyword in ["dependentSchemas", "dependencies"] {
        branches.extend(members(&schema[keyword]).map(|(_, branch)| branch));
    }
    branches
}

/// Walks depth first from `schemas`, through `$ref` and `children`. Each schema is visited once, so
/// a recursive schema is safe.
pub fn reach<'a>(
    root: &'a Value,
    schemas: &[&'a Value],
    children: impl Fn(&'a Value) -> Vec<&'a Value>,
) -> Vec<&'a Value> {
    let mut found = Vec::new();
    let mut visited = HashSet::new();
    let mut stack: Vec<_> = schemas.iter().rev().copied().collect();
    while let Some(schema) = stack.pop() {
        if visited.insert(std::ptr::from_ref(schema)) {
            found.push(schema);
            stack.extend(children(schema).into_iter().rev());
            let reference = schema["$ref"].as_str();
            stack.extend(reference.and_then(|reference| resolve(root, reference)));
        }
    }
    found
}

/// The properties that the expanded schemas of an object declare, in order and once each.
pub fn property_names<'a>(expanded: &[&'a Value]) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    let declared = expanded
        .iter()
        .flat_map(|schema| members(&schema["properties"]));
    declared
        .map(|(key, _)| key.as_str())
        .filter(|key| seen.insert(*key))
        .collect()
}

/// The schemas that apply to an object's property `key`, the most specific first.
pub fn of_property<'a>(expanded: &[&'a Value], key: &str) -> Vec<&'a Value> {
    let mut specific = Vec::new();
    let mut fallbacks = Vec::new();
    for schema in expanded {
        let mut own = Vec::new();
        own.extend(schema["properties"].get(key));
        for (pattern, property) in members(&schema["patternProperties"]) {
            if matches_pattern(pattern, key) {
                own.push(property);
            }
        }
        if own.is_empty() {
            fallbacks.extend(schema.get("additionalProperties"));
        }
        specific.extend(own);
    }
    if specific.is_empty() {
        for schema in expanded {
            fallbacks.extend(schema.get("unevaluatedProperties"));
        }
    }
    [specific, fallbacks].concat()
}

/// The schemas that apply to an array's item at `index`.
pub fn of_item<'a>(expanded: &[&'a Value], index: usize) -> Vec<&'a Value> {
    let item_schema = |schema: &&'a Value| {
        let candidates = [
            prefix_items(schema).get(index),
            schema.get("items"),
            schema.get("additionalItems"),
            schema.get("unevaluatedItems"),
        ];
        // An array under `items` is not a schema, but the older way to write `prefixItems`.
        candidates
            .into_iter()
            .flatten()
            .find(|item| !item.is_array())
    };
    expanded.iter().filter_map(item_schema).collect()
}

/// The schemas of an array's first items. Older drafts list them under `items`.
pub fn prefix_items(schema: &Value) -> &[Value] {
    items(schema.get("prefixItems").unwrap_or(&schema["items"]))
}

/// The items of an array, and none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The members of an object, and none for anything else.
pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The items of an array, or the values of an object.
pub(super) fn contents(value: &Value) -> Vec<&Value> {
    items(value)
        .iter()
        .chain(members(value).map(|(_, member)| member))
        .collect()
}

/// Asks the validator, so that the pattern is read in its dialect of regular expressions.
fn matches_pattern(pattern: &str, key: &str) -> bool {
    jsonschema::validator_for(&json!({"pattern": pattern}))
        .is_ok_and(|validator| validator.is_valid(&key.into()))
}

/// Where a `$ref` leads, if that is inside `root`.
pub(super) fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let (id, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    let document = if id.is_empty() {
        root
    } else {
        find_by_keyword(root, "$id", id)?
    };
    let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
    if fragment.is_empty() || fragment.starts_with('/') {
        return document.pointer(&fragment);
    }
    find_by_keyword(document, "$anchor", &fragment)
}

/// The first schema, at any depth, whose `keyword` is `name`.
fn find_by_keyword<'a>(schema: &'a Value, keyword: &str, name: &str) -> Option<&'a Value> {
    if schema[keyword] == name {
        return Some(schema);
    }
    contents(schema)
        .into_iter()
        .find_map(|inner| find_by_keyword(inner, keyword, name))
}
