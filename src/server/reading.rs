//! The routes that read.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Server;
use super::input::Query;
use super::reply::Json;
use super::route::Call;
use crate::config::SourceKind;
use crate::model::permissions::Scope;
use crate::model::{
    Attempt, Filter, Gate, GateId, GateRow, Refusal, Result, Run, RunId, TraceEntry, Trigger,
};
use crate::source::wire::{self, Nothing, PAGE};
use crate::source::{About, Content, Inbox, InboxQuery, NativeSource, RunQuery, Source};

pub async fn health(server: Arc<Server>) -> Result<Json<Value>> {
    // Anyone may ask, so the store's own words, which name paths, stay out of it.
    let unwell = |refusal| Refusal {
        message: "the store cannot be read".into(),
        ..refusal
    };
    server
        .local
        .about()
        .await
        .map(|_| json!({"status": "ok"}).into())
        .map_err(unwell)
}

pub async fn about(call: Call, _: Query<Nothing>) -> Result<Json<About>> {
    Ok(About {
        kind: SourceKind::Holdpoint.word().into(),
        ..call.source.about().await?
    }
    .into())
}

pub async fn gates(call: Call, Query(query): Query<wire::GatesQuery>) -> Result<Json<Vec<Gate>>> {
    // The engine puts first what this person could decide, which for some tokens is not the order.
    let limit = query
        .limit
        .filter(|_| call.caller.permissions.has(Scope::Decide));
    let list = async move {
        let mut gates: Vec<_> = call
            .source
            .gates(limit)
            .await?
            .into_iter()
            .map(|gate| call.caller.restrict_gate(gate))
            .collect();
        gates.sort_by_cached_key(Gate::inbox_order);
        gates.truncate(query.limit.unwrap_or(usize::MAX));
        Ok(gates.into())
    };
    call.server.lists.build(limit, list).await
}

pub async fn inbox(call: Call, Query(query): Query<wire::RowsQuery>) -> Result<Json<Inbox>> {
    let decides = call.caller.permissions.has(Scope::Decide);
    let (most, asked) = match (query.runs, query.first.filter(|_| decides)) {
        (Some(runs), _) => {
            let ids: Vec<_> = runs.split(',').map(|id| RunId(id.into())).collect();
            (Some(ids.len()), InboxQuery::Of(ids))
        }
        (None, first) => (first, first.map_or(InboxQuery::All, InboxQuery::First)),
    };
    let list = async move {
        let mut inbox = call.source.inbox(asked).await?;
        if !decides {
            inbox.rows.iter_mut().for_each(|row| row.mine = false);
            inbox.rows.sort_by_cached_key(GateRow::inbox_order);
            inbox.rows.truncate(query.first.unwrap_or(usize::MAX));
        }
        Ok(inbox.into())
    };
    call.server.lists.build(most, list).await
}

pub async fn gate(call: Call, _: Query<Nothing>) -> Result<Json<Gate>> {
    Ok(call
        .caller
        .restrict_gate(call.source.gate(&GateId(call.id)).await?)
        .into())
}

pub async fn runs(call: Call, Query(query): Query<wire::RunsQuery>) -> Result<Json<Vec<Run>>> {
    let most = query.limit;
    let query = RunQuery {
        filter: Filter::parse(&query.filter.unwrap_or_default()),
        status: query.status,
        attention: query.attention.unwrap_or(false),
        parent: query.parent,
        after: query.after,
        limit: query.limit.unwrap_or(PAGE).min(PAGE),
        brief: query.brief.unwrap_or(false),
    };
    let list = async move {
        let page = call.source.runs(&query).await?;
        let runs: Vec<_> = page
            .runs
            .into_iter()
            .map(|run| call.caller.restrict_run(run))
            .collect();
        Ok(Json::from(runs).with_header(wire::NEXT, page.next.as_deref()))
    };
    call.server.lists.build(most, list).await
}

pub async fn run(call: Call, _: Query<Nothing>) -> Result<Json<Run>> {
    Ok(call
        .caller
        .restrict_run(call.source.run(&RunId(call.id)).await?)
        .into())
}

pub async fn attempts(call: Call, _: Query<Nothing>) -> Result<Json<Vec<Attempt>>> {
    let attempts = call
        .source
        .attempts(&RunId(call.id))
        .await?
        .into_iter()
        .map(|Attempt { run, gates }| Attempt {
            run: call.caller.restrict_run(run),
            gates: gates
                .into_iter()
                .map(|gate| call.caller.restrict_gate(gate))
                .collect(),
        });
    Ok(attempts.collect::<Vec<_>>().into())
}

pub async fn trace(
    call: Call,
    Query(query): Query<wire::TraceQuery>,
) -> Result<Json<Vec<TraceEntry>>> {
    let limit = query.limit.unwrap_or(PAGE).min(PAGE);
    call.source
        .trace(&RunId(call.id), query.start.unwrap_or(0), limit)
        .await
        .map(Json::from)
}

pub async fn find_gates(
    call: Call,
    Query(query): Query<wire::PrefixQuery>,
) -> Result<Json<Vec<GateId>>> {
    call.source.find_gates(&query.prefix).await.map(Json::from)
}

pub async fn find_runs(
    call: Call,
    Query(query): Query<wire::PrefixQuery>,
) -> Result<Json<Vec<RunId>>> {
    call.source.find_runs(&query.prefix).await.map(Json::from)
}

pub async fn artifact(call: Call, _: Query<Nothing>) -> Result<Content> {
    call.source.artifact(&call.id).await
}

pub async fn audit(call: Call, Query(query): Query<wire::AuditQuery>) -> Result<Json<Vec<Value>>> {
    call.source
        .audit(query.run.as_ref(), query.after.unwrap_or(0))
        .await
        .map(Json::from)
}

pub async fn workflows(call: Call, _: Query<Nothing>) -> Result<Json<Vec<String>>> {
    call.source
        .blocking(|engine, _| Ok(engine.catalog()?.names().into()))
        .await
}

pub async fn triggers(call: Call, _: Query<Nothing>) -> Result<Json<Vec<Trigger>>> {
    call.source.triggers().await.map(Json::from)
}
