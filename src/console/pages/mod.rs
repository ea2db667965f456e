//! Turns runs and gates into the lines of the detail pane's tabs. Nothing here does IO. This file
//! has the small pieces that several pages share.

pub mod artifact;
pub mod attempts;
pub mod comparison;
mod diff_summary;
pub mod gate;
mod lanes;
pub mod map;
pub mod overview;
pub mod project;
pub mod signatures;
pub mod timeline;
pub mod tool_call;
pub mod transcript;

use super::text::{Line, output_lines};
use super::theme::Tone;
use crate::model::text::capitalise;
use crate::model::{Decided, Decision, Due, DueAction, GateKind, Refusal, Run, RunStatus, Time};

/// The most lines that are shown of one JSON value.
const MAX_VALUE_LINES: usize = 50_000;
/// The width of the labels in a dialog.
const LABEL_COLUMNS: usize = 8;

pub fn kind_tone(kind: GateKind) -> Tone {
    match kind {
        GateKind::Approval => Tone::Approval,
        GateKind::Input => Tone::Input,
        GateKind::Agent => Tone::Agent,
        GateKind::Timer => Tone::Timer,
    }
}

pub fn status_tone(status: RunStatus) -> Tone {
    match status {
        RunStatus::Running => Tone::Input,
        RunStatus::Waiting => Tone::Approval,
        RunStatus::Completed => Tone::Good,
        RunStatus::Rejected => Tone::Warn,
        RunStatus::Failed => Tone::Bad,
        RunStatus::Cancelled => Tone::Muted,
    }
}

/// A deadline stands out more as it comes near. A timer's end is no deadline.
pub fn due_tone(due: &Due, now: Time) -> Tone {
    if due.action == DueAction::Wake {
        return Tone::Muted;
    }
    match due.at.since(now).as_secs() {
        0..300 => Tone::Bad,
        300..3_600 => Tone::Warn,
        _ => Tone::Text,
    }
}

/// What went wrong, and what to try.
pub fn refusal_lines(refusal: &Refusal) -> Vec<Line> {
    vec![
        Line::new(capitalise(&refusal.message), Tone::Bad),
        Line::new(&refusal.hint, Tone::Muted),
    ]
}

/// Indents the lines, and puts the label to the left of the first.
pub fn beside_label(label: &str, lines: impl IntoIterator<Item = Line>) -> Vec<Line> {
    let mut out = Vec::new();
    for line in lines {
        let label = if out.is_empty() { label } else { "" };
        out.push(
            Line::new(label, Tone::Muted)
                .pad(LABEL_COLUMNS)
                .before(line),
        );
    }
    out
}

/// One line for each of the run's effects. One that may not have happened is a warning.
pub fn effect_lines(run: &Run) -> impl Iterator<Item = Line> {
    run.effects.iter().map(|effect| {
        let tone = if effect.certain {
            Tone::Text
        } else {
            Tone::Warn
        };
        Line::new(effect.describe(), tone)
    })
}

fn heading(out: &mut Vec<Line>, title: &str) {
    out.push(Line::default());
    out.push(Line::new(title, Tone::Heading));
}

fn decision_mark(decision: Decision) -> Line {
    match decision {
        Decision::Approve | Decision::Wake => Line::new("✓ ", Tone::Good),
        Decision::Reject | Decision::Timeout | Decision::Cancel => Line::new("✗ ", Tone::Warn),
        Decision::HandBack => Line::new("- ", Tone::Muted),
    }
}

fn decision_line(decided: &Decided, indent: usize) -> Line {
    let line = Line::indent(indent);
    if decided.void {
        return line
            .with("- ", Tone::Muted)
            .hang()
            .with(decided.describe(), Tone::Muted);
    }
    let mark = decision_mark(decided.resolution.decision);
    line.then(mark).hang().with(decided.describe(), Tone::Text)
}

/// The last `max_lines` lines of a log, each behind a bar.
fn log_lines(log: &str, indent: usize, max_lines: usize) -> Vec<Line> {
    let bar = Line::indent(indent).with("│ ", Tone::Border);
    let mut lines: Vec<_> = output_lines(&bar, log, Tone::Muted).collect();
    if lines.len() > max_lines {
        let hidden = lines.len() - max_lines;
        lines.splice(..hidden, [bar.with("… earlier lines", Tone::Muted)]);
    }
    lines
}
