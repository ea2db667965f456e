//! Walks a chain of re-runs both ways.

use super::contract::{RunQuery, Source};
use crate::model::{Result, Run, RunId};
use crate::outside::http::found;

/// Bounds the walk, also against an engine that reports a cycle.
const MOST_EACH_WAY: usize = 100;

/// The run's ancestors, itself and its descendants, oldest first.
pub async fn chain<S: Source + ?Sized>(source: &S, id: &RunId) -> Result<Vec<Run>> {
    let mut chain = vec![source.run(id).await?];
    while let Some(parent) = &chain[0].parent_job_id {
        if chain.len() > MOST_EACH_WAY || contains(&chain, parent) {
            break;
        }
        // It may have been pruned, or be past its engine's retention.
        let Some(parent) = found(source.run(parent).await)? else {
            break;
        };
        chain.insert(0, parent);
    }

    let most = chain.len() + MOST_EACH_WAY;
    let mut next_parent = chain.len() - 1;
    while next_parent < chain.len() && chain.len() < most {
        let query = RunQuery {
            parent: Some(chain[next_parent].run_id.clone()),
            limit: MOST_EACH_WAY,
            ..RunQuery::default()
        };
        let children = source.runs(&query).await?.runs;
        for child in children.into_iter().rev() {
            if !contains(&chain, &child.run_id) {
                chain.push(child);
            }
        }
        next_parent += 1;
    }
    Ok(chain)
}

fn contains(chain: &[Run], id: &RunId) -> bool {
    chain.iter().any(|run| run.run_id == *id)
}
