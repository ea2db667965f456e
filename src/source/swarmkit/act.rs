//! Changes to a server. It has no conditional write, so each reads again first and is sent once.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::api::{Item, Job};
use super::lookup::{EARLIER_LABEL, PARENT_LABEL};
use super::queue::{Queue, Round};
use super::roster::Roster;
use super::runs::{CRITIQUE, params_schema};
use super::signing::Signing;
use super::{SwarmKit, asking};
use crate::model::{Action, Code, Refusal, Result, Run, RunId, Verb, Vote, limits, schema};
use crate::source::ledger::Entry;

impl SwarmKit {
    pub async fn apply(&self, action: Action) -> Result<Run> {
        match action {
            Action::Answer(vote) => self.decide(vote, true).await,
            Action::Reject(vote) => self.decide(vote, false).await,
            Action::Cancel { run, gate, .. } => {
                let run = self.offering(&run, Verb::Cancel).await?;
                if gate.is_some() {
                    let hint = "Nothing was changed. Look at the run again.";
                    return Err(Refusal::new(
                        Code::StaleGate,
                        "the run has moved on from that gate",
                        hint,
                    ));
                }
                self.command(&run.run_id, "stop").await
            }
            Action::Retry { run, .. } => {
                self.command(&self.offering(&run, Verb::Retry).await?.run_id, "resume")
                    .await
            }
            Action::Rerun {
                run,
                params,
                critique,
            } => {
                self.rerun(self.offering(&run, Verb::Rerun).await?, params, critique)
                    .await
            }
            Action::Extend { .. } => Err(Refusal::not_offered("SwarmKit's gates have no due time")),
            Action::Repin { .. } => Err(Refusal::not_offered("SwarmKit pins no files")),
            Action::Resolve { .. } => Err(Refusal::not_offered("SwarmKit does not track effects")),
            Action::AskAgain { .. } => Err(Refusal::not_offered(
                "SwarmKit runs its own agents; re-run instead",
            )),
        }
    }

    async fn offering(&self, id: &RunId, verb: Verb) -> Result<Run> {
        let run = self.one_run(id).await?;
        if let Some(why) = self.roster().await?.read_only() {
            return Err(Refusal::new(
                Code::NotAllowed,
                why,
                "Use a key that may run jobs.",
            ));
        }
        run.actions
            .check(verb, &format!("a run that is {} has no {verb}", run.status))?;
        Ok(run)
    }

    async fn command(&self, run: &RunId, verb: &str) -> Result<Run> {
        self.api
            .post::<IgnoredAny>(&["jobs", &run.0, verb], &json!({}))
            .await?;
        Ok(self.afterwards(run).await)
    }

    /// The change stands, so a failure to read the run must not look like a refusal.
    async fn afterwards(&self, id: &RunId) -> Run {
        self.one_run(id).await.unwrap_or_else(|refusal| Run {
            run_id: id.clone(),
            source: self.name.clone(),
            notes: vec![format!(
                "That was recorded, but the run could not be read afterwards: {refusal}"
            )],
            ..Run::default()
        })
    }

    async fn decide(&self, vote: Vote, approve: bool) -> Result<Run> {
        limits::check_comment(vote.comment.as_deref())?;
        if !approve && vote.value.is_some() {
            let hint = "Leave the value out.";
            return Err(Refusal::new(
                Code::InvalidAnswer,
                "a rejection takes no value here",
                hint,
            ));
        }
        let (roster, queue) = tokio::try_join!(Roster::read(&self.api), self.queue())?;
        let run = match queue.rounds.iter().find(|round| round.id == vote.gate) {
            Some(round) => self.sign(round, &roster, vote, approve).await?,
            None => self.reply(&queue, &roster, vote, approve).await?,
        };
        Ok(self.afterwards(&run).await)
    }

