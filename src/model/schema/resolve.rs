//! Finds the subschemas that apply to a value. `root` is the whole schema, where each `$ref` starts.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

/// The schemas themselves and all that they bring in by `$ref` and `allOf`, each before those that it brings in.
pub fn expand<'a>(root: &'a Value, schemas: &[&'a Value]) -> Vec<&'a Value> {
    reach(root, schemas, |schema| {
        items(&schema["allOf"]).iter().collect()
    })
}

/// As [`expand`], with every alternative and every conditional branch, whether it applies or not.
pub fn expand_branches<'a>(root: &'a Value, schemas: &[&'a Value]) -> Vec<&'a Value> {
    reach(root, schemas, |schema| {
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
    })
}

/// Follows `$ref` and `next`. Each schema is visited once, so one that refers to itself comes to an end.
pub fn reach<'a>(
    root: &'a Value,
    schemas: &[&'a Value],
    next: impl Fn(&'a Value) -> Vec<&'a Value>,
) -> Vec<&'a Value> {
    let mut found = Vec::new();
    let mut visited = HashSet::new();
    let mut waiting: Vec<_> = schemas.iter().rev().copied().collect();
    while let Some(schema) = waiting.pop() {
        if visited.insert(std::ptr::from_ref(schema)) {
            found.push(schema);
            waiting.extend(next(schema).into_iter().rev());
            waiting.extend(target(root, schema));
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

/// What the expanded schemas of an object say about its property `key`.
pub fn of_property<'a>(expanded: &[&'a Value], key: &str) -> Vec<&'a Value> {
    let mut named = Vec::new();
    let mut unnamed = Vec::new();
    for schema in expanded {
        let patterns =
            members(&schema["patternProperties"]).filter(|(pattern, _)| matches(pattern, key));
        let mut own: Vec<_> = schema["properties"].get(key).into_iter().collect();
        own.extend(patterns.map(|(_, property)| property));
        if own.is_empty() {
            unnamed.extend(schema.get("additionalProperties"));
        }
        named.extend(own);
    }
    if named.is_empty() {
        unnamed.extend(
            expanded
                .iter()
                .filter_map(|schema| schema.get("unevaluatedProperties")),
        );
    }
    [named, unnamed].concat()
}

/// What the expanded schemas of an array say about its item at `index`.
pub fn of_item<'a>(expanded: &[&'a Value], index: usize) -> Vec<&'a Value> {
    let of_one = |schema: &&'a Value| {
        let rest = ["items", "additionalItems", "unevaluatedItems"]
            .into_iter()
            .filter_map(|keyword| schema.get(keyword));
        prefix_items(schema)
            .get(index)
            .into_iter()
            .chain(rest)
            .find(|item| !item.is_array())
    };
    expanded.iter().filter_map(of_one).collect()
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

/// By the validator, whose dialect of regular expressions is the one that counts.
fn matches(pattern: &str, key: &str) -> bool {
    jsonschema::validator_for(&json!({"pattern": pattern}))
        .is_ok_and(|validator| validator.is_valid(&key.into()))
}

/// Where the schema's `$ref` leads, if that is inside `root`.
fn target<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    let reference = schema["$ref"].as_str()?;
    let (id, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    let document = if id.is_empty() {
        root
    } else {
        named(root, "$id", id)?
    };
    let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
    document
        .pointer(&fragment)
        .or_else(|| named(document, "$anchor", &fragment))
}

fn named<'a>(schema: &'a Value, keyword: &str, name: &str) -> Option<&'a Value> {
    if schema[keyword] == name {
        return Some(schema);
    }
    contents(schema)
        .into_iter()
        .find_map(|inner| named(inner, keyword, name))
}
