//! Answers and re-runs. Each is checked against the run as it stands, and sent once.

use serde_json::{Value, json};

use super::Wf;
use super::rpc::State;
use super::sent::Claim;
use super::view::{self, NO_CANCEL, NO_DUE_TIME, NO_RETRY, Pause, UNSURE};
use crate::model::{Action, Code, Refusal, Result, Run, RunId, RunStatus, Verb, Vote, limits};
use crate::source::ledger::Entry;

pub fn moved_on(run: &RunId) -> Refusal {
    let hint = format!("Nothing was sent. See where the run is with `holdpoint show {run}`.");
    Refusal::new(
        Code::StaleGate,
        "the run no longer waits at this gate",
        hint,
    )
}

impl Wf {
    pub async fn apply(&self, action: Action) -> Result<Run> {
        match action {
            Action::Answer(vote) => self.resume(vote, Verb::Answer).await,
            Action::Reject(vote) => self.resume(vote, Verb::Reject).await,
            Action::Rerun {
                run,
                params,
                critique,
            } => self.rerun(&run, params, critique).await,
            Action::Retry { run, .. } => self.reopen(&run).await,
            Action::Cancel { .. } => Err(Refusal::not_offered(NO_CANCEL)),
            Action::Extend { .. } => Err(Refusal::not_offered(NO_DUE_TIME)),
            Action::Repin { .. } => Err(Refusal::not_offered(
                "wf's pins are repaired in wf; then answer again",
            )),
            Action::Resolve { .. } => Err(Refusal::not_offered("wf does not track effects")),
            Action::AskAgain { .. } => Err(Refusal::not_offered("wf has no agent gates")),
        }
    }

    async fn resume(&self, vote: Vote, verb: Verb) -> Result<Run> {
        let run = view::run_of(&vote.gate.0).ok_or_else(|| Refusal::no_gate(&vote.gate))?;
        limits::check_comment(vote.comment.as_deref())?;
        // Claim first and look second, so that no other process here can answer in between.
        let mut claim = Claim::take(&self.ledger, &run).await?;
        let state = self
            .rpc
            .inspect(&run)
            .await?
            .ok_or_else(|| Refusal::no_gate(&vote.gate))?;
        if view::gate_id(&run, &state).as_ref() != Some(&vote.gate) {
            return Err(moved_on(&run));
        }
        if claim.marked(&vote.gate)? {
            let hint = format!("Nothing was sent now. See `holdpoint show {run}`.");
            return Err(Refusal::new(Code::Unconfirmed, UNSURE, hint));
        }
        let sent = async {
            let (outcome, payload) = self.checked(&run, &state, &vote, verb).await?;
            claim.mark(&vote.gate)?;
            let params =
                json!({"run_id": run, "resume_outcome": outcome, "resume_payload": payload});
            self.rpc.advance("runs.resume", params).await
        };
        let sent = sent.await;
        if !sent
            .as_ref()
            .is_err_and(|refusal| refusal.code == Code::Unconfirmed)
        {
            // A mark that stays names a gate that has passed, or else shows in Attention.
            drop(claim.clear());
        }
        drop(claim);
        let after = sent.map_err(|refusal| {
            if refusal.code == Code::NotFound {
                moved_on(&run)
            } else {
                refusal
            }
        })?;
        if after.blocked() && view::gate_id(&run, &after).is_none_or(|gate| gate == vote.gate) {
            let hint = "The answer was not used, and the gate still waits. Repair that in wf, then answer again.";
            return Err(Refusal::new(
                Code::Blocked,
                format!("wf cannot resume the run: {}", after.obstacles()),
                hint,
            ));
        }
        let rejection = vote.comment.filter(|_| verb == Verb::Reject);
        let kept = rejection.map(|comment| Entry {
            rejection: Some(comment),
            ..self.ledger.get(&run)
        });
        Ok(self.afterwards(&run, &after, kept).await)
    }

    async fn checked(
        &self,
        run: &RunId,
        state: &State,
        vote: &Vote,
        verb: Verb,
    ) -> Result<(String, Value)> {
        let Pause {
            gate,
            answer,
            reject,
        } = self
            .pause(run, state, None)
            .await?
            .ok_or_else(|| moved_on(run))?;
        gate.check_current(vote.seen.as_deref())?;
        let form =
            if verb == Verb::Reject { reject } else { answer }.filter(|_| gate.actions.has(verb));
        let form = form
            .ok_or_else(|| Refusal::not_offered(gate.actions.why_not(verb).unwrap_or_default()))?;
        form.checked(vote.value.clone())
    }

    /// Lifts the mark of an unconfirmed answer. Nothing is sent.
    async fn reopen(&self, id: &RunId) -> Result<Run> {
        let state = self
            .rpc
            .inspect(id)
            .await?
            .ok_or_else(|| Refusal::no_run(id))?;
        let gate =
            view::gate_id(id, &state).ok_or_else(|| Refusal::not_offered("the run has ended"))?;
        let mut claim = Claim::take(&self.ledger, id).await?;
        if !claim.marked(&gate)? {
            return Err(Refusal::not_offered(NO_RETRY));
        }
        claim.clear()?;
        drop(claim);
        self.one_run(id).await
    }

    async fn rerun(
        &self,
        id: &RunId,
        params: Option<Value>,
        critique: Option<String>,
    ) -> Result<Run> {
        limits::check_comment(critique.as_deref())?;
        let parent = self.one_run(id).await?;
        let unknown = params.is_none();
        let input = params.unwrap_or(parent.params);
        limits::check_value("the params", &input)?;
        if !input.is_object() {
            let message = if unknown {
                "wf does not give back a run's input"
            } else {
                "the params must be an object"
            };
            let hint = "Give the input with --params, or add store=DIR to the source so that it can be read there.";
            return Err(Refusal::new(Code::InvalidParams, message, hint));
        }
        let state = self
            .rpc
            .advance(
                "runs.start",
                json!({"deployment_id": parent.workflow, "workflow_input": input}),
            )
            .await?;
        let Some(child) = &state.run_id else {
            let message = format!("wf cannot start {}: {}", parent.workflow, state.obstacles());
            return Err(Refusal::new(
                Code::Blocked,
                message,
                "Nothing was started. Repair that in wf, then re-run.",
            ));
        };
        let entry = Entry {
            parent: Some(id.clone()),
            earlier: parent.attempt,
            critique: critique.or(self.ledger.get(id).rejection),
            params: Some(input),
            rejection: None,
        };
        Ok(self.afterwards(child, &state, Some(entry)).await)
    }

    /// The change stands, so a failure to record or read the run must not look like a refusal.
    async fn afterwards(&self, id: &RunId, state: &State, entry: Option<Entry>) -> Run {
        let unkept = entry.and_then(|entry| self.ledger.put(id, &entry).err());
        let row = self.row(id, state).await.ok().flatten();
        let mut run = self
            .shown_run(id, state, row.as_ref())
            .await
            .unwrap_or_else(|refusal| Run {
                run_id: id.clone(),
                source: self.name.clone(),
                status: RunStatus::Waiting,
                notes: vec![format!(
                    "That was applied, but the run's gate could not be read: {refusal}"
                )],
                ..Run::default()
            });
        run.notes.extend(unkept.map(|refusal| {
            format!("That was applied, but not recorded on this machine: {refusal}")
        }));
        run
    }
}
