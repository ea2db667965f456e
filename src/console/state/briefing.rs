//! What a dialog tells a person before they confirm.

use crate::console::commands::Command;
use crate::console::pages::{overview, sentence};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::{Gate, GateKind, GateRow, Reason, Run, text};

const LABEL_CELLS: usize = 8;
const INPUT_LINES: usize = 8;

/// One part of a dialog's head.
pub struct Section {
    pub lines: Vec<Line>,
    /// How many of its rows stay in view when there is no room for all of them.
    pub least_rows: usize,
}

/// What is being decided, where, and what follows.
pub fn head(
    command: Command,
    title: &str,
    run: &Run,
    gate: Option<&Gate>,
    me: &str,
) -> Vec<Section> {
    let id = gate.map_or_else(
        || format!("run {}", run.run_id),
        |gate| format!("gate {}", gate.gate_id),
    );
    let place = Line::new(
        format!("{}, {id}, on {} as {me}", run.workflow, run.source),
        Tone::Muted,
    );
    let step = gate
        .map(|gate| &gate.step)
        .or(run.step.as_ref())
        .map_or("", String::as_str);
    let mut head = vec![
        Section {
            lines: vec![Line::new(title, Tone::Strong)],
            least_rows: 3,
        },
        Section {
            lines: vec![place],
            least_rows: 1,
        },
        labelled("step", plain(step), 1),
        labelled("params", plain(&text::pairs(&run.shown_params())), 2),
    ];
    if let (Command::Approve | Command::Reject, Some(gate)) = (command, gate) {
        let approved = command == Command::Approve;
        head.push(labelled("then", overview::sequel(gate, approved), 4));
        head.push(labelled(
            "run by",
            plain(&gate.runner(approved).unwrap_or_default()),
            1,
        ));
    }
    head
}

/// `timers` were marked too, and are left alone.
pub fn head_of_many(gates: usize, timers: usize) -> Vec<Section> {
    let mut lines = vec![Line::new(text::count(gates, "marked gate"), Tone::Strong)];
    if timers > 0 {
        lines.push(warn(format!(
            "{} left alone: a wait is skipped by itself.",
            text::count(timers, "timer")
        )));
    }
    vec![Section {
        lines,
        least_rows: 2,
    }]
}

/// `release at review; version: 1.4.0; then ship`.
pub fn particulars(command: Command, row: &GateRow) -> String {
    let mut parts = vec![if row.step.is_empty() {
        row.workflow.clone()
    } else {
        format!("{} at {}", row.workflow, row.step)
    }];
    if !row.summary.params.is_empty() {
        parts.push(row.summary.params.clone());
    }
    if command == Command::Approve && !row.summary.runs_next.is_empty() {
        parts.push(format!("then {}", row.summary.runs_next));
    }
    if row.summary.repinned {
        parts.push("FILES WERE REPINNED".into());
    }
    parts.join("; ")
}

/// The rest of what a person should have read. Warnings come last, where they are nearest to the form.
pub fn consequences(command: Command, run: &Run, gate: Option<&Gate>, me: &str) -> Vec<Line> {
    let effect = run
        .attention
        .as_ref()
        .and_then(|attention| attention.effect.as_ref());
    let mut out = match (command, gate, effect) {
        (Command::Approve, Some(gate), _) => of_approving(gate, me),
        (Command::Cancel, None, _) if !run.stopped() => {
            vec![warn(
                "The step that is running will be stopped. An effect may already have happened.",
            )]
        }
        (Command::Cancel, ..) => plain("The run ends here, and no later step starts."),
        (Command::Repin, ..) => of_repinning(run),
        (Command::Happened, _, Some(effect)) => plain(&format!(
            "The run goes on as if {} had finished.",
            effect.step
        )),
        (Command::DidNot, _, Some(effect)) => {
            vec![warn(format!("This runs it now: {}", effect.command))]
        }
        (Command::Retry, ..) => run
            .attention
            .iter()
            .flat_map(|attention| plain(&attention.detail))
            .collect(),
        _ => Vec::new(),
    };
    if matches!(command, Command::Rerun | Command::Reject) && !run.effects.is_empty() {
        out.push(warn("A re-run may repeat these effects:"));
        out.extend(
            run.effects
                .iter()
                .map(|effect| Line::new(format!("  {}", effect.describe()), Tone::Text)),
        );
    }
    out
}

fn of_approving(gate: &Gate, me: &str) -> Vec<Line> {
    let mut out = beside("inputs", overview::inputs(gate, 0, INPUT_LINES));
    out.extend(beside("files", overview::artifacts(gate, 0).collect()));
    out.extend(
        gate.repinned
            .iter()
            .map(|repinned| warn(format!("{}.", repinned.describe()))),
    );
    if !gate.answer.is_null() && !gate.distinct_approvers.is_empty() {
        let approvers = text::list(&gate.distinct_approvers, "and");
        out.push(warn(format!(
            "{approvers} approved the value below. Changing it voids that."
        )));
    }
    if gate.agent.as_ref().is_some_and(|agent| agent.at_work()) {
        out.push(warn(
            "An agent is still answering; yours wins and stops it.",
        ));
    }
    if gate.has_no_need_of(me) {
        out.push(warn(overview::NOT_NEEDED));
    }
    if gate.kind == GateKind::Timer {
        out.push(warn("This ends the wait now."));
    }
    out.extend(gate.notes.iter().map(warn));
    out
}

fn of_repinning(run: &Run) -> Vec<Line> {
    let Some(attention) = &run.attention else {
        return Vec::new();
    };
    let names: Vec<_> = attention.pins.iter().map(|pin| &pin.path).collect();
    let mut out = plain(&format!(
        "The run will use {} as it is now. Any votes become void.",
        text::list(&names, "and")
    ));
    if let Some(asks_again) = attention.repin_asks_again() {
        out.push(warn(sentence(&format!("this {asks_again}."))));
    } else if attention.reason == Reason::Skipped {
        out.push(warn(
            "It is overdue, so the clock will then act at once. Extend it first to keep it open.",
        ));
    }
    out
}

fn labelled(label: &str, lines: Vec<Line>, least_rows: usize) -> Section {
    Section {
        lines: beside(label, lines),
        least_rows,
    }
}

fn beside(label: &str, lines: Vec<Line>) -> Vec<Line> {
    let lead = |n| Line::new(if n == 0 { label } else { "" }, Tone::Muted).pad(LABEL_CELLS);
    lines
        .into_iter()
        .enumerate()
        .map(|(n, line)| lead(n).before(line))
        .collect()
}

/// No line at all for empty text.
fn plain(text: &str) -> Vec<Line> {
    if text.is_empty() {
        Vec::new()
    } else {
        vec![Line::new(text, Tone::Text)]
    }
}

fn warn(text: impl AsRef<str>) -> Line {
    Line::new(text, Tone::Warn)
}
