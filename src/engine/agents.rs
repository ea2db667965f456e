//! Puts agent profiles to work on agent gates.

use std::time::{Duration, Instant};

use super::command::Group;
use super::{Engine, pins, repair, view};
use crate::agent::{Profiles, Provider, Question, Transcript, Verdict};
use crate::model::{
    Actor, Agent, AgentStatus, ChunkKind, Code, Decision, GateId, GateKind, Refusal, Result, RunId,
    Usage, Verb, Vote, Who,
};
use crate::store::{Event, GateRecord, Lock, RunRecord, Tx};
use crate::workflow::{PROJECT_FILE, Step, Workflow};

/// How often the transcript's new words are stored.
const BATCH: Duration = Duration::from_millis(10);
/// How often the driver looks whether the gate still waits for its agent.
const LOOK: Duration = Duration::from_millis(50);
/// Stands for the profile when the project file cannot be read to find it.
const UNKNOWN: &str = "unknown";

/// One try by one profile at one gate.
struct Try<'a> {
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
    pub fn profiles(&self) -> Result<Profiles> {
        Profiles::load(&self.store.project().join(PROJECT_FILE))
    }

    /// The profile that will answer the gate that `step` is about to open, queued.
    pub(super) fn agent_for(&self, run: &RunRecord, step: &Step) -> Option<Agent> {
        let gate = step
            .gate()
            .filter(|gate| gate.kind == GateKind::Agent && gate.policy.is_none())?;
        if run.no_agents || run.assistant.is_some() {
            return None;
        }
        // Queued all the same, so that its failure says what is wrong with the file.
        let Ok(profiles) = self.profiles() else {
            return Some(queued(run, UNKNOWN, &Profiles::default()));
        };
        profiles
            .matching(&run.workflow, &step.id, gate.agent.as_deref())
            .map(|name| queued(run, name, &profiles))
    }

    /// Called by the driver while the run's agent is at work. Returns once it no longer is.
    pub(super) fn work_agent(&self, run: &RunRecord, lock: &Lock) -> Result<()> {
        let (Some(agent), Some(id)) = (&run.agent, &run.agent_gate) else {
            return Ok(());
        };
        // No passage so far can have a higher number than there are chunks.
        let (gate, chunks) = self.store.read(|tx| Ok((tx.gate(id)?.0, tx.cursor()?.1)))?;
        let work = Try {
            engine: self,
            run,
            gate,
            agent,
            transcript: Transcript::after(chunks.unsigned_abs()),
        };
        let ending = match agent.status {
            AgentStatus::Answering => {
                Ending::Failed("its driver died while it was answering".into())
            }
            _ => work
                .ask(lock)
                .unwrap_or_else(|refusal| Ending::Failed(refusal.message)),
        };
        work.finish(ending)
    }

    pub(super) fn ask_again(
        &self,
        who: &Who,
        gate: &GateId,
        profile: Option<String>,
        hint: Option<String>,
    ) -> Result<RunId> {
        let hint = hint.filter(|hint| !hint.trim().is_empty());
        let (_, run) = self.store.read(|tx| tx.gate(gate))?;
        self.moving(&run.id, |tx| {
            let (gate, mut run) = tx.gate(gate)?;
            may_ask_again(tx, who, &gate, &run)?;
            let profiles = self.profiles()?;
            let name = profile.map_or_else(|| usual_profile(tx, &run, &profiles), Ok)?;
            profiles.get(&name)?;
            let event = repair::deed(
                "asked_again",
                &format!("put to agent {name}"),
                who,
                hint.as_deref(),
            )?;
            run.agent = Some(Agent {
                hint,
                ..queued(&run, &name, &profiles)
            });
            (run.agent_gate, run.attention) = (Some(gate.id), None);
            tx.record(&mut run, event.with("profile", name))
        })?;
        Ok(run.id)
    }
}

