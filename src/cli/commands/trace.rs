//! `holdpoint trace`.

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::{output, tables};
use crate::model::{Result, RunId, TraceEntry};
use crate::source::Source;

const PAGE_SIZE: usize = 500;

#[derive(clap::Args)]
pub struct Args {
    run: String,
    /// The index of the first entry
    #[arg(long, default_value_t = 0, value_name = "N")]
    start: u64,
    /// Only so many entries
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Also an outside engine's bookkeeping, which `--json` always has
    #[arg(long)]
    all: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let sources = context.sources_after_tick().await?;
    let (source, id) = sources.find_run(&args.run).await?;
    let limit = args.limit.unwrap_or(usize::MAX);
    let entries = read(source, &id, args.start, limit).await?;
    if context.flags.json {
        output::json(&entries);
    } else {
        let is_folded = |entry: &TraceEntry| entry.bookkeeping && !args.all;
        let (folded, shown): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_folded);
        tables::trace(&shown);
        if !folded.is_empty() {
            output::note(&format!(
                "{} of the engine's own entries are folded; --all shows them.",
                folded.len()
            ));
        }
    }
    Ok(Exit::Done)
}

/// Reads pages until it has `limit` entries, or there are no more.
pub async fn read(
    source: &dyn Source,
    run: &RunId,
    start: u64,
    limit: usize,
) -> Result<Vec<TraceEntry>> {
    let mut entries = Vec::new();
    while entries.len() < limit {
        let page_start = start.saturating_add(entries.len() as u64);
        let page_size = PAGE_SIZE.min(limit - entries.len());
        let page = source.trace(run, page_start, page_size).await?;
        if page.is_empty() {
            break;
        }
        entries.extend(page);
    }
    Ok(entries)
}
