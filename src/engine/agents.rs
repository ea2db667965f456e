//! Puts a gate to an agent profile, streams its transcript into the store, and passes on its
//! verdict.

use std::time::{Duration, Instant};

use tracing::info;

use super::claim::DriverLocks;
use super::handle::Engine;
use super::process::Owner;
use super::view;
use crate::agent::{Profiles, Provider, Question, Transcript, Verdict};
use crate::machine::{Input, ProfileChoice};
use crate::model::{
    Actor, Agent, AgentStatus, ChunkKind, Code, Decision, GateRecord, Refusal, Result, RunRecord,
    Usage, Vote, Who,
};
use crate::store::Tx;
use crate::workflow::Workflow;

/// How often the transcript's new words are stored.
const STORE_EVERY: Duration = Duration::from_millis(10);
/// How often the driver checks that the gate still waits for its agent.
const CHECK_EVERY: Duration = Duration::from_millis(50);
/// The profile's name when the project file cannot be read to find it.
const UNKNOWN_PROFILE: &str = "unknown";

/// One try by one profile at one gate.
struct AgentTry<'a> {
    engine: &'a Engine,
    run: &'a RunRecord,
    gate: GateRecord,
    /// As it was queued, with what the run had spent until then.
    agent: &'a Agent,
    transcript: Transcript,
}

enum Ending {
    Verdict(Verdict),
    Failed(String),
    /// The gate was decided some other way, or its time ran out.
    Overtaken,
}

impl Engine {
    /// The profile for the agent gate that the run is about to open.
    pub fn profile_for(&self, workflow: &Workflow, run: &RunRecord) -> Option<ProfileChoice> {
        let Ok(profiles) = self.profiles() else {
            // It is queued all the same, so that its failure says what is wrong with the file.
            return Some(choice(&Profiles::default(), UNKNOWN_PROFILE));
        };
        let name = matching_profile(&profiles, workflow, run)?;
        Some(choice(&profiles, name))
    }

    /// The profile that was `named`; else the one that was asked before, if it still exists; else
    /// the one that matches.
    pub fn profile_to_ask_again(
        &self,
        workflow: &Workflow,
        run: &RunRecord,
        named: Option<String>,
    ) -> Result<ProfileChoice> {
        let profiles = self.profiles()?;
        if let Some(name) = named {
            profiles.get(&name)?;
            return Ok(choice(&profiles, &name));
        }
        let asked_before = run.gate.as_ref().and_then(|gate| run.agent_at(gate));
        let asked_before = asked_before.map(|agent| agent.profile.as_str());
        let still_defined = profiles.names().find(|name| Some(*name) == asked_before);
        let Some(name) = still_defined.or(matching_profile(&profiles, workflow, run)) else {
            let message = "nothing under [agent_gates] matches this gate";
            let hint = "Name a profile; `holdpoint agents` lists them.";
            return Err(Refusal::new(Code::NotFound, message, hint));
        };
        profiles.get(name)?;
        Ok(choice(&profiles, name))
    }

    /// Called by the driver while the run's agent is at work. Returns once it no longer is.
    pub(super) fn ask_agent(&self, run: &RunRecord, locks: &DriverLocks) -> Result<()> {
        let (Some(agent), Some(gate_id)) = (&run.agent, &run.agent_gate) else {
            return Ok(());
        };
        info!(profile = agent.profile, "asking the agent");
        let (gate, _) = self.store.read(|tx| tx.gate(gate_id))?;
        // No passage so far can have a higher number than there are chunks.
        let chunks = self.store.read(|tx| tx.cursor())?.chunk;
        let attempt = AgentTry {
            engine: self,
            run,
            gate,
            agent,
            transcript: Transcript::numbered_after(chunks.unsigned_abs()),
        };
        let ending = if agent.status == AgentStatus::Answering {
            Ending::Failed("its driver died while it was answering".into())
        } else {
            let asked = attempt.ask(locks);
            asked.unwrap_or_else(|refusal| Ending::Failed(refusal.message))
        };
        attempt.finish(ending)
    }
}

