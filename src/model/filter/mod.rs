//! The filter language: words, `field:value`, `mine`, `overdue`, and `!` to negate any of them.
//!
//! A gate or run matches if it meets every term. A source may first narrow its search with
//! [`Filter::required_substrings`], [`Filter::required_status`] and the like. They never rule out a
//! match, but they may let through more, so the source must still call [`Filter::matches_run`].

mod candidate;
mod search_text;
mod term;
#[cfg(test)]
mod tests;

use self::candidate::{Candidate, has_prefix};
use self::term::{Condition, Field, Term};
use super::{GateRow, Reason, Run, RunStatus, Time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    text: String,
    terms: Vec<Term>,
    required_substrings: Vec<String>,
    excluded_substrings: Vec<String>,
}

impl Filter {
    /// Double quotes keep spaces inside one term, and within them `""` is a quote.
    pub fn parse(text: &str) -> Self {
        let mut filter = Self {
            text: text.into(),
            ..Self::default()
        };
        for term in term::split(text).filter_map(Term::parse) {
            let substring = search_text::substring_for(&term.condition);
            if term.negated {
                filter.excluded_substrings.extend(substring);
            } else {
                filter.required_substrings.extend(substring);
            }
            filter.terms.push(term);
        }
        filter
    }

    /// Quotes any text, so that it can be used as the value of one term.
    pub fn quote(text: &str) -> String {
        format!("\"{}\"", text.replace('"', "\"\""))
    }

    /// The text it was parsed from.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Its text without the `source:` terms. A server is sent this, since it does not know what
    /// name each user has given it.
    pub fn text_without_source(&self) -> String {
        let is_source_term = |piece: &str| {
            let condition = Term::parse(piece).map(|term| term.condition);
            matches!(condition, Some(Condition::Field(Field::Source, _)))
        };
        let pieces = term::split(&self.text).filter(|piece| !is_source_term(piece));
        pieces.collect::<Vec<_>>().join(" ")
    }

    /// Whether what it matches can change merely because time passes.
    pub fn depends_on_time(&self) -> bool {
        let mut terms = self.terms.iter();
        terms.any(|term| term.condition == Condition::Overdue)
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// Substrings that every matching run has in its [`Run::search_text`], for an index to look up.
    pub fn required_substrings(&self) -> impl Iterator<Item = &str> {
        self.required_substrings.iter().map(String::as_str)
    }

    /// Substrings that no matching run has in its [`Run::search_text`].
    pub fn excluded_substrings(&self) -> impl Iterator<Item = &str> {
        self.excluded_substrings.iter().map(String::as_str)
    }

    /// The status that every matching run has, if the filter allows only one.
    pub fn required_status(&self) -> Option<RunStatus> {
        self.required_conditions()
            .find_map(|condition| match condition {
                // These look at a run's gate, and only a waiting run has one.
                Condition::Mine | Condition::Overdue | Condition::Field(Field::Kind, _) => {
                    Some(RunStatus::Waiting)
                }
                Condition::Field(Field::Status, prefix) => only_status_with_prefix(prefix),
                _ => None,
            })
    }

    /// True if only a run that needs attention can match, as with `status:blocked`.
    pub fn requires_attention(&self) -> bool {
        self.required_conditions().any(|condition| match condition {
            Condition::Field(Field::Status, prefix) => {
                words_with_prefix(RunStatus::WORDS, prefix).is_empty()
            }
            _ => false,
        })
    }

    /// False if nothing from this source can match.
    pub fn admits_source(&self, source: &str) -> bool {
        self.terms.iter().all(|term| match &term.condition {
            Condition::Field(Field::Source, prefix) => has_prefix(source, prefix) != term.negated,
            _ => true,
        })
    }

    /// `words` is the row's [`GateRow::search_text`]. It is passed in so that the caller can cache
    /// it.
    pub fn matches_gate(&self, source: &str, row: &GateRow, words: &str, now: Time) -> bool {
        let candidate = Candidate {
            search_text: words,
            source,
            workflow: &row.workflow,
            status: RunStatus::Waiting,
            attention: row.attention,
            started_by: &row.started_by,
            assistant: row.assistant.as_deref(),
            correlation_id: row.correlation_id.as_deref(),
            gate: Some(row),
        };
        self.matches(&candidate, now)
    }

    /// `words` is the run's [`Run::search_text`].
    pub fn matches_run(&self, run: &Run, words: &str, now: Time) -> bool {
        let row = match &run.gate {
            Some(gate) if run.status == RunStatus::Waiting => Some(gate.row()),
            _ => None,
        };
        let candidate = Candidate {
            search_text: words,
            source: &run.source,
            workflow: &run.workflow,
            status: run.status,
            attention: run.attention.as_ref().map(|attention| attention.reason),
            started_by: &run.started_by,
            assistant: run.assistant.as_deref(),
            correlation_id: run.correlation_id.as_deref(),
            gate: row.as_ref(),
        };
        self.matches(&candidate, now)
    }

    fn matches(&self, candidate: &Candidate, now: Time) -> bool {
        self.terms
            .iter()
            .all(|term| candidate.meets(&term.condition, now) != term.negated)
    }

    fn required_conditions(&self) -> impl Iterator<Item = &Condition> {
        self.terms
            .iter()
            .filter(|term| !term.negated)
            .map(|term| &term.condition)
    }
}

/// `None` if the prefix fits several statuses, or could also mean a reason for attention.
fn only_status_with_prefix(prefix: &str) -> Option<RunStatus> {
    let statuses = words_with_prefix(RunStatus::WORDS, prefix);
    let reasons = words_with_prefix(Reason::WORDS, prefix);
    match statuses.as_slice() {
        [only] if reasons.is_empty() => only.parse().ok(),
        _ => None,
    }
}

fn words_with_prefix<'a>(words: &[&'a str], prefix: &str) -> Vec<&'a str> {
    let matching = words.iter().filter(|word| word.starts_with(prefix));
    matching.copied().collect()
}
