//! The list pane: gates, runs or triggers.

use super::canvas::{Canvas, Frame};
use crate::console::commands::Command;
use crate::console::layout::{self, Layout};
use crate::console::pages::{kind_tone, overview, sentence, status_tone};
use crate::console::state::{App, Focus, Health, Item, Row, View};
use crate::console::text::{Line, table};
use crate::console::theme::Tone;
use crate::model::{GateRow, Run, Time, text};

const TITLE: usize = 1;
/// The starter, the workflow and the source, in the order in which they give way to the title.
const SPARE_COLUMNS: [usize; 3] = [3, 2, 4];

pub fn list(canvas: &mut Canvas, app: &App, layout: &Layout) {
    let (list, area) = (app.list(), layout.rows());
    let filter = Line::new(
        if list.filter.is_empty() {
            String::new()
        } else {
            format!("  /{}", list.filter.text())
        },
        Tone::Warn,
    );
    let marked = if app.view == View::Inbox && !app.marks.is_empty() {
        format!("{} marked", app.marks.len())
    } else {
        String::new()
    };
    let listed = if app.view == View::Inbox && list.filter.is_empty() {
        app.count(app.view).max(list.len())
    } else {
        list.len()
    };
    let place = if listed > 0 {
        format!(
            "{} of {listed}{}",
            list.at + 1,
            if list.has_more() { "+" } else { "" }
        )
    } else {
        String::new()
    };
    let frame = Frame {
        tone: if app.focus == Focus::List {
            Tone::Focus
        } else {
            Tone::Border
        },
        title: Line::new(app.view.name(), Tone::Strong).then(filter),
        note: Line::new(marked, Tone::Warn),
        // An empty list says it in full instead.
        hints: Line::new(
            app.outages()
                .next()
                .filter(|_| list.len() > 0)
                .map_or("", |why| &why.message),
            Tone::Bad,
        ),
        status: Line::new(place, Tone::Muted),
    };
    canvas.pane(layout.list, frame);
    if list.len() == 0 {
        let inside = layout::inside(layout.list);
        let lines = if app.view == View::Triggers && app.triggers().next().is_some() {
            triggers(app)
        } else {
            empty(app, inside.width.into())
        };
        return canvas.lines(inside, &lines);
    }
    let items: Vec<_> = (list.top..)
        .map_while(|at| list.get(at))
        .take(area.height.into())
        .collect();
    let rows: Vec<_> = items.iter().map(|item| cells(app, item)).collect();
    let width = usize::from(area.width);
    let widths = column_widths(&rows, width);
    for (n, ((item, cells), place)) in items.iter().zip(rows).zip(area.rows()).enumerate() {
        let here = list.top + n == list.at;
        let lead = Line::new(if here { "▌" } else { " " }, Tone::Focus)
            .with(if app.is_marked(item) { "●" } else { " " }, Tone::Warn);
        let widths = make_room_for_title(widths, &cells, width);
        let columns = cells
            .into_iter()
            .zip(widths)
            .enumerate()
            .filter(|(_, (_, cells))| *cells > 0);
        let columns = columns.map(|(n, (cell, cells))| {
            if n == 6 {
                cell.right(cells)
            } else {
                cell.fit(cells).with("  ", Tone::Text)
            }
        });
        let line = columns.fold(lead, Line::then);
        if here {
            canvas.selected(place, line)
        } else {
            canvas.line(place, &line)
        }
    }
}

fn column_widths(rows: &[[Line; 7]], width: usize) -> [usize; 7] {
    let (least, most) = ([8, 0, 0, 0, 0, 0, 7], [12, 0, 14, 10, 10, 5, 13]);
    let widest = |n: usize| {
        rows.iter()
            .map(|row| row[n].width())
            .max()
            .unwrap_or(0)
            .clamp(least[n], most[n])
    };
    let mut titles: Vec<_> = rows.iter().map(|row| row[TITLE].width()).collect();
    titles.sort_unstable();
    // Columns that most titles would push out are left out of every row, so that the rest line up.
    drop_columns_for(
        titles.get(titles.len() / 2).copied().unwrap_or(0),
        std::array::from_fn(widest),
        width,
    )
}

