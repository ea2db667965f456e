//! The five tools.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rmcp::handler::server::common::schema_for_input;
use rmcp::model::{Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use super::{Settings, brief};
use crate::model::{
    Action, Code, Refusal, Result, Run, RunStatus, Start, Verb, Vote, permissions, text,
};
use crate::source::{LOCAL, RunQuery, Source, Sources, wait_until};

/// Clients commonly give up on a call after a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(45);
const USUAL_PAGE: usize = 20;
const LARGEST_PAGE: usize = 100;

crate::model::words! {
    Name {
        StartRun = "start_run",
        AnswerGate = "answer_gate",
        ListRuns = "list_runs",
        InspectRun = "inspect_run",
        ReadTrace = "read_trace",
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StartRun {
    /// A workflow file in the project; on a holdpoint server, a workflow's name.
    file: PathBuf,
    #[schemars(with = "Option<Map<String, Value>>")]
    params: Option<Value>,
    /// Your own label for related runs, such as a ticket.
    correlation_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AnswerGate {
    gate_id: String,
    /// The value, which must fit the gate's answer_schema.
    #[serde(
        default,
        deserialize_with = "even_if_null",
        skip_serializing_if = "Option::is_none"
    )]
    answer: Option<Value>,
    /// In place of an answer: why you reject the gate.
    #[schemars(with = "Option<String>")]
    reject: Option<Value>,
    /// Recorded beside the answer.
    comment: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListRuns {
    /// running, waiting, completed, rejected, failed or cancelled.
    #[schemars(with = "Option<String>")]
    status: Option<RunStatus>,
    /// 20 unless given; at most 100.
    limit: Option<usize>,
    /// The `next` of the page before.
    after: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct InspectRun {
    run_id: String,
    /// First wait up to this long (at most 45) for the run to end or reach a gate that you can answer.
    wait_seconds: Option<u64>,
    /// Give the params, and large values whole.
    full: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadTrace {
    run_id: String,
    /// The index of the first entry, from 0.
    start: Option<u64>,
    /// 20 unless given; at most 100.
    limit: Option<usize>,
}

pub fn list() -> Result<Vec<Tool>, String> {
    fn tool<T: JsonSchema + 'static>(
        name: Name,
        reads: bool,
        description: &'static str,
    ) -> Result<Tool, String> {
        let tool = Tool::new(name.word(), description, schema_for_input::<T>()?);
        Ok(tool.with_annotations(ToolAnnotations::new().read_only(reads)))
    }
    Ok(vec![
        tool::<StartRun>(
            Name::StartRun,
            false,
            "Start a workflow. Returns the run when it ends or reaches a gate, or as `running` after 45 seconds.",
        )?,
        tool::<AnswerGate>(
            Name::AnswerGate,
            false,
            "Answer or reject an input or agent gate; give `answer` or `reject`. Returns the run when it next stops.",
        )?,
        tool::<ListRuns>(Name::ListRuns, true, "List runs, newest first.")?,
        tool::<InspectRun>(
            Name::InspectRun,
            true,
            "Show a run's status, its output, and the gate it waits at.",
        )?,
        tool::<ReadTrace>(
            Name::ReadTrace,
            true,
            "Read a slice of what a run did: steps, logs, decisions and comments.",
        )?,
    ])
}

pub struct Tools<'a> {
    pub source: &'a Arc<dyn Source>,
    pub settings: &'a Settings,
}

impl Tools<'_> {
    pub async fn call(&self, tool: Name, arguments: Value) -> Result<Value> {
        match tool {
            Name::StartRun | Name::AnswerGate if self.settings.read_only => {
                Err(Refusal::read_only())
            }
            Name::StartRun => self.start_run(read(tool, arguments)?).await,
            Name::AnswerGate => self.answer_gate(read(tool, arguments)?).await,
            Name::ListRuns => self.list_runs(read(tool, arguments)?).await,
            Name::InspectRun => self.inspect_run(read(tool, arguments)?).await,
            Name::ReadTrace => self.read_trace(read(tool, arguments)?).await,
        }
    }

    async fn start_run(
        &self,
        StartRun {
            file,
            params,
            correlation_id,
        }: StartRun,
    ) -> Result<Value> {
        let mut start = Start {
            file,
            params,
            correlation_id,
            ..Start::default()
        };
        if self.source.name() == LOCAL {
            (start.dir, start.file) = inside_project(self.settings, &start.file)?;
        }
        let run = self.source.start(start).await?;
        Ok(brief::run(
            &self.wait(run, LONGEST_WAIT, Run::stopped).await,
            false,
        ))
    }

    async fn answer_gate(
        &self,
        AnswerGate {
            gate_id,
            answer,
            reject,
            comment,
        }: AnswerGate,
    ) -> Result<Value> {
        let gate = self.sources().gate(&gate_id).await?.1;
        let vote = Vote {
            gate,
            comment,
            ..Vote::default()
        };
        // Some models fill in every field, leaving the unwanted one empty.
        let action = match (
            answer,
            reject.filter(|reject| *reject != false && *reject != ""),
        ) {
            (value @ Some(_), None) => Action::Answer(Vote { value, ..vote }),
            (None | Some(Value::Null), Some(Value::Bool(true))) => Action::Reject(vote),
            (None | Some(Value::Null), Some(Value::String(why))) => Action::Reject(Vote {
                comment: Some(why),
                ..vote
            }),
            _ => return Err(self.neither_or_both(&vote).await?),
        };
        let run = self.source.act(action).await?;
        Ok(brief::run(
            &self.wait(run, LONGEST_WAIT, Run::stopped).await,
            false,
        ))
    }

    async fn list_runs(
        &self,
        ListRuns {
            status,
            limit,
            after,
        }: ListRuns,
    ) -> Result<Value> {
        let query = RunQuery {
            status,
            after,
            limit: page(limit),
            brief: true,
            ..RunQuery::default()
        };
        let page = self.source.runs(&query).await?;
        Ok(json!({"runs": page.runs.iter().map(brief::row).collect::<Vec<_>>(), "next": page.next}))
    }

    async fn inspect_run(
        &self,
        InspectRun {
            run_id,
            wait_seconds,
            full,
        }: InspectRun,
    ) -> Result<Value> {
        let mut run = self.run(&run_id).await?;
        if let Some(seconds) = wait_seconds {
            let my_turn = |run: &Run| {
                run.status.finished() || (run.stopped() && run.actions.has(Verb::Answer))
            };
            run = self
                .wait(run, Duration::from_secs(seconds).min(LONGEST_WAIT), my_turn)
                .await;
        }
        Ok(brief::run(&run, full.unwrap_or(false)))
    }

    async fn read_trace(
        &self,
        ReadTrace {
            run_id,
            start,
            limit,
        }: ReadTrace,
    ) -> Result<Value> {
        let run = self.run(&run_id).await?;
        let entries = self
            .source
            .trace(&run.run_id, start.unwrap_or(0), page(limit))
            .await?;
        Ok(brief::trace(&entries, run.trace_count))
    }

    /// A bare approval has neither field. It is told that the gate is not its own, rather than to try again.
    async fn neither_or_both(&self, vote: &Vote) -> Result<Refusal> {
        let gate = self.source.gate(&vote.gate).await?;
        gate.check_current(None)?;
        permissions::check_assistant_may_answer(&gate.actions)?;
        let message = "give either `answer`, or `reject` with your reason as text";
        let hint = "Nothing was recorded. Call it again.";
        Ok(Refusal::new(Code::InvalidAnswer, message, hint))
    }

    async fn run(&self, prefix: &str) -> Result<Run> {
        self.source.run(&self.sources().run(prefix).await?.1).await
    }

    /// The run once `done` holds, or as it was last seen. What was applied must not read as refused.
    async fn wait(
        &self,
        run: Run,
        most: Duration,
        done: impl Fn(&Run) -> bool + Send + Sync,
    ) -> Run {
        let mut latest = run.clone();
        let waiting = wait_until(self.source.as_ref(), run, |run| {
            latest.clone_from(run);
            done(run)
        });
        drop(tokio::time::timeout(most, waiting).await);
        latest
    }

    fn sources(&self) -> Sources {
        Sources(vec![self.source.clone()])
    }
}

/// Where the run's steps will run, and the file with its links resolved.
fn inside_project(settings: &Settings, file: &Path) -> Result<(PathBuf, PathBuf)> {
    let project = settings
        .project
        .canonicalize()
        .map_err(|error| Refusal::io("find the project", &error))?;
    let dir = if settings.cwd.starts_with(&project) {
        settings.cwd.clone()
    } else {
        project.clone()
    };
    let path = dir.join(file);
    // Judged by the nearest part that exists, so that the reply says nothing about what is outside.
    let resolved = path.ancestors().find_map(|part| part.canonicalize().ok());
    permissions::check_assistant_may_start(&project, file, resolved.as_deref())?;
    let cannot = |error| {
        Refusal::io(
            format_args!("read {}", text::cut(&file.to_string_lossy(), 200)),
            &error,
        )
    };
    Ok((dir, path.canonicalize().map_err(cannot)?))
}

fn read<T: DeserializeOwned>(tool: Name, arguments: Value) -> Result<T> {
    serde_json::from_value(arguments).map_err(|error| {
        let message = format!(
            "{tool} cannot take these arguments: {}",
            text::cut(&error.to_string(), 200)
        );
        Refusal::new(Code::InvalidParams, message, "See the tool's input schema.")
    })
}

fn page(limit: Option<usize>) -> usize {
    limit.unwrap_or(USUAL_PAGE).clamp(1, LARGEST_PAGE)
}

fn even_if_null<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}
