//! Reviewing and re-running. GitHub's replies to these say little, so the run is read again around them.

use std::time::Duration;

use serde_json::{Value, json};

use super::reader::Reader;
use super::view::Attempt;
use crate::model::{Code, Refusal, Result, Run, RunStatus, Vote, text};
use crate::outside::contract::{Choice, GateReading, moved_on};
use crate::outside::json::Lenient;
use crate::outside::messages::gate_is_gone;

/// How many seconds a new attempt is given to appear.
const RERUN_WAIT: usize = 10;

impl Reader {
    pub async fn decide(
        &self,
        reading: GateReading<(Attempt, Value)>,
        choice: Choice,
        vote: Vote,
    ) -> Result<Run> {
        let GateReading {
            gate,
            state: (attempt, environment),
            ..
        } = reading;
        gate.checked_answer(vote.value)?;
        // Comparing took several requests, in which time the run may have moved on.
        if !self.waits_as_before(&attempt).await? {
            return Err(gate_is_gone(&gate.run_id));
        }
        let state = if choice == Choice::Answer {
            "approved"
        } else {
            "rejected"
        };
        let comment = vote
            .comment
            .unwrap_or_else(|| format!("{} in holdpoint.", text::capitalise(state)));
        let body = json!({"environment_ids": [environment], "state": state, "comment": comment});
        match self
            .post(&attempt, "pending_deployments", Some(&body), 422)
            .await
        {
            Ok(None) => {}
            // One refusal covers a gate that was decided and a caller who may not decide it.
            Ok(Some(_)) if !self.waits_as_before(&attempt).await? => {
                return Err(gate_is_gone(&gate.run_id));
            }
            Ok(Some(_)) => {
                let message = "GitHub refused the review: you may not give it, or it has been given and only a timer is left";
                return Err(Refusal::new(
                    Code::NotAllowed,
                    message,
                    "Nothing was recorded. `holdpoint show` lists the reviews.",
                ));
            }
            Err(refusal)
                if refusal.code == Code::Unconfirmed
                    && self.was_applied(&attempt, &body).await.unwrap_or(false) => {}
            Err(refusal) => return Err(refusal),
        }
        Ok(moved_on(attempt.run(&[]), RunStatus::Running))
    }

    /// Returns GitHub's words if it replies with the status `refused`.
    pub async fn post(
        &self,
        attempt: &Attempt,
        route: &str,
        body: Option<&Value>,
        refused: u16,
    ) -> Result<Option<String>> {
        let path = ["actions", "runs", &attempt.row["id"].to_string(), route];
        let reply = self.api.post(&attempt.repo, &path, body, refused).await?;
        Ok((reply.status == refused).then(|| reply.error_body()["message"].text().into()))
    }

    /// After a lost reply: whether the review has gone, and one like ours is listed.
    async fn was_applied(&self, attempt: &Attempt, review: &Value) -> Result<bool> {
        let me = self.api.get("", &["user"], &[]).await?;
        let is_ours = |listed: &Value| {
            let mut environments = listed["environments"].items().iter();
            listed["user"]["login"] == me["login"]
                && ["state", "comment"]
                    .iter()
                    .all(|key| listed[key] == review[key])
                && environments.any(|one| one["id"] == review["environment_ids"][0])
        };
        Ok(!self.waits_as_before(attempt).await?
            && self.reviews(attempt).await?.iter().any(is_ours))
    }

    /// GitHub's reply does not name the new attempt, which takes a moment to appear.
    pub async fn run_again(&self, parent: Attempt, route: &str) -> Result<Run> {
        if let Some(said) = self.post(&parent, route, None, 409).await? {
            return Err(Refusal::not_offered(format!("GitHub refused: {said}")));
        }
        let attempt = parent.number() + 1;
        let run_id = parent.id_of(attempt);
        for _ in 0..RERUN_WAIT {
            if self.attempt(&run_id).await.is_ok() {
                break;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let parent = parent.run(&[]);
        Ok(moved_on(
            Run {
                run_id,
                attempt,
                parent_job_id: Some(parent.run_id.clone()),
                error: None,
                ..parent
            },
            RunStatus::Running,
        ))
    }
}
