//! Reads the events of one execution's history.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::Value;

use super::api::{Api, UNADDRESSABLE, number, with_deadline};
use super::ids::Execution;
use super::memo::{ANSWER_UPDATE, MEMO_KEY, Memo};
use super::payload;
use crate::model::{Refusal, Result};
use crate::outside::http::{PageTokens, Query};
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
    pub async fn page(&self, query: Query<'_>) -> Result<Page> {
        self.api.read(self.request("history", query)?).await
    }

    /// At the end of an open run's history, waits a few seconds for more.
    pub async fn long_poll(&self, token: &str) -> Result<Page> {
        let query = [("waitNewEvent", "true"), ("nextPageToken", token)];
        let request = self.request("history", &query)?;
        self.api.read(with_deadline(request, LONG_POLL)).await
    }

    /// The attributes of the first event: the workflow's type, task queue and input.
    pub async fn start(&self) -> Result<Value> {
        let page = self.page(&[("maximumPageSize", "1")]).await?;
        match page.events().first().map(Event::attributes) {
            Some(start) if start.is_object() => Ok(start.clone()),
            _ => Err(self.api.http.unreachable("it sent a history with no start")),
        }
    }

    /// The attributes of the event that closed the run.
    pub async fn end(&self) -> Result<Option<Value>> {
        let only_close = "HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT";
        let page = self.page(&[("historyEventFilterType", only_close)]).await?;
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
            let query = [("maximumPageSize", "100"), ("nextPageToken", &token)];
            let request = self.request("history-reverse", &query)?;
            let page: Page = self.api.read(request).await?;
            let picked = page.events().iter().find_map(&pick);
            token = page.next_page_token;
            if picked.is_some() || token.is_empty() {
                return Ok(picked);
            }
            used.check(&self.api.http, &token)?;
        }
    }

    fn request(&self, route: &str, query: Query) -> Result<RequestBuilder> {
        if !self.execution.addressable() {
            return Err(Refusal::not_offered(UNADDRESSABLE));
        }
        let path = ["workflows", &self.execution.workflow_id, route];
        let request = self.api.request(Method::GET, &path)?;
        let run = [("execution.runId", &self.execution.run_id)];
        Ok(request.query(&run).query(query))
    }
}
