//! Temporal, against a fake that plays back recorded replies and against the real server.
//!
//! The traps of its API, each of which has a test named after it:
//! 1. Shorthand payloads lose data.
//! 2. A refused answer is HTTP 200.
//! 3. With no worker, an answer is in doubt.
//! 4. An accepted update id replays its first result.
//! 5. After an outage, a late answer can beat the timer.
//! 6. A voter's name is only a claim.
//! 7. A workflow id with a `/` is listed, but cannot be addressed.
//! 8. Terminating a run leaves its gates in the memo.
//! 9. Cancelling is only a request, and succeeds on a closed run too.
//! 10. An oversized memo stalls the run.
//! 11. A dead worker stays in its task queue's list.
//! 12. Lists lag behind writes.
//! 13. Workflow ids can be used again, and history ends with retention.
//! 14. Transcript signals can arrive twice.
//! 15. Encrypted payloads are opaque.

mod deciding;
mod fake;
#[cfg(feature = "temporal-sdk")]
mod grpc;
mod limits;
mod ordinary;
mod reading;
mod real;
mod server;
#[cfg(feature = "temporal-sdk")]
mod workers;

use serde_json::Value;

use crate::support::Project;

fn project(url: &str, options: &str) -> Project {
    Project::new().with_flags(&["--source", &format!("temporal={url}{options}")])
}

fn gates_of(project: &Project, run: &str) -> Vec<Value> {
    project
        .json(&["gates"])
        .as_array()
        .unwrap()
        .iter()
        .filter(|gate| gate["run_id"] == run)
        .cloned()
        .collect()
}

fn texts(transcript: &Value) -> Vec<&str> {
    transcript
        .as_array()
        .unwrap()
        .iter()
        .map(|chunk| crate::support::text(&chunk["text"]))
        .collect()
}

/// What the sample worker's agent step says: it fails once, after its first line.
const DRAFT: [&str; 4] = [
    "Reading change 1 of 2",
    "draft started again, as attempt 2.",
    "Reading change 1 of 2",
    "Reading change 2 of 2",
];