    async fn sign(
        &self,
        round: &Round,
        roster: &Roster,
        vote: Vote,
        approve: bool,
    ) -> Result<RunId> {
        let verdict = self.api.verdict(&round.first().gate_id).await?;
        let job = self.job(&round.run).await?;
        let signing = Signing {
            round,
            roster,
            job: job.as_ref(),
            verdict: Some(&verdict),
        };
        let gate = self.signing_gate(&signing);
        gate.check_current(vote.seen.as_deref())?;
        let ballots = self.ballots(&signing)?;
        let role = vote
            .value
            .as_ref()
            .and_then(|value| value["role"].as_str())
            .map(String::from);
        // A role that was on offer when the gate was shown may be the only one left.
        if approve && (role.is_none() || gate.answer_schema.is_some()) {
            gate.checked_answer(vote.value)?;
        }
        let item = ballots
            .into_iter()
            .find(|item| role.as_ref().is_none_or(|role| item.role == *role));
        let item = item.ok_or_else(|| {
            let message = format!(
                "{} cannot sign for {} now",
                roster.me,
                role.unwrap_or_default()
            );
            Refusal::new(
                Code::NotAllowed,
                message,
                "`holdpoint gate GATE` shows which roles are open.",
            )
        })?;
        let outcome = if approve { "approve" } else { "reject" };
        self.write(
            item,
            "resolve",
            json!({"outcome": outcome, "comment": vote.comment.unwrap_or_default()}),
        )
        .await?;
        Ok(gate.run_id)
    }

    async fn reply(
        &self,
        queue: &Queue,
        roster: &Roster,
        vote: Vote,
        approve: bool,
    ) -> Result<RunId> {
        let asking = self.live_asking(queue, &vote.gate.0).await?;
        let (gate, item) = (self.asking_gate(&asking, roster), asking.item);
        gate.check_current(vote.seen.as_deref())?;
        self.may_answer(item, roster)?;
        let (question, comment) = (item.kind == "input", vote.comment.unwrap_or_default());
        if question && !comment.trim().is_empty() {
            let message =
                "a question takes no comment: SwarmKit would hand it to the agent as the answer";
            return Err(Refusal::new(
                Code::InvalidAnswer,
                message,
                "Nothing was sent. Leave the comment out.",
            ));
        }
        let value = if approve {
            gate.checked_answer(vote.value)?
        } else {
            Value::Null
        };
        let (verb, body) = match (question, approve) {
            (true, true) => (
                "answer",
                json!({"answer": asking::spelled(item, value.as_str().unwrap_or_default())?}),
            ),
            (true, false) => ("reject", json!({})),
            (false, true) => ("approve", json!({"comment": comment})),
            (false, false) => ("reject", json!({"comment": comment})),
        };
        self.write(item, verb, body).await?;
        Ok(gate.run_id)
    }

    /// One item is quick to read, which keeps short the moment in which another's vote could be overwritten.
    async fn write(&self, item: &Item, verb: &str, body: Value) -> Result<()> {
        if self.api.get::<Item>(&["review", &item.id], &[]).await? != *item {
            let hint = "Nothing was recorded. Look at the gate again.";
            return Err(Refusal::new(
                Code::StaleGate,
                "this gate changed just now",
                hint,
            ));
        }
        self.api
            .post::<Item>(&["review", &item.id, verb], &body)
            .await
            .map(drop)
    }

    async fn rerun(
        &self,
        parent: Run,
        params: Option<Value>,
        critique: Option<String>,
    ) -> Result<Run> {
        limits::check_comment(critique.as_deref())?;
        let (id, params) = (&parent.run_id, params.unwrap_or(parent.params));
        limits::check_value("the params", &params)?;
        schema::check(&params_schema(), &params, Code::InvalidParams, "the params")?;
        let critique = match critique {
            Some(given) => Some(given),
            // The job's output has the approvers' comments mixed in.
            None => {
                let queue = self.queue().await?;
                queue
                    .rounds_of(id)
                    .iter()
                    .rev()
                    .find_map(|round| Some(round.objection()?.comment.clone()))
            }
        };
        let mut input = params["input"].as_str().unwrap_or_default().to_owned();
        if let Some(critique) = critique.filter(|critique| !critique.trim().is_empty()) {
            input.extend([CRITIQUE, &critique]);
        }
        let mut labels = self
            .events_of(id)
            .await?
            .into_iter()
            .next()
            .map(|event| event.labels)
            .unwrap_or_default();
        labels.insert(PARENT_LABEL.into(), id.0.as_str().into());
        labels.insert(EARLIER_LABEL.into(), parent.attempt.to_string().into());
        let body = json!({"input": input, "parent_job_id": id, "correlation_id": parent.correlation_id, "labels": labels});
        let job: Job = self.api.post(&["run", &parent.workflow], &body).await?;

        // The labels show only once an agent has started.
        let entry = Entry {
            parent: Some(id.clone()),
            earlier: parent.attempt,
            ..Entry::default()
        };
        let kept = self.ledger.put(&job.job_id, &entry);
        let mut run = self.afterwards(&job.job_id).await;
        run.notes.extend(
            kept.err()
                .map(|refusal| format!("Its parent was not recorded on this machine: {refusal}")),
        );
        Ok(run)
    }
}
