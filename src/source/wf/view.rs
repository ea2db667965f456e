//! wf's results, as the model shows them.

use serde_json::{Value, json};

use super::Wf;
use super::form::{Form, Refusing, copied_fields};
use super::rpc::{Interrupt, Row, State};
use super::sent::{self, Sent};
use crate::model::{
    Actor, Attention, Gate, GateId, GateKind, Offers, Reason, Result, Run, RunId, RunStatus, Time,
    TraceEntry, Verb, digest, text,
};
use crate::source::http::found;

pub const NO_CANCEL: &str = "wf cannot cancel a run";
pub const NO_DUE_TIME: &str = "wf's gates have no due time";
pub const NO_RETRY: &str = "wf keeps no answer to try again; answer the gate";
pub const UNSURE: &str = "An answer was sent and never confirmed; wf may still be at work on it. \
                          Once you know that it is not, retry opens the gate again.";
const STAMP: usize = 8;

/// A gate, with the ways to decide it.
pub struct Pause {
    pub gate: Gate,
    pub answer: Option<Form>,
    pub reject: Option<Form>,
}

/// wf's own id repeats in a loop. This one leads with the pause, so that no prefix of it fits the run's next gate.
pub fn gate_id(run: &RunId, state: &State) -> Option<GateId> {
    let pause = state.pause()?;
    let mut asked = json!([
        run,
        state.trace_count,
        pause.frame_id,
        pause.node_id,
        pause.route,
        pause.payload
    ]);
    asked.sort_all_objects();
    Some(GateId(format!(
        "{}-{run}",
        &digest(asked.to_string())[..STAMP]
    )))
}

pub fn run_of(gate: &str) -> Option<RunId> {
    gate.split_once('-')
        .filter(|(stamp, _)| stamp.len() == STAMP && may_start_id(stamp))
        .map(|(_, run)| RunId(run.into()))
}

pub fn may_start_id(prefix: &str) -> bool {
    prefix.chars().take(STAMP).all(|c| c.is_ascii_hexdigit())
}

pub fn entry(index: u64, mut data: Value, refusing: &Refusing) -> TraceEntry {
    let outcome = data["outcome"].as_str().unwrap_or_default();
    let (kind, text) = match data["step_type"].as_str() {
        _ if outcome == "interrupt" => ("gate_opened", "waits for an answer"),
        Some("interrupt") => ("decision", outcome),
        _ => ("step_finished", outcome),
    };
    let step = data["node_id"].as_str().map(String::from);
    let text = text.to_owned();
    if let Some(decision) = refusing.decision(&text).filter(|_| kind == "decision") {
        data["decision"] = decision.word().into();
    }
    TraceEntry {
        index,
        kind: kind.into(),
        step,
        text,
        data,
        ..TraceEntry::default()
    }
}

fn run_offers() -> Offers {
    Offers::default().offer(Verb::Rerun)
}

fn updated(row: Option<&Row>) -> Time {
    row.map_or_else(Time::now, |row| {
        row.updated_at.parse().unwrap_or(row.created_at)
    })
}

impl Wf {
    /// None if the workflow's version has been deleted.
    async fn copied(&self, state: &State, pause: &Interrupt) -> Result<Option<Vec<Vec<String>>>> {
        let child = &pause.route["workflow_ref"];
        let params = match child["artifact_id"].as_str() {
            Some(id) => json!({"artifact_id": id, "version": child["version"]}),
            None => json!({"artifact_id": state.artifact_id, "version": state.artifact_version}),
        };
        let node = pause.route["node_id"].as_str().unwrap_or(&pause.node_id);
        let key = format!("{params} {node}");
        if let Some(known) = self.memory().copied.get(&key) {
            return Ok(known.clone());
        }
        let artifact: Option<Value> = found(self.rpc.read("artifacts.inspect", params).await)?;
        let copied = artifact.map(|artifact| copied_fields(&artifact, node));
        self.memory().copied.insert(key, copied.clone());
        Ok(copied)
    }

