//! Keeps passwords that people gave a run out of its trace.

use serde_json::Value;

use crate::model::schema::{self, MASK};
use crate::workflow::Workflow;

/// A shorter secret is masked only where it is a whole value, or it would eat into ordinary words.
const SHORTEST_INSIDE_TEXT: usize = 4;

/// The parts of a run's params and answers that their schemas mark as secret.
pub struct Secrets(Vec<Value>);

impl Secrets {
    /// `scope` is what the run's templates can see.
    pub fn of(workflow: &Workflow, scope: &Value) -> Self {
        let params = workflow
            .params
            .iter()
            .map(|schema| (schema, &scope["params"]));
        let answers = workflow
            .steps
            .iter()
            .filter_map(|step| Some((step.gate()?.answer.as_ref()?, &scope["steps"][&step.id])));
        let mut secrets = Vec::new();
        for (schema, value) in params.chain(answers) {
            for secret in schema::secrets(schema, value)
                .iter()
                .filter_map(|at| value.pointer(at))
            {
                gather(secret, &mut secrets);
            }
        }
        Self(secrets)
    }

    pub fn mask(&self, value: &Value) -> Value {
        match value {
            _ if self.0.is_empty() => value.clone(),
            _ if self.0.contains(value) => MASK.into(),
            Value::String(text) => {
                let texts = self
                    .0
                    .iter()
                    .filter_map(Value::as_str)
                    .filter(|text| text.len() >= SHORTEST_INSIDE_TEXT);
                texts
                    .fold(text.clone(), |text, secret| text.replace(secret, MASK))
                    .into()
            }
            Value::Array(items) => items.iter().map(|item| self.mask(item)).collect(),
            Value::Object(map) => Value::Object(
                map.iter()
                    .map(|(key, item)| (key.clone(), self.mask(item)))
                    .collect(),
            ),
            _ => value.clone(),
        }
    }
}

fn gather(secret: &Value, out: &mut Vec<Value>) {
    match secret {
        Value::Array(items) => items.iter().for_each(|item| gather(item, out)),
        Value::Object(map) => map.values().for_each(|item| gather(item, out)),
        Value::Null | Value::Bool(_) => {}
        _ if secret == "" => {}
        _ => out.push(secret.clone()),
    }
}
