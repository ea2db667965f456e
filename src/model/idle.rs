//! What a Temporal run takes while it has nothing to do. It may be waiting for a person, or only sleeping.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::words! {
    HandlerKind { Signal = "signal", Update = "update", Query = "query" }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Idle {
    /// What its workflow declares. Temporal does not say which arguments each takes.
    pub handlers: Vec<Handler>,
    /// Changes whenever the run moves.
    pub revision: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Handler {
    pub kind: HandlerKind,
    pub name: String,
    pub description: Option<String>,
}

impl Handler {
    /// `signal review`.
    pub fn label(&self) -> String {
        format!("{} {}", self.kind, self.name)
    }

    /// Its label, with its description if it has one.
    pub fn describe(&self) -> String {
        match &self.description {
            Some(description) => format!("{}: {description}", self.label()),
            None => self.label(),
        }
    }
}
