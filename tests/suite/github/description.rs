//! Holds the fake to GitHub's own OpenAPI description. That proves shapes, not behaviour.

use std::collections::HashMap;
use std::process::Command;

use jsonschema::Validator;
use serde_json::{Value, json};

use crate::support::net::test_cache;
use crate::support::text;

pub struct Description {
    schemas: Value,
    validators: HashMap<String, Validator>,
}

impl Description {
    pub fn fetch() -> Self {
        let cache = test_cache().join("github");
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engines/github/fetch.sh");
        assert!(Command::new(script).arg(&cache).status().unwrap().success());
        let schemas =
            serde_json::from_slice(&std::fs::read(cache.join("schemas.json")).unwrap()).unwrap();
        Self {
            schemas,
            validators: HashMap::new(),
        }
    }

    pub fn calls(&self) -> Vec<String> {
        self.schemas["calls"]
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect()
    }

    /// The described call that a request is, such as `GET /repos/{owner}/{repo}/actions/runs`.
    pub fn call(&self, request: &str) -> Result<String, String> {
        let fits = |call: &String| {
            let (ours, theirs) = (request.split('/'), call.split('/'));
            ours.clone().count() == theirs.clone().count()
                && ours
                    .zip(theirs)
                    .all(|(ours, theirs)| ours == theirs || theirs.starts_with('{'))
        };
        self.calls()
            .into_iter()
            .find(fits)
            .ok_or(format!("{request} is not described"))
    }

    pub fn check_request(&mut self, call: &str, query: &Value, body: &Value) -> Result<(), String> {
        let described = self.schemas["calls"][call].clone();
        self.check(&described["query"], query)?;
        match (&described["body"], body) {
            (Value::Null, Value::Null) => Ok(()),
            (Value::Null, _) => Err(format!("{call} takes no body")),
            (schema, Value::Null) => self.check(schema, &json!({})),
            (schema, body) => self.check(schema, body),
        }
    }

    /// The fake writes only the fields that matter. This adds the rest that GitHub always sends.
    pub fn whole_reply(&mut self, call: &str, status: u16, body: &Value) -> Result<Value, String> {
        let schema = self.schemas["calls"][call]["replies"]
            .get(status.to_string())
            .cloned();
        let schema = schema.ok_or(format!("{call} never replies {status}"))?;
        if body.is_null() {
            return Ok(Value::Null);
        }
        let whole = self.complete(&schema, Some(body))?;
        self.check(&schema, &whole).map(|()| whole)
    }

    fn check(&mut self, schema: &Value, value: &Value) -> Result<(), String> {
        let whole = || {
            jsonschema::validator_for(&json!({"allOf": [schema], "$defs": self.schemas["$defs"]}))
                .unwrap()
        };
        let validator = self
            .validators
            .entry(schema.to_string())
            .or_insert_with(whole);
        validator
            .validate(value)
            .map_err(|error| format!("{}: {error}", error.instance_path()))
    }

    /// A field that the description lacks is an error, so that holdpoint relies on no invented one.
    fn complete(&self, schema: &Value, given: Option<&Value>) -> Result<Value, String> {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.complete(self.schemas.pointer(&reference[1..]).unwrap(), given);
        }
        if let Some(alternatives) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
            let tries: Vec<_> = alternatives
                .iter()
                .map(|one| self.complete(one, given))
                .collect();
            return tries
                .iter()
                .find(|one| one.is_ok())
                .unwrap_or(tries.last().unwrap())
                .clone();
        }
        Ok(match (schema["type"].as_str().unwrap_or("null"), given) {
            ("object", None | Some(Value::Object(_))) => {
                let mut whole = json!({});
                let required = schema["required"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(text);
                for key in required.chain(
                    given
                        .into_iter()
                        .flat_map(|given| given.as_object().unwrap().keys().map(String::as_str)),
                ) {
                    let property = schema["properties"]
                        .get(key)
                        .ok_or(format!("no field `{key}` is described"))?;
                    whole[key] = self.complete(property, given.and_then(|given| given.get(key)))?;
                }
                whole
            }
            ("array", Some(Value::Array(items))) => items
                .iter()
                .map(|item| self.complete(&schema["items"], Some(item)))
                .collect::<Result<_, _>>()?,
            ("null", Some(given)) if !given.is_null() => {
                return Err(format!("{given} is not null"));
            }
            (_, Some(given)) => given.clone(),
            _ if schema["enum"].is_array() => schema["enum"][0].clone(),
            ("array", None) => json!([]),
            ("string", None) => json!(""),
            ("boolean", None) => json!(false),
            ("null", None) => Value::Null,
            (_, None) => json!(0),
        })
    }
}
