//! What a schema implies about its field without saying so outright.

use serde_json::{Map, Value};

use super::field_schema::{FieldSchema, Merged};
use crate::model::text;

/// Text that may be longer than this gets several lines.
const MAX_SINGLE_LINE_LENGTH: u64 = 500;

/// A title that comes through `$ref` names the type and not this field, so it is used only for an
/// object.
pub fn title(schema: &FieldSchema) -> Option<&str> {
    if let Some(own) = schema
        .subschemas
        .iter()
        .find_map(|part| part["title"].as_str())
    {
        return Some(own);
    }
    let merged = schema.merged();
    if merged.has("properties") {
        merged.text("title")
    } else {
        None
    }
}

/// The declared type or, failing that, the type that its other keywords call for.
pub fn type_name<'a>(merged: &Merged<'a>) -> Option<&'a str> {
    if let Some(declared) = merged.type_name() {
        Some(declared)
    } else if merged.has("properties") {
        Some("object")
    } else if merged.has("items") || merged.has("prefixItems") {
        Some("array")
    } else {
        None
    }
}

pub fn is_multiline(merged: &Merged) -> bool {
    let max_length = merged.get("maxLength").and_then(Value::as_u64);
    matches!(
        merged.text("format"),
        Some("multiline" | "textarea" | "markdown")
    ) || max_length.is_some_and(|length| length > MAX_SINGLE_LINE_LENGTH)
}

/// Alternatives that only limit a text or a number, such as two formats, can share one field.
pub fn needs_choosing(schema: &FieldSchema, alternatives: &[&Value]) -> bool {
    let is_typed_in = matches!(
        schema.merged().type_name(),
        Some("string" | "integer" | "number")
    );
    let lists_values = |alternative: &&Value| !schema.merge(&[alternative]).options().is_empty();
    !is_typed_in || alternatives.iter().any(lists_values)
}

/// The keywords beside a `oneOf` or `anyOf` that decide what field each alternative gets.
pub fn shared_by_alternatives(merged: &Merged) -> Option<Value> {
    let mut shared = Map::new();
    for keyword in ["type", "items", "required"] {
        if let Some(value) = merged.get(keyword) {
            shared.insert(keyword.into(), value.clone());
        }
    }
    (!shared.is_empty()).then_some(shared.into())
}

/// One alternative of a `oneOf` or `anyOf`.
pub struct Alternative<'a> {
    parent: &'a FieldSchema,
    schema: &'a Value,
    merged: Merged<'a>,
    /// The properties that can have only one value. They tell it from the other alternatives.
    pub tags: Vec<Tag<'a>>,
}

pub struct Tag<'a> {
    pub key: &'a str,
    value: &'a Value,
}

impl<'a> Alternative<'a> {
    pub fn new(parent: &'a FieldSchema, schema: &'a Value) -> Self {
        let merged = parent.merge(&[schema]);
        let mut tags = Vec::new();
        for key in merged.property_names() {
            if let Some(value) = parent.merge(&merged.property(key)).sole_value() {
                tags.push(Tag { key, value });
            }
        }
        Self {
            parent,
            schema,
            merged,
            tags,
        }
    }

    /// Whether `value` is meant as this alternative. With the right tags it is, even if not valid.
    pub fn describes(&self, value: &Value) -> bool {
        match self.merged.sole_value() {
            Some(only) => value == only,
            None if self.tags.is_empty() => self.parent.accepts(self.schema, value),
            None => self.tags.iter().all(|tag| value[tag.key] == *tag.value),
        }
    }

    pub fn label(&self) -> Option<String> {
        let name = self
            .schema
            .get("title")
            .or(self.tags.first().map(|tag| tag.value))
            .or(self.merged.get("title"))
            .or(self.merged.sole_value())
            .or(self.merged.get("type"))?;
        Some(text::plain(name).into_owned())
    }
}
