//! A map of a workflow's steps, one to a row, with the path that a run has taken.
//!
//! A step leads to the row below it. Any other way on has a row of its own, and a line in the
//! margin. Every state has its own sign, so nothing depends on colour.

use std::collections::HashMap;

use jiff::tz::TimeZone;

use super::lanes::{self, Jump};
use super::{kind_tone, status_tone};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::{Branch, MapStep, RunStatus, StepState, Time, Visit, text, time};

const NAME_CELLS: usize = 24;
const KIND_CELLS: usize = 10;
const TIME_CELLS: usize = 6;

#[derive(Default)]
pub struct MapPage {
    pub lines: Vec<Line>,
    /// The line of the step that the run is at, or where it went wrong.
    pub focus: usize,
    /// Such as `3 of 8 steps done`.
    pub caption: String,
}

pub fn of_workflow(steps: &[MapStep]) -> Vec<Line> {
    draw(steps, |step| Line::new(&step.about, Tone::Muted)).lines
}

pub fn of_run(steps: &[MapStep], now: Time, zone: &TimeZone) -> MapPage {
    if steps.is_empty() {
        let lines = vec![Line::new("No step is known for this run.", Tone::Muted)];
        return MapPage {
            lines,
            ..MapPage::default()
        };
    }
    let visits = steps.iter().flat_map(|step| &step.visit);
    let done = visits
        .filter(|visit| visit.state == StepState::Done)
        .count();
    MapPage {
        caption: format!("{done} of {} done", text::count(steps.len(), "step")),
        ..draw(steps, |step| how_it_went(step, now, zone))
    }
}

/// `describe` gives the end of each step's row.
fn draw(steps: &[MapStep], describe: impl Fn(&MapStep) -> Line) -> MapPage {
    let name_cells = steps
        .iter()
        .map(|step| name(step).width())
        .max()
        .unwrap_or(0)
        .min(NAME_CELLS);
    let mut page = MapPage::default();
    let mut row_by_id = HashMap::new();
    let mut branch_rows = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        if matches!(
            state(step),
            StepState::Current | StepState::Failed | StepState::Cancelled
        ) {
            page.focus = page.lines.len();
        }
        row_by_id.insert(step.id.as_str(), page.lines.len());
        page.lines
            .push(step_row(step, name_cells).then(describe(step)));

        let below = steps.get(index + 1).map(|below| &below.id);
        let leads_below = |branch: &Branch| Some(&branch.to) == below;
        let goes_on = step.branches.iter().any(leads_below);
        let is_plain = |branch: &&Branch| leads_below(branch) && branch.condition().is_none();
        let mut drawn: Vec<_> = step
            .branches
            .iter()
            .filter(|branch| !is_plain(branch))
            .collect();
        // The way that success takes goes last, where the row below would be.
        drawn.sort_by_key(|branch| (leads_below(branch), branch.condition().is_none()));
        for (position, branch) in drawn.iter().enumerate() {
            let is_last = !goes_on && position + 1 == drawn.len();
            let leaves_left = !leads_below(branch) && ending(branch).is_none();
            if leaves_left {
                branch_rows.push((page.lines.len(), *branch));
            }
            page.lines
                .push(branch_row(step, branch, leaves_left, is_last));
        }
        if !goes_on && below.is_some() && !step.branches.is_empty() {
            page.lines.push(Line::default());
        }
    }
    let jump = |(from, branch): (usize, &Branch)| {
        let to = *row_by_id.get(branch.to.as_str())?;
        Some(Jump {
            from,
            to,
            taken: branch.taken,
        })
    };
    let jumps: Vec<_> = branch_rows.into_iter().filter_map(jump).collect();
    let margins = lanes::margins(page.lines.len(), &jumps).into_iter();
    page.lines = margins
        .zip(page.lines)
        .map(|(margin, row)| margin.then(row))
        .collect();
    page
}

/// On a map with no run, every step lies ahead.
fn state(step: &MapStep) -> StepState {
    step.visit
        .as_ref()
        .map_or(StepState::Ahead, |visit| visit.state)
}

/// A called workflow's steps are indented under their call.
fn name(step: &MapStep) -> Line {
    let tone = match state(step) {
        StepState::Current => Tone::Strong,
        StepState::Untaken => Tone::Muted,
        _ => Tone::Text,
    };
    match step.id.rsplit_once('/') {
        Some((call, own)) if !step.kind.is_empty() => {
            Line::indent(2 * call.split('/').count()).with(own, tone)
        }
        _ => Line::new(&step.id, tone),
    }
}

