//! Turns the style codes in a program's output into tones.
//!
//! A code can choose only among the theme's own tones. Those are all legible, so no style can hide
//! text.

use std::ops::Range;

use vte::ansi::{Attr, Color, Handler, Processor, Rgb};

use super::line::{Line, line_ranges, split_long_line};
use crate::console::theme::Tone;
use crate::model::text;

/// One of the terminal's six colours, in its two weights.
#[derive(Clone, Copy)]
struct Hue {
    normal: Tone,
    bold: Tone,
}

impl Hue {
    const fn new(normal: Tone, bold: Tone) -> Self {
        Self { normal, bold }
    }
}

/// The terminal's colours 1 to 6.
const HUES: [Hue; 6] = [
    Hue::new(Tone::Red, Tone::BoldRed),
    Hue::new(Tone::Green, Tone::BoldGreen),
    Hue::new(Tone::Yellow, Tone::BoldYellow),
    Hue::new(Tone::Blue, Tone::BoldBlue),
    Hue::new(Tone::Magenta, Tone::BoldMagenta),
    Hue::new(Tone::Cyan, Tone::BoldCyan),
];
/// A colour whose red, green and blue are closer together than this is a grey.
const MIN_CONTRAST: u8 = 32;

/// A program's output as lines, each behind `margin`. Text that asks for no style has `tone`.
pub fn output_lines(margin: &Line, output: &str, tone: Tone) -> impl Iterator<Item = Line> {
    let (text, styles) = Styles::extract(output);
    let ranges: Vec<_> = line_ranges(text::rows(&text))
        .flat_map(|line| split_long_line(&text, line))
        .collect();
    ranges.into_iter().map(move |range| {
        let line = styles.line(&text, range, tone);
        margin.clone().before(line)
    })
}

/// The tones of a text whose style codes have been taken out.
#[derive(Debug, Default)]
pub struct Styles {
    changes: Vec<ToneChange>,
}

#[derive(Debug)]
struct ToneChange {
    offset: u32,
    /// `None` is a return to no style.
    tone: Option<Tone>,
}

impl Styles {
    /// The text without its style codes, and the styles that they asked for.
    pub fn extract(source: &str) -> (String, Self) {
        let mut text = String::with_capacity(source.len());
        let mut styles = Self::default();
        // Made only when there is a code to read, since it reserves a large buffer.
        let mut parser: Option<Processor> = None;
        let mut pen = Pen::default();
        let mut copied = 0;
        for code in text::style_codes(source) {
            text.push_str(&source[copied..code.start()]);
            copied = code.end();
            let parser = parser.get_or_insert_default();
            parser.advance(&mut pen, code.as_str().as_bytes());
            styles.change_tone(text.len() as u32, pen.tone());
        }
        text.push_str(&source[copied..]);
        (text, styles)
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// Styles that range of `text`. Wherever it has no style, it gets `default_tone`.
    pub fn line(&self, text: &str, range: Range<usize>, default_tone: Tone) -> Line {
        let mut line = Line::default();
        for (part, tone) in self.parts(range) {
            line.push(&text[part], tone.unwrap_or(default_tone));
        }
        line
    }

    /// Splits `range` wherever the tone changes.
    pub fn parts(&self, range: Range<usize>) -> Vec<(Range<usize>, Option<Tone>)> {
        let is_earlier = |change: &ToneChange| change.offset as usize <= range.start;
        let (earlier, later) = self
            .changes
            .split_at(self.changes.partition_point(is_earlier));
        let mut tone = earlier.last().and_then(|change| change.tone);
        let mut start = range.start;
        let mut parts = Vec::new();
        for change in later {
            let offset = change.offset as usize;
            if offset >= range.end {
                break;
            }
            parts.push((start..offset, tone));
            start = offset;
            tone = change.tone;
        }
        parts.push((start..range.end, tone));
        parts
    }

    fn change_tone(&mut self, offset: u32, tone: Option<Tone>) {
        // Of several codes in a row, only the last leaves a mark.
        self.changes.pop_if(|change| change.offset == offset);
        let current = self.changes.last().and_then(|change| change.tone);
        if tone != current {
            self.changes.push(ToneChange { offset, tone });
        }
    }
}

/// What the codes so far have asked for.
#[derive(Default)]
struct Pen {
    foreground: Option<Hue>,
    background: Option<Hue>,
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
    /// A background is never painted. It makes the text bold, and colours text that has no colour.
    fn tone(&self) -> Option<Tone> {
        let stands_out = self.bold || self.reversed || self.background.is_some();
        match self.foreground.or(self.background) {
            Some(hue) if stands_out => Some(hue.bold),
            Some(hue) => Some(hue.normal),
            None if stands_out => Some(Tone::Strong),
            None if self.italic || self.underlined => Some(Tone::Emphasis),
            None if self.dim => Some(Tone::Muted),
            None => None,
        }
    }
}

/// The nearest of [`HUES`]. Black, white and grey have none, since the screen is one of those.
fn hue(colour: Color) -> Option<Hue> {
    let number = match colour {
        Color::Named(name) => u8::try_from(name as usize).ok()? % 8,
        Color::Indexed(index @ 0..16) => index % 8,
        // These form a cube, with six levels each of red, green and blue.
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
    if strongest - weakest < MIN_CONTRAST {
        return 0;
    }
    let is_on = |channel: u8| u8::from(channel > weakest.midpoint(strongest));
    is_on(r) + 2 * is_on(g) + 4 * is_on(b)
}
