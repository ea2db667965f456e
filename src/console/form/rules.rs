//! What a schema says about one field, once `$ref`, `allOf` and "or null" are seen through.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use jsonschema::{Registry, Validator};
use serde_json::Value;

use crate::model::schema::{self, Mark, resolve};

/// The address by which a subschema that is compiled alone refers to its document.
const DOCUMENT: &str = "urn:holdpoint:form";

/// The subschemas that apply to one field. Where they disagree, the first one wins.
#[derive(Clone)]
pub struct Rules {
    document: Arc<Document>,
    pub schemas: Vec<Value>,
}

struct Document {
    root: Value,
    registry: Option<Registry<'static>>,
    /// By the subschema's text, since conditions are tested again after every key.
    validators: Mutex<HashMap<String, Option<Validator>>>,
}

impl Rules {
    pub fn new(root: Value) -> Self {
        let registry = Registry::new()
            .add(DOCUMENT, root.clone())
            .and_then(|registry| registry.prepare())
            .ok();
        let schemas = vec![root.clone()];
        Self {
            document: Arc::new(Document {
                root,
                registry,
                validators: Mutex::default(),
            }),
            schemas,
        }
    }

    /// The rules of another field of the same form.
    pub fn inner(&self, schemas: Vec<Value>) -> Self {
        Self {
            document: self.document.clone(),
            schemas,
        }
    }

    pub fn root(&self) -> &Value {
        &self.document.root
    }

    pub fn shape(&self) -> Shape<'_> {
        self.shape_of(&self.borrowed())
    }

    pub fn shape_of<'a>(&'a self, schemas: &[&'a Value]) -> Shape<'a> {
        let always_applying = |schema: &'a Value| {
            let lone = alternatives(schema).filter(|alternatives| alternatives.len() == 1);
            resolve::items(&schema["allOf"])
                .iter()
                .chain(lone.flatten())
                .collect()
        };
        Shape {
            parts: resolve::reach(self.root(), schemas, always_applying),
        }
    }

    /// Whether `value` fits a subschema of this document.
    pub fn fits(&self, schema: &Value, value: &Value) -> bool {
        let compile = |text: &String| {
            let anchored = text.replace(r##""$ref":"#"##, &format!(r#""$ref":"{DOCUMENT}#"#));
            let options = jsonschema::options().with_registry(self.document.registry.as_ref()?);
            options.build(&anchored.parse().ok()?).ok()
        };
        let mut validators = self
            .document
            .validators
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let validator = validators
            .entry(schema.to_string())
            .or_insert_with_key(compile);
        validator
            .as_ref()
            .is_some_and(|validator| validator.is_valid(value))
    }

    /// Whether null is offered by name. A schema that merely has no `type` does not offer it.
    pub fn nullable(&self) -> bool {
        let names_null = |schema: &&Value| {
            let mut listed = ["type", "anyOf", "oneOf"]
                .into_iter()
                .flat_map(|keyword| resolve::items(&schema[keyword]));
            resolve::items(&schema["enum"]).contains(&Value::Null)
                || listed.any(|item| item == "null" || item["type"] == "null")
        };
        self.shape().parts.iter().any(names_null)
            && self
                .schemas
                .iter()
                .all(|schema| self.fits(schema, &Value::Null))
    }

    pub fn may_hold_secrets(&self) -> bool {
        Mark::Secret.is_within(self.root(), &self.borrowed())
    }

    pub fn masked(&self, value: &Value) -> Value {
        schema::masked(self.root(), &self.borrowed(), value)
    }

    /// The JSON Pointers of the read-only parts of `value`.
    pub fn read_only(&self, value: &Value) -> Vec<String> {
        Mark::ReadOnly.find(self.root(), &self.borrowed(), value)
    }

    fn borrowed(&self) -> Vec<&Value> {
        self.schemas.iter().collect()
    }
}

/// The schema's `oneOf` and its `anyOf`, each without the alternative that is null.
pub fn alternatives(schema: &Value) -> impl Iterator<Item = Vec<&Value>> {
    let not_null = |keyword| {
        resolve::items(&schema[keyword])
            .iter()
            .filter(|item| item["type"] != "null")
            .collect()
    };
    ["oneOf", "anyOf"].into_iter().map(not_null)
}

/// Schemas that all apply, read as if they were one.
pub struct Shape<'a> {
    pub parts: Vec<&'a Value>,
}

impl<'a> Shape<'a> {
    pub fn get(&self, keyword: &str) -> Option<&'a Value> {
        self.parts.iter().find_map(|schema| schema.get(keyword))
    }

    pub fn text(&self, keyword: &str) -> Option<&'a str> {
        self.get(keyword)?.as_str()
    }

    pub fn is(&self, mark: Mark) -> bool {
        self.parts.iter().any(|schema| mark.is_on(schema))
    }

    /// Its one type, leaving null aside.
    pub fn type_name(&self) -> Option<&'a str> {
        self.parts.iter().find_map(|schema| {
            let listed: Vec<_> = resolve::items(&schema["type"])
                .iter()
                .filter(|name| *name != "null")
                .collect();
            if let [only] = listed[..] {
                only.as_str()
            } else {
                schema["type"].as_str()
            }
        })
    }

    /// The values that every `enum` and `const` allows, or none if there is no such keyword.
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

    pub fn property_names(&self) -> Vec<&'a str> {
        resolve::property_names(&self.parts)
    }

    /// The schemas that name the property `key`.
    pub fn property(&self, key: &str) -> Vec<&'a Value> {
        self.parts
            .iter()
            .filter_map(|schema| schema["properties"].get(key))
            .collect()
    }
}
