//! The actions that get a stuck run moving again.

use serde_json::{Value, json};

use super::spec::{
    ActionSpec, COMMENT, Confirmed, Context, FooterRank, InvalidField, NOT_OFFERED, Request,
    Revision, Scope, Wording, note, reason_form, warning,
};
use crate::console::form::{Form, VALUE};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::{Action, Reason, Verb, text, time};

pub static REPAIR_ACTIONS: &[&ActionSpec] = &[
    &RETRY,
    &REPIN,
    &EXTEND,
    &IT_HAPPENED,
    &IT_DID_NOT,
    &ASK_AGAIN,
    &REASSIGN,
    &super::idle::SEND,
    &super::idle::MAP_WAITS,
];

/// The names of parts of these actions' forms.
const DURATION: &str = "duration";
const PROFILE: &str = "profile";

const NO_AMBIGUOUS_EFFECT: &str = "this run has no ambiguous effect";

static RETRY: ActionSpec = ActionSpec {
    name: "try-again",
    keys: "t",
    help: "Try a held run again",
    wording: Wording::new("try again", "Tried again", Tone::Focus),
    verb: Verb::Retry,
    not_offered: NOT_OFFERED,
    scope: Scope::RunOrGate,
    revision: Revision::None,
    decides_gate: false,
    advances_cursor: false,
    footer_rank: FooterRank::Normal,
    consequences: retry_consequences,
    form: reason_form,
    request: retry_request,
};

fn retry_consequences(context: &Context) -> Vec<Line> {
    match &context.run.attention {
        Some(attention) => note(&attention.detail),
        None => Vec::new(),
    }
}

fn retry_request(confirmed: Confirmed) -> Result<Request, InvalidField> {
    Ok(Request::Single(Action::Retry {
        comment: confirmed.comment(),
        run: confirmed.run,
    }))
}

static REPIN: ActionSpec = ActionSpec {
    name: "repin",
    keys: "p",
    help: "Accept the changed files",
    wording: Wording::new("repin", "Repinned", Tone::Focus),
    verb: Verb::Repin,
    not_offered: "no pinned file is known to have changed",
    scope: Scope::RunOrGate,
    revision: Revision::OfAttention,
    decides_gate: false,
    advances_cursor: false,
    footer_rank: FooterRank::Normal,
    consequences: repin_consequences,
    form: reason_form,
    request: repin_request,
};

fn repin_consequences(context: &Context) -> Vec<Line> {
    let Some(attention) = &context.run.attention else {
        return Vec::new();
    };
    let paths: Vec<_> = attention.pins.iter().map(|pin| &pin.path).collect();
    let paths = text::list(&paths, "and");
    let mut lines = note(&format!(
        "The run will use {paths} as it is now. Any votes become void."
    ));
    if let Some(asks_again) = attention.repin_asks_again() {
        lines.push(warning(format!("This {asks_again}.")));
    } else if attention.reason == Reason::Skipped {
        lines.push(warning(
            "It is overdue, so the clock will then act at once. Extend it first to keep it open.",
        ));
    }
    lines
}

fn repin_request(confirmed: Confirmed) -> Result<Request, InvalidField> {
    Ok(Request::Single(Action::Repin {
        comment: confirmed.comment(),
        run: confirmed.run,
        seen: confirmed.seen,
    }))
}

static EXTEND: ActionSpec = ActionSpec {
    name: "extend",
    keys: "e",
    help: "Give the gate more time",
    wording: Wording::new("extend", "Extended", Tone::Focus),
    verb: Verb::Extend,
    not_offered: NOT_OFFERED,
    scope: Scope::Gate,
    revision: Revision::None,
    decides_gate: false,
    advances_cursor: false,
    footer_rank: FooterRank::Rare,
    consequences: |_| Vec::new(),
    form: extend_form,
    request: extend_request,
};

fn extend_form(_: &Context) -> Form {
    let schema = json!({"type": "string", "default": "1h"});
    Form::default()
        .with_required(DURATION, "by", schema, None)
        .with_text(COMMENT, "why", None)
}

fn extend_request(confirmed: Confirmed) -> Result<Request, InvalidField> {
    let typed = confirmed.form.text(DURATION).unwrap_or_default();
    let by = time::parse_duration(&typed).map_err(|why| InvalidField {
        part: DURATION,
        message: why.to_string(),
    })?;
    Ok(Request::Single(Action::Extend {
        comment: confirmed.comment(),
        gate: confirmed.gate.unwrap_or_default(),
        by,
    }))
}

