mod hook;
pub mod net;
mod project;
pub mod terminal;

use std::time::{Duration, Instant};

pub use project::{Background, Project, Ran};
use serde_json::Value;
pub use terminal::Terminal;

/// Only a hung test gets this far.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Waits for a condition, and returns what it found.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("expected text, found {value}"))
}

#[track_caller]
pub fn run_id(run: &Value) -> &str {
    text(&run["run_id"])
}

/// Of a gate, or of the gate that a run waits at.
#[track_caller]
pub fn gate_id(of: &Value) -> &str {
    text(&of.get("gate").unwrap_or(of)["gate_id"])
}
