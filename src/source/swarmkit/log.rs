//! What only the event log tells. Each digest of it is brought up to date from its own cursor.

use std::collections::HashMap;

use tokio::sync::MutexGuard;

use super::SwarmKit;
use super::api::{Event, Labels};
use crate::model::{Result, RunId, Time};

#[derive(Default)]
pub struct Log<K, V> {
    cursor: String,
    pub seen: HashMap<K, V>,
}

/// By gate, whether it was approved when it first resolved. A later vote can overwrite the items, but not this.
pub type Resolutions = Log<String, bool>;
/// Every run that an agent has started on, with when and its labels. No list of jobs is whole.
pub type Starts = Log<RunId, (Time, Labels)>;

impl SwarmKit {
    pub async fn resolutions(&self) -> Result<MutexGuard<'_, Resolutions>> {
        let mut log = self.resolutions.lock().await;
        let Log { cursor, seen } = &mut *log;
        let note = |event: Event| {
            seen.entry(event.says("gate_id").into())
                .or_insert(event.says("status") == "approved");
        };
        self.api
            .events(&[("types", "approval.gate_resolved")], cursor, note)
            .await?;
        Ok(log)
    }

    pub async fn starts(&self) -> Result<MutexGuard<'_, Starts>> {
        let mut log = self.starts.lock().await;
        let Log { cursor, seen } = &mut *log;
        let note = |event: Event| {
            if let Some(run) = event.run_id {
                seen.entry(run).or_insert((event.timestamp, event.labels));
            }
        };
        self.api
            .events(&[("types", "agent.started")], cursor, note)
            .await?;
        Ok(log)
    }

    /// Oldest first. Votes carry no run id, so they are picked out by their gate's.
    pub async fn events_of(&self, run: &RunId) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        self.api
            .events(&[("run_id", &run.0)], &mut String::new(), |event| {
                events.push(event)
            })
            .await?;
        let opening = events
            .iter()
            .find(|event| event.event_type == "funnel.gate_opened");
        if let Some(mut cursor) = opening.map(|event| event.cursor.clone()) {
            let types =
                "approval.role_task_resolved,approval.changes_requested,approval.gate_resolved";
            let prefix = format!("{run}:");
            let pick = |event: Event| {
                if event.run_id.is_none() && event.says("gate_id").starts_with(&prefix) {
                    events.push(event);
                }
            };
            self.api
                .events(&[("types", types)], &mut cursor, pick)
                .await?;
            events.sort_by_key(|event| event.timestamp);
        }
        Ok(events)
    }
}
