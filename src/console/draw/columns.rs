//! Shares the width of the list among its columns. The title matters most, and the others give way.

use crate::console::text::Line;
use crate::console::theme::Tone;

/// The columns, from left to right. `KIND` holds a gate's kind or a run's status, and `PROGRESS` a
/// gate's approvals or a run's attempt.
pub const KIND: usize = 0;
pub const TITLE: usize = 1;
const WORKFLOW: usize = 2;
const STARTER: usize = 3;
pub const SOURCE: usize = 4;
pub const TIME: usize = 6;
const COLUMNS: usize = 7;

pub type Cells = [Line; COLUMNS];
/// A column whose width is 0 is left out.
pub type Widths = [usize; COLUMNS];

/// The title has no limits of its own, since it takes whatever is left.
const MIN_WIDTHS: Widths = [8, 0, 0, 0, 0, 0, 7];
const MAX_WIDTHS: Widths = [12, 0, 14, 10, 10, 5, 13];
/// The columns that can be left out to make room for the title, the least useful first.
const OPTIONAL_COLUMNS: [usize; 3] = [STARTER, WORKFLOW, SOURCE];
const GAP: &str = "  ";
/// The cursor and the mark on the left, and a space on the right.
const MARGINS: usize = 3;

/// The widths that the rows on screen share.
pub fn shared_widths(rows: &[Cells], total: usize) -> Widths {
    let widths = std::array::from_fn(|column| {
        let widest = rows.iter().map(|row| row[column].width()).max();
        widest
            .unwrap_or(0)
            .clamp(MIN_WIDTHS[column], MAX_WIDTHS[column])
    });
    // A column that most titles would push out is left out of every row, so that the rest line up.
    let mut titles: Vec<_> = rows.iter().map(|row| row[TITLE].width()).collect();
    titles.sort_unstable();
    let median_title = titles.get(titles.len() / 2).copied().unwrap_or(0);
    drop_columns_for_title(median_title, widths, total)
}

/// Adds a row's cells to `line`.
pub fn join(mut line: Line, cells: Cells, shared: Widths, total: usize) -> Line {
    let widths = widths_for_row(&cells, shared, total);
    for (column, cell) in cells.into_iter().enumerate() {
        line = match widths[column] {
            0 => line,
            width if column == TIME => line.then(cell.align_right(width)),
            width => line.then(cell.fit(width).with(GAP, Tone::Text)),
        };
    }
    line
}

/// A title that is longer than its column takes whatever else its own row can spare.
fn widths_for_row(cells: &Cells, shared: Widths, total: usize) -> Widths {
    let title = cells[TITLE].width();
    let mut widths = drop_columns_for_title(title, shared, total);
    if title <= widths[TITLE] {
        return widths;
    }
    for (column, width) in widths.iter_mut().enumerate() {
        if column != KIND {
            *width = cells[column].width().min(*width);
        }
    }
    widths[TITLE] = room_for_title(widths, total);
    widths
}

fn drop_columns_for_title(title: usize, mut widths: Widths, total: usize) -> Widths {
    for column in OPTIONAL_COLUMNS {
        if room_for_title(widths, total) < title {
            widths[column] = 0;
        }
    }
    widths[TITLE] = room_for_title(widths, total);
    widths
}

fn room_for_title(mut widths: Widths, total: usize) -> usize {
    widths[TITLE] = 0;
    let shown = widths.iter().filter(|width| **width > 0);
    let taken: usize = shown.map(|width| width + GAP.len()).sum();
    total.saturating_sub(MARGINS + taken)
}
