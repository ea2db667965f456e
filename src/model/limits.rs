//! The documented size limits, and the checks that enforce them.
//!
//! In each function, `what` names the thing being checked for the message, as in "the answer".

use serde::Serialize;
use serde_json::Value;

use super::{Code, Refusal, Result};

pub const VALUE_BYTES: usize = 4 << 20;
pub const VALUE_DEPTH: usize = 64;
pub const ARTIFACT_BYTES: u64 = 256 << 20;
pub const RUN_STEPS: u64 = 100_000;
pub const COMMENT_BYTES: usize = 64 << 10;
/// How much of a step's log goes into the record of a failure or of an ambiguous effect.
pub const FAILURE_LOG_BYTES: usize = 4 << 10;
/// How much of each step's log comes with the trace. The rest is at its `log_ref`.
pub const TRACE_LOG_BYTES: usize = 16 << 10;
/// A page of runs, trace entries or audit lines ends once it holds this much.
pub const PAGE_BYTES: usize = 2 << 20;

pub fn too_large(what: &str, limit: &str) -> Refusal {
    let hint = "Make it smaller. Bulky content belongs in a file, shown as an artifact.";
    Refusal::new(
        Code::TooLarge,
        format!("{what} is past the limit of {limit}"),
        hint,
    )
}

pub fn check_value(what: &str, value: &Value) -> Result<()> {
    if deeper_than(value, VALUE_DEPTH) {
        return Err(too_large(what, "64 levels of nesting"));
    }
    if json_bytes(value) > VALUE_BYTES {
        return Err(too_large(what, "4 MiB"));
    }
    Ok(())
}

/// The length of `value` as JSON. It stops counting once that is past the limit for a value.
pub fn json_bytes(value: &impl Serialize) -> usize {
    let mut counter = ByteCounter { count: 0 };
    // It fails only to stop early.
    let _ = serde_json::to_writer(&mut counter, value);
    counter.count
}

pub fn check_comment(comment: Option<&str>) -> Result<()> {
    match comment {
        Some(text) if text.len() > COMMENT_BYTES => Err(too_large("the comment", "64 KiB")),
        _ => Ok(()),
    }
}

/// Parses JSON text within the limits. Text that is not JSON is refused with `code`.
pub fn parse_value(what: &str, text: &str, code: Code) -> Result<Value> {
    if text.len() > VALUE_BYTES {
        return Err(too_large(what, "4 MiB"));
    }
    let text = text.trim_start_matches('\u{feff}');
    let value = serde_json::from_str(text).map_err(|error| {
        // serde_json has no error kind for this, so only its message tells.
        if error.to_string().starts_with("recursion limit") {
            return too_large(what, "64 levels of nesting");
        }
        let hint =
            r#"Write JSON, such as {"name": "value"}; plain text needs its quotes: '"yes"'."#;
        Refusal::new(code, format!("{what} is not JSON: {error}"), hint)
    })?;
    check_value(what, &value)?;
    Ok(value)
}

fn deeper_than(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth == 0 || items.iter().any(|item| deeper_than(item, depth - 1)),
        Value::Object(map) => depth == 0 || map.values().any(|item| deeper_than(item, depth - 1)),
        _ => false,
    }
}

/// Measures JSON without keeping it, and fails as soon as it is too long.
struct ByteCounter {
    count: usize,
}

impl std::io::Write for ByteCounter {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.count += bytes.len();
        if self.count > VALUE_BYTES {
            return Err(std::io::ErrorKind::FileTooLarge.into());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
