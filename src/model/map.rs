//! A workflow's steps and branches, and the path that one run has taken through them.
//!
//! Doc comments on these types are published, as descriptions in the API's schemas.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Decision, EventKind, Run, Time, TraceEntry, text};

const RESULT_CELLS: usize = 120;

/// A called step's id is its call's id, a slash, and its own.
pub fn is_inside_call(step_id: &str, call_id: &str) -> bool {
    let rest = step_id.strip_prefix(call_id);
    rest.is_some_and(|rest| rest.starts_with('/'))
}

super::words! {
    When {
        /// The step succeeds. With a `label`, its `route` must give that too.
        Done = "done",
        Rejected = "rejected",
        TimedOut = "timed_out",
        Failed = "failed",
    }
}

super::words! {
    #[derive(Default)]
    StepState {
        /// The run has not been there, and no longer can be.
        #[default]
        Untaken = "untaken",
        Ahead = "ahead",
        Current = "current",
        Done = "done",
        Rejected = "rejected",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MapStep {
    /// A called workflow's steps follow their call, with ids such as `staging/review`.
    pub id: String,
    /// `pure`, `effect`, `call` or a kind of gate. Empty if the engine does not say.
    pub kind: String,
    /// Its command, its title, or the file that it calls.
    pub about: String,
    /// Leaves out a failure or a rejection that simply ends the run as that.
    pub branches: Vec<Branch>,
    /// Only on a run's map.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub visit: Option<Visit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Branch {
    pub when: When,
    pub label: Option<String>,
    /// A step's id, or the status that the run ends with.
    pub to: String,
    /// The run has gone this way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub taken: bool,
}

/// How a run has fared at a step. All but `count` is about the latest time that it was there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Visit {
    pub state: StepState,
    /// How many times the run has come to the step.
    pub count: u64,
    pub failed_tries: u32,
    pub began: Option<Time>,
    pub ended: Option<Time>,
    /// A few words on its output, its decision or its failure.
    pub result: String,
    /// It was an earlier run, which this one continues, that took the step.
    pub inherited: bool,
}

impl Branch {
    /// What it takes to go this way, such as `if rejected`. `None` if success is enough.
    pub fn condition(&self) -> Option<String> {
        let when = self.when.word().replace('_', " ");
        match (self.when, &self.label) {
            (When::Done, None) => None,
            (When::Done, Some(label)) => Some(format!("if {label}")),
            (_, None) => Some(format!("if {when}")),
            (_, Some(label)) => Some(format!("if {when}, then {label}")),
        }
    }
}

/// Follows a run's trace, and marks its path on the steps.
pub struct Tracer {
    steps: Vec<MapStep>,
    index_by_id: HashMap<String, usize>,
    /// The step that ended last, and how, until the trace shows where that led.
    left: Option<(usize, When)>,
}

impl Tracer {
    /// A step that the trace names, and that is not among `steps`, is added at the end.
    pub fn new(mut steps: Vec<MapStep>) -> Self {
        let mut index_by_id = HashMap::new();
        for (index, step) in steps.iter_mut().enumerate() {
            step.visit = Some(Visit::default());
            index_by_id.insert(step.id.clone(), index);
        }
        Self {
            steps,
            index_by_id,
            left: None,
        }
    }

    /// What has been added so far is the work of an earlier run.
    pub fn inherit(&mut self) {
        self.left = None;
        for visit in self.steps.iter_mut().flat_map(|step| &mut step.visit) {
            if visit.state == StepState::Failed {
                *visit = Visit::default();
            }
            visit.inherited = visit.count > 0;
        }
    }

    pub fn add(&mut self, entry: &TraceEntry) {
        let (Some(kind), Some(id)) = (entry.event_kind(), &entry.step) else {
            return;
        };
        let output = || short(&entry.data["output"]);
        let text = || entry.text_with_actor();
        match kind {
            EventKind::StepStarted | EventKind::GateOpened => drop(self.arrive(id, entry.at)),
            EventKind::Called => self.left = Some((self.arrive(id, entry.at), When::Done)),
            EventKind::TryFailed => {
                let index = self.arrive(id, entry.at);
                let visit = self.visit(index);
                visit.failed_tries += 1;
                visit.result = text();
            }
            EventKind::StepFinished => self.leave(id, entry, When::Done, output()),
            EventKind::Resolved if entry.data["happened"] == true => {
                self.leave(id, entry, When::Done, text());
            }
            EventKind::StepFailed => self.leave(id, entry, When::Failed, text()),
            EventKind::CallRejected => self.leave(id, entry, When::Rejected, text()),
            EventKind::Decision => self.decide(id, entry),
            _ => {}
        }
    }

    fn decide(&mut self, id: &str, entry: &TraceEntry) {
        let result = entry.text_with_actor();
        let needs_more = entry.data["gate_status"] == "pending";
        let when = match entry.decision() {
            Some(Decision::Reject) => When::Rejected,
            Some(Decision::Timeout) => When::TimedOut,
            Some(Decision::Approve | Decision::Wake) if !needs_more => When::Done,
            _ => {
                let index = self.arrive(id, entry.at);
                self.visit(index).result = result;
                return;
            }
        };
        self.leave(id, entry, when, result);
    }

    /// Begins a visit to the step, unless one is under way. Returns the step's index.
    fn arrive(&mut self, id: &str, at: Option<Time>) -> usize {
        let index = self.index_of(id);
        if self.visit(index).state != StepState::Current {
            self.take_branch_to(id);
            let visit = self.visit(index);
            *visit = Visit {
                state: StepState::Current,
                count: visit.count + 1,
                began: at,
                ..Visit::default()
            };
        }
        index
    }

    fn leave(&mut self, id: &str, entry: &TraceEntry, when: When, result: String) {
        // A call that ends was left by one of its own steps, whose branches say where that leads.
        let is_inside = |(left, _): (usize, When)| is_inside_call(&self.steps[left].id, id);
        let is_call = self.left.is_some_and(is_inside);
        let index = if is_call {
            self.index_of(id)
        } else {
            self.arrive(id, entry.at)
        };
        let visit = self.visit(index);
        visit.state = match when {
            When::Done => StepState::Done,
            When::Rejected | When::TimedOut => StepState::Rejected,
            When::Failed => StepState::Failed,
        };
        visit.count = visit.count.max(1);
        visit.ended = entry.at;
        visit.result = text::truncate(&result, RESULT_CELLS).into_owned();
        if !is_call {
            self.left = Some((index, when));
        }
    }

    fn take_branch_to(&mut self, to: &str) {
        let Some((index, when)) = self.left.take() else {
            return;
        };
        // A timeout with no branch of its own goes where a rejection does.
        for when in [when, When::Rejected] {
            let mut branches = self.steps[index].branches.iter_mut();
            if let Some(branch) = branches.find(|branch| branch.when == when && branch.to == to) {
                branch.taken = true;
                return;
            }
        }
    }

    pub fn finish(mut self, run: &Run) -> Vec<MapStep> {
        let current = run
            .step
            .as_deref()
            .filter(|id| !id.is_empty() && !run.status.finished());
        let mut ahead = Vec::new();
        match current {
            Some(id) if run.queued_behind.is_some() => ahead.push(self.index_of(id)),
            Some(id) => ahead.push(self.arrive(id, Some(run.updated_at))),
            None => self.take_branch_to(run.status.word()),
        }
        self.mark_ahead(ahead);
        for step in &mut self.steps {
            // A call is under way for as long as one of its steps is.
            let is_current =
                current.is_some_and(|id| id == step.id || is_inside_call(id, &step.id));
            let visit = step.visit.get_or_insert_default();
            if is_current && run.queued_behind.is_none() {
                visit.state = StepState::Current;
            } else if visit.state == StepState::Current {
                visit.state = StepState::Cancelled;
            }
        }
        self.steps
    }

    /// Marks each step that can be reached from those in `to_see`, unless it has been taken.
    fn mark_ahead(&mut self, mut to_see: Vec<usize>) {
        let mut seen = vec![false; self.steps.len()];
        while let Some(index) = to_see.pop() {
            if std::mem::replace(&mut seen[index], true) {
                continue;
            }
            if self.visit(index).state == StepState::Untaken {
                self.visit(index).state = StepState::Ahead;
            }
            let branches = self.steps[index].branches.iter();
            to_see.extend(branches.filter_map(|branch| self.index_by_id.get(&branch.to)));
        }
    }

    fn index_of(&mut self, id: &str) -> usize {
        *self.index_by_id.entry(id.into()).or_insert_with(|| {
            self.steps.push(MapStep {
                id: id.into(),
                ..MapStep::default()
            });
            self.steps.len() - 1
        })
    }

    fn visit(&mut self, index: usize) -> &mut Visit {
        self.steps[index].visit.get_or_insert_default()
    }
}

fn short(output: &Value) -> String {
    match output {
        Value::Null => String::new(),
        Value::Object(_) => text::pairs(output),
        _ => text::one_line(&text::plain(output)),
    }
}
