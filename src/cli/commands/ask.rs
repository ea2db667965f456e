//! `holdpoint ask`: one gate for a script.

use std::pin::pin;
use std::time::Duration;

use jiff::tz::TimeZone;
use tokio::time::Instant;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::json_argument::json_argument;
use crate::cli::{output, pipes};
use crate::model::{
    Action, Ask, Code, Gate, GateStatus, Lease, Reason, Refusal, Result, Run, Time, text, time,
};
use crate::signals::StopSignals;
use crate::source::{Source, keep_renewing_lease, wait_until};
use crate::store::hash_file;

const RECONNECT_EVERY: Duration = Duration::from_secs(1);
/// How long a server has to answer, once the script's own time is up.
const LAST_CHANCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    title: String,
    /// A file to show, and to bind the approval to; a pipe, or - for stdin; repeatable
    #[arg(long = "artifact", value_name = "FILE")]
    artifacts: Vec<String>,
    /// Inputs to show: JSON, @FILE, or - for stdin
    #[arg(long, value_name = "JSON")]
    with: Option<String>,
    /// A JSON Schema for the answer: JSON, @FILE, or - for stdin
    #[arg(long, value_name = "SCHEMA")]
    answer: Option<String>,
    /// Give up after this long, such as 1h
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration)]
    timeout: Option<Duration>,
    /// A role that must approve; repeatable
    #[arg(long = "role", value_name = "ROLE")]
    roles: Vec<String>,
    /// Whoever asks, and anyone named with --for, cannot approve
    #[arg(long)]
    exclude_author: bool,
    /// How many different people must approve
    #[arg(long, value_name = "N")]
    min_approvers: Option<usize>,
    /// Also count this person as an author, who cannot approve where authors are excluded; repeatable
    #[arg(long = "for", value_name = "NAME")]
    authors: Vec<String>,
    /// Asking again with the same key and content rejoins the first gate
    #[arg(long, value_name = "KEY")]
    key: Option<String>,
}

/// Why the script stopped waiting before its run had ended.
#[derive(Clone, Copy, PartialEq)]
enum GaveUp {
    Interrupted,
    /// The clock does not time out a gate whose artifact has changed, but the script's deadline
    /// still holds.
    TimedOutWhileBlocked,
}

impl GaveUp {
    fn reason(self) -> &'static str {
        match self {
            Self::Interrupted => "the script stopped waiting",
            Self::TimedOutWhileBlocked => "it timed out with an artifact changed",
        }
    }
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    context.check_writable()?;
    let source = context.destination()?;
    let source = source.as_ref();
    check_stdin_is_read_once(&args)?;
    let artifacts = pipes::read_artifacts(&context.cwd, args.artifacts)?;
    let ask = Ask {
        title: args.title,
        dir: context.cwd.clone(),
        artifacts: artifacts.files,
        with: json_argument("--with", args.with, Code::InvalidWorkflow)?,
        answer: json_argument("--answer", args.answer, Code::InvalidWorkflow)?,
        timeout: args.timeout,
        roles: args.roles,
        exclude_author: args.exclude_author,
        min_approvers: args.min_approvers,
        authors: args.authors,
        // A gate with a key is meant to outlive the script, so that the script can rejoin it.
        lease: args.key.is_none().then_some(Lease::Process),
        key: args.key,
        request: None,
    };

    // Listen before the gate exists, so that no signal can leave one behind.
    let mut signals = StopSignals::listen()?;
    let deadline = ask
        .timeout
        .and_then(|timeout| Instant::now().checked_add(timeout));
    let mut silence = pin!(silence_after(source, deadline));
    let run = tokio::select! {
        asked = source.ask(ask.clone()) => asked?,
        refusal = &mut silence => return Err(refusal),
    };
    // The source has its own copies now, and a script that is killed would leave these behind.
    drop(artifacts.copies);

    let gave_up = tokio::select! {
        waited = wait_for_end(source, &run) => waited?,
        refusal = silence => return Err(refusal),
        never = keep_renewing_lease(source, &run.run_id), if ask.lease.is_some() => match never {},
        () = signals.received() => Some(GaveUp::Interrupted),
    };
    if gave_up == Some(GaveUp::Interrupted) && ask.key.is_some() {
        output::note("The gate stays open; ask again with the same --key to rejoin it.");
        return Ok(Exit::NotApproved);
    }
    if let Some(gave_up) = gave_up {
        withdraw(source, &run, gave_up).await;
    }

    let Some(gate) = last_gate(source, &run).await? else {
        explain_no_gate(source, &run, gave_up).await?;
        return Ok(Exit::NotApproved);
    };
    // If the gate was approved just as the script gave up, the approval stands in the store, but
    // this script still stops.
    let approved = gate.status == GateStatus::Approved && gave_up.is_none();
    if approved {
        check_files_unchanged(&ask, &gate)?;
    }
    print_outcome(context, &gate, approved);
    Ok(if approved {
        Exit::Done
    } else {
        Exit::NotApproved
    })
}

