//! Tests one gate or run against one condition of a filter.

use super::term::{Condition, Field, fold_case};
use crate::model::{GateRow, Reason, RunStatus, Time};

/// The parts of a gate or a run that a filter looks at.
pub struct Candidate<'a> {
    pub search_text: &'a str,
    pub source: &'a str,
    pub workflow: &'a str,
    pub status: RunStatus,
    pub attention: Option<Reason>,
    pub started_by: &'a str,
    pub assistant: Option<&'a str>,
    pub correlation_id: Option<&'a str>,
    /// The gate itself, or the one that the run is waiting at.
    pub gate: Option<&'a GateRow>,
}

impl Candidate<'_> {
    pub fn meets(&self, condition: &Condition, now: Time) -> bool {
        match condition {
            Condition::Word(word) => self.search_text.contains(word),
            Condition::Field(field, value) => self.field_matches(*field, value),
            Condition::Mine => self.gate.is_some_and(|gate| gate.mine),
            Condition::Overdue => {
                let due = self.gate.and_then(|gate| gate.due.as_ref());
                due.is_some_and(|due| due.at <= now)
            }
        }
    }

    fn field_matches(&self, field: Field, wanted: &str) -> bool {
        let matches = |value: &str| has_prefix(value, wanted);
        match field {
            Field::Kind => self.gate.is_some_and(|gate| matches(gate.kind.word())),
            Field::Workflow => matches(self.workflow),
            Field::Source => matches(self.source),
            Field::Status => {
                let reason = self.attention.map(Reason::word);
                matches(self.status.word()) || reason.is_some_and(matches)
            }
            Field::By => matches(self.started_by),
            Field::Assistant => self.assistant.is_some_and(matches),
            // The whole id must match, or T-1 would also find T-10.
            Field::Correlation => self
                .correlation_id
                .is_some_and(|id| wanted.is_empty() || fold_case(id).eq(wanted.chars())),
        }
    }
}

/// Whether `value`, in any case, starts with `folded_prefix`.
pub fn has_prefix(value: &str, folded_prefix: &str) -> bool {
    let mut value = fold_case(value);
    folded_prefix.chars().all(|c| value.next() == Some(c))
}
