//! The filter language: words, `field:value`, `mine`, `overdue`, and `!` to negate any of them.

use serde_json::Value;

use super::{GateRow, Run, RunStatus, Time, text};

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
    /// Double quotes keep spaces inside one term.
    pub fn parse(text: &str) -> Self {
        let mut quoted = false;
        let pieces = text.split(|c: char| {
            quoted ^= c == '"';
            c.is_whitespace() && !quoted
        });
        let terms = pieces.filter_map(|piece| {
            let (piece, wanted) = piece.strip_prefix('!').map_or((piece, true), |rest| (rest, false));
            let lower = piece.to_lowercase();
            let field = lower
                .split_once(':')
                .and_then(|(name, value)| Some((name.trim_end_matches("_id").parse().ok()?, value.replace('"', ""))));
            let term = match (field, lower.as_str()) {
                (Some((field, value)), _) => Term::Field(field, value),
                (None, "") => return None,
                (None, "mine") => Term::Mine,
                (None, "overdue") => Term::Overdue,
                (None, word) => Term::Word(word.replace('"', "")),
            };
            Some((term, wanted))
        });
        Self { terms: terms.collect(), text: text.into() }
    }

    /// The text it was parsed from.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// Lower-case text that every matching run has in its [`Run::words`], for an index to look up.
    pub fn needles(&self) -> impl Iterator<Item = &str> {
        self.wanted().filter_map(|term| match term {
            Term::Word(text)
            | Term::Field(Field::Workflow | Field::By | Field::Assistant | Field::Correlation, text) => {
                Some(text.as_str())
            }
            _ => None,
        })
    }

    /// The only status that a matching run can have, if the filter settles that.
    pub fn status(&self) -> Option<RunStatus> {
        self.wanted().find_map(|term| match term {
            Term::Mine | Term::Overdue | Term::Field(Field::Kind, _) => Some(RunStatus::Waiting),
            Term::Field(Field::Status, text) if !text.is_empty() => {
                let word = RunStatus::WORDS.iter().filter(|word| word.starts_with(text)).collect::<Vec<_>>();
                match word.as_slice() {
                    // Only a waiting run has a reason for attention, and no other word matches any run.
                    [] => Some(RunStatus::Waiting),
                    [word] if text.len() > 1 => word.parse().ok(),
                    _ => None,
                }
            }
            _ => None,
        })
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
        let row = run.gate.as_ref().map(|gate| gate.row());
        let subject = Subject {
            words,
            source: &run.source,
            workflow: &run.workflow,
            status: [run.status.word(), run.attention.as_ref().map_or("", |attention| attention.reason.word())],
            by: &run.started_by,
            assistant: run.assistant.as_deref(),
            correlation: run.correlation_id.as_deref(),
            gate: row.as_ref(),
        };
        self.matches(&subject, now)
    }

    fn wanted(&self) -> impl Iterator<Item = &Term> {
        self.terms.iter().filter(|(_, wanted)| *wanted).map(|(term, _)| term)
    }

    fn matches(&self, subject: &Subject, now: Time) -> bool {
        self.terms.iter().all(|(term, wanted)| {
            let holds = match term {
                Term::Word(word) => subject.words.contains(word),
                Term::Mine => subject.gate.is_some_and(|gate| gate.mine),
                Term::Overdue => subject.gate.and_then(|gate| gate.due.as_ref()).is_some_and(|due| due.at <= now),
                Term::Field(field, text) => match field {
                    Field::Kind => subject.gate.is_some_and(|gate| starts(gate.kind.word(), text)),
                    Field::Workflow => starts(subject.workflow, text),
                    Field::Source => starts(subject.source, text),
                    Field::Status => subject.status.iter().any(|status| starts(status, text)),
                    Field::By => starts(subject.by, text),
                    Field::Assistant => subject.assistant.is_some_and(|name| starts(name, text)),
                    // Whole, or T-1 would also find T-10.
                    Field::Correlation => {
                        subject.correlation.is_some_and(|id| text.is_empty() || id.to_lowercase() == *text)
                    }
                },
            };
            holds == *wanted
        })
    }
}

fn starts(value: &str, lower_prefix: &str) -> bool {
    let mut value = value.chars().flat_map(char::to_lowercase);
    lower_prefix.chars().all(|c| value.next() == Some(c))
}

impl GateRow {
    /// The lower-case text that plain words are looked for in.
    pub fn words(&self) -> String {
        let optional = [&self.assistant, &self.correlation_id].map(|text| text.as_deref().unwrap_or(""));
        let fixed = [&self.title, &self.workflow, &self.started_by, &self.gate_id.0, &self.run_id.0];
        [&fixed.map(String::as_str)[..], &optional, &[self.kind.word()]].concat().join("\n").to_lowercase()
    }
}

impl Run {
    /// The lower-case text that plain words are looked for in.
    pub fn words(&self) -> String {
        let mut params = String::new();
        gather(&self.params, &mut params);
        let optional = [&self.assistant, &self.correlation_id].map(|text| text.as_deref().unwrap_or(""));
        let fixed = [&self.title, &self.workflow, &self.started_by, &self.run_id.0, &params];
        [&fixed.map(String::as_str)[..], &optional].concat().join("\n").to_lowercase()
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
