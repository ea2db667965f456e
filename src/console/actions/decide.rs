//! The actions that decide what becomes of a gate or a run.

use serde_json::{Value, json};

use super::rule::{RULE, chosen_rule};
use super::spec::{
    ActionSpec, COMMENT, Confirmed, Context, FooterRank, InvalidField, NOT_OFFERED, Request,
    Revision, Scope, Wording, note, reason_form, warning,
};
use crate::console::form::{Form, VALUE};
use crate::console::pages::{beside_label, effect_lines, gate as gate_page, signatures, tool_call};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::{Action, GateKind, Time, Verb, Vote, text};

pub static DECIDE_ACTIONS: &[&ActionSpec] = &[
    &APPROVE, &REJECT, &HAND_BACK, &CANCEL, &CONTINUE, &RERUN, &DISMISS,
];

/// The names of the checkboxes that add a second action.
const ALSO_RERUN: &str = "also_rerun";
const ALSO_CANCEL: &str = "also_cancel";
const NOT_FAILED: &str = "this run has not failed";

/// How many lines of a gate's inputs the dialog repeats.
const INPUT_LINES: usize = 8;

static APPROVE: ActionSpec = ActionSpec {
    name: "approve",
    keys: "a",
    help: "Approve or answer the gate",
    wording: Wording::new("approve", "Approved", Tone::Good),
    verb: Verb::Answer,
    not_offered: NOT_OFFERED,
    scope: Scope::Gate,
    revision: Revision::OfGate,
    decides_gate: true,
    advances_cursor: true,
    footer_rank: FooterRank::Normal,
    consequences: approve_consequences,
    form: approve_form,
    request: approve_request,
};

fn approve_consequences(context: &Context) -> Vec<Line> {
    let Some(gate) = context.gate else {
        return Vec::new();
    };
    let mut lines = Vec::new();
    for call in gate.calls() {
        lines.extend(tool_call::in_brief(gate, call, context.change));
    }
    if gate.calls().next().is_none() {
        lines = beside_label("inputs", gate_page::inputs(gate, 0, INPUT_LINES));
        lines.extend(beside_label("files", gate_page::artifacts(gate, 0)));
    }
    lines.extend(gate.repinned.iter().map(gate_page::repin_warning));
    if !gate.answer.is_null() && !gate.distinct_approvers.is_empty() {
        let approvers = text::list(&gate.distinct_approvers, "and");
        lines.push(warning(format!(
            "{approvers} approved the value below. Changing it voids that."
        )));
    }
    if gate.agent.as_ref().is_some_and(|agent| agent.is_working()) {
        lines.push(warning(
            "An agent is still answering; yours wins and stops it.",
        ));
    }
    if gate.needs_no_approval_from(context.me) {
        lines.push(warning(signatures::NOT_NEEDED));
    }
    if gate.kind == GateKind::Timer {
        lines.push(warning("This ends the wait now."));
    }
    lines.extend(gate.notes.iter().map(warning));
    lines
}

fn approve_form(context: &Context) -> Form {
    let mut form = Form::default();
    if let Some(gate) = context.gate {
        let takes_any_value = gate.takes_value() && gate.kind != GateKind::Timer;
        let any_value = takes_any_value.then_some(Value::Bool(true));
        if let Some(schema) = gate.answer_schema.clone().or(any_value) {
            form = form.with_required(VALUE, "answer", schema, unless_null(&gate.answer));
        }
    }
    form.with_text(COMMENT, "comment", None)
}

fn approve_request(confirmed: Confirmed) -> Result<Request, InvalidField> {
    let vote = vote(&confirmed);
    if confirmed.bulk {
        return Ok(Request::BulkApproval(vote));
    }
    let approve = Action::Answer(vote);
    let Some(rule) = chosen_rule(confirmed.form, confirmed.rules) else {
        return Ok(Request::Single(approve));
    };
    // A rule that would be refused is better found out before anything is approved.
    match rule.check(Time::default()) {
        Ok(()) => Ok(Request::ApproveThenAddRule {
            approve,
            rule: Box::new(rule),
        }),
        Err(refusal) => Err(InvalidField {
            part: RULE,
            message: refusal.message,
        }),
    }
}