/// A title that is longer than its column takes what else its own row can spare.
fn make_room_for_title(widths: [usize; 7], cells: &[Line; 7], width: usize) -> [usize; 7] {
    let title = cells[TITLE].width();
    let widths = drop_columns_for(title, widths, width);
    if title <= widths[TITLE] {
        return widths;
    }
    fill_with_title(
        std::array::from_fn(|n| {
            if n == 0 {
                widths[0]
            } else {
                widths[n].min(cells[n].width())
            }
        }),
        width,
    )
}

fn drop_columns_for(title: usize, mut widths: [usize; 7], width: usize) -> [usize; 7] {
    for column in SPARE_COLUMNS {
        if fill_with_title(widths, width)[TITLE] < title {
            widths[column] = 0;
        }
    }
    fill_with_title(widths, width)
}

fn fill_with_title(mut widths: [usize; 7], width: usize) -> [usize; 7] {
    widths[TITLE] = 0;
    widths[TITLE] = width.saturating_sub(
        3 + widths
            .iter()
            .filter(|cells| **cells > 0)
            .map(|cells| cells + 2)
            .sum::<usize>(),
    );
    widths
}

/// Kind or status, title, workflow, starter, source, progress, time.
fn cells(app: &App, item: &Item) -> [Line; 7] {
    let mut cells = match &item.row {
        Row::Gate(row) => gate_cells(row, app.now),
        Row::Run(run) => run_cells(run, &item.title(), app.now),
    };
    let source = &app.sources[item.source];
    if app.sources.len() > 1 {
        cells[4] = Line::new(&source.name, Tone::Muted);
    }
    let word = if item.gone {
        Some("gone")
    } else {
        matches!(source.health, Health::Down(_)).then_some("stale")
    };
    if let Some(word) = word {
        cells = cells.map(|cell| cell.toned(Tone::Muted));
        cells[6] = Line::new(word, Tone::Warn);
    }
    cells
}

fn gate_cells(row: &GateRow, now: Time) -> [Line; 7] {
    let wait = match (&row.due, row.wait(now)) {
        (_, wait) if row.attention.is_some() => Line::new(wait, Tone::Bad),
        (_, wait) if row.answering => Line::new(wait, Tone::Agent),
        (Some(due), wait) => Line::new(wait, overview::due_tone(due, now)),
        (None, _) => Line::new(row.opened_at.min(now).relative(now), Tone::Muted),
    };
    let progress = row
        .progress
        .map(|progress| format!("{}/{}", progress.have, progress.need))
        .unwrap_or_default();
    // Brackets, so that a gate which is not mine is told by more than its colour.
    let (kind, title) = match row.mine {
        true => (
            Line::new(row.kind.word(), kind_tone(row.kind)),
            Line::new(&row.title, Tone::Text),
        ),
        false => (
            Line::new(row.kind.word(), Tone::Muted),
            Line::new(format!("({})", row.title), Tone::Muted),
        ),
    };
    [
        kind,
        title,
        Line::new(&row.workflow, Tone::Muted),
        starter(&row.started_by, row.assistant.is_some()),
        Line::default(),
        Line::new(progress, Tone::Label),
        wait,
    ]
}

fn run_cells(run: &Run, title: &str, now: Time) -> [Line; 7] {
    let status = match &run.attention {
        Some(attention) => Line::new(attention.reason.word().replace('_', " "), Tone::Bad),
        None => Line::new(run.status.word(), status_tone(run.status)),
    };
    let attempt = Line::new(
        if run.attempt > 1 {
            format!("#{}", run.attempt)
        } else {
            String::new()
        },
        Tone::Label,
    );
    let by = starter(&run.started_by, run.assistant.is_some());
    [
        status,
        Line::new(title, Tone::Text),
        Line::new(&run.workflow, Tone::Muted),
        by,
        Line::default(),
        attempt,
        Line::new(run.started_at.min(now).relative(now), Tone::Muted),
    ]
}

