//! The Attempts tab: a run, the runs that it is a re-run of, and its own re-runs.

use super::{decision_line, status_tone};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::{Artifact, Attempt, Decided, Run, RunId, Usage};

/// The tab's lines, and the facts about the attempts that other parts of the screen use.
#[derive(Debug, Default)]
pub struct AttemptsPage {
    pub lines: Vec<Line>,
    pub count: usize,
    /// What the agents of all the attempts used together.
    pub usage: Usage,
    /// The latest re-run of the selected run.
    pub latest_rerun: Option<RunId>,
    /// The artifacts of every gate that the selected run has had.
    pub artifacts: Vec<Artifact>,
}

/// `comparison` says what has changed since the attempt before `selected`, if there was one.
pub fn page(attempts: &[Attempt], selected: &RunId, comparison: Option<Vec<Line>>) -> AttemptsPage {
    let mut page = AttemptsPage {
        count: attempts.len(),
        ..AttemptsPage::default()
    };
    let mut previous = None;
    for attempt in attempts {
        let run = &attempt.run;
        let is_selected = run.run_id == *selected;
        page.lines.push(attempt_line(run, is_selected, previous));
        let decisions = decisions(attempt);
        page.lines.extend(critique_line(run, attempts, &decisions));
        for decided in &decisions {
            page.lines.push(decision_line(decided, 4));
        }

        if let Some(agent) = &run.agent {
            page.usage = page.usage.plus(agent.usage);
        }
        if is_rerun_of(run, selected) {
            page.latest_rerun = Some(run.run_id.clone());
        }
        if is_selected {
            let artifacts = attempt.gates.iter().flat_map(|gate| &gate.artifacts);
            page.artifacts.extend(artifacts.cloned());
        }
        previous = Some(run);
    }
    match comparison {
        Some(lines) => page.lines.extend(lines),
        None => page.lines.extend([
            Line::default(),
            Line::new("There is no earlier attempt to compare with.", Tone::Muted),
        ]),
    }
    page
}

fn is_rerun_of(run: &Run, parent: &RunId) -> bool {
    run.parent_job_id.as_ref() == Some(parent)
}

/// `previous` is the attempt that is listed above this one.
fn attempt_line(run: &Run, is_selected: bool, previous: Option<&Run>) -> Line {
    let mut origin = match run.describe_starter() {
        Some(starter) => format!("by {starter}  {}", run.run_id),
        None => run.run_id.to_string(),
    };
    // The attempts branch when one is re-run twice. The parent is named wherever that happens.
    if let Some(parent) = &run.parent_job_id
        && previous.is_some_and(|previous| previous.run_id != *parent)
    {
        origin += &format!(", from {parent}");
    }
    let marker = if is_selected { "▸ " } else { "  " };
    let tone = if is_selected {
        Tone::Strong
    } else {
        Tone::Text
    };
    Line::new(marker, Tone::Focus)
        .with(format!("Attempt {}", run.attempt), tone)
        .pad(14)
        .with(format!("{:<11}", run.status), status_tone(run.status))
        .hang()
        .with(origin, Tone::Muted)
}

/// The critique that this run's re-run was given, unless one of its decisions already quotes it.
/// An outside engine may have forgotten the rejection while the re-run still has its comment.
fn critique_line(run: &Run, attempts: &[Attempt], decisions: &[Decided]) -> Option<Line> {
    let rerun = attempts
        .iter()
        .find(|other| is_rerun_of(&other.run, &run.run_id))?;
    let critique = rerun.run.critique.as_deref()?;
    let quotes_it = |decided: &Decided| decided.resolution.comment.as_deref() == Some(critique);
    if decisions.iter().any(quotes_it) {
        return None;
    }
    Some(
        Line::new("    critique: ", Tone::Label)
            .hang()
            .with(critique, Tone::Text),
    )
}

fn decisions(attempt: &Attempt) -> Vec<Decided> {
    if !attempt.run.decisions.is_empty() {
        return attempt.run.decisions.clone();
    }
    // An outside engine's run lists no decisions, so they are taken from its gates.
    let mut decisions = Vec::new();
    for gate in &attempt.gates {
        for resolution in &gate.resolutions {
            decisions.push(Decided {
                gate_id: gate.gate_id.clone(),
                step: gate.step.clone(),
                void: false,
                inherited: false,
                resolution: resolution.clone(),
            });
        }
    }
    decisions
}
