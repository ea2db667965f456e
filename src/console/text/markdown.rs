//! Markdown as styled lines. The source itself is shown, and the parser only says which part has which tone, so
//! nothing that it misreads or skips is lost. Only the stars round bold words and the rules of a table are left out.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::line::{LONGEST, pieces, ranges};
use super::styles::Styles;
use super::{Line, syntax, table};
use crate::console::theme::Tone;
use crate::model::text;

/// Deeper nesting than this gets no tone, so that no byte is painted without limit.
const DEEPEST: usize = 16;
const BOLD: &str = "**";

pub fn render(source: &str) -> Vec<Line> {
    let (text, styles) = Styles::take_from(source);
    let mut page = Page {
        text: &text,
        tones: vec![Some(Tone::Text); text.len()],
        ..Page::default()
    };
    for (event, range) in Parser::new_ext(&text, Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS)
        .into_offset_iter()
    {
        page.take(event, range);
    }
    for (range, tone) in styles.parts(0..text.len()) {
        tone.into_iter()
            .for_each(|tone| page.paint(range.clone(), tone));
    }
    page.lines()
}

/// The opening line of a code block that `text` leaves unclosed.
pub fn open_fence(text: &str) -> Option<&str> {
    let fences = text::rows(text)
        .map(str::trim)
        .filter(|line| line.starts_with("```"));
    fences.fold(None, |open, fence| open.xor(Some(fence)))
}

#[derive(Default)]
struct Page<'a> {
    text: &'a str,
    /// The tone of each byte. `None` leaves it out.
    tones: Vec<Option<Tone>>,
    depth: usize,
    code: Option<CodeBlock>,
    tables: Vec<Table>,
}

struct CodeBlock {
    language: String,
    /// What lies between the fences.
    body: Option<Range<usize>>,
}

struct Table {
    source: Range<usize>,
    /// Where each cell of each row is.
    rows: Vec<Vec<Range<usize>>>,
}

