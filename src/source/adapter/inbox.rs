//! An engine's pending gates, in inbox order.

use futures_util::future::try_join_all;

use super::local_state::LocalState;
use crate::model::{Gate, Result};
use crate::outside::contract::{OutsideEngine, PendingGates};
use crate::source::contract::{Inbox, InboxQuery};

/// How many incomplete gates one listing may look up, at a request each.
const SCREENFUL: usize = 50;

pub async fn gates(
    engine: &impl OutsideEngine,
    local: &LocalState,
    limit: Option<usize>,
) -> Result<Vec<Gate>> {
    let mut pending = sorted(engine, local).await?;
    pending.gates.truncate(limit.unwrap_or(usize::MAX));
    if pending.gates.len() <= SCREENFUL {
        complete_some(engine, &mut pending).await?;
    }
    Ok(pending.gates)
}

/// An engine remembers what it has looked up, so each listing completes another screenful.
/// The first paint waits for none.
pub async fn rows(
    engine: &impl OutsideEngine,
    local: &LocalState,
    query: InboxQuery,
) -> Result<Inbox> {
    let mut pending = sorted(engine, local).await?;
    let total = pending.gates.len();
    if let InboxQuery::Of(runs) = &query {
        pending.gates.retain(|gate| runs.contains(&gate.run_id));
    }
    if !matches!(query, InboxQuery::First(_)) {
        complete_some(engine, &mut pending).await?;
    }
    let rows = pending.gates.iter().map(Gate::row).collect();
    Ok(Inbox { rows, total })
}

async fn sorted(engine: &impl OutsideEngine, local: &LocalState) -> Result<PendingGates> {
    let PendingGates { gates, incomplete } = engine.pending_gates().await?;
    let mut gates = local.apply_to_gates(gates);
    gates.sort_by_cached_key(|gate| (gate.inbox_order(), gate.gate_id.clone()));
    Ok(PendingGates { gates, incomplete })
}

async fn complete_some(engine: &impl OutsideEngine, pending: &mut PendingGates) -> Result<()> {
    let mut lookups = Vec::new();
    for gate in &mut pending.gates {
        if lookups.len() < SCREENFUL && pending.incomplete.contains(&gate.gate_id) {
            lookups.push(engine.complete_gate(gate));
        }
    }
    try_join_all(lookups).await?;
    Ok(())
}
