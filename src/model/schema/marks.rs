//! The parts of a value that its schema marks as secret or read-only.

use serde_json::Value;

use super::{pointer, resolve};

/// Stands in for a secret, whatever its length.
pub const MASK: &str = "••••••";

#[derive(Clone, Copy)]
pub enum Mark {
    Secret,
    ReadOnly,
}

/// The JSON Pointers of the parts of `value` that are marked `format: password` or `writeOnly: true`.
///
/// A mark in any alternative or conditional branch counts, since a value that fits none must stay secret too.
pub fn secrets(schema: &Value, value: &Value) -> Vec<String> {
    Mark::Secret.find(schema, &[schema], value)
}

/// `value` with [`MASK`] in place of each secret. `schemas` are the subschemas of `root` that apply to it.
pub fn masked(root: &Value, schemas: &[&Value], value: &Value) -> Value {
    let mut masked = value.clone();
    for at in Mark::Secret.find(root, schemas, value) {
        if let Some(secret) = masked.pointer_mut(&at) {
            *secret = MASK.into();
        }
    }
    masked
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
        at: &str,
        found: &mut Vec<String>,
    ) {
        let expanded = resolve::expand_branches(root, schemas);
        if expanded.iter().any(|schema| self.is_on(schema)) {
            return found.push(at.into());
        }
        for (key, member) in resolve::members(value) {
            // Asked one by one, so that a name in one branch does not hide what another says of unnamed properties.
            let inner: Vec<_> = expanded
                .iter()
                .flat_map(|schema| resolve::of_property(&[schema], key))
                .collect();
            self.collect(root, &inner, member, &pointer(at, key), found);
        }
        for (index, item) in resolve::items(value).iter().enumerate() {
            let mut inner = resolve::of_item(&expanded, index);
            inner.extend(expanded.iter().filter_map(|schema| schema.get("contains")));
            self.collect(root, &inner, item, &format!("{at}/{index}"), found);
        }
    }
}