impl Page<'_> {
    fn take(&mut self, event: Event, range: Range<usize>) {
        match event {
            Event::Start(tag) => {
                self.depth += 1;
                self.start(tag, range);
            }
            Event::End(tag) => {
                self.end(tag, range);
                self.depth -= 1;
            }
            Event::Text(_) => {
                if let Some(code) = &mut self.code {
                    code.body.get_or_insert(range.clone()).end = range.end;
                }
            }
            Event::Code(_) => self.paint(range, Tone::Code),
            Event::Html(_) | Event::InlineHtml(_) | Event::Rule => self.paint(range, Tone::Muted),
            Event::TaskListMarker(_) => self.paint(range, Tone::Label),
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag, range: Range<usize>) {
        match tag {
            Tag::Heading { .. } => self.paint(range, Tone::Heading),
            Tag::Link { .. } | Tag::Image { .. } => self.paint(range, Tone::Link),
            Tag::Emphasis if self.is_whole_words(&range) => self.paint(range, Tone::Emphasis),
            Tag::Strong if self.is_whole_words(&range) => self.embolden(range),
            Tag::Item => {
                let item = self.text[range.clone()].trim_start();
                let marker = item.bytes().take_while(u8::is_ascii_digit).count() + 1;
                let start = range.end - item.len();
                self.paint(
                    start..self.text.ceil_char_boundary(start + marker),
                    Tone::Label,
                );
            }
            Tag::CodeBlock(kind) => {
                self.paint(range, Tone::Muted);
                let language = if let CodeBlockKind::Fenced(info) = kind {
                    info.into_string()
                } else {
                    String::new()
                };
                self.code = Some(CodeBlock {
                    language,
                    body: None,
                });
            }
            Tag::Table(_) => self.tables.push(Table {
                source: range,
                rows: Vec::new(),
            }),
            Tag::TableHead | Tag::TableRow => self
                .tables
                .last_mut()
                .into_iter()
                .for_each(|table| table.rows.push(Vec::new())),
            Tag::TableCell => self
                .open_row()
                .into_iter()
                .for_each(|cells| cells.push(range.clone())),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd, range: Range<usize>) {
        match tag {
            TagEnd::CodeBlock => {
                let Some(CodeBlock {
                    language,
                    body: Some(body),
                }) = self.code.take()
                else {
                    return;
                };
                self.paint(body.clone(), Tone::Code);
                for (part, tone) in syntax::snippet(&language, &self.text[body.clone()]) {
                    self.paint(body.start + part.start..body.start + part.end, tone);
                }
            }
            // The parser drops the cells that the heading has no column for. They join the last one, as written.
            TagEnd::TableHead | TagEnd::TableRow => {
                let row = self.text[range.clone()].trim_end();
                let row = row
                    .strip_suffix('|')
                    .filter(|row| !row.ends_with('\\'))
                    .unwrap_or(row);
                if let Some(last) = self.open_row().and_then(|cells| cells.last_mut()) {
                    last.end = last.end.max(range.start + row.len());
                }
            }
            _ => {}
        }
    }

    fn open_row(&mut self) -> Option<&mut Vec<Range<usize>>> {
        self.tables.last_mut()?.rows.last_mut()
    }

    fn paint(&mut self, range: Range<usize>, tone: Tone) {
        if self.depth <= DEEPEST {
            self.tones[range]
                .iter_mut()
                .flatten()
                .for_each(|byte| *byte = tone);
        }
    }

    /// False for markers inside a name, a path or a sum, such as `pkg/__init__.py` and `2*3*4`.
    fn is_whole_words(&self, range: &Range<usize>) -> bool {
        let is_edge = |c: char| c.is_whitespace() || c == '|';
        let starts_word = self.text[..range.start]
            .chars()
            .next_back()
            .is_none_or(is_edge);
        let mut after = self.text[range.end..]
            .chars()
            .skip_while(|c| ".,:;!?".contains(*c));
        starts_word && after.next().is_none_or(is_edge)
    }

    /// Underscores stay, for `__init__`, and so do stars round anything but words, for `**/*.rs or logs/**`.
    fn embolden(&mut self, range: Range<usize>) {
        self.paint(range.clone(), Tone::Strong);
        let words = self.text[range.clone()]
            .strip_prefix(BOLD)
            .and_then(|rest| rest.strip_suffix(BOLD));
        if words.is_some_and(|words| {
            words.starts_with(char::is_alphanumeric) && !words.ends_with(['/', '*'])
        }) {
            self.tones[range.start..][..BOLD.len()].fill(None);
            self.tones[range.end - BOLD.len()..range.end].fill(None);
        }
    }

    fn lines(&self) -> Vec<Line> {
        let mut out = Vec::new();
        let mut tables = self
            .tables
            .iter()
            .filter(|table| self.can_align(table))
            .peekable();
        let mut drawn_to = 0;
        for row in ranges(text::rows(self.text)) {
            if let Some(table) = tables.next_if(|table| table.source.start < row.end) {
                let cells = |row: &Vec<Range<usize>>| {
                    row.iter().map(|cell| self.line(self.trim(cell))).collect()
                };
                out.extend(table::table(table.rows.iter().map(cells).collect()));
                drawn_to = table.source.end;
            }
            if row.start >= drawn_to {
                let hang = margin(&self.text[row.clone()]);
                out.extend(pieces(self.text, row).map(|piece| self.line(piece).hang_at(hang)));
            }
        }
        out
    }

    /// Whether its cells hold all that its lines say. A table that is quoted, starts a list item or has a very long
    /// row stays as written.
    fn can_align(&self, table: &Table) -> bool {
        let start = self.text[..table.source.start]
            .rfind(['\n', '\r'])
            .map_or(0, |at| at + 1);
        let is_short = text::rows(&self.text[table.source.clone()]).all(|row| row.len() <= LONGEST);
        is_short && self.text[start..table.source.start].trim().is_empty()
    }

    fn trim(&self, range: &Range<usize>) -> Range<usize> {
        let rest = self.text[range.clone()].trim_start();
        let start = range.end - rest.len();
        start..start + rest.trim_end().len()
    }

    fn line(&self, range: Range<usize>) -> Line {
        let mut line = Line::default();
        let mut start = range.start;
        for run in self.tones[range].chunk_by(|one, next| one == next) {
            let end = start + run.len();
            if let Some(tone) = run[0] {
                line.push(&self.text[start..end], tone);
            }
            start = end;
        }
        line
    }
}

/// The width of a line's indent, quote marks and list marker, which its wrapped rows line up after.
fn margin(line: &str) -> usize {
    let content = line.trim_start_matches([' ', '>']);
    let after_number = content.trim_start_matches(|c: char| c.is_ascii_digit());
    let after_marker = ["- ", "* ", "+ ", ". ", ") "]
        .iter()
        .find_map(|marker| after_number.strip_prefix(marker));
    line.len() - after_marker.unwrap_or(content).len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[rustfmt::skip]
    const PARTS: &[&str] = &[
        "a", "é", "日", "7", " ", "    ", "\t", "\n", "\n\n", "\r\n", "\r", "*", "**", "_", "__", "`", "```", "~~~", "\\",
        "#", "# ", "> ", "- ", "3. ", "[x] ", "[", "]", "(", ")", "](u \"t\")", "![", "[d]: ", "[^1]", "&amp;", "&#65;",
        "<b>", "<!--", "-->", "---", "===", "|", " | ", "\\|", "\n|-|\n", "h|i\n-|-\n", "\n| j | k |\n|---|---|\n",
    ];

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn every_letter_and_digit_is_shown_in_order(parts in prop::collection::vec(prop::sample::select(PARTS), 0..30)) {
            let source = parts.concat();
            let shown: String = render(&source).iter().map(Line::text).collect();
            // Tables and bold words are drawn without these signs. Every other one must be there too.
            let kept = |text: &str| text.replace(|c: char| c.is_whitespace() || "*|-:│─┼".contains(c), "");
            prop_assert_eq!(kept(&shown), kept(&source));
        }
    }
}