impl AgentTry<'_> {
    fn ask(&self, locks: &DriverLocks) -> Result<Ending> {
        let profile = self.engine.profiles()?.get(&self.agent.profile)?;
        let store = &self.engine.store;
        let Some(question) = store.write(|tx| self.begin(tx, profile.provider))? else {
            return Ok(Ending::Overtaken);
        };
        let cannot_start = |error| Refusal::io("start the agent", &error);
        let group = locks.new_group().map_err(cannot_start)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(cannot_start)?;
        let ending = runtime.block_on(async {
            tokio::select! {
                said = profile.answer(&question, &self.transcript, group.id()) => {
                    Ok(said.map_or_else(Ending::Failed, Ending::Verdict))
                }
                watched = self.watch() => watched.map(|()| Ending::Overtaken),
            }
        });
        // A slow DNS look-up must not hold the run's lock.
        runtime.shutdown_background();
        ending
    }

    /// The question to put, unless the agent is no longer wanted.
    fn begin(&self, tx: &Tx, provider: Provider) -> Result<Option<Question>> {
        let input = Input::AgentStarted {
            provider: provider.word(),
            scripted: provider == Provider::Replay,
        };
        let advanced = self.engine.apply(tx, tx.run(&self.run.id)?, input)?;
        let run = &advanced.state.run;
        let Some(gate) = &advanced.state.gate else {
            return Ok(None);
        };
        if advanced.events.is_empty() {
            return Ok(None);
        }
        let gate = view::with_content(tx, run, view::gate(gate, run, &self.who()))?;
        Ok(Some(Question::new(gate, self.agent.hint.as_deref())))
    }

    /// Stores the transcript as it grows. Returns when the agent is no longer wanted.
    async fn watch(&self) -> Result<()> {
        let mut last_check = Instant::now();
        let mut stored_usage = Usage::default();
        loop {
            tokio::time::sleep(STORE_EVERY).await;
            stored_usage = self.store_progress(stored_usage)?;
            if last_check.elapsed() >= CHECK_EVERY {
                last_check = Instant::now();
                if !self.is_wanted()? {
                    return Ok(());
                }
            }
        }
    }

    fn is_wanted(&self) -> Result<bool> {
        self.engine.store.read(|tx| {
            let (gate, run) = tx.gate(&self.gate.id)?;
            let at_work = run.agent.as_ref().is_some_and(Agent::is_working);
            Ok(at_work && !gate.is_due(tx.now) && !self.is_taken_over(&run))
        })
    }

    /// Another driver has claimed the run, so this try must leave no mark on it.
    fn is_taken_over(&self, stored: &RunRecord) -> bool {
        stored.driver.is_some() && stored.driver_id() != self.run.driver_id()
    }

    /// Stores the new words, and the usage if it is no longer `stored_usage`. Returns the usage.
    fn store_progress(&self, stored_usage: Usage) -> Result<Usage> {
        let chunks = self.transcript.take();
        let usage = self.transcript.usage();
        if chunks.is_empty() && usage == stored_usage {
            return Ok(usage);
        }
        self.engine.store.write_without_sync(|tx| {
            for chunk in &chunks {
                tx.append_transcript(self.run, chunk.block, chunk.kind, &chunk.text)?;
            }
            if usage != stored_usage {
                let mut run = tx.run(&self.run.id)?;
                if let Some(agent) = &mut run.agent {
                    agent.usage = self.agent.usage.plus(usage);
                }
                tx.save_run(&run)?;
            }
            Ok(usage)
        })
    }

    fn finish(&self, ending: Ending) -> Result<()> {
        if self.is_taken_over(&self.engine.read_run(&self.run.id)?.0) {
            return Ok(());
        }
        let usage = self.transcript.usage();
        if usage.input_tokens > 0 || usage.output_tokens > 0 {
            self.notice(&usage.describe());
            let count = |tx: &Tx| tx.add_agent_usage(&self.agent.profile, usage);
            self.engine.store.write_without_sync(count)?;
        }
        self.store_progress(Usage::default())?;
        let (decision, vote) = match ending {
            Ending::Verdict(verdict) => vote_of(verdict, &self.gate),
            Ending::Failed(why) => return self.stop(&why),
            Ending::Overtaken => return self.stop("the gate's time ran out"),
        };
        match self.engine.decide(&self.who(), decision, vote) {
            Ok(_) => Ok(()),
            Err(refusal) => self.stop(&format!("its answer was refused: {refusal}")),
        }
    }

    /// Ends a try that decided nothing. If the gate still waits, the agent has failed because of
    /// `why`.
    fn stop(&self, why: &str) -> Result<()> {
        let engine = self.engine;
        let files = &engine.read_pinned_files(self.run, Some(&self.gate));
        // The gate may time out here, and the clock starts no driver while this one holds the lock.
        engine.commit_and_drive(&self.run.id, |tx| {
            let input = Input::AgentStopped { why, files };
            engine.apply(tx, tx.run(&self.run.id)?, input)?;
            let (gate, run) = tx.gate(&self.gate.id)?;
            if run.gate.as_ref() == Some(&gate.id) {
                self.notice(&format!("Failed: {why}"));
            } else {
                let fate = gate.outline(&run.id).describe_status();
                self.notice(&format!("Stopped: this gate {fate}."));
            }
            for chunk in self.transcript.take() {
                tx.append_transcript(&run, chunk.block, chunk.kind, &chunk.text)?;
            }
            Ok(())
        })
    }

    fn notice(&self, text: &str) {
        self.transcript.start_passage(ChunkKind::Notice, text);
    }

    fn who(&self) -> Who {
        Who::new(&self.agent.profile, Actor::Agent)
    }
}

/// An agent's verdict on the gate as it was asked.
pub fn vote_of(verdict: Verdict, gate: &GateRecord) -> (Decision, Vote) {
    let (decision, value, comment) = match verdict {
        Verdict::Answer(value) => (Decision::Approve, Some(value), None),
        Verdict::Reject(reason) => (Decision::Reject, None, Some(reason)),
    };
    let vote = Vote {
        gate: gate.id.clone(),
        seen: Some(gate.revision.to_string()),
        value,
        comment,
    };
    (decision, vote)
}

/// The profile that `[agent_gates]` gives the step that the run is at.
fn matching_profile<'a>(
    profiles: &'a Profiles,
    workflow: &Workflow,
    run: &RunRecord,
) -> Option<&'a str> {
    let gate = workflow.steps.get(run.step_index)?.gate();
    let label = gate.and_then(|gate| gate.agent.as_deref());
    profiles.name_for_gate(&run.workflow, &run.step, label)
}

fn choice(profiles: &Profiles, name: &str) -> ProfileChoice {
    let profile = profiles.get(name);
    ProfileChoice {
        name: name.into(),
        scripted: profile.is_ok_and(|profile| profile.provider == Provider::Replay),
    }
}
