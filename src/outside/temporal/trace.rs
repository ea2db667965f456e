//! A run's timeline: one entry for each event of its history.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::api::number;
use super::history::{Event, Message};
use super::ids::Execution;
use super::mapping::Mapping;
use super::memo::{TRANSCRIPT_SIGNAL, step_of};
use super::payload;
use super::reader::Reader;
use crate::model::{EventKind, Result, RunId, TraceEntry, text};
use crate::outside::cache::lock;
use crate::outside::http::PageTokens;
use crate::outside::json::Lenient;
use crate::outside::messages::with_comment;

/// Events that say how Temporal did its work, and not what the workflow did.
const BOOKKEEPING: [&str; 11] = [
    "WORKFLOW_TASK_SCHEDULED",
    "WORKFLOW_TASK_STARTED",
    "WORKFLOW_TASK_COMPLETED",
    "ACTIVITY_TASK_STARTED",
    "TIMER_CANCELED",
    "MARKER_RECORDED",
    "UPSERT_WORKFLOW_SEARCH_ATTRIBUTES",
    "WORKFLOW_PROPERTIES_MODIFIED",
    "WORKFLOW_EXECUTION_UPDATE_ADMITTED",
    "WORKFLOW_EXECUTION_UPDATE_COMPLETED",
    "START_CHILD_WORKFLOW_EXECUTION_INITIATED",
];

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
    mapping: Option<Arc<Mapping>>,
}

impl Timeline {
    pub async fn read(
        &self,
        reader: &Reader,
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
                position.read_page(reader, execution).await?;
            }
        }
        *lock(&self.0) = position;
        Ok(entries)
    }
}

impl Position {
    async fn read_page(&mut self, reader: &Reader, execution: &Execution) -> Result<()> {
        let history = reader.history(execution);
        let page = history.page(json!({"nextPageToken": self.token})).await?;
        for event in page.events() {
            if event.id() == 1 {
                self.mapping = reader.mapping(event.attributes()["workflowType"]["name"].text());
            }
            let mut entry = entry(event, self.activity_of(event));
            if let Some(message) = event
                .message()
                .filter(|message| !message.name.starts_with("holdpoint_"))
            {
                describe_message(&mut entry, message, self.mapping.as_deref());
            }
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
    entry.bookkeeping = entry.kind == own_kind
        && (BOOKKEEPING.contains(&event.kind()) || attributes["signalName"] == TRANSCRIPT_SIGNAL);
    entry
}

/// An ordinary workflow's own signal or update. By its mapping, that may be a decision.
fn describe_message(entry: &mut TraceEntry, message: Message, mapping: Option<&Mapping>) {
    let args = message.args.unwrap_or_default();
    let decision = mapping.and_then(|mapping| mapping.decision_in(message.name, &args));
    let value = match &args[..] {
        [one] => one.clone(),
        _ => json!(args),
    };
    entry.by = Some(message.by.into());
    entry.text = format!("{} sent {}", message.by, message.name);
    entry.data = json!({"input": value, "value": value}).into();
    if let (Some(decision), Some(mapping)) = (decision, mapping) {
        entry.kind = EventKind::Decision.word().into();
        entry.step = Some(mapping.approve.handler().1.into());
        entry.text = decision.past_tense().into();
        entry.data = json!({"decision": decision, "input": value, "value": value}).into();
    }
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
