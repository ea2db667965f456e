//! The list pane.

use ratatui::layout::Rect;

use super::canvas::{Border, Canvas};
use super::columns::{self, Cells, KIND, SOURCE, TIME, TITLE};
use super::empty_list;
use crate::console::item::{Item, Row};
use crate::console::layout::{self, Layout};
use crate::console::pages::{due_tone, kind_tone, project, status_tone};
use crate::console::state::App;
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::console::view::{Focus, View};
use crate::model::tool_call::project_name;
use crate::model::{AgentProfile, GateRow, Rule, Run, Time, WorkflowInfo};

const PROJECT_CELLS: usize = 16;

pub fn draw(canvas: &mut Canvas, app: &App, layout: &Layout) {
    canvas.border(layout.list, border(app));
    let inside = layout::inside(layout.list);
    if !app.list().is_empty() {
        draw_rows(canvas, app, layout.list_rows());
    } else {
        canvas.lines(inside, &empty_list::explanation(app, inside.width.into()));
    }
}

fn border(app: &App) -> Border {
    let list = app.list();
    let mut title = Line::new(app.view.name(), Tone::Strong);
    if !list.filter.is_empty() {
        title.push(&format!("  /{}", list.filter.text()), Tone::Warn);
    }
    let mut border = Border::titled(title, app.focus == Focus::List);
    if app.view == View::Inbox && !app.marks.is_empty() {
        border.top_right = Line::new(format!("{} marked", app.marks.len()), Tone::Warn);
    }
    // An empty list has room to explain the outage in full.
    if !list.is_empty()
        && let Some(outage) = app.outages().chain(list.refusals.values()).next()
    {
        border.bottom_left = Line::new(&outage.message, Tone::Bad);
    } else if !list.searching.is_empty() {
        border.bottom_left = Line::new("Searching older runs…", Tone::Warn);
    } else if let Some(problem) = app.problems().next() {
        border.bottom_left = Line::new(problem, Tone::Warn);
    }
    let mut total = list.len();
    if app.view == View::Inbox && list.filter.is_empty() {
        total = total.max(app.count(View::Inbox));
    }
    if total > 0 {
        let more = if list.has_more() { "+" } else { "" };
        let position = format!("{} of {total}{more}", list.position + 1);
        border.bottom_right = Line::new(position, Tone::Muted);
    }
    border
}

fn draw_rows(canvas: &mut Canvas, app: &App, area: Rect) {
    let list = app.list();
    let items: Vec<_> = (list.top..)
        .map_while(|position| list.get(position))
        .take(area.height.into())
        .collect();
    let rows: Vec<_> = items.iter().map(|item| cells(app, item)).collect();
    let total_width = usize::from(area.width);
    let widths = columns::shared_widths(&rows, total_width);
    for (index, (cells, row_area)) in rows.into_iter().zip(area.rows()).enumerate() {
        let is_selected = list.top + index == list.position;
        let cursor = if is_selected { "▌" } else { " " };
        let mark = if app.is_marked(items[index]) {
            "●"
        } else {
            " "
        };
        let margin = Line::new(cursor, Tone::Focus).with(mark, Tone::Warn);
        let line = columns::join(margin, cells, widths, total_width);
        if is_selected {
            canvas.selected_line(row_area, line);
        } else {
            canvas.line(row_area, &line);
        }
    }
}

fn cells(app: &App, item: &Item) -> Cells {
    let mut cells = match &item.row {
        Row::Gate(row) => gate_cells(row, app.now),
        Row::Run(run) => run_cells(run, app.now),
        Row::Workflow(row) => workflow_cells(&row.info, app.now),
        Row::Agent(profile) => agent_cells(profile),
        Row::Rule(rule) => rule_cells(rule, app.now),
    };
    let source = &app.sources[item.source];
    if app.named_sources().count() > 1 {
        cells[SOURCE] = Line::new(&source.name, Tone::Muted);
    }
    if item.gone || source.outage().is_some() {
        cells = cells.map(|cell| cell.with_tone(Tone::Muted));
        cells[TIME] = Line::new(if item.gone { "gone" } else { "stale" }, Tone::Warn);
    }
    cells
}

