//! Noticing changes, which Temporal does not announce.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::api::Info;
use super::{Temporal, waiting};
use crate::model::{Result, digest};
use crate::source::RunQuery;

const FIRST_POLL: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_secs(1);
/// A vote changes no count, so the gates are also listed this often, plus a little for each of them.
const RELIST: Duration = Duration::from_secs(2);
const RELIST_PER_GATE: Duration = Duration::from_millis(15);

/// What the last listing showed, and how long that stands unless the counts move.
#[derive(Clone)]
pub struct Watched {
    counts: String,
    cursor: String,
    until: Instant,
}

impl Temporal {
    pub(super) async fn next_cursor(&self, seen: Option<&str>) -> Result<String> {
        let mut pause = if seen.is_some() {
            FIRST_POLL
        } else {
            Duration::ZERO
        };
        loop {
            tokio::time::sleep(std::mem::replace(&mut pause, POLL)).await;
            let cursor = self.cursor().await?;
            if seen != Some(&cursor) {
                return Ok(cursor);
            }
        }
    }

    /// Lists again soon, though not at once: lists lag a little behind a write.
    pub(super) async fn expect_change(&self) {
        if let Some(watched) = self.watched.lock().await.as_mut() {
            watched.until = watched.until.min(Instant::now() + FIRST_POLL);
        }
    }

    async fn cursor(&self) -> Result<String> {
        let count = async |query: &str| {
            self.api
                .get::<Value>(&["workflow-count"], &[("query", query)])
                .await
        };
        let by_status = count("GROUP BY ExecutionStatus").await?;
        let mut groups: Vec<_> = by_status["groups"]
            .as_array()
            .into_iter()
            .flatten()
            .map(Value::to_string)
            .collect();
        groups.sort();
        let counts = json!([groups, count(&waiting()).await?["count"]]).to_string();
        let watched = self.watched.lock().await.clone();
        if let Some(watched) =
            watched.filter(|watched| watched.counts == counts && Instant::now() < watched.until)
        {
            return Ok(watched.cursor);
        }
        let mut rows = Vec::new();
        let gather = |info: Info| {
            let view = self.view(&info.into());
            rows.extend(view.run.attention.map(|_| view.run.run_id.0));
            rows.extend(view.gates.iter().map(|gate| json!(gate.row()).to_string()));
            true
        };
        self.api
            .each_row(
                &self
                    .condition(&RunQuery {
                        attention: true,
                        ..RunQuery::default()
                    })
                    .await?,
                gather,
            )
            .await?;
        rows.extend(
            self.unattended()
                .await?
                .iter()
                .map(|info| info.execution.run().0),
        );
        rows.sort();
        let until = Instant::now() + RELIST + RELIST_PER_GATE * rows.len().min(4_000) as u32;
        let cursor = digest(json!([counts, rows]).to_string());
        *self.watched.lock().await = Some(Watched {
            counts,
            cursor: cursor.clone(),
            until,
        });
        Ok(cursor)
    }
}
