//! Carries out what is asked of a run between its steps: gathers the facts, and gives them to the machine.

use serde_json::Value;

use super::convention::tally;
use super::messages::{AgentEnd, Applied, Apply, At, Reply, Request, gate_of, value_of};
use super::open_run::OpenRun;
use super::site::Site;
use crate::engine::reassign::NewRoles;
use crate::machine::{self, Files, Input, Repin, offers};
use crate::model::{Action, Actor, Code, Decision, Refusal, Result, Time, Verb, Vote, Who, limits};
use crate::workflow::Project;

/// An error is trouble that Temporal should wait out.
pub async fn apply(site: &Site, apply: Apply) -> Result<Applied> {
    let is_awaited = apply.is_awaited;
    match try_to_apply(site, apply).await {
        Err(refusal) if is_awaited || refusal.code != Code::StoreError => {
            let reply = Reply {
                refusal: Some(refusal),
                ..Reply::default()
            };
            Ok(Applied { head: None, reply })
        }
        applied => applied,
    }
}

async fn try_to_apply(
    site: &Site,
    Apply {
        at, request, now, ..
    }: Apply,
) -> Result<Applied> {
    let mut run = OpenRun::open(site, &at).await?;
    let mut voted_at = None;
    match request {
        Request::Act {
            who,
            mut action,
            stored,
        } => {
            if let (Some(value), Some(stored)) = (value_of(&mut action), stored) {
                *value = Some(run.folder.get_salted(&stored).await?);
            }
            voted_at = gate_of(&action).cloned();
            run.act(&who, action, now).await?;
        }
        Request::Tick => {
            let files = &run.files(None).await?;
            run.advance(Input::Tick { files }, now).await?;
        }
        Request::TakeTurn => drop(run.advance(Input::TakeTurn, now).await?),
        Request::Supersede { who, by } => drop(
            run.advance(Input::Supersede { who: &who, by: &by }, now)
                .await?,
        ),
        Request::NoteRerun => drop(run.state.run.note_rerun()),
        Request::NoteContinued(by) => run.state.run.note_continued(by),
        Request::AgentEnded(end) => run = agent_ended(run, &at, end, now).await?,
    }
    if let Some(refusal) = run
        .refusal
        .as_mut()
        .filter(|refusal| refusal.code == Code::Blocked)
    {
        site.name_copy(refusal);
    }
    let gate = voted_at.and_then(|id| run.book.gate(&id).ok());
    let reply = Reply {
        tally: gate.map(|gate| tally(&gate.record)),
        has_ended: run.state.run.status.finished(),
        refusal: run.refusal.take(),
    };
    Ok(Applied {
        head: Some(run.save(now).await?),
        reply,
    })
}

