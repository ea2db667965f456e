//! The life of an agent at a gate: queued, answering, and then answered, failed or stopped.

use super::contract::ProfileChoice;
use super::files::Files;
use super::offers::{self, blocked};
use super::transition::Transition;
use crate::model::{
    Agent, AgentStatus, Attention, Code, Event, GateId, Reason, Refusal, Result, Verb, Who, limits,
};

impl Transition<'_> {
    /// Puts the pending gate to a profile. What earlier agents of the run have spent carries over.
    pub fn queue_agent(&mut self, profile: ProfileChoice, hint: Option<String>) {
        let spent = self.run.agent.as_ref().map(|earlier| earlier.usage);
        self.run.agent = Some(Agent {
            profile: profile.name,
            status: AgentStatus::Queued,
            usage: spent.unwrap_or_default(),
            error: None,
            scripted: profile.scripted,
            hint,
        });
        self.run.agent_gate.clone_from(&self.run.gate);
    }

    fn agent_at_work(&mut self) -> Option<&mut Agent> {
        self.run.agent.as_mut().filter(|agent| agent.is_working())
    }

    /// Records nothing if the agent is no longer wanted.
    pub fn agent_started(&mut self, provider: &'static str, scripted: bool) {
        if self.overdue_gate().is_some() {
            return;
        }
        let Some(agent) = self.agent_at_work() else {
            return;
        };
        agent.status = AgentStatus::Answering;
        agent.scripted = scripted;
        let event = Event::AgentStarted {
            description: agent.describe(),
            profile: agent.profile.clone(),
            provider,
        };
        self.record(event);
    }

    /// If the gate still waits for the agent, the agent has failed because of `why`.
    pub fn agent_stopped(&mut self, why: &str, files: &Files) {
        if self.overdue_gate().is_some() {
            self.tick(files);
        }
        self.fail_agent(why);
    }

    /// Does nothing unless an agent is at work.
    pub fn fail_agent(&mut self, why: &str) {
        let Some(agent) = self.agent_at_work() else {
            return;
        };
        agent.status = AgentStatus::Failed;
        agent.error = Some(why.into());
        let attention = failure_of(agent);
        if self.run.is_held_by_pins() {
            let detail = attention.detail;
            self.record(Event::AgentFailed { detail });
        } else {
            self.hold(attention);
        }
    }

    /// The gate has closed, so an agent that was still at work on it is no longer wanted.
    pub fn stop_agent(&mut self) {
        if let Some(agent) = self.agent_at_work() {
            agent.status = AgentStatus::Stopped;
        }
    }

    /// The attention that the pending gate needs if its agent has failed.
    pub fn agent_failure(&self) -> Option<Attention> {
        let agent = self.run.agent_at(self.run.gate.as_ref()?)?;
        (agent.status == AgentStatus::Failed).then(|| failure_of(agent))
    }

    pub fn ask_again(
        &mut self,
        who: &Who,
        gate: &GateId,
        profile: Result<ProfileChoice>,
        hint: Option<String>,
    ) -> Result<()> {
        let gate = self.current_gate(gate, None)?;
        if self.run.is_held() {
            return Err(blocked(&self.run));
        }
        if gate.is_due(self.now) {
            let hint = "`holdpoint tick` moves its run on.";
            let message = "this gate's time has run out";
            return Err(Refusal::new(Code::StaleGate, message, hint));
        }
        offers::check(&self.run, Some(&gate), Verb::AskAgain)?;
        let profile = profile?;
        let hint = hint.filter(|hint| !hint.trim().is_empty());
        limits::check_comment(hint.as_deref())?;
        let event = Event::AskedAgain {
            comment: hint.clone(),
            profile: profile.name.clone(),
        };
        self.record_by(who, event);
        self.queue_agent(profile, hint);
        self.run.attention = None;
        Ok(())
    }
}

fn failure_of(agent: &Agent) -> Attention {
    let why = agent.error.as_deref().unwrap_or_default();
    let detail = format!("agent {} failed: {why}", agent.profile);
    Attention::new(Reason::AgentFailed, detail)
}
