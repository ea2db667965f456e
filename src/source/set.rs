//! Several sources at once, and which of them an id belongs to.

use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};

use super::{LOCAL, Source};
use crate::model::{Code, GateId, Refusal, Result, RunId, text};

/// Never empty.
#[derive(Clone)]
pub struct Sources(pub Vec<Arc<dyn Source>>);

impl Sources {
    /// Where new runs start.
    pub fn first(&self) -> &Arc<dyn Source> {
        &self.0[0]
    }

    /// Asks all at once. Returns what the reachable ones said, and the others' refusals.
    pub async fn gather<'a, T, F: Future<Output = Result<T>>>(
        &'a self,
        ask: impl Fn(&'a dyn Source) -> F,
    ) -> (Vec<(&'a dyn Source, T)>, Vec<Refusal>) {
        let replies = join_all(self.0.iter().map(|source| ask(source.as_ref()))).await;
        let (mut reached, mut failed) = (Vec::new(), Vec::new());
        for (source, reply) in self.0.iter().zip(replies) {
            match reply {
                Ok(reply) => reached.push((source.as_ref(), reply)),
                Err(refusal) if self.0.len() == 1 || refusal.message.contains(source.name()) => {
                    failed.push(refusal)
                }
                Err(refusal) => failed.push(Refusal {
                    message: format!("{}: {refusal}", source.name()),
                    ..refusal
                }),
            }
        }
        (reached, failed)
    }

    pub async fn gate<'a>(&'a self, prefix: &'a str) -> Result<(&'a dyn Source, GateId)> {
        let find = |source: &'a dyn Source| -> BoxFuture<'a, _> {
            Box::pin(async move {
                Ok(source
                    .find_gates(prefix)
                    .await?
                    .into_iter()
                    .map(|id| id.0)
                    .collect())
            })
        };
        match self.resolve(prefix, find).await? {
            Some((source, id)) => Ok((source, GateId(id))),
            None => Err(match self.run(prefix).await {
                Ok((_, run)) => Refusal {
                    hint: format!("That is a run; `holdpoint show {run}` names its gate."),
                    ..Refusal::no_gate(prefix)
                },
                Err(_) => Refusal::no_gate(prefix),
            }),
        }
    }

    pub async fn run<'a>(&'a self, prefix: &'a str) -> Result<(&'a dyn Source, RunId)> {
        let find = |source: &'a dyn Source| -> BoxFuture<'a, _> {
            Box::pin(async move {
                Ok(source
                    .find_runs(prefix)
                    .await?
                    .into_iter()
                    .map(|id| id.0)
                    .collect())
            })
        };
        let (source, id) = self
            .resolve(prefix, find)
            .await?
            .ok_or_else(|| Refusal::no_run(prefix))?;
        Ok((source, RunId(id)))
    }

    /// A whole id wins. A prefix counts only if every source answered, since a silent one might match it too.
    async fn resolve<'a>(
        &'a self,
        prefix: &str,
        find: impl Fn(&'a dyn Source) -> BoxFuture<'a, Result<Vec<String>>>,
    ) -> Result<Option<(&'a dyn Source, String)>> {
        if prefix.trim().is_empty() {
            return Ok(None);
        }
        // A whole local id need not wait for the network.
        let first = self.first().as_ref();
        if self.0.len() > 1
            && first.name() == LOCAL
            && find(first).await.is_ok_and(|ids| ids == [prefix])
        {
            return Ok(Some((first, prefix.into())));
        }
        let (reached, failed) = self.gather(find).await;
        let mut found: Vec<_> = reached
            .into_iter()
            .flat_map(|(source, ids)| ids.into_iter().map(move |id| (source, id)))
            .collect();
        if found.iter().any(|(_, id)| id == prefix) {
            found.retain(|(_, id)| id == prefix);
        } else if let Some(refusal) = failed.into_iter().next() {
            return Err(refusal);
        }
        if found.len() > 1 {
            let ids: Vec<_> = found
                .iter()
                .take(5)
                .map(|(source, id)| format!("{id} ({})", source.name()))
                .collect();
            let message = format!(
                "`{prefix}` is ambiguous: it could be {}",
                text::list(&ids, "or")
            );
            return Err(Refusal::new(
                Code::NotFound,
                message,
                "Give more of the id, or name one source with --source.",
            ));
        }
        Ok(found.pop())
    }
}
