//! The tools as an assistant is told of them: names, descriptions and arguments.
//!
//! The comments on the arguments' fields are sent to the model.

use std::path::PathBuf;

use rmcp::ErrorData;
use rmcp::handler::server::common::schema_for_input;
use rmcp::model::{Tool, ToolAnnotations};
use schemars::JsonSchema;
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
    }
}

impl ToolName {
    pub fn only_reads(self) -> bool {
        match self {
            Self::StartRun | Self::AnswerGate => false,
            Self::ListRuns | Self::InspectRun | Self::ReadTrace => true,
        }
    }
}

pub fn tools() -> Result<Vec<Tool>, ErrorData> {
    Ok(vec![
        tool::<StartRun>(
            ToolName::StartRun,
            "Start a workflow. Returns the run when it ends or reaches a gate, \
             or as `running` after 45 seconds.",
        )?,
        tool::<AnswerGate>(
            ToolName::AnswerGate,
            "Answer or reject an input or agent gate; give `answer` or `reject`. \
             Returns the run when it next stops.",
        )?,
        tool::<ListRuns>(ToolName::ListRuns, "List runs, newest first.")?,
        tool::<InspectRun>(
            ToolName::InspectRun,
            "Show a run's status, its output, and the gate it waits at.",
        )?,
        tool::<ReadTrace>(
            ToolName::ReadTrace,
            "Read a slice of what a run did: steps, logs, decisions and comments.",
        )?,
    ])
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

/// Reads `null` as a value that was given, where serde would read it as `None`.
fn keep_null<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}
