//! `holdpoint open`, which a notification names as the way to its gate.

use super::console;
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::console::Opening;
use crate::model::{Code, GateStatus, Result};
use crate::source::Sources;

pub async fn run(context: &Context, id: &str) -> Result<Exit> {
    let opening = find(&context.sources()?, id).await.map_err(|mut refusal| {
        if refusal.code == Code::NotFound && context.flags.sources.is_empty() {
            refusal.hint += " If it is on a server, add that with `holdpoint sources add`.";
        }
        refusal
    })?;
    console::run(context, Some(opening)).await
}

async fn find(sources: &Sources, id: &str) -> Result<Opening> {
    let (source, gate) = match sources.find_gate(id).await {
        Ok(found) => found,
        Err(no_gate) => {
            let (_, run) = sources.find_run(id).await.map_err(|_| no_gate)?;
            return Ok(Opening::Run { run, why: None });
        }
    };
    let gate = source.gate(&gate).await?;
    if gate.status == GateStatus::Pending {
        return Ok(Opening::Gate(gate.gate_id));
    }
    let why = Some(format!(
        "That gate {}. This is its run.",
        gate.describe_status()
    ));
    Ok(Opening::Run {
        run: gate.run_id,
        why,
    })
}