impl Try<'_> {
    fn ask(&self, lock: &Lock) -> Result<Ending> {
        let profile = self.engine.profiles()?.get(&self.agent.profile)?;
        let Some(question) = self
            .engine
            .store
            .write(|tx| self.begin(tx, profile.provider))?
        else {
            return Ok(Ending::Overtaken);
        };
        let cannot = |error| Refusal::io("start the agent", &error);
        let group = Group::new(lock).map_err(cannot)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(cannot)?;
        let ending = runtime.block_on(async {
            tokio::select! {
                said = profile.answer(&question, &self.transcript, group.id()) => {
                    Ok(said.map_or_else(Ending::Failed, Ending::Verdict))
                }
                watched = self.watch() => watched.map(|()| Ending::Overtaken),
            }
        });
        // A slow name look-up must not hold the run's lock.
        runtime.shutdown_background();
        ending
    }

    fn begin(&self, tx: &Tx, provider: Provider) -> Result<Option<Question>> {
        let (gate, mut run) = tx.gate(&self.gate.id)?;
        let Some(agent) = run
            .agent
            .as_mut()
            .filter(|agent| agent.at_work() && !gate.is_due(tx.now))
        else {
            return Ok(None);
        };
        (agent.status, agent.scripted) = (AgentStatus::Answering, provider == Provider::Replay);
        let event =
            Event::new("agent_started", agent.describe()).with("profile", agent.profile.as_str());
        tx.record(&mut run, event.with("provider", provider.word()))?;
        let asked = view::with_content(tx, &run, view::gate(&gate, &run, &self.who()))?;
        Ok(Some(Question::new(asked, self.agent.hint.as_deref())))
    }

    /// Stores the transcript as it grows. Returns when the agent is no longer wanted.
    async fn watch(&self) -> Result<()> {
        let (mut looked, mut counted) = (Instant::now(), Usage::default());
        loop {
            tokio::time::sleep(BATCH).await;
            self.store(&mut counted)?;
            if looked.elapsed() >= LOOK {
                looked = Instant::now();
                let wanted = self.engine.store.read(|tx| {
                    let (gate, run) = tx.gate(&self.gate.id)?;
                    Ok(run.agent.is_some_and(|agent| agent.at_work()) && !gate.is_due(tx.now))
                });
                if !wanted? {
                    return Ok(());
                }
            }
        }
    }

    /// Stores the new words, and what has been spent if that is no longer `counted`.
    fn store(&self, counted: &mut Usage) -> Result<()> {
        let (chunks, spent) = (self.transcript.take(), self.transcript.usage());
        let recount = std::mem::replace(counted, spent) != spent;
        if chunks.is_empty() && !recount {
            return Ok(());
        }
        self.engine.store.write_lightly(|tx| {
            chunks.iter().try_for_each(|chunk| {
                tx.append_transcript(self.run, chunk.block, chunk.kind, &chunk.text)
            })?;
            if !recount {
                return Ok(());
            }
            let mut run = tx.run(&self.run.id)?;
            run.agent
                .iter_mut()
                .for_each(|agent| agent.usage = self.agent.usage.plus(spent));
            tx.save_run(&run)
        })
    }

    fn finish(&self, ending: Ending) -> Result<()> {
        let spent = self.transcript.usage();
        if spent.input_tokens > 0 || spent.output_tokens > 0 {
            self.transcript
                .passage(ChunkKind::Notice, &spent.describe());
        }
        self.store(&mut Usage::default())?;
        let vote = Vote {
            gate: self.gate.id.clone(),
            seen: Some(self.gate.revision.to_string()),
            ..Vote::default()
        };
        let (decision, vote) = match ending {
            Ending::Verdict(Verdict::Answer(value)) => (
                Decision::Approve,
                Vote {
                    value: Some(value),
                    ..vote
                },
            ),
            Ending::Verdict(Verdict::Reject(reason)) => (
                Decision::Reject,
                Vote {
                    comment: Some(reason),
                    ..vote
                },
            ),
            Ending::Failed(why) => return self.leave(&why),
            Ending::Overtaken => return self.leave("the gate's time ran out"),
        };
        match self.engine.decide(&self.who(), decision, vote) {
            Ok(_) => Ok(()),
            Err(refusal) => self.leave(&format!("its answer was refused: {refusal}")),
        }
    }

    /// Ends a try that decided nothing. If the gate still waits, the agent has failed because of `why`.
    fn leave(&self, why: &str) -> Result<()> {
        let engine = self.engine;
        let survey = engine.survey(self.run, Some(&self.gate));
        // The clock starts no driver while this one holds the lock, so `moving` has to.
        engine.moving(&self.run.id, |tx| {
            let (mut gate, mut run) = tx.gate(&self.gate.id)?;
            if gate.is_due(tx.now) {
                engine.reconcile(tx, &mut run, Some(&mut gate), &survey)?;
            }
            let notice = match run.agent.as_mut().filter(|agent| agent.at_work()) {
                None => format!(
                    "Stopped: this gate {}.",
                    view::gate(&gate, &run, &self.who()).fate()
                ),
                Some(agent) => {
                    (agent.status, agent.error) = (AgentStatus::Failed, Some(why.into()));
                    let attention = pins::agent_failed(agent);
                    match pins::held_by_pins(&run) {
                        true => {
                            tx.record(&mut run, Event::new("agent_failed", attention.detail))?
                        }
                        false => pins::flag(tx, &mut run, attention)?,
                    }
                    format!("Failed: {why}")
                }
            };
            self.transcript.passage(ChunkKind::Notice, &notice);
            self.transcript
                .take()
                .iter()
                .try_for_each(|last| tx.append_transcript(&run, last.block, last.kind, &last.text))
        })
    }

    fn who(&self) -> Who {
        Who::new(&self.agent.profile, Actor::Agent)
    }
}

