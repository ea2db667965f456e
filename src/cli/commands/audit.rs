//! `holdpoint audit`.

use serde_json::Value;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::model::{Result, RunId};
use crate::source::Source;

#[derive(clap::Args)]
pub struct Args {
    /// Only this run's
    run: Option<String>,
    /// Also those of its earlier and later attempts
    #[arg(long, requires = "run")]
    chain: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let sources = context.sources_after_tick().await?;
    let Some(prefix) = args.run else {
        let source = context.destination()?;
        for_each_line(source.as_ref(), None, |line| output::json(&line)).await?;
        return Ok(Exit::Done);
    };

    let (source, id) = sources.find_run(&prefix).await?;
    let runs = if args.chain {
        let attempts = source.attempts(&id).await?;
        attempts
            .into_iter()
            .map(|attempt| attempt.run.run_id)
            .collect()
    } else {
        vec![id]
    };
    let mut lines = Vec::new();
    for run in &runs {
        for_each_line(source, Some(run), |line| lines.push(line)).await?;
    }
    lines.sort_by_key(seq);
    for line in &lines {
        output::json(line);
    }
    Ok(Exit::Done)
}

/// Reads the audit a page at a time, oldest first.
async fn for_each_line(
    source: &dyn Source,
    run: Option<&RunId>,
    mut visit: impl FnMut(Value),
) -> Result<()> {
    let mut next = Some(0);
    while let Some(after) = next {
        let page = source.audit(run, after).await?;
        next = page.last().and_then(seq);
        for line in page {
            visit(line);
        }
    }
    Ok(())
}

fn seq(line: &Value) -> Option<i64> {
    line["seq"].as_i64()
}
