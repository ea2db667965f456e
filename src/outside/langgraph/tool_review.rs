//! Interrupts that ask a person to review an agent's tool calls, one decision for each call.

use serde_json::{Map, Value, json};

use super::api::Interrupt;
use crate::model::{Code, Decision, Refusal, Result, ToolCall, Verdict, schema, text};
use crate::outside::json::Lenient;

/// How the middleware starts a description that only repeats the tool and its arguments.
const STOCK_DESCRIPTION: &str = "Tool execution requires approval\n\nTool: ";
const MIDDLEWARE_DECISIONS: [&str; 4] = ["approve", "edit", "reject", "respond"];
/// Each with the flag that allows it.
const INBOX_DECISIONS: [(&str, &str); 4] = [
    ("accept", "allow_accept"),
    ("edit", "allow_edit"),
    ("ignore", "allow_ignore"),
    ("response", "allow_respond"),
];

/// The conventions differ in their words, and in how the decisions are wrapped.
#[derive(Clone, Copy, PartialEq)]
enum Convention {
    /// `HumanInTheLoopMiddleware`, with one interrupt for all the calls of a turn.
    Batched(Spelling),
    /// The same, with an interrupt for each call.
    PerCall,
    AgentInbox,
}

/// The keys of a batched review. The graph's library chooses them, whichever server hosts it.
#[derive(Clone, Copy, PartialEq)]
struct Spelling {
    requests: &'static str,
    configs: &'static str,
    action_name: &'static str,
    allowed: &'static str,
    edited: &'static str,
}

const PYTHON: Spelling = Spelling {
    requests: "action_requests",
    configs: "review_configs",
    action_name: "action_name",
    allowed: "allowed_decisions",
    edited: "edited_action",
};
const JAVASCRIPT: Spelling = Spelling {
    requests: "actionRequests",
    configs: "reviewConfigs",
    action_name: "actionName",
    allowed: "allowedDecisions",
    edited: "editedAction",
};

pub struct ToolReview<'a> {
    convention: Convention,
    /// Never empty.
    calls: Vec<Call<'a>>,
}

struct Call<'a> {
    name: &'a str,
    args: &'a Value,
    description: Option<&'a str>,
    /// Decisions, in the convention's own words.
    allowed: Vec<&'static str>,
}

impl<'a> ToolReview<'a> {
    pub fn recognise(interrupt: &'a Interrupt) -> Option<Self> {
        let value = &interrupt.value;
        let batched = |keys| Some((Convention::Batched(keys), batched_calls(value, keys)?));
        let (convention, calls) =
            if let Some(found) = batched(PYTHON).or_else(|| batched(JAVASCRIPT)) {
                found
            } else if let Some(call) = single_call(interrupt) {
                (Convention::PerCall, vec![call])
            } else {
                let calls = value.one_or_many().iter().map(inbox_call);
                (Convention::AgentInbox, calls.collect::<Option<_>>()?)
            };
        (!calls.is_empty()).then_some(Self { convention, calls })
    }

