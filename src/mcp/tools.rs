//! What each tool does.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::compact::{self, Detail};
use super::schema::{
    AnswerGate, AskPerson, CancelRun, InspectRun, ListRuns, ListWorkflows, ReadTrace, StartRun,
    ToolName,
};
use crate::model::{
    Action, Ask, Code, Gate, GateId, Refusal, Result, Run, RunStatus, Start, Verb, Vote,
    permissions, text,
};
use crate::source::{LOCAL, RunQuery, Source, Sources, wait_until};

/// Clients commonly give up on a call after a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(45);
const DEFAULT_PAGE_SIZE: usize = 20;
const MAX_PAGE_SIZE: usize = 100;

pub struct Settings {
    /// Local workflow files must be inside it.
    pub project: PathBuf,
    pub cwd: PathBuf,
    pub read_only: bool,
}

pub struct Tools<'a> {
    pub source: &'a Arc<dyn Source>,
    pub settings: &'a Settings,
}

impl Tools<'_> {
    pub async fn call(&self, tool: ToolName, arguments: Value) -> Result<Value> {
        if self.settings.read_only && !tool.only_reads() {
            return Err(Refusal::read_only());
        }
        match tool {
            ToolName::StartRun => self.start_run(parse(tool, arguments)?).await,
            ToolName::AnswerGate => self.answer_gate(parse(tool, arguments)?).await,
            ToolName::ListRuns => self.list_runs(parse(tool, arguments)?).await,
            ToolName::InspectRun => self.inspect_run(parse(tool, arguments)?).await,
            ToolName::ReadTrace => self.read_trace(parse(tool, arguments)?).await,
            ToolName::AskPerson => self.ask_person(parse(tool, arguments)?).await,
            ToolName::ListWorkflows => self.list_workflows(parse(tool, arguments)?).await,
            ToolName::CancelRun => self.cancel_run(parse(tool, arguments)?).await,
        }
    }

    async fn start_run(&self, arguments: StartRun) -> Result<Value> {
        let mut start = Start {
            file: arguments.file,
            params: arguments.params,
            correlation_id: arguments.correlation_id,
            ..Start::default()
        };
        if self.source.name() == LOCAL {
            let location = locate_in_project(self.settings, &start.file)?;
            start.dir = location.dir;
            start.file = location.file;
        }
        let run = self.source.start(start).await?;
        Ok(self.report_when_stopped(run).await)
    }

    async fn answer_gate(&self, mut arguments: AnswerGate) -> Result<Value> {
        let (_, gate) = self.sources().find_gate(&arguments.gate_id).await?;
        if let Some(Value::String(text)) = &arguments.answer
            && let Some(meant) = json_sent_as_text(&self.source.gate(&gate).await?, text)
        {
            arguments.answer = Some(meant);
        }
        let Some(action) = action_for(gate.clone(), arguments) else {
            // A bare approval has neither field. If the gate is not the assistant's to approve,
            // saying so helps more than asking it to call again.
            let gate = self.source.gate(&gate).await?;
            gate.check_current(None)?;
            permissions::check_assistant_may_answer(&gate.actions)?;
            let message = "give either `answer`, or `reject` with your reason as text";
            let hint = "Nothing was recorded. Call it again.";
            return Err(Refusal::new(Code::InvalidAnswer, message, hint));
        };
        let run = self.source.act(action).await?;
        Ok(self.report_when_stopped(run).await)
    }

    async fn list_runs(&self, arguments: ListRuns) -> Result<Value> {
        let query = RunQuery {
            status: arguments.status,
            after: arguments.after,
            limit: page_size(arguments.limit),
            brief: true,
            ..RunQuery::default()
        };
        let page = self.source.runs(&query).await?;
        let rows: Vec<_> = page.runs.iter().map(compact::row).collect();
        Ok(json!({"runs": rows, "next": page.next}))
    }

    async fn inspect_run(&self, arguments: InspectRun) -> Result<Value> {
        let mut run = self.find_run(&arguments.run_id).await?;
        if let Some(seconds) = arguments.wait_seconds {
            let timeout = Duration::from_secs(seconds).min(LONGEST_WAIT);
            run = self.wait(run, timeout, has_ended_or_awaits_answer).await;
        }
        let detail = if arguments.full.unwrap_or(false) {
            Detail::Full
        } else {
            Detail::Clipped
        };
        Ok(compact::run(&self.with_answer(run).await?, detail))
    }

    async fn read_trace(&self, arguments: ReadTrace) -> Result<Value> {
        let run = self.find_run(&arguments.run_id).await?;
        let start = arguments.start.unwrap_or(0);
        let limit = page_size(arguments.limit);
        let entries = self.source.trace(&run.run_id, start, limit).await?;
        Ok(compact::trace(&entries, run.trace_count))
    }

    /// The question has no lease, so the person can still answer it after the assistant has left.
    async fn ask_person(&self, arguments: AskPerson) -> Result<Value> {
        let ask = Ask {
            title: arguments.title,
            dir: self.settings.cwd.clone(),
            with: arguments.inputs.map(Value::Object),
            answer: arguments.answer_schema.map(Value::Object),
            ..Ask::default()
        };
        let run = self.source.ask(ask).await?;
        let run = self.wait(run, LONGEST_WAIT, Run::stopped).await;
        Ok(compact::run(&self.with_answer(run).await?, Detail::Clipped))
    }

    async fn list_workflows(&self, _: ListWorkflows) -> Result<Value> {
        let mut rows = Vec::new();
        for workflow in self.source.workflows().await? {
            let file = if self.source.name() == LOCAL {
                file_to_start(self.settings, &workflow.file)?
            } else {
                workflow.name.clone()
            };
            rows.push(compact::workflow(&workflow, &file));
        }
        Ok(json!({"workflows": rows}))
    }

    async fn cancel_run(&self, arguments: CancelRun) -> Result<Value> {
        let (_, run) = self.sources().find_run(&arguments.run_id).await?;
        let cancel = Action::Cancel {
            run,
            gate: None,
            comment: arguments.comment,
        };
        let run = self.source.act(cancel).await?;
        Ok(compact::run(&run, Detail::Clipped))
    }

    async fn find_run(&self, prefix: &str) -> Result<Run> {
        let (_, id) = self.sources().find_run(prefix).await?;
        self.source.run(&id).await
    }

    /// The run of an assistant's question has no output of its own, so its answer is put there.
    async fn with_answer(&self, mut run: Run) -> Result<Run> {
        let is_question = run.workflow == "ask" && run.assistant.is_some();
        if is_question
            && run.status == RunStatus::Completed
            && run.output.is_null()
            && let Some(decided) = run.decisions.last()
        {
            let gate = self.source.gate(&decided.gate_id).await?;
            run.output = gate.answer.into();
        }
        Ok(run)
    }

    async fn report_when_stopped(&self, run: Run) -> Value {
        let run = self.wait(run, LONGEST_WAIT, Run::stopped).await;
        compact::run(&run, Detail::Clipped)
    }

    /// The run once `done` is true of it, or else as it was last seen. This cannot fail, since an
    /// error would make a change that was applied look refused.
    async fn wait(&self, run: Run, timeout: Duration, done: fn(&Run) -> bool) -> Run {
        let mut latest = run.clone();
        let waiting = wait_until(self.source.as_ref(), run, |run| {
            latest.clone_from(run);
            done(run)
        });
        if let Ok(Ok(run)) = tokio::time::timeout(timeout, waiting).await {
            return run;
        }
        // While it waited, it saw the run without its values.
        let whole = self.source.run(&latest.run_id).await;
        whole.unwrap_or(latest)
    }

    fn sources(&self) -> Sources {
        Sources(vec![self.source.clone()])
    }
}

