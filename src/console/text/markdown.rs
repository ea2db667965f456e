//! Markdown as styled lines.
//!
//! The source itself is shown, and the parser only says which part gets which tone. So nothing is
//! lost if the parser misreads or skips something. Only the stars round bold words and the rules of
//! a table are left out.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::line::{Line, MAX_LINE_BYTES, line_ranges, split_long_line};
use super::styles::Styles;
use super::{syntax, table};
use crate::console::theme::Tone;
use crate::model::text;

/// Deeper nesting than this gets no tone, which limits how often one byte is painted.
const MAX_DEPTH: usize = 16;
const BOLD: &str = "**";

pub fn render(source: &str) -> Vec<Line> {
    let (text, styles) = Styles::extract(source);
    let mut renderer = Renderer {
        text: &text,
        tones: vec![Some(Tone::Text); text.len()],
        ..Renderer::default()
    };
    let options = Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS;
    for (event, range) in Parser::new_ext(&text, options).into_offset_iter() {
        renderer.handle(event, range);
    }
    // The text's own style codes win over Markdown's tones.
    for (range, tone) in styles.parts(0..text.len()) {
        if let Some(tone) = tone {
            renderer.paint(range, tone);
        }
    }
    renderer.lines()
}

/// The opening line of a code block that `text` leaves unclosed.
pub fn open_fence(text: &str) -> Option<&str> {
    let mut open = None;
    for line in text::rows(text).map(str::trim) {
        if line.starts_with("```") {
            open = if open.is_none() { Some(line) } else { None };
        }
    }
    open
}

#[derive(Default)]
struct Renderer<'a> {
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

