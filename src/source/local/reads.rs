//! Reads gates and runs from the store as one caller sees them, each within one transaction.

use std::time::{Duration, Instant};

use crate::engine::view;
use crate::model::{
    Attempt, Code, Gate, GateId, GateRow, Result, Run, RunId, RunRecord, Verb, Who, limits,
};
use crate::source::contract::{Inbox, InboxQuery, RunPage, RunQuery};
use crate::store::{RunSearch, Tx};

/// The name of the local store among the sources.
pub const LOCAL: &str = "local";
/// The name of the user's own store, where hooks put assistants' permission requests.
pub const ASSISTANTS: &str = "assistants";

/// How long one step of a search may take.
const SEARCH_STEP: Duration = Duration::from_millis(50);

/// A run with its params, its output and its gate's inputs.
pub fn full_run(tx: &Tx, who: &Who, id: &RunId) -> Result<Run> {
    let record = tx.run(id)?;
    let run = view::run(tx, &record, who)?;
    view::with_values(tx, &record, run)
}

pub fn brief_run(tx: &Tx, who: &Who, id: &RunId) -> Result<Run> {
    view::run(tx, &tx.run(id)?, who)
}

/// Adds the gate's inputs and the rest of its content, which a row does not need.
fn full_gate(tx: &Tx, source: &str, run: &RunRecord, gate: Gate) -> Result<Gate> {
    let mut gate = view::with_content(tx, run, gate)?;
    gate.source = source.into();
    Ok(gate)
}

pub fn attempt(tx: &Tx, who: &Who, run: Run) -> Result<Attempt> {
    let record = tx.run(&run.run_id)?;
    let mut gates = Vec::new();
    for gate in tx.latest_gates(&record)? {
        let gate = view::gate(&gate, &record, who);
        gates.push(full_gate(tx, &run.source, &record, gate)?);
    }
    Ok(Attempt { run, gates })
}

pub fn pending_gates(tx: &Tx, who: &Who, source: &str, limit: Option<usize>) -> Result<Vec<Gate>> {
    in_inbox_order(tx, who, limit, |gate, run| full_gate(tx, source, run, gate))
}

/// The pending gates' ids, for a list that is too long to hold whole. They are in inbox order for a
/// caller who is offered only what `restrict` leaves.
pub fn pending_ids(
    tx: &Tx,
    who: &Who,
    limit: Option<usize>,
    restrict: impl Fn(Gate) -> Gate,
) -> Result<Vec<GateId>> {
    let with_order = |gate, _: &RunRecord| {
        let gate = restrict(gate);
        Ok((gate.inbox_order(), gate.gate_id))
    };
    let mut gates = in_inbox_order(tx, who, limit, with_order)?;
    gates.sort_by_key(|(order, _)| *order);
    Ok(gates.into_iter().map(|(_, id)| id).collect())
}

pub fn gate(tx: &Tx, who: &Who, source: &str, id: &GateId) -> Result<Gate> {
    let (record, run) = tx.gate(id)?;
    full_gate(tx, source, &run, view::gate(&record, &run, who))
}

pub fn inbox(tx: &Tx, who: &Who, query: InboxQuery) -> Result<Inbox> {
    let as_row = |gate: Gate, _: &RunRecord| Ok(gate.row());
    let rows = match query {
        InboxQuery::First(limit) => in_inbox_order(tx, who, Some(limit), as_row)?,
        InboxQuery::All => in_inbox_order(tx, who, None, as_row)?,
        InboxQuery::Of(runs) => rows_of(tx, who, &runs)?,
    };
    let total = tx.pending_count()?;
    Ok(Inbox { rows, total })
}

/// Leaves out a run that has no pending gate, or no longer exists.
fn rows_of(tx: &Tx, who: &Who, runs: &[RunId]) -> Result<Vec<GateRow>> {
    let mut rows = Vec::new();
    for id in runs {
        let record = match tx.run(id) {
            Ok(record) => record,
            Err(refusal) if refusal.code == Code::NotFound => continue,
            Err(refusal) => return Err(refusal),
        };
        if let Some(gate) = view::run(tx, &record, who)?.gate {
            rows.push(gate.row());
        }
    }
    Ok(rows)
}

/// Which pending gates one scan of the store collects.
#[derive(Clone, Copy, PartialEq)]
enum Scan {
    All,
    /// Those that the caller can decide.
    Mine,
    Others,
}

/// The pending gates that `who` can decide, then the rest.
///
/// A limited list takes two scans, so that each can stop as soon as the list is full.
fn in_inbox_order<T>(
    tx: &Tx,
    who: &Who,
    limit: Option<usize>,
    convert: impl Fn(Gate, &RunRecord) -> Result<T>,
) -> Result<Vec<T>> {
    let scans: &[Scan] = match limit {
        None => &[Scan::All],
        Some(_) => &[Scan::Mine, Scan::Others],
    };
    let limit = limit.unwrap_or(usize::MAX);
    let mut mine = Vec::new();
    let mut others = Vec::new();
    for &scan in scans {
        let signer = (scan == Scan::Mine).then_some(who.name.as_str());
        tx.each_pending(signer, |record, run| {
            if mine.len() + others.len() >= limit {
                return Ok(false);
            }
            let gate = view::gate(&record, &run, who);
            let is_mine = gate.actions.has(Verb::Answer);
            if is_mine && scan != Scan::Others {
                mine.push(convert(gate, &run)?);
            } else if !is_mine && scan != Scan::Mine {
                others.push(convert(gate, &run)?);
            }
            Ok(true)
        })?;
    }
    mine.append(&mut others);
    Ok(mine)
}

pub fn runs(tx: &Tx, who: &Who, source: &str, query: &RunQuery) -> Result<RunPage> {
    let mut page = RunPage::default();
    if !query.filter.admits_source(source) {
        return Ok(page);
    }
    // The store's search only narrows the list. `admits` makes the exact test.
    let search = RunSearch {
        status: query.status.or_else(|| query.filter.required_status()),
        attention: query.attention || query.filter.requires_attention(),
        failures: query.failures,
        parent: query.parent.as_ref(),
        required_substrings: query.filter.required_substrings().collect(),
        excluded_substrings: query.filter.excluded_substrings().collect(),
        before: query.after.as_ref().and_then(|after| after.parse().ok()),
        grouped: query.grouped
            && query.filter.is_empty()
            && query.status.is_none()
            && !query.attention,
    };
    let mut bytes = 0;
    let began = Instant::now();
    tx.search_runs(&search, |record, words| {
        if page.runs.len() >= query.limit || bytes >= limits::PAGE_BYTES {
            page.next = Some((record.seq + 1).to_string());
            return Ok(false);
        }
        let mut run = view::run(tx, &record, who)?.of_source(source);
        if let Some(request) = record.request.as_ref().filter(|_| search.grouped) {
            run.requests = Some(tx.count_requests(&request.conversation)?);
        }
        if query.admits(&run, words, tx.now) {
            if !query.brief {
                run = view::with_values(tx, &record, run)?;
                bytes += limits::json_bytes(&run);
            }
            page.runs.push(run);
        }
        if query.in_steps && !query.filter.is_empty() && began.elapsed() >= SEARCH_STEP {
            page.next = Some(record.seq.to_string());
        }
        Ok(page.next.is_none())
    })?;
    Ok(page)
}
