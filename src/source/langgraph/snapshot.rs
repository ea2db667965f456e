//! A thread, its state and its runs, read so that they agree, and what the thread waits for.

use serde_json::{Value, json};

use super::api::{Api, Interrupt, State, Task, Thread, Turn};
use super::question::Question;
use crate::model::{GateId, Result, digest, schema};

/// The metadata key that says who ended a thread, since LangGraph keeps no sign of it.
pub const CANCELLED: &str = "holdpoint_cancelled";
const MOST_READS: usize = 4;

pub struct Snapshot {
    pub thread: Thread,
    pub state: State,
    /// Newest first.
    pub turns: Vec<Turn>,
    /// Why the server gave no state. The thread's own hints then stand in, for show only.
    pub unreadable: Option<String>,
}

/// One thing that a thread waits for.
pub struct Pause {
    pub id: GateId,
    pub step: String,
    /// None at a static breakpoint.
    pub question: Option<Question>,
    /// How the node failed on an earlier answer, which it would be given again in place of a new one.
    pub stuck: Option<String>,
}

impl Snapshot {
    pub async fn of(api: &Api, id: &str) -> Result<Self> {
        Self::read(api, api.thread(id).await?).await
    }

    /// The runs are read last, so that an id never pairs a later question with an earlier run.
    pub async fn read(api: &Api, mut thread: Thread) -> Result<Self> {
        let (mut newest_before, mut reads) = (None, 1);
        loop {
            let (state, unreadable) = match api.state(&thread.thread_id).await? {
                Ok(state) => (state, None),
                Err(refusal) => (hinted_state(&thread), Some(refusal.message)),
            };
            let turns = api.turns(&thread.thread_id).await?;
            // A state read while a run came and went would look like a breakpoint.
            let newest = turns
                .first()
                .filter(|turn| !turn.active() && turn.created_at > thread.updated_at.into());
            let newest = newest.map(|turn| turn.run_id.clone());
            let settled = newest.is_none() || newest == newest_before;
            if settled || reads == MOST_READS {
                if !settled {
                    thread.status = "busy".into();
                }
                return Ok(Self {
                    thread,
                    state,
                    turns,
                    unreadable,
                });
            }
            (newest_before, reads) = (newest, reads + 1);
            thread = api.thread(&thread.thread_id).await?;
        }
    }

    pub fn busy(&self) -> bool {
        self.thread.status == "busy" || self.turns.iter().any(Turn::active)
    }

    pub fn newest_id(&self) -> &str {
        self.turns.first().map_or("", |turn| &turn.run_id)
    }

    pub fn newest_is(&self, status: &str) -> bool {
        self.turns.first().is_some_and(|turn| turn.status == status)
    }

    /// Our record of a cancellation, unless the thread has been used since.
    pub fn cancellation(&self) -> Option<&Value> {
        let record = &self.thread.metadata[CANCELLED];
        (record["run_id"] == self.newest_id() && self.state.tasks.is_empty()).then_some(record)
    }

    pub fn pauses(&self) -> Vec<Pause> {
        if self.busy() {
            return Vec::new();
        }
        let mut pauses = Vec::new();
        self.interrupts(&self.state, "", &mut pauses);
        let (next, checkpoints) = self.next_steps();
        // A cancelled run also leaves a next step and no interrupt.
        if pauses.is_empty() && !next.is_empty() && self.newest_is("success") {
            let id = self.gate_id(&json!([checkpoints, next, self.newest_id()]));
            pauses.push(Pause {
                id,
                step: next.join(", "),
                question: None,
                stuck: None,
            });
        }
        pauses
    }

