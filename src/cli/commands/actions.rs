//! The commands that perform an action on a gate or a run.
//!
//! A new action needs a variant of [`Command`] and an arm in [`run`].

use std::io::IsTerminal;
use std::time::Duration;

use super::{reassign, report};
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::json_argument::json_argument;
use crate::cli::output;
use crate::model::{Action, Code, Effect, Refusal, Result, Run, Verb, Vote, text, time};
use crate::source::{Source, Sources};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Approve or answer a gate
    #[command(visible_alias = "approve")]
    Answer(VoteArgs),
    /// Reject a gate; the comment becomes the next attempt's critique
    Reject(VoteArgs),
    /// Leave a permission request to the assistant's own prompt
    HandBack {
        gate: String,
        #[command(flatten)]
        comment: CommentArg,
    },
    /// End a run, stopping any step that is running
    Cancel {
        run: String,
        #[command(flatten)]
        comment: CommentArg,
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
        /// Begin at the step that failed, with the parent's results and approvals
        #[arg(long, conflicts_with_all = ["params", "critique"])]
        from_failure: bool,
    },
    /// Take a failed run out of the console's Attention view
    Dismiss {
        run: String,
        #[command(flatten)]
        comment: CommentArg,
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
        comment: CommentArg,
    },
    /// Accept a run's changed files as they are now; whoever approved the old ones is asked
    /// again
    Repin {
        run: String,
        #[command(flatten)]
        comment: CommentArg,
    },
    /// Take the members of a run's roles afresh from holdpoint.toml; those who left lose their votes
    Reassign {
        #[arg(required_unless_present = "all")]
        run: Option<String>,
        /// Every run that may yet ask for an approval
        #[arg(long, conflicts_with = "run")]
        all: bool,
        #[command(flatten)]
        comment: CommentArg,
    },
    /// Send a signal or an update that a Temporal workflow declares
    Send {
        run: String,
        name: String,
        /// An argument: JSON, @FILE, or - for stdin. Repeat it for several
        #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
        value: Vec<String>,
        /// Do not ask before sending no argument
        #[arg(long, short)]
        yes: bool,
    },
    /// Give a gate more time
    Extend {
        gate: String,
        /// Added to the due time, or to now if that has passed
        #[arg(long, value_name = "DURATION", value_parser = time::parse_duration)]
        by: Duration,
        #[command(flatten)]
        comment: CommentArg,
    },
    /// Try a held or stopped run again, or begin a step's next try now
    #[command(visible_alias = "resume")]
    Retry {
        run: String,
        #[command(flatten)]
        comment: CommentArg,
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
}

#[derive(clap::Args)]
pub struct VoteArgs {
    gate: String,
    /// The answer: JSON, @FILE, or - for stdin
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    value: Option<String>,
    #[command(flatten)]
    comment: CommentArg,
    /// Refuse unless the gate still has this `revision`
    #[arg(long, value_name = "REVISION")]
    seen: Option<String>,
}

#[derive(clap::Args)]
pub struct CommentArg {
    /// Recorded beside your name
    #[arg(
        id = "comment",
        long = "comment",
        short = 'm',
        value_name = "TEXT",
        allow_hyphen_values = true
    )]
    pub text: Option<String>,
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    context.check_writable()?;
    let sources = context.sources()?;
    match command {
        Command::Answer(args) => {
            let (source, vote) = read_vote(&sources, args).await?;
            warn_about_answer(source, &vote).await;
            perform(context, source, Action::Answer(vote)).await
        }
        Command::Reject(args) => {
            let (source, vote) = read_vote(&sources, args).await?;
            perform(context, source, Action::Reject(vote)).await
        }
        Command::HandBack { gate, comment } => {
            let (source, gate) = sources.find_gate(&gate).await?;
            perform(
                context,
                source,
                Action::HandBack {
                    gate,
                    comment: comment.text,
                },
            )
            .await
        }
        Command::Cancel { run, comment } => {
            let (source, run) = sources.find_run(&run).await?;
            let action = Action::Cancel {
                run,
                gate: None,
                comment: comment.text,
            };
            perform(context, source, action).await
        }
        Command::Rerun {
            run,
            from_failure: true,
            yes,
            ..
        } => {
            let (source, run) = sources.find_run(&run).await?;
            confirm_continuing(&source.run(&run).await?, yes || context.flags.json)?;
            perform(context, source, Action::Continue { run, comment: None }).await
        }
        Command::Dismiss { run, comment } => {
            let (source, run) = sources.find_run(&run).await?;
            perform(
                context,
                source,
                Action::Dismiss {
                    run,
                    comment: comment.text,
                },
            )
            .await
        }
        Command::Rerun {
            run,
            params,
            critique,
            yes,
            from_failure: false,
        } => {
            let params = json_argument("--params", params, Code::InvalidParams)?;
            let (source, run) = sources.find_run(&run).await?;
            let parent = source.run(&run).await?;
            confirm_rerun(&parent, yes || context.flags.json)?;
            let action = Action::Rerun {
                run,
                params,
                critique,
            };
            let attempt = source.act(action).await?;
            report::warn_about_new_run(&attempt);
            report::follow_and_print(context, source, attempt).await;
            Ok(Exit::Done)
        }
        Command::Resolve {
            run,
            happened,
            not_happened: _,
            output,
            comment,
        } => {
            let output = json_argument("--output", output, Code::InvalidAnswer)?;
            let (source, run) = sources.find_run(&run).await?;
            let action = Action::Resolve {
                run,
                happened,
                output,
                seen: None,
                comment: comment.text,
            };
            perform(context, source, action).await
        }
        Command::Repin { run, comment } => {
            let (source, run) = sources.find_run(&run).await?;
            let action = Action::Repin {
                run,
                seen: None,
                comment: comment.text,
            };
            perform(context, source, action).await
        }
        Command::Reassign {
            run: None, comment, ..
        } => reassign::all(context, comment.text).await,
        Command::Reassign {
            run: Some(run),
            comment,
            ..
        } => {
            let (source, run) = sources.find_run(&run).await?;
            reassign::one(context, source, run, comment.text).await
        }
        Command::Send {
            run,
            name,
            value,
            yes,
        } => {
            let read = |text| json_argument("--value", Some(text), Code::InvalidAnswer).transpose();
            let args = value
                .into_iter()
                .filter_map(read)
                .collect::<Result<Vec<_>>>()?;
            let (source, run) = sources.find_run(&run).await?;
            if args.is_empty() {
                output::note(
                    "This sends no argument. A signal that lacks one which it needs leaves the run stuck.",
                );
                ask_to_go_on("send", yes || context.flags.json)?;
            }
            perform(
                context,
                source,
                Action::Send {
                    run,
                    name,
                    args,
                    seen: None,
                },
            )
            .await
        }
        Command::Extend { gate, by, comment } => {
            let (source, gate) = sources.find_gate(&gate).await?;
            let action = Action::Extend {
                gate,
                by,
                comment: comment.text,
            };
            perform(context, source, action).await
        }
        Command::Retry { run, comment } => {
            let (source, run) = sources.find_run(&run).await?;
            let action = Action::Retry {
                run,
                comment: comment.text,
            };
            perform(context, source, action).await
        }
        Command::AskAgain {
            gate,
            profile,
            hint,
        } => {
            let (source, gate) = sources.find_gate(&gate).await?;
            let action = Action::AskAgain {
                gate,
                profile,
                hint,
            };
            perform(context, source, action).await
        }
    }
}

