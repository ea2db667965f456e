//! Several sources at once, and which of them an id belongs to.

use std::sync::Arc;

use futures_util::future::join_all;

use super::contract::Source;
use super::local::LOCAL;
use crate::model::{Code, GateId, Refusal, Result, RunId, text};

/// How many of the ids that an ambiguous prefix matches are named in the refusal.
const CANDIDATES_SHOWN: usize = 5;

/// Never empty.
#[derive(Clone)]
pub struct Sources(pub Vec<Arc<dyn Source>>);

/// What came of asking every source the same thing.
pub struct Replies<'a, T> {
    /// Each source that answered, with its answer.
    pub answers: Vec<(&'a dyn Source, T)>,
    /// Why each of the others did not.
    pub failures: Vec<Refusal>,
}

#[derive(Clone, Copy)]
enum IdKind {
    Gate,
    Run,
}

/// A whole id, and the source that issued it.
struct Found<'a> {
    source: &'a dyn Source,
    id: String,
}

impl Sources {
    /// The source in which new runs start.
    pub fn first(&self) -> &Arc<dyn Source> {
        &self.0[0]
    }

    pub fn has_several(&self) -> bool {
        self.0.len() > 1
    }

    /// Sends `request` to every source at once.
    pub async fn ask_all<'a, T, F: Future<Output = Result<T>>>(
        &'a self,
        request: impl Fn(&'a dyn Source) -> F,
    ) -> Replies<'a, T> {
        let requests = self.0.iter().map(|source| request(source.as_ref()));
        let results = join_all(requests).await;
        let mut answers = Vec::new();
        let mut failures = Vec::new();
        for (source, result) in self.0.iter().zip(results) {
            match result {
                Ok(answer) => answers.push((source.as_ref(), answer)),
                Err(refusal) if self.has_several() => {
                    failures.push(with_source_name(refusal, source.name()));
                }
                Err(refusal) => failures.push(refusal),
            }
        }
        Replies { answers, failures }
    }

    /// The one gate whose id starts with `prefix`, and its source.
    pub async fn find_gate(&self, prefix: &str) -> Result<(&dyn Source, GateId)> {
        if let Some(found) = self.find(IdKind::Gate, prefix).await? {
            return Ok((found.source, GateId(found.id)));
        }
        let mut refusal = Refusal::no_gate(prefix);
        if let Ok((_, run)) = self.find_run(prefix).await {
            refusal.hint = format!("That is a run; `holdpoint show {run}` names its gate.");
        }
        Err(refusal)
    }

    /// The one run whose id starts with `prefix`, and its source.
    pub async fn find_run(&self, prefix: &str) -> Result<(&dyn Source, RunId)> {
        match self.find(IdKind::Run, prefix).await? {
            Some(found) => Ok((found.source, RunId(found.id))),
            None => Err(Refusal::no_run(prefix)),
        }
    }

    /// A whole id is always accepted. A shorter prefix is accepted only if every source answered,
    /// since one that is down might have a match too.
    async fn find(&self, kind: IdKind, prefix: &str) -> Result<Option<Found<'_>>> {
        if prefix.trim().is_empty() {
            return Ok(None);
        }
        if let Some(found) = self.find_whole_local_id(kind, prefix).await {
            return Ok(Some(found));
        }
        let replies = self
            .ask_all(|source| ids_starting_with(source, kind, prefix))
            .await;
        let mut candidates = Vec::new();
        for (source, ids) in replies.answers {
            candidates.extend(ids.into_iter().map(|id| Found { source, id }));
        }
        if candidates.iter().any(|found| found.id == prefix) {
            candidates.retain(|found| found.id == prefix);
        } else if let Some(refusal) = replies.failures.into_iter().next() {
            return Err(refusal);
        }
        if candidates.len() > 1 {
            return Err(ambiguous(prefix, &candidates));
        }
        Ok(candidates.pop())
    }

    /// A short cut, so that a command on a local run does not wait for the network.
    async fn find_whole_local_id(&self, kind: IdKind, id: &str) -> Option<Found<'_>> {
        let source = self.first().as_ref();
        if !self.has_several() || source.name() != LOCAL {
            return None;
        }
        let ids = ids_starting_with(source, kind, id).await.ok()?;
        (ids == [id]).then(|| Found {
            source,
            id: id.into(),
        })
    }
}

async fn ids_starting_with(source: &dyn Source, kind: IdKind, prefix: &str) -> Result<Vec<String>> {
    match kind {
        IdKind::Gate => {
            let ids = source.find_gates(prefix).await?;
            Ok(ids.into_iter().map(|id| id.0).collect())
        }
        IdKind::Run => {
            let ids = source.find_runs(prefix).await?;
            Ok(ids.into_iter().map(|id| id.0).collect())
        }
    }
}

/// Makes the message name its source, without saying the name twice. Only the wording changes.
fn with_source_name(mut refusal: Refusal, name: &str) -> Refusal {
    if !refusal.message.contains(name) {
        refusal.message = format!("{name}: {refusal}");
    }
    refusal
}

fn ambiguous(prefix: &str, candidates: &[Found]) -> Refusal {
    let ids: Vec<_> = candidates
        .iter()
        .take(CANDIDATES_SHOWN)
        .map(|found| format!("{} ({})", found.id, found.source.name()))
        .collect();
    let ids = text::list(&ids, "or");
    let message = format!("`{prefix}` is ambiguous: it could be {ids}");
    let hint = "Give more of the id, or name one source with --source.";
    Refusal::new(Code::NotFound, message, hint)
}
