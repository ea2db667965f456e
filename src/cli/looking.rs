//! The commands that read.

use std::io::{IsTerminal, Read};

use serde_json::Value;
use tokio::sync::mpsc;

use super::{Context, Exit, output, show};
use crate::model::{
    Batch, ChunkKind, Code, Filter, Gate, GateRow, Refusal, Result, Run, RunId, RunStatus, Time,
    TraceEntry, text,
};
use crate::source::{Content, InboxQuery, RunQuery, Source, Sources};

const PAGE: usize = 500;
/// How many runs a table for people shows unless told.
const TABLE_RUNS: usize = 50;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the pending gates, in inbox order
    Gates {
        /// Only the first so many
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
        /// Words and fields, as in the console: 'mine kind:approval release'
        #[arg(long, default_value = "", hide_default_value = true)]
        filter: String,
    },
    /// Show one gate
    Gate { gate: String },
    /// List runs, newest first
    Runs {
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
    },
    /// Show one run
    Show { run: String },
    /// List what a run did
    Trace {
        run: String,
        /// The index of the first entry
        #[arg(long, default_value_t = 0, value_name = "N")]
        start: u64,
        /// Only so many entries
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Print what a run's agents said
    Transcript {
        run: String,
        /// Keep printing until the run stops; with --json, one entry a line
        #[arg(long, short)]
        follow: bool,
    },
    /// Print an artifact's bytes
    Artifact {
        #[arg(value_name = "REF")]
        reference: String,
    },
    /// Export every decision and repair as JSON Lines
    Audit {
        /// Only this run's
        run: Option<String>,
        /// Also those of its earlier and later attempts
        #[arg(long, requires = "run")]
        chain: bool,
    },
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    let (sources, json) = (context.sources()?, context.flags.json);
    if !context.flags.read_only {
        // A store that takes no write can still be read.
        sources
            .gather(|source| source.tick())
            .await
            .1
            .iter()
            .for_each(|refusal| {
                output::note(&format!("warning: the clock did not tick: {refusal}"))
            });
    }
    match command {
        Command::Gates { limit, filter } if json => {
            return gates(&sources, limit, &Filter::parse(&filter)).await;
        }
        Command::Gates { limit, filter } => {
            return inbox(&sources, limit, &Filter::parse(&filter)).await;
        }
        Command::Runs {
            status,
            attention,
            correlation_id,
            filter,
            limit,
        } => {
            let correlation = correlation_id
                .map(|id| format!("correlation:{} ", Filter::quote(&id)))
                .unwrap_or_default();
            let query = RunQuery {
                filter: Filter::parse(&(correlation + &filter)),
                status,
                attention,
                brief: !json,
                ..RunQuery::default()
            };
            return runs(&sources, &query, limit, json).await;
        }
        Command::Gate { gate } => {
            let (source, id) = sources.gate(&gate).await?;
            let gate = source.gate(&id).await?;
            if json {
                output::json(&gate)
            } else {
                show::gate(&gate, source.run(&gate.run_id).await.ok().as_ref())
            }
        }
        Command::Show { run } => {
            let (source, id) = sources.run(&run).await?;
            let run = source.run(&id).await?;
            if json {
                output::json(&run)
            } else {
                show::run(&run, other_decisions(source, &run).await)
            }
        }
        Command::Trace { run, start, limit } => {
            let (source, id) = sources.run(&run).await?;
            let entries = trace(source, &id, start, limit.unwrap_or(usize::MAX)).await?;
            if json {
                output::json(&entries)
            } else {
                show::trace(&entries)
            }
        }
        Command::Transcript { run, follow } => {
            let (source, id) = sources.run(&run).await?;
            let (out, batches) = mpsc::channel(4);
            let (read, finish) = tokio::join!(
                source.transcript(&id, 0, follow, out),
                transcript(batches, json, follow)
            );
            read.map(|()| finish())?;
        }
        Command::Artifact { reference } => artifact(&sources, &reference).await?,
        Command::Audit { run: None, .. } => {
            audit(context.destination()?.as_ref(), None, |line| {
                output::json(&line)
            })
            .await?
        }
        Command::Audit {
            run: Some(run),
            chain,
        } => {
            let (source, id) = sources.run(&run).await?;
            let runs = match chain {
                true => source
                    .attempts(&id)
                    .await?
                    .into_iter()
                    .map(|attempt| attempt.run.run_id)
                    .collect(),
                false => vec![id],
            };
            let mut lines = Vec::new();
            for run in &runs {
                audit(source, Some(run), |line| lines.push(line)).await?;
            }
            lines.sort_by_key(|line| line["seq"].as_i64());
            lines.iter().for_each(output::json);
        }
    }
    Ok(Exit::Done)
}

