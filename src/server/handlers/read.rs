//! The handlers that read.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::config::SourceKind;
use crate::model::audit::Link;
use crate::model::permissions::Scope;
use crate::model::{
    AgentProfile, Attempt, AuditQuery, Filter, Gate, GateId, LogChunk, MapStep, Result, Rule, Run,
    RunId, TraceEntry, Trigger, WorkflowInfo,
};
use crate::server::call::Call;
use crate::server::request::Query;
use crate::server::response::{Json, JsonList};
use crate::server::shared_inbox::InboxReply;
use crate::server::state::Server;
use crate::source::wire::{self, Nothing, PAGE_SIZE};
use crate::source::{
    About, Content, LOCAL, NativeSource, RunQuery, Source, pending_ids, read_gate,
};

pub async fn health(server: Arc<Server>) -> Result<Json<Value>> {
    let checked = server
        .local
        .run_blocking(|engine, _| engine.store.check_health());
    if let Err(mut refusal) = checked.await {
        // This needs no token, and the store's own message may name paths.
        refusal.message = "the store cannot be read: it is missing, replaced or damaged".into();
        return Err(refusal);
    }
    Ok(Json::new(json!({"status": "ok"})))
}

pub async fn about(call: Call, _: Query<Nothing>) -> Result<Json<About>> {
    let mut about = call.source.about().await?;
    about.kind = SourceKind::Holdpoint.word().into();
    if call.caller.permissions.only_asks() {
        about.problems.clear();
    }
    Ok(Json::new(about))
}

pub async fn gates(call: Call, Query(query): Query<wire::GatesQuery>) -> Result<Json<Vec<Gate>>> {
    // The store puts first the gates that this person could decide. If their token cannot decide
    // any, that is the wrong order, and the whole list has to be read and sorted again.
    let may_decide = call.caller.permissions.has(Scope::Decide);
    let store_limit = if may_decide { query.limit } else { None };
    let list = async move {
        let read = call.source.read(move |tx, who| {
            let restrict = |gate| call.caller.restrict_gate(gate);
            let ids = pending_ids(tx, who, store_limit, restrict)?;
            let mut list = JsonList::new();
            for id in ids.iter().take(query.limit.unwrap_or(usize::MAX)) {
                list.push(&restrict(read_gate(tx, who, LOCAL, id)?));
            }
            Ok(list.finish())
        });
        read.await
    };
    call.server.list_queue.build(store_limit, list).await
}

pub async fn inbox(call: Call, Query(query): Query<wire::RowsQuery>) -> Result<InboxReply> {
    let may_decide = call.caller.permissions.has(Scope::Decide);
    let voter = may_decide.then_some(&call.caller.who);
    let runs = query
        .runs
        .map(|runs| runs.split(',').map(|id| RunId(id.into())).collect());
    let limit = query.first.filter(|_| runs.is_none()).unwrap_or(usize::MAX);
    call.server
        .inbox
        .read(&call.server.local, voter, runs, limit)
        .await
}

pub async fn gate(call: Call, _: Query<Nothing>) -> Result<Json<Gate>> {
    let gate = call.source.gate(&GateId(call.id.clone())).await?;
    call.check_may_see(&gate.run_id).await?;
    Ok(Json::new(call.caller.restrict_gate(gate)))
}

pub async fn runs(call: Call, Query(query): Query<wire::RunsQuery>) -> Result<Json<Vec<Run>>> {
    let limit = page_size(query.limit);
    let mut store_query = RunQuery {
        filter: Filter::parse(&query.filter.unwrap_or_default()),
        status: query.status,
        attention: query.attention.unwrap_or(false),
        failures: call.opts_in(wire::FAILURES),
        grouped: call.opts_in(wire::GROUPED),
        in_steps: call.opts_in(wire::IN_STEPS),
        parent: query.parent,
        after: query.after,
        limit,
        brief: query.brief.unwrap_or(false),
    };
    let is_one_page = takes_short_pages(&call);
    let list = async move {
        let mut list = JsonList::new();
        loop {
            let page = call.source.runs(&store_query).await?;
            for run in page.runs {
                list.push(&call.caller.restrict_run(run));
            }
            store_query.after = page.next;
            store_query.limit = limit - list.count;
            if store_query.after.is_none() || store_query.limit == 0 || is_one_page {
                break;
            }
        }
        let mut response = list.finish();
        if let Some(next) = &store_query.after {
            response.set_header(wire::NEXT, next);
        }
        Ok(response)
    };
    call.server.list_queue.build(query.limit, list).await
}

