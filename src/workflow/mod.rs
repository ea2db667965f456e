//! From a YAML file to a checked definition.
//!
//! `check` reads a file, `parse` turns its text into the types of `definition`, and `template`
//! expands `{{ }}` while a run moves. To add a step key, start in `parse/step_keys.rs`.

mod check;
mod definition;
mod parse;
mod project;
mod schedule;
pub mod template;
mod trigger;

pub use check::{check, load};
pub use definition::{Command, GateStep, Program, Step, StepKind, Target, Workflow};
pub use parse::{Header, Report};
pub use project::{PROJECT_FILE, Project};
pub use template::Scope;
pub use trigger::{DeclaredTrigger, EventType, TriggerKind, normalize_event_name};
