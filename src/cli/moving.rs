//! The commands that move a run.

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::{Context, Exit, output, show};
use crate::files;
use crate::model::{
    Action, Code, Effect, Refusal, Result, Run, RunStatus, Start, Ticked, Vote, limits, schema,
    text, time,
};
use crate::source::{Source, Sources, wait_until};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a workflow, and wait until it ends or reaches a gate
    Run {
        /// A workflow file; with a holdpoint server as the source, a workflow's name
        file: PathBuf,
        /// JSON, @FILE, or - for stdin
        #[arg(long, value_name = "JSON")]
        params: Option<String>,
        /// Your own label for related runs, such as a ticket
        #[arg(long, value_name = "ID")]
        correlation_id: Option<String>,
        /// Leave agent gates to people
        #[arg(long)]
        no_agents: bool,
    },
    /// Approve or answer a gate
    #[command(visible_alias = "approve")]
    Answer(Ballot),
    /// Reject a gate; the comment becomes the next attempt's critique
    Reject(Ballot),
    /// End a run, stopping any step that is running
    Cancel {
        run: String,
        #[command(flatten)]
        why: Why,
    },
    /// Start a new attempt, with this run as its parent
    Rerun {
        run: String,
        /// JSON, @FILE, or - for stdin [default: the parent's]
        #[arg(long, value_name = "JSON")]
        params: Option<String>,
        /// What the attempt should do better [default: the rejection's comment]
        #[arg(long, value_name = "TEXT")]
        critique: Option<String>,
        /// Do not ask before repeating effects that already happened
        #[arg(long, short)]
        yes: bool,
    },
    /// Say whether an ambiguous effect happened
    #[command(group = clap::ArgGroup::new("verdict").required(true))]
    Resolve {
        run: String,
        /// It did: go on to the next step
        #[arg(long, group = "verdict")]
        happened: bool,
        /// It did not: run it now
        #[arg(long, group = "verdict")]
        not_happened: bool,
        /// What it would have printed
        #[arg(
            long,
            conflicts_with = "not_happened",
            value_name = "JSON",
            allow_hyphen_values = true
        )]
        output: Option<String>,
        #[command(flatten)]
        why: Why,
    },
    /// Accept a run's changed files as they are now; whoever approved the old ones is asked again
    Repin {
        run: String,
        #[command(flatten)]
        why: Why,
    },
    /// Give a gate more time
    Extend {
        gate: String,
        /// Added to the due time, or to now if that has passed
        #[arg(long, value_name = "DURATION", value_parser = time::parse_duration)]
        by: Duration,
        #[command(flatten)]
        why: Why,
    },
    /// Try a held or stopped run again
    #[command(visible_alias = "resume")]
    Retry {
        run: String,
        #[command(flatten)]
        why: Why,
    },
    /// Put an agent gate to an agent again
    AskAgain {
        gate: String,
        /// The agent profile [default: the one that was asked, or that matches]
        #[arg(long, value_name = "NAME")]
        profile: Option<String>,
        /// Advice to add to the gate's inputs
        #[arg(long, value_name = "TEXT")]
        hint: Option<String>,
    },
    /// Act on due times and recover crashed runs, once
    Tick,
}

#[derive(clap::Args)]
pub struct Ballot {
    gate: String,
    /// The answer: JSON, @FILE, or - for stdin
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    value: Option<String>,
    #[command(flatten)]
    why: Why,
    /// Refuse unless the gate still has this `revision`
    #[arg(long, value_name = "REVISION")]
    seen: Option<String>,
}

