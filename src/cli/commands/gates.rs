//! `holdpoint gates` and `holdpoint gate`.

use super::listing;
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::tables::{self, SourcedRow};
use crate::cli::{output, show};
use crate::model::{Filter, Gate, GateRow, Result, Time};
use crate::source::{InboxQuery, Sources};

#[derive(clap::Args)]
pub struct ListArgs {
    /// Only the first so many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Words and fields, as in the console: 'mine kind:approval release'
    #[arg(long, default_value = "", hide_default_value = true)]
    filter: String,
}

struct Selection {
    filter: Filter,
    limit: Option<usize>,
}

impl Selection {
    /// With a filter, any of a source's gates may be among the first that match, so all are needed.
    fn limit_for_each_source(&self) -> Option<usize> {
        if self.filter.is_empty() {
            self.limit
        } else {
            None
        }
    }

    fn matches(&self, source: &str, row: &GateRow) -> bool {
        self.filter.is_empty()
            || self
                .filter
                .matches_gate(source, row, &row.search_text(), Time::now())
    }
}

pub async fn list(context: &Context, args: ListArgs) -> Result<Exit> {
    let sources = context.sources_after_tick().await?;
    let selection = Selection {
        filter: Filter::parse(&args.filter),
        limit: args.limit,
    };
    if context.flags.json {
        print_json(&sources, &selection).await
    } else {
        print_table(&sources, &selection).await
    }
}

async fn print_json(sources: &Sources, selection: &Selection) -> Result<Exit> {
    let limit = selection.limit_for_each_source();
    let replies = sources.ask_all(|source| source.gates(limit)).await;
    let replies = listing::require_an_answer(replies)?;

    let mut gates: Vec<&Gate> = replies
        .answers
        .iter()
        .flat_map(|(_, gates)| gates)
        .collect();
    if !selection.filter.is_empty() {
        gates.retain(|gate| selection.matches(&gate.source, &gate.row()));
    }
    gates.sort_by_cached_key(|gate| gate.inbox_order());
    gates.truncate(selection.limit.unwrap_or(usize::MAX));
    output::json(&gates);
    Ok(Exit::after_reporting(&replies.failures))
}

/// The table needs only rows, which saves reading each gate's inputs.
async fn print_table(sources: &Sources, selection: &Selection) -> Result<Exit> {
    let query = match selection.limit_for_each_source() {
        Some(limit) => InboxQuery::First(limit),
        None => InboxQuery::All,
    };
    let replies = sources.ask_all(|source| source.inbox(query.clone())).await;
    let replies = listing::require_an_answer(replies)?;

    let mut rows = Vec::new();
    for (source, inbox) in &replies.answers {
        let source = source.name();
        rows.extend(inbox.rows.iter().map(|gate| SourcedRow { source, gate }));
    }
    rows.retain(|row| selection.matches(row.source, row.gate));
    rows.sort_by_key(|row| row.gate.inbox_order());
    rows.truncate(selection.limit.unwrap_or(usize::MAX));

    if !rows.is_empty() {
        tables::gates(&rows, sources.has_several());
    } else if selection.filter.is_empty() {
        output::line(&listing::empty_message(&replies, "No gate is waiting."));
    } else {
        output::line(&listing::empty_message(&replies, "No gate matches."));
    }
    Ok(Exit::after_reporting(&replies.failures))
}

pub async fn show(context: &Context, prefix: &str) -> Result<Exit> {
    let sources = context.sources_after_tick().await?;
    let (source, id) = sources.find_gate(prefix).await?;
    let gate = source.gate(&id).await?;
    if context.flags.json {
        output::json(&gate);
    } else {
        let run = source.run(&gate.run_id).await.ok();
        show::gate(&gate, run.as_ref());
    }
    Ok(Exit::Done)
}
