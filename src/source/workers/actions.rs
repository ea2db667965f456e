//! Starts one of our runs, or sends an action to its workflow.

use super::reads::Reading;
use super::{Workers, is_ours, our_run_of};
use crate::machine::{check_answer, offers};
use crate::model::{
    Action, Attention, Code, Reason, Refusal, Result, Run, RunId, RunStatus, Start, Verb, limits,
    permissions,
};
use crate::outside::http::found;
use crate::source::Source;
use crate::store::new_id;
use crate::worker::continuation_id;
use crate::worker::messages::{Order, Request, gate_of, value_of};

/// The run that the action is for, if that is one of ours.
pub fn our_run(action: &Action) -> Option<RunId> {
    match action {
        Action::Cancel { run, .. }
        | Action::Rerun { run, .. }
        | Action::Retry { run, .. }
        | Action::Repin { run, .. }
        | Action::Resolve { run, .. }
        | Action::Continue { run, .. }
        | Action::Dismiss { run, .. }
        | Action::Reassign { run, .. }
        | Action::Send { run, .. }
        | Action::MapWaits { run, .. } => is_ours(run).then(|| run.clone()),
        _ => our_run_of(gate_of(action)?),
    }
}

impl Workers {
    pub(super) async fn start_run(&self, start: Start) -> Result<Run> {
        let queue = &self.site.queue;
        // Asked first, so that nothing is written for a server that cannot be reached.
        let has_worker = self.has_worker(queue).await;
        if let Err(unreachable) = &has_worker {
            // A mistake in the file is the better thing to hear of.
            self.site.project.new_run(&self.who, start)?;
            return Err(unreachable.clone());
        }
        if has_worker == Ok(true) {
            self.site.shared.check_signed_in(queue).await?;
        }
        let mut run = self
            .read_back(&self.site.start(&self.who, start).await?)
            .await?;
        if has_worker == Ok(false) && run.status == RunStatus::Running {
            let detail = format!(
                "No worker polls task queue {queue}. It goes on once `holdpoint worker` runs with this source."
            );
            (run.status, run.attention) = (
                RunStatus::Waiting,
                Some(Attention::new(Reason::Stuck, detail)),
            );
        }
        Ok(run)
    }

    async fn has_worker(&self, queue: &str) -> Result<bool> {
        let temporal = &self.site.temporal;
        temporal.asker.has_worker(&temporal.api, queue).await
    }

    pub(super) async fn act_on(&self, id: &RunId, mut action: Action) -> Result<Run> {
        let reading = self.read(id).await?;
        let verb = action.verb();
        self.check(&reading, &action).await?;
        let mut stored = None;
        // Any value may hold a secret, even where no schema says so.
        if let Some(value) = value_of(&mut action).and_then(Option::take) {
            limits::check_value("the value", &value)?;
            stored = Some(reading.folder().put_salted(&value).await?);
        }
        let who = self.who.clone();

        if matches!(verb, Verb::Rerun | Verb::Continue) {
            let queue = &reading.description.info.task_queue;
            if !self.has_worker(queue).await? {
                let message =
                    format!("no worker polls task queue {queue}, and a re-run is started by one");
                return Err(Refusal::new(
                    Code::Unreachable,
                    message,
                    "Nothing was started. Run `holdpoint worker` with this source.",
                ));
            }
            let child = if verb == Verb::Continue {
                continuation_id(id)
            } else {
                RunId(new_id()?)
            };
            self.site
                .order(
                    queue,
                    &child,
                    &Order::Rerun {
                        id: child.clone(),
                        who,
                        action,
                        stored,
                    },
                )
                .await?;
            return self.read_back(&child).await;
        }
        let sent = self
            .site
            .request(
                id,
                &Request::Act {
                    who,
                    action,
                    stored,
                },
            )
            .await;
        let reply = found(sent.map_err(explain_doubt))?;
        let reply = reply.ok_or_else(|| Refusal::stale_gate("this run has just ended", id))?;
        reply.refusal.map_or(Ok(()), Err)?;
        let mut run = self.read_back(id).await?;
        if verb == Verb::Cancel && !run.status.finished() {
            run.notes
                .push("Its worker has been asked to stop its step. It is cancelled then, unless that step ends it first.".into());
        }
        Ok(run)
    }

    /// Its workflow checks all this too, but only once it has a worker.
    async fn check(&self, reading: &Reading<'_>, action: &Action) -> Result<()> {
        let verb = action.verb();
        let run = reading.brief_run().await;
        permissions::check_actor(&self.who, verb, Some(&reading.summary.run))?;
        if let Some(id) =
            gate_of(action).filter(|id| run.gate.as_ref().is_none_or(|gate| gate.gate_id != **id))
        {
            reading.gate(id).await?.check_current(None)?;
        }
        if !reading.description.info.is_open() && verb != Verb::Rerun {
            run.actions.check(
                verb,
                &format!("this run has already ended as {}", run.status),
            )?;
        }
        match action {
            Action::Answer(vote) => {
                let book = reading.book().await?;
                let gate = book.gate(&vote.gate)?;
                let content = gate.content(&reading.folder()).await?;
                gate.record
                    .check_current(&run.run_id, vote.seen.as_deref())?;
                permissions::check_voter(&self.who, &gate.record)?;
                check_answer(&gate.record, &content, vote.value.clone()).map(drop)
            }
            Action::Continue { .. } => offers::check(&reading.summary.run, None, verb),
            Action::Send { .. } | Action::MapWaits { .. } => Err(Refusal::not_offered(
                "this run takes only its gates' answers",
            )),
            _ => Ok(()),
        }
    }

    /// If the run cannot be read, the error is `UNCONFIRMED`, so that nobody repeats the change.
    async fn read_back(&self, id: &RunId) -> Result<Run> {
        self.watch.expect_change();
        self.run(id).await.map_err(|refusal| {
            let message = format!("that was recorded, but the run cannot be read back: {refusal}");
            Refusal::new(
                Code::Unconfirmed,
                message,
                format!("Do not repeat it. Look with `holdpoint show {id}`."),
            )
        })
    }
}

fn explain_doubt(mut refusal: Refusal) -> Refusal {
    if refusal.code == Code::Unconfirmed {
        refusal.hint = "It may yet be applied. Check that `holdpoint worker` is running, and look at the run before you repeat it.".into();
    }
    refusal
}
