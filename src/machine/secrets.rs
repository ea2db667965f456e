//! Keeps passwords that people gave a run out of its trace.

use serde_json::Value;

use crate::model::schema::{self, MASK, has_secrets};
use crate::workflow::{Scope, Workflow, split_id};

/// A shorter secret is masked only where it is a whole value, or it would eat into ordinary words.
const SHORTEST_INSIDE_TEXT: usize = 4;

/// The parts of a run's params and answers that their schemas mark as secret.
#[derive(Default)]
pub struct Secrets(Vec<Value>);

/// The id and the answer's schema of each gate whose answer may hold a secret.
pub fn gates_with_secrets(workflow: &Workflow) -> impl Iterator<Item = (&str, &Value)> {
    workflow.steps.iter().filter_map(|step| {
        let schema = step.gate()?.answer.as_ref()?;
        has_secrets(schema).then_some((step.id.as_str(), schema))
    })
}

impl Secrets {
    /// `scope_of` gives the variables inside the call with that id, or for `""` the run's own.
    pub fn add_all<'a>(
        &mut self,
        workflow: &Workflow,
        scope_of: impl Fn(&str) -> Option<&'a Scope>,
    ) {
        let calls = workflow
            .steps
            .iter()
            .filter_map(|step| Some((step.id.as_str(), &step.callee()?.params)));
        for (call, schema) in calls.chain([("", &workflow.params)]) {
            // A value is parsed only if its schema marks something.
            if let Some(schema) = schema.as_ref().filter(|schema| has_secrets(schema))
                && let Some(scope) = scope_of(call)
            {
                self.add_marked(schema, scope.get(&["params"]).unwrap_or_default());
            }
        }
        for (id, schema) in gates_with_secrets(workflow) {
            let (call, name) = split_id(id);
            if let Some(scope) = scope_of(call) {
                self.add_marked(schema, scope.get(&["steps", name]).unwrap_or_default());
            }
        }
    }

    fn add_marked(&mut self, schema: &Value, value: &Value) {
        for pointer in schema::secrets(schema, value) {
            if let Some(secret) = value.pointer(&pointer) {
                self.add(secret);
            }
        }
    }

    fn add(&mut self, secret: &Value) {
        match secret {
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(map) => map.values().for_each(|item| self.add(item)),
            // Masking these would hide every null, flag and empty text in the trace.
            Value::Null | Value::Bool(_) => {}
            Value::String(text) if text.is_empty() => {}
            _ => self.0.push(secret.clone()),
        }
    }

    pub fn mask(&self, value: &Value) -> Value {
        if self.0.is_empty() {
            return value.clone();
        }
        if self.0.contains(value) {
            return MASK.into();
        }
        match value {
            Value::String(text) => self.mask_text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.mask(item)).collect(),
            Value::Object(map) => {
                let masked = map.iter().map(|(key, item)| (key.clone(), self.mask(item)));
                Value::Object(masked.collect())
            }
            _ => value.clone(),
        }
    }

    fn mask_text(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for secret in self.0.iter().filter_map(Value::as_str) {
            if secret.len() >= SHORTEST_INSIDE_TEXT {
                text = text.replace(secret, MASK);
            }
        }
        text
    }
}
