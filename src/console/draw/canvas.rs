//! Lines and panes, onto a buffer.

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};
use ratatui::widgets::{Block, BorderType, Clear, Widget};

use crate::console::text::Line;
use crate::console::theme::{Theme, Tone};

pub struct Canvas<'a> {
    pub buffer: Buffer,
    theme: &'a Theme,
}

/// What stands in a pane's border.
pub struct Frame {
    pub tone: Tone,
    pub title: Line,
    /// Top right.
    pub note: Line,
    /// Bottom left.
    pub hints: Line,
    /// Bottom right.
    pub status: Line,
}

impl Default for Frame {
    fn default() -> Self {
        Self {
            tone: Tone::Border,
            title: Line::default(),
            note: Line::default(),
            hints: Line::default(),
            status: Line::default(),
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

    /// Pushes what is behind a popup into the background.
    pub fn fade(&mut self, area: Rect) {
        let plain = Style::reset().patch(self.theme.style(Tone::Text));
        self.buffer
            .set_style(area, plain.patch(self.theme.style(Tone::Muted)));
    }

    /// In the first row of `area`, cut to fit.
    pub fn line(&mut self, area: Rect, line: &Line) {
        let mut x = area.x;
        for (text, tone) in line.spans().iter().filter(|_| !area.is_empty()) {
            let style = if *tone == Tone::Text {
                Style::new()
            } else {
                self.theme.style(*tone)
            };
            let room = usize::from(area.right() - x);
            // Most text is ASCII, where a byte is a cell and nothing needs measuring.
            if text.is_ascii() && room > 0 {
                let (start, count) = (self.buffer.index_of(x, area.y), text.len().min(room));
                for (n, cell) in self.buffer.content[start..start + count]
                    .iter_mut()
                    .enumerate()
                {
                    cell.set_symbol(&text[n..=n]).set_style(style);
                }
                x += count as u16;
            } else {
                // A no-break space has done its work once the line is wrapped.
                x = self
                    .buffer
                    .set_stringn(x, area.y, text.replace('\u{a0}', " "), room, style)
                    .0;
            }
        }
    }

    pub fn lines<'l>(&mut self, area: Rect, lines: impl IntoIterator<Item = &'l Line>) {
        area.rows()
            .zip(lines)
            .for_each(|(row, line)| self.line(row, line));
    }

    /// The row under the cursor. Reverse video would turn each colour into a patch, so there it has none.
    pub fn selected(&mut self, row: Rect, line: Line) {
        let style = self.theme.style(Tone::Selected);
        self.line(
            row,
            &if style.add_modifier.contains(Modifier::REVERSED) {
                line.toned(Tone::Text)
            } else {
                line
            },
        );
        self.buffer.set_style(
            Rect {
                x: row.x + 1,
                width: row.width.saturating_sub(1),
                ..row
            },
            style,
        );
    }

    pub fn pane(&mut self, area: Rect, frame: Frame) {
        if area.width < 8 || area.height < 2 {
            return;
        }
        Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(self.theme.style(frame.tone))
            .render(area, &mut self.buffer);
        self.border_text(Rect { height: 1, ..area }, frame.title, frame.note);
        self.border_text(
            Rect {
                y: area.bottom() - 1,
                height: 1,
                ..area
            },
            frame.hints,
            frame.status,
        );
    }

    fn border_text(&mut self, border: Rect, left: Line, right: Line) {
        let room = usize::from(border.width) - 4;
        let right = right.cut(if left.is_empty() {
            room
        } else {
            (room / 3).max(room.saturating_sub(left.width() + 3))
        });
        let left = left.cut(room.saturating_sub(if right.is_empty() {
            0
        } else {
            right.width() + 3
        }));
        let right_x = border.right() - 3 - right.width() as u16;
        for (x, line) in [(border.x + 1, left), (right_x, right)]
            .into_iter()
            .filter(|(_, line)| !line.is_empty())
        {
            let area = Rect {
                x,
                width: line.width() as u16 + 2,
                ..border
            };
            self.clear(area);
            self.line(
                Rect {
                    x: x + 1,
                    width: area.width - 2,
                    ..area
                },
                &line,
            );
        }
    }
}
