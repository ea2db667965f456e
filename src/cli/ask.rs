//! `holdpoint ask`: one gate for a script.

use std::convert::Infallible;
use std::time::Duration;

use jiff::tz::TimeZone;

use super::moving::json_argument;
use super::{Context, Exit, output, pipes};
use crate::model::{
    Action, Ask, Code, Gate, GateStatus, Lease, Reason, Refusal, Result, Run, Time, text, time,
};
use crate::signals::{SignalKind, listen};
use crate::source::{Source, wait_until};
use crate::store::hash_file;

const RECONNECT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Question {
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
    /// Asking again with the same key and content rejoins the first gate
    #[arg(long, value_name = "KEY")]
    key: Option<String>,
}

pub async fn ask(context: &Context, question: Question) -> Result<Exit> {
    context.may_write()?;
    let source = context.destination()?;
    let source = source.as_ref();
    let from_stdin = question
        .artifacts
        .iter()
        .chain(&question.with)
        .chain(&question.answer)
        .filter(|value| *value == "-");
    if from_stdin.count() > 1 {
        let hint = "Give `-` to one flag, and files to the others.";
        return Err(Refusal::new(
            Code::InvalidWorkflow,
            "stdin can be read only once",
            hint,
        ));
    }
    let (artifacts, spools) = pipes::read(&context.cwd, question.artifacts)?;
    let ask = Ask {
        title: question.title,
        dir: context.cwd.clone(),
        artifacts,
        with: json_argument("--with", question.with.as_deref(), Code::InvalidWorkflow)?,
        answer: json_argument(
            "--answer",
            question.answer.as_deref(),
            Code::InvalidWorkflow,
        )?,
        timeout: question.timeout,
        roles: question.roles,
        // A gate with a key is meant to outlive the script, so that the script can rejoin it.
        lease: question.key.is_none().then_some(Lease::Process),
        key: question.key,
    };
    // Before the gate exists, so that no signal can leave one behind.
    let (mut interrupt, mut terminate, mut hangup) = (
        listen(SignalKind::interrupt())?,
        listen(SignalKind::terminate())?,
        listen(SignalKind::hangup())?,
    );
    let run = source.ask(ask.clone()).await?;
    // The source has its own copy now, and a script that is killed would leave these behind.
    drop(spools);
    let given_up = tokio::select! {
        given_up = wait(source, &run) => given_up?,
        never = keep_lease(source, &run), if ask.lease.is_some() => match never {},
        _ = async { tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => (), _ = hangup.recv() => () } } => {
            if ask.key.is_some() {
                output::note("The gate stays open; ask again with the same --key to rejoin it.");
                return Ok(Exit::NotApproved);
            }
            Some("the script stopped waiting")
        }
    };
    if let Some(why) = given_up {
        // If it was decided in that same instant, the decision stands in the store but this script still stops.
        let withdrawn = source
            .act(Action::Cancel {
                run: run.run_id.clone(),
                gate: None,
                comment: Some(why.into()),
            })
            .await;
        withdrawn.err().iter().for_each(|refusal| {
            output::note(&format!(
                "warning: the gate could not be withdrawn: {refusal}"
            ))
        });
    }
    let Some(gate) = asked_gate(source, &run).await? else {
        let error = source.run(&run.run_id).await?.error;
        output::note(&format!(
            "No gate was opened: {}.",
            error
                .as_deref()
                .or(given_up)
                .unwrap_or("its run ended first")
        ));
        return Ok(Exit::NotApproved);
    };
    let approved = gate.status == GateStatus::Approved && given_up.is_none();
    if approved {
        check_unchanged(&ask, &gate)?;
    }
    gate.resolutions
        .iter()
        .for_each(|resolution| output::note(&text::one_line(&resolution.describe())));
    match context.flags.json {
        true => output::json(&gate),
        false if approved && !gate.answer.is_null() => output::json(&gate.answer),
        false => {}
    }
    Ok(if approved {
        Exit::Done
    } else {
        Exit::NotApproved
    })
}

/// Waits for the run to end, through any outage. Returns why it gave up, if it had to.
async fn wait(source: &dyn Source, run: &Run) -> Result<Option<&'static str>> {
    let (mut due, mut announced, mut lost) = (None, false, false);
    loop {
        let waited = wait_until(source, run.clone(), |run| {
            if let Some(gate) = &run.gate {
                due = gate.due.as_ref().map(|due| due.at);
                if !std::mem::replace(&mut announced, true) {
                    announce(gate);
                }
            }
            // The clock skips a gate whose artifact has changed, but the script's deadline still holds.
            run.status.finished()
                || run
                    .attention
                    .as_ref()
                    .is_some_and(|attention| attention.reason == Reason::Skipped)
        });
        match waited.await {
            Ok(run) => {
                return Ok(
                    (!run.status.finished()).then_some("it timed out with an artifact changed")
                );
            }
            Err(refusal)
                if refusal.code == Code::Unreachable && due.is_none_or(|due| Time::now() < due) =>
            {
                if !std::mem::replace(&mut lost, true) {
                    output::note(&format!("{refusal}; still waiting"));
                }
                tokio::time::sleep(RECONNECT).await;
            }
            Err(refusal) => return Err(refusal),
        }
    }
}

async fn keep_lease(source: &dyn Source, run: &Run) -> Infallible {
    loop {
        tokio::time::sleep(Lease::RENEW_EVERY).await;
        // One that is lost or slow does no harm, as long as the next is on time.
        drop(tokio::time::timeout(Lease::RENEW_EVERY, source.renew_lease(&run.run_id)).await);
    }
}

fn announce(gate: &Gate) {
    let whom = gate
        .policy
        .as_ref()
        .map(|policy| format!(" from {}", policy.describe()))
        .unwrap_or_default();
    let until = gate
        .due
        .as_ref()
        .map(|due| format!(" until {}", due.at.clock(Time::now(), &TimeZone::system())))
        .unwrap_or_default();
    let title = text::one_line(&gate.title);
    output::note(&format!(
        "Waiting{until} for approval{whom}: {title}\nDecide in the console, or with `holdpoint approve {}`.",
        gate.gate_id
    ));
}

async fn asked_gate(source: &dyn Source, run: &Run) -> Result<Option<Gate>> {
    let attempts = source.attempts(&run.run_id).await?;
    Ok(attempts
        .into_iter()
        .find(|attempt| attempt.run.run_id == run.run_id)
        .and_then(|mut attempt| attempt.gates.pop()))
}

/// The script is about to use its own files, which a server has never seen change.
fn check_unchanged(ask: &Ask, gate: &Gate) -> Result<()> {
    for (file, artifact) in ask.artifacts.iter().zip(&gate.artifacts) {
        if file.piped.is_none() && hash_file(&file.path(&ask.dir)).ok() != artifact.digest {
            return Err(Refusal::new(
                Code::Blocked,
                format!("{} is no longer what was approved", file.name),
                "Ask again about the file as it is now.",
            ));
        }
    }
    Ok(())
}
