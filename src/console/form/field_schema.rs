//! What a schema says about one field, after following `$ref`, `allOf` and "or null".

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use jsonschema::{Registry, Validator};
use serde_json::Value;

use crate::model::schema::{self, Mark, resolve};

/// A subschema that is compiled by itself finds the rest of its document at this address.
const DOCUMENT_URI: &str = "urn:holdpoint:form";

#[derive(Clone)]
pub struct FieldSchema {
    document: Arc<Document>,
    /// The subschemas that apply to the field. Where they disagree, the first one wins.
    pub subschemas: Vec<Value>,
}

/// The schema of the whole value, which all of its fields share.
struct Document {
    root: Value,
    registry: Option<Registry<'static>>,
    /// Compiled subschemas, by their text. Conditions are tested again after every key.
    validators: Mutex<HashMap<String, Option<Validator>>>,
}

impl Document {
    fn compile(&self, subschema: &str) -> Option<Validator> {
        let absolute_ref = format!(r#""$ref":"{DOCUMENT_URI}#"#);
        let subschema = subschema.replace(r##""$ref":"#"##, &absolute_ref);
        let subschema: Value = subschema.parse().ok()?;
        let options = jsonschema::options().with_registry(self.registry.as_ref()?);
        options.build(&subschema).ok()
    }
}

impl FieldSchema {
    /// For the field that holds a whole value.
    pub fn new(root: Value) -> Self {
        let registry = Registry::new()
            .add(DOCUMENT_URI, root.clone())
            .and_then(|registry| registry.prepare())
            .ok()
            .filter(|_| schema::check_bounds(&root).is_ok());
        let subschemas = vec![root.clone()];
        let document = Arc::new(Document {
            root,
            registry,
            validators: Mutex::default(),
        });
        Self {
            document,
            subschemas,
        }
    }

    pub fn anything() -> Self {
        Self::new(Value::Bool(true))
    }

    /// For another field of the same value.
    pub fn with_subschemas(&self, subschemas: Vec<Value>) -> Self {
        Self {
            document: self.document.clone(),
            subschemas,
        }
    }

    /// For a field of the same value that the schema says nothing about.
    pub fn unconstrained(&self) -> Self {
        self.with_subschemas(Vec::new())
    }

    /// For the item at `index`, if this is the schema of an array.
    pub fn of_item(&self, index: usize) -> Self {
        let subschemas = resolve::of_item(&self.merged().parts, index);
        self.with_subschemas(subschemas.into_iter().cloned().collect())
    }

    pub fn root(&self) -> &Value {
        &self.document.root
    }

    pub fn merged(&self) -> Merged<'_> {
        self.merge(&self.subschema_refs())
    }

    /// Merges any subschemas of this document.
    pub fn merge<'a>(&'a self, subschemas: &[&'a Value]) -> Merged<'a> {
        let parts = resolve::reach(self.root(), subschemas, always_applying);
        Merged { parts }
    }

    /// The one value that the field's own declaration allows. A condition that narrows the field to
    /// one value does not count, because it must not answer for the user.
    pub fn declared_sole_value(&self) -> Option<&Value> {
        let declaration = self.subschemas.first()?;
        self.merge(&[declaration]).sole_value()
    }

    /// Whether `value` is valid under a subschema of this document.
    pub fn accepts(&self, subschema: &Value, value: &Value) -> bool {
        let document = &self.document;
        let mut validators = document
            .validators
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let validator = validators
            .entry(subschema.to_string())
            .or_insert_with_key(|text| document.compile(text));
        validator
            .as_ref()
            .is_some_and(|validator| validator.is_valid(value))
    }

    /// Whether the schema offers null by name. One that merely has no `type` does not.
    pub fn is_nullable(&self) -> bool {
        let accepts_null = |subschema| self.accepts(subschema, &Value::Null);
        self.merged().parts.into_iter().any(mentions_null)
            && self.subschemas.iter().all(accepts_null)
    }

    pub fn may_hold_secrets(&self) -> bool {
        Mark::Secret.is_within(self.root(), &self.subschema_refs())
    }

    /// A copy of `value` with its secrets hidden.
    pub fn masked(&self, value: &Value) -> Value {
        schema::masked(self.root(), &self.subschema_refs(), value)
    }

    /// The JSON Pointers of the read-only parts of `value`.
    pub fn read_only_pointers(&self, value: &Value) -> Vec<String> {
        Mark::ReadOnly.find(self.root(), &self.subschema_refs(), value)
    }

    fn subschema_refs(&self) -> Vec<&Value> {
        self.subschemas.iter().collect()
    }
}

/// The schema's `oneOf` and then its `anyOf`, each without the alternative that is null.
pub fn alternatives(schema: &Value) -> impl Iterator<Item = Vec<&Value>> {
    ["oneOf", "anyOf"].into_iter().map(|keyword| {
        let listed = resolve::items(&schema[keyword]).iter();
        listed.filter(|item| item["type"] != "null").collect()
    })
}

/// Its `allOf`, and an alternative that has no other but null.
fn always_applying(schema: &Value) -> Vec<&Value> {
    let mut applying: Vec<_> = resolve::items(&schema["allOf"]).iter().collect();
    for choices in alternatives(schema) {
        if let [only] = choices[..] {
            applying.push(only);
        }
    }
    applying
}

fn mentions_null(schema: &Value) -> bool {
    if resolve::items(&schema["enum"]).contains(&Value::Null) {
        return true;
    }
    ["type", "anyOf", "oneOf"]
        .into_iter()
        .flat_map(|keyword| resolve::items(&schema[keyword]))
        .any(|item| item == "null" || item["type"] == "null")
}

/// Subschemas that all apply, read as if they were one.
pub struct Merged<'a> {
    pub parts: Vec<&'a Value>,
}

impl<'a> Merged<'a> {
    pub fn get(&self, keyword: &str) -> Option<&'a Value> {
        self.parts.iter().find_map(|schema| schema.get(keyword))
    }

