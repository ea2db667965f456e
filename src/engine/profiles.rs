//! Describes the project's agent profiles, and adds or changes one.

use std::collections::BTreeSet;

use super::handle::Engine;
use crate::agent::{self, Profiles};
use crate::model::{AgentProfile, ProfileEdit, Refusal, Result, Who, permissions};
use crate::workflow::PROJECT_FILE;

impl Engine {
    pub fn profiles(&self) -> Result<Profiles> {
        Profiles::load(&self.store.project().join(PROJECT_FILE))
    }

    /// A profile that `[agent_gates]` names but nothing defines is listed too, as not ready.
    pub fn agent_profiles(&self) -> Result<Vec<AgentProfile>> {
        let profiles = self.profiles()?;
        let mut names: BTreeSet<&str> = profiles.names().collect();
        names.extend(profiles.agent_gates.values().map(String::as_str));
        let describe = |name| {
            let usage = self.store.read(|tx| tx.agent_usage(name))?;
            Ok(AgentProfile {
                usage,
                ..describe(&profiles, name)
            })
        };
        names.into_iter().map(describe).collect()
    }

    pub fn save_profile(&self, who: &Who, edit: &ProfileEdit) -> Result<()> {
        permissions::check_person(who)?;
        if self.store.read_only() {
            return Err(Refusal::read_only());
        }
        agent::save_profile(&self.store.project().join(PROJECT_FILE), edit)
    }
}

fn describe(profiles: &Profiles, name: &str) -> AgentProfile {
    let gates = profiles
        .agent_gates
        .iter()
        .filter(|(_, profile)| *profile == name);
    let mut described = AgentProfile {
        name: name.into(),
        gates: gates.map(|(gate, _)| gate.clone()).collect(),
        settings: Some(profiles.editable_settings(name)),
        ..AgentProfile::default()
    };
    match profiles.get(name) {
        Ok(profile) => {
            described.provider = Some(profile.provider.word().into());
            described.model.clone_from(&profile.model);
            described.reason = profile.check_ready().err();
        }
        Err(refusal) => described.reason = Some(refusal.message),
    }
    described.ready = described.reason.is_none();
    described
}