fn queued(run: &RunRecord, name: &str, profiles: &Profiles) -> Agent {
    Agent {
        profile: name.into(),
        status: AgentStatus::Queued,
        usage: run
            .agent
            .as_ref()
            .map(|earlier| earlier.usage)
            .unwrap_or_default(),
        error: None,
        scripted: profiles
            .get(name)
            .is_ok_and(|profile| profile.provider == Provider::Replay),
        hint: None,
    }
}

fn may_ask_again(tx: &Tx, who: &Who, gate: &GateRecord, run: &RunRecord) -> Result<()> {
    let shown = view::gate(gate, run, who);
    shown.check_current(None)?;
    if pins::held_by_pins(run) {
        return Err(pins::blocked(run));
    }
    if gate.is_due(tx.now) {
        return Err(Refusal::new(
            Code::StaleGate,
            "this gate's time has run out",
            "`holdpoint tick` moves its run on.",
        ));
    }
    if shown.actions.has(Verb::AskAgain) {
        return Ok(());
    }
    let why = shown
        .actions
        .why_not(Verb::AskAgain)
        .unwrap_or("a profile answers only agent gates with no policy");
    Err(Refusal::not_offered(why))
}

/// The one that was asked about this gate, if it is still defined; else the one that matches.
fn usual_profile(tx: &Tx, run: &RunRecord, profiles: &Profiles) -> Result<String> {
    let asked = run
        .agent
        .as_ref()
        .filter(|_| run.agent_gate == run.gate)
        .map(|agent| agent.profile.as_str());
    let workflow: Workflow = tx.definition(run)?;
    let label = workflow
        .steps
        .get(run.at)
        .and_then(Step::gate)
        .and_then(|gate| gate.agent.as_deref());
    let name = profiles
        .names()
        .find(|name| Some(*name) == asked)
        .or(profiles.matching(&run.workflow, &run.step, label));
    name.map(str::to_owned).ok_or_else(|| {
        let hint = "Name a profile; `holdpoint agents` lists them.";
        Refusal::new(
            Code::NotFound,
            "nothing under [agent_gates] matches this gate",
            hint,
        )
    })
}