fn has_ended_or_awaits_answer(run: &Run) -> bool {
    let awaits_answer = run.stopped() && run.actions.has(Verb::Answer);
    run.status.finished() || awaits_answer
}

/// Some clients send every answer as a string. This is the value inside one that the gate would
/// refuse as it is.
fn json_sent_as_text(gate: &Gate, text: &str) -> Option<Value> {
    let fits = |value: &Value| gate.checked_answer(Some(value.clone())).is_ok();
    if fits(&text.into()) {
        return None;
    }
    let parsed: Value = serde_json::from_str(text).ok()?;
    // An object is taken even if it does not fit, so that the refusal names the field at fault.
    (parsed.is_object() || fits(&parsed)).then_some(parsed)
}

/// The action that `answer_gate` was called for. `None` if it was given neither an answer nor a
/// rejection, or both.
fn action_for(gate: GateId, arguments: AnswerGate) -> Option<Action> {
    let mut vote = Vote {
        gate,
        comment: arguments.comment,
        ..Vote::default()
    };
    // Some models fill in every field, and make the one that they do not want empty.
    let is_empty = |reject: &Value| *reject == false || *reject == "";
    let Some(reject) = arguments.reject.filter(|reject| !is_empty(reject)) else {
        vote.value = Some(arguments.answer?);
        return Some(Action::Answer(vote));
    };
    if arguments.answer.is_some_and(|answer| !answer.is_null()) {
        return None;
    }
    match reject {
        Value::Bool(true) => {}
        Value::String(reason) => vote.comment = Some(reason),
        _ => return None,
    }
    Some(Action::Reject(vote))
}

struct WorkflowLocation {
    /// Where the run's steps will run.
    dir: PathBuf,
    /// The workflow file, with its links resolved.
    file: PathBuf,
}

/// The project's root, and the folder that relative paths start from.
fn folders(settings: &Settings) -> Result<(PathBuf, PathBuf)> {
    let project = settings.project.canonicalize();
    let project = project.map_err(|error| Refusal::io("find the project", &error))?;
    let dir = if settings.cwd.starts_with(&project) {
        settings.cwd.clone()
    } else {
        project.clone()
    };
    Ok((project, dir))
}

/// What `start_run` must be given for this file, which is named from the project's root.
fn file_to_start(settings: &Settings, file: &str) -> Result<String> {
    let (project, dir) = folders(settings)?;
    let path = project.join(file);
    let shortest = path.strip_prefix(dir).unwrap_or(&path);
    Ok(shortest.display().to_string())
}

fn locate_in_project(settings: &Settings, file: &Path) -> Result<WorkflowLocation> {
    let (project, dir) = folders(settings)?;
    let path = dir.join(file);
    // A path is judged by its nearest ancestor that exists. The refusal is then the same whether or
    // not a file outside the project exists.
    let resolved = path.ancestors().find_map(|part| part.canonicalize().ok());
    permissions::check_assistant_may_start(&project, file, resolved.as_deref())?;

    let file = path.canonicalize().map_err(|error| {
        let name = file.to_string_lossy();
        Refusal::io(format_args!("read {}", text::truncate(&name, 200)), &error)
    })?;
    Ok(WorkflowLocation { dir, file })
}

fn parse<T: DeserializeOwned>(tool: ToolName, arguments: Value) -> Result<T> {
    serde_json::from_value(arguments).map_err(|error| {
        let error = error.to_string();
        let error = text::truncate(&error, 200);
        let message = format!("{tool} cannot take these arguments: {error}");
        Refusal::new(Code::InvalidParams, message, "See the tool's input schema.")
    })
}

fn page_size(limit: Option<usize>) -> usize {
    limit.unwrap_or(DEFAULT_PAGE_SIZE).clamp(1, MAX_PAGE_SIZE)
}
