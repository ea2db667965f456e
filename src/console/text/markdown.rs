//! Markdown as styled lines. Nothing is hidden from an approver: addresses and HTML are shown too.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::line::{LONGEST, pieces};
use super::{Line, lines, syntax, table};
use crate::console::theme::Tone;

/// Deeper nesting than this adds no more indent.
const DEEPEST: usize = 12;

#[derive(Default)]
struct Writer {
    out: Vec<Line>,
    line: Line,
    bytes: usize,
    /// What starts each line of the open quotes and list items.
    margins: Vec<&'static str>,
    /// Stands in for the innermost margin on an item's first line.
    bullet: Option<String>,
    tones: Vec<Tone>,
    numbers: Vec<Option<u64>>,
    addresses: Vec<String>,
    /// The language and text of the open code block.
    code: Option<(String, String)>,
    rows: Vec<Vec<Line>>,
}

pub fn render(text: &str) -> Vec<Line> {
    let mut writer = Writer::default();
    for event in Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS) {
        writer.take(event);
    }
    writer.end_line();
    writer.out.pop_if(|last| last.is_empty());
    writer.out
}

impl Writer {
    fn take(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) => match &mut self.code {
                Some((_, code)) => code.push_str(&text),
                None => self.write(&text, self.tones.last().copied().unwrap_or(Tone::Text)),
            },
            Event::Code(text) => self.write(&text, Tone::Code),
            Event::InlineHtml(html) => self.write(&html, Tone::Muted),
            Event::Html(html) => self.block(lines(&Line::default(), &html, Tone::Muted).collect()),
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => self.block(vec![Line::new("─".repeat(24), Tone::Border), Line::default()]),
            Event::TaskListMarker(done) => self.write(if done { "[x] " } else { "[ ] " }, Tone::Label),
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Heading { .. } => self.tones.push(Tone::Heading),
            Tag::Strong => self.tones.push(Tone::Strong),
            Tag::Emphasis => self.tones.push(Tone::Emphasis),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.tones.push(Tone::Link);
                self.addresses.push(dest_url.into_string());
            }
            Tag::BlockQuote(_) => {
                self.end_line();
                self.margins.push("│ ");
            }
            Tag::List(first) => {
                self.end_line();
                self.numbers.push(first);
            }
            Tag::Item => {
                let number = self
                    .numbers
                    .last_mut()
                    .and_then(|next| next.as_mut().map(|next| std::mem::replace(next, *next + 1)));
                self.bullet = Some(number.map_or("• ".into(), |number| format!("{number}. ")));
                self.margins.push(if number.is_some() { "   " } else { "  " });
            }
            Tag::CodeBlock(kind) => {
                self.end_line();
                let language = if let CodeBlockKind::Fenced(info) = kind { info.into_string() } else { String::new() };
                self.code = Some((language, String::new()));
            }
            Tag::TableHead | Tag::TableRow => self.rows.push(Vec::new()),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Strong | TagEnd::Emphasis => drop(self.tones.pop()),
            TagEnd::Link | TagEnd::Image => {
                self.tones.pop();
                let address = self.addresses.pop().unwrap_or_default();
                if !self.line.text().ends_with(&address) {
                    self.write(&format!(" ({address})"), Tone::Muted);
                }
            }
            TagEnd::Heading(_) => {
                self.tones.pop();
                self.gap();
            }
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.end_line();
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.numbers.pop();
                if self.numbers.is_empty() {
                    self.gap();
                }
            }
            TagEnd::CodeBlock => {
                let (language, code) = self.code.take().unwrap_or_default();
                let coloured = syntax::snippet(&language, &code)
                    .unwrap_or_else(|| lines(&Line::default(), &code, Tone::Code).collect());
                self.block(coloured.into_iter().map(|line| Line::default().pad(2).before(line)).collect());
                self.gap();
            }
            TagEnd::TableCell => {
                self.bytes = 0;
                self.rows.last_mut().into_iter().for_each(|row| row.push(std::mem::take(&mut self.line)));
            }
            TagEnd::Table => {
                let rows = std::mem::take(&mut self.rows);
                self.block(table::table(rows));
                self.gap();
            }
            TagEnd::Paragraph | TagEnd::HtmlBlock => self.gap(),
            _ => {}
        }
    }

    fn write(&mut self, text: &str, tone: Tone) {
        for piece in pieces(text) {
            if self.bytes > LONGEST {
                self.end_line();
            }
            self.bytes += piece.len();
            self.line.push(piece, tone);
        }
    }

    fn end_line(&mut self) {
        self.bytes = 0;
        if !self.line.is_empty() {
            let line = std::mem::take(&mut self.line);
            self.block(vec![line]);
        }
    }

    fn block(&mut self, lines: Vec<Line>) {
        for line in lines {
            let bullet = self.bullet.take();
            let outer = self.margins.len().saturating_sub(usize::from(bullet.is_some())).min(DEEPEST);
            let margin =
                Line::new(self.margins[..outer].concat(), Tone::Muted).with(bullet.unwrap_or_default(), Tone::Label);
            self.out.push(margin.before(line));
        }
    }

    fn gap(&mut self) {
        self.end_line();
        if self.out.last().is_some_and(|last| !last.is_empty()) {
            self.out.push(Line::default());
        }
    }
}
