//! What a gate may be sent. An outcome or payload that does not fit fails the run for good.

use serde_json::{Value, json};

use super::copied::Copied;
use super::rpc::Interrupt;
use crate::model::{Code, Decision, Refusal, Result, limits, schema, text};
use crate::outside::contract::Choice;
use crate::outside::json::Lenient;

/// A workflow's author names its outcomes. One that is in neither list must be chosen by name.
/// The lists are written like the source's `reject` option.
const APPROVING: &str = "approved|approve|accepted|accept|confirmed|submitted|yes|ok";
const REJECTING: &str =
    "rejected|reject|denied|deny|declined|decline|refused|no|cancel|cancelled|aborted";

/// Tells which outcomes mean yes and which mean no.
pub struct Outcomes {
    rejecting: Vec<String>,
}

/// A form is missing if the gate has no outcome of that kind.
pub struct Forms {
    pub answer: Option<Form>,
    pub reject: Option<Form>,
}

/// What it takes to answer a gate, or to reject it.
pub struct Form {
    /// Never empty.
    outcomes: Vec<String>,
    /// The user's value is `{outcome, payload}`, and not just the payload.
    asks_for_outcome: bool,
    payload_schema: Value,
}

impl Outcomes {
    /// `also_rejecting` is the user's `word|word`.
    pub fn new(also_rejecting: Option<&String>) -> Self {
        let mut words: Vec<_> = REJECTING.split('|').collect();
        words.extend(also_rejecting.iter().flat_map(|words| words.split('|')));
        let rejecting = words.iter().map(|word| word.trim().to_lowercase());
        let rejecting = rejecting.collect();
        Self { rejecting }
    }

    pub fn rejects(&self, outcome: &str) -> bool {
        self.rejecting.contains(&outcome.to_lowercase())
    }

    /// `None` for an outcome that is neither a yes nor a no.
    pub fn decision(&self, outcome: &str) -> Option<Decision> {
        if self.rejects(outcome) {
            return Some(Decision::Reject);
        }
        let outcome = outcome.to_lowercase();
        let approves = APPROVING.split('|').any(|word| word == outcome);
        approves.then_some(Decision::Approve)
    }
}

impl Forms {
    pub fn new(interrupt: &Interrupt, copied: &Copied, meanings: &Outcomes) -> Self {
        let mut payload_schema = match &interrupt.resume_schema {
            declared @ Value::Object(_) => declared.clone(),
            Value::Bool(false) => json!({"not": {}}),
            _ => json!({}),
        };
        payload_schema["type"] = "object".into();
        copied.restrict(&mut payload_schema);
        let form = |outcomes: Vec<String>| {
            let has_clear_meaning = meanings.decision(outcomes.first()?).is_some();
            let is_obvious = has_clear_meaning || interrupt.outcomes.len() == 1;
            Some(Form {
                asks_for_outcome: outcomes.len() > 1 || !is_obvious,
                outcomes,
                payload_schema: payload_schema.clone(),
            })
        };
        let outcomes = interrupt.outcomes.iter().cloned();
        let (rejecting, others) = outcomes.partition(|outcome| meanings.rejects(outcome));
        Self {
            answer: form(others),
            reject: form(rejecting),
        }
    }

    pub fn get(&self, choice: Choice) -> Result<&Form> {
        let (form, why_not) = match choice {
            Choice::Answer => (&self.answer, "every outcome of this gate is a rejection"),
            Choice::Reject => (&self.reject, "this gate declares no outcome that rejects"),
        };
        form.as_ref().ok_or_else(|| Refusal::not_offered(why_not))
    }

    /// Tells the user which outcome each choice sends.
    pub fn describe(&self) -> String {
        let mut sentences = Vec::new();
        for (doing, form) in [("Answering", &self.answer), ("Rejecting", &self.reject)] {
            if let Some(form) = form {
                let outcomes = text::list(&form.outcomes, "or");
                sentences.push(format!("{doing} sends the outcome {outcomes}."));
            }
        }
        sentences.join(" ")
    }
}

impl Form {
    fn needs_payload(&self) -> bool {
        !schema::problems(&self.payload_schema, &json!({})).is_empty()
    }

    pub fn needs_value(&self) -> bool {
        self.asks_for_outcome || self.needs_payload()
    }

    pub fn schema(&self) -> Value {
        let mut payload = self.payload_schema.clone();
        if !self.asks_for_outcome {
            return payload;
        }
        let mut required = vec!["outcome"];
        required.extend(self.needs_payload().then_some("payload"));
        let mut schema =
            json!({"type": "object", "required": required, "additionalProperties": false});
        // The payload's `$ref`s start from the root, so its definitions have to move there.
        for key in ["$defs", "definitions"] {
            if let Some(fields) = payload.as_object_mut()
                && let Some(definitions) = fields.shift_remove(key)
            {
                schema[key] = definitions;
            }
        }
        schema["properties"] = json!({"outcome": {"enum": self.outcomes}, "payload": payload});
        schema
    }

    /// The outcome and the payload to send, once both are known to fit.
    pub fn checked(&self, value: Option<Value>) -> Result<(String, Value)> {
        let value = value.unwrap_or_else(|| json!({}));
        limits::check_value("the answer", &value)?;
        let (outcome, payload) = if self.asks_for_outcome {
            check(&self.schema(), &value)?;
            let payload = value.get("payload").cloned().unwrap_or_else(|| json!({}));
            (value["outcome"].text().into(), payload)
        } else {
            (self.outcomes[0].clone(), value)
        };
        // Always against the gate's own schema too, in case nesting it has broken a `$ref`.
        check(&self.payload_schema, &payload)?;
        Ok((outcome, payload))
    }
}

fn check(schema: &Value, value: &Value) -> Result<()> {
    let hint =
        "Nothing was sent, since wf would fail the run. `holdpoint gate GATE` shows the schema.";
    schema::check(schema, value, Code::InvalidAnswer, "the answer").map_err(|refusal| Refusal {
        hint: hint.into(),
        ..refusal
    })
}