    pub fn has(&self, keyword: &str) -> bool {
        self.get(keyword).is_some()
    }

    pub fn text(&self, keyword: &str) -> Option<&'a str> {
        self.get(keyword)?.as_str()
    }

    pub fn is_marked(&self, mark: Mark) -> bool {
        self.parts.iter().any(|schema| mark.is_on(schema))
    }

    /// Its declared type, if it has exactly one besides null.
    pub fn type_name(&self) -> Option<&'a str> {
        self.parts.iter().find_map(|schema| {
            let listed = resolve::items(&schema["type"]).iter();
            let listed: Vec<_> = listed.filter(|name| *name != "null").collect();
            match listed[..] {
                [only] => only.as_str(),
                _ => schema["type"].as_str(),
            }
        })
    }

    /// The values that every `enum` and `const` allows. Empty if it has neither keyword.
    pub fn options(&self) -> Vec<&'a Value> {
        let listed = |schema: &&'a Value| match schema.get("const") {
            Some(only) => Some(std::slice::from_ref(only)),
            None => schema["enum"].as_array().map(Vec::as_slice),
        };
        let mut lists = self.parts.iter().filter_map(listed);
        let mut options: Vec<_> = lists.next().unwrap_or_default().iter().collect();
        for list in lists {
            let allowed: HashSet<_> = list.iter().collect();
            options.retain(|option| allowed.contains(option));
        }
        options
    }

    /// The value that it allows, if it allows only one.
    pub fn sole_value(&self) -> Option<&'a Value> {
        match self.options()[..] {
            [only] => Some(only),
            [] if self.type_name() == Some("null") => Some(&Value::Null),
            _ => None,
        }
    }

    /// The alternatives to choose between, if there are several.
    pub fn alternatives(&self) -> Option<Vec<&'a Value>> {
        self.parts
            .iter()
            .flat_map(|schema| alternatives(schema))
            .find(|alternatives| alternatives.len() > 1)
    }

    /// How many items of an array have a schema of their own.
    pub fn tuple_length(&self) -> usize {
        let lengths = self
            .parts
            .iter()
            .map(|schema| resolve::prefix_items(schema).len());
        lengths.max().unwrap_or(0)
    }

    pub fn property_names(&self) -> Vec<&'a str> {
        resolve::property_names(&self.parts)
    }

    /// The subschemas that are declared for the property `key`.
    pub fn property(&self, key: &str) -> Vec<&'a Value> {
        self.parts
            .iter()
            .filter_map(|schema| schema["properties"].get(key))
            .collect()
    }
}
