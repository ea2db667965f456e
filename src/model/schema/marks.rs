//! The parts of a value that its schema marks as secret or read-only.

use serde_json::Value;

use super::pointer::pointer;
use super::resolve;

/// Stands in for a secret, whatever its length.
pub const MASK: &str = "••••••";

#[derive(Clone, Copy)]
pub enum Mark {
    Secret,
    ReadOnly,
}

/// The JSON Pointers to the parts of `value` that are marked `format: password` or `writeOnly`.
///
/// A mark counts in any alternative or conditional branch, whether or not that one applies, since
/// an invalid value must stay secret too.
pub fn secrets(schema: &Value, value: &Value) -> Vec<String> {
    Mark::Secret.find(schema, &[schema], value)
}

/// `value` as it may be shown or exported, with [`MASK`] in place of each secret.
pub fn without_secrets(schema: Option<&Value>, value: &Value) -> Value {
    match schema {
        Some(schema) if !value.is_null() => masked(schema, &[schema], value),
        _ => value.clone(),
    }
}

/// Like [`without_secrets`], for a part of a value. `schemas` are the subschemas of `root` that
/// apply to that part.
pub fn masked(root: &Value, schemas: &[&Value], value: &Value) -> Value {
    let mut masked = value.clone();
    for field in Mark::Secret.find(root, schemas, value) {
        if let Some(secret) = masked.pointer_mut(&field) {
            *secret = MASK.into();
        }
    }
    masked
}

/// Whether any part of a value of this schema could be secret.
pub fn has_secrets(schema: &Value) -> bool {
    Mark::Secret.is_within(schema, &[schema])
}

impl Mark {
    pub fn is_on(self, schema: &Value) -> bool {
        match self {
            Self::Secret => schema["format"] == "password" || schema["writeOnly"] == true,
            Self::ReadOnly => schema["readOnly"] == true,
        }
    }

    /// Whether it is on these schemas, or on anything inside them.
    pub fn is_within(self, root: &Value, schemas: &[&Value]) -> bool {
        resolve::reach(root, schemas, resolve::contents)
            .iter()
            .any(|schema| self.is_on(schema))
    }

    /// The JSON Pointers of the outermost marked parts of `value`.
    pub fn find(self, root: &Value, schemas: &[&Value], value: &Value) -> Vec<String> {
        let mut found = Vec::new();
        if self.is_within(root, schemas) {
            self.collect(root, schemas, value, "", &mut found);
        }
        found
    }

    fn collect(
        self,
        root: &Value,
        schemas: &[&Value],
        value: &Value,
        field: &str,
        found: &mut Vec<String>,
    ) {
        let expanded = resolve::expand_branches(root, schemas);
        if expanded.iter().any(|schema| self.is_on(schema)) {
            found.push(field.into());
            return;
        }
        for (key, member) in resolve::members(value) {
            // Ask each schema separately. Otherwise one branch that names the property would hide
            // a mark in another branch's `unevaluatedProperties`.
            let inner: Vec<_> = expanded
                .iter()
                .flat_map(|schema| resolve::of_property(&[schema], key))
                .collect();
            self.collect(root, &inner, member, &pointer(field, key), found);
        }
        for (index, item) in resolve::items(value).iter().enumerate() {
            let mut inner = resolve::of_item(&expanded, index);
            inner.extend(expanded.iter().filter_map(|schema| schema.get("contains")));
            self.collect(root, &inner, item, &format!("{field}/{index}"), found);
        }
    }
}