fn step_row(step: &MapStep, name_cells: usize) -> Line {
    let gate = step.kind.parse().ok();
    let (sign, sign_tone) = match state(step) {
        StepState::Untaken => ("·", Tone::Muted),
        StepState::Ahead if gate.is_some() => ("◇", Tone::Text),
        StepState::Ahead => ("○", Tone::Text),
        StepState::Current => ("●", Tone::Focus),
        StepState::Done => ("✓", Tone::Good),
        StepState::Rejected => ("✗", Tone::Warn),
        StepState::Failed => ("✗", Tone::Bad),
        StepState::Cancelled => ("■", Tone::Muted),
    };
    let kind_tone = match gate {
        _ if state(step) == StepState::Untaken => Tone::Muted,
        Some(gate) => kind_tone(gate),
        None if step.kind == "effect" => Tone::Warn,
        None => Tone::Muted,
    };
    Line::new(sign, sign_tone)
        .with(" ", Tone::Text)
        .then(name(step).fit(name_cells))
        .with("  ", Tone::Text)
        .then(Line::new(&step.kind, kind_tone).pad(KIND_CELLS))
}

/// How long the step took and what came of it, or else what it would do.
fn how_it_went(step: &MapStep, now: Time, zone: &TimeZone) -> Line {
    let unvisited = Visit::default();
    let visit = step.visit.as_ref().unwrap_or(&unvisited);
    let is_current = visit.state == StepState::Current;
    let took = match (visit.began, visit.ended) {
        _ if is_current => Line::new("now", Tone::Focus),
        (Some(began), Some(ended)) => Line::new(duration(began, ended), Tone::Label),
        _ => Line::default(),
    };
    let mut line = took.align_right(TIME_CELLS).with("  ", Tone::Text);
    let mut remark = |text: String, tone| line.push(&format!("{text}  "), tone);
    if visit.inherited {
        remark("inherited".into(), Tone::Agent);
    }
    if visit.count > 1 {
        remark(format!("×{}", visit.count), Tone::Warn);
    }
    if visit.failed_tries > 0 && visit.state == StepState::Done {
        remark(format!("try {}", visit.failed_tries + 1), Tone::Warn);
    }
    if is_current && let Some(began) = visit.began {
        remark(format!("since {}", began.clock(now, zone)), Tone::Muted);
    }
    match visit.state {
        // A title's templates mean little once the run is past them.
        _ if visit.result.is_empty() && step.about.contains("{{") => line,
        _ if visit.result.is_empty() => line.with(&step.about, Tone::Muted),
        StepState::Failed => line.with(&visit.result, Tone::Bad),
        _ => line.with(&visit.result, Tone::Text),
    }
}

fn duration(began: Time, ended: Time) -> String {
    let took = ended.since(began);
    match took.as_secs() {
        0 => format!("{}ms", took.as_millis()),
        1..10 => format!("{:.1}s", took.as_secs_f64()),
        _ => time::format_short(took),
    }
}

fn ending(branch: &Branch) -> Option<RunStatus> {
    let status: RunStatus = branch.to.parse().ok()?;
    (status.finished() && status != RunStatus::Cancelled && status.word() == branch.to)
        .then_some(status)
}

/// Such as `┤ if rejected → tell`. Nothing goes on below the last one of a step.
fn branch_row(step: &MapStep, branch: &Branch, leaves_left: bool, is_last: bool) -> Line {
    let (line_tone, text_tone) = if branch.taken {
        (Tone::Good, Tone::Text)
    } else {
        (Tone::Muted, Tone::Muted)
    };
    let corner = match (leaves_left, is_last) {
        (true, true) => "╯ ",
        (true, false) => "┤ ",
        (false, true) => "╰ ",
        (false, false) => "├ ",
    };
    let mut line = Line::new(corner, line_tone);
    if let Some(condition) = branch.condition() {
        line.push(&format!("{condition} "), text_tone);
    } else if !branch.taken
        && matches!(
            state(step),
            StepState::Failed | StepState::Rejected | StepState::Cancelled | StepState::Untaken
        )
    {
        // Otherwise it would read as what became of the run.
        line.push("if done ", text_tone);
    }
    match ending(branch) {
        Some(status) if branch.taken => line.push(&format!("→ ends {status}"), status_tone(status)),
        Some(status) => line.push(&format!("→ ends {status}"), text_tone),
        None => line.push(&format!("→ {}", branch.to), text_tone),
    }
    if branch.taken {
        line.push(" ✓", Tone::Good);
    }
    line
}
