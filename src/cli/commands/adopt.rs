//! `holdpoint adopt`: `retry` for every run that a move or a copy of the project has held.

use serde_json::json;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::model::{Action, Result, text};

pub fn run(context: &Context) -> Result<Exit> {
    context.check_writable()?;
    context.check_local_only("adopt")?;
    let engine = &context.local.engine;
    let mut adopted = Vec::new();
    let mut failures = Vec::new();
    for run in engine.moved_runs()? {
        let retry = Action::Retry {
            run: run.clone(),
            comment: None,
        };
        match engine.act(&context.who, retry) {
            Ok(run) => adopted.push(run),
            Err(mut refusal) => {
                refusal.message = format!("run {run}: {refusal}");
                failures.push(refusal);
            }
        }
    }
    if context.flags.json {
        output::json(&json!({"adopted": adopted}));
    } else if adopted.is_empty() && failures.is_empty() {
        output::line("No run is held because of a move or a copy.");
    } else {
        let runs = text::count(adopted.len(), "run");
        let project = engine.store.project().display();
        output::line(&format!("Took {runs} to {project}."));
    }
    Ok(Exit::after_reporting(&failures))
}
