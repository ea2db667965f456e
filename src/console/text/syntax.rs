//! Syntax colours, as tones, so that every theme has matching ones. Slow: never call this on the drawing loop.

use std::sync::LazyLock;

use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use super::Line;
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
    tones.into_iter().filter_map(|(scope, tone)| Some((Scope::new(scope).ok()?, tone))).collect()
});

/// Colours consecutive lines of the file called `name`, if its language is known.
pub fn file<S: AsRef<str>>(name: &str, first_line: &str, lines: impl Iterator<Item = S>) -> Option<Vec<Line>> {
    let base = name.rsplit('/').next().unwrap_or(name);
    let by_name = [base, base.rsplit('.').next().unwrap_or(base)]
        .into_iter()
        .find_map(|token| SYNTAXES.find_syntax_by_extension(token));
    Some(colour(by_name.or_else(|| SYNTAXES.find_syntax_by_first_line(first_line))?, lines))
}

/// Colours a Markdown code block.
pub fn snippet(language: &str, code: &str) -> Option<Vec<Line>> {
    let language =
        language.split([' ', ',']).next().filter(|word| !word.is_empty() && code.len() <= LARGEST_SNIPPET)?;
    Some(colour(SYNTAXES.find_syntax_by_token(language)?, code.lines()))
}

fn colour<S: AsRef<str>>(syntax: &SyntaxReference, lines: impl Iterator<Item = S>) -> Vec<Line> {
    let (mut state, mut open) = (ParseState::new(syntax), ScopeStack::new());
    let mut coloured = |text: &str| {
        let text = format!("{text}\n");
        let changes = state.parse_line(&text, &SYNTAXES).ok()?;
        let mut line = Line::default();
        for (piece, change) in ScopeRegionIterator::new(&changes, &text) {
            open.apply(change).ok()?;
            let tone = TONES.iter().find(|(wanted, _)| open.as_slice().iter().any(|scope| wanted.is_prefix_of(*scope)));
            line.push(piece.trim_end_matches('\n'), tone.map_or(Tone::Text, |(_, tone)| *tone));
        }
        Some(line)
    };
    let each = |text: S| {
        Some(text.as_ref())
            .filter(|text| text.len() <= LONGEST)
            .and_then(&mut coloured)
            .unwrap_or_else(|| Line::new(text, Tone::Text))
    };
    lines.map(each).collect()
}
