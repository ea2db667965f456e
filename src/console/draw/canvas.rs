//! Puts lines and borders into a buffer, in the theme's styles.

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};
use ratatui::widgets::{Block, BorderType, Clear, Widget};

use crate::console::text::Line;
use crate::console::theme::{Theme, Tone};

/// The least room between the two labels in one edge of a border.
const LABEL_GAP: usize = 3;

pub struct Canvas<'a> {
    pub buffer: Buffer,
    theme: &'a Theme,
}

/// A pane's border, and the label in each of its corners.
pub struct Border {
    pub tone: Tone,
    pub top_left: Line,
    pub top_right: Line,
    pub bottom_left: Line,
    pub bottom_right: Line,
}

impl Border {
    pub fn titled(title: Line, has_focus: bool) -> Self {
        Self {
            tone: if has_focus { Tone::Focus } else { Tone::Border },
            top_left: title,
            top_right: Line::default(),
            bottom_left: Line::default(),
            bottom_right: Line::default(),
        }
    }
}

impl<'a> Canvas<'a> {
    pub fn blank(mut buffer: Buffer, screen: Rect, theme: &'a Theme) -> Self {
        let mut cell = Cell::EMPTY;
        cell.set_style(theme.style(Tone::Text));
        buffer.resize(screen);
        buffer.content.fill(cell);
        Self { buffer, theme }
    }

    pub fn clear(&mut self, area: Rect) {
        Clear.render(area, &mut self.buffer);
        self.buffer.set_style(area, self.theme.style(Tone::Text));
    }

    /// Dims what is behind a popup.
    pub fn fade(&mut self, area: Rect) {
        let faded = Style::reset()
            .patch(self.theme.style(Tone::Text))
            .patch(self.theme.style(Tone::Muted));
        self.buffer.set_style(area, faded);
    }

    /// Paints in the first row of `area`, and leaves off what does not fit.
    pub fn line(&mut self, area: Rect, line: &Line) {
        if area.is_empty() {
            return;
        }
        let mut x = area.x;
        for (text, tone) in line.spans() {
            let style = match tone {
                // The cells have this style already.
                Tone::Text => Style::new(),
                _ => self.theme.style(*tone),
            };
            let room = usize::from(area.right() - x);
            x = self.span(x, area.y, text, room, style);
        }
    }

    /// Returns the column after the text.
    fn span(&mut self, x: u16, y: u16, text: &str, room: usize, style: Style) -> u16 {
        // Most text is ASCII, where a byte is a cell and nothing needs measuring.
        if text.is_ascii() && room > 0 {
            let start = self.buffer.index_of(x, y);
            let count = text.len().min(room);
            let cells = &mut self.buffer.content[start..start + count];
            for (index, cell) in cells.iter_mut().enumerate() {
                cell.set_symbol(&text[index..=index]).set_style(style);
            }
            return x + count as u16;
        }
        // A no-break space has done its work once the line is wrapped.
        let text = text.replace('\u{a0}', " ");
        let (end, _) = self.buffer.set_stringn(x, y, text, room, style);
        end
    }

    pub fn lines<'l>(&mut self, area: Rect, lines: impl IntoIterator<Item = &'l Line>) {
        for (row, line) in area.rows().zip(lines) {
            self.line(row, line);
        }
    }

    /// Paints the row under the cursor, and highlights all of it but the cursor's own column.
    pub fn selected_line(&mut self, row: Rect, mut line: Line) {
        let style = self.theme.style(Tone::Selected);
        // Reverse video would turn each colour into a patch of background.
        if style.add_modifier.contains(Modifier::REVERSED) {
            line = line.with_tone(Tone::Text);
        }
        self.line(row, &line);
        let highlighted = Rect::new(row.x + 1, row.y, row.width.saturating_sub(1), row.height);
        self.buffer.set_style(highlighted, style);
    }

    pub fn border(&mut self, area: Rect, border: Border) {
        if area.width < 8 || area.height < 2 {
            return;
        }
        Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(self.theme.style(border.tone))
            .render(area, &mut self.buffer);
        let top = Rect::new(area.x, area.y, area.width, 1);
        let bottom = Rect::new(area.x, area.bottom() - 1, area.width, 1);
        self.edge_labels(top, border.top_left, border.top_right);
        self.edge_labels(bottom, border.bottom_left, border.bottom_right);
    }

    /// If the two do not fit, the right one keeps up to a third of the room.
    fn edge_labels(&mut self, edge: Rect, left: Line, right: Line) {
        // Each end has a corner and a space.
        let room = usize::from(edge.width) - 4;
        let room_beside = |other: &Line| {
            if other.is_empty() {
                room
            } else {
                room.saturating_sub(other.width() + LABEL_GAP)
            }
        };
        let right = right.truncate(room_beside(&left).max(room / 3));
        let left = left.truncate(room_beside(&right));
        self.label(edge.x + 2, edge.y, &left);
        self.label(edge.right() - 2 - right.width() as u16, edge.y, &right);
    }

    /// Paints over the border, with a space on each side of the text.
    fn label(&mut self, x: u16, y: u16, label: &Line) {
        if label.is_empty() {
            return;
        }
        let width = label.width() as u16;
        self.clear(Rect::new(x - 1, y, width + 2, 1));
        self.line(Rect::new(x, y, width, 1), label);
    }
}
