//! Turns the text of a workflow file into a definition, noting every problem on the way.
//!
//! `yaml` parses the text, and `reader` takes typed values out of the result. `document` reads the
//! top level of the file, and calls on one module for each part of it.

mod command;
mod document;
mod environment;
mod field;
mod gate;
mod header;
mod policy;
mod reader;
#[cfg(test)]
mod schema_tests;
mod shell;
mod source_map;
mod step_keys;
mod steps;
mod targets;
mod triggers;
mod variables;
mod yaml;
mod yaml_node;

pub use document::{Report, workflow};
pub use header::Header;