async fn perform(context: &Context, source: &dyn Source, action: Action) -> Result<Exit> {
    let run = source.act(action).await?;
    report::follow_and_print(context, source, run).await;
    Ok(Exit::Done)
}

/// The vote, and the source that has its gate.
async fn read_vote(sources: &Sources, args: VoteArgs) -> Result<(&dyn Source, Vote)> {
    let value = json_argument("--value", args.value, Code::InvalidAnswer)?;
    let (source, gate) = sources.find_gate(&args.gate).await?;
    let vote = Vote {
        gate,
        value,
        comment: args.comment.text,
        seen: args.seen,
    };
    Ok((source, vote))
}

async fn warn_about_answer(source: &dyn Source, vote: &Vote) {
    // If the gate cannot be read, the answer itself will be refused with the reason.
    if let Some(value) = &vote.value
        && let Ok(gate) = source.gate(&vote.gate).await
    {
        report::warn_about_formats(gate.answer_schema.as_ref(), value);
    }
}

/// Lists the effects that a re-run may repeat. At a terminal, it then asks whether to go on.
fn confirm_rerun(parent: &Run, skip_question: bool) -> Result<()> {
    if !parent.status.finished() && parent.attention.is_none() {
        output::note(&format!(
            "Run {id} is still {status}, and stays so; end it with `holdpoint cancel {id}`.",
            id = parent.run_id,
            status = parent.status
        ));
    }
    if parent.effects.is_empty() {
        return Ok(());
    }
    let effects: Vec<_> = parent.effects.iter().map(Effect::describe).collect();
    let effects = effects.join(", ");
    output::note(&format!("A re-run may repeat these effects: {effects}."));

    ask_to_go_on("re-run", skip_question)
}

/// Only a step that may have half happened, or a newer run, is worth a question.
fn confirm_continuing(parent: &Run, skip_question: bool) -> Result<()> {
    let doubtful = parent.effects.iter().filter(|effect| !effect.certain);
    let doubts: Vec<_> = doubtful
        .map(|effect| format!("Effect {}.", effect.describe()))
        .chain(parent.notes.clone())
        .collect();
    if doubts.is_empty() || !parent.actions.has(Verb::Continue) {
        return Ok(());
    }
    output::note(&doubts.join("\n"));
    ask_to_go_on("re-run", skip_question)
}

/// Asks only at a terminal.
fn ask_to_go_on(verb: &str, skip_question: bool) -> Result<()> {
    let can_ask = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    if skip_question || !can_ask {
        return Ok(());
    }
    output::note(&format!("{} anyway? [y/N]", text::capitalise(verb)));
    if let Some(Ok(reply)) = std::io::stdin().lines().next()
        && reply.trim().to_lowercase().starts_with('y')
    {
        return Ok(());
    }
    let message = format!("the {verb} was not confirmed");
    let hint = "Nothing was done. Pass --yes to skip the question.";
    Err(Refusal::new(Code::NotAllowed, message, hint))
}
