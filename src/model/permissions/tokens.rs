//! What the scopes of a token allow on a served store.

use crate::model::offers::{Offers, Verb};
use crate::model::records::RunRecord;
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
        Ask = "ask",
    }
}

/// Something that the holder of a token asks a server to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Read,
    /// A read that the `ask` scope allows too, though only of the holder's own asks.
    Watch,
    StartRun,
    /// Opening a gate for a script or a hook, sending its files or transcript, or renewing its lease.
    Ask,
    EmitEvent,
    /// Enabling or disabling a workflow.
    SwitchWorkflow,
    Act(Verb),
    /// Adding or removing a standing rule.
    ChangeRules,
}

impl Operation {
    /// The scope that a token needs before its request is read at all. Where [`starter_may`]
    /// holds, that is only `read`, and [`Permissions::check_action`] decides once the run is known.
    pub fn minimum_scope(self) -> Scope {
        match self {
            Self::Read | Self::Watch => Scope::Read,
            Self::Ask => Scope::Ask,
            Self::ChangeRules => Scope::Decide,
            Self::SwitchWorkflow => Scope::Operate,
            Self::StartRun | Self::EmitEvent => Scope::Start,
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
        Verb::Answer | Verb::Reject | Verb::HandBack => needs(Scope::Decide),
        Verb::Rerun => needs(Scope::Start),
        Verb::Retry
        | Verb::Repin
        | Verb::Extend
        | Verb::Resolve
        | Verb::AskAgain
        | Verb::Reassign
        | Verb::Send
        | Verb::MapWaits => needs(Scope::Operate),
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
#[derive(Clone)]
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

    /// Every scope but `ask` includes reading, and `start` includes asking. The `assistant` scope
    /// includes starting and deciding; which gates an assistant may decide is a separate rule.
    pub fn has(&self, scope: Scope) -> bool {
        let implied = match scope {
            Scope::Read => !self.only_asks(),
            Scope::Ask => self.has(Scope::Start),
            Scope::Decide | Scope::Start => self.scopes.contains(&Scope::Assistant),
            Scope::Operate | Scope::Assistant => false,
        };
        implied || self.scopes.contains(&scope)
    }

    /// Such a token can be left where an assistant may read it.
    pub fn only_asks(&self) -> bool {
        !self.scopes.is_empty() && self.scopes.iter().all(|scope| *scope == Scope::Ask)
    }

    /// Keys are shared, so that any job can pick up a question. A token that only asks has keys of
    /// its own, so that it can neither take nor probe anyone else's.
    pub fn own_key(&self, key: String) -> String {
        if self.only_asks() {
            format!("{}\n{key}", self.holder)
        } else {
            key
        }
    }

    /// Whether the token may know anything of the run.
    pub fn may_see(&self, run: &RunRecord) -> bool {
        !self.only_asks() || run.is_ask_of(&self.holder)
    }

    /// The check before a request is read. What a token that only asks may watch or cancel is
    /// settled once the run is known, by [`Permissions::may_see`].
    pub fn check_operation(&self, operation: Operation) -> Result<()> {
        match operation {
            Operation::Watch | Operation::Act(Verb::Cancel) => Ok(()),
            _ => self.check_scope(operation.minimum_scope()),
        }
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
        let withdraws = verb == Verb::Cancel && self.only_asks();
        if rule.starter_may && is_own_run && (self.has(Scope::Start) || withdraws) {
            return Ok(());
        }
        self.check_scope(rule.scope)
    }

    /// Withholds each offered action that the token does not allow, and says why.
    pub fn restrict(&self, offers: Offers, started_by: &str) -> Offers {
        offers.restrict(|verb| self.check_action(verb, started_by))
    }
}
