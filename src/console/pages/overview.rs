//! The Overview: what went wrong, if anything; who must sign; and what is being asked.

use jiff::tz::TimeZone;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::{VALUE_LINES, decision_line, decision_mark, heading, log_lines, sentence, status_tone};
use crate::console::text::tree::{is_nothing, tree};
use crate::console::text::{Line, diff, lines};
use crate::console::theme::Tone;
use crate::model::{
    Attention, ChangedPin, Due, DueAction, Gate, GateKind, GateStatus, Repinned, Run, Sequel,
    StepClass, Time, Verb, same_person, text,
};

pub const NOT_NEEDED: &str =
    "Your role has signed, so your approval is not needed. You can still reject.";

/// The opening lines, which change with the time. Cheap enough for every frame.
pub fn head(run: &Run, gate: Option<&Gate>, now: Time, zone: &TimeZone) -> Vec<Line> {
    let attempt = if run.attempt > 1 {
        format!(", attempt {}", run.attempt)
    } else {
        String::new()
    };
    let by = run
        .starter()
        .map(|starter| format!(" by {starter}"))
        .unwrap_or_default();
    let mut about = Line::new(&run.workflow, Tone::Strong).with(
        format!(
            "{attempt}, started{by} {}",
            run.started_at.min(now).relative(now)
        ),
        Tone::Muted,
    );
    if gate.is_none() {
        let step = run
            .step
            .as_ref()
            .filter(|_| !run.status.finished())
            .map(|step| format!(" at {step}"))
            .unwrap_or_default();
        about = Line::new(
            format!("{}{step}", sentence(run.status.word())),
            status_tone(run.status),
        )
        .with("  ", Tone::Text)
        .then(about);
    }
    let state = gate.and_then(|gate| match gate.status {
        GateStatus::Pending => gate
            .due
            .as_ref()
            .map(|due| Line::new(due.describe(now, zone), due_tone(due, now))),
        _ => Some(Line::new(
            format!("This gate {}. The run is {}.", gate.fate(), run.status),
            Tone::Warn,
        )),
    });
    [about].into_iter().chain(state).collect()
}

pub fn due_tone(due: &Due, now: Time) -> Tone {
    match due.at.since(now).as_secs() {
        _ if due.action == DueAction::Wake => Tone::Muted,
        0..300 => Tone::Bad,
        300..3_600 => Tone::Warn,
        _ => Tone::Text,
    }
}

/// `me` is who the source takes the user to be.
pub fn body(run: &Run, gate: Option<&Gate>, me: &str, zone: &TimeZone) -> Vec<Line> {
    let mut out = Vec::new();
    if !run.went_on_after_failure() {
        out.extend(failure(run, 0, Tone::Bad));
    }
    if let Some(attention) = run
        .attention
        .as_ref()
        .or(gate.and_then(|gate| gate.attention.as_ref()))
    {
        out.extend(self::attention(attention, run.updated_at, zone));
    }
    let notes = run.notes.iter().chain(
        gate.iter()
            .flat_map(|gate| &gate.notes)
            .filter(|note| !run.notes.contains(note)),
    );
    out.extend(notes.map(|note| fact("Note", note, Tone::Warn)));
    out.extend(
        gate.iter()
            .flat_map(|gate| &gate.repinned)
            .flat_map(repinned),
    );
    out.extend(
        run.critique
            .iter()
            .map(|critique| fact("Critique", critique, Tone::Text)),
    );
    out.extend(
        gate.map_or(run.agent.as_ref(), |gate| gate.agent.as_ref())
            .map(|agent| fact("Agent", &agent.describe(), Tone::Agent)),
    );
    if let Some(gate) = gate {
        signatures(&mut out, gate, me);
        asked(&mut out, gate);
    }
    if run.went_on_after_failure() {
        heading(&mut out, "Earlier failure");
        out.extend(failure(run, 2, Tone::Warn));
    }
    value_under(&mut out, "Output", &run.output);
    if let Some(sequel) = gate
        .map(|gate| sequel(gate, true))
        .filter(|sequel| !sequel.is_empty())
    {
        heading(
            &mut out,
            if gate.is_some_and(|gate| gate.kind == GateKind::Timer) {
                "After the wait"
            } else {
                "Once approved"
            },
        );
        out.extend(
            sequel
                .into_iter()
                .map(|line| Line::default().pad(2).before(line)),
        );
    }
    value_under(&mut out, "Params", &run.shown_params());
    let decided: Vec<_> = run
        .decisions_beside(gate)
        .map(|decided| decision_line(decided, 2))
        .collect();
    if !decided.is_empty() {
        heading(&mut out, "Decided");
        out.extend(decided);
    }
    if !run.effects.is_empty() {
        heading(&mut out, "Effects");
        out.extend(run.effects.iter().map(|effect| {
            Line::new(
                format!("  {}", effect.describe()),
                if effect.certain {
                    Tone::Text
                } else {
                    Tone::Warn
                },
            )
        }));
    }
    let ids = [
        ("run", Some(&run.run_id.0)),
        ("gate", gate.map(|gate| &gate.gate_id.0)),
        ("correlation", run.correlation_id.as_ref()),
    ];
    let ids: Vec<_> = ids
        .into_iter()
        .filter_map(|(label, id)| Some(format!("{label} {}", id?)))
        .collect();
    out.extend([Line::default(), Line::new(ids.join("   "), Tone::Muted)]);
    out
}

