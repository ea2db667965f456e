//! The Timeline: each step with its log and output, and each decision.

use jiff::tz::TimeZone;

use super::log_lines;
use crate::console::text::Line;
use crate::console::text::tree::{is_nothing, tree};
use crate::console::theme::Tone;
use crate::model::{Decision, Run, Time, TraceEntry, text};

/// How many of the latest entries are shown.
pub const ENTRIES: usize = 400;
const OUTPUT_LINES: usize = 200;
const LOG_LINES: usize = 400;

pub fn timeline(run: &Run, entries: &[TraceEntry], now: Time, zone: &TimeZone) -> Vec<Line> {
    let mut out = Vec::new();
    if let Some(earlier @ 1..) = entries.first().map(|first| first.index) {
        out.push(Line::new(
            format!(
                "… {earlier} earlier entries: holdpoint trace {}",
                run.run_id
            ),
            Tone::Muted,
        ));
    }
    let times: Vec<_> = entries
        .iter()
        .map(|entry| {
            entry
                .at
                .map(|at| at.clock(now, zone) + " ")
                .unwrap_or_default()
        })
        .collect();
    let time_width = times.iter().map(String::len).max().unwrap_or(0);
    let step_width = entries
        .iter()
        .flat_map(|entry| &entry.step)
        .map(|step| step.chars().count())
        .max()
        .unwrap_or(0)
        .min(18);
    for (entry, time) in entries.iter().zip(times) {
        // An engine that does not say which way a decision went gets no tick for it.
        let decision = entry.data["decision"]
            .as_str()
            .and_then(|word| word.parse::<Decision>().ok());
        let (mark, tone, text_tone) = match entry.kind.as_str() {
            "step_started" => ("$", Tone::Muted, Tone::Code),
            "step_finished" => ("✓", Tone::Good, Tone::Text),
            "decision" if decision.is_none() => ("•", Tone::Muted, Tone::Text),
            "decision" if matches!(decision, Some(Decision::Approve | Decision::Wake)) => {
                ("✓", Tone::Good, Tone::Text)
            }
            "decision" | "cancelled" | "votes_voided" | "approval_voided" => {
                ("✗", Tone::Warn, Tone::Text)
            }
            "step_failed" => ("✗", Tone::Bad, Tone::Bad),
            "attention" => ("!", Tone::Bad, Tone::Text),
            "gate_opened" => ("◆", Tone::Approval, Tone::Strong),
            "run_ended" => ("■", super::status_tone(run.status), Tone::Strong),
            _ => ("•", Tone::Muted, Tone::Text),
        };
        let step = entry
            .step
            .as_deref()
            .filter(|_| !entry.kind.starts_with("run_"))
            .unwrap_or_default();
        let lead = Line::new(time, Tone::Muted)
            .pad(time_width)
            .then(Line::new(step, Tone::Label).fit(step_width))
            .with(" ", Tone::Text);
        // Capped, so that long step names do not squeeze logs and outputs.
        let indent = lead.width().min(16);
        out.push(
            lead.with(format!("{mark} "), tone)
                .hang()
                .with(text::cut(&entry.text_with_actor(), 600), text_tone),
        );
        out.extend(
            entry
                .log
                .iter()
                .flat_map(|log| log_lines(log, indent, LOG_LINES)),
        );
        for value in ["output", "value"]
            .map(|key| &entry.data[key])
            .into_iter()
            .filter(|value| !is_nothing(value))
        {
            out.extend(tree(value, indent + 2, OUTPUT_LINES));
        }
    }
    if out.is_empty() {
        out.push(Line::new(
            "Nothing has been recorded for this run.",
            Tone::Muted,
        ));
    }
    out
}
