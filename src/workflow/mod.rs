//! From a YAML file to a checked definition, and the pure rules for moving through one.

mod check;
mod definition;
mod flow;
mod names;
mod policy;
mod project;
mod reader;
mod shell;
mod steps;
mod template;
pub mod triggers;
mod yaml;

pub use check::{Report, check, load};
pub use definition::{Command, GateStep, Program, Step, StepKind, Target, Workflow};
pub use flow::Outcome;
pub use project::{PROJECT_FILE, Project};
pub use template::Scope;