pub fn attention(attention: &Attention, now: Time, zone: &TimeZone) -> Vec<Line> {
    let reason = sentence(&attention.reason.word().replace('_', " "));
    let mut out =
        vec![Line::new(format!("{reason}: "), Tone::Bad).with(&attention.detail, Tone::Text)];
    for pin in &attention.pins {
        out.push(Line::default());
        out.extend(changed_file(pin));
    }
    if let Some(effect) = &attention.effect {
        let recover = effect
            .recover
            .as_deref()
            .unwrap_or("this step has no recover command");
        let began = effect.started_at.clock(now, zone);
        out.push(Line::default());
        for (label, value) in [
            ("command", &*effect.command),
            ("key", &effect.operation_key),
            ("started", &began),
            ("recover", recover),
        ] {
            out.push(
                Line::new(format!("  {label:<9}"), Tone::Label)
                    .hang()
                    .with(value, Tone::Text),
            );
        }
        let mut log = log_lines(&effect.log, 11, 40).into_iter();
        out.extend(
            log.next()
                .map(|first| first.overwrite_start(Line::new("  log", Tone::Label)))
                .into_iter()
                .chain(log),
        );
    }
    out
}

pub fn changed_file(pin: &ChangedPin) -> Vec<Line> {
    let state = match (&pin.diff, pin.missing) {
        (_, true) => "is missing",
        (Some(_), _) => "against its pinned text",
        (None, _) => "has changed, and is too large or not text to compare",
    };
    let hunks = pin
        .diff
        .as_deref()
        .map(|text| text.find("@@").map_or(text, |at| &text[at..]));
    let name = Line::new(&pin.path, Tone::Heading).with(format!(" {state}"), Tone::Muted);
    std::iter::once(name)
        .chain(diff::coloured(hunks.unwrap_or_default(), 2))
        .collect()
}

pub fn repinned(repinned: &Repinned) -> Vec<Line> {
    let why = Line::new(format!("{}.", repinned.describe()), Tone::Warn);
    std::iter::once(why)
        .chain(repinned.files.iter().flat_map(changed_file))
        .collect()
}

/// What follows an approval, or else a rejection. Nothing, where the gate's engine does not say.
pub fn sequel(gate: &Gate, approved: bool) -> Vec<Line> {
    let lines = gate
        .then
        .iter()
        .flat_map(|then| then.account(approved))
        .map(|line| match line {
            Sequel::Command(next) => {
                let class_tone = if next.class == StepClass::Effect {
                    Tone::Warn
                } else {
                    Tone::Muted
                };
                Line::new(&next.step, Tone::Strong)
                    .with(format!(" ({}): ", next.class), class_tone)
                    .with(&next.command, Tone::Code)
            }
            Sequel::Remark(remark) => Line::new(remark, Tone::Text),
        });
    lines.collect()
}

fn failure(run: &Run, indent: usize, tone: Tone) -> Vec<Line> {
    let Some(error) = &run.error else {
        return Vec::new();
    };
    let log = run
        .failure
        .iter()
        .flat_map(|failure| log_lines(&failure.log, indent, 12));
    lines(&Line::default().pad(indent), &sentence(error), tone)
        .chain(log)
        .collect()
}

fn fact(label: &str, value: &str, tone: Tone) -> Line {
    Line::new(format!("{label}: "), Tone::Label)
        .hang()
        .with(value, tone)
}

