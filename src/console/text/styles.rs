//! Turns the style codes in a program's output into tones.
//!
//! A code can choose only among the theme's own tones, which are all legible, so no style can hide text.

use std::ops::Range;

use vte::ansi::{Attr, Color, Handler, Processor, Rgb};

use super::Line;
use super::line::{pieces, ranges};
use crate::console::theme::Tone;
use crate::model::text;

/// Plain and bold, in the order of the terminal's colours 1 to 6.
const HUES: [(Tone, Tone); 6] = [
    (Tone::Red, Tone::BoldRed),
    (Tone::Green, Tone::BoldGreen),
    (Tone::Yellow, Tone::BoldYellow),
    (Tone::Blue, Tone::BoldBlue),
    (Tone::Magenta, Tone::BoldMagenta),
    (Tone::Cyan, Tone::BoldCyan),
];
/// A colour whose red, green and blue are closer together than this is a grey.
const LEAST_CONTRAST: u8 = 32;

/// A program's output as lines, each starting with `lead`. Text that asks for no style of its own has `tone`.
pub fn lines(lead: &Line, text: &str, tone: Tone) -> impl Iterator<Item = Line> {
    let (text, styles) = Styles::take_from(text);
    let rows: Vec<_> = ranges(text::rows(&text))
        .flat_map(|row| pieces(&text, row))
        .collect();
    rows.into_iter()
        .map(move |row| lead.clone().before(styles.line(&text, row, tone)))
}

#[derive(Debug, Default)]
pub struct Styles {
    /// Each offset in the text where the tone changes. `None` is a return to no style.
    changes: Vec<(u32, Option<Tone>)>,
}

impl Styles {
    /// The text without its style codes, and the styles that they asked for.
    pub fn take_from(source: &str) -> (String, Self) {
        let mut text = String::with_capacity(source.len());
        let mut styles = Self::default();
        // Made only when there is a code to read, since it reserves a large buffer.
        let mut parser: Option<Processor> = None;
        let mut pen = Pen::default();
        let mut copied = 0;
        for code in text::style_codes(source) {
            text.push_str(&source[copied..code.start()]);
            copied = code.end();
            parser
                .get_or_insert_default()
                .advance(&mut pen, code.as_str().as_bytes());
            styles.change_tone(text.len() as u32, pen.tone());
        }
        text.push_str(&source[copied..]);
        (text, styles)
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// That part of `text`, with `plain` wherever it has no style.
    pub fn line(&self, text: &str, range: Range<usize>, plain: Tone) -> Line {
        let mut line = Line::default();
        for (part, tone) in self.parts(range) {
            line.push(&text[part], tone.unwrap_or(plain));
        }
        line
    }

    /// `range`, split wherever the tone changes.
    pub fn parts(&self, range: Range<usize>) -> Vec<(Range<usize>, Option<Tone>)> {
        let first = self
            .changes
            .partition_point(|(at, _)| *at as usize <= range.start);
        let (before, after) = self.changes.split_at(first);
        let mut tone = before.last().and_then(|(_, tone)| *tone);
        let mut start = range.start;
        let mut parts = Vec::new();
        for (at, next) in after
            .iter()
            .take_while(|(at, _)| (*at as usize) < range.end)
        {
            parts.push((start..*at as usize, tone));
            start = *at as usize;
            tone = *next;
        }
        parts.push((start..range.end, tone));
        parts
    }

    fn change_tone(&mut self, here: u32, tone: Option<Tone>) {
        self.changes.pop_if(|(at, _)| *at == here);
        if self.changes.last().and_then(|(_, tone)| *tone) != tone {
            self.changes.push((here, tone));
        }
    }
}

/// What the codes so far have asked for.
#[derive(Default)]
struct Pen {
    foreground: Option<(Tone, Tone)>,
    background: Option<(Tone, Tone)>,
    bold: bool,
    dim: bool,
    italic: bool,
    underlined: bool,
    reversed: bool,
}

impl Handler for Pen {
    fn terminal_attribute(&mut self, attribute: Attr) {
        match attribute {
            Attr::Reset => *self = Self::default(),
            Attr::Foreground(colour) => self.foreground = hue(colour),
            Attr::Background(colour) => self.background = hue(colour),
            Attr::Bold => self.bold = true,
            Attr::Dim => self.dim = true,
            Attr::Italic => self.italic = true,
            Attr::Underline => self.underlined = true,
            Attr::Reverse => self.reversed = true,
            Attr::CancelBold => self.bold = false,
            Attr::CancelBoldDim => {
                self.bold = false;
                self.dim = false;
            }
            Attr::CancelItalic => self.italic = false,
            Attr::CancelUnderline => self.underlined = false,
            Attr::CancelReverse => self.reversed = false,
            _ => {}
        }
    }
}

impl Pen {
    /// A background is never painted: it makes the text bold, and lends its colour to text that has none.
    fn tone(&self) -> Option<Tone> {
        let stands_out = self.bold || self.reversed || self.background.is_some();
        match self.foreground.or(self.background) {
            Some((_, bold)) if stands_out => Some(bold),
            Some((plain, _)) => Some(plain),
            None if stands_out => Some(Tone::Strong),
            None if self.italic || self.underlined => Some(Tone::Emphasis),
            None if self.dim => Some(Tone::Muted),
            None => None,
        }
    }
}

/// The nearest of [`HUES`]. Black, white and grey have none, since one of them is the colour of the screen.
fn hue(colour: Color) -> Option<(Tone, Tone)> {
    let number = match colour {
        Color::Named(name) => u8::try_from(name as usize).ok()? % 8,
        Color::Indexed(index @ 0..16) => index % 8,
        // These are a cube, with six levels each of red, green and blue.
        Color::Indexed(index @ 16..232) => {
            let level = |place: u8| (index - 16) / place % 6 * 51;
            terminal_colour(Rgb {
                r: level(36),
                g: level(6),
                b: level(1),
            })
        }
        Color::Indexed(_) => return None,
        Color::Spec(rgb) => terminal_colour(rgb),
    };
    HUES.get(usize::from(number).checked_sub(1)?).copied()
}

/// A terminal numbers its colours by adding 1 for red, 2 for green and 4 for blue.
fn terminal_colour(Rgb { r, g, b }: Rgb) -> u8 {
    let weakest = r.min(g).min(b);
    let strongest = r.max(g).max(b);
    if strongest - weakest < LEAST_CONTRAST {
        return 0;
    }
    let is_on = |channel: u8| u8::from(channel > weakest.midpoint(strongest));
    is_on(r) + 2 * is_on(g) + 4 * is_on(b)
}
