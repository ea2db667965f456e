//! The one error type: what was refused, why, and what to try.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

super::words! {
    Code {
        NotFound = "NOT_FOUND",
        StaleGate = "STALE_GATE",
        InvalidAnswer = "INVALID_ANSWER",
        NotAllowed = "NOT_ALLOWED",
        AlreadyVoted = "ALREADY_VOTED",
        Blocked = "BLOCKED",
        AmbiguousEffect = "AMBIGUOUS_EFFECT",
        InvalidWorkflow = "INVALID_WORKFLOW",
        InvalidParams = "INVALID_PARAMS",
        TooLarge = "TOO_LARGE",
        NotOffered = "NOT_OFFERED",
        Unreachable = "UNREACHABLE",
        /// The request left and no verdict came back. It may have been applied.
        Unconfirmed = "UNCONFIRMED",
        InvalidConfig = "INVALID_CONFIG",
        StoreError = "STORE_ERROR",
        IoError = "IO_ERROR",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    pub code: Code,
    pub message: String,
    pub hint: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}

/// One fault in a file or a value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// A JSON Pointer to the field at fault.
    pub field: String,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<u64>,
    /// The fault is that something is past a limit. It decides the code of the refusal.
    #[serde(skip)]
    pub is_too_large: bool,
}

impl Problem {
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            message: message.into(),
            line: None,
            column: None,
            is_too_large: false,
        }
    }

    /// As `FILE:LINE:COLUMN: MESSAGE`.
    pub fn with_position(&self, file: impl std::fmt::Display) -> String {
        let line = self.line.unwrap_or(1);
        let column = self.column.unwrap_or(1);
        format!("{file}:{line}:{column}: {}", self.message)
    }

    /// `refusal` comes from [`limits::too_large`](super::limits::too_large).
    pub fn too_large(field: impl Into<String>, refusal: Refusal) -> Self {
        Self {
            is_too_large: true,
            ..Self::new(field, refusal.message)
        }
    }
}

impl Refusal {
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            hint: hint.into(),
            problems: Vec::new(),
        }
    }

    pub fn with_problems(self, problems: Vec<Problem>) -> Self {
        Self { problems, ..self }
    }

    pub fn no_run(id: impl std::fmt::Display) -> Self {
        Self::new(
            Code::NotFound,
            format!("there is no run `{id}`"),
            "List runs with `holdpoint runs`.",
        )
    }

    pub fn no_gate(id: impl std::fmt::Display) -> Self {
        let hint = "List waiting gates with `holdpoint gates`.";
        Self::new(Code::NotFound, format!("there is no gate `{id}`"), hint)
    }

    pub fn no_artifact(reference: &str) -> Self {
        let message = format!("there is no artifact `{reference}`");
        Self::new(
            Code::NotFound,
            message,
            "`holdpoint gate GATE` lists a gate's artifacts.",
        )
    }

    pub fn no_rule(id: &str) -> Self {
        let hint = "It may have expired. List them with `holdpoint rules list`.";
        Self::new(Code::NotFound, format!("there is no rule `{id}`"), hint)
    }

    pub fn stale_gate(message: impl Into<String>, run: impl std::fmt::Display) -> Self {
        let hint =
            format!("Nothing was recorded. See where the run is with `holdpoint show {run}`.");
        Self::new(Code::StaleGate, message, hint)
    }

    pub fn read_only() -> Self {
        Self::new(
            Code::NotAllowed,
            "holdpoint is read-only",
            "Leave out --read-only to make changes.",
        )
    }

    /// For an action that the run, in its present state, does not allow.
    pub fn only_on_temporal() -> Self {
        Self::not_offered("only a run on Temporal takes signals and updates")
    }

    pub fn not_offered(why: impl Into<String>) -> Self {
        Self::new(
            Code::NotOffered,
            why,
            "`holdpoint show RUN` lists what a run offers.",
        )
    }

    /// The message is "cannot {doing}: {error}", so `doing` is a phrase such as "read plan.txt".
    pub fn io(doing: impl std::fmt::Display, error: &std::io::Error) -> Self {
        use std::io::ErrorKind::{InvalidData, NotFound, StorageFull};
        let (code, hint) = match error.kind() {
            NotFound => (Code::NotFound, "Check the path."),
            InvalidData => (Code::IoError, "Save the file as UTF-8."),
            StorageFull => (Code::IoError, "Free some disk space and try again."),
            _ => (
                Code::IoError,
                "Check the path and its permissions, then try again.",
            ),
        };
        Self::new(code, format!("cannot {doing}: {error}"), hint)
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}
