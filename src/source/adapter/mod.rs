//! Makes a [`Source`] of any outside engine, so that the rules they have in common exist once.

mod actions;
mod inbox;
mod local_state;
mod logs;
mod paging;
mod polling;
#[cfg(test)]
mod tests;
mod unconfirmed;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc;

use self::actions::Actions;
use self::local_state::LocalState;
use super::contract::{About, Changes, Content, Inbox, InboxQuery, RunPage, RunQuery, Source};
use super::lineage;
use crate::config::{SourceKind, SourceSpec};
use crate::model::{
    Action, Attempt, Batch, Gate, GateId, LogChunk, Result, Run, RunId, TraceEntry, Who,
};
use crate::outside::contract::{Ids, OutsideEngine, Purpose};
use crate::outside::messages;
use crate::outside::transcript::Transcript;

/// Enough ids to show that a prefix is ambiguous.
const MOST_MATCHES: usize = 6;

struct Adapter<E> {
    kind: SourceKind,
    engine: E,
    local: LocalState,
}

pub fn connect<E: OutsideEngine>(spec: &SourceSpec, who: &Who) -> Result<Arc<dyn Source>> {
    Ok(Arc::new(Adapter {
        kind: spec.kind,
        engine: E::connect(spec, who)?,
        local: LocalState::new::<E>(spec),
    }))
}

#[async_trait]
impl<E: OutsideEngine> Source for Adapter<E> {
    fn name(&self) -> &str {
        &self.local.source
    }

    async fn about(&self) -> Result<About> {
        let info = self.engine.server_info().await?;
        Ok(About {
            problems: Vec::new(),
            kind: self.kind.word().into(),
            version: info.version,
            user: info.user,
            warning: info.warning,
        })
    }

    async fn gates(&self, limit: Option<usize>) -> Result<Vec<Gate>> {
        inbox::gates(&self.engine, &self.local, limit).await
    }

    async fn inbox(&self, query: InboxQuery) -> Result<Inbox> {
        inbox::rows(&self.engine, &self.local, query).await
    }

    async fn gate(&self, id: &GateId) -> Result<Gate> {
        let gate = self.engine.read_gate(id, Purpose::Show).await?.gate;
        let run = gate.run_id.clone();
        let gate = self.local.apply_to_gate(gate);
        gate.ok_or_else(|| messages::run_has_left_gate(&run))
    }

    async fn runs(&self, query: &RunQuery) -> Result<RunPage> {
        paging::page(&self.engine, &self.local, query).await
    }

    async fn run(&self, id: &RunId) -> Result<Run> {
        let run = self.engine.read_run(id, Purpose::Show).await?.run;
        Ok(self.local.apply_to_run(run))
    }

    async fn find_gates(&self, prefix: &str) -> Result<Vec<GateId>> {
        let ids = self.engine.gate_ids(prefix).await?;
        Ok(matching(prefix, ids).into_iter().map(GateId).collect())
    }

    async fn find_runs(&self, prefix: &str) -> Result<Vec<RunId>> {
        let ids = self.engine.run_ids(prefix).await?;
        Ok(matching(prefix, ids).into_iter().map(RunId).collect())
    }

    async fn trace(&self, run: &RunId, start: u64, limit: usize) -> Result<Vec<TraceEntry>> {
        let mut entries = self.engine.trace(run, start, limit).await?;
        let with_logs = if E::HAS_LOGS {
            logs::worth_showing(&entries)
        } else {
            Vec::new()
        };
        entries.retain(|entry| entry.index >= start);
        entries.truncate(limit);
        logs::add_tails(&self.engine, run, &mut entries, &with_logs).await;
        Ok(entries)
    }

    async fn outside_logs(&self, run: &RunId, after: u64) -> Option<Result<Vec<LogChunk>>> {
        if !E::HAS_LOGS {
            return None;
        }
        Some(logs::chunks(&self.engine, run, after).await)
    }

    async fn transcript(
        &self,
        run: &RunId,
        after: u64,
        follow: bool,
        reader: mpsc::Sender<Batch>,
    ) -> Result<()> {
        let out = Transcript {
            after,
            follow,
            reader,
        };
        tokio::select! {
            sent = self.engine.transcript(run, &out) => sent,
            () = out.reader.closed() => Ok(()),
        }
    }

    async fn artifact(&self, reference: &str) -> Result<Content> {
        self.engine.artifact(reference).await.map(Content::Bytes)
    }

    async fn attempts(&self, run: &RunId) -> Result<Vec<Attempt>> {
        let chain = lineage::chain(self, run).await?;
        let mut history = self.engine.gate_history(&chain).await?;
        let mut attempts = Vec::new();
        for run in chain {
            let gates = match history.remove(&run.run_id) {
                Some(gates) => self.local.apply_to_gates(gates),
                None => Vec::from_iter(run.gate.as_deref().cloned()),
            };
            attempts.push(Attempt { run, gates });
        }
        Ok(attempts)
    }

    async fn act(&self, action: Action) -> Result<Run> {
        let actions = Actions {
            engine: &self.engine,
            local: &self.local,
        };
        let result = actions.apply(action).await;
        self.engine.expect_change();
        result
    }

    async fn changes(&self, cursor: Option<&str>) -> Result<Changes> {
        Ok(Changes {
            cursor: polling::next_cursor(&self.engine, &self.local, cursor).await?,
            ..Changes::default()
        })
    }
}

/// The id itself if it is a whole one, or else a few that start with it.
fn matching(prefix: &str, ids: Ids) -> Vec<String> {
    let mut ids = match ids {
        Ids::Whole(id) => return vec![id],
        Ids::Candidates(ids) => ids,
    };
    if ids.iter().any(|id| id == prefix) {
        return vec![prefix.into()];
    }
    ids.retain(|id| id.starts_with(prefix));
    ids.sort();
    ids.dedup();
    ids.truncate(MOST_MATCHES);
    ids
}