fn check_stdin_is_read_once(args: &Args) -> Result<()> {
    let values = args.artifacts.iter().chain(&args.with).chain(&args.answer);
    if values.filter(|value| *value == "-").count() <= 1 {
        return Ok(());
    }
    let message = "stdin can be read only once";
    let hint = "Give `-` to one flag, and files to the others.";
    Err(Refusal::new(Code::InvalidWorkflow, message, hint))
}

/// Waits for the run to end. If its source goes down, this keeps trying until the gate is due.
async fn wait_for_end(source: &dyn Source, run: &Run) -> Result<Option<GaveUp>> {
    let mut due = None;
    let mut told_of_gate = false;
    let mut told_of_outage = false;
    loop {
        let is_over = |run: &Run| {
            if let Some(gate) = &run.gate {
                due = due_time(gate);
                if !told_of_gate {
                    told_of_gate = true;
                    announce(gate);
                }
            }
            run.status.finished() || was_skipped_by_clock(run)
        };
        let refusal = match wait_until(source, run.clone(), is_over).await {
            Ok(run) if run.status.finished() => return Ok(None),
            Ok(_) => return Ok(Some(GaveUp::TimedOutWhileBlocked)),
            Err(refusal) => refusal,
        };
        let is_overdue = due.is_some_and(|due| Time::now() >= due);
        if refusal.code != Code::Unreachable || is_overdue {
            return Err(refusal);
        }
        if !told_of_outage {
            told_of_outage = true;
            output::note(&format!("{refusal}; still waiting"));
        }
        tokio::time::sleep(RECONNECT_EVERY).await;
    }
}

/// Returns only if the source fails to answer after `deadline`. While it answers, its own clock
/// decides, since the gate may have been extended.
async fn silence_after(source: &dyn Source, deadline: Option<Instant>) -> Refusal {
    let Some(deadline) = deadline else {
        return std::future::pending().await;
    };
    tokio::time::sleep_until(deadline).await;
    while tokio::time::timeout(LAST_CHANCE, source.about())
        .await
        .is_ok()
    {
        tokio::time::sleep(RECONNECT_EVERY).await;
    }
    let message = format!("the time is up, and {} does not answer", source.name());
    let hint = "Take it as not approved. `holdpoint sources` tests each source.";
    Refusal::new(Code::Unreachable, message, hint)
}

fn due_time(gate: &Gate) -> Option<Time> {
    gate.due.as_ref().map(|due| due.at)
}

fn was_skipped_by_clock(run: &Run) -> bool {
    let attention = run.attention.as_ref();
    attention.is_some_and(|attention| attention.reason == Reason::Skipped)
}

fn announce(gate: &Gate) {
    let until = match due_time(gate) {
        Some(due) => format!(" until {}", due.clock(Time::now(), &TimeZone::system())),
        None => String::new(),
    };
    let from_whom = match &gate.policy {
        Some(policy) => format!(" from {}", policy.describe()),
        None => String::new(),
    };
    let title = text::one_line(&gate.title);
    let id = &gate.gate_id;
    output::note(&format!(
        "Waiting{until} for approval{from_whom}: {title}\n\
         Decide in the console, or with `holdpoint approve {id}`."
    ));
}

async fn withdraw(source: &dyn Source, run: &Run, gave_up: GaveUp) {
    let cancel = Action::Cancel {
        run: run.run_id.clone(),
        gate: None,
        comment: Some(gave_up.reason().into()),
    };
    if let Err(refusal) = source.act(cancel).await {
        output::note(&format!(
            "warning: the gate could not be withdrawn: {refusal}"
        ));
    }
}

/// The run's gate, which the run itself no longer shows once it is decided.
async fn last_gate(source: &dyn Source, run: &Run) -> Result<Option<Gate>> {
    for mut attempt in source.attempts(&run.run_id).await? {
        if attempt.run.run_id == run.run_id {
            return Ok(attempt.gates.pop());
        }
    }
    Ok(None)
}

async fn explain_no_gate(source: &dyn Source, run: &Run, gave_up: Option<GaveUp>) -> Result<()> {
    let error = source.run(&run.run_id).await?.error;
    let why = error.as_deref().or(gave_up.map(GaveUp::reason));
    let why = why.unwrap_or("its run ended first");
    output::note(&format!("No gate was opened: {why}."));
    Ok(())
}

/// The script is about to use its own files. A server has only copies, and cannot see them change.
fn check_files_unchanged(ask: &Ask, gate: &Gate) -> Result<()> {
    for (file, approved) in ask.artifacts.iter().zip(&gate.artifacts) {
        if file.piped.is_some() {
            continue;
        }
        let digest_now = hash_file(&file.path(&ask.dir)).ok();
        if digest_now != approved.digest {
            let message = format!("{} is no longer what was approved", file.name);
            let hint = "Ask again about the file as it is now.";
            return Err(Refusal::new(Code::Blocked, message, hint));
        }
    }
    Ok(())
}

fn print_outcome(context: &Context, gate: &Gate, approved: bool) {
    for resolution in &gate.resolutions {
        output::note(&text::one_line(&resolution.describe()));
    }
    if context.flags.json {
        output::json(gate);
    } else if approved && !gate.answer.is_null() {
        output::json(&gate.answer);
    }
}