pub async fn run(call: Call, _: Query<Nothing>) -> Result<Json<Run>> {
    call.check_may_see(&call.run_id()).await?;
    let run = call.source.run(&call.run_id()).await?;
    Ok(Json::new(call.caller.restrict_run(run)))
}

pub async fn rules(call: Call, _: Query<Nothing>) -> Result<Json<Vec<Rule>>> {
    Ok(Json::new(call.source.rules().await?))
}

pub async fn attempts(call: Call, _: Query<Nothing>) -> Result<Json<Vec<Attempt>>> {
    call.check_may_see(&call.run_id()).await?;
    let attempts = call.source.attempts(&call.run_id()).await?;
    let restrict = |attempt: Attempt| Attempt {
        run: call.caller.restrict_run(attempt.run),
        gates: call.caller.restrict_gates(attempt.gates),
    };
    Ok(Json::new(attempts.into_iter().map(restrict).collect()))
}

pub async fn trace(
    call: Call,
    Query(query): Query<wire::TraceQuery>,
) -> Result<Json<Vec<TraceEntry>>> {
    let start = query.start.unwrap_or(0);
    let limit = page_size(query.limit);
    let mut list = JsonList::new();
    loop {
        let next = start.saturating_add(list.count as u64);
        let page = call
            .source
            .trace(&call.run_id(), next, limit - list.count)
            .await?;
        page.iter().for_each(|entry| list.push(entry));
        if page.is_empty() || list.count >= limit || takes_short_pages(&call) {
            return Ok(list.finish());
        }
    }
}

pub async fn find_gates(
    call: Call,
    Query(query): Query<wire::PrefixQuery>,
) -> Result<Json<Vec<GateId>>> {
    call.source.find_gates(&query.prefix).await.map(Json::new)
}

pub async fn find_runs(
    call: Call,
    Query(query): Query<wire::PrefixQuery>,
) -> Result<Json<Vec<RunId>>> {
    call.source.find_runs(&query.prefix).await.map(Json::new)
}

pub async fn artifact(call: Call, _: Query<Nothing>) -> Result<Content> {
    call.source.artifact(&call.id).await
}

pub async fn audit(call: Call, Query(query): Query<AuditQuery>) -> Result<Json<Vec<Value>>> {
    call.source.audit(&query).await.map(Json::new)
}

pub async fn audit_links(
    call: Call,
    Query(query): Query<wire::LinksQuery>,
) -> Result<Json<Vec<Link>>> {
    let after = query.after.unwrap_or(i64::MIN);
    call.source.audit_links(after).await.map(Json::new)
}

pub async fn workflows(call: Call, _: Query<Nothing>) -> Result<Json<Vec<String>>> {
    let names = call
        .source
        .run_blocking(|engine, _| Ok(engine.catalog()?.names()));
    names.await.map(Json::new)
}

pub async fn catalog(call: Call, _: Query<Nothing>) -> Result<Json<Vec<WorkflowInfo>>> {
    call.source.workflows().await.map(Json::new)
}

pub async fn agents(call: Call, _: Query<Nothing>) -> Result<Json<Vec<AgentProfile>>> {
    call.source.agent_profiles().await.map(Json::new)
}

pub async fn map(call: Call, _: Query<Nothing>) -> Result<Json<Vec<MapStep>>> {
    NativeSource::map(&call.source, &call.run_id())
        .await
        .map(Json::new)
}

pub async fn logs(call: Call, Query(query): Query<wire::LogsQuery>) -> Result<Json<Vec<LogChunk>>> {
    let after = query.after.unwrap_or(0);
    call.source.logs(&call.run_id(), after).await.map(Json::new)
}

pub async fn triggers(call: Call, _: Query<Nothing>) -> Result<Json<Vec<Trigger>>> {
    call.source.triggers().await.map(Json::new)
}

/// Any other caller may take a page that is not full for the last one.
fn takes_short_pages(call: &Call) -> bool {
    call.opts_in(wire::SHORT_PAGES)
}

fn page_size(limit: Option<usize>) -> usize {
    limit.unwrap_or(PAGE_SIZE).min(PAGE_SIZE)
}
