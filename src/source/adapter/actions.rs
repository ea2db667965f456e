//! Carries out an action: read again, refuse what is stale or not offered, write once, read back.
//!
//! Few engines have a conditional write, so the read just before it is the only protection.

use super::local_state::LocalState;
use super::unconfirmed::SentAnswers;
use crate::model::{Action, Code, GateId, Refusal, Result, Run, RunId, Verb, Vote, limits};
use crate::outside::contract::{
    APPLIED, Choice, GateReading, OutsideEngine, Purpose, Rerun, RunReading,
};
use crate::outside::messages;

pub struct Actions<'a, E> {
    pub engine: &'a E,
    pub local: &'a LocalState,
}

impl<E: OutsideEngine> Actions<'_, E> {
    pub async fn apply(&self, action: Action) -> Result<Run> {
        match action {
            Action::Answer(vote) => self.decide(Choice::Answer, vote).await,
            Action::Reject(vote) => self.decide(Choice::Reject, vote).await,
            Action::Cancel { run, gate, comment } => self.cancel(&run, gate, comment).await,
            Action::Retry { run, .. } => self.retry(&run).await,
            Action::Rerun {
                run,
                params,
                critique,
            } => self.rerun(&run, Rerun { params, critique }).await,
            Action::Extend { .. } => Self::refuse(Verb::Extend),
            Action::Repin { .. } => Self::refuse(Verb::Repin),
            Action::Resolve { .. } => Self::refuse(Verb::Resolve),
            Action::AskAgain { .. } => Self::refuse(Verb::AskAgain),
            Action::Continue { .. } => Self::refuse(Verb::Continue),
            Action::Dismiss { .. } => Self::refuse(Verb::Dismiss),
            Action::HandBack { .. } => Self::refuse(Verb::HandBack),
            Action::Reassign { .. } => Self::refuse(Verb::Reassign),
            Action::Send {
                run,
                name,
                args,
                seen,
            } => {
                let run = self.engine.send(&run, &name, args, seen.as_deref()).await?;
                Ok(self.read_back(run, Ok(())).await)
            }
            Action::MapWaits { run, mapping } => {
                let run = self.engine.map_waits(&run, mapping).await?;
                Ok(self.read_back(run, Ok(())).await)
            }
        }
    }

    /// For an action that no outside engine has a write for.
    fn refuse(verb: Verb) -> Result<Run> {
        Self::check_supported(verb)?;
        Err(messages::cannot(E::NAME, verb))
    }

    fn check_supported(verb: Verb) -> Result<()> {
        match E::UNSUPPORTED.iter().find(|(listed, _)| *listed == verb) {
            Some((_, why)) => Err(Refusal::not_offered(*why)),
            None => Ok(()),
        }
    }

    async fn decide(&self, choice: Choice, vote: Vote) -> Result<Run> {
        Self::check_supported(choice.verb())?;
        limits::check_comment(vote.comment.as_deref())?;
        let comment = vote.comment.clone();
        let run = match &self.local.answers {
            Some(answers) => self.decide_at_most_once(answers, choice, vote).await?,
            None => {
                let reading = self.engine.read_gate(&vote.gate, Purpose::Write).await?;
                check_decidable(&reading, choice, &vote)?;
                self.engine.decide(reading, choice, vote).await?
            }
        };
        let recorded = match (choice, comment) {
            (Choice::Reject, Some(comment)) => self.local.record_rejection(&run.run_id, comment),
            _ => Ok(()),
        };
        Ok(self.read_back(run, recorded).await)
    }

    /// Records the answer before it is sent, and keeps the record unless the outcome is known.
    async fn decide_at_most_once(
        &self,
        answers: &SentAnswers,
        choice: Choice,
        vote: Vote,
    ) -> Result<Run> {
        let run = answers.run_of(&vote.gate)?;
        // Lock first and read second, so that no other process here can answer in between.
        let mut record = answers.lock(&run).await?;
        let reading = self.engine.read_gate(&vote.gate, Purpose::Write).await?;
        if record.names(&vote.gate)? {
            let detail = self.local.unconfirmed_detail();
            let hint = format!("Nothing was sent now. See `holdpoint show {run}`.");
            return Err(Refusal::new(Code::Unconfirmed, detail, hint));
        }
        check_decidable(&reading, choice, &vote)?;
        record.write(&vote.gate)?;
        let result = self.engine.decide(reading, choice, vote).await;
        let in_doubt = matches!(&result, Err(refusal) if refusal.code == Code::Unconfirmed);
        if !in_doubt {
            // If this fails, the record names a gate that has passed, or else shows in Attention.
            let _ = record.clear();
        }
        result
    }

    async fn cancel(
        &self,
        id: &RunId,
        at_gate: Option<GateId>,
        comment: Option<String>,
    ) -> Result<Run> {
        let reading = self.read_run(id, Verb::Cancel, comment.as_deref()).await?;
        if let Some(at_gate) = at_gate {
            let gate = reading.gates.iter().find(|gate| gate.gate_id == at_gate);
            let gate = gate.ok_or_else(|| messages::gate_is_gone(&reading.run.run_id))?;
            gate.check_current(None)?;
        }
        Self::check_offered(&reading.run, Verb::Cancel)?;
        let run = self.engine.cancel(reading, comment).await?;
        Ok(self.read_back(run, Ok(())).await)
    }

    async fn retry(&self, id: &RunId) -> Result<Run> {
        if let Some(answers) = &self.local.answers {
            return self.forget_unconfirmed_answer(answers, id).await;
        }
        let reading = self.read_run(id, Verb::Retry, None).await?;
        Self::check_offered(&reading.run, Verb::Retry)?;
        let run = self.engine.retry(reading).await?;
        Ok(self.read_back(run, Ok(())).await)
    }

    /// Lets the gate be answered again. Nothing is sent.
    async fn forget_unconfirmed_answer(&self, answers: &SentAnswers, id: &RunId) -> Result<Run> {
        let run = self.engine.read_run(id, Purpose::Show).await?.run;
        let Some(gate) = &run.gate else {
            return Err(Refusal::not_offered("the run has ended"));
        };
        let mut record = answers.lock(id).await?;
        if !record.names(&gate.gate_id)? {
            return Err(Refusal::not_offered(self.local.nothing_to_retry()));
        }
        record.clear()?;
        drop(record);
        Ok(self.local.apply_to_run(run))
    }

    async fn rerun(&self, id: &RunId, rerun: Rerun) -> Result<Run> {
        let critique = rerun.critique.as_deref();
        let reading = self.read_run(id, Verb::Rerun, critique).await?;
        Self::check_offered(&reading.run, Verb::Rerun)?;
        let parent = reading.run.clone();
        let child = self.engine.rerun(reading, rerun.clone()).await?;
        let recorded = self.local.record_rerun(&child.run_id, parent, rerun);
        Ok(self.read_back(child, recorded).await)
    }

    /// Reads the run for a write, unless the action can be refused without a request.
    async fn read_run(
        &self,
        id: &RunId,
        verb: Verb,
        comment: Option<&str>,
    ) -> Result<RunReading<E::RunState>> {
        Self::check_supported(verb)?;
        limits::check_comment(comment)?;
        let mut reading = self.engine.read_run(id, Purpose::Write).await?;
        reading.run = self.local.apply_to_run(reading.run);
        Ok(reading)
    }

    fn check_offered(run: &Run, verb: Verb) -> Result<()> {
        run.actions.check(verb, &E::why_not_offered(run, verb))
    }

    /// The write was applied, so a failure to record it is only a note on the run.
    async fn read_back(&self, expected: Run, recorded: Result<()>) -> Run {
        let run = self.engine.read_back(expected).await;
        let mut run = self.local.apply_to_run(run);
        if let Err(refusal) = recorded {
            let note = format!("{APPLIED}, but not recorded on this machine: {refusal}");
            run.notes.push(note);
        }
        run
    }
}

fn check_decidable<State>(reading: &GateReading<State>, choice: Choice, vote: &Vote) -> Result<()> {
    reading.gate.check_current(vote.seen.as_deref())?;
    if let Some(refusal) = &reading.barred {
        return Err(refusal.clone());
    }
    let verb = choice.verb();
    let otherwise = format!("this gate does not offer `{verb}`");
    reading.gate.actions.check(verb, &otherwise)
}
