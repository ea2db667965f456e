//! What a dialog, the help and the palette say, and how much of it fits.

use std::ops::Range;

use ratatui::layout::{Rect, Size};

use super::commands::{COMMANDS, Command, DIALOG_KEYS, Group};
use super::form::Editor;
use super::pages::sentence;
use super::state::{App, Dialog, Section, Stage};
use super::text::{Line, lines};
use super::theme::Tone;

const DIALOG_WIDTH: u16 = 92;
/// A dialog's head gives way, so that its form and inputs keep this many rows.
const LEAST_BODY_ROWS: usize = 8;
const CUT: &str = " … more below";
const HELP_COLUMN: usize = 48;
const PALETTE_ROWS: usize = 12;

pub struct Popup {
    pub area: Rect,
    pub title: Line,
    pub tone: Tone,
    /// Keys, for its lower border.
    pub hints: Line,
    rows: Vec<Line>,
    /// Rows that stay in view above and below those that scroll.
    above: Vec<Line>,
    below: Vec<Line>,
    top: usize,
}

pub fn hints<K: AsRef<str>, L: AsRef<str>>(pairs: impl IntoIterator<Item = (K, L)>) -> Line {
    let each = pairs.into_iter().map(|(key, label)| {
        Line::new(key, Tone::Key)
            .with(" ", Tone::Text)
            .with(label, Tone::Muted)
    });
    each.reduce(|all, next| all.with("  ", Tone::Text).then(next))
        .unwrap_or_default()
}

/// The rows of a dialog's head that stay in view, and the rows that must scroll with the `body` instead.
fn fit_head(head: &[Section], cells: usize, room: usize, body: usize) -> (Vec<Line>, Vec<Line>) {
    let wrapped: Vec<Vec<_>> = head
        .iter()
        .map(|section| {
            section
                .lines
                .iter()
                .flat_map(|line| line.wrap(cells))
                .collect()
        })
        .collect();
    let whole: usize = wrapped.iter().map(Vec::len).sum();
    let most = room.saturating_sub(body.min(LEAST_BODY_ROWS));
    if whole <= most {
        return (wrapped.concat(), Vec::new());
    }
    let (mut fixed, mut scrolling) = (Vec::new(), Vec::new());
    for (section, rows) in head.iter().zip(wrapped) {
        let kept = section
            .least_rows
            .min(most.max(1).saturating_sub(fixed.len()));
        fixed.extend(rows.iter().take(kept).cloned());
        if rows.len() > kept {
            if let Some(last) = fixed.last_mut().filter(|_| kept > 0) {
                *last = last
                    .slice(0, cells.saturating_sub(CUT.chars().count()))
                    .with(CUT, Tone::Warn);
            }
            scrolling.extend(rows);
        }
    }
    (fixed, scrolling)
}