static IT_HAPPENED: ActionSpec = ActionSpec {
    name: "it-happened",
    keys: "h",
    help: "The ambiguous effect happened",
    wording: Wording::new("it happened", "Resolved", Tone::Focus),
    verb: Verb::Resolve,
    not_offered: NO_AMBIGUOUS_EFFECT,
    scope: Scope::RunOrGate,
    revision: Revision::OfAttention,
    decides_gate: false,
    advances_cursor: false,
    footer_rank: FooterRank::Normal,
    consequences: it_happened_consequences,
    form: it_happened_form,
    request: |confirmed| Ok(resolve(confirmed, true)),
};

fn it_happened_consequences(context: &Context) -> Vec<Line> {
    let attention = context.run.attention.as_ref();
    let Some(effect) = attention.and_then(|attention| attention.effect.as_ref()) else {
        return Vec::new();
    };
    note(&format!(
        "The run goes on as if {} had finished.",
        effect.step
    ))
}

fn it_happened_form(_: &Context) -> Form {
    let any_value = Value::Bool(true);
    Form::default()
        .with_optional(VALUE, "its output", any_value)
        .with_text(COMMENT, "how you know", None)
}

static IT_DID_NOT: ActionSpec = ActionSpec {
    name: "it-did-not",
    keys: "d",
    help: "It did not; run it now",
    wording: Wording::new("it did not", "Resolved", Tone::Warn),
    verb: Verb::Resolve,
    not_offered: NO_AMBIGUOUS_EFFECT,
    scope: Scope::RunOrGate,
    revision: Revision::OfAttention,
    decides_gate: false,
    advances_cursor: false,
    footer_rank: FooterRank::Normal,
    consequences: it_did_not_consequences,
    form: |_| Form::default().with_text(COMMENT, "how you know", None),
    request: |confirmed| Ok(resolve(confirmed, false)),
};

fn it_did_not_consequences(context: &Context) -> Vec<Line> {
    let attention = context.run.attention.as_ref();
    let Some(effect) = attention.and_then(|attention| attention.effect.as_ref()) else {
        return Vec::new();
    };
    vec![warning(format!("This runs it now: {}", effect.command))]
}

fn resolve(confirmed: Confirmed, happened: bool) -> Request {
    Request::Single(Action::Resolve {
        happened,
        output: confirmed.form.value(VALUE),
        comment: confirmed.comment(),
        run: confirmed.run,
        seen: confirmed.seen,
    })
}

static ASK_AGAIN: ActionSpec = ActionSpec {
    name: "ask-again",
    keys: "A",
    help: "Ask an agent again",
    wording: Wording::new("ask again", "Tried again", Tone::Focus),
    verb: Verb::AskAgain,
    not_offered: "this is not a gate that an agent answers",
    scope: Scope::Gate,
    revision: Revision::None,
    decides_gate: false,
    advances_cursor: false,
    footer_rank: FooterRank::Rare,
    consequences: |_| Vec::new(),
    form: ask_again_form,
    request: ask_again_request,
};

fn ask_again_form(context: &Context) -> Form {
    let agent = context.run.agent.as_ref();
    let profile = agent.map(|agent| agent.profile.as_str());
    Form::default()
        .with_text(COMMENT, "hint", None)
        .with_text(PROFILE, "profile", profile)
}

fn ask_again_request(confirmed: Confirmed) -> Result<Request, InvalidField> {
    Ok(Request::Single(Action::AskAgain {
        profile: confirmed.form.text(PROFILE),
        hint: confirmed.comment(),
        gate: confirmed.gate.unwrap_or_default(),
    }))
}

static REASSIGN: ActionSpec = ActionSpec {
    name: "reassign",
    keys: "M",
    help: "Take the roles' members afresh",
    wording: Wording::new("reassign", "Reassigned", Tone::Focus),
    verb: Verb::Reassign,
    not_offered: NOT_OFFERED,
    scope: Scope::Run,
    revision: Revision::None,
    decides_gate: false,
    advances_cursor: false,
    footer_rank: FooterRank::Never,
    consequences: |_| {
        note("Its roles become what holdpoint.toml says now. Those who have left lose their votes.")
    },
    form: reason_form,
    request: |confirmed| {
        Ok(Request::Single(Action::Reassign {
            comment: confirmed.comment(),
            run: confirmed.run,
        }))
    },
};
