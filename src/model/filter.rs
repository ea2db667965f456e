//! The filter language: words, `field:value`, `mine`, `overdue`, and `!` to negate any of them.

use serde_json::Value;

use super::{GateRow, Reason, Run, RunStatus, Time, text};

super::words! {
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

/// How much of a run's params is searchable.
const PARAM_BYTES: usize = 240;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    text: String,
    /// Each term, and whether it must hold or must not.
    terms: Vec<(Term, bool)>,
    /// For the terms that a run's words settle: the text that is there exactly when the term holds.
    clues: Vec<(String, bool)>,
}

#[derive(Clone, Debug, PartialEq)]
enum Term {
    Word(String),
    Field(Field, String),
    Mine,
    Overdue,
}

/// What a gate and a run have in common, as far as a filter can tell.
struct Subject<'a> {
    words: &'a str,
    source: &'a str,
    workflow: &'a str,
    status: [&'a str; 2],
    by: &'a str,
    assistant: Option<&'a str>,
    correlation: Option<&'a str>,
    gate: Option<&'a GateRow>,
}

impl Filter {
    /// Double quotes keep spaces inside one term, and within them `""` is a quote.
    pub fn parse(text: &str) -> Self {
        let terms = pieces(text).filter_map(|piece| {
            let (piece, wanted) = piece
                .strip_prefix('!')
                .map_or((piece, true), |rest| (rest, false));
            let lower: String = fold(piece).collect();
            let field = lower.split_once(':').and_then(|(name, value)| {
                Some((name.trim_end_matches("_id").parse().ok()?, unquote(value)))
            });
            let term = match (field, lower.as_str()) {
                (Some((field, value)), _) => Term::Field(field, value),
                (None, "") => return None,
                (None, "mine") => Term::Mine,
                (None, "overdue") => Term::Overdue,
                (None, word) => Term::Word(unquote(word)),
            };
            Some((term, wanted))
        });
        let terms: Vec<_> = terms.collect();
        let clues = terms
            .iter()
            .filter_map(|(term, wanted)| Some((term.clue()?, *wanted)))
            .collect();
        Self {
            terms,
            clues,
            text: text.into(),
        }
    }

    /// `text` as the value of one term, whatever it holds.
    pub fn quote(text: &str) -> String {
        format!("\"{}\"", text.replace('"', "\"\""))
    }

    /// The text it was parsed from.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Its text without the `source:` terms, for a server, which does not know what its users call it.
    pub fn text_without_source(&self) -> String {
        let is_source = |piece: &&str| {
            matches!(
                Self::parse(piece).terms[..],
                [(Term::Field(Field::Source, _), _)]
            )
        };
        pieces(&self.text)
            .filter(|piece| !is_source(piece))
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// Text that every matching run has in its [`Run::words`], for an index to look up.
    pub fn needles(&self) -> impl Iterator<Item = &str> {
        self.clues
            .iter()
            .filter(|(_, wanted)| *wanted)
            .map(|(clue, _)| clue.as_str())
    }

    /// Text that no matching run has in its [`Run::words`].
    pub fn unwanted(&self) -> impl Iterator<Item = &str> {
        self.clues
            .iter()
            .filter(|(_, wanted)| !wanted)
            .map(|(clue, _)| clue.as_str())
    }

    /// The only status that a matching run can have, if the filter settles that.
    pub fn status(&self) -> Option<RunStatus> {
        self.wanted().find_map(|term| match term {
            Term::Mine | Term::Overdue | Term::Field(Field::Kind, _) => Some(RunStatus::Waiting),
            Term::Field(Field::Status, text) => {
                match (
                    &begun(RunStatus::WORDS, text)[..],
                    &begun(Reason::WORDS, text)[..],
                ) {
                    ([only], []) => only.parse().ok(),
                    _ => None,
                }
            }
            _ => None,
        })
    }

    /// Only a run that needs attention can match.
    pub fn attention(&self) -> bool {
        self.wanted()
            .any(|term| matches!(term, Term::Field(Field::Status, text) if begun(RunStatus::WORDS, text).is_empty()))
    }

    /// False if nothing from this source can match.
    pub fn admits_source(&self, source: &str) -> bool {
        self.terms.iter().all(|(term, wanted)| match term {
            Term::Field(Field::Source, text) => starts(source, text) == *wanted,
            _ => true,
        })
    }

    /// `words` is the row's [`GateRow::words`], which a caller with many rows keeps.
    pub fn matches_gate(&self, source: &str, row: &GateRow, words: &str, now: Time) -> bool {
        let subject = Subject {
            words,
            source,
            workflow: &row.workflow,
            status: ["waiting", row.attention.map_or("", |reason| reason.word())],
            by: &row.started_by,
            assistant: row.assistant.as_deref(),
            correlation: row.correlation_id.as_deref(),
            gate: Some(row),
        };
        self.matches(&subject, now)
    }

    /// `words` is the run's [`Run::words`].
    pub fn matches_run(&self, run: &Run, words: &str, now: Time) -> bool {
        let row = run
            .gate
            .as_ref()
            .filter(|_| run.status == RunStatus::Waiting)
            .map(|gate| gate.row());
        let subject = Subject {
            words,
            source: &run.source,
            workflow: &run.workflow,
            status: [
                run.status.word(),
                run.attention
                    .as_ref()
                    .map_or("", |attention| attention.reason.word()),
            ],
            by: &run.started_by,
            assistant: run.assistant.as_deref(),
            correlation: run.correlation_id.as_deref(),
            gate: row.as_ref(),
        };
        self.matches(&subject, now)
    }

    fn wanted(&self) -> impl Iterator<Item = &Term> {
        self.terms
            .iter()
            .filter(|(_, wanted)| *wanted)
            .map(|(term, _)| term)
    }

    fn matches(&self, subject: &Subject, now: Time) -> bool {
        self.terms.iter().all(|(term, wanted)| {
            let holds = match term {
                Term::Word(word) => subject.words.contains(word),
                Term::Mine => subject.gate.is_some_and(|gate| gate.mine),
                Term::Overdue => subject
                    .gate
                    .and_then(|gate| gate.due.as_ref())
                    .is_some_and(|due| due.at <= now),
                Term::Field(field, text) => match field {
                    Field::Kind => subject
                        .gate
                        .is_some_and(|gate| starts(gate.kind.word(), text)),
                    Field::Workflow => starts(subject.workflow, text),
                    Field::Source => starts(subject.source, text),
                    Field::Status => subject.status.iter().any(|status| starts(status, text)),
                    Field::By => starts(subject.by, text),
                    Field::Assistant => subject.assistant.is_some_and(|name| starts(name, text)),
                    // Whole, or T-1 would also find T-10.
                    Field::Correlation => subject
                        .correlation
                        .is_some_and(|id| text.is_empty() || fold(id).eq(text.chars())),
                },
            };
            holds == *wanted
        })
    }
}

impl Term {
    fn clue(&self) -> Option<String> {
        match self {
            Self::Word(word) => Some(word.clone()),
            Self::Field(Field::Correlation, id) if !id.is_empty() => {
                Some(format!("{}{id}\n", Field::Correlation.mark()?))
            }
            Self::Field(field, start) => Some(format!("{}{start}", field.mark()?)),
            Self::Mine | Self::Overdue => None,
        }
    }
}

impl Field {
    /// Stands before the field's value in a run's words. Nobody can type one, as [`fold`] lets none through.
    fn mark(self) -> Option<char> {
        match self {
            Self::Workflow => Some('\x01'),
            Self::By => Some('\x02'),
            Self::Assistant => Some('\x03'),
            Self::Correlation => Some('\x04'),
            Self::Kind | Self::Source | Self::Status => None,
        }
    }
}

/// Lower case, one character at a time, so that a part of a text folds to a part of the folded text.
fn fold(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_lowercase).map(|c| match c {
        'ς' => 'σ',
        _ if c.is_ascii_control() => ' ',
        _ => c,
    })
}

fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    text.split(move |c: char| {
        quoted ^= c == '"';
        c.is_whitespace() && !quoted
    })
}

fn unquote(text: &str) -> String {
    let pieces: Vec<_> = text.split('"').collect();
    let doubled = |n: usize| n > 0 && n.is_multiple_of(2) && n + 1 < pieces.len();
    pieces
        .iter()
        .enumerate()
        .map(|(n, piece)| {
            if piece.is_empty() && doubled(n) {
                "\""
            } else {
                piece
            }
        })
        .collect()
}

fn starts(value: &str, folded_prefix: &str) -> bool {
    let mut value = fold(value);
    folded_prefix.chars().all(|c| value.next() == Some(c))
}

fn begun<'a>(words: &[&'a str], prefix: &str) -> Vec<&'a str> {
    words
        .iter()
        .copied()
        .filter(|word| word.starts_with(prefix))
        .collect()
}

/// A line each. The blank line at the end makes every character the start of a trigram.
fn lines(plain: &[&str], fields: &[(Field, Option<&str>)]) -> String {
    let marked = fields
        .iter()
        .filter_map(|(field, text)| Some((field.mark(), (*text)?)));
    let mut words = String::with_capacity(128);
    for (mark, text) in plain.iter().map(|text| (None, *text)).chain(marked) {
        words.extend(mark.into_iter().chain(fold(text)).chain(['\n']));
    }
    words + "\n"
}

impl GateRow {
    /// The lower-case text that plain words are looked for in.
    pub fn words(&self) -> String {
        let [assistant, correlation] =
            [&self.assistant, &self.correlation_id].map(|text| text.as_deref().unwrap_or(""));
        let (gate, run, kind) = (&self.gate_id.0, &self.run_id.0, self.kind.word());
        lines(
            &[
                &self.title,
                &self.workflow,
                &self.started_by,
                gate,
                run,
                assistant,
                correlation,
                kind,
            ],
            &[],
        )
    }
}

impl Run {
    /// The lower-case text that plain words are looked for in. Stores keep it, so its layout is part of their format.
    pub fn words(&self) -> String {
        let mut params = String::new();
        gather(&self.params, &mut params);
        let fields = [
            (Field::Workflow, Some(self.workflow.as_str())),
            (Field::By, Some(self.started_by.as_str())),
            (Field::Assistant, self.assistant.as_deref()),
            (Field::Correlation, self.correlation_id.as_deref()),
        ];
        let mut free = vec![self.title.as_str(), &self.run_id.0, &params];
        free.extend(self.latest_title.as_deref());
        lines(&free, &fields)
    }
}

fn gather(value: &Value, out: &mut String) {
    match value {
        _ if out.len() >= PARAM_BYTES => {}
        Value::Array(items) => items.iter().for_each(|item| gather(item, out)),
        Value::Object(map) => map.values().for_each(|item| gather(item, out)),
        Value::Null => {}
        leaf => out.extend([text::head(&text::plain(leaf), PARAM_BYTES - out.len()), " "]),
    }
}

#[cfg(test)]
mod tests;
