//! A value in a workflow file, together with the path to it.

use serde_json::Value;

use crate::model::schema;

#[derive(Clone)]
pub struct Field<'a> {
    /// A JSON Pointer from the top of the file, such as `/steps/0/id`.
    pub pointer: String,
    /// Null if the file has nothing there.
    pub value: &'a Value,
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self {
            pointer: String::new(),
            value,
        }
    }

    pub fn get(&self, key: &str) -> Self {
        Self {
            pointer: schema::pointer(&self.pointer, key),
            value: &self.value[key],
        }
    }

    /// False both for a missing key and for a key with nothing after it.
    pub fn has_value(&self) -> bool {
        !self.value.is_null()
    }

    /// True even for a key with nothing after it.
    pub fn has_key(&self, key: &str) -> bool {
        self.value.get(key).is_some()
    }

    /// The items of a list. A single value counts as a list of one.
    pub fn items(&self) -> Vec<Self> {
        let item = |(index, value)| Self {
            pointer: format!("{}/{index}", self.pointer),
            value,
        };
        match self.value {
            Value::Null => Vec::new(),
            Value::Array(items) => items.iter().enumerate().map(item).collect(),
            _ => vec![self.clone()],
        }
    }

    /// The keys of a mapping, each with its field. Empty for anything else.
    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        schema::resolve::members(self.value)
            .map(|(key, _)| (key.as_str(), self.get(key)))
            .collect()
    }

    /// The key to call it by in a message. An item of a list goes by the list's key.
    pub fn key(&self) -> &str {
        let is_index = |part: &str| part.parse::<usize>().is_ok();
        let mut parts = self.pointer.rsplit('/');
        parts.find(|part| !is_index(part)).unwrap_or_default()
    }
}