impl OpenRun<'_> {
    async fn act(&mut self, who: &Who, action: Action, now: Time) -> Result<()> {
        if let Some(gate) = gate_of(&action) {
            // For an earlier gate, this says who decided it.
            self.book
                .gate(gate)?
                .record
                .check_current(&self.state.run.id, None)?;
        }
        let needs_files = matches!(action.verb(), Verb::Retry | Verb::Extend);
        let files = &if needs_files {
            self.files(None).await?
        } else {
            Files::default()
        };
        let input = match action.clone() {
            Action::Answer(vote) => return self.vote(who, Decision::Approve, vote, now).await,
            Action::Reject(vote) => return self.vote(who, Decision::Reject, vote, now).await,
            Action::Repin { seen, comment, .. } => {
                return self.repin(who, seen, comment, now).await;
            }
            Action::Reassign { comment, .. } => return self.reassign(who, comment, now).await,
            Action::Cancel { comment, .. } => Input::Cancel {
                who,
                gate: gate_of(&action),
                comment,
            },
            Action::Dismiss { comment, .. } => Input::Dismiss { who, comment },
            Action::Retry { comment, .. } => Input::Retry {
                who,
                comment,
                files,
            },
            Action::Resolve {
                happened,
                output,
                seen,
                comment,
                ..
            } => {
                let output = happened.then(|| output.unwrap_or_default());
                Input::Resolve {
                    who,
                    output,
                    seen,
                    comment,
                }
            }
            Action::Extend { gate, by, comment } => {
                let input = Input::Extend {
                    who,
                    gate: &gate,
                    by,
                    comment,
                    files,
                };
                return self.advance(input, now).await.map(drop);
            }
            Action::AskAgain {
                gate,
                profile,
                hint,
            } => {
                let profile = self.site.project.profile_to_ask_again(
                    &self.workflow,
                    &self.state.run,
                    profile,
                );
                let input = Input::AskAgain {
                    who,
                    gate: &gate,
                    profile,
                    hint,
                };
                return self.advance(input, now).await.map(drop);
            }
            _ => {
                return Err(Refusal::not_offered(format!(
                    "this run does not offer `{}`",
                    action.verb()
                )));
            }
        };
        self.advance(input, now).await.map(drop)
    }

    async fn vote(
        &mut self,
        who: &Who,
        decision: Decision,
        mut vote: Vote,
        now: Time,
    ) -> Result<()> {
        let mut answer = Ok(Value::Null);
        if let (Decision::Approve, Some(gate)) = (decision, &self.state.gate) {
            // What cannot be shown cannot be approved.
            for artifact in &gate.artifacts {
                self.folder.get(&artifact.digest).await?;
            }
            answer = machine::check_answer(gate, &self.state.content, vote.value.take());
        }
        let files = &self.files(None).await?;
        self.advance(
            Input::Vote {
                who,
                decision,
                vote,
                answer,
                files,
            },
            now,
        )
        .await
        .map(drop)
    }

    async fn repin(
        &mut self,
        who: &Who,
        seen: Option<String>,
        comment: Option<String>,
        now: Time,
    ) -> Result<()> {
        offers::check_can_repin(&self.state.run)?;
        // Whoever asks cannot see this worker's files, so they must be those that the run has shown.
        let revision = |run: &Self| {
            run.state
                .run
                .attention
                .as_ref()
                .map(|attention| attention.revision.clone())
        };
        let (shown, files) = (revision(self), &self.files(None).await?);
        self.advance(Input::Tick { files }, now).await?;
        if self.state.run.is_held_by_pins() && revision(self) != shown {
            let message = "the files have changed since this run last showed them";
            let hint = format!(
                "Nothing was accepted. Read the diff with `holdpoint show {}` first.",
                self.state.run.id
            );
            self.refusal = Some(Refusal::new(Code::StaleGate, message, hint));
            return Ok(());
        }
        let seen = seen.or(shown);
        let old = &Vec::from_iter(self.pins().into_iter().cloned());
        let new = &self.pin_again().await?;
        let files = &self.with_diffs(Files::as_copied(new)).await;
        let gate = self.state.run.gate.clone();
        let repin = Repin {
            who,
            seen,
            comment,
            gate: gate.as_ref(),
            old,
            new,
            files,
        };
        self.advance(Input::Repin(repin), now).await.map(drop)
    }

    async fn reassign(&mut self, who: &Who, comment: Option<String>, now: Time) -> Result<()> {
        limits::check_comment(comment.as_deref())?;
        let gate = self.state.gate.as_ref();
        offers::check(&self.state.run, gate, Verb::Reassign)?;
        let roles = Project::load(self.site.project.store.project())?.roles;
        let Some(NewRoles { workflow, leavers }) =
            NewRoles::of(self.workflow.clone(), gate, &roles)
        else {
            return Ok(());
        };
        let definition = self.folder.put_json(&workflow).await?;
        self.workflow = workflow;
        self.advance(
            Input::Reassign {
                who,
                definition,
                leavers,
                comment,
            },
            now,
        )
        .await
        .map(drop)
    }
}

async fn agent_ended<'a>(
    mut run: OpenRun<'a>,
    at: &At,
    end: AgentEnd,
    now: Time,
) -> Result<OpenRun<'a>> {
    // The run may since have put another gate to an agent.
    let working = run
        .state
        .run
        .agent_at(&end.gate)
        .filter(|agent| agent.is_working());
    if let Some(who) = working.map(|agent| Who::new(&agent.profile, Actor::Agent)) {
        let mut why = end.failure;
        if let Some(vote) = &end.vote {
            let action = run.folder.get_salted(vote).await?;
            let refusal = match run.act(&who, action, now).await {
                Err(refusal) => {
                    run = OpenRun::open(run.site, at).await?;
                    Some(refusal)
                }
                Ok(()) => run.refusal.take(),
            };
            why = refusal
                .map(|refusal| format!("its answer was refused: {refusal}"))
                .unwrap_or_default();
        }
        if !why.is_empty() {
            let files = &run.files(None).await?;
            run.advance(Input::AgentStopped { why: &why, files }, now)
                .await?;
        }
    }
    if let Some(agent) = &mut run.state.run.agent {
        agent.usage = agent.usage.plus(end.usage);
    }
    Ok(run)
}