fn signatures(out: &mut Vec<Line>, gate: &Gate, me: &str) {
    let pending = gate.status == GateStatus::Pending;
    if let Some(policy) = &gate.policy {
        out.extend([
            Line::default(),
            Line::new("Needs ", Tone::Heading)
                .hang()
                .with(policy.describe(), Tone::Muted),
        ]);
    }
    let width = gate
        .signoffs
        .iter()
        .map(|signoff| signoff.role.width())
        .max()
        .map_or(0, |widest| widest + 2);
    let role = |name: &str| Line::new(format!("  {name}"), Tone::Label).pad(2 + width);
    let mut named_me = false;
    for signoff in &gate.signoffs {
        let votes = gate
            .resolutions
            .iter()
            .filter(|vote| signoff.signed_by.contains(&vote.by));
        out.extend(votes.map(|vote| {
            role(&signoff.role)
                .then(decision_mark(vote.decision))
                .hang()
                .with(vote.describe(), Tone::Text)
        }));
        if signoff.signed_by.is_empty() && pending {
            let mut names: Vec<_> = signoff
                .waiting_for
                .iter()
                .map(|name| if same_person(name, me) { "you" } else { name })
                .collect();
            names.sort_by_key(|name| *name != "you");
            named_me |= names.contains(&"you");
            let whom = if names.is_empty() {
                String::new()
            } else {
                format!(" for {}", text::list(&names, "or"))
            };
            out.push(
                role(&signoff.role)
                    .with("○ ", Tone::Warn)
                    .hang()
                    .with(format!("waiting{whom}"), Tone::Text),
            );
        }
    }
    let unlisted = gate.resolutions.iter().filter(|vote| {
        !gate
            .signoffs
            .iter()
            .any(|signoff| signoff.signed_by.contains(&vote.by))
    });
    out.extend(unlisted.map(|vote| {
        role("")
            .then(decision_mark(vote.decision))
            .hang()
            .with(vote.describe(), Tone::Text)
    }));
    out.extend(gate.voided.iter().map(|vote| {
        role("")
            .with("- ", Tone::Muted)
            .hang()
            .with(format!("void: {}", vote.describe()), Tone::Muted)
    }));
    let more: Vec<_> = gate
        .outstanding
        .iter()
        .filter(|need| {
            !gate
                .signoffs
                .iter()
                .any(|signoff| need.contains(&signoff.role))
        })
        .collect();
    if !more.is_empty() {
        out.push(role("").with("○ ", Tone::Warn).with(
            format!("waiting for {}", text::list(&more, "and")),
            Tone::Text,
        ));
    }
    match gate.actions.why_not(Verb::Answer) {
        Some(why) if pending && gate.attention.is_none() => out.push(
            Line::new("  You cannot sign: ", Tone::Warn)
                .hang()
                .with(why, Tone::Text),
        ),
        None if pending && gate.has_no_need_of(me) => {
            out.push(Line::new(format!("  {NOT_NEEDED}"), Tone::Muted))
        }
        None if pending && gate.policy.is_some() && !named_me => {
            out.push(Line::new("  You can sign.", Tone::Good))
        }
        _ => {}
    }
}

fn asked(out: &mut Vec<Line>, gate: &Gate) {
    heading(out, "Inputs");
    out.extend(inputs(gate, 2, VALUE_LINES));
    if is_nothing(&gate.inputs) && gate.absent.is_empty() {
        out.push(Line::new("  This gate has no inputs.", Tone::Muted));
    }
    let title = match gate.status {
        GateStatus::Pending if gate.distinct_approvers.is_empty() => "Value last proposed",
        GateStatus::Pending => "Value approved so far",
        _ => "Answer",
    };
    value_under(out, title, &gate.shown_answer());
    if !gate.artifacts.is_empty() {
        heading(out, "Artifacts");
        out.extend(artifacts(gate, 2));
    }
}

pub fn inputs(gate: &Gate, indent: usize, most: usize) -> Vec<Line> {
    let mut out = if is_nothing(&gate.inputs) {
        Vec::new()
    } else {
        tree(&gate.inputs, indent, most)
    };
    let keys = gate
        .inputs
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, item)| !item.is_object() && !item.is_array());
    let width = keys.map(|(key, _)| key.width()).max().unwrap_or(0).min(22);
    let absent = gate.absent.iter().map(|name| {
        Line::default()
            .pad(indent)
            .with(name, Tone::Label)
            .pad(indent + width)
            .with("  absent: it had no value", Tone::Warn)
    });
    out.extend(absent);
    out
}

pub fn artifacts(gate: &Gate, indent: usize) -> impl Iterator<Item = Line> {
    let width = gate
        .artifacts
        .iter()
        .map(|artifact| artifact.name.width())
        .max()
        .unwrap_or(0);
    gate.artifacts.iter().map(move |artifact| {
        let size = artifact
            .size
            .map(|size| format!("  {}", text::size(size)))
            .unwrap_or_default();
        let digest = artifact
            .digest
            .as_ref()
            .map(|digest| format!("  sha256 {}", text::head(digest, 12)))
            .unwrap_or_default();
        Line::default()
            .pad(indent)
            .with(&artifact.name, Tone::Label)
            .pad(indent + width)
            .with(format!("{digest}{size}"), Tone::Muted)
    })
}

fn value_under(out: &mut Vec<Line>, title: &str, value: &Value) {
    if !is_nothing(value) {
        heading(out, title);
        out.extend(tree(value, 2, VALUE_LINES));
    }
}
