//! What a decision on a gate leads to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{RunStatus, text};

super::words! {
    StepClass { Pure = "pure", Effect = "effect" }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Then {
    /// The commands that follow an approval, up to the next gate or branch.
    pub approve: Vec<NextStep>,
    pub reject: Vec<NextStep>,
    /// Where the run is once those have run.
    pub after_approve: Stop,
    pub after_reject: Stop,
    /// The operating system's user that the commands run as, if this caller's decision moves the run.
    pub runs_as: Option<String>,
    /// They get a server's environment. Only the client knows, since a server says just what its own commands would.
    #[serde(skip)]
    pub on_server: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NextStep {
    pub step: String,
    pub class: StepClass,
    pub command: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Stop {
    End {
        status: RunStatus,
    },
    Gate {
        step: String,
    },
    /// `steps` run once the timer wakes, with nobody asked again.
    Timer {
        step: String,
        steps: Vec<NextStep>,
        after: Box<Stop>,
    },
    /// The script that asked hears the decision.
    Script {
        approved: bool,
    },
    /// A `route` chooses one of these steps or endings.
    Branch {
        to: Vec<String>,
    },
    /// The run goes back to a step that is already listed.
    Loop {
        step: String,
    },
}

/// One line of the account of what follows a decision.
pub enum Sequel<'a> {
    Command(&'a NextStep),
    Remark(String),
}

impl Then {
    /// What follows an approval, or else a rejection, in order.
    pub fn account(&self, approved: bool) -> Vec<Sequel<'_>> {
        let (mut steps, mut stop) = self.side(approved);
        let mut lines = Vec::new();
        loop {
            lines.extend(steps.iter().map(Sequel::Command));
            lines.push(Sequel::Remark(stop.describe()));
            let Stop::Timer {
                steps: later,
                after,
                ..
            } = stop
            else {
                return lines;
            };
            steps = later;
            stop = after;
        }
    }

    /// The ids of the commands that a decision leads to with nobody asked again.
    pub fn commands(&self, approved: bool) -> Vec<&str> {
        let commands = self
            .account(approved)
            .into_iter()
            .filter_map(|line| match line {
                Sequel::Command(next) => Some(next.step.as_str()),
                Sequel::Remark(_) => None,
            });
        commands.collect()
    }

    /// Whose user and environment those commands get. With `others_to_come`, this vote may not be the last.
    pub fn runner(&self, approved: bool, others_to_come: bool) -> Option<String> {
        let user = self.runs_as.as_ref()?;
        let all = self.commands(approved).len();
        let at_once = self.side(approved).0.len();
        let waker = "whoever wakes the timer";
        Some(match (at_once, all) {
            (_, 0) => return None,
            _ if self.on_server => format!("the server's user ({user}) and environment"),
            (0, _) => format!("the user and environment of {waker}"),
            _ if others_to_come && at_once == all => {
                "the user and environment of whoever approves last".into()
            }
            _ if others_to_come => format!("whoever approves last, and later {waker}"),
            _ if at_once == all => format!("your user ({user}) and environment"),
            _ => format!("your user ({user}) and environment; later, {waker}"),
        })
    }

    fn side(&self, approved: bool) -> (&[NextStep], &Stop) {
        if approved {
            (&self.approve, &self.after_approve)
        } else {
            (&self.reject, &self.after_reject)
        }
    }
}

impl Stop {
    fn describe(&self) -> String {
        match self {
            Self::End { status } => format!("the run ends as {status}"),
            Self::Gate { step } => format!("the run waits at the gate {step}"),
            Self::Timer { step, .. } => format!("the run waits for the timer {step}"),
            Self::Script { approved: true } => "the script that asked goes on".into(),
            Self::Script { approved: false } => "the script that asked is told no".into(),
            Self::Branch { to } => format!("a route leads to {}", text::list(to, "or")),
            Self::Loop { step } => format!("the run goes back to {step}"),
        }
    }
}
