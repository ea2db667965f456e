//! The names that `next`, `on_failure` and the like may lead to: step ids, and ways to end a run.

use std::collections::BTreeMap;

use super::field::Field;
use super::reader::Reader;
use crate::model::{RunStatus, text};
use crate::workflow::definition::Target;

const ENDINGS: [RunStatus; 3] = [RunStatus::Completed, RunStatus::Rejected, RunStatus::Failed];

pub struct Targets {
    by_name: BTreeMap<String, Target>,
}

impl Targets {
    /// Starts with only the endings.
    pub fn new() -> Self {
        let endings = ENDINGS.map(|status| (status.word().to_owned(), Target::End(status)));
        Self {
            by_name: endings.into(),
        }
    }

    /// Reads the id of the step at `index`. If the id is valid, it becomes a target.
    pub fn declare_step(&mut self, reader: &mut Reader, step: &Field, index: usize) -> String {
        let field = step.get("id");
        let id = reader.text(&field).unwrap_or_default();
        if let Some(message) = self.id_error(&id) {
            reader.error_at_value(&field, message);
        } else {
            self.by_name.insert(id.clone(), Target::Step(index));
        }
        id
    }

    /// Reads a field that names a target. Declare every step first.
    pub fn read(&self, reader: &mut Reader, field: &Field) -> Option<Target> {
        reader.parse_with(field, |name| {
            self.by_name.get(name).copied().ok_or_else(|| {
                let known: Vec<_> = self.by_name.keys().collect();
                format!("there is no step `{name}`; {}", text::suggest(name, &known))
            })
        })
    }

    fn id_error(&self, id: &str) -> Option<String> {
        if id.is_empty() {
            return Some("this step needs an `id`".into());
        }
        if !id.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) {
            return Some(format!(
                "step id `{id}` may hold only letters, digits, _ and -"
            ));
        }
        Some(match self.by_name.get(id)? {
            Target::End(_) => format!("`{id}` ends a run, so it cannot be a step id"),
            Target::Step(_) => format!("two steps have the id `{id}`; rename one"),
        })
    }
}
