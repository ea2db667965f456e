//! A run's timeline: one entry for each event of its history.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use serde_json::{Value, json};

use super::api::{Api, number};
use super::history::{Event, History};
use super::ids::Execution;
use super::memo::step_of;
use super::payload;
use crate::model::{EventKind, Result, RunId, TraceEntry, text};
use crate::outside::cache::lock;
use crate::outside::http::PageTokens;
use crate::outside::json::Lenient;
use crate::outside::messages::with_comment;

/// Remembers where the last call stopped, so that paging through a long history reads it once.
#[derive(Default)]
pub struct Timeline(Mutex<Position>);

#[derive(Default)]
struct Position {
    run: RunId,
    /// The index of the first entry that has not been returned or skipped.
    next_index: u64,
    unread: VecDeque<TraceEntry>,
    token: String,
    used_tokens: PageTokens,
    on_last_page: bool,
    /// Activity names, by the id of the event that scheduled each.
    activities: HashMap<u64, String>,
}

impl Timeline {
    pub async fn read(
        &self,
        api: &Api,
        execution: &Execution,
        start: u64,
        limit: usize,
    ) -> Result<Vec<TraceEntry>> {
        // Taken out, so that a call which fails or is dropped leaves no half-moved position behind.
        let mut position = std::mem::take(&mut *lock(&self.0));
        let may_have_grown = position.on_last_page && position.unread.len() < limit;
        if position.run != execution.id() || start < position.next_index || may_have_grown {
            position = Position::default();
            position.run = execution.id();
        }
        let mut entries = Vec::new();
        while entries.len() < limit {
            if let Some(entry) = position.unread.pop_front() {
                position.next_index = entry.index + 1;
                entries.extend((entry.index >= start).then_some(entry));
            } else if position.on_last_page {
                break;
            } else {
                position.read_page(History { api, execution }).await?;
            }
        }
        *lock(&self.0) = position;
        Ok(entries)
    }
}

impl Position {
    async fn read_page(&mut self, history: History<'_>) -> Result<()> {
        let page = history.page(&[("nextPageToken", &self.token)]).await?;
        for event in page.events() {
            let entry = entry(event, self.activity_of(event));
            self.unread.push_back(entry);
        }
        self.token = page.next_page_token;
        self.on_last_page = self.token.is_empty();
        self.used_tokens.check(&history.api.http, &self.token)
    }

    /// Only the event that schedules an activity names it. Later events refer to that one.
    fn activity_of(&mut self, event: &Event) -> Option<String> {
        let attributes = event.attributes();
        if let Some(name) = attributes["activityType"]["name"].string() {
            self.activities.insert(event.id(), name.clone());
            return Some(name);
        }
        let scheduled_by = number(&attributes["scheduledEventId"]);
        self.activities.get(&scheduled_by).cloned()
    }
}

fn entry(event: &Event, activity: Option<String>) -> TraceEntry {
    let attributes = event.attributes();
    let own_kind = event.kind().to_lowercase();
    let kind = match event.kind() {
        "WORKFLOW_EXECUTION_STARTED" => EventKind::RunStarted.word(),
        "WORKFLOW_EXECUTION_COMPLETED" => "run_finished",
        "ACTIVITY_TASK_SCHEDULED" => EventKind::StepStarted.word(),
        "ACTIVITY_TASK_COMPLETED" => EventKind::StepFinished.word(),
        "ACTIVITY_TASK_FAILED" | "ACTIVITY_TASK_TIMED_OUT" => EventKind::StepFailed.word(),
        "WORKFLOW_TASK_FAILED" => EventKind::Attention.word(),
        _ => &own_kind,
    };
    let mut entry = TraceEntry {
        index: event.id().saturating_sub(1),
        at: event.0["eventTime"].time(),
        kind: kind.into(),
        step: activity,
        text: own_kind.replace('_', " "),
        ..TraceEntry::default()
    };
    let mut data = Value::Null;
    for (theirs, ours) in [("input", "input"), ("result", "output")] {
        let value = payload::arguments(&attributes[theirs]).unwrap_or_default();
        if !value.is_null() {
            data[ours] = value;
        }
    }
    entry.data = data.into();
    let detail = attributes["failure"]["message"]
        .as_str()
        .or(attributes["reason"].as_str())
        .or(attributes["signalName"].as_str());
    if let Some(detail) = detail {
        entry.text = format!("{}: {}", entry.text, text::truncate(detail, 300));
    }
    if let "WORKFLOW_EXECUTION_CANCEL_REQUESTED" | "WORKFLOW_EXECUTION_TERMINATED" = event.kind() {
        entry.by = attributes["identity"].string();
    }
    if let Some(vote) = event.vote() {
        describe_vote(&mut entry, &vote);
    }
    if let Some(gate) = event.memo().and_then(|mut memo| memo.gates.pop()) {
        entry.kind = match gate.votes.len() {
            0 => EventKind::GateOpened.word().into(),
            _ => "gate_waiting".into(),
        };
        entry.step = Some(step_of(&gate.id));
        entry.text = format!("waiting: {}", gate.title);
    }
    entry
}

fn describe_vote(entry: &mut TraceEntry, vote: &Value) {
    let did = match vote["decision"].text() {
        "reject" => "rejected",
        _ => "approved",
    };
    entry.kind = EventKind::Decision.word().into();
    entry.text = with_comment(did, vote["comment"].as_str());
    entry.by = vote["by"].string();
    entry.step = vote["gate"].as_str().map(step_of);
    entry.data = json!({"decision": vote["decision"], "value": vote["value"]}).into();
}