    /// The graph author's own words, where those make a better title than the tool's name.
    pub fn description(&self) -> Option<&'a str> {
        match (self.convention, self.calls.as_slice()) {
            (Convention::AgentInbox, [call]) => call.description,
            _ => None,
        }
    }

    pub fn title(&self) -> String {
        let name = |call: &ToolCall| match call.command().or(call.file()) {
            Some(subject) => format!("{}: {}", call.tool, text::one_line(subject)),
            None => call.tool.clone(),
        };
        let names: Vec<_> = self.tool_calls().iter().map(name).collect();
        format!("Run {}?", text::truncate(&text::list(&names, "and"), 200))
    }

    pub fn tool_calls(&self) -> Vec<ToolCall> {
        let is_own = |description: &&str| !description.starts_with(STOCK_DESCRIPTION);
        let tool_call = |call: &Call| ToolCall {
            tool: call.name.into(),
            input: call.args.clone().into(),
            cwd: None,
            description: call.description.filter(is_own).map(String::from),
        };
        self.calls.iter().map(tool_call).collect()
    }

    /// Leaves out what the schema and the arguments repeat, which would push calls out of sight.
    pub fn inputs(&self, value: &Value) -> Value {
        let Value::Object(mut inputs) = value.clone() else {
            return json!({"requests": value});
        };
        if let Convention::Batched(keys) = self.convention {
            inputs.shift_remove(keys.configs);
            if let Some(Value::Array(requests)) = inputs.get_mut(keys.requests) {
                requests.iter_mut().for_each(remove_stock_description);
            }
        }
        inputs.into()
    }

    pub fn schema(&self) -> Value {
        let calls = self.calls.iter();
        let each: Vec<_> = calls.map(|call| call.schema(self.convention)).collect();
        let count = each.len();
        let list =
            json!({"type": "array", "prefixItems": each, "minItems": count, "maxItems": count});
        match self.convention {
            Convention::Batched(_) => closed_object(json!({"decisions": list}), &["decisions"]),
            Convention::PerCall => list["prefixItems"][0].clone(),
            Convention::AgentInbox => list,
        }
    }

    /// Where an answer approves or rejects each call.
    pub fn verdicts(&self) -> Vec<Verdict> {
        self.convention.verdicts(self.calls.len())
    }

    pub fn approve_all(&self) -> Result<Value> {
        let mut decisions = Vec::new();
        for call in &self.calls {
            let Some(word) = call.first_allowed(&["approve", "accept"]) else {
                let message = format!("{} cannot be approved as it is", call.name);
                return Err(Refusal::new(Code::InvalidAnswer, message, self.hint()));
            };
            decisions.push(json!({"type": word}));
        }
        Ok(self.convention.wrap(decisions))
    }

    pub fn reject_all(&self, comment: Option<&str>) -> Result<Value> {
        let mut decisions = Vec::new();
        for call in &self.calls {
            let Some(word) = call.first_allowed(&["reject", "ignore", "response"]) else {
                let why = format!("the graph does not allow {} to be rejected", call.name);
                return Err(Refusal::not_offered(why));
            };
            decisions.push(match word {
                "reject" if comment.is_some() => json!({"type": word, "message": comment}),
                "response" => json!({"type": word, "args": comment.unwrap_or("Rejected.")}),
                _ => json!({"type": word}),
            });
        }
        Ok(self.convention.wrap(decisions))
    }

    /// The answer as the graph wants it. This check matters: a decision that the middleware
    /// refuses stays in the thread, and fails every later one.
    pub fn checked(&self, mut answer: Value) -> Result<Value> {
        for (decision, args) in self.implied_args(&mut answer) {
            if decision.get("args") == Some(&args) {
                decision.shift_remove("args");
            }
        }
        let checked = schema::check(&self.schema(), &answer, Code::InvalidAnswer, "the answer");
        if let Err(mut refusal) = checked {
            refusal.hint = self.hint();
            return Err(refusal);
        }
        for (decision, args) in self.implied_args(&mut answer) {
            decision.insert("args".into(), args);
        }
        Ok(answer)
    }

    /// The Agent Inbox wants `accept` to repeat the request in `args`, and `ignore` to have null
    /// there. Nobody should have to type that. Returns each such decision, with its `args`.
    fn implied_args<'v>(&self, answer: &'v mut Value) -> Vec<(&'v mut Map<String, Value>, Value)> {
        let mut implied = Vec::new();
        let (Convention::AgentInbox, Value::Array(decisions)) = (self.convention, answer) else {
            return implied;
        };
        for (call, decision) in self.calls.iter().zip(decisions) {
            let args = match decision["type"].text() {
                "accept" => json!({"action": call.name, "args": call.args}),
                "ignore" => Value::Null,
                _ => continue,
            };
            implied.extend(decision.as_object_mut().map(|decision| (decision, args)));
        }
        implied
    }

    fn hint(&self) -> String {
        let takes =
            |call: &Call| format!("{} takes {}", call.name, text::list(&call.allowed, "or"));
        let each = Vec::from_iter(self.calls.iter().map(takes)).join("; ");
        format!("Nothing was sent. Give one decision for each call, in order: {each}.")
    }
}

/// What an answer that was sent amounts to, if it has the shape of a review of tool calls.
pub fn decision_in(answer: &Value) -> Option<Decision> {
    let verdicts = match (answer["decisions"].as_array(), answer.as_array()) {
        (Some(decisions), _) => Convention::Batched(PYTHON).verdicts(decisions.len()),
        (None, Some(decisions)) => Convention::AgentInbox.verdicts(decisions.len()),
        (None, None) => Convention::PerCall.verdicts(1),
    };
    Verdict::decision_in(&verdicts, answer)
}

