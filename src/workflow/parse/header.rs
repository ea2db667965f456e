//! Reads only a workflow's name and triggers.

use super::field::Field;
use super::reader::Reader;
use super::{triggers, yaml};
use crate::model::Problem;
use crate::workflow::trigger::DeclaredTrigger;

/// A YAML file counts as a workflow if it has one of these at its top level.
const WORKFLOW_KEYS: [&str; 2] = ["steps", "triggers"];

/// Enough of a file to find a workflow by name and match its triggers.
///
/// The steps are left unchecked on purpose. An event still matches a workflow whose steps are
/// broken, so its delivery fails where someone will see it, and the event is not lost.
#[derive(Debug)]
pub struct Header {
    pub name: Option<String>,
    pub triggers: Result<Vec<DeclaredTrigger>, Problem>,
}

impl Header {
    /// Returns `None` for YAML that is not a workflow.
    pub fn parse(text: &str) -> Option<Self> {
        let (value, source_map) = match yaml::parse(text) {
            Ok(parsed) => parsed,
            Err(problem) if looks_like_workflow(text) => return Some(Self::unreadable(problem)),
            Err(_) => return None,
        };
        if !WORKFLOW_KEYS.iter().any(|key| value.get(key).is_some()) {
            return None;
        }
        let root = Field::root(&value);
        let mut reader = Reader::new(source_map);
        let name = reader.text(&root.get("name"));
        let declared = triggers::read(&mut reader, &root.get("triggers"));
        let triggers = match reader.errors.into_iter().next() {
            Some(first_error) => Err(first_error),
            None => Ok(declared),
        };
        Some(Self { name, triggers })
    }

    /// The header of a file that cannot be read or parsed.
    pub fn unreadable(problem: Problem) -> Self {
        Self {
            name: None,
            triggers: Err(problem),
        }
    }
}

/// A guess from the start of each line, for text that is not valid YAML.
fn looks_like_workflow(text: &str) -> bool {
    text.trim_start_matches('\u{feff}')
        .lines()
        .filter_map(|line| line.split_once(':'))
        .any(|(key, _)| WORKFLOW_KEYS.contains(&key))
}
