//! What an interrupt asks: its title, the answers it takes, and those answers as the graph wants them.

use serde_json::{Map, Value, json};

use super::api::Interrupt;
use crate::model::{Code, Decision, GateKind, Refusal, Result, Verdict, limits, schema, text};

/// The conventions for reviewing tool calls. They differ in their words and their wrapping.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// `HumanInTheLoopMiddleware`, with one interrupt for all the calls of a turn.
    Batched,
    /// The same, with an interrupt for each call.
    PerCall,
    AgentInbox,
}

struct Call {
    name: String,
    args: Value,
    description: Option<String>,
    /// Decisions, in the style's own words.
    allowed: Vec<&'static str>,
}

const STOCK_DESCRIPTION: &str = "Tool execution requires approval\n\nTool: ";
const DECISIONS: [&str; 4] = ["approve", "edit", "reject", "respond"];
const INBOX_DECISIONS: [(&str, &str); 4] = [
    ("accept", "allow_accept"),
    ("edit", "allow_edit"),
    ("ignore", "allow_ignore"),
    ("response", "allow_respond"),
];

pub struct Question {
    pub interrupt: Interrupt,
    review: Option<(Style, Vec<Call>)>,
}

impl Question {
    pub fn new(interrupt: &Interrupt) -> Self {
        let review = batched(&interrupt.value)
            .or_else(|| per_call(interrupt))
            .or_else(|| agent_inbox(&interrupt.value));
        Self {
            interrupt: interrupt.clone(),
            review: review.filter(|(_, calls)| !calls.is_empty()),
        }
    }

    pub fn reviews_calls(&self) -> bool {
        self.review.is_some()
    }

    pub fn kind(&self) -> GateKind {
        if self.reviews_calls() {
            GateKind::Approval
        } else {
            GateKind::Input
        }
    }

    pub fn title(&self) -> Option<String> {
        let value = &self.interrupt.value;
        let words = match &self.review {
            Some((Style::AgentInbox, calls))
                if calls.len() == 1 && calls[0].description.is_some() =>
            {
                calls[0].description.as_deref()
            }
            Some((_, calls)) => {
                let names: Vec<_> = calls.iter().map(|call| &call.name).collect();
                return Some(format!(
                    "Run {}?",
                    text::cut(&text::list(&names, "and"), 200)
                ));
            }
            None => {
                let keys = ["question", "title", "message", "prompt", "description"];
                value
                    .as_str()
                    .or_else(|| keys.iter().find_map(|key| value[key].as_str()))
            }
        };
        words?
            .lines()
            .map(str::trim)
            .find(|line| !line.is_empty())
            .map(|line| text::cut(line, 200).into_owned())
    }

    pub fn inputs(&self) -> Value {
        let mut inputs = match &self.interrupt.value {
            Value::Object(fields) => fields.clone(),
            other if self.reviews_calls() => return json!({"requests": other}),
            other => return json!({"question": other}),
        };
        // What the schema and the arguments already say would push the later calls out of sight.
        if matches!(self.review, Some((Style::Batched, _))) {
            inputs.shift_remove("review_configs");
            let requests = inputs
                .get_mut("action_requests")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten();
            for request in requests.filter_map(Value::as_object_mut) {
                request.retain(|key, value| {
                    key != "description"
                        || !value
                            .as_str()
                            .is_some_and(|words| words.starts_with(STOCK_DESCRIPTION))
                });
            }
        }
        inputs.into()
    }

    pub fn schema(&self) -> Option<Value> {
        let Some((style, calls)) = &self.review else {
            return self.interrupt.response_schema.clone();
        };
        let each: Vec<_> = calls.iter().map(|call| call.schema(*style)).collect();
        let list = json!({"type": "array", "prefixItems": each, "minItems": calls.len(), "maxItems": calls.len()});
        Some(match style {
            Style::Batched => closed_object(json!({"decisions": list}), &["decisions"]),
            Style::PerCall => list["prefixItems"][0].clone(),
            Style::AgentInbox => list,
        })
    }

    /// Where an answer approves or rejects each call.
    pub fn verdicts(&self) -> Vec<Verdict> {
        self.review
            .as_ref()
            .map(|(style, calls)| style.verdicts(calls.len()))
            .unwrap_or_default()
    }

