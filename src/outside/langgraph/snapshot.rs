//! A thread, its state and its runs, read so that they agree, and what the thread waits for.

use serde_json::{Value, json};

use super::api::{Api, GraphRun, GraphRunStatus, Interrupt, State, Task, Thread, ThreadStatus};
use super::question::Question;
use crate::model::{GateId, Result, schema};
use crate::outside::hash::{is_hex, short_digest};

/// The metadata key that says who ended a thread, since LangGraph keeps no sign of it.
pub const CANCELLED: &str = "holdpoint_cancelled";
const MOST_READS: usize = 4;
/// A gate's id is `THREAD.HASH`.
const HASH_DIGITS: usize = 12;

pub struct Snapshot {
    pub thread: Thread,
    pub state: State,
    /// Newest first.
    pub runs: Vec<GraphRun>,
    /// Why the server gave no state. `state` is then a guess from the thread, only fit to show.
    pub unreadable: Option<String>,
}

/// One thing that a thread waits for.
pub struct Pause<'a> {
    pub id: GateId,
    pub step: String,
    /// `None` at a static breakpoint.
    pub question: Option<Question<'a>>,
    /// How the node failed on an earlier answer. It would get that one again, in place of a new
    /// one.
    pub stuck: Option<&'a str>,
}

impl Snapshot {
    pub async fn read(api: &Api, id: &str) -> Result<Self> {
        Self::of_thread(api, api.thread(id).await?).await
    }

    /// If a run came and went while we read, the state would look like a breakpoint. So this reads
    /// until it sees no such run, or the same one twice.
    pub async fn of_thread(api: &Api, thread: Thread) -> Result<Self> {
        let mut snapshot = Self::read_once(api, thread).await?;
        let mut seen_before = None;
        for reads in 1..=MOST_READS {
            let overlapping = snapshot.run_since_thread_was_read();
            if overlapping.is_none() || overlapping == seen_before {
                return Ok(snapshot);
            }
            seen_before = overlapping;
            if reads < MOST_READS {
                let thread = api.thread(&snapshot.thread.thread_id).await?;
                snapshot = Self::read_once(api, thread).await?;
            }
        }
        snapshot.thread.status = ThreadStatus::Busy;
        Ok(snapshot)
    }

    /// The runs are read last, so that a gate's id never pairs a later question with an earlier
    /// run.
    async fn read_once(api: &Api, thread: Thread) -> Result<Self> {
        let (state, unreadable) = match api.state(&thread.thread_id).await? {
            Ok(state) => (state, None),
            Err(refusal) => (guessed_state(&thread), Some(refusal.message)),
        };
        Ok(Self {
            runs: api.runs(&thread.thread_id).await?,
            thread,
            state,
            unreadable,
        })
    }

    fn run_since_thread_was_read(&self) -> Option<String> {
        let newest = self.runs.first()?;
        let came_and_went = !newest.active() && newest.created_at > self.thread.updated_at.into();
        came_and_went.then(|| newest.run_id.clone())
    }

    pub fn busy(&self) -> bool {
        self.thread.status == ThreadStatus::Busy || self.runs.iter().any(GraphRun::active)
    }

    pub fn newest_id(&self) -> &str {
        self.runs.first().map_or("", |run| &run.run_id)
    }

    pub fn newest_is(&self, status: GraphRunStatus) -> bool {
        self.runs.first().is_some_and(|run| run.status == status)
    }

    /// Our record of a cancellation, unless the thread has been used since.
    pub fn cancellation(&self) -> Option<&Value> {
        let record = &self.thread.metadata[CANCELLED];
        let mut runs = self.runs.iter();
        let last_used = runs
            .find(|run| !run.only_closes())
            .map_or("", |run| &run.run_id);
        (record["run_id"] == last_used && self.state.tasks.is_empty()).then_some(record)
    }

