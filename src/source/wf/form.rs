//! What a gate may be sent. An outcome or payload that does not fit fails the run for good.

use serde_json::{Value, json};

use super::rpc::Interrupt;
use crate::model::{Code, Decision, Refusal, Result, limits, schema};

/// Outcomes are the author's own words. Any that is not among these must be chosen by name.
const APPROVING: [&str; 8] = [
    "approved",
    "approve",
    "accepted",
    "accept",
    "confirmed",
    "submitted",
    "yes",
    "ok",
];
const REFUSING: [&str; 11] = [
    "rejected",
    "reject",
    "denied",
    "deny",
    "declined",
    "decline",
    "refused",
    "no",
    "cancel",
    "cancelled",
    "aborted",
];

/// The outcomes that count as a rejection: the usual words, and the user's own.
pub struct Refusing(Vec<String>);

/// The way to one side of a decision: answering, or rejecting.
pub struct Form {
    /// Never empty.
    pub outcomes: Vec<String>,
    /// The value is `{outcome, payload}` instead of the payload alone.
    pub choice: bool,
    payload: Value,
}

impl Refusing {
    /// `own` is `word|word`.
    pub fn new(own: Option<&String>) -> Self {
        let own = own.into_iter().flat_map(|own| own.split('|'));
        Self(
            own.chain(REFUSING)
                .map(|word| word.trim().to_lowercase())
                .collect(),
        )
    }

    pub fn has(&self, outcome: &str) -> bool {
        self.0.contains(&outcome.to_lowercase())
    }

    /// `None` for an outcome that is neither a yes nor a no.
    pub fn decision(&self, outcome: &str) -> Option<Decision> {
        if self.has(outcome) {
            return Some(Decision::Reject);
        }
        APPROVING
            .contains(&outcome.to_lowercase().as_str())
            .then_some(Decision::Approve)
    }
}

impl Form {
    /// None if the gate has no outcome on that side. `copied` is from [`copied_fields`].
    pub fn new(
        pause: &Interrupt,
        copied: &[Vec<String>],
        refusing: &Refusing,
        reject: bool,
    ) -> Option<Self> {
        let outcomes: Vec<_> = pause
            .outcomes
            .iter()
            .filter(|word| refusing.has(word) == reject)
            .cloned()
            .collect();
        let first = outcomes.first()?.to_lowercase();
        let obvious = reject || pause.outcomes.len() == 1 || APPROVING.contains(&first.as_str());
        let mut payload = match &pause.resume_schema {
            own @ Value::Object(_) => own.clone(),
            Value::Bool(false) => json!({"not": {}}),
            _ => json!({}),
        };
        payload["type"] = "object".into();
        copied.iter().for_each(|path| require(&mut payload, path));
        Some(Self {
            choice: outcomes.len() > 1 || !obvious,
            outcomes,
            payload,
        })
    }

    fn needs_payload(&self) -> bool {
        !schema::problems(&self.payload, &json!({})).is_empty()
    }

    pub fn needs_value(&self) -> bool {
        self.choice || self.needs_payload()
    }

    pub fn schema(&self) -> Value {
        if !self.choice {
            return self.payload.clone();
        }
        let mut payload = self.payload.clone();
        let required = if self.needs_payload() {
            json!(["outcome", "payload"])
        } else {
            json!(["outcome"])
        };
        let mut schema =
            json!({"type": "object", "required": required, "additionalProperties": false});
        // Its references start from the root.
        for key in ["$defs", "definitions"] {
            if let Some(definitions) = payload
                .as_object_mut()
                .and_then(|payload| payload.shift_remove(key))
            {
                schema[key] = definitions;
            }
        }
        schema["properties"] = json!({"outcome": {"enum": self.outcomes}, "payload": payload});
        schema
    }

    /// The outcome and the payload to send, once both are known to fit.
    pub fn checked(&self, value: Option<Value>) -> Result<(String, Value)> {
        let mut payload = value.unwrap_or_else(|| json!({}));
        limits::check_value("the answer", &payload)?;
        let mut outcome = self.outcomes[0].clone();
        let with_advice = |refusal: Refusal| {
            Refusal {
            hint: "Nothing was sent, since wf would fail the run. `holdpoint gate GATE` shows the schema.".into(),
            ..refusal
        }
        };
        if self.choice {
            schema::check(&self.schema(), &payload, Code::InvalidAnswer, "the answer")
                .map_err(with_advice)?;
            outcome = payload["outcome"].as_str().unwrap_or_default().into();
            payload = payload
                .get_mut("payload")
                .map_or_else(|| json!({}), Value::take);
        }
        // Against the gate's own schema in any case, whatever nesting did to its references.
        schema::check(&self.payload, &payload, Code::InvalidAnswer, "the answer")
            .map_err(with_advice)?;
        Ok((outcome, payload))
    }
}

/// The payload fields that a gate copies into the run's state. wf fails without them, whatever its schema says.
pub fn copied_fields(artifact: &Value, node: &str) -> Vec<Vec<String>> {
    let nodes = artifact["plan"]["nodes"].as_array().into_iter().flatten();
    let bindings = nodes
        .filter(|each| each["id"] == node)
        .filter_map(|node| node["resume"].as_array())
        .flatten();
    let paths = bindings.map(|binding| match &binding["source"] {
        Value::String(dotted) => match toml_edit::Key::parse(dotted) {
            Ok(keys) => keys.iter().map(|key| key.get().to_owned()).collect(),
            Err(_) => dotted
                .split('.')
                .filter(|key| !key.is_empty())
                .map(String::from)
                .collect(),
        },
        other => serde_json::from_value(other["parts"].clone()).unwrap_or_default(),
    });
    paths
        .filter(|path: &Vec<String>| path.len() <= limits::VALUE_DEPTH)
        .collect()
}

fn require(schema: &mut Value, path: &[String]) {
    let (Some((field, rest)), Some(schema)) = (path.split_first(), schema.as_object_mut()) else {
        return;
    };
    schema.entry("type").or_insert("object".into());
    let required = schema.entry("required").or_insert(json!([])).as_array_mut();
    if let Some(required) = required.filter(|required| !required.iter().any(|name| name == field)) {
        required.push(field.as_str().into());
    }
    // Naming it in a closed schema would let through what wf refuses.
    let open = schema
        .get("additionalProperties")
        .is_none_or(|others| others == true);
    let properties = schema
        .entry("properties")
        .or_insert(json!({}))
        .as_object_mut();
    if let Some(properties) = properties.filter(|properties| open || properties.contains_key(field))
    {
        require(properties.entry(field).or_insert(json!({})), rest);
    }
}