    /// The value to resume with. With none given, every tool call is approved.
    pub fn answer(&self, value: Option<Value>) -> Result<Value> {
        let refused =
            |message: String, hint: &str| Refusal::new(Code::InvalidAnswer, message, hint);
        let mut value = match (value, &self.review) {
            (Some(value), _) => value,
            (None, Some((style, calls))) => {
                let approvals =
                    calls
                        .iter()
                        .map(|call| match call.first_of(&["approve", "accept"]) {
                            Some(word) => Ok(json!({"type": word})),
                            None => Err(refused(
                                format!("{} cannot be approved as it is", call.name),
                                &self.choices(),
                            )),
                        });
                style.wrap(approvals.collect::<Result<_>>()?)
            }
            // Only the graph knows whether it would read null as yes or as no.
            (None, None) => {
                let hint = r#"Give one as JSON, such as --value true or --value '"yes"'."#;
                return Err(refused("this gate needs a value".into(), hint));
            }
        };
        limits::check_value("the answer", &value)?;
        self.for_inbox_echoes(&mut value, |decision, echo| {
            if decision.get("args") == Some(&echo) {
                decision.shift_remove("args");
            }
        });
        // A decision that the middleware refuses stays in the thread, and fails every later one.
        let own = self.schema().filter(|_| self.reviews_calls());
        if let Some(own) = &own {
            let checked = schema::check(own, &value, Code::InvalidAnswer, "the answer");
            checked.map_err(|refusal| Refusal {
                hint: self.choices(),
                ..refusal
            })?;
        }
        self.for_inbox_echoes(&mut value, |decision, echo| {
            drop(decision.insert("args".into(), echo))
        });
        if let Some(theirs) = &self.interrupt.response_schema {
            schema::check(theirs, &value, Code::InvalidAnswer, "the answer")?;
        }
        Ok(value)
    }

    /// The answer that turns every call down, or why there is none.
    pub fn rejection(&self, comment: Option<&str>) -> Result<Value, String> {
        let Some((style, calls)) = &self.review else {
            return Err("this interrupt has no way to say no but the value you answer with; or cancel the run".into());
        };
        let decisions = calls.iter().map(|call| {
            match (call.first_of(&["reject", "ignore", "response"]), comment) {
                (Some("reject"), Some(comment)) => {
                    Ok(json!({"type": "reject", "message": comment}))
                }
                (Some("response"), _) => {
                    Ok(json!({"type": "response", "args": comment.unwrap_or("Rejected.")}))
                }
                (Some(word), _) => Ok(json!({"type": word})),
                (None, _) => Err(format!(
                    "the graph does not allow {} to be rejected",
                    call.name
                )),
            }
        });
        Ok(style.wrap(decisions.collect::<Result<_, _>>()?))
    }

    fn choices(&self) -> String {
        let calls = self.review.iter().flat_map(|(_, calls)| calls);
        let each: Vec<_> = calls
            .map(|call| format!("{} takes {}", call.name, text::list(&call.allowed, "or")))
            .collect();
        format!(
            "Nothing was sent. Give one decision for each call, in order: {}.",
            each.join("; ")
        )
    }

    /// The Agent Inbox has `accept` repeat the request and `ignore` carry null. Nobody should have to type that.
    fn for_inbox_echoes(&self, value: &mut Value, change: impl Fn(&mut Map<String, Value>, Value)) {
        let (Some((Style::AgentInbox, calls)), Some(decisions)) =
            (&self.review, value.as_array_mut())
        else {
            return;
        };
        for (call, decision) in calls.iter().zip(decisions) {
            let echo = match decision["type"].as_str() {
                Some("accept") => json!({"action": call.name, "args": call.args}),
                Some("ignore") => Value::Null,
                _ => continue,
            };
            if let Some(decision) = decision.as_object_mut() {
                change(decision, echo);
            }
        }
    }
}

/// What an answer that was sent amounts to, if it has the shape of a review of tool calls.
pub fn decision_in(answer: &Value) -> Option<Decision> {
    let verdicts = match (answer["decisions"].as_array(), answer.as_array()) {
        (Some(decisions), _) => Style::Batched.verdicts(decisions.len()),
        (None, Some(decisions)) => Style::AgentInbox.verdicts(decisions.len()),
        (None, None) => Style::PerCall.verdicts(1),
    };
    Verdict::of_all(&verdicts, answer)
}

impl Style {
    fn verdicts(self, calls: usize) -> Vec<Verdict> {
        let verdict = |n| Verdict {
            at: match self {
                Self::Batched => format!("/decisions/{n}/type"),
                Self::PerCall => "/type".into(),
                Self::AgentInbox => format!("/{n}/type"),
            },
            approving: ["approve", "accept", "edit"].map(String::from).into(),
            rejecting: ["reject", "ignore"].map(String::from).into(),
        };
        (0..calls).map(verdict).collect()
    }