fn gate_cells(row: &GateRow, now: Time) -> Cells {
    let kind_tone = if row.mine {
        kind_tone(row.kind)
    } else {
        Tone::Muted
    };
    // For a permission request, which assistant asks says more than the gate's kind.
    let assistant = row.project.as_ref().and(row.assistant.as_deref());
    let kind = Line::new(assistant.unwrap_or(row.kind.word()), kind_tone);
    let project = project_label(row.project.as_deref());
    let title = if row.mine {
        project.with(&row.title, Tone::Text)
    } else {
        // The brackets tell it apart where there is no colour.
        project.with(format!("({})", row.title), Tone::Muted)
    };
    let workflow = workflow(&row.workflow, row.project.is_some());
    let starter = starter(&row.started_by, row.assistant.is_some());
    let source = Line::default();
    let progress = match row.progress {
        Some(progress) => Line::new(format!("{}/{}", progress.have, progress.need), Tone::Label),
        None => Line::default(),
    };
    let time = if row.attention.is_some() {
        Line::new(row.describe_wait(now), Tone::Bad)
    } else if row.answering {
        Line::new(row.describe_wait(now), Tone::Agent)
    } else if let Some(due) = &row.due {
        Line::new(row.describe_wait(now), due_tone(due, now))
    } else {
        age(row.opened_at, now)
    };
    [kind, title, workflow, starter, source, progress, time]
}

fn run_cells(run: &Run, now: Time) -> Cells {
    let status = match &run.attention {
        Some(attention) => Line::new(attention.reason.word().replace('_', " "), Tone::Bad),
        None if run.queued_behind.is_some() => Line::new("queued", Tone::Muted),
        None => Line::new(run.status.word(), status_tone(run.status)),
    };
    let title = project_label(run.project.as_deref()).with(run.headline(), Tone::Text);
    let workflow = workflow(&run.workflow, run.project.is_some());
    let starter = starter(&run.started_by, run.assistant.is_some());
    let source = Line::default();
    let mut attempt = Line::default();
    if run.attempt > 1 {
        attempt.push(&format!("#{}", run.attempt), Tone::Label);
    } else if run.earlier_requests() > 0 {
        attempt.push(&format!("+{}", run.earlier_requests()), Tone::Label);
    }
    let time = age(run.started_at, now);
    [status, title, workflow, starter, source, attempt, time]
}

fn workflow_cells(workflow: &WorkflowInfo, now: Time) -> Cells {
    let mut cells = Cells::default();
    cells[KIND] = project::workflow_state(workflow);
    cells[TITLE] = Line::new(&workflow.name, Tone::Text);
    cells[TIME] = match workflow.next_start() {
        Some(next) => Line::new(next.relative(now), Tone::Muted),
        None if workflow.enabled && !workflow.triggers.is_empty() => {
            Line::new("on events", Tone::Muted)
        }
        None => Line::default(),
    };
    cells
}

fn agent_cells(profile: &AgentProfile) -> Cells {
    let mut cells = Cells::default();
    cells[KIND] = project::agent_state(profile);
    let model = profile.model.as_ref().or(profile.provider.as_ref());
    cells[TITLE] = Line::new(&profile.name, Tone::Text)
        .with("  ", Tone::Text)
        .with(model.map_or("", String::as_str), Tone::Muted);
    cells
}

fn rule_cells(rule: &Rule, now: Time) -> Cells {
    let mut cells = Cells::default();
    cells[KIND] = project::rule_answer(rule);
    cells[TITLE] = Line::new(rule.terms.subject(), Tone::Text)
        .with(format!("  {}", rule.terms.place()), Tone::Muted);
    if let Some(until) = rule.terms.until {
        cells[TIME] = Line::new(format!("ends {}", until.relative(now)), Tone::Muted);
    }
    cells
}

/// It goes before the title and not in a column, which a long command would push out.
fn project_label(project: Option<&str>) -> Line {
    match project {
        Some(project) => Line::new(project_name(project), Tone::Label)
            .truncate(PROJECT_CELLS)
            .with("  ", Tone::Text),
        None => Line::default(),
    }
}

/// Every request's workflow is `ask`, which tells nothing.
fn workflow(name: &str, is_request: bool) -> Line {
    Line::new(if is_request { "" } else { name }, Tone::Muted)
}

fn starter(name: &str, through_assistant: bool) -> Line {
    let suffix = if through_assistant { "+ai" } else { "" };
    Line::new(name, Tone::Muted).with(suffix, Tone::Agent)
}

/// A source's clock may be ahead of this one, and an age must not read as the future.
fn age(since: Time, now: Time) -> Line {
    Line::new(since.min(now).relative(now), Tone::Muted)
}
