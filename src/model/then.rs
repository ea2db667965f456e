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
    /// The client sets this, since to a server its own runs are local.
    #[serde(skip)]
    pub runs_on: RunsOn,
    /// Only if any of the commands has an `environment`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<DeclaredEnvironment>,
}

/// Where a run's commands are run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RunsOn {
    #[default]
    ThisMachine,
    Server,
    #[cfg(feature = "temporal-sdk")]
    Worker,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeclaredEnvironment {
    /// Each as `NAME=value`. A secret's value is `***`.
    pub variables: Vec<String>,
    /// False if some of the commands have none, and so get that of whoever moves the run.
    pub covers_all: bool,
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

/// One line in the list of what follows a decision.
pub enum ThenLine<'a> {
    Command(&'a NextStep),
    Remark(String),
}

impl Then {
    /// The lines to show for what follows an approval, or a rejection if `approved` is false.
    pub fn lines(&self, approved: bool) -> Vec<ThenLine<'_>> {
        let (steps, stop) = self.steps_and_stop(approved);
        let mut lines = Vec::new();
        push_lines(&mut lines, steps, stop);
        lines
    }

    /// The ids of the commands that a decision leads to before anyone is asked again.
    pub fn commands(&self, approved: bool) -> Vec<&str> {
        let mut ids = Vec::new();
        for line in self.lines(approved) {
            if let ThenLine::Command(command) = line {
                ids.push(command.step.as_str());
            }
        }
        ids
    }

    /// Says whose user and environment will run those commands. `None` if there are no commands.
    ///
    /// A command runs in the process that moves the run. So if `more_votes_needed`, or if a timer
    /// comes first, that may be someone other than the caller.
    pub fn describe_runner(&self, approved: bool, more_votes_needed: bool) -> Option<String> {
        let command_count = self.commands(approved).len();
        if command_count == 0 {
            return None;
        }
        let (immediate, _) = self.steps_and_stop(approved);
        let some_follow_a_timer = immediate.len() < command_count;
        let waker = "whoever wakes the timer";
        let declared = self.environment.as_ref();
        let is_isolated = declared.is_some_and(|declared| declared.covers_all);
        let and_environment = if is_isolated { "" } else { " and environment" };
        let with_variables = |runner: String| match declared {
            Some(declared) => format!("{runner}, with {}", declared.describe()),
            None => runner,
        };
        #[cfg(feature = "temporal-sdk")]
        if self.runs_on == RunsOn::Worker {
            return Some(with_variables(format!("a worker's user{and_environment}")));
        }
        let user = self.runs_as.as_ref()?;
        let runner = if self.runs_on == RunsOn::Server {
            format!("the server's user ({user}){and_environment}")
        } else if immediate.is_empty() {
            format!("the user{and_environment} of {waker}")
        } else if more_votes_needed && some_follow_a_timer {
            format!("whoever approves last, and later {waker}")
        } else if more_votes_needed {
            format!("the user{and_environment} of whoever approves last")
        } else if some_follow_a_timer {
            format!("your user ({user}){and_environment}; later, {waker}")
        } else {
            format!("your user ({user}){and_environment}")
        };
        Some(with_variables(runner))
    }

    fn steps_and_stop(&self, approved: bool) -> (&[NextStep], &Stop) {
        if approved {
            (&self.approve, &self.after_approve)
        } else {
            (&self.reject, &self.after_reject)
        }
    }
}

/// Adds a line for each step and one for the stop. After a timer, it goes on with what follows.
fn push_lines<'a>(lines: &mut Vec<ThenLine<'a>>, steps: &'a [NextStep], stop: &'a Stop) {
    lines.extend(steps.iter().map(ThenLine::Command));
    lines.push(ThenLine::Remark(stop.describe()));
    if let Stop::Timer { steps, after, .. } = stop {
        push_lines(lines, steps, after);
    }
}

impl DeclaredEnvironment {
    fn describe(&self) -> String {
        let mut text = String::from("the workflow's environment");
        if !self.covers_all {
            text += " for some steps";
        }
        if !self.variables.is_empty() {
            text += &format!(": {}", self.variables.join(" "));
        }
        text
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
