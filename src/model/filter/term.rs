//! Parses the terms of a filter.

crate::model::words! {
    /// The name before the colon in `field:value`.
    Field {
        Kind = "kind",
        Workflow = "workflow",
        Source = "source",
        Status = "status",
        By = "by",
        Assistant = "assistant",
        Correlation = "correlation",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub condition: Condition,
    /// It was written with `!` in front.
    pub negated: bool,
}

/// Any text in it has been through [`fold_case`].
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    Word(String),
    Field(Field, String),
    Mine,
    Overdue,
}

impl Term {
    /// Parses one of the pieces from [`split`]. Returns `None` if there is nothing in it.
    pub fn parse(piece: &str) -> Option<Self> {
        let negated = piece.starts_with('!');
        let piece = piece.strip_prefix('!').unwrap_or(piece);
        let folded: String = fold_case(piece).collect();
        let condition = match folded.as_str() {
            "" => return None,
            "mine" => Condition::Mine,
            "overdue" => Condition::Overdue,
            other => parse_field(other).unwrap_or_else(|| Condition::Word(unquote(other))),
        };
        Some(Self { condition, negated })
    }
}

/// `None` unless the text starts with a known field and a colon.
fn parse_field(text: &str) -> Option<Condition> {
    let (name, value) = text.split_once(':')?;
    // `correlation_id:` works too, since that is the field's name in JSON.
    let field = name.trim_end_matches("_id").parse().ok()?;
    Some(Condition::Field(field, unquote(value)))
}

/// Splits a filter at white space, except inside double quotes.
pub fn split(text: &str) -> impl Iterator<Item = &str> {
    let mut in_quotes = false;
    text.split(move |c: char| {
        if c == '"' {
            in_quotes = !in_quotes;
        }
        c.is_whitespace() && !in_quotes
    })
}

/// Removes double quotes. Between quotes, `""` stands for one quote.
fn unquote(text: &str) -> String {
    let mut unquoted = String::new();
    let mut in_quotes = false;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        if c != '"' {
            unquoted.push(c);
        } else if in_quotes && chars.next_if_eq(&'"').is_some() {
            unquoted.push('"');
        } else {
            in_quotes = !in_quotes;
        }
    }
    unquoted
}

/// Lower-cases text for comparison, and turns control characters into spaces.
///
/// Unlike `str::to_lowercase` it ignores a character's neighbours, so a substring of some text is
/// still a substring once both are folded.
pub fn fold_case(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_lowercase).map(|c| match c {
        'ς' => 'σ',
        _ if c.is_ascii_control() => ' ',
        _ => c,
    })
}
