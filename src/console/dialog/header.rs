//! The top of a dialog, which says what is about to be decided. It stays in view while the rest
//! scrolls.

use crate::console::actions::{ActionSpec, Context};
use crate::console::pages::{beside_label, gate as gate_page};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::tool_call::project_name;
use crate::model::{RunStatus, Verb, text};

pub struct Section {
    pub lines: Vec<Line>,
    /// How many of its rows stay in view when the whole header does not fit.
    pub min_rows: usize,
}

/// What is being decided, where, and what will run next.
pub fn for_one(action: &ActionSpec, title: &str, context: &Context) -> Vec<Section> {
    let Context { run, gate, me, .. } = *context;
    let id = match gate {
        Some(gate) => format!("gate {}", gate.gate_id),
        None => format!("run {}", run.run_id),
    };
    let origin = match (&run.project, &run.assistant) {
        (Some(project), Some(assistant)) => format!("{assistant} in {}", project_name(project)),
        _ => run.workflow.clone(),
    };
    let place = format!("{origin}, {id}, on {} as {me}", run.source);
    let step = match (gate, &run.failure) {
        _ if run.project.is_some() => "",
        (Some(gate), _) => gate.step.as_str(),
        (None, Some(failure)) if run.status == RunStatus::Failed => &failure.step,
        (None, _) => run.step.as_deref().unwrap_or_default(),
    };
    let mut sections = vec![
        Section {
            lines: vec![Line::new(title, Tone::Strong)],
            min_rows: 3,
        },
        Section {
            lines: vec![Line::new(place, Tone::Muted)],
            min_rows: 1,
        },
        labelled("step", step, 1),
        labelled("params", &text::pairs(&run.shown_params()), 2),
    ];
    let approving = action.is_approval();
    let is_vote = approving || action.verb == Verb::Reject;
    if is_vote && let Some(gate) = gate {
        sections.push(Section {
            lines: beside_label("then", gate_page::next_steps(gate, approving)),
            min_rows: 4,
        });
        let runner = gate.describe_runner(approving).unwrap_or_default();
        sections.push(labelled("run by", &runner, 1));
    }
    sections
}

pub fn for_project(title: &str, place: String) -> Vec<Section> {
    let lines = vec![
        Line::new(title, Tone::Strong),
        Line::new(place, Tone::Muted),
    ];
    vec![Section { lines, min_rows: 2 }]
}

/// `skipped_timers` counts the timers that were marked too, and that the dialog leaves alone.
pub fn for_marked(gates: usize, skipped_timers: usize) -> Vec<Section> {
    let mut lines = vec![Line::new(text::count(gates, "marked gate"), Tone::Strong)];
    if skipped_timers > 0 {
        let timers = text::count(skipped_timers, "timer");
        let warning = format!("{timers} left alone: a wait is skipped by itself.");
        lines.push(Line::new(warning, Tone::Warn));
    }
    vec![Section { lines, min_rows: 2 }]
}

/// The section has no lines if `text` is empty.
fn labelled(label: &str, text: &str, min_rows: usize) -> Section {
    let line = (!text.is_empty()).then(|| Line::new(text, Tone::Text));
    Section {
        lines: beside_label(label, line),
        min_rows,
    }
}