async fn audit(
    source: &dyn Source,
    run: Option<&RunId>,
    mut take: impl FnMut(Value),
) -> Result<()> {
    let mut after = Some(0);
    while let Some(seq) = after {
        let lines = source.audit(run, seq).await?;
        after = lines.last().and_then(|line| line["seq"].as_i64());
        lines.into_iter().for_each(&mut take);
    }
    Ok(())
}

async fn trace(
    source: &dyn Source,
    run: &RunId,
    start: u64,
    limit: usize,
) -> Result<Vec<TraceEntry>> {
    let mut entries = Vec::new();
    while entries.len() < limit {
        let page = source
            .trace(
                run,
                start.saturating_add(entries.len() as u64),
                PAGE.min(limit - entries.len()),
            )
            .await?;
        if page.is_empty() {
            break;
        }
        entries.extend(page);
    }
    Ok(entries)
}

/// The decisions that the run does not list itself: an earlier attempt's, or those in an outside engine's trace.
/// The run is worth showing without them, so a failure to read them is passed over.
async fn other_decisions(source: &dyn Source, run: &Run) -> Vec<String> {
    let mut said = Vec::new();
    if run.parent_job_id.is_some() {
        let attempts = source.attempts(&run.run_id).await.unwrap_or_default();
        for earlier in attempts
            .iter()
            .map(|attempt| &attempt.run)
            .take_while(|earlier| earlier.run_id != run.run_id)
        {
            said.extend(
                earlier
                    .decisions
                    .iter()
                    .map(|decided| format!("attempt {}, {}", earlier.attempt, decided.describe())),
            );
        }
    }
    if run.decisions.is_empty() {
        let entries = trace(
            source,
            &run.run_id,
            run.trace_count.saturating_sub(PAGE as u64),
            PAGE,
        )
        .await
        .unwrap_or_default();
        said.extend(
            entries
                .iter()
                .filter(|entry| entry.kind == "decision")
                .map(|entry| {
                    let step = entry
                        .step
                        .as_ref()
                        .map(|step| format!("{step}: "))
                        .unwrap_or_default();
                    format!("{step}{}", entry.text_with_actor())
                }),
        );
    }
    said
}

async fn gates(sources: &Sources, limit: Option<usize>, filter: &Filter) -> Result<Exit> {
    let (reached, failed) = sources
        .gather(|source| source.gates(limit.filter(|_| filter.is_empty())))
        .await;
    let mut gates: Vec<&Gate> = reached.iter().flat_map(|(_, gates)| gates).collect();
    gates.retain(|gate| filter.is_empty() || passes(filter, &gate.source, &gate.row()));
    gates.sort_by_cached_key(|gate| gate.inbox_order());
    gates.truncate(limit.unwrap_or(usize::MAX));
    partial(!reached.is_empty(), failed, || output::json(&gates))
}

/// The table needs only rows, which spares reading each gate's inputs.
async fn inbox(sources: &Sources, limit: Option<usize>, filter: &Filter) -> Result<Exit> {
    let query = limit
        .filter(|_| filter.is_empty())
        .map_or(InboxQuery::All, InboxQuery::First);
    let (reached, failed) = sources.gather(|source| source.inbox(query.clone())).await;
    let rows = reached
        .iter()
        .flat_map(|(source, inbox)| inbox.rows.iter().map(|row| (source.name(), row)));
    let mut rows: Vec<_> = rows
        .filter(|(source, row)| filter.is_empty() || passes(filter, source, row))
        .collect();
    rows.sort_by_key(|(_, row)| row.inbox_order());
    rows.truncate(limit.unwrap_or(usize::MAX));
    let heard_from_all = failed.is_empty();
    partial(!reached.is_empty(), failed, || match rows.as_slice() {
        [] if !heard_from_all => output::line(&nothing_known(&reached)),
        [] => output::line(if filter.is_empty() {
            "No gate is waiting."
        } else {
            "No gate matches."
        }),
        rows => show::gates(rows, sources.0.len() > 1),
    })
}

fn passes(filter: &Filter, source: &str, row: &GateRow) -> bool {
    filter.matches_gate(source, row, &row.words(), Time::now())
}

