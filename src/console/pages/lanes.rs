//! The lines in a map's left margin, each of which leads from a branch to the step that it names.

use std::collections::BTreeMap;

use crate::console::text::Line;
use crate::console::theme::Tone;

/// A jump that finds no free lane is not drawn. Its row still says where it leads.
const MOST_LANES: usize = 4;

/// Between two rows of the map.
pub struct Jump {
    pub from: usize,
    pub to: usize,
    pub taken: bool,
}

/// The sides of a cell that a line leaves by.
#[derive(Clone, Copy, Default)]
struct Cell {
    up: bool,
    down: bool,
    left: bool,
    right: bool,
    taken: bool,
}

/// The margin of each of `rows` rows. Jumps to one step share a lane, and shorter lanes lie further
/// in, so that few lines cross.
pub fn margins(rows: usize, jumps: &[Jump]) -> Vec<Line> {
    let mut by_target: BTreeMap<usize, Vec<&Jump>> = BTreeMap::new();
    for jump in jumps {
        by_target.entry(jump.to).or_default().push(jump);
    }
    let mut bundles: Vec<_> = by_target.into_values().collect();
    bundles.sort_by_cached_key(|bundle| span(bundle).count());

    // The innermost lane is first.
    let mut lanes: Vec<Vec<Cell>> = Vec::new();
    let mut placed = Vec::new();
    for bundle in bundles {
        let is_free = |lane: &Vec<Cell>| {
            lane[span(&bundle)]
                .iter()
                .all(|cell| !cell.up && !cell.down)
        };
        let lane = lanes.iter().position(is_free).unwrap_or(lanes.len());
        if lane == MOST_LANES {
            continue;
        }
        lanes.resize_with(lanes.len().max(lane + 1), || vec![Cell::default(); rows]);
        draw_down(&mut lanes[lane], &bundle);
        placed.extend(bundle.into_iter().map(|jump| (lane, jump)));
    }
    let mut tips = vec![(" ", false); rows];
    for (lane, jump) in placed {
        for (row, tip) in [(jump.from, "─"), (jump.to, "▸")] {
            draw_across(&mut lanes[..=lane], row, jump.taken);
            tips[row] = (tip, tips[row].1 || jump.taken);
        }
    }
    let margin = |(row, (tip, taken)): (usize, (&str, bool))| {
        let mut line = Line::default();
        for cell in lanes.iter().rev().map(|lane| lane[row]) {
            line.push(cell.symbol(), tone(cell.taken));
        }
        if lanes.is_empty() {
            line
        } else {
            line.with(tip, tone(taken))
        }
    };
    tips.into_iter().enumerate().map(margin).collect()
}

/// The rows that some jumps to one step pass through.
fn span(bundle: &[&Jump]) -> std::ops::RangeInclusive<usize> {
    let rows = || bundle.iter().flat_map(|jump| [jump.from, jump.to]);
    rows().min().unwrap_or(0)..=rows().max().unwrap_or(0)
}

fn draw_down(lane: &mut [Cell], bundle: &[&Jump]) {
    let (top, bottom) = span(bundle).into_inner();
    for (row, cell) in lane.iter_mut().enumerate().take(bottom + 1).skip(top) {
        cell.up = row > top;
        cell.down = row < bottom;
    }
    for jump in bundle.iter().filter(|jump| jump.taken) {
        for cell in &mut lane[span(&[jump])] {
            cell.taken = true;
        }
    }
}

/// From the outermost of `lanes` to the map itself.
fn draw_across(lanes: &mut [Vec<Cell>], row: usize, taken: bool) {
    let outermost = lanes.len() - 1;
    for (index, lane) in lanes.iter_mut().enumerate() {
        lane[row].right = true;
        lane[row].left |= index < outermost;
        lane[row].taken |= taken;
    }
}

fn tone(taken: bool) -> Tone {
    if taken { Tone::Good } else { Tone::Muted }
}

impl Cell {
    /// Two columns wide.
    fn symbol(self) -> &'static str {
        match (self.up, self.down, self.left, self.right) {
            (false, false, _, false) => "  ",
            (_, _, _, false) => "│ ",
            (false, false, ..) => "──",
            (false, true, false, _) => "╭─",
            (true, false, false, _) => "╰─",
            (true, true, false, _) => "├─",
            (false, true, true, _) => "┬─",
            (true, false, true, _) => "┴─",
            (true, true, true, _) => "┼─",
        }
    }
}
