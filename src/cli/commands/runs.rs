//! `holdpoint runs` and `holdpoint show`.

use std::cmp::Reverse;

use super::{listing, trace};
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::{output, show, tables};
use crate::model::{EventKind, Filter, Result, Run, RunStatus};
use crate::source::{LOCAL, RunQuery, Source};

const PAGE_SIZE: usize = 500;
/// How many runs the table shows without `--limit`.
const TABLE_RUNS: usize = 50;
/// How far back in a trace `show` looks for decisions.
const TRACE_ENTRIES_SEARCHED: usize = 500;

#[derive(clap::Args)]
pub struct ListArgs {
    /// running, waiting, completed, rejected, failed or cancelled
    #[arg(long, value_name = "S")]
    status: Option<RunStatus>,
    /// Only runs that cannot move
    #[arg(long)]
    attention: bool,
    /// Only runs started with this label
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// Words and fields, as in the console: 'by:carol workflow:release'
    #[arg(long, default_value = "", hide_default_value = true)]
    filter: String,
    /// Only the newest so many [default: 50, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

pub async fn list(context: &Context, args: ListArgs) -> Result<Exit> {
    let sources = context.sources_after_tick().await?;
    let as_json = context.flags.json;
    let filter = match &args.correlation_id {
        Some(id) => format!("correlation:{} {}", Filter::quote(id), args.filter),
        None => args.filter,
    };
    let query = RunQuery {
        filter: Filter::parse(&filter),
        status: args.status,
        attention: args.attention,
        brief: !as_json,
        grouped: !as_json,
        ..RunQuery::default()
    };
    let default_limit = if as_json { usize::MAX } else { TABLE_RUNS };
    let limit = args.limit.unwrap_or(default_limit);

    // One more than is shown, to learn whether any are left out.
    let wanted = limit.saturating_add(1);
    let replies = sources
        .ask_all(|source| newest(source, query.clone(), wanted))
        .await;
    let mut replies = listing::require_an_answer(replies)?;
    let mut runs = Vec::new();
    for (_, answer) in &mut replies.answers {
        runs.append(answer);
    }
    runs.sort_by_cached_key(|run| Reverse(run.started_at));
    let has_more = runs.len() > limit;
    runs.truncate(limit);

    if as_json {
        output::json(&runs);
    } else if !runs.is_empty() {
        tables::runs(&runs, sources.has_several());
    } else if args.attention {
        output::line(&listing::empty_message(&replies, "No run needs attention."));
    } else {
        output::line(&listing::empty_message(&replies, "No run found."));
    }
    if has_more && args.limit.is_none() {
        output::note(&format!(
            "These are the newest {limit}; see more with --limit."
        ));
    }
    Ok(Exit::after_reporting(&replies.failures))
}

/// Reads pages until it has `limit` runs, or there are no more.
pub async fn newest(source: &dyn Source, mut query: RunQuery, limit: usize) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    loop {
        query.limit = PAGE_SIZE.min(limit - runs.len());
        let page = source.runs(&query).await?;
        runs.extend(page.runs);
        // A source that gives the same page again would otherwise keep us here for ever.
        let is_last_page = page.next.is_none() || page.next == query.after;
        if is_last_page || runs.len() >= limit {
            return Ok(runs);
        }
        query.after = page.next;
    }
}

pub async fn show(context: &Context, prefix: &str) -> Result<Exit> {
    let sources = context.sources_after_tick().await?;
    let (source, id) = sources.find_run(prefix).await?;
    let run = source.run(&id).await?;
    if context.flags.json {
        output::json(&run);
    } else {
        let log = context.local.engine.store.driver_log(&run.run_id);
        let has_log = run.source == LOCAL && log.is_file();
        let decisions = other_decisions(source, &run).await;
        show::run(&run, &decisions, has_log.then_some(&log));
    }
    Ok(Exit::Done)
}

/// The decisions that the run does not list itself. The run is worth showing without them, so a
/// failure to read them is ignored.
async fn other_decisions(source: &dyn Source, run: &Run) -> Vec<String> {
    let mut decisions = Vec::new();
    if run.parent_job_id.is_some() && run.inherits_from.is_none() {
        let earlier = decisions_of_earlier_attempts(source, run).await;
        decisions.extend(earlier.unwrap_or_default());
    }
    // An outside engine may have its decisions only in the trace.
    if run.decisions.is_empty() {
        let traced = decisions_in_trace(source, run).await;
        decisions.extend(traced.unwrap_or_default());
    }
    decisions
}

async fn decisions_of_earlier_attempts(source: &dyn Source, run: &Run) -> Result<Vec<String>> {
    let mut decisions = Vec::new();
    for attempt in source.attempts(&run.run_id).await? {
        let earlier = attempt.run;
        if earlier.run_id == run.run_id {
            break;
        }
        for decided in &earlier.decisions {
            decisions.push(format!(
                "attempt {}, {}",
                earlier.attempt,
                decided.describe()
            ));
        }
    }
    Ok(decisions)
}

async fn decisions_in_trace(source: &dyn Source, run: &Run) -> Result<Vec<String>> {
    let start = run
        .trace_count
        .saturating_sub(TRACE_ENTRIES_SEARCHED as u64);
    let entries = trace::read(source, &run.run_id, start, TRACE_ENTRIES_SEARCHED).await?;
    let mut decisions = Vec::new();
    for entry in &entries {
        if entry.event_kind() != Some(EventKind::Decision) {
            continue;
        }
        decisions.push(match &entry.step {
            Some(step) => format!("{step}: {}", entry.text_with_actor()),
            None => entry.text_with_actor(),
        });
    }
    Ok(decisions)
}
