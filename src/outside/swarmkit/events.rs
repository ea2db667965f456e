//! What only SwarmKit's event log tells.

use std::collections::HashMap;

use tokio::sync::Mutex;

use super::api::{Api, Event, Item};
use super::lineage::Parent;
use super::queue::Round;
use crate::model::{Result, RunId, Time};

const GATE_RESOLVED: &str = "approval.gate_resolved";
const VOTES: &str = "approval.role_task_resolved,approval.changes_requested,approval.gate_resolved";
const REQUESTS: &str = "executor.input_requested,executor.input_response,\
                        executor.approval_requested,executor.approval_response";

/// By SwarmKit's gate id: whether it was approved when it first resolved. A late vote can overwrite
/// the gate's items, but not this.
#[derive(Clone, Default)]
pub struct Outcomes(HashMap<String, bool>);

/// Every run that an agent has started on. No list of jobs is complete.
pub type Starts = HashMap<RunId, (Time, Option<Parent>)>;

/// Summaries of the whole log. Each has a cursor, so that later calls read only new events.
#[derive(Default)]
pub struct EventLog {
    outcomes: Mutex<(String, Outcomes)>,
    starts: Mutex<(String, Starts)>,
}

impl EventLog {
    pub async fn outcomes(&self, api: &Api) -> Result<Outcomes> {
        let (cursor, outcomes) = &mut *self.outcomes.lock().await;
        let add = |event| outcomes.add(&event);
        api.events(&[("types", GATE_RESOLVED)], cursor, add).await?;
        Ok(outcomes.clone())
    }

    pub async fn starts(&self, api: &Api) -> Result<Starts> {
        let (cursor, starts) = &mut *self.starts.lock().await;
        let add = |event: Event| {
            if let Some(run) = event.run_id {
                let parent = Parent::from_labels(&event.labels);
                starts.entry(run).or_insert((event.timestamp, parent));
            }
        };
        let filter = [("types", "agent.started")];
        api.events(&filter, cursor, add).await?;
        Ok(starts.clone())
    }
}

impl Outcomes {
    pub fn add(&mut self, event: &Event) {
        if event.event_type == GATE_RESOLVED {
            let gate = event.field("gate_id").into();
            let approved = event.field("status") == "approved";
            self.0.entry(gate).or_insert(approved);
        }
    }

    /// The log does not name the round, so it can only settle the first.
    pub fn has_resolved(&self, round: &Round) -> bool {
        round.first().round == 0 && self.0.contains_key(&round.first().gate_id)
    }

    /// It has an objection, and that is not just a late vote over an approval.
    pub fn was_rejected(&self, round: &Round) -> bool {
        round.objection().is_some() && self.0.get(&round.first().gate_id) != Some(&true)
    }
}

/// Oldest first.
pub async fn of_run(api: &Api, run: &RunId) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    let filter = [("run_id", run.0.as_str())];
    let add = |event| events.push(event);
    api.events(&filter, &mut String::new(), add).await?;
    let opens_a_gate = |event: &&Event| event.event_type == "funnel.gate_opened";
    let Some(first_gate) = events.iter().find(opens_a_gate) else {
        return Ok(events);
    };
    // Votes carry no run id, so they are picked out by their gate's id.
    let mut cursor = first_gate.cursor.clone();
    let prefix = format!("{run}:");
    let add_vote = |event: Event| {
        if event.run_id.is_none() && event.field("gate_id").starts_with(&prefix) {
            events.push(event);
        }
    };
    let filter = [("types", VOTES)];
    api.events(&filter, &mut cursor, add_vote).await?;
    events.sort_by_key(|event| event.timestamp);
    Ok(events)
}

/// The job's requests that have had no response.
pub async fn open_requests(api: &Api, job: &RunId) -> Result<Vec<Event>> {
    let mut open: Vec<Event> = Vec::new();
    let add = |event: Event| {
        open.retain(|request| subject(request) != subject(&event));
        if event.event_type.ends_with("_requested") {
            open.push(event);
        }
    };
    let filter = [("run_id", job.0.as_str()), ("types", REQUESTS)];
    api.events(&filter, &mut String::new(), add).await?;
    Ok(open)
}

/// Whether the item may have been made for this request.
pub fn may_be_item_of(request: &Event, item: &Item) -> bool {
    let item_subject = [&item.agent_id, &item.question, &item.capability];
    item.timestamp >= request.timestamp && item_subject == subject(request)
}

/// Requests and responses have no id, so they are matched by who asks for what.
fn subject(event: &Event) -> [&str; 3] {
    let agent = event.agent_id.as_deref().unwrap_or_default();
    [agent, event.field("question"), event.field("capability")]
}
