//! The table of actions: the commands that change a gate or a run.
//!
//! To add one, write an [`ActionSpec`] in `decide.rs` or `repair.rs`, and list it at the top of
//! that file. Its key, its place in the footer, help and palette, its dialog and read-only mode all
//! follow from that.

mod decide;
mod idle;
mod project;
mod repair;
mod rule;
mod spec;

pub use decide::{DECIDE_ACTIONS, REJECT};
pub use project::{ProjectForm, ProjectRequest};
pub use repair::REPAIR_ACTIONS;
pub use rule::{OfferedRule, chosen_rule, offered_rules, with_rule_fields};
pub use spec::{ActionSpec, COMMENT, Confirmed, Context, FooterRank, Request, Scope, Wording};

pub fn all() -> impl Iterator<Item = &'static ActionSpec> {
    DECIDE_ACTIONS.iter().chain(REPAIR_ACTIONS).copied()
}

#[cfg(test)]
mod tests {
    use crate::model::Verb;

    #[test]
    fn every_verb_that_a_source_can_offer_has_an_action() {
        for word in Verb::WORDS {
            let has_action = super::all().any(|action| action.verb.word() == *word);
            assert!(has_action, "no action in the console for `{word}`");
        }
    }
}