pub static REJECT: ActionSpec = ActionSpec {
    name: "reject",
    keys: "x",
    help: "Reject the gate",
    wording: Wording::new("reject", "Rejected", Tone::Warn),
    verb: Verb::Reject,
    not_offered: NOT_OFFERED,
    scope: Scope::Gate,
    revision: Revision::OfGate,
    decides_gate: true,
    advances_cursor: true,
    footer_rank: FooterRank::AfterRepairs,
    consequences: reject_consequences,
    form: reject_form,
    request: reject_request,
};

fn reject_consequences(context: &Context) -> Vec<Line> {
    if context.run.project.is_some() {
        return note("The model is told why, and its turn goes on.");
    }
    effects_a_rerun_may_repeat(context)
}

fn reject_form(context: &Context) -> Form {
    let mut form = Form::default();
    if let Some(schema) = context.gate.and_then(|gate| gate.reject_schema.clone()) {
        form = form.with_required(VALUE, "value", schema, None);
    }
    form = form.with_text(COMMENT, "why", None);
    if context.run.actions.has(Verb::Rerun) {
        form = form.with_checkbox(ALSO_RERUN, "and re-run, with this as the critique", false);
    }
    form
}

fn reject_request(confirmed: Confirmed) -> Result<Request, InvalidField> {
    let reject = Action::Reject(vote(&confirmed));
    if !confirmed.form.is_checked(ALSO_RERUN) {
        return Ok(Request::Single(reject));
    }
    let rerun = Action::Rerun {
        critique: confirmed.comment(),
        run: confirmed.run,
        params: None,
    };
    Ok(Request::RejectThenRerun { reject, rerun })
}

static HAND_BACK: ActionSpec = ActionSpec {
    name: "hand-back",
    keys: "b",
    help: "Leave it to the assistant's prompt",
    wording: Wording::new("hand back", "Handed back", Tone::Focus),
    verb: Verb::HandBack,
    not_offered: "this is not an assistant's permission request",
    scope: Scope::Gate,
    revision: Revision::None,
    decides_gate: true,
    advances_cursor: true,
    footer_rank: FooterRank::Normal,
    consequences: |_| Vec::new(),
    form: reason_form,
    request: |confirmed| {
        Ok(Request::Single(Action::HandBack {
            comment: confirmed.comment(),
            gate: confirmed.gate.unwrap_or_default(),
        }))
    },
};

static CANCEL: ActionSpec = ActionSpec {
    name: "cancel",
    keys: "c",
    help: "Cancel the run",
    wording: Wording::new("cancel", "Cancelled", Tone::Warn),
    verb: Verb::Cancel,
    not_offered: NOT_OFFERED,
    scope: Scope::RunOrGate,
    revision: Revision::None,
    decides_gate: true,
    advances_cursor: true,
    footer_rank: FooterRank::AfterRepairs,
    consequences: cancel_consequences,
    form: reason_form,
    request: cancel_request,
};

fn cancel_consequences(context: &Context) -> Vec<Line> {
    let step_is_running = context.gate.is_none() && !context.run.stopped();
    if step_is_running {
        let text = "The step that is running will be stopped. An effect may already have happened.";
        return vec![warning(text)];
    }
    if context.run.project.is_some() {
        return note("The assistant's own prompt takes over.");
    }
    note("The run ends here, and no later step starts.")
}

fn cancel_request(confirmed: Confirmed) -> Result<Request, InvalidField> {
    Ok(Request::Single(Action::Cancel {
        comment: confirmed.comment(),
        run: confirmed.run,
        gate: confirmed.gate,
    }))
}

static RERUN: ActionSpec = ActionSpec {
    name: "re-run",
    keys: "R",
    help: "Start a new attempt",
    wording: Wording::new("re-run", "Re-ran", Tone::Focus),
    verb: Verb::Rerun,
    not_offered: NOT_OFFERED,
    scope: Scope::Run,
    revision: Revision::None,
    decides_gate: false,
    advances_cursor: true,
    footer_rank: FooterRank::AfterRepairs,
    consequences: effects_a_rerun_may_repeat,
    form: rerun_form,
    request: rerun_request,
};

