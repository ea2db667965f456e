//! Keeps passwords that people gave a run out of its trace.

use serde_json::Value;

use crate::model::schema::{self, MASK};
use crate::workflow::Workflow;

/// A shorter secret is masked only where it is a whole value, or it would eat into ordinary words.
const SHORTEST_INSIDE_TEXT: usize = 4;

/// The parts of a run's params and answers that their schemas mark as secret.
#[derive(Default)]
pub struct Secrets(Vec<Value>);

impl Secrets {
    /// `scope` is what the run's templates can see.
    pub fn add_all(&mut self, workflow: &Workflow, scope: &Value) {
        if let Some(schema) = &workflow.params {
            self.add_marked(schema, &scope["params"]);
        }
        for step in &workflow.steps {
            if let Some(schema) = step.gate().and_then(|gate| gate.answer.as_ref()) {
                self.add_marked(schema, &scope["steps"][&step.id]);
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
