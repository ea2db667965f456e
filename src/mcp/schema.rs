//! The tools as an assistant is told of them: names, descriptions and arguments.
//!
//! The comments on the arguments' fields are sent to the model.

use std::path::PathBuf;

use rmcp::ErrorData;
use rmcp::handler::server::common::schema_for_input;
use rmcp::model::{Tool, ToolAnnotations};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::model::RunStatus;

crate::model::words! {
    ToolName {
        StartRun = "start_run",
        AnswerGate = "answer_gate",
        ListRuns = "list_runs",
        InspectRun = "inspect_run",
        ReadTrace = "read_trace",
        AskPerson = "ask_person",
        ListWorkflows = "list_workflows",
        CancelRun = "cancel_run",
    }
}

impl ToolName {
    pub fn only_reads(self) -> bool {
        match self {
            Self::StartRun | Self::AnswerGate | Self::AskPerson | Self::CancelRun => false,
            Self::ListRuns | Self::InspectRun | Self::ReadTrace | Self::ListWorkflows => true,
        }
    }
}

pub fn tools(read_only: bool) -> Result<Vec<Tool>, ErrorData> {
    let names = ToolName::WORDS.iter().filter_map(|word| word.parse().ok());
    let offered = names.filter(|name: &ToolName| name.only_reads() || !read_only);
    offered.map(describe).collect()
}

fn describe(name: ToolName) -> Result<Tool, ErrorData> {
    match name {
        ToolName::StartRun => tool::<StartRun>(
            name,
            "Start a workflow. Returns the run when it ends or reaches a gate, \
             or as `running` after 45 seconds.",
        ),
        ToolName::AnswerGate => tool::<AnswerGate>(
            name,
            "Answer or reject an input or agent gate; give `answer` or `reject`. \
             Returns the run when it next stops.",
        ),
        ToolName::ListRuns => tool::<ListRuns>(name, "List runs, newest first."),
        ToolName::InspectRun => tool::<InspectRun>(
            name,
            "Show a run's status, its output, and the gate it waits at.",
        ),
        ToolName::ReadTrace => tool::<ReadTrace>(
            name,
            "Read a slice of what a run did: steps, logs, decisions and comments.",
        ),
        ToolName::AskPerson => tool::<AskPerson>(
            name,
            "Put a question in a person's inbox. Returns a waiting run at once; \
             wait for it with inspect_run and `wait_seconds`. \
             Only `completed` means approved, and then `output` is the answer.",
        ),
        ToolName::ListWorkflows => {
            tool::<ListWorkflows>(name, "List the project's workflows, with their params.")
        }
        ToolName::CancelRun => tool::<CancelRun>(
            name,
            "Cancel a run that you started, or withdraw a question that you asked.",
        ),
    }
}

fn tool<Arguments: JsonSchema + 'static>(
    name: ToolName,
    description: &'static str,
) -> Result<Tool, ErrorData> {
    let schema = schema_for_input::<Arguments>();
    let schema = schema.map_err(|why| ErrorData::internal_error(why, None))?;
    let annotations = ToolAnnotations::new().read_only(name.only_reads());
    Ok(Tool::new(name.word(), description, schema).with_annotations(annotations))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartRun {
    /// A workflow file in the project; on a holdpoint server, a workflow's name.
    pub file: PathBuf,
    #[schemars(with = "Option<Map<String, Value>>")]
    pub params: Option<Value>,
    /// Your own label for related runs, such as a ticket.
    pub correlation_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AnswerGate {
    pub gate_id: String,
    /// The value, which must fit the gate's answer_schema.
    #[serde(
        default,
        deserialize_with = "keep_null",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(schema_with = "any_json")]
    pub answer: Option<Value>,
    /// In place of an answer: why you reject the gate.
    #[schemars(with = "Option<String>")]
    pub reject: Option<Value>,
    /// Recorded beside the answer.
    pub comment: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListRuns {
    /// running, waiting, completed, rejected, failed or cancelled.
    #[schemars(with = "Option<String>")]
    pub status: Option<RunStatus>,
    /// 20 unless given; at most 100.
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InspectRun {
    pub run_id: String,
    #[schemars(description = "First wait up to this long (at most 45) \
                              for the run to end or reach a gate that you can answer.")]
    pub wait_seconds: Option<u64>,
    /// Give the params, and large values whole.
    pub full: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadTrace {
    pub run_id: String,
    /// The index of the first entry, from 0.
    pub start: Option<u64>,
    /// 20 unless given; at most 100.
    pub limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AskPerson {
    /// The question, in one line.
    pub title: String,
    /// What the person needs to see in order to decide.
    pub inputs: Option<Map<String, Value>>,
    /// A JSON Schema for the answer. Without one, the person only approves or rejects.
    pub answer_schema: Option<Map<String, Value>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
// Some model servers refuse an object schema that has no `properties`.
#[schemars(extend("properties" = {}))]
pub struct ListWorkflows {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelRun {
    pub run_id: String,
    /// Why, for the record.
    pub comment: Option<String>,
}

/// Names every type, since some clients send an argument that has none as a string.
fn any_json(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"anyOf": [
        {"type": "object", "additionalProperties": true},
        {"type": "array", "items": {}},
        {"type": "string"},
        {"type": "number"},
        {"type": "boolean"},
        {"type": "null"},
    ]})
}

/// Reads `null` as a value that was given, where serde would read it as `None`.
fn keep_null<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}