impl Popup {
    pub fn of_dialog(app: &App, dialog: &Dialog) -> Self {
        let width = app.size.width.saturating_sub(2).min(DIALOG_WIDTH);
        let wrap = |lines: &[Line]| -> Vec<Line> {
            lines
                .iter()
                .flat_map(|line| line.wrap(width.saturating_sub(4).into()))
                .collect()
        };
        let mut below = Vec::new();
        if let Some(why) = dialog.only().and_then(|subject| subject.stale.as_ref()) {
            below.push(Line::new(
                format!("{}. Nothing was sent from here.", sentence(why)),
                Tone::Bad,
            ));
        }
        if let Some(refusal) = &dialog.error {
            below.extend(
                lines(&Line::default(), &sentence(&refusal.message), Tone::Bad)
                    .take(3)
                    .chain([Line::new(&refusal.hint, Tone::Muted)]),
            );
        }
        let listed = dialog
            .subjects
            .iter()
            .filter(|_| dialog.bulk)
            .flat_map(|subject| match &subject.stale {
                Some(why) => {
                    vec![
                        Line::new(format!("✗ {}", subject.title), Tone::Muted)
                            .with(format!("  {why}"), Tone::Warn),
                    ]
                }
                None => vec![
                    Line::new("• ", Tone::Muted)
                        .hang()
                        .with(&subject.title, Tone::Text),
                    Line::default()
                        .pad(2)
                        .hang()
                        .with(&subject.particulars, Tone::Muted),
                ],
            });
        let (form, focused) = dialog.form.lines(dialog.can_confirm());
        let (mut rows, mut focus) = (
            wrap(
                &dialog
                    .about
                    .iter()
                    .cloned()
                    .chain(listed)
                    .collect::<Vec<_>>(),
            ),
            0..0,
        );
        match &dialog.stage {
            Stage::Over(result) => rows = wrap(result),
            // The list of many scrolls, and its one field stays in view.
            _ if dialog.bulk => drop(below.splice(..0, [Line::default()].into_iter().chain(form))),
            _ => {
                rows.push(Line::default());
                rows.extend(wrap(&form[..focused.start]));
                let start = rows.len();
                rows.extend(wrap(&form[focused.clone()]));
                focus = start..rows.len();
                rows.extend(wrap(&form[focused.end..]));
            }
        }
        let below = wrap(&below);
        let room = usize::from(app.size.height.saturating_sub(4)).saturating_sub(below.len());
        let (above, overflow) = fit_head(
            &dialog.head,
            width.saturating_sub(4).into(),
            room,
            rows.len(),
        );
        focus = if focus.is_empty() {
            focus
        } else {
            focus.start + overflow.len()..focus.end + overflow.len()
        };
        rows.splice(..0, overflow);
        let (command, verb) = dialog.intent();
        let hints = match dialog.stage {
            Stage::Sending => Line::new("sending…", Tone::Warn),
            _ if !dialog.can_confirm() => hints([("esc", "close")]),
            _ => {
                let confirm = (
                    if dialog.form.wants_enter() {
                        "ctrl-s"
                    } else {
                        "enter"
                    },
                    verb,
                );
                hints(
                    [confirm, ("esc", "leave")]
                        .into_iter()
                        .chain(dialog.form.hints()),
                )
            }
        };
        let tone = match command {
            Command::Approve => Tone::Good,
            Command::Reject | Command::Cancel | Command::DidNot => Tone::Warn,
            _ => Tone::Focus,
        };
        let title = Line::new(sentence(verb), tone);
        Self {
            area: Rect::ZERO,
            title,
            tone,
            hints,
            rows,
            above,
            below,
            top: 0,
        }
        .placed(app.size, width, dialog.scrolled, focus)
    }

    pub fn of_help(app: &App, top: usize) -> Self {
        let columns = (usize::from(app.size.width.saturating_sub(6)) / HELP_COLUMN).clamp(1, 3);
        let entry = |keys: &str, help: &str, tone| {
            Line::new(format!("{keys:<12}"), Tone::Key).with(help, tone)
        };
        let groups = [
            Group::Decide,
            Group::Repair,
            Group::Move,
            Group::Find,
            Group::Read,
            Group::Console,
        ]
        .map(|group| {
            let specs = COMMANDS
                .iter()
                .filter(|spec| spec.group == group && !(app.read_only && spec.verb.is_some()));
            let entries = specs.map(|spec| {
                let keys = app.keymap.keys(spec.command).collect::<Vec<_>>().join(" ");
                entry(
                    &keys,
                    spec.help,
                    if app.why_not(spec.command).is_some() {
                        Tone::Muted
                    } else {
                        Tone::Text
                    },
                )
            });
            (format!("{group:?}"), entries.collect::<Vec<_>>())
        });
        let fields = [
            ("word !word", "Has it, or has not"),
            ("mine", "I can decide it; also overdue"),
            ("kind:input", "Also workflow: source: status: by:"),
            ("", "assistant: correlation:"),
        ];
        let fixed = [("In a dialog", DIALOG_KEYS), ("In a filter", &fields)];
        let fixed = fixed.map(|(title, keys)| {
            (
                title.to_owned(),
                keys.iter()
                    .map(|(keys, help)| entry(keys, help, Tone::Text))
                    .collect::<Vec<_>>(),
            )
        });
        let mut stacks = vec![Vec::new(); columns];
        for (title, entries) in groups
            .into_iter()
            .chain(fixed)
            .filter(|(_, entries)| !entries.is_empty())
        {
            if let Some(shortest) = stacks.iter_mut().min_by_key(|stack| stack.len()) {
                shortest.extend(
                    [Line::new(title, Tone::Heading)]
                        .into_iter()
                        .chain(entries)
                        .chain([Line::default()]),
                );
            }
        }
        let width = (columns * HELP_COLUMN + 4).min(app.size.width.into());
        let mut rows: Vec<_> = app
            .outages()
            .flat_map(|why| {
                Line::new(
                    format!("{}. {}", sentence(&why.message), why.hint),
                    Tone::Bad,
                )
                .wrap(width.saturating_sub(4))
            })
            .collect();
        let height = stacks.iter().map(Vec::len).max().unwrap_or(1) - 1;
        rows.extend((0..height).map(|row| {
            stacks.iter().fold(Line::default(), |line, stack| {
                line.then(stack.get(row).cloned().unwrap_or_default().fit(HELP_COLUMN))
            })
        }));
        Self::plain("Keys", hints([("esc", "close")]), Vec::new(), rows).placed(
            app.size,
            width as u16,
            Some(top),
            0..0,
        )
    }

