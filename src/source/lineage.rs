//! Walks a chain of re-runs both ways.

use super::{RunQuery, Source};
use crate::model::{Code, Result, Run, RunId};

/// Bounds the walk, also against an engine that reports a cycle.
const MOST_EACH_WAY: usize = 100;

/// The run's ancestors, itself and its descendants, oldest first.
pub async fn chain<S: Source + ?Sized>(source: &S, id: &RunId) -> Result<Vec<Run>> {
    let mut chain = vec![source.run(id).await?];
    let known = |chain: &[Run], id: &RunId| chain.iter().any(|run| run.run_id == *id);
    while let Some(parent) = chain[0]
        .parent_job_id
        .clone()
        .filter(|id| chain.len() <= MOST_EACH_WAY && !known(&chain, id))
    {
        match source.run(&parent).await {
            Ok(run) => chain.insert(0, run),
            // Pruned, or past its engine's retention.
            Err(refusal) if refusal.code == Code::NotFound => break,
            Err(refusal) => return Err(refusal),
        }
    }
    let (mut next, most) = (chain.len() - 1, chain.len() + MOST_EACH_WAY);
    while next < chain.len() && chain.len() < most {
        let query = RunQuery {
            parent: Some(chain[next].run_id.clone()),
            limit: MOST_EACH_WAY,
            ..RunQuery::default()
        };
        for child in source.runs(&query).await?.runs.into_iter().rev() {
            if !known(&chain, &child.run_id) {
                chain.push(child);
            }
        }
        next += 1;
    }
    Ok(chain)
}
