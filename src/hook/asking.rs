//! Puts one permission request to a source, and waits for as long as the assistant does.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::assistant::{Answer, Assistant};
use super::edits::{EditedFile, Edits};
use super::event::HookEvent;
use super::question::{Question, updated_input};
use super::ticket::Ticket;
use super::transcript::Transcript;
use crate::model::{Action, Code, Decided, Decision, Refusal, Result, Run, RunId, RunStatus, Time};
use crate::signals::StopSignals;
use crate::source::{Source, keep_renewing_lease};

/// How long the assistant is kept waiting for a source that is down, hung or locked.
const PATIENCE: Duration = Duration::from_secs(10);
/// How often the files, the ticket and the transcript are looked at.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A file that never stays still cannot be approved here.
const MOST_QUESTIONS: usize = 20;

pub struct Settings {
    pub assistant: Assistant,
    /// The roles that must approve.
    pub roles: Vec<String>,
    /// After this long the assistant's own prompt takes over.
    pub timeout: Duration,
}

/// How the wait for one gate ended.
enum Ending {
    /// Its run is over.
    Closed(Box<Run>),
    /// With the reason to ask again.
    Outdated(String),
    /// With the reason to withdraw it.
    Unwanted(String),
}

pub async fn ask(source: &dyn Source, settings: &Settings, event: &HookEvent) -> Result<Answer> {
    let assistant = settings.assistant;
    let ticket = Ticket::take(event);
    let mut unwanted = pin!(until_unwanted(StopSignals::listen()?, settings));
    let mut why_again = None;
    for _ in 0..MOST_QUESTIONS {
        let Question {
            mut ask,
            edits,
            artifact,
        } = Question::new(assistant, event, why_again)?;
        ask.roles.clone_from(&settings.roles);
        let run = in_time(source, source.ask(ask)).await?;
        drop(artifact);
        let id = run.run_id.clone();
        let transcript = Transcript::new(assistant, event.transcript_path.clone());
        let ending = tokio::select! {
            biased;
            closed = until_closed(source, run) => Ending::Closed(Box::new(closed?)),
            why = &mut unwanted => Ending::Unwanted(why),
            ending = watch_files(&edits, &ticket, assistant) => ending,
            never = follow(source, &id, transcript) => match never {},
            never = keep_renewing_lease(source, &id) => match never {},
        };
        why_again = Some(match ending {
            Ending::Closed(run) => match edits.changed() {
                Some(file) if run.status == RunStatus::Completed => {
                    changed(file, "it was approved")
                }
                _ => return answer(source, &run, assistant, event).await,
            },
            Ending::Outdated(why) => {
                // A rejection that came first stands, whatever has become of the file.
                if let Err(refusal) = withdraw(source, &id, &why).await {
                    let run = in_time(source, source.run(&id))
                        .await
                        .map_err(|_| refusal)?;
                    if run.status != RunStatus::Completed {
                        return answer(source, &run, assistant, event).await;
                    }
                }
                why
            }
            Ending::Unwanted(why) => {
                // If this fails, the lease lapses instead.
                let _ = withdraw(source, &id, &why).await;
                return Ok(Answer::OwnPrompt);
            }
        });
    }
    let message = format!("a file changed under {MOST_QUESTIONS} requests in a row");
    Err(Refusal::new(
        Code::Blocked,
        message,
        "Stop whatever keeps writing to it.",
    ))
}

fn changed(file: &EditedFile, since: &str) -> String {
    format!(
        "{} changed after {since}, so this is asked again with a new diff.",
        file.written
    )
}

/// What the assistant is told of a run that is over.
async fn answer(
    source: &dyn Source,
    run: &Run,
    assistant: Assistant,
    event: &HookEvent,
) -> Result<Answer> {
    let Some(Decided {
        gate_id,
        resolution,
        ..
    }) = run.decisions.last()
    else {
        return Ok(Answer::OwnPrompt);
    };
    Ok(match (run.status, resolution.decision) {
        (RunStatus::Completed, Decision::Approve) => {
            let gate = in_time(source, source.gate(gate_id)).await?;
            Answer::Allow(updated_input(assistant, &event.tool_call(), &gate.answer))
        }
        (RunStatus::Rejected, Decision::Reject) => {
            let no_reason = || format!("{} rejected this, and gave no reason.", resolution.by);
            Answer::Deny(resolution.comment.clone().unwrap_or_else(no_reason))
        }
        _ => Answer::OwnPrompt,
    })
}

