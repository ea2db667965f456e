//! The two tools through which a model answers or rejects, and the checks on its call.

use std::fmt;

use serde_json::{Map, Value, json};

use crate::model::{Code, Gate, Refusal, limits, text};

pub const SUBMIT: &str = "submit_answer";
pub const REJECT: &str = "reject";

/// The instruction that goes with these tools.
pub const HOW_TO_REPLY: &str = "Reply with exactly one tool call: submit_answer to answer, \
                                or reject if what is asked should not go ahead.";

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub schema: Value,
}

pub enum Verdict {
    Answer(Value),
    /// Holds the model's reason.
    Reject(String),
}

/// A mistake that the model may correct. The message is sent back to it.
pub enum InvalidCall {
    UnknownTool(String),
    NotAnObject,
    NotWrapped,
    NoReason,
    /// The server checked the call against the tool's schema, and turned it down.
    RefusedByServer,
    /// It does not fit the gate's schema, or is past a limit.
    Refused(Refusal),
}

impl From<Refusal> for InvalidCall {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl fmt::Display for InvalidCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownTool(tool) => {
                let tool = text::truncate(tool, 60);
                write!(f, "there is no tool `{tool}`; call {SUBMIT} or {REJECT}")
            }
            Self::NotAnObject => f.write_str("the call's arguments must be a JSON object"),
            Self::NotWrapped => {
                f.write_str("the answer goes under `value`, with nothing beside it")
            }
            Self::NoReason => f.write_str("a rejection needs a `reason`"),
            Self::RefusedByServer => f.write_str("That call did not fit the tool's schema."),
            Self::Refused(refusal) => refusal.fmt(f),
        }
    }
}

pub fn definitions(gate: &Gate) -> [Tool; 2] {
    let submit_schema = if answer_is_wrapped(gate) {
        object_with_field("value", embedded_answer_schema(gate, "/properties/value"))
    } else {
        embedded_answer_schema(gate, "")
    };
    [
        Tool {
            name: SUBMIT,
            description: "Give your answer. The workflow goes on with it.",
            schema: submit_schema,
        },
        Tool {
            name: REJECT,
            description: "Reject what is asked, and say why.",
            schema: object_with_field("reason", json!({"type": "string"})),
        },
    ]
}

/// The gate's answer schema, changed so that it can be put at `pointer` inside another schema.
pub fn embedded_answer_schema(gate: &Gate, pointer: &str) -> Value {
    let mut keywords = match &gate.answer_schema {
        Some(Value::Object(keywords)) => keywords.clone(),
        _ => Map::new(),
    };
    keywords.retain(|keyword, _| keyword != "$schema" && keyword != "$id");
    let mut schema = Value::Object(keywords);
    prefix_references(&mut schema, pointer);
    schema
}

/// Checks a complete tool call. `arguments` is JSON text.
pub fn check_call(gate: &Gate, tool: &str, arguments: &str) -> Result<Verdict, InvalidCall> {
    let arguments = parse_arguments(arguments)?;
    match tool {
        SUBMIT => check_answer(gate, unwrap_answer(gate, arguments)?),
        REJECT => check_rejection(arguments["reason"].as_str()),
        other => Err(InvalidCall::UnknownTool(other.into())),
    }
}

pub fn check_answer(gate: &Gate, answer: Value) -> Result<Verdict, InvalidCall> {
    let answer = gate.checked_answer(Some(answer))?;
    Ok(Verdict::Answer(answer))
}

pub fn check_rejection(reason: Option<&str>) -> Result<Verdict, InvalidCall> {
    let reason = reason.unwrap_or_default();
    if reason.trim().is_empty() {
        return Err(InvalidCall::NoReason);
    }
    limits::check_comment(Some(reason))?;
    Ok(Verdict::Reject(reason.into()))
}

pub fn parse_arguments(arguments: &str) -> Result<Value, InvalidCall> {
    let value = limits::parse_value("the call", arguments, Code::InvalidAnswer)?;
    if !value.is_object() {
        return Err(InvalidCall::NotAnObject);
    }
    Ok(value)
}

/// Servers want a tool's schema to be a plain object, so any other answer is sent as `{"value":
/// …}`.
fn answer_is_wrapped(gate: &Gate) -> bool {
    let Some(schema) = &gate.answer_schema else {
        return true;
    };
    let combinators = ["oneOf", "anyOf", "allOf", "enum", "not"];
    let has_combinator = combinators.iter().any(|keyword| !schema[keyword].is_null());
    schema["type"] != "object" || has_combinator
}

/// Takes the answer out of the arguments of a call to [`SUBMIT`].
fn unwrap_answer(gate: &Gate, mut arguments: Value) -> Result<Value, InvalidCall> {
    if !answer_is_wrapped(gate) {
        return Ok(arguments);
    }
    if let Some(fields) = arguments.as_object()
        && fields.keys().eq(["value"])
    {
        return Ok(arguments["value"].take());
    }
    // With no schema any answer will do, so it does not matter that the model left `value` out.
    if gate.answer_schema.is_none() {
        return Ok(arguments);
    }
    Err(InvalidCall::NotWrapped)
}

fn object_with_field(name: &str, schema: Value) -> Value {
    json!({"type": "object", "properties": {name: schema}, "required": [name]})
}

/// Turns each `"$ref": "#/x"` into `"$ref": "#{pointer}/x"`.
fn prefix_references(schema: &mut Value, pointer: &str) {
    match schema {
        Value::Array(items) => {
            for item in items {
                prefix_references(item, pointer);
            }
        }
        Value::Object(fields) => {
            for (key, value) in fields {
                if key == "$ref"
                    && let Value::String(target) = value
                    && (target == "#" || target.starts_with("#/"))
                {
                    target.insert_str(1, pointer);
                } else {
                    prefix_references(value, pointer);
                }
            }
        }
        _ => {}
    }
}
