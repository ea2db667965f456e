//! Schemas whose names tell a reader the type, as a real schema's words would tell a person.
//!
//! A name's first letter is the type. For a list or a tuple, the rest is the name of its items.

use proptest::prelude::*;
use serde_json::{Value, json};

/// The default of every password.
pub const SECRET: &str = "hunter2";

/// A name and its schema.
type Named = (String, Value);

pub fn any_schema() -> impl Strategy<Value = Named> {
    let nested = leaf().prop_recursive(2, 12, 3, |inner| {
        let list = inner
            .clone()
            .prop_map(|(name, item)| (format!("l{name}"), json!({"type": "array", "items": item})));
        let tuple = inner
            .clone()
            .prop_map(|(name, item)| (format!("y{name}"), json!({"prefixItems": [item, item]})));
        prop_oneof![3 => object(inner.clone()), 1 => union(inner), 1 => list, 1 => tuple]
    });
    prop_oneof![1 => nested.clone(), 4 => object(nested.boxed())].prop_map(|(name, mut schema)| {
        schema["$defs"] = json!({"count": {"type": "integer", "default": 3}});
        (format!("{name}_"), schema)
    })
}

fn leaf() -> impl Strategy<Value = Named> {
    let many = Vec::from_iter(1..=14);
    let titled = json!([{"const": 1, "title": "prod"}, {"const": "2", "title": "dev"}]);
    // Each with a default that it may be given.
    let leaves = vec![
        ("s", json!({"type": "string"}), json!("rc ")),
        (
            "s",
            json!({"type": "string", "format": "multiline"}),
            json!(""),
        ),
        ("s", json!({"type": ["string", "null"]}), json!("null")),
        (
            "s",
            json!({"type": "string", "format": "date"}),
            json!("2027-01-01"),
        ),
        (
            "s",
            json!({"type": "string", "format": "password"}),
            json!(SECRET),
        ),
        ("n", json!({"type": "number"}), json!(30)),
        (
            "n",
            json!({"allOf": [{"$ref": "#/$defs/count"}, {"minimum": 1}]}),
            json!(4),
        ),
        ("b", json!({"type": "boolean"}), json!(true)),
        (
            "e",
            json!({"enum": ["dev", "prod", "prod eu"]}),
            json!("dev"),
        ),
        ("e", json!({"const": "prod"}), json!("prod")),
        ("m", json!({"enum": ["1", 1, true, "", null]}), json!("1")),
        ("m", json!({"enum": many}), json!(14)),
        ("m", json!({"oneOf": titled}), json!(1)),
        (
            "le",
            json!({"type": "array", "items": {"enum": ["prod", "a b", "dev"]}}),
            json!(["dev", "prod"]),
        ),
        (
            "lm",
            json!({"type": "array", "items": {"enum": many}}),
            json!([14]),
        ),
        ("a", json!({}), json!("no")),
        ("j", json!({"type": "object"}), json!({"a": [1]})),
    ];
    let variants = (
        prop::sample::select(leaves),
        prop::bool::weighted(0.6),
        prop::bool::weighted(0.1),
    );
    variants.prop_map(|((name, mut schema, default), has_default, read_only)| {
        if has_default {
            schema["default"] = default;
        }
        schema["readOnly"] = read_only.into();
        (name.to_owned(), schema)
    })
}

fn properties(
    inner: BoxedStrategy<Named>,
    prefix: &'static str,
) -> impl Strategy<Value = Value> + Clone {
    prop::collection::vec((inner, prop::bool::weighted(0.3)), 1..4).prop_map(move |members| {
        let mut schema = json!({"type": "object", "properties": {}});
        let mut required = Vec::new();
        for (index, ((name, member), is_required)) in members.into_iter().enumerate() {
            let key = format!("{name}{prefix}{index}");
            schema["properties"][&key] = member;
            required.extend(is_required.then_some(key));
        }
        schema["required"] = required.into();
        schema
    })
}

fn object(inner: BoxedStrategy<Named>) -> impl Strategy<Value = Named> {
    let parts = (
        properties(inner, ""),
        properties(leaf().boxed(), "x"),
        properties(leaf().boxed(), "z"),
        0..7,
    );
    parts.prop_map(|(mut schema, one, other, condition)| {
        let first = schema["properties"]
            .as_object()
            .unwrap()
            .keys()
            .next()
            .unwrap()
            .clone();
        let is = |mode| json!({"required": ["e"], "properties": {"e": {"const": mode}}});
        let conditions = match condition {
            0 => json!({"if": is("prod"), "then": one, "else": other}),
            1 => json!({"oneOf": [{"allOf": [is("dev"), one]}, {"allOf": [is("prod"), other]}]}),
            2 => json!({"allOf": [{"if": is("prod"), "then": {"properties": {first: false}}}]}),
            3 => json!({"dependentSchemas": {first: one}}),
            4 => json!({"dependentRequired": {first: ["a"]}}),
            _ => return ("o".into(), schema),
        };
        schema["properties"]["e"] = json!({"enum": ["dev", "prod"], "default": "dev"});
        schema
            .as_object_mut()
            .unwrap()
            .extend(conditions.as_object().unwrap().clone());
        ("o".into(), schema)
    })
}

fn union(inner: BoxedStrategy<Named>) -> impl Strategy<Value = Named> {
    let alternative = properties(inner, "");
    (alternative.clone(), alternative).prop_map(|(mut one, mut other)| {
        one["properties"]["e"] = json!({"const": "dev"});
        other["properties"]["e"] = json!({"const": "prod"});
        ("u".into(), json!({"oneOf": [one, other]}))
    })
}