    /// The nodes that would run next, and the checkpoints that they would run from.
    pub fn next_steps(&self) -> (Vec<String>, Vec<&Value>) {
        let (mut steps, mut checkpoints, mut states) =
            (Vec::new(), Vec::new(), vec![(String::new(), &self.state)]);
        while let Some((path, state)) = states.pop() {
            checkpoints.push(&state.checkpoint["checkpoint_id"]);
            for task in state.tasks.iter().filter(|task| task.result.is_null()) {
                match &task.state {
                    Some(child) if !child.tasks.is_empty() => {
                        states.push((format!("{path}{}/", task.name), child))
                    }
                    _ => steps.push(format!("{path}{}", task.name)),
                }
            }
        }
        (steps, checkpoints)
    }

    fn interrupts(&self, state: &State, path: &str, pauses: &mut Vec<Pause>) {
        for task in &state.tasks {
            let step = format!("{path}{}", task.name);
            let inner = task
                .state
                .as_ref()
                .filter(|child| child.tasks.iter().any(|task| !task.interrupts.is_empty()));
            if let Some(child) = inner {
                self.interrupts(child, &format!("{step}/"), pauses);
                continue;
            }
            let open = task
                .interrupts
                .iter()
                .filter(|interrupt| !self.answered(task, interrupt));
            pauses.extend(open.map(|interrupt| self.pause(task, interrupt, &step)));
        }
    }

    /// Older servers keep an answered interrupt, on a task that has a result. An empty result proves nothing:
    /// a node that has asked a second question can have one too.
    fn answered(&self, task: &Task, interrupt: &Interrupt) -> bool {
        match &task.result {
            Value::Null => false,
            Value::Object(result) if result.is_empty() => {
                self.thread.status != "error"
                    && !self
                        .thread
                        .hinted_interrupts()
                        .any(|hint| hint["id"] == interrupt.id)
            }
            _ => true,
        }
    }

    fn pause(&self, task: &Task, interrupt: &Interrupt, step: &str) -> Pause {
        // Older servers give a node's next question the same interrupt id, and it may use the same words.
        // So the gate's id also covers the last run that could have answered it.
        let last = self.turns.iter().find(|turn| {
            turn.keyed()
                .is_none_or(|keyed| keyed.contains_key(&interrupt.id))
        });
        let id = self.gate_id(&json!([
            interrupt.id,
            interrupt.value,
            last.map(|turn| &turn.run_id)
        ]));
        let failed =
            !self.newest_is("success") || last.is_some_and(|turn| turn.status != "success");
        let stuck = task
            .error
            .clone()
            .filter(|error| failed && !last.is_some_and(|turn| misfit(turn, interrupt, error)));
        Pause {
            id,
            step: step.into(),
            question: Some(Question::new(interrupt)),
            stuck,
        }
    }

    fn gate_id(&self, identity: &Value) -> GateId {
        GateId(format!(
            "{}.{}",
            self.thread.thread_id,
            &digest(identity.to_string())[..12]
        ))
    }
}

/// An answer that the interrupt's own schema turned away is not kept, so a corrected one works.
fn misfit(turn: &Turn, interrupt: &Interrupt, error: &str) -> bool {
    let answer = turn
        .keyed()
        .and_then(|keyed| keyed.get(&interrupt.id))
        .unwrap_or(turn.resume());
    error.contains("validation error")
        && interrupt
            .response_schema
            .as_ref()
            .is_some_and(|schema| !schema::problems(schema, answer).is_empty())
}

fn hinted_state(thread: &Thread) -> State {
    let interrupts = thread
        .hinted_interrupts()
        .filter_map(|hint| serde_json::from_value(hint.clone()).ok());
    let task = Task {
        name: "interrupt".into(),
        interrupts: interrupts.collect(),
        ..Task::default()
    };
    State {
        tasks: Vec::from_iter((thread.status == "interrupted").then_some(task)),
        ..State::default()
    }
}

/// The thread that a gate belongs to.
pub fn thread_of(gate: &str) -> &str {
    gate.split_once('.').map_or(gate, |(thread, _)| thread)
}

pub fn is_gate_id(text: &str) -> bool {
    text.split_once('.')
        .is_some_and(|(_, tag)| tag.len() == 12 && tag.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