    pub fn pauses(&self) -> Vec<Pause<'_>> {
        let mut pauses = Vec::new();
        if self.busy() {
            return pauses;
        }
        self.collect_interrupts(&self.state, "", &mut pauses);
        let (next, checkpoints) = self.next_steps();
        // A next step with no interrupt is a breakpoint, unless the last run was cancelled.
        if pauses.is_empty() && !next.is_empty() && self.newest_is(GraphRunStatus::Success) {
            pauses.push(Pause {
                id: self.gate_id(json!([checkpoints, next, self.newest_id()])),
                step: next.join(", "),
                question: None,
                stuck: None,
            });
        }
        pauses
    }

    /// The nodes that would run next, and the checkpoints that they would run from.
    pub fn next_steps(&self) -> (Vec<String>, Vec<&Value>) {
        let mut steps = Vec::new();
        let mut checkpoints = Vec::new();
        let mut to_visit = vec![(String::new(), &self.state)];
        while let Some((path, state)) = to_visit.pop() {
            checkpoints.push(state.checkpoint_id());
            for task in state.tasks.iter().filter(|task| task.result.is_null()) {
                let step = format!("{path}{}", task.name);
                match &task.state {
                    Some(inner) if !inner.tasks.is_empty() => to_visit.push((step + "/", inner)),
                    _ => steps.push(step),
                }
            }
        }
        (steps, checkpoints)
    }

    fn collect_interrupts<'a>(&self, state: &'a State, path: &str, pauses: &mut Vec<Pause<'a>>) {
        for task in &state.tasks {
            let step = format!("{path}{}", task.name);
            if let Some(subgraph) = &task.state
                && subgraph
                    .tasks
                    .iter()
                    .any(|task| !task.interrupts.is_empty())
            {
                self.collect_interrupts(subgraph, &format!("{step}/"), pauses);
                continue;
            }
            for interrupt in &task.interrupts {
                if !self.is_answered(task, interrupt) {
                    pauses.push(self.pause(task, interrupt, &step));
                }
            }
        }
    }

    /// Older servers keep an answered interrupt, on a task that has a result. An empty result
    /// proves nothing, since a node that has asked a second question can have one too.
    fn is_answered(&self, task: &Task, interrupt: &Interrupt) -> bool {
        if task.result != json!({}) {
            return !task.result.is_null();
        }
        let mut listed = self.thread.listed_interrupts();
        self.thread.status != ThreadStatus::Error && !listed.any(|open| open["id"] == interrupt.id)
    }

    fn pause<'a>(&self, task: &'a Task, interrupt: &'a Interrupt, step: &str) -> Pause<'a> {
        // Older servers give a node's next question the same interrupt id, and it may use the same
        // words. So the gate's id also covers the last run that could have answered it.
        let could_answer = |run: &&GraphRun| match run.answers_by_id() {
            Some(answers) => answers.contains_key(&interrupt.id),
            None => true,
        };
        let last = self.runs.iter().find(could_answer);
        let last_id = last.map(|run| &run.run_id);
        let failed =
            !self.newest_is(GraphRunStatus::Success) || last.is_some_and(|run| !run.succeeded());
        let was_dropped = last.is_some_and(|run| refused_by_schema(run, task, interrupt));
        Pause {
            id: self.gate_id(json!([interrupt.id, interrupt.value, last_id])),
            step: step.into(),
            question: Some(Question::new(interrupt)),
            stuck: task.error.as_deref().filter(|_| failed && !was_dropped),
        }
    }

    fn gate_id(&self, identity: Value) -> GateId {
        let hash = short_digest(identity, HASH_DIGITS);
        GateId(format!("{}.{hash}", self.thread.thread_id))
    }
}

/// LangGraph does not keep an answer that the interrupt's schema refused, so a corrected one works.
/// The only sign of that is pydantic's or Zod's wording in the task's error.
fn refused_by_schema(run: &GraphRun, task: &Task, interrupt: &Interrupt) -> bool {
    let (Some(error), Some(schema)) = (&task.error, &interrupt.response_schema) else {
        return false;
    };
    let answers = run.answers_by_id();
    let answer = answers.and_then(|answers| answers.get(&interrupt.id));
    let answer = answer.unwrap_or(run.resume());
    let is_misfit = error.contains("validation error") || error.contains("$ZodError");
    is_misfit && !schema::problems(schema, answer).is_empty()
}

fn guessed_state(thread: &Thread) -> State {
    let mut state = State::default();
    if thread.status == ThreadStatus::Interrupted {
        let listed = thread.listed_interrupts().cloned();
        state.tasks.push(Task {
            name: "interrupt".into(),
            interrupts: listed.flat_map(serde_json::from_value).collect(),
            ..Task::default()
        });
    }
    state
}

/// The thread that a gate belongs to.
pub fn thread_of(gate: &str) -> &str {
    gate.split_once('.').map_or(gate, |(thread, _)| thread)
}

pub fn is_gate_id(text: &str) -> bool {
    text.split_once('.')
        .is_some_and(|(_, hash)| hash.len() == HASH_DIGITS && is_hex(hash))
}