fn rerun_form(context: &Context) -> Form {
    let run = context.run;
    let mut form = Form::default();
    let has_params = run.params_schema.is_some() || run.params != json!({});
    if has_params {
        let any_object = json!({"type": "object"});
        let schema = run.params_schema.clone().unwrap_or(any_object);
        form = form.with_required(VALUE, "params", schema, unless_null(&run.params));
    }
    form = form.with_text(COMMENT, "critique", None);
    if run.actions.has(Verb::Cancel) {
        form = form.with_checkbox(ALSO_CANCEL, "and cancel this attempt", true);
    }
    form
}

fn rerun_request(confirmed: Confirmed) -> Result<Request, InvalidField> {
    let rerun = Action::Rerun {
        run: confirmed.run.clone(),
        params: confirmed.form.value(VALUE),
        critique: confirmed.comment(),
    };
    if !confirmed.form.is_checked(ALSO_CANCEL) {
        return Ok(Request::Single(rerun));
    }
    let cancel = Action::Cancel {
        run: confirmed.run,
        gate: None,
        comment: Some("replaced by a re-run".into()),
    };
    Ok(Request::RerunThenCancel { rerun, cancel })
}

static CONTINUE: ActionSpec = ActionSpec {
    name: "continue",
    keys: "C",
    help: "Continue from the failed step",
    wording: Wording::new("continue from here", "Continued", Tone::Focus),
    verb: Verb::Continue,
    not_offered: NOT_FAILED,
    scope: Scope::Run,
    revision: Revision::None,
    decides_gate: false,
    advances_cursor: false,
    footer_rank: FooterRank::Normal,
    consequences: continue_consequences,
    form: reason_form,
    request: |confirmed| {
        Ok(Request::Single(Action::Continue {
            comment: confirmed.comment(),
            run: confirmed.run,
        }))
    },
};

fn continue_consequences(context: &Context) -> Vec<Line> {
    let run = context.run;
    let step = run.failure.as_ref().map_or("", |failure| &failure.step);
    let mut lines = note(&format!(
        "A new run begins at {step}, with this one's workflow, results and approvals. Nobody is asked again."
    ));
    let decided = run.decisions.iter().filter(|decided| !decided.void);
    lines.extend(beside_label(
        "decided",
        decided.map(|decided| Line::new(decided.describe(), Tone::Text)),
    ));
    lines.extend(beside_label("effects", effect_lines(run)));
    lines.extend(run.notes.iter().map(warning));
    lines
}

static DISMISS: ActionSpec = ActionSpec {
    name: "dismiss",
    keys: "X",
    help: "Take the failure out of Attention",
    wording: Wording::new("dismiss", "Dismissed", Tone::Focus),
    verb: Verb::Dismiss,
    not_offered: NOT_FAILED,
    scope: Scope::Run,
    revision: Revision::None,
    decides_gate: false,
    advances_cursor: false,
    footer_rank: FooterRank::Normal,
    consequences: |_| note("It stays in Runs, where it can still be re-run."),
    form: reason_form,
    request: |confirmed| {
        Ok(Request::Single(Action::Dismiss {
            comment: confirmed.comment(),
            run: confirmed.run,
        }))
    },
};

fn effects_a_rerun_may_repeat(context: &Context) -> Vec<Line> {
    if context.run.effects.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![warning("A re-run may repeat these effects:")];
    for effect in &context.run.effects {
        lines.push(Line::new(format!("  {}", effect.describe()), Tone::Text));
    }
    lines
}

fn vote(confirmed: &Confirmed) -> Vote {
    Vote {
        gate: confirmed.gate.clone().unwrap_or_default(),
        value: confirmed.form.value(VALUE),
        comment: confirmed.comment(),
        seen: confirmed.seen.clone(),
    }
}

fn unless_null(value: &Value) -> Option<&Value> {
    (!value.is_null()).then_some(value)
}