    fn wrap(self, decisions: Vec<Value>) -> Value {
        match self {
            Self::Batched => json!({"decisions": decisions}),
            Self::PerCall => decisions.into_iter().next().unwrap_or_default(),
            Self::AgentInbox => decisions.into(),
        }
    }
}

impl Call {
    fn new(
        name: &Value,
        args: &Value,
        description: &Value,
        allowed: Vec<&'static str>,
    ) -> Option<Self> {
        let description = description.as_str().map(String::from);
        Some(Self {
            name: name.as_str()?.into(),
            args: args.clone(),
            description,
            allowed,
        })
    }

    fn first_of(&self, words: &[&'static str]) -> Option<&'static str> {
        words
            .iter()
            .copied()
            .find(|word| self.allowed.contains(word))
    }

    fn schema(&self, style: Style) -> Value {
        let edited = |name: &str| {
            let args = json!({"title": "Arguments", "type": "object", "default": self.args});
            let mut edited = closed_object(
                json!({name: {"const": self.name}, "args": args}),
                &[name, "args"],
            );
            edited["default"] = json!({name: self.name, "args": self.args});
            edited
        };
        let words = |title: &str| json!({"title": title, "type": "string"});
        let alternatives = self.allowed.iter().map(|word| {
            let (title, field) = match *word {
                "approve" | "accept" => ("Approve", None),
                "edit" if style == Style::AgentInbox => {
                    ("Edit the arguments", Some(("args", edited("action"))))
                }
                "edit" => (
                    "Edit the arguments",
                    Some(("edited_action", edited("name"))),
                ),
                "reject" => ("Reject", Some(("message", words("Why")))),
                "respond" => (
                    "Respond in the tool's place",
                    Some(("message", words("Response"))),
                ),
                "response" => ("Respond", Some(("args", words("Response")))),
                _ => ("Ignore", None),
            };
            let (mut properties, mut required) = (json!({"type": {"const": word}}), vec!["type"]);
            if let Some((name, schema)) = field {
                properties[name] = schema;
                required.extend((*word != "reject").then_some(name));
            }
            let mut alternative = closed_object(properties, &required);
            alternative["title"] = title.into();
            alternative
        });
        let description = text::cut(&self.args.to_string(), 400).into_owned();
        match alternatives.collect::<Vec<_>>() {
            none if none.is_empty() => {
                json!({"title": self.name, "description": description, "not": {}})
            }
            some => json!({"title": self.name, "description": description, "oneOf": some}),
        }
    }
}

/// Closed, so that edited arguments beside `approve` are refused instead of dropped.
fn closed_object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn batched(value: &Value) -> Option<(Style, Vec<Call>)> {
    let configs = value["review_configs"].as_array()?;
    let calls = value["action_requests"]
        .as_array()?
        .iter()
        .enumerate()
        .map(|(n, request)| {
            let config = configs
                .get(n)
                .into_iter()
                .chain(configs)
                .find(|config| config["action_name"] == request["name"])?;
            let allowed = config["allowed_decisions"].as_array()?;
            let allowed = DECISIONS
                .into_iter()
                .filter(|word| allowed.iter().any(|given| given == word))
                .collect();
            Call::new(
                &request["name"],
                request.get("args").unwrap_or(&request["arguments"]),
                &request["description"],
                allowed,
            )
        });
    Some((Style::Batched, calls.collect::<Option<_>>()?))
}

fn per_call(interrupt: &Interrupt) -> Option<(Style, Vec<Call>)> {
    let value = Some(&interrupt.value).filter(|value| value["type"] == "tool_approval")?;
    let schema = interrupt.response_schema.as_ref()?;
    let mapped = |word: &&str| schema["discriminator"]["mapping"].get(word).is_some();
    let allowed: Vec<_> = DECISIONS
        .into_iter()
        .filter(|word| mapped(word) || schema["properties"]["type"]["const"] == *word)
        .collect();
    let call = Call::new(
        &value["name"],
        &value["args"],
        &value["description"],
        allowed,
    )?;
    (!call.allowed.is_empty()).then(|| (Style::PerCall, vec![call]))
}

fn agent_inbox(value: &Value) -> Option<(Style, Vec<Call>)> {
    let requests = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    let calls = requests.iter().map(|request| {
        let (action, config) = (&request["action_request"], request.get("config")?);
        let allowed = INBOX_DECISIONS
            .into_iter()
            .filter(|(_, flag)| config[flag] == true)
            .map(|(word, _)| word);
        Call::new(
            &action["action"],
            &action["args"],
            &request["description"],
            allowed.collect(),
        )
    });
    Some((Style::AgentInbox, calls.collect::<Option<_>>()?))
}
