//! What the scopes of a token allow on a served store.

use crate::model::offers::{Offers, Verb};
use crate::model::refusal::{Code, Refusal, Result};
use crate::model::who::{Actor, same_person};

/// What an assistant is recorded as when it gives no name.
pub const UNNAMED_ASSISTANT: &str = "unnamed";

crate::model::words! {
    Scope {
        Read = "read",
        Decide = "decide",
        Start = "start",
        Operate = "operate",
        Assistant = "assistant",
    }
}

/// Something that the holder of a token asks a server to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Read,
    StartRun,
    /// Opening a gate for a script, sending its files, or renewing its lease.
    Ask,
    EmitEvent,
    /// Enabling or disabling a workflow.
    SwitchWorkflow,
    Act(Verb),
}

impl Operation {
    /// The scope that a token needs before its request is read at all. Where [`starter_may`]
    /// holds, that is only `read`, and [`Permissions::check_action`] decides once the run is known.
    pub fn minimum_scope(self) -> Scope {
        match self {
            Self::Read => Scope::Read,
            Self::SwitchWorkflow => Scope::Operate,
            Self::StartRun | Self::Ask | Self::EmitEvent => Scope::Start,
            Self::Act(verb) if starter_may(verb) => Scope::Read,
            Self::Act(verb) => rule_for(verb).scope,
        }
    }
}

/// What it takes to perform one action.
struct ActionRule {
    /// The scope that allows it on any run.
    scope: Scope,
    /// The `start` scope is enough on a run that the caller started.
    starter_may: bool,
}

fn rule_for(verb: Verb) -> ActionRule {
    let needs = |scope| ActionRule {
        scope,
        starter_may: false,
    };
    match verb {
        Verb::Answer | Verb::Reject => needs(Scope::Decide),
        Verb::Rerun => needs(Scope::Start),
        Verb::Retry | Verb::Repin | Verb::Extend | Verb::Resolve | Verb::AskAgain => {
            needs(Scope::Operate)
        }
        // `ask` cancels its own run when its job is stopped, and a pipeline sees to its own failures.
        Verb::Cancel | Verb::Continue | Verb::Dismiss => ActionRule {
            scope: Scope::Operate,
            starter_may: true,
        },
    }
}

/// Whether a person may do this to a run that they started, with only the `start` scope.
pub fn starter_may(verb: Verb) -> bool {
    rule_for(verb).starter_may
}

/// What one token allows.
pub struct Permissions {
    /// The person that the token stands for.
    pub holder: String,
    pub scopes: Vec<Scope>,
}

impl Permissions {
    /// Any caller may declare itself an assistant, since that only narrows what it may do. A token
    /// with the `assistant` scope is an assistant's whether it says so or not.
    pub fn actor(&self, declares_assistant: bool) -> Actor {
        if declares_assistant || self.scopes.contains(&Scope::Assistant) {
            Actor::Assistant
        } else {
            Actor::Person
        }
    }

    /// Every token may read. The `assistant` scope includes starting and deciding; which gates an
    /// assistant may decide is a separate rule.
    pub fn has(&self, scope: Scope) -> bool {
        let implied = match scope {
            Scope::Read => true,
            Scope::Decide | Scope::Start => self.scopes.contains(&Scope::Assistant),
            Scope::Operate | Scope::Assistant => false,
        };
        implied || self.scopes.contains(&scope)
    }

    pub fn check_scope(&self, scope: Scope) -> Result<()> {
        if self.has(scope) {
            return Ok(());
        }
        let message = format!("this token does not have the `{scope}` scope");
        let hint = format!(
            "Ask whoever runs the server for one: `holdpoint token add NAME --scope {scope}`."
        );
        Err(Refusal::new(Code::NotAllowed, message, hint))
    }

    /// Refuses an action that the token does not allow on a run that `started_by` started.
    pub fn check_action(&self, verb: Verb, started_by: &str) -> Result<()> {
        let rule = rule_for(verb);
        let is_own_run = same_person(started_by, &self.holder);
        if rule.starter_may && is_own_run && self.has(Scope::Start) {
            return Ok(());
        }
        self.check_scope(rule.scope)
    }

    /// Withholds each offered action that the token does not allow, and says why.
    pub fn restrict(&self, offers: Offers, started_by: &str) -> Offers {
        offers.restrict(|verb| self.check_action(verb, started_by))
    }
}