    pub async fn pause(
        &self,
        run: &RunId,
        state: &State,
        row: Option<&Row>,
    ) -> Result<Option<Pause>> {
        let Some((pause, id)) = state.pause().zip(gate_id(run, state)) else {
            return Ok(None);
        };
        let copied = self.copied(state, pause).await?;
        let [answer, reject] = [false, true].map(|reject| {
            Form::new(
                pause,
                copied.as_deref().unwrap_or_default(),
                &self.refusing,
                reject,
            )
        });
        let step = pause.route["node_id"].as_str().unwrap_or(&pause.node_id);
        let (workflow, kind) = (
            state.deployment_id.clone().unwrap_or_default(),
            pause.kind.as_deref().unwrap_or("input"),
        );
        let approval = kind.eq_ignore_ascii_case("approval") || reject.is_some();

        let sends = [("Answering", &answer), ("Rejecting", &reject)]
            .into_iter()
            .filter_map(|(doing, form)| {
                Some(format!(
                    "{doing} sends the outcome {}.",
                    text::list(&form.as_ref()?.outcomes, "or")
                ))
            });
        let mut notes = vec![
            sends.collect::<Vec<_>>().join(" "),
            "wf records no comment, nor who answered.".into(),
        ];
        if copied.is_none() {
            notes.push(
                "wf no longer has this workflow's plan, so it may need fields that its schema leaves out.".into(),
            );
        }
        let unsure = sent::state(&self.ledger, run, &id) == Some(Sent::Unconfirmed);
        let attention = match state.blocked() {
            _ if unsure => Some(Attention::new(Reason::Stuck, UNSURE)),
            true => Some(Attention::new(Reason::Blocked, blocked(state))),
            false => None,
        };
        let barred = match pause.resumable {
            _ if unsure => Some("an earlier answer was never confirmed"),
            Some(false) => Some("wf says that this pause cannot be resumed"),
            _ if approval && self.actor != Actor::Person => Some("only a person can approve"),
            _ => None,
        };
        let why = |form: &Option<Form>, lacking| {
            barred
                .or(form.is_none().then_some(lacking))
                .map(String::from)
        };
        let actions = run_offers()
            .unless(
                Verb::Answer,
                why(&answer, "every outcome of this gate is a rejection"),
            )
            .unless(
                Verb::Reject,
                why(&reject, "this gate declares no outcome that rejects"),
            )
            .unless(Verb::Retry, (!unsure).then(|| NO_RETRY.into()))
            .withhold(Verb::Cancel, NO_CANCEL)
            .withhold(Verb::Extend, NO_DUE_TIME);
        let gate = Gate {
            run_id: run.clone(),
            source: self.name.clone(),
            step: step.into(),
            kind: if approval {
                GateKind::Approval
            } else {
                GateKind::Input
            },
            title: format!("{step}{}", subject(&pause.payload)),
            workflow,
            inputs: pause.payload.clone(),
            answer_schema: answer.as_ref().map(Form::schema),
            reject_schema: reject
                .as_ref()
                .filter(|form| form.needs_value())
                .map(Form::schema),
            opened_at: updated(row),
            attention,
            notes,
            revision: digest(json!([id, pause.outcomes, pause.resume_schema]).to_string())[..16]
                .into(),
            gate_id: id,
            actions,
            ..Gate::default()
        };
        Ok(Some(Pause {
            gate,
            answer,
            reject,
        }))
    }

    /// It has no running state of its own, so a run with an answer on its way counts as running.
    pub async fn waiting_gate(
        &self,
        run: &RunId,
        state: &State,
        row: Option<&Row>,
    ) -> Result<Option<Gate>> {
        let gate = self.pause(run, state, row).await?.map(|pause| pause.gate);
        Ok(gate
            .filter(|gate| sent::state(&self.ledger, run, &gate.gate_id) != Some(Sent::OnItsWay)))
    }

    pub async fn shown_run(&self, id: &RunId, state: &State, row: Option<&Row>) -> Result<Run> {
        let (gate, kept) = (
            self.waiting_gate(id, state, row).await?,
            self.ledger.get(id),
        );
        let status = match state.status.as_str() {
            "completed"
                if state
                    .outcome
                    .as_ref()
                    .is_some_and(|word| self.refusing.has(word)) =>
            {
                RunStatus::Rejected
            }
            "completed" => RunStatus::Completed,
            "failed" => RunStatus::Failed,
            _ if gate.is_none() && state.pause().is_some() => RunStatus::Running,
            _ => RunStatus::Waiting,
        };
        let unknown = (status == RunStatus::Waiting && gate.is_none()).then(|| {
            Attention::new(
                Reason::Stuck,
                format!("wf calls it `{}`, and shows no gate.", state.status),
            )
        });
        let workflow = state.deployment_id.clone().unwrap_or_default();
        let mut notes = Vec::new();
        if kept.parent.is_some() {
            notes.push(
                "Only this machine knows its parent and critique: wf has no place for either."
                    .into(),
            );
        }
        Ok(Run {
            run_id: id.clone(),
            source: self.name.clone(),
            status,
            params: kept
                .params
                .or_else(|| self.stored_input(id))
                .unwrap_or_default(),
            params_schema: Some(json!({"type": "object"})),
            output: if status.finished() {
                state.output.clone()
            } else {
                Value::Null
            },
            error: (!state.error.is_null()).then(|| text::plain(&state.error).into_owned()),
            attention: gate.as_ref().map_or(unknown, |gate| gate.attention.clone()),
            parent_job_id: kept.parent,
            attempt: kept.earlier.saturating_add(1),
            critique: kept.critique,
            trace_count: state.trace_count.unwrap_or(0),
            title: gate.as_ref().map_or(&workflow, |gate| &gate.title).clone(),
            workflow,
            step: gate.as_ref().map(|gate| gate.step.clone()),
            started_at: row.map_or_else(Time::now, |row| row.created_at),
            updated_at: updated(row),
            notes,
            actions: gate.as_ref().map_or_else(
                || run_offers().withhold(Verb::Cancel, NO_CANCEL),
                |gate| gate.actions.clone(),
            ),
            gate: gate.map(Box::new),
            ..Run::default()
        })
    }
}

fn blocked(state: &State) -> String {
    format!(
        "The last answer could not resume it ({}). Repair that in wf, then answer again.",
        state.obstacles()
    )
}

/// The payload's first text, to tell one run's gate from another's.
fn subject(payload: &Value) -> String {
    let mut texts = payload
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(_, value)| value.as_str()?.lines().next());
    texts
        .next()
        .map(|line| format!(": {}", text::head(line, 200)))
        .unwrap_or_default()
}
