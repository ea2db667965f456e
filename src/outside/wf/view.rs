//! Turns wf's results into gates, runs and trace entries.

use serde_json::{Value, json};

use super::form::{Form, Forms, Outcomes};
use super::rpc::{Interrupt, Row, State, Status};
use crate::model::{
    Actor, Attention, EventKind, Gate, GateId, GateKind, Offers, Reason, Run, RunId, RunStatus,
    Time, TraceEntry, Verb, text,
};
use crate::outside::contract::Choice;
use crate::outside::hash::{self, revision};
use crate::outside::json::Lenient;

pub const NO_CANCEL: &str = "wf cannot cancel a run";
pub const NO_DUE_TIME: &str = "wf's gates have no due time";

pub fn gate_id(run: &RunId, state: &State) -> Option<GateId> {
    Some(interrupt_id(run, state, state.interrupt()?))
}

/// wf's own id repeats in a loop, so ours has a hash of the pause.
fn interrupt_id(run: &RunId, state: &State, interrupt: &Interrupt) -> GateId {
    let mut pause = json!([
        run,
        state.trace_count,
        interrupt.frame_id,
        interrupt.node_id,
        interrupt.route,
        interrupt.payload
    ]);
    pause.sort_all_objects();
    hash::gate_id(pause, run)
}

/// The status under which wf lists such a run. It has no cancelled runs.
pub fn wf_status(status: RunStatus) -> Option<Status> {
    match status {
        RunStatus::Running | RunStatus::Waiting => Some(Status::Interrupted),
        RunStatus::Completed | RunStatus::Rejected => Some(Status::Completed),
        RunStatus::Failed => Some(Status::Failed),
        RunStatus::Cancelled => None,
    }
}

pub fn gate(
    run: &RunId,
    state: &State,
    interrupt: &Interrupt,
    forms: &Forms,
    actor: Actor,
) -> Gate {
    let id = interrupt_id(run, state, interrupt);
    let declared_kind = interrupt.kind.as_deref().unwrap_or_default();
    let kind = if declared_kind.eq_ignore_ascii_case("approval") || forms.reject.is_some() {
        GateKind::Approval
    } else {
        GateKind::Input
    };
    let mut actions = run_actions().withhold(Verb::Extend, NO_DUE_TIME);
    for choice in [Choice::Answer, Choice::Reject] {
        let why_not = if interrupt.resumable == Some(false) {
            Some("wf says that this pause cannot be resumed".into())
        } else if kind == GateKind::Approval && actor != Actor::Person {
            Some("only a person can approve".into())
        } else {
            forms.get(choice).err().map(|refusal| refusal.message)
        };
        actions = actions.unless(choice.verb(), why_not);
    }
    let reject_form = forms.reject.as_ref().filter(|form| form.needs_value());
    Gate {
        run_id: run.clone(),
        workflow: state.deployment_id.clone().unwrap_or_default(),
        step: interrupt.step().into(),
        kind,
        title: title(interrupt),
        inputs: interrupt.payload.clone().into(),
        answer_schema: forms.answer.as_ref().map(Form::schema),
        reject_schema: reject_form.map(Form::schema),
        opened_at: Time::now(),
        attention: state.blocked().then(|| blocked(state)),
        notes: vec![
            forms.describe(),
            "wf records no comment, nor who answered.".into(),
        ],
        revision: revision(json!([id, interrupt.outcomes, interrupt.resume_schema])),
        gate_id: id,
        actions,
        ..Gate::default()
    }
}

pub fn run(id: &RunId, state: &State, gate: Option<Gate>, outcomes: &Outcomes) -> Run {
    let outcome = state.outcome.as_deref();
    let rejected = outcome.is_some_and(|outcome| outcomes.rejects(outcome));
    let status = match state.status() {
        Some(Status::Completed) if rejected => RunStatus::Rejected,
        Some(Status::Completed) => RunStatus::Completed,
        Some(Status::Failed) => RunStatus::Failed,
        Some(Status::Interrupted) | None => RunStatus::Waiting,
    };
    let workflow = state.deployment_id.clone().unwrap_or_default();
    let mut run = Run {
        run_id: id.clone(),
        title: workflow.clone(),
        workflow,
        status,
        params_schema: Some(json!({"type": "object"})),
        error: (!state.error.is_null()).then(|| text::plain(&state.error).into_owned()),
        trace_count: state.trace_count.unwrap_or(0),
        actions: run_actions(),
        ..Run::default()
    };
    if status.finished() {
        run.output = state.output.clone().into();
    } else if let Some(gate) = gate {
        run.title = gate.title.clone();
        run.step = Some(gate.step.clone());
        run.attention = gate.attention.clone();
        run.actions = gate.actions.clone();
        run.gate = Some(Box::new(gate));
    } else {
        let detail = format!("wf calls it `{}`, and shows no gate.", state.status);
        run.attention = Some(Attention::new(Reason::Stuck, detail));
    }
    run
}

/// Only a row has times. A run that no list shows is dated now.
pub fn with_times(mut run: Run, row: Option<&Row>) -> Run {
    run.started_at = row.map_or_else(Time::now, |row| row.created_at);
    run.updated_at = row.map_or_else(Time::now, Row::updated);
    if let Some(gate) = &mut run.gate {
        gate.opened_at = run.updated_at;
    }
    run
}

pub fn trace_entry(index: u64, mut data: Value, outcomes: &Outcomes) -> TraceEntry {
    let outcome = data["outcome"].text().to_owned();
    let (kind, text) = if outcome == "interrupt" {
        (EventKind::GateOpened.word(), "waits for an answer".into())
    } else if data["step_type"] == "interrupt" {
        if let Some(decision) = outcomes.decision(&outcome) {
            data["decision"] = decision.word().into();
        }
        (EventKind::Decision.word(), outcome)
    } else {
        (EventKind::StepFinished.word(), outcome)
    };
    TraceEntry {
        index,
        kind: kind.into(),
        step: data["node_id"].string(),
        text,
        data: data.into(),
        ..TraceEntry::default()
    }
}

fn run_actions() -> Offers {
    let actions = Offers::default().offer(Verb::Rerun);
    actions.withhold(Verb::Cancel, NO_CANCEL)
}

fn blocked(state: &State) -> Attention {
    let detail = format!(
        "The last answer could not resume it ({}). Repair that in wf, then answer again.",
        state.obstacles()
    );
    Attention::new(Reason::Blocked, detail)
}

/// The step, and the payload's first text to tell one run's gate from another's.
fn title(interrupt: &Interrupt) -> String {
    let fields = interrupt.payload.as_object().into_iter().flatten();
    let mut lines = fields.filter_map(|(_, value)| value.text().lines().next());
    match lines.next() {
        Some(line) => format!("{}: {}", interrupt.step(), text::head(line, 200)),
        None => interrupt.step().into(),
    }
}
