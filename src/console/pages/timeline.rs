//! The Timeline: each step with its log and output, and each decision.

use jiff::tz::TimeZone;

use super::log_lines;
use crate::console::text::Line;
use crate::console::text::tree::{is_nothing, tree};
use crate::console::theme::Tone;
use crate::model::{Decision, EventKind, LazyValue, Run, Time, TraceEntry, limits, text};

/// How many of the latest entries are shown.
pub const ENTRIES: usize = 400;
/// How much JSON is parsed for one timeline. It is enough for the largest value.
const VALUES_BYTES: usize = limits::VALUE_BYTES + (1 << 20);
/// An entry with less data than this always keeps it.
const SMALL_DATA_BYTES: usize = 16 << 10;
const OUTPUT_LINES: usize = 200;
const LOG_LINES: usize = 400;
const TEXT_CELLS: usize = 600;
const STEP_CELLS: usize = 18;
/// Logs and outputs are indented no further, so that long step names do not squeeze them.
const MOST_INDENT: usize = 16;

/// The sign in front of an entry, with the tones of the sign and of the entry's text.
struct Look(&'static str, Tone, Tone);

const PLAIN: Look = Look("•", Tone::Muted, Tone::Text);
const GOOD: Look = Look("✓", Tone::Good, Tone::Text);
const REFUSED: Look = Look("✗", Tone::Warn, Tone::Text);

/// Keeps the large values of only the latest entries. The others say what was left out.
pub fn drop_early_values(entries: &mut [TraceEntry]) {
    let mut total = 0;
    for entry in entries.iter_mut().rev() {
        let bytes = entry.data.text_bytes();
        total += bytes;
        if total > VALUES_BYTES && bytes >= SMALL_DATA_BYTES {
            entry.data = LazyValue::default();
            let size = text::size(bytes as u64);
            entry.text += &format!(" ({size} not shown; see `holdpoint trace --json`)");
        }
    }
}

pub fn timeline(run: &Run, entries: &[TraceEntry], now: Time, zone: &TimeZone) -> Vec<Line> {
    let Some(first) = entries.first() else {
        let nothing = "Nothing has been recorded for this run.";
        return vec![Line::new(nothing, Tone::Muted)];
    };
    let mut lines = Vec::new();
    if first.index > 0 {
        let hint = format!(
            "… {} earlier entries: holdpoint trace {}",
            first.index, run.run_id
        );
        lines.push(Line::new(hint, Tone::Muted));
    }
    let (folded, entries): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.bookkeeping);
    let time_of = |entry: &&TraceEntry| match entry.at {
        Some(at) => at.clock(now, zone) + " ",
        None => String::new(),
    };
    let times: Vec<_> = entries.iter().map(time_of).collect();
    let time_width = times.iter().map(String::len).max().unwrap_or(0);
    let steps = entries.iter().flat_map(|entry| &entry.step);
    let longest_step = steps.map(|step| step.chars().count()).max().unwrap_or(0);
    for (entry, time) in entries.iter().zip(times) {
        let step = Line::new(step_of(entry), Tone::Label).fit(longest_step.min(STEP_CELLS));
        let lead = Line::new(time, Tone::Muted)
            .pad(time_width)
            .then(step)
            .with(" ", Tone::Text);
        let indent = lead.width().min(MOST_INDENT);
        let Look(sign, sign_tone, text_tone) = look(run, entry);
        let line = lead.with(format!("{sign} "), sign_tone).hang().with(
            text::truncate(&entry.text_with_actor(), TEXT_CELLS),
            text_tone,
        );
        lines.push(line);
        if let Some(log) = &entry.log {
            lines.extend(log_lines(log, indent, LOG_LINES));
        }
        for value in entry.values() {
            if !is_nothing(value) {
                lines.extend(tree(value, indent + 2, OUTPUT_LINES));
            }
        }
    }
    if !folded.is_empty() {
        let hint = format!(
            "… {} of the engine's own entries are folded: holdpoint trace --all {}",
            folded.len(),
            run.run_id
        );
        lines.push(Line::new(hint, Tone::Muted));
    }
    lines
}

/// An entry about the whole run names no step. Outside engines have more such kinds than we do.
fn step_of(entry: &TraceEntry) -> &str {
    match &entry.step {
        Some(step) if !entry.kind.starts_with("run_") => step,
        _ => "",
    }
}

fn look(run: &Run, entry: &TraceEntry) -> Look {
    let Some(kind) = entry.event_kind() else {
        return PLAIN;
    };
    match kind {
        EventKind::StepStarted => Look("$", Tone::Muted, Tone::Code),
        EventKind::StepFinished => GOOD,
        EventKind::StepFailed => Look("✗", Tone::Bad, Tone::Bad),
        EventKind::GateOpened => Look("◆", Tone::Approval, Tone::Strong),
        EventKind::Decision => match entry.decision() {
            Some(Decision::Approve | Decision::Wake) => GOOD,
            Some(Decision::Reject | Decision::Timeout | Decision::Cancel | Decision::HandBack) => {
                REFUSED
            }
            // An engine that does not say which way a decision went gets no tick for it.
            None => PLAIN,
        },
        EventKind::Cancelled | EventKind::VotesVoided | EventKind::ApprovalVoided => REFUSED,
        EventKind::Attention => Look("!", Tone::Bad, Tone::Text),
        EventKind::RunEnded => Look("■", super::status_tone(run.status), Tone::Strong),
        EventKind::TryFailed | EventKind::CallRejected => REFUSED,
        EventKind::TryDue
        | EventKind::Called
        | EventKind::Queued
        | EventKind::Dequeued
        | EventKind::Dismissed
        | EventKind::Disabled
        | EventKind::Enabled
        | EventKind::Reassigned
        | EventKind::Notifying
        | EventKind::RuleAdded
        | EventKind::RuleRemoved
        | EventKind::RunStarted
        | EventKind::Recovered
        | EventKind::Unpinned
        | EventKind::Repinned
        | EventKind::AttentionCleared
        | EventKind::Retried
        | EventKind::Extended
        | EventKind::Resolved
        | EventKind::AskedAgain
        | EventKind::AgentStarted
        | EventKind::AgentFailed
        | EventKind::Pruned => PLAIN,
    }
}
