//! Syntax colours, as tones, so that every theme has matching ones. Slow: never call this on the drawing loop.

use std::ops::Range;
use std::sync::LazyLock;

use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use super::Line;
use super::line::ranges;
use crate::console::theme::Tone;

/// One call to the parser cannot be interrupted, so a longer line stays plain.
const LONGEST: usize = 2_000;
const LARGEST_SNIPPET: usize = 8 << 10;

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
pub fn file<'a>(
    name: &str,
    first_line: &str,
    lines: impl Iterator<Item = &'a str>,
) -> Option<Vec<Line>> {
    let base = name.rsplit('/').next().unwrap_or(name);
    let by_name = [base, base.rsplit('.').next().unwrap_or(base)]
        .into_iter()
        .find_map(|token| SYNTAXES.find_syntax_by_extension(token));
    let mut parser =
        Parser::new(by_name.or_else(|| SYNTAXES.find_syntax_by_first_line(first_line))?);
    let colour = |text: &str| match parser.tones(text) {
        Some(tones) => tones
            .into_iter()
            .fold(Line::default(), |line, (range, tone)| {
                line.with(&text[range], tone)
            }),
        None => Line::new(text, Tone::Text),
    };
    Some(lines.map(colour).collect())
}

/// The tones of the parts of a Markdown code block. Empty if the language is unknown.
pub fn snippet(language: &str, code: &str) -> Vec<(Range<usize>, Tone)> {
    let language = language
        .split([' ', ','])
        .next()
        .filter(|word| !word.is_empty() && code.len() <= LARGEST_SNIPPET);
    let Some(syntax) = language.and_then(|language| SYNTAXES.find_syntax_by_token(language)) else {
        return Vec::new();
    };
    let mut parser = Parser::new(syntax);
    let mut tones = Vec::new();
    for line in ranges(code.split_inclusive('\n')) {
        for (part, tone) in parser.tones(&code[line.clone()]).unwrap_or_default() {
            tones.push((line.start + part.start..line.start + part.end, tone));
        }
    }
    tones
}

struct Parser {
    state: ParseState,
    open: ScopeStack,
}

impl Parser {
    fn new(syntax: &SyntaxReference) -> Self {
        Self {
            state: ParseState::new(syntax),
            open: ScopeStack::new(),
        }
    }

    /// The next line in parts, which together are the whole of it.
    fn tones(&mut self, line: &str) -> Option<Vec<(Range<usize>, Tone)>> {
        if line.len() > LONGEST {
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
            tones.push((start..end, self.tone()));
            self.open.apply(&change).ok()?;
            start = end;
        }
        tones.push((start..line.len(), self.tone()));
        Some(tones)
    }

    fn tone(&self) -> Tone {
        let is_open = |wanted: Scope| {
            self.open
                .as_slice()
                .iter()
                .any(|scope| wanted.is_prefix_of(*scope))
        };
        TONES
            .iter()
            .find(|(wanted, _)| is_open(*wanted))
            .map_or(Tone::Text, |(_, tone)| *tone)
    }
}