impl Convention {
    fn verdicts(self, calls: usize) -> Vec<Verdict> {
        let verdict = |n| Verdict {
            at: match self {
                Self::Batched(_) => format!("/decisions/{n}/type"),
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
            Self::Batched(_) => json!({"decisions": decisions}),
            Self::PerCall => decisions.into_iter().next().unwrap_or_default(),
            Self::AgentInbox => decisions.into(),
        }
    }
}

impl Call<'_> {
    fn first_allowed(&self, words: &[&'static str]) -> Option<&'static str> {
        let mut words = words.iter().copied();
        words.find(|word| self.allowed.contains(word))
    }

    fn schema(&self, convention: Convention) -> Value {
        let args = self.args.to_string();
        let mut schema = json!({"title": self.name, "description": text::truncate(&args, 400)});
        if self.allowed.is_empty() {
            schema["not"] = json!({});
        } else {
            let decision = |word: &&str| self.decision_schema(word, convention);
            schema["oneOf"] = self.allowed.iter().map(decision).collect();
        }
        schema
    }

    fn decision_schema(&self, word: &str, convention: Convention) -> Value {
        let text = |title: &str| json!({"title": title, "type": "string"});
        let field = match word {
            "edit" => Some(match convention {
                Convention::Batched(keys) => (keys.edited, self.edited("name")),
                Convention::PerCall => (PYTHON.edited, self.edited("name")),
                Convention::AgentInbox => ("args", self.edited("action")),
            }),
            "reject" => Some(("message", text("Why"))),
            "respond" => Some(("message", text("Response"))),
            "response" => Some(("args", text("Response"))),
            _ => None,
        };
        let mut properties = json!({"type": {"const": word}});
        let mut required = vec!["type"];
        if let Some((name, schema)) = field {
            properties[name] = schema;
            required.extend((word != "reject").then_some(name));
        }
        let mut schema = closed_object(properties, &required);
        schema["title"] = json!(match word {
            "approve" | "accept" => "Approve",
            "edit" => "Edit the arguments",
            "reject" => "Reject",
            "respond" => "Respond in the tool's place",
            "response" => "Respond",
            _ => "Ignore",
        });
        schema
    }

    /// The schema of this call with other arguments. `name_key` holds the tool, which cannot
    /// change.
    fn edited(&self, name_key: &str) -> Value {
        let args = json!({"title": "Arguments", "type": "object", "default": self.args});
        let properties = json!({name_key: {"const": self.name}, "args": args});
        let mut schema = closed_object(properties, &[name_key, "args"]);
        schema["default"] = json!({name_key: self.name, "args": self.args});
        schema
    }
}

/// Closed, so that edited arguments beside `approve` are refused instead of dropped.
fn closed_object(properties: Value, required: &[&str]) -> Value {
    json!({
        "type": "object", "properties": properties, "required": required,
        "additionalProperties": false,
    })
}

fn remove_stock_description(request: &mut Value) {
    if request["description"].text().starts_with(STOCK_DESCRIPTION)
        && let Some(request) = request.as_object_mut()
    {
        request.shift_remove("description");
    }
}

fn batched_calls(value: &Value, keys: Spelling) -> Option<Vec<Call<'_>>> {
    let configs = value[keys.configs].as_array()?;
    let mut calls = Vec::new();
    for (place, request) in value[keys.requests].as_array()?.iter().enumerate() {
        // The config in the same place, or else any for that tool.
        let mut candidates = configs.get(place).into_iter().chain(configs);
        let config = candidates.find(|config| config[keys.action_name] == request["name"])?;
        let listed = config[keys.allowed].as_array()?;
        let mut allowed = MIDDLEWARE_DECISIONS.to_vec();
        allowed.retain(|word| listed.contains(&json!(word)));
        calls.push(Call {
            name: request["name"].as_str()?,
            args: request.get("args").unwrap_or(&request["arguments"]),
            description: request["description"].as_str(),
            allowed,
        });
    }
    Some(calls)
}

fn single_call(interrupt: &Interrupt) -> Option<Call<'_>> {
    let value = &interrupt.value;
    let schema = interrupt.response_schema.as_ref()?;
    let one_of_several = &schema["discriminator"]["mapping"];
    // JavaScript lists the alternatives with no discriminator.
    let mut alternatives = Vec::from_iter(schema["oneOf"].items());
    alternatives.push(schema);
    let is_listed = |word: &str| {
        alternatives
            .iter()
            .any(|one| one["properties"]["type"]["const"] == word)
    };
    let mut allowed = MIDDLEWARE_DECISIONS.to_vec();
    allowed.retain(|word| one_of_several.get(word).is_some() || is_listed(word));
    if value["type"] != "tool_approval" || allowed.is_empty() {
        return None;
    }
    Some(Call {
        name: value["name"].as_str()?,
        args: &value["args"],
        description: value["description"].as_str(),
        allowed,
    })
}

fn inbox_call(request: &Value) -> Option<Call<'_>> {
    let config = request.get("config")?;
    let mut allowed = INBOX_DECISIONS.to_vec();
    allowed.retain(|(_, flag)| config[flag] == true);
    Some(Call {
        name: request["action_request"]["action"].as_str()?,
        args: &request["action_request"]["args"],
        description: request["description"].as_str(),
        allowed: allowed.into_iter().map(|(word, _)| word).collect(),
    })
}
