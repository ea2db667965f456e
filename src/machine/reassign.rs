//! Gives a run the present members of its roles. That can take a vote away, but never passes a gate.

use super::transition::Transition;
use crate::model::policy::Rules;
use crate::model::{Event, GateRecord, Resolution, Who, same_person};

impl Transition<'_> {
    pub fn reassign(
        &mut self,
        who: &Who,
        definition: String,
        leavers: &[String],
        comment: Option<String>,
    ) {
        self.run.definition = definition;
        let roles = self.workflow.roles_in_use();
        self.record_by(who, Event::Reassigned { comment, roles });
        let Some(mut gate) = self.gate.clone() else {
            return;
        };
        let Some(old) = &gate.rules else { return };
        let rules = Rules::new(&old.policy, &self.workflow.roles, &old.authors);
        gate.rules = Some(rules.clone());

        let has_left = |vote: &Resolution| {
            rules.why_no_vote(&vote.by).is_some()
                || leavers.iter().any(|leaver| same_person(leaver, &vote.by))
        };
        self.void_some(&mut gate, has_left, "they have left their role");
        // Or an old vote would count for a role that it was not given in.
        let has_gained = |vote: &Resolution| {
            rules
                .roles_of(&vote.by)
                .iter()
                .any(|role| !vote.roles.contains(role))
        };
        self.void_some(&mut gate, has_gained, "their roles have changed");
        self.save_gate(gate);
    }

    fn void_some(
        &mut self,
        gate: &mut GateRecord,
        is_void: impl Fn(&Resolution) -> bool,
        because: &str,
    ) {
        let (void, standing) = gate.resolutions.drain(..).partition(is_void);
        gate.resolutions = void;
        self.void_votes(gate, because.into());
        gate.resolutions = standing;
    }
}