fn starter(name: &str, through_assistant: bool) -> Line {
    Line::new(name, Tone::Muted).with(if through_assistant { "+ai" } else { "" }, Tone::Agent)
}

fn triggers(app: &App) -> Vec<Line> {
    let when = |time: Option<Time>| match time {
        Some(time) => Line::new(time.clock(app.now, &app.zone), Tone::Text)
            .with(format!(", {}", time.relative(app.now)), Tone::Muted),
        None => Line::new("-", Tone::Muted),
    };
    let heading = ["Workflow", "Fires on", "Next", "Last", "Source"]
        .map(|title| Line::new(title, Tone::Text));
    let rows = app
        .triggers()
        .skip(app.trigger_top)
        .map(|(source, trigger)| {
            [
                Line::new(&trigger.workflow, Tone::Strong),
                Line::new(&trigger.on, Tone::Text),
                when(trigger.next),
                when(trigger.last),
                Line::new(source, Tone::Muted),
            ]
        });
    let columns = if app.sources.len() > 1 { 5 } else { 4 };
    let mut lines = table::table(
        [heading]
            .into_iter()
            .chain(rows)
            .map(|row| row.into_iter().take(columns).collect())
            .collect(),
    );
    lines.extend([
        Line::default(),
        Line::new("Triggers fire while `holdpoint serve` runs.", Tone::Muted),
    ]);
    lines
}

fn empty(app: &App, cells: usize) -> Vec<Line> {
    let say = |text: &str| Line::new(text, Tone::Text);
    let way = |what: &str, command: &str| {
        Line::new(format!("  {what:<22}"), Tone::Muted).with(command, Tone::Code)
    };
    let mut lines: Vec<_> = app
        .outages()
        .flat_map(|why| {
            [
                Line::new(sentence(&why.message), Tone::Bad),
                Line::new(&why.hint, Tone::Muted),
                Line::default(),
            ]
        })
        .collect();
    let heard = match app.view {
        View::Inbox | View::Triggers => app
            .sources
            .iter()
            .any(|source| matches!(source.health, Health::Ok)),
        View::Runs | View::Attention => !app.list().answered.is_empty(),
    };
    let silent = app
        .sources
        .iter()
        .filter(|source| !matches!(source.health, Health::Ok));
    let silent: Vec<_> = silent.map(|source| &source.name).collect();
    match app.view {
        _ if !heard => {}
        _ if !silent.is_empty() => lines.push(Line::new(
            format!("This list is incomplete: no word from {}.", text::list(&silent, "or")),
            Tone::Warn,
        )),
        _ if !app.list().filter.is_empty() => {
            lines.push(say(&format!("Nothing matches. Press {} to clear the filter.", app.keymap.key(Command::Back))))
        }
        View::Inbox => lines.extend([
            Line::new("Nothing is waiting.", Tone::Strong),
            Line::default(),
            say("A gate shows here the moment it opens. To get one, in another terminal:"),
            Line::default(),
            way("ask from any script", "holdpoint ask \"Deploy now?\""),
            way("run a workflow file", "holdpoint run release.yaml"),
            way("try a whole example", "holdpoint demo"),
        ]),
        View::Runs => lines.push(say("No run has started here yet. Start one with `holdpoint run FILE`.")),
        View::Attention => lines.push(say("No run is stuck.")),
        View::Triggers => lines.push(say(
            "No workflow here has `triggers:`. With one, `holdpoint serve` starts runs on a schedule or an event.",
        )),
    }
    [Line::default()]
        .into_iter()
        .chain(lines.iter().flat_map(|line| line.wrap(cells)))
        .collect()
}
