//! Makes a gate of an idle run's wait, from its mapping and its history.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::api::{Api, Info, number};
use super::history::{Event, History};
use super::mapping::Mapping;
use super::memo::MemoGate;
use super::payload;
use crate::model::{Result, Time, text};
use crate::outside::json::Lenient;
use crate::workflow::Scope;

pub const ENCRYPTED: &str = "its payloads are encrypted; give the source a codec";
const DID_NOTHING: &str = "The run did nothing after its last answer. Either this is its next question, or it dropped \
                           that signal because the arguments in the mapping do not fit. The worker's log says which.";

#[derive(Clone)]
pub enum Wait {
    No,
    /// With `pending` and `params`, for templates.
    At(Arc<(MemoGate, Value)>),
    /// With why it cannot be told. It is listed as a gate that nobody can decide, so that it is not missed.
    Unknown(String),
}

/// What is known of a wait without asking.
pub fn outline(info: &Info, mapping: &Mapping) -> MemoGate {
    MemoGate {
        // Nothing but the history's length tells one wait from the next.
        id: format!(
            "{}#{}",
            mapping.approve.handler().1,
            number(&info.history_length)
        ),
        title: format!("{} {}", info.type_name(), info.execution.workflow_id),
        opened_at: info.start_time,
        ..MemoGate::default()
    }
}

pub async fn gate(api: &Api, info: &Info, mapping: &Mapping, pending: Value) -> Result<Wait> {
    let history = History {
        api,
        execution: &info.execution,
    };
    let (start, latest) = tokio::try_join!(history.start(), history.page_back(""))?;
    let last_answer = LastAnswer::among(latest.events(), mapping);
    if last_answer == LastAnswer::AtWork {
        return Ok(Wait::No);
    }
    let outline = outline(info, mapping);
    // Nobody may decide what they cannot read, and the answer would be sent in the clear.
    let params = match payload::arguments(&start["input"]) {
        None if pending.is_null() => return Ok(Wait::Unknown(ENCRYPTED.into())),
        params => params,
    };
    let variables = json!({"pending": pending, "params": params});
    let title = mapping
        .title
        .as_ref()
        .map(|title| Scope::new(variables.clone(), false).expand_title(title));
    let title = match title.transpose() {
        Ok(title) => title.unwrap_or(outline.title.clone()),
        Err(why) => {
            return Ok(Wait::Unknown(format!(
                "the title in its mapping failed: {why}"
            )));
        }
    };
    let gate = MemoGate {
        note: (last_answer == LastAnswer::DidNothing).then_some(DID_NOTHING),
        title: text::truncate(&text::one_line(&title), 200).into(),
        opened_at: latest
            .events()
            .first()
            .and_then(|event| event.0["eventTime"].time())
            .unwrap_or(info.start_time),
        due_at: next_timer(latest.events()),
        schema: mapping.answer.clone(),
        inputs: match pending {
            Value::Null => json!({}),
            Value::Object(_) => pending,
            _ => json!({"pending": pending}),
        },
        ..outline
    };
    Ok(Wait::At(Arc::new((gate, variables))))
}

#[derive(PartialEq)]
enum LastAnswer {
    /// An update whose handler has not returned, so the question may only seem to be open still.
    AtWork,
    /// A signal that led to nothing, as when a worker drops one whose arguments do not fit.
    DidNothing,
    NoneOrDone,
}

impl LastAnswer {
    /// `events` are newest first.
    fn among(events: &[Event], mapping: &Mapping) -> Self {
        let is_mapped = |name: &str| {
            mapping
                .messages()
                .any(|message| message.handler().1 == name)
        };
        let Some(place) = events
            .iter()
            .position(|event| event.message().is_some_and(|sent| is_mapped(sent.name)))
        else {
            return Self::NoneOrDone;
        };
        let mut since = events[..place].iter().map(Event::kind);
        match events[place].kind() {
            "WORKFLOW_EXECUTION_SIGNALED" => {
                if since.all(|kind| kind.starts_with("WORKFLOW_TASK_")) {
                    Self::DidNothing
                } else {
                    Self::NoneOrDone
                }
            }
            _ if since.any(|kind| kind == "WORKFLOW_EXECUTION_UPDATE_COMPLETED") => {
                Self::NoneOrDone
            }
            _ => Self::AtWork,
        }
    }
}

/// When the first timer that is still running fires. `events` are newest first.
fn next_timer(events: &[Event]) -> Option<Time> {
    let mut ended = HashSet::new();
    let mut due_times = Vec::new();
    for event in events {
        let timer = event.attributes();
        match event.kind() {
            "TIMER_FIRED" | "TIMER_CANCELED" => ended.extend([number(&timer["startedEventId"])]),
            "TIMER_STARTED" if !ended.contains(&event.id()) => {
                let seconds = timer["startToFireTimeout"]
                    .text()
                    .trim_end_matches('s')
                    .parse()
                    .ok();
                let length = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                due_times.extend(
                    event.0["eventTime"]
                        .time()
                        .zip(length)
                        .map(|(began, length)| began.plus(length)),
                );
            }
            _ => {}
        }
    }
    due_times.into_iter().min()
}
