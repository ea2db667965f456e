//! Notices changes from two cheap counts, and now and then from a list of the gates.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::api::{Api, Info};
use super::lists;
use super::reader::Reader;
use crate::model::{Result, digest};
use crate::outside::cache::lock;
use crate::outside::json::Lenient;

/// A vote changes no count, so the gates are also listed this often, plus a little for each gate.
const LIST_EVERY: Duration = Duration::from_secs(2);
const LIST_EVERY_PER_GATE: Duration = Duration::from_millis(15);
/// Lists lag behind a write by about this long.
const LIST_LAG: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Poller(Mutex<Option<Listing>>);

/// The last listing. It stands until it expires or the counts change.
struct Listing {
    counts: String,
    fingerprint: String,
    expires: Instant,
}

impl Poller {
    pub async fn fingerprint(&self, reader: &Reader) -> Result<String> {
        let counts = counts(&reader.api).await?;
        if let Some(last) = &*lock(&self.0)
            && last.counts == counts
            && Instant::now() < last.expires
        {
            return Ok(last.fingerprint.clone());
        }
        let rows = gates_and_stuck_runs(reader).await?;
        let fingerprint = digest(json!([counts, rows]).to_string());
        let extra = LIST_EVERY_PER_GATE * rows.len().min(4_000) as u32;
        *lock(&self.0) = Some(Listing {
            counts,
            fingerprint: fingerprint.clone(),
            expires: Instant::now() + LIST_EVERY + extra,
        });
        Ok(fingerprint)
    }

    pub fn list_again_soon(&self) {
        if let Some(last) = &mut *lock(&self.0) {
            last.expires = last.expires.min(Instant::now() + LIST_LAG);
        }
    }
}

/// How many runs have each status, and how many wait at a gate.
async fn counts(api: &Api) -> Result<String> {
    let path = ["workflow-count"];
    let by_status = [("query", "GROUP BY ExecutionStatus")];
    let by_status: Value = api.get(&path, &by_status).await?;
    let mut groups = Vec::from_iter(by_status["groups"].items().iter().map(Value::to_string));
    groups.sort();
    let waiting: Value = api.get(&path, &[("query", &lists::at_a_gate())]).await?;
    Ok(json!([groups, waiting["count"]]).to_string())
}

async fn gates_and_stuck_runs(reader: &Reader) -> Result<Vec<String>> {
    let mut rows = Vec::new();
    let collect = |row: Info| {
        let view = reader.view(&row.into());
        if view.trouble.is_some() {
            rows.push(view.run.run_id.0);
        }
        rows.extend(view.gates.iter().map(|gate| json!(gate.row()).to_string()));
        true
    };
    let condition = lists::may_need_attention(&reader.api).await?;
    reader.api.each_row(&condition, collect).await?;
    for execution in lists::without_worker(reader).await? {
        rows.push(execution.id().0);
    }
    rows.sort();
    Ok(rows)
}