#[derive(clap::Args)]
pub struct Why {
    /// Recorded beside your name
    #[arg(long, short = 'm', value_name = "TEXT", allow_hyphen_values = true)]
    comment: Option<String>,
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    context.may_write()?;
    let sources = context.sources()?;
    let (source, action) = match command {
        Command::Tick => return tick(context, &sources).await,
        Command::Run {
            file,
            params,
            correlation_id,
            no_agents,
        } => {
            let params = json_argument("--params", params.as_deref(), Code::InvalidParams)?;
            let start = Start {
                file,
                dir: context.cwd.clone(),
                params,
                correlation_id,
                no_agents,
                ..Start::default()
            };
            let source = context.destination()?;
            let run = source.start(start).await?;
            warn_of_start(&run);
            return Ok(match report(context, source.as_ref(), run).await?.status {
                RunStatus::Completed => Exit::Done,
                RunStatus::Running | RunStatus::Waiting if context.flags.detach => Exit::Done,
                RunStatus::Running | RunStatus::Waiting => Exit::Waiting,
                RunStatus::Rejected | RunStatus::Failed | RunStatus::Cancelled => Exit::NotApproved,
            });
        }
        Command::Answer(ref ballot) => {
            let (source, vote) = vote(&sources, ballot).await?;
            warn_of_answer(source, &vote).await;
            (source, Action::Answer(vote))
        }
        Command::Reject(ref ballot) => vote(&sources, ballot)
            .await
            .map(|(source, vote)| (source, Action::Reject(vote)))?,
        Command::Cancel { ref run, why } => {
            let (source, run) = sources.run(run).await?;
            (
                source,
                Action::Cancel {
                    run,
                    gate: None,
                    comment: why.comment,
                },
            )
        }
        Command::Rerun {
            ref run,
            params,
            critique,
            yes,
        } => {
            let params = json_argument("--params", params.as_deref(), Code::InvalidParams)?;
            let (source, run) = sources.run(run).await?;
            confirm_rerun(&source.run(&run).await?, yes || context.flags.json)?;
            (
                source,
                Action::Rerun {
                    run,
                    params,
                    critique,
                },
            )
        }
        Command::Resolve {
            ref run,
            happened,
            output,
            why,
            ..
        } => {
            let output = json_argument("--output", output.as_deref(), Code::InvalidAnswer)?;
            let (source, run) = sources.run(run).await?;
            (
                source,
                Action::Resolve {
                    run,
                    happened,
                    output,
                    seen: None,
                    comment: why.comment,
                },
            )
        }
        Command::Repin { ref run, why } => {
            let (source, run) = sources.run(run).await?;
            (
                source,
                Action::Repin {
                    run,
                    seen: None,
                    comment: why.comment,
                },
            )
        }
        Command::Extend { ref gate, by, why } => {
            let (source, gate) = sources.gate(gate).await?;
            (
                source,
                Action::Extend {
                    gate,
                    by,
                    comment: why.comment,
                },
            )
        }
        Command::Retry { ref run, why } => {
            let (source, run) = sources.run(run).await?;
            (
                source,
                Action::Retry {
                    run,
                    comment: why.comment,
                },
            )
        }
        Command::AskAgain {
            ref gate,
            profile,
            hint,
        } => {
            let (source, gate) = sources.gate(gate).await?;
            (
                source,
                Action::AskAgain {
                    gate,
                    profile,
                    hint,
                },
            )
        }
    };
    let starts_a_run = matches!(action, Action::Rerun { .. });
    let run = source.act(action).await?;
    if starts_a_run {
        warn_of_start(&run);
    }
    report(context, source, run).await.map(|_| Exit::Done)
}

fn warn_of_start(run: &Run) {
    run.warnings
        .iter()
        .for_each(|warning| output::warn(warning));
    warn_of_formats(run.params_schema.as_ref(), &run.params);
}

async fn warn_of_answer(source: &dyn Source, vote: &Vote) {
    // If the gate cannot be read, the answer itself will be refused with the reason.
    if let Some(value) = &vote.value
        && let Ok(gate) = source.gate(&vote.gate).await
    {
        warn_of_formats(gate.answer_schema.as_ref(), value);
    }
}

/// The console's form refuses these. Scripts may rely on their being accepted.
fn warn_of_formats(schema: Option<&Value>, value: &Value) {
    for problem in schema
        .map(|schema| schema::format_problems(schema, value))
        .unwrap_or_default()
    {
        output::warn(&schema::describe(&problem));
    }
}

