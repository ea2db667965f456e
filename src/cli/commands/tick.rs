//! `holdpoint tick`.

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::model::{Result, Run, RunId, Ticked, text};
use crate::source::{Source, wait_until};

pub async fn run(context: &Context) -> Result<Exit> {
    context.check_writable()?;
    let mut total = Ticked::default();
    for source in context.sources()?.0 {
        let ticked = source.tick().await?;
        if !context.flags.detach {
            wait_for_all(source.as_ref(), &ticked.moved).await;
        }
        total.moved.extend(ticked.moved);
        total.skipped.extend(ticked.skipped);
    }
    if context.flags.json {
        output::json(&total);
    } else {
        print(&total);
    }
    Ok(Exit::Done)
}

/// Waits for each run to stop. It gives up, with a warning, at the first that it cannot follow.
async fn wait_for_all(source: &dyn Source, runs: &[RunId]) {
    for id in runs {
        if let Err(refusal) = wait_for(source, id).await {
            output::note(&format!(
                "warning: run {id} could not be followed: {refusal}"
            ));
            return;
        }
    }
}

async fn wait_for(source: &dyn Source, id: &RunId) -> Result<Run> {
    let run = source.run(id).await?;
    wait_until(source, run, Run::stopped).await
}

fn print(ticked: &Ticked) {
    let moved = text::count(ticked.moved.len(), "run");
    output::line(&format!("Moved {moved}, skipped {}.", ticked.skipped.len()));
    for skipped in &ticked.skipped {
        let reason = text::one_line(&skipped.reason);
        output::line(&format!("{}  {reason}", skipped.run_id));
    }
}