impl Renderer<'_> {
    fn handle(&mut self, event: Event, range: Range<usize>) {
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
                    let body = code.body.get_or_insert(range.clone());
                    body.end = range.end;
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
            Tag::Item => self.paint_list_marker(range),
            Tag::CodeBlock(kind) => {
                self.paint(range, Tone::Muted);
                let language = match kind {
                    CodeBlockKind::Fenced(info) => info.into_string(),
                    CodeBlockKind::Indented => String::new(),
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
            Tag::TableHead | Tag::TableRow => {
                if let Some(table) = self.tables.last_mut() {
                    table.rows.push(Vec::new());
                }
            }
            Tag::TableCell => {
                if let Some(cells) = self.current_row() {
                    cells.push(range);
                }
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd, range: Range<usize>) {
        match tag {
            TagEnd::CodeBlock => self.paint_code_block(),
            TagEnd::TableHead | TagEnd::TableRow => self.keep_surplus_cells(range),
            _ => {}
        }
    }

    /// The marker is a bullet, or digits and the sign after them.
    fn paint_list_marker(&mut self, item: Range<usize>) {
        let text = self.text[item.clone()].trim_start();
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        let start = item.end - text.len();
        let end = self.text.ceil_char_boundary(start + digits + 1);
        self.paint(start..end, Tone::Label);
    }

    fn paint_code_block(&mut self) {
        let Some(code) = self.code.take() else {
            return;
        };
        let Some(body) = code.body else {
            return;
        };
        self.paint(body.clone(), Tone::Code);
        for (part, tone) in syntax::snippet_tones(&code.language, &self.text[body.clone()]) {
            self.paint(body.start + part.start..body.start + part.end, tone);
        }
    }

    /// The parser drops the cells that the heading has no column for. This adds them to the row's
    /// last cell, as they were written.
    fn keep_surplus_cells(&mut self, row: Range<usize>) {
        let mut text = self.text[row.clone()].trim_end();
        if let Some(without_bar) = text.strip_suffix('|')
            && !without_bar.ends_with('\\')
        {
            text = without_bar;
        }
        if let Some(last) = self.current_row().and_then(|cells| cells.last_mut()) {
            last.end = last.end.max(row.start + text.len());
        }
    }

    fn current_row(&mut self) -> Option<&mut Vec<Range<usize>>> {
        self.tables.last_mut()?.rows.last_mut()
    }

    fn paint(&mut self, range: Range<usize>, tone: Tone) {
        if self.depth > MAX_DEPTH {
            return;
        }
        // A byte that has been left out stays out.
        for byte_tone in self.tones[range].iter_mut().flatten() {
            *byte_tone = tone;
        }
    }

    /// False for markers inside a name, a path or a sum, such as `pkg/__init__.py` and `2*3*4`.
    fn is_whole_words(&self, range: &Range<usize>) -> bool {
        let is_edge = |c: char| c.is_whitespace() || c == '|';
        let before = self.text[..range.start].chars().next_back();
        let rest = self.text[range.end..].trim_start_matches(['.', ',', ':', ';', '!', '?']);
        let after = rest.chars().next();
        before.is_none_or(is_edge) && after.is_none_or(is_edge)
    }

    /// Hides the stars only if they stand round words. Underscores stay, because of `__init__`, and
    /// so do the stars in `**/*.rs or logs/**`.
    fn embolden(&mut self, range: Range<usize>) {
        self.paint(range.clone(), Tone::Strong);
        let text = &self.text[range.clone()];
        let Some(inner) = text
            .strip_prefix(BOLD)
            .and_then(|rest| rest.strip_suffix(BOLD))
        else {
            return;
        };
        if inner.starts_with(char::is_alphanumeric) && !inner.ends_with(['/', '*']) {
            self.tones[range.start..range.start + BOLD.len()].fill(None);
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
        let mut end_of_last_table = 0;
        for line in line_ranges(text::rows(self.text)) {
            if let Some(table) = tables.next_if(|table| table.source.start < line.end) {
                out.extend(self.table_lines(table));
                end_of_last_table = table.source.end;
            }
            if line.start < end_of_last_table {
                continue;
            }
            let indent = margin(&self.text[line.clone()]);
            for piece in split_long_line(self.text, line) {
                out.push(self.line(piece).hang_at(indent));
            }
        }
        out
    }

    fn table_lines(&self, table: &Table) -> Vec<Line> {
        let mut rows = Vec::new();
        for cells in &table.rows {
            rows.push(
                cells
                    .iter()
                    .map(|cell| self.line(self.trim(cell)))
                    .collect(),
            );
        }
        table::table(rows)
    }

    /// A table is drawn in columns only if that loses nothing. One that is quoted, starts a list
    /// item or has a very long row stays as written.
    fn can_align(&self, table: &Table) -> bool {
        let before = &self.text[..table.source.start];
        let before_on_same_line = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        let mut rows = text::rows(&self.text[table.source.clone()]);
        before_on_same_line.trim().is_empty() && rows.all(|row| row.len() <= MAX_LINE_BYTES)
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

/// The width of a line's indent, quote marks and list marker. Its wrapped rows line up after them.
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
        "a", "é", "日", "7", " ", "    ", "\t", "\n", "\n\n", "\r\n", "\r", "*", "**", "_", "__",
        "`", "```", "~~~", "\\", "#", "# ", "> ", "- ", "3. ", "[x] ", "[", "]", "(", ")",
        "](u \"t\")", "![", "[d]: ", "[^1]", "&amp;", "&#65;", "<b>", "<!--", "-->", "---", "===",
        "|", " | ", "\\|", "\n|-|\n", "h|i\n-|-\n", "\n| j | k |\n|---|---|\n",
    ];

    /// Tables and bold words are drawn without these signs. Every other one must be shown.
    fn kept(text: &str) -> String {
        text.replace(|c: char| c.is_whitespace() || "*|-:│─┼".contains(c), "")
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_letter_and_digit_is_shown_in_order(
            parts in prop::collection::vec(prop::sample::select(PARTS), 0..30),
        ) {
            let source = parts.concat();
            let shown: String = render(&source).iter().map(Line::text).collect();
            prop_assert_eq!(kept(&shown), kept(&source));
        }
    }
}