async fn vote<'a>(sources: &'a Sources, ballot: &'a Ballot) -> Result<(&'a dyn Source, Vote)> {
    let value = json_argument("--value", ballot.value.as_deref(), Code::InvalidAnswer)?;
    let (source, gate) = sources.gate(&ballot.gate).await?;
    Ok((
        source,
        Vote {
            gate,
            value,
            comment: ballot.why.comment.clone(),
            seen: ballot.seen.clone(),
        },
    ))
}

/// Waits for the run to stop, and prints it.
async fn report(context: &Context, source: &dyn Source, run: Run) -> Result<Run> {
    let waited = wait_until(source, run.clone(), |run| {
        context.flags.detach || run.stopped()
    })
    .await;
    // The action was applied, so losing sight of the run afterwards must not read as a refusal.
    let run = waited.unwrap_or_else(|refusal| {
        output::note(&format!(
            "warning: that was recorded, but the run could not be followed: {refusal}"
        ));
        run
    });
    if context.flags.json {
        output::json(&run)
    } else {
        show::run(&run, Vec::new())
    }
    Ok(run)
}

async fn tick(context: &Context, sources: &Sources) -> Result<Exit> {
    let mut all = Ticked::default();
    for source in &sources.0 {
        let ticked = source.tick().await?;
        for id in ticked.moved.iter().filter(|_| !context.flags.detach) {
            let waited =
                async { wait_until(source.as_ref(), source.run(id).await?, Run::stopped).await };
            if let Err(refusal) = waited.await {
                output::note(&format!(
                    "warning: run {id} could not be followed: {refusal}"
                ));
                break;
            }
        }
        all.moved.extend(ticked.moved);
        all.skipped.extend(ticked.skipped);
    }
    if context.flags.json {
        output::json(&all);
    } else {
        output::line(&format!(
            "Moved {}, skipped {}.",
            text::count(all.moved.len(), "run"),
            all.skipped.len()
        ));
        all.skipped.iter().for_each(|skipped| {
            output::line(&format!(
                "{}  {}",
                skipped.run_id,
                text::one_line(&skipped.reason)
            ))
        });
    }
    Ok(Exit::Done)
}

/// Lists what a re-run may repeat, and asks first if there is someone to ask.
fn confirm_rerun(parent: &Run, yes: bool) -> Result<()> {
    if !parent.status.finished() && parent.attention.is_none() {
        output::note(&format!(
            "Run {0} is still {1}, and stays so; end it with `holdpoint cancel {0}`.",
            parent.run_id, parent.status
        ));
    }
    if parent.effects.is_empty() {
        return Ok(());
    }
    let effects: Vec<_> = parent.effects.iter().map(Effect::describe).collect();
    output::note(&format!(
        "A re-run may repeat these effects: {}.",
        effects.join(", ")
    ));
    if yes || !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return Ok(());
    }
    output::note("Re-run anyway? [y/N]");
    match std::io::stdin().lines().next() {
        Some(Ok(reply)) if reply.trim().to_lowercase().starts_with('y') => Ok(()),
        _ => Err(Refusal::new(
            Code::NotAllowed,
            "the re-run was not confirmed",
            "Nothing was started. Pass --yes to skip the question.",
        )),
    }
}

/// JSON text, `@FILE`, or `-` for stdin: one argument cannot carry more than about 128 KiB.
pub fn json_argument(flag: &str, argument: Option<&str>, code: Code) -> Result<Option<Value>> {
    let Some(argument) = argument else {
        return Ok(None);
    };
    let text = match argument.strip_prefix('@') {
        Some(file) => files::read_text(Path::new(file))?,
        None if argument == "-" => {
            std::io::read_to_string(std::io::stdin().take(limits::VALUE_BYTES as u64 + 1))
                .map_err(|error| Refusal::io("read stdin", &error))?
        }
        None => argument.into(),
    };
    limits::parse_value(flag, &text, code).map(Some)
}
