//! The table in the Triggers view.

use crate::console::state::App;
use crate::console::text::{Line, table};
use crate::console::theme::Tone;
use crate::model::Time;

const HEADINGS: [&str; 5] = ["Workflow", "Fires on", "Next", "Last", "Source"];

pub fn table(app: &App) -> Vec<Line> {
    let headings = HEADINGS.map(|heading| Line::new(heading, Tone::Text));
    let mut rows = vec![Vec::from(headings)];
    for (source, trigger) in app.triggers().skip(app.triggers_scrolled) {
        rows.push(vec![
            Line::new(&trigger.workflow, Tone::Strong),
            Line::new(&trigger.on, Tone::Text),
            time_cell(app, trigger.next),
            time_cell(app, trigger.last),
            Line::new(source, Tone::Muted),
        ]);
    }
    // With one source, the last column would say nothing.
    if app.sources.len() <= 1 {
        for row in &mut rows {
            row.pop();
        }
    }
    let mut lines = table::table(rows);
    lines.push(Line::default());
    lines.push(Line::new(
        "Triggers fire while `holdpoint serve` runs.",
        Tone::Muted,
    ));
    lines
}

fn time_cell(app: &App, time: Option<Time>) -> Line {
    let Some(time) = time else {
        return Line::new("-", Tone::Muted);
    };
    let clock = Line::new(time.clock(app.now, &app.zone), Tone::Text);
    clock.with(format!(", {}", time.relative(app.now)), Tone::Muted)
}
