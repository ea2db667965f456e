//! Syntax colours, as tones, so that they match every theme. This is slow, so never call it from
//! the main loop.

use std::ops::Range;
use std::sync::LazyLock;

use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use super::line::{Line, line_ranges};
use crate::console::theme::Tone;

/// One call to the parser cannot be interrupted, so a longer line stays plain.
const MAX_LINE_BYTES: usize = 2_000;
const MAX_SNIPPET_BYTES: usize = 8 << 10;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The first of these that any open scope starts with decides the tone.
static TONES: LazyLock<Vec<(Scope, Tone)>> = LazyLock::new(|| {
    let tones = [
        ("comment", Tone::Comment),
        ("meta.mapping.key", Tone::Label),
        ("meta.structure.dictionary.key", Tone::Label),
        ("entity.name.tag", Tone::Label),
        ("string", Tone::String),
        ("constant.numeric", Tone::Number),
        ("constant", Tone::Keyword),
        ("keyword.operator", Tone::Text),
        ("keyword", Tone::Keyword),
        ("storage", Tone::Keyword),
        ("entity.name.function", Tone::Function),
        ("support.function", Tone::Function),
        ("variable.function", Tone::Function),
        ("entity", Tone::Type),
        ("support", Tone::Type),
        ("markup.heading", Tone::Heading),
        ("markup.inserted", Tone::Added),
        ("markup.deleted", Tone::Removed),
    ];
    tones
        .into_iter()
        .filter_map(|(scope, tone)| Some((Scope::new(scope).ok()?, tone)))
        .collect()
});

/// Colours consecutive lines of the file called `name`, if its language is known.
pub fn highlight_file<'a>(
    name: &str,
    first_line: &str,
    lines: impl Iterator<Item = &'a str>,
) -> Option<Vec<Line>> {
    let file_name = name.rsplit('/').next().unwrap_or(name);
    let extension = file_name.rsplit('.').next().unwrap_or(file_name);
    // Some languages are known by a whole name, such as `Makefile`.
    let syntax = SYNTAXES
        .find_syntax_by_extension(file_name)
        .or_else(|| SYNTAXES.find_syntax_by_extension(extension))
        .or_else(|| SYNTAXES.find_syntax_by_first_line(first_line))?;
    let mut parser = Parser::new(syntax);
    Some(lines.map(|text| parser.colour_line(text)).collect())
}

/// The tones of the parts of a Markdown code block. `info` is what follows its opening fence. The
/// result is empty if the language is unknown.
pub fn snippet_tones(info: &str, code: &str) -> Vec<(Range<usize>, Tone)> {
    let language = info.split([' ', ',']).next().unwrap_or_default();
    if language.is_empty() || code.len() > MAX_SNIPPET_BYTES {
        return Vec::new();
    }
    let Some(syntax) = SYNTAXES.find_syntax_by_token(language) else {
        return Vec::new();
    };
    let mut parser = Parser::new(syntax);
    let mut tones = Vec::new();
    for line in line_ranges(code.split_inclusive('\n')) {
        for (part, tone) in parser.tones(&code[line.clone()]).unwrap_or_default() {
            tones.push((line.start + part.start..line.start + part.end, tone));
        }
    }
    tones
}

struct Parser {
    state: ParseState,
    open_scopes: ScopeStack,
}

impl Parser {
    fn new(syntax: &SyntaxReference) -> Self {
        Self {
            state: ParseState::new(syntax),
            open_scopes: ScopeStack::new(),
        }
    }

    fn colour_line(&mut self, text: &str) -> Line {
        let Some(tones) = self.tones(text) else {
            return Line::new(text, Tone::Text);
        };
        let mut line = Line::default();
        for (range, tone) in tones {
            line.push(&text[range], tone);
        }
        line
    }

    /// Parses the next line. The ranges cover all of it. `None` if it cannot be parsed.
    fn tones(&mut self, line: &str) -> Option<Vec<(Range<usize>, Tone)>> {
        if line.len() > MAX_LINE_BYTES {
            return None;
        }
        let changes = self
            .state
            .parse_line(&format!("{line}\n"), &SYNTAXES)
            .ok()?;
        let mut tones = Vec::new();
        let mut start = 0;
        for (at, change) in changes {
            let end = at.clamp(start, line.len());
            tones.push((start..end, self.current_tone()));
            self.open_scopes.apply(&change).ok()?;
            start = end;
        }
        tones.push((start..line.len(), self.current_tone()));
        Some(tones)
    }

    fn current_tone(&self) -> Tone {
        let open = self.open_scopes.as_slice();
        for (prefix, tone) in TONES.iter() {
            if open.iter().any(|scope| prefix.is_prefix_of(*scope)) {
                return *tone;
            }
        }
        Tone::Text
    }
}