async fn runs(
    sources: &Sources,
    query: &RunQuery,
    limit: Option<usize>,
    json: bool,
) -> Result<Exit> {
    let most = limit.unwrap_or(if json { usize::MAX } else { TABLE_RUNS });
    let (reached, failed) = sources
        .gather(|source| Box::pin(newest(source, query.clone(), most.saturating_add(1))))
        .await;
    let reached_any = !reached.is_empty();
    let unsure = (!failed.is_empty()).then(|| nothing_known(&reached));
    let mut runs: Vec<Run> = reached.into_iter().flat_map(|(_, runs)| runs).collect();
    runs.sort_by_cached_key(|run| std::cmp::Reverse(run.started_at));
    let more = runs.len() > most && limit.is_none();
    runs.truncate(most);
    partial(reached_any, failed, || {
        match runs.as_slice() {
            _ if json => output::json(&runs),
            [] if let Some(unsure) = &unsure => output::line(unsure),
            [] => output::line(if query.attention {
                "No run needs attention."
            } else {
                "No run found."
            }),
            runs => show::runs(runs, sources.0.len() > 1),
        }
        if more {
            output::note(&format!(
                "These are the newest {most}; see more with --limit."
            ));
        }
    })
}

async fn newest(source: &dyn Source, mut query: RunQuery, most: usize) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    loop {
        query.limit = PAGE.min(most - runs.len());
        let page = source.runs(&query).await?;
        runs.extend(page.runs);
        if page.next.is_none() || page.next == query.after || runs.len() >= most {
            return Ok(runs);
        }
        query.after = page.next;
    }
}

/// For an empty list that a source is missing from.
fn nothing_known<T>(reached: &[(&dyn Source, T)]) -> String {
    let names: Vec<_> = reached.iter().map(|(source, _)| source.name()).collect();
    format!(
        "The list is incomplete: {} had nothing, and the rest did not answer.",
        text::list(&names, "and")
    )
}

/// Prints what could be reached, and names what could not.
fn partial(reached_any: bool, mut failed: Vec<Refusal>, print: impl FnOnce()) -> Result<Exit> {
    let last = if reached_any { None } else { failed.pop() };
    if reached_any {
        print();
    }
    failed.iter().for_each(output::complain);
    last.map_or(
        Ok(if failed.is_empty() {
            Exit::Done
        } else {
            Exit::Failed
        }),
        Err,
    )
}

/// Prints what can be printed as it comes. The rest is left to the result, so that an error can stand alone.
async fn transcript(mut batches: mpsc::Receiver<Batch>, json: bool, follow: bool) -> impl FnOnce() {
    let (mut passage, mut all) = (None, Vec::<crate::model::Chunk>::new());
    while let Some(batch) = batches.recv().await {
        for chunk in batch.chunks {
            let continues =
                passage.replace((chunk.block, chunk.kind)) == Some((chunk.block, chunk.kind));
            match (json, all.last_mut()) {
                (true, _) if follow => output::json(&chunk),
                (true, Some(last)) if continues => {
                    (last.seq, _) = (chunk.seq, last.text.push_str(&chunk.text))
                }
                (true, _) => all.push(chunk),
                (false, _) => {
                    let label = if chunk.kind == ChunkKind::Text {
                        String::new()
                    } else {
                        format!("[{}] ", chunk.kind)
                    };
                    let opening = if continues {
                        String::new()
                    } else {
                        format!("\n{label}")
                    };
                    output::raw(format!("{opening}{}", text::clean(&chunk.text)).as_bytes());
                }
            }
        }
    }
    move || match (json, passage) {
        (true, _) if follow => {}
        (true, _) => output::json(&all),
        (false, Some(_)) => output::line(""),
        (false, None) => output::note("No agent has said anything in this run."),
    }
}

/// Exact bytes to a file or pipe; on a terminal, cleaned text.
async fn artifact(sources: &Sources, reference: &str) -> Result<()> {
    let mut found = Err(Refusal::new(
        Code::NotFound,
        format!("there is no artifact `{reference}`"),
        "`holdpoint gate GATE` lists a gate's artifacts.",
    ));
    for source in &sources.0 {
        match source.artifact(reference).await {
            Ok(content) => {
                found = Ok(content);
                break;
            }
            Err(refusal)
                if matches!(refusal.code, Code::NotFound | Code::NotOffered)
                    && sources.0.len() > 1 => {}
            Err(refusal) => found = Err(refusal),
        }
    }
    let cannot = |error| Refusal::io("read the artifact", &error);
    let mut bytes: Box<dyn Read> = match found? {
        Content::File(path) => Box::new(std::fs::File::open(path).map_err(cannot)?),
        Content::Bytes(bytes) => Box::new(std::io::Cursor::new(bytes)),
    };
    let terminal = std::io::stdout().is_terminal();
    loop {
        let mut piece = Vec::new();
        bytes
            .by_ref()
            .take(if terminal { u64::MAX } else { 1 << 20 })
            .read_to_end(&mut piece)
            .map_err(cannot)?;
        match terminal {
            _ if piece.is_empty() => return Ok(()),
            true => output::raw(text::readable(&String::from_utf8_lossy(&piece)).as_bytes()),
            false => output::raw(&piece),
        }
    }
}