/// Waits for the run to end, and sits out a restart of its server. It ticks no clock, since dozens
/// of hooks may wait at once and a request has no due time.
async fn until_closed(source: &dyn Source, run: Run) -> Result<Run> {
    if run.status.finished() {
        return Ok(run);
    }
    let mut last_heard = Instant::now();
    loop {
        let refusal = match in_time(source, source.changes(None)).await {
            Ok(now) => match follow_run(source, &run.run_id, now.cursor).await {
                Ok(closed) => return Ok(closed),
                Err(refusal) => {
                    last_heard = Instant::now();
                    refusal
                }
            },
            Err(refusal) => refusal,
        };
        if refusal.code != Code::Unreachable || last_heard.elapsed() >= PATIENCE {
            return Err(refusal);
        }
        sleep(LOOK_EVERY).await;
    }
}

async fn follow_run(source: &dyn Source, id: &RunId, mut cursor: String) -> Result<Run> {
    loop {
        let run = in_time(source, source.run(id)).await?;
        if run.status.finished() {
            return Ok(run);
        }
        loop {
            let changes = source.changes(Some(&cursor)).await?;
            cursor = changes.cursor;
            if changes.runs.is_none_or(|runs| runs.contains(id)) {
                break;
            }
        }
    }
}

async fn watch_files(edits: &Edits, ticket: &Ticket, assistant: Assistant) -> Ending {
    loop {
        next_look().await;
        if ticket.is_torn_up() {
            return Ending::Unwanted(format!("it was settled in {}", assistant.product()));
        }
        if let Some(file) = edits.changed_by_stamp() {
            return Ending::Outdated(changed(file, "its diff was made"));
        }
    }
}

async fn follow(source: &dyn Source, id: &RunId, mut transcript: Transcript) -> Infallible {
    loop {
        let passages = transcript.new_passages();
        if !passages.is_empty() {
            // The request can be decided without them.
            let _ = source.add_to_transcript(id, passages).await;
        }
        next_look().await;
    }
}

/// Sleeps until the next whole second, so that all of a hook's looking takes one waking.
async fn next_look() {
    let into_second = Time::now().0.rem_euclid(1_000) as u64;
    sleep(LOOK_EVERY - Duration::from_millis(into_second)).await;
}

/// Returns the reason once nobody would read an answer.
async fn until_unwanted(mut signals: StopSignals, settings: &Settings) -> String {
    let product = settings.assistant.product();
    tokio::select! {
        () = signals.received() => format!("{product} stopped waiting"),
        Ok(()) = hang_up() => format!("{product} has gone"),
        () = sleep(settings.timeout) => format!("its time ran out, so {product} asks for itself"),
    }
}

/// An assistant that is killed leaves its hook alive, with nobody at the other end of stdout.
fn hang_up() -> oneshot::Receiver<()> {
    let (sender, receiver) = oneshot::channel();
    let watch = move || {
        // With no events asked for, only a hang-up or an error ends the wait.
        let mut stdout = [PollFd::from_borrowed_fd(
            rustix::stdio::stdout(),
            PollFlags::empty(),
        )];
        while poll(&mut stdout, None) == Err(rustix::io::Errno::INTR) {}
        if stdout[0]
            .revents()
            .intersects(PollFlags::ERR | PollFlags::HUP)
        {
            let _ = sender.send(());
        }
    };
    // Without the thread, the request still goes when its time runs out.
    let _ = std::thread::Builder::new()
        .stack_size(64 << 10)
        .spawn(watch);
    receiver
}

async fn withdraw(source: &dyn Source, run: &RunId, why: &str) -> Result<Run> {
    let cancel = Action::Cancel {
        run: run.clone(),
        gate: None,
        comment: Some(why.into()),
    };
    in_time(source, source.act(cancel)).await
}

async fn in_time<T>(source: &dyn Source, call: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, call).await.unwrap_or_else(|_| {
        let message = format!("{} did not answer in time", source.name());
        Err(Refusal::new(
            Code::Unreachable,
            message,
            "`holdpoint sources` tests each source.",
        ))
    })
}
