//! The content of each tab of the detail. Pure, and built off the drawing loop.

pub mod artifact;
pub mod attempts;
pub mod overview;
pub mod timeline;
pub mod transcript;

use super::text::Line;
use super::theme::Tone;
use crate::model::{Decided, Decision, GateKind, RunStatus};

/// The most lines that one value is given.
const VALUE_LINES: usize = 50_000;

fn heading(out: &mut Vec<Line>, title: &str) {
    out.extend([Line::default(), Line::new(title, Tone::Heading)]);
}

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

fn decision_mark(decision: Decision) -> Line {
    match decision {
        Decision::Approve | Decision::Wake => Line::new("✓ ", Tone::Good),
        Decision::Reject | Decision::Timeout | Decision::Cancel => Line::new("✗ ", Tone::Warn),
    }
}

fn decision_line(decided: &Decided, indent: usize) -> Line {
    let (mark, tone) = match decided.void {
        true => (Line::new("- ", Tone::Muted), Tone::Muted),
        false => (decision_mark(decided.resolution.decision), Tone::Text),
    };
    Line::default()
        .pad(indent)
        .then(mark)
        .hang()
        .with(decided.describe(), tone)
}

/// The last `most` lines of a log, behind a bar.
fn log_lines(log: &str, indent: usize, most: usize) -> Vec<Line> {
    let lead = Line::default().pad(indent).with("│ ", Tone::Border);
    let mut all: Vec<_> = super::text::lines(&lead, log, Tone::Muted).collect();
    let hidden = all.len().saturating_sub(most);
    all.splice(
        ..hidden,
        (hidden > 0).then(|| lead.clone().with("… earlier lines", Tone::Muted)),
    );
    all
}

/// Capitalises the first word, unless it is a file name or an id, which must stay as spelled.
pub fn sentence(text: &str) -> String {
    if !text
        .split(' ')
        .next()
        .is_some_and(|word| word.chars().all(char::is_alphabetic))
    {
        return text.into();
    }
    let mut chars = text.chars();
    chars
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(chars)
        .collect()
}
