//! From a YAML file to a checked definition.
//!
//! `check` reads a file, `parse` turns its text into the types of `definition`, and `template`
//! expands `{{ }}` while a run moves. To add a step key, start in `parse/step_keys.rs`.

mod calls;
mod check;
mod definition;
mod environment;
mod map;
mod parse;
mod project;
mod schedule;
pub mod template;
mod trigger;

pub use calls::split_id;
pub use check::{check, load};
#[cfg(test)]
pub use definition::Tries;
pub use definition::{Callee, Command, GateStep, Program, Step, StepKind, Target, Workflow};
pub use environment::{Kept, MASK, SecretSource};
pub use parse::{Header, Report};
pub use project::{PROJECT_FILE, Project};
pub use template::Scope;
pub use trigger::{DeclaredTrigger, EventType, TriggerKind, normalize_event_name};
#[cfg(feature = "temporal-sdk")]
pub use {environment::BASIC_VARIABLES, schedule::Schedule};

/// The JSON Schema of a workflow file, for editors.
pub const SCHEMA: &str = include_str!("schema.json");
