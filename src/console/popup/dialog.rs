//! Fits a dialog on the screen. Its header and its errors stay in view, and the rest scrolls.

use std::ops::Range;

use ratatui::layout::Size;

use super::window::{BORDER_COLUMNS, Content, Popup, Scroll, key_hints};
use crate::console::dialog::{Dialog, Section, Stage, Subject};
use crate::console::form::FormLines;

use crate::console::text::{Line, output_lines};
use crate::console::theme::Tone;
use crate::model::text::capitalise;

const MAX_WIDTH: u16 = 92;
/// The header gives way so that the rows under it keep at least this much room.
const MIN_BODY_ROWS: usize = 8;
const MAX_ERROR_LINES: usize = 3;
/// Ends a section of the header that had to be cut.
const CONTINUED: &str = " … more below";

/// The rows that scroll.
#[derive(Default)]
struct Body {
    rows: Vec<Line>,
    /// The rows of the focused field.
    focused: Range<usize>,
}

#[derive(Default)]
struct FittedHeader {
    fixed: Vec<Line>,
    /// Each section that was cut, in full. These rows scroll with the body.
    overflow: Vec<Line>,
}

pub fn dialog(dialog: &Dialog, screen: Size) -> Popup {
    let width = screen.width.saturating_sub(2).min(MAX_WIDTH);
    let columns = usize::from(width).saturating_sub(BORDER_COLUMNS);
    let form = dialog.form.lines(dialog.can_confirm());

    let mut body = Body::default();
    let mut below = Vec::new();
    if let Stage::Finished(outcome) = &dialog.stage {
        body.rows = wrap(outcome, columns);
    } else if dialog.bulk {
        // The list of gates scrolls, and the one field stays in view.
        body.rows = wrap(&subject_list(&dialog.subjects), columns);
        below.push(Line::default());
        below.extend(form.lines);
    } else {
        body = consequences_and_form(&dialog.consequences, &form, columns);
    }
    below.extend(problems(dialog));
    let below = wrap(&below, columns);

    // The box leaves a row free above and below itself, and has two borders.
    let inner_height = usize::from(screen.height.saturating_sub(4));
    let reserved = below.len() + body.rows.len().min(MIN_BODY_ROWS);
    let header = fit_header(
        &dialog.header,
        columns,
        inner_height.saturating_sub(reserved),
    );
    body.prepend(header.overflow);

    let wording = dialog.wording();
    let content = Content {
        title: Line::new(capitalise(wording.label), wording.tone),
        border_tone: wording.tone,
        hints: hints(dialog, wording.label),
        fixed_above: header.fixed,
        scrolling: body.rows,
        fixed_below: below,
    };
    let scroll = match dialog.scrolled_to {
        Some(top) => Scroll::To(top),
        None => Scroll::Reveal(body.focused),
    };
    Popup::centred(content, screen, width, scroll)
}

impl Body {
    fn prepend(&mut self, rows: Vec<Line>) {
        if !self.focused.is_empty() {
            self.focused.start += rows.len();
            self.focused.end += rows.len();
        }
        self.rows.splice(..0, rows);
    }
}

fn consequences_and_form(consequences: &[Line], form: &FormLines, columns: usize) -> Body {
    let mut rows = wrap(consequences, columns);
    rows.push(Line::default());
    rows.extend(wrap(&form.lines[..form.focused.start], columns));
    let start = rows.len();
    rows.extend(wrap(&form.lines[form.focused.clone()], columns));
    let focused = start..rows.len();
    rows.extend(wrap(&form.lines[form.focused.end..], columns));
    Body { rows, focused }
}

fn subject_list(subjects: &[Subject]) -> Vec<Line> {
    let mut lines = Vec::new();
    for subject in subjects {
        if let Some(why) = &subject.stale {
            let title = Line::new(format!("✗ {}", subject.title), Tone::Muted);
            lines.push(title.with(format!("  {why}"), Tone::Warn));
        } else {
            let bullet = Line::new("• ", Tone::Muted).hang();
            lines.push(bullet.with(&subject.title, Tone::Text));
            lines.push(Line::indent(2).hang().with(&subject.summary, Tone::Muted));
        }
    }
    lines
}

/// Why the dialog cannot be confirmed, or why confirming it failed.
fn problems(dialog: &Dialog) -> Vec<Line> {
    let mut lines = Vec::new();
    if let Some(subject) = dialog.single_subject()
        && let Some(why) = &subject.stale
    {
        let why = capitalise(&why.to_string());
        lines.push(Line::new(
            format!("{why}. Nothing was sent from here."),
            Tone::Bad,
        ));
    }
    if let Some(refusal) = &dialog.error {
        let message = capitalise(&refusal.message);
        lines.extend(output_lines(&Line::default(), &message, Tone::Bad).take(MAX_ERROR_LINES));
        lines.push(Line::new(&refusal.hint, Tone::Muted));
    }
    lines
}

fn hints(dialog: &Dialog, confirm_label: &'static str) -> Line {
    if matches!(dialog.stage, Stage::Sending) {
        return Line::new("sending…", Tone::Warn);
    }
    if !dialog.can_confirm() {
        return key_hints([("esc", "close")]);
    }
    let confirm_key = if dialog.form.wants_enter() {
        "ctrl-s"
    } else {
        "enter"
    };
    let own = [(confirm_key, confirm_label), ("esc", "leave")];
    key_hints(own.into_iter().chain(dialog.form.key_hints()))
}

fn fit_header(sections: &[Section], columns: usize, max_rows: usize) -> FittedHeader {
    let wrapped: Vec<_> = sections
        .iter()
        .map(|section| wrap(&section.lines, columns))
        .collect();
    let mut header = FittedHeader::default();
    if wrapped.iter().map(Vec::len).sum::<usize>() <= max_rows {
        header.fixed = wrapped.concat();
        return header;
    }
    for (section, rows) in sections.iter().zip(wrapped) {
        // The title keeps one row however small the screen is.
        let rows_left = max_rows.max(1).saturating_sub(header.fixed.len());
        let kept = section.min_rows.min(rows_left);
        header.fixed.extend(rows.iter().take(kept).cloned());
        if rows.len() <= kept {
            continue;
        }
        if kept > 0
            && let Some(last) = header.fixed.last_mut()
        {
            let room = columns.saturating_sub(CONTINUED.chars().count());
            *last = last.slice(0, room).with(CONTINUED, Tone::Warn);
        }
        header.overflow.extend(rows);
    }
    header
}

fn wrap(lines: &[Line], columns: usize) -> Vec<Line> {
    lines.iter().flat_map(|line| line.wrap(columns)).collect()
}
