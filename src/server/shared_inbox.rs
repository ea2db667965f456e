//! The inbox's rows, written as JSON once and shared by every caller. Only `mine` and the order
//! differ from one caller to the next. Each request first takes in the runs that have changed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use schemars::SchemaGenerator;
use serde_json::Value;
use tokio::sync::Mutex;

use super::response::{Json, Output, PIECE_BYTES};
use crate::engine::view;
use crate::model::permissions::Voters;
use crate::model::{Code, GateRecord, GateRow, Result, RunId, RunRecord, Time, Who};
use crate::source::{Inbox, Local};
use crate::store::Tx;

/// Quotes inside a string are escaped, so no user's text can look like this.
const MINE_KEY: &str = r#","mine":"#;

#[derive(Default)]
pub struct SharedInbox(Arc<Mutex<Rows>>);

#[derive(Default)]
struct Rows {
    /// The last event that they reflect. `None` if they must all be read.
    event: Option<i64>,
    /// Just before the store was last looked at.
    checked_at: Option<Instant>,
    in_order: BTreeMap<Place, Arc<Row>>,
    places: HashMap<RunId, Place>,
    voters: HashSet<Arc<Voters>>,
}

/// The due time, the time of opening, and the run's `seq`.
type Place = (Time, Time, i64);

struct Row {
    /// As JSON, with `mine` false.
    json: Box<str>,
    /// Where that `false` is.
    mine_at: usize,
    voters: Arc<Voters>,
}

/// One caller's rows, each with whether it is theirs to decide.
pub struct InboxReply {
    rows: Vec<(Arc<Row>, bool)>,
    total: usize,
}

impl SharedInbox {
    /// `voter` is `None` for a token that can decide nothing. Without `runs`, it gives every row.
    pub async fn read(
        &self,
        local: &Local,
        voter: Option<&Who>,
        runs: Option<Vec<RunId>>,
        limit: usize,
    ) -> Result<InboxReply> {
        let asked_at = Instant::now();
        let mut shared = self.0.clone().lock_owned().await;
        // A look that began after this request came has seen every change that it could know of.
        if shared.checked_at <= Some(asked_at) {
            let began = Instant::now();
            let refreshed = local.read(move |tx, who| shared.refresh(tx, who).map(|()| shared));
            shared = refreshed.await?;
            shared.checked_at = Some(began);
        }
        let wanted: Vec<_> = match runs {
            Some(runs) => runs
                .iter()
                .filter_map(|run| shared.in_order.get(shared.places.get(run)?))
                .cloned()
                .collect(),
            None => shared.in_order.values().cloned().collect(),
        };
        let total = shared.in_order.len();
        drop(shared);

        let mut known = HashMap::new();
        let with_mine = |row: Arc<Row>| {
            let is_mine = || voter.is_some_and(|who| row.voters.include(who));
            let mine = *known
                .entry(Arc::as_ptr(&row.voters))
                .or_insert_with(is_mine);
            (row, mine)
        };
        let mut rows: Vec<_> = wanted.into_iter().map(with_mine).collect();
        rows.sort_by_key(|(_, mine)| !mine);
        rows.truncate(limit);
        Ok(InboxReply { rows, total })
    }
}

impl Rows {
    fn refresh(&mut self, tx: &Tx, who: &Who) -> Result<()> {
        let latest = tx.cursor()?.event;
        // Taken, so that a failure half way has everything read again.
        let changed = match self.event.take() {
            Some(seen) => tx.runs_changed(seen, latest)?,
            None => None,
        };
        match changed {
            Some(runs) => runs
                .iter()
                .try_for_each(|run| self.read_again(tx, who, run))?,
            None => {
                *self = Self::default();
                tx.each_pending(None, |gate, run| {
                    self.add(&gate, &run, who);
                    Ok(true)
                })?;
            }
        }
        if self.voters.len() > 2 * self.in_order.len() {
            self.voters.retain(|voters| Arc::strong_count(voters) > 1);
        }
        self.event = Some(latest);
        Ok(())
    }

    fn read_again(&mut self, tx: &Tx, who: &Who, id: &RunId) -> Result<()> {
        if let Some(place) = self.places.remove(id) {
            self.in_order.remove(&place);
        }
        let run = match tx.run(id) {
            Err(refusal) if refusal.code == Code::NotFound => return Ok(()),
            found => found?,
        };
        if let Some(gate) = tx.pending_gate(&run)? {
            self.add(&gate, &run, who);
        }
        Ok(())
    }

    fn add(&mut self, gate: &GateRecord, run: &RunRecord, who: &Who) {
        let row = GateRow {
            mine: false,
            ..view::gate(gate, run, who).row()
        };
        let (_, due, opened) = row.inbox_order();
        let json = serde_json::to_string(&row).unwrap_or_default();
        let mine_at = json.find(MINE_KEY).unwrap_or_default() + MINE_KEY.len();
        let voters = Voters::of(gate, run);
        let voters = self
            .voters
            .get(&voters)
            .cloned()
            .unwrap_or_else(|| voters.into());
        self.voters.insert(voters.clone());
        let place = (due, opened, run.seq);
        self.places.insert(run.id.clone(), place);
        self.in_order.insert(
            place,
            Arc::new(Row {
                json: json.into(),
                mine_at,
                voters,
            }),
        );
    }
}

impl Row {
    fn write(&self, mine: bool, out: &mut String) {
        if mine {
            out.extend([
                &self.json[..self.mine_at],
                "true",
                &self.json[self.mine_at + "false".len()..],
            ]);
        } else {
            out.push_str(&self.json);
        }
    }
}

impl Output for InboxReply {
    /// A piece at a time, so that a slow client holds little memory of its own.
    async fn send(self) -> Result<Response> {
        let mut start = Some(format!(r#"{{"total":{},"rows":["#, self.total));
        let mut rows = self.rows.into_iter();
        let mut pieces = std::iter::from_fn(move || {
            let mut piece = start
                .take()
                .or_else(|| (rows.len() > 0).then(|| String::with_capacity(PIECE_BYTES * 9 / 8)))?;
            while piece.len() < PIECE_BYTES
                && let Some((row, mine)) = rows.next()
            {
                row.write(mine, &mut piece);
                piece.extend((rows.len() > 0).then_some(','));
            }
            piece.extend((rows.len() == 0).then_some("]}"));
            Some(piece)
        });
        let first = pieces.next().unwrap_or_default();
        let body = match pieces.next() {
            None => Body::from(first),
            Some(second) => {
                let all = [first, second].into_iter().chain(pieces);
                Body::from_stream(stream::iter(all.map(Ok::<_, Infallible>)))
            }
        };
        Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
    }

    fn describe(schemas: &mut SchemaGenerator, operation: &mut Value) {
        Json::<Inbox>::describe(schemas, operation);
    }
}