    pub fn of_palette(app: &App, editor: &Editor, at: usize) -> Self {
        let width = app.size.width.saturating_sub(2).min(78);
        let cells = usize::from(width.saturating_sub(4));
        let entries = app.palette(&editor.text);
        let rows = entries
            .iter()
            .enumerate()
            .skip((at + 1).saturating_sub(PALETTE_ROWS))
            .take(PALETTE_ROWS)
            .map(|(n, entry)| {
                let name = Line::new(if n == at { "▌" } else { " " }, Tone::Focus).with(
                    &entry.name,
                    if entry.available {
                        Tone::Strong
                    } else {
                        Tone::Muted
                    },
                );
                let row = name
                    .pad(24)
                    .with(&entry.help, Tone::Muted)
                    .fit(cells.saturating_sub(9))
                    .then(Line::new(&entry.key, Tone::Key).right(9));
                if n == at {
                    row.toned(Tone::Selected)
                } else {
                    row
                }
            });
        let mut rows: Vec<_> = rows
            .chain(
                entries
                    .is_empty()
                    .then(|| Line::new(" Nothing matches.", Tone::Muted)),
            )
            .collect();
        rows.resize(PALETTE_ROWS, Line::default());
        let chosen = at.min(PALETTE_ROWS - 1);
        let typed = vec![Line::new(": ", Tone::Key).then(editor.cursor_line())];
        Self::plain(
            "Commands",
            hints([("enter", "run"), ("esc", "close")]),
            typed,
            rows,
        )
        .placed(app.size, width, None, chosen..chosen + 1)
    }

    /// The rows that fit, top to bottom.
    pub fn visible(&self) -> impl Iterator<Item = &Line> {
        self.above
            .iter()
            .chain(self.rows.iter().skip(self.top).take(self.room()))
            .chain(&self.below)
    }

    /// Says that there is more, and how to reach it.
    pub fn more(&self) -> Line {
        match (self.top > 0, self.top < self.last_top()) {
            (_, true) => hints([("pagedown", "more")]),
            (true, false) => hints([("pageup", "more")]),
            (false, false) => Line::default(),
        }
    }

    pub fn last_top(&self) -> usize {
        self.rows.len().saturating_sub(self.room())
    }

    /// Its top after turning a page.
    pub fn turned(&self, down: bool) -> usize {
        let page = self.room().saturating_sub(1).max(1);
        if down {
            (self.top + page).min(self.last_top())
        } else {
            self.top.saturating_sub(page)
        }
    }

    fn plain(title: &str, hints: Line, above: Vec<Line>, rows: Vec<Line>) -> Self {
        Self {
            area: Rect::ZERO,
            title: Line::new(title, Tone::Strong),
            tone: Tone::Focus,
            hints,
            rows,
            above,
            below: Vec::new(),
            top: 0,
        }
    }

    fn room(&self) -> usize {
        usize::from(self.area.height)
            .saturating_sub(2 + self.above.len() + self.below.len())
            .max(1)
    }

    /// Centres it. Unless it has been scrolled, the `focus` rows are in view.
    fn placed(
        mut self,
        screen: Size,
        width: u16,
        scrolled: Option<usize>,
        focus: Range<usize>,
    ) -> Self {
        let wanted = 2 + self.above.len() + self.rows.len() + self.below.len();
        let height = wanted.min(screen.height.saturating_sub(2).into()) as u16;
        self.area = Rect::new(
            (screen.width - width) / 2,
            (screen.height - height) / 2,
            width,
            height,
        );
        let cursor = self.rows[focus.clone()]
            .iter()
            .position(|row| row.spans().iter().any(|(_, tone)| *tone == Tone::Cursor));
        let following = focus
            .end
            .saturating_sub(self.room())
            .min(focus.start + cursor.unwrap_or(0));
        self.top = scrolled.unwrap_or(following).min(self.last_top());
        self
    }
}
