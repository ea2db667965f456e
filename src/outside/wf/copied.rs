//! The payload fields that a gate copies into the run's state.
//!
//! wf fails the run if one is missing, or does not fit the state field that it lands in. The gate's
//! own schema need say nothing of either.

use serde_json::{Map, Value, json};

use crate::model::schema::resolve::{expand, of_property};
use crate::model::{limits, text};
use crate::outside::json::Lenient;

/// Where the state's schema is put in the payload's, so that its `$ref`s still lead somewhere.
const STATE_DEFINITION: &str = "wf_state";
/// Keywords of a state field that say nothing about a value which is sent.
const STATE_ONLY: [&str; 3] = ["reducer", "trace", "default"];

#[derive(Clone, Default)]
pub struct Copied {
    fields: Vec<Field>,
    state_schema: Value,
}

#[derive(Clone)]
struct Field {
    /// The keys that lead to it in the payload.
    path: Vec<String>,
    /// It must fit each of these.
    schemas: Vec<Value>,
    /// wf merges it with the state's present value, and checks the result.
    is_merged: bool,
}

impl Copied {
    pub fn new(artifact: &Value, step: &str) -> Self {
        let mut state_schema = artifact["plan"]["state_schema"].clone();
        let nodes = artifact["plan"]["nodes"].items().iter();
        let mut fields: Vec<_> = nodes
            .filter(|node| node["id"] == step)
            .flat_map(|node| node["resume"].items())
            .map(|binding| Field::new(binding, &state_schema))
            .filter(|field| field.path.len() <= limits::VALUE_DEPTH)
            .collect();
        let mut has_refs = false;
        for schema in fields.iter_mut().flat_map(|field| &mut field.schemas) {
            has_refs |= move_refs(schema);
        }
        move_refs(&mut state_schema);
        let state_schema = if has_refs { state_schema } else { Value::Null };
        Self {
            fields,
            state_schema,
        }
    }

    /// Changes a payload's schema so that it takes only what the state can.
    pub fn restrict(&self, payload: &mut Value) {
        for field in &self.fields {
            require(payload, &field.path, &field.schemas);
        }
        if !self.state_schema.is_null() {
            let mut definitions = payload["$defs"].as_object().cloned().unwrap_or_default();
            definitions.insert(STATE_DEFINITION.into(), self.state_schema.clone());
            payload["$defs"] = definitions.into();
        }
    }

    /// Names the fields that cannot be checked in full from here.
    pub fn note(&self) -> Option<String> {
        let merged = self.fields.iter().filter(|field| field.is_merged);
        let names: Vec<_> = merged.map(|field| field.path.join(".")).collect();
        (!names.is_empty()).then(|| {
            let names = text::list(&names, "and");
            format!(
                "wf merges {names} into the run's state, and may still refuse the result, \
                 which fails the run."
            )
        })
    }
}

impl Field {
    fn new(binding: &Value, root: &Value) -> Self {
        let target = field_path(&binding["target"]);
        let keys = target.strip_prefix(&["state".into()]).unwrap_or(&target);
        let mut declared = expand(root, &[root]);
        for key in keys {
            declared = expand(root, &of_property(&declared, key));
        }
        let reducer = declared.iter().find_map(|schema| schema.get("reducer"));
        let reducer = reducer.map(|reducer| reducer["name"].as_str().unwrap_or(reducer.text()));
        let reducer = reducer.map_or("replace", |name| name.trim_start_matches("wf.std."));
        let keyword = |name: &str| declared.iter().find_map(|schema| schema.get(name));
        let item = keyword("items").cloned().unwrap_or(json!({}));
        let list = json!({"type": "array", "items": item});
        let schemas = match reducer {
            _ if keys.is_empty() => Vec::new(),
            "replace" => declared.iter().copied().map(own_keywords).collect(),
            "append" => vec![json!({"anyOf": [list, {"allOf": [item], "not": {"type": "array"}}]})],
            "set_union" => vec![list],
            "merge_object" => vec![json!({"type": "object"})],
            "add" | "max" => Vec::from_iter(keyword("type").map(|kind| json!({"type": kind}))),
            _ => Vec::new(),
        };
        Self {
            path: field_path(&binding["source"]),
            schemas,
            is_merged: reducer != "replace",
        }
    }
}

/// Leaves out `$ref` and `allOf`, since what they include is listed beside it.
fn own_keywords(schema: &Value) -> Value {
    let mut schema = schema.clone();
    if let Some(keywords) = schema.as_object_mut() {
        keywords.retain(|key, _| {
            !STATE_ONLY.contains(&key.as_str()) && key != "$ref" && key != "allOf"
        });
    }
    schema
}

/// Points each local `$ref` into [`STATE_DEFINITION`], and says whether there was any.
fn move_refs(schema: &mut Value) -> bool {
    let mut found = false;
    if let Some(pointer) = schema["$ref"].text().strip_prefix('#') {
        schema["$ref"] = format!("#/$defs/{STATE_DEFINITION}{pointer}").into();
        found = true;
    }
    match schema {
        Value::Object(members) => members
            .values_mut()
            .for_each(|inner| found |= move_refs(inner)),
        Value::Array(items) => items.iter_mut().for_each(|inner| found |= move_refs(inner)),
        _ => {}
    }
    found
}

/// wf writes a path as a dotted TOML key, or as `{"parts": […]}`.
fn field_path(source: &Value) -> Vec<String> {
    let Some(dotted) = source.as_str() else {
        return serde_json::from_value(source["parts"].clone()).unwrap_or_default();
    };
    if let Ok(keys) = toml_edit::Key::parse(dotted) {
        return keys.iter().map(|key| key.get().to_owned()).collect();
    }
    let keys = dotted.split('.').filter(|key| !key.is_empty());
    keys.map(String::from).collect()
}

/// Changes `schema` so that it requires the field at `path`, and that field fits each of `also`.
fn require(schema: &mut Value, path: &[String], also: &[Value]) {
    if *schema == true {
        *schema = json!({});
    }
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    let Some((field, rest)) = path.split_first() else {
        return also.iter().for_each(|other| narrow(schema, other));
    };
    schema.entry("type").or_insert("object".into());
    if let Value::Array(required) = schema.entry("required").or_insert(json!([]))
        && !required.iter().any(|name| name == field)
    {
        required.push(field.as_str().into());
    }
    // Adding a property to a closed schema would let through what wf refuses, so it starts from what
    // any other property has to fit.
    let others = schema.get("additionalProperties").cloned();
    if let Value::Object(properties) = schema.entry("properties").or_insert(json!({})) {
        let property = properties
            .entry(field)
            .or_insert(others.unwrap_or(json!({})));
        require(property, rest, also);
    }
}

/// Makes `schema` take only what `other` takes too. An untyped field just gets the other's keywords,
/// which gives it a plain form.
fn narrow(schema: &mut Map<String, Value>, other: &Value) {
    match other {
        Value::Object(keywords) if schema.is_empty() => schema.clone_from(keywords),
        Value::Object(keywords)
            if keywords
                .iter()
                .all(|(key, value)| schema.get(key) == Some(value)) => {}
        _ => {
            if let Value::Array(all) = schema.entry("allOf").or_insert(json!([])) {
                all.push(other.clone());
            }
        }
    }
}
