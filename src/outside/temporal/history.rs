//! Reads the events of one execution's history.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, number};
use super::ids::Execution;
use super::memo::{ANSWER_UPDATE, MEMO_KEY, Memo};
use super::payload;
use super::wire::{Call, Rpc};
use crate::model::Result;
use crate::outside::http::PageTokens;
use crate::outside::json::Lenient;

const LONG_POLL: Duration = Duration::from_secs(3);

pub struct History<'a> {
    pub api: &'a Api,
    pub execution: &'a Execution,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Page {
    history: EventList,
    pub next_page_token: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EventList {
    events: Vec<Event>,
}

#[derive(Deserialize)]
pub struct Event(pub Value);

pub struct Message<'a> {
    pub name: &'a str,
    /// `None` if they are encrypted.
    pub args: Option<Vec<Value>>,
    pub by: &'a str,
}

impl Page {
    pub fn events(&self) -> &[Event] {
        &self.history.events
    }
}

impl Event {
    /// Counts from 1.
    pub fn id(&self) -> u64 {
        number(&self.0["eventId"])
    }

    pub fn kind(&self) -> &str {
        self.0["eventType"].text().trim_start_matches("EVENT_TYPE_")
    }

    /// Its details, which it keeps under a key named after its kind.
    pub fn attributes(&self) -> &Value {
        let mut fields = self.0.as_object().into_iter().flatten();
        let field = fields.find(|(key, _)| key.ends_with("EventAttributes"));
        field.map_or(&Value::Null, |(_, value)| value)
    }

    /// The signal or update that this event records.
    pub fn message(&self) -> Option<Message<'_>> {
        let (attributes, update) = (self.attributes(), &self.attributes()["acceptedRequest"]);
        let (name, args, by) = match self.kind() {
            "WORKFLOW_EXECUTION_SIGNALED" => (
                &attributes["signalName"],
                &attributes["input"],
                &attributes["identity"],
            ),
            "WORKFLOW_EXECUTION_UPDATE_ACCEPTED" => (
                &update["input"]["name"],
                &update["input"]["args"],
                &update["meta"]["identity"],
            ),
            _ => return None,
        };
        Some(Message {
            name: name.text(),
            args: payload::decode_all(args),
            by: by.text(),
        })
    }

    /// The vote that this event records.
    pub fn vote(&self) -> Option<Value> {
        let input = &self.attributes()["acceptedRequest"]["input"];
        if input["name"] != ANSWER_UPDATE {
            return None;
        }
        payload::arguments(&input["args"])
    }

    /// The gates that this event published.
    pub fn memo(&self) -> Option<Memo> {
        let memo = &self.attributes()["upsertedMemo"]["fields"][MEMO_KEY];
        Memo::read(payload::decode(memo)?)
    }
}

impl History<'_> {
    /// Oldest first.
    pub async fn page(&self, wanted: Value) -> Result<Page> {
        self.api.read(self.call(Rpc::History, wanted)?).await
    }

    /// Newest first.
    pub async fn page_back(&self, token: &str) -> Result<Page> {
        let wanted = json!({"maximumPageSize": 100, "nextPageToken": token});
        self.api.read(self.call(Rpc::HistoryReverse, wanted)?).await
    }

    /// At the end of an open run's history, waits a few seconds for more.
    pub async fn long_poll(&self, token: &str) -> Result<Page> {
        let call = self.call(
            Rpc::History,
            json!({"waitNewEvent": true, "nextPageToken": token}),
        )?;
        self.api.read(call.within(LONG_POLL)).await
    }

    /// The attributes of the first event: the workflow's type, task queue and input.
    pub async fn start(&self) -> Result<Value> {
        let page = self.page(json!({"maximumPageSize": 1})).await?;
        match page.events().first().map(Event::attributes) {
            Some(start) if start.is_object() => Ok(start.clone()),
            _ => Err(self.api.http.unreachable("it sent a history with no start")),
        }
    }

    /// The attributes of the event that closed the run.
    pub async fn end(&self) -> Result<Option<Value>> {
        let only_close = "HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT";
        let page = self
            .page(json!({"historyEventFilterType": only_close}))
            .await?;
        Ok(page.events().last().map(|event| event.attributes().clone()))
    }

    /// Searches from the newest event back, until `pick` returns something.
    pub async fn find_last<T>(
        &self,
        pick: impl Fn(&Event) -> Option<T> + Send,
    ) -> Result<Option<T>> {
        let mut token = String::new();
        let mut used = PageTokens::default();
        loop {
            let page = self.page_back(&token).await?;
            let picked = page.events().iter().find_map(&pick);
            token = page.next_page_token;
            if picked.is_some() || token.is_empty() {
                return Ok(picked);
            }
            used.check(&self.api.http, &token)?;
        }
    }

    fn call(&self, rpc: Rpc, mut message: Value) -> Result<Call> {
        self.api.check_addressable(self.execution)?;
        message["execution"] = json!(self.execution);
        Ok(Call::new(rpc, message))
    }
}
