//! The handlers that change something.

use std::time::Duration;

use crate::engine::Engine;
use crate::model::{
    Action, Ask, AskedFile, Emit, Emitted, GateId, Lease, Result, Rule, RuleTerms, Run, Start,
    Switch, permissions,
};
use crate::server::call::Call;
use crate::server::idempotency;
use crate::server::request::{JsonBody, Query, Upload, WriteOptions};
use crate::server::response::Json;
use crate::source::wire::actions::{self, Target};
use crate::source::wire::{self, Nothing};
use crate::source::{Local, NativeSource, Source};

const REPLAYED_HEADER: &str = "idempotent-replayed";
const WAIT_FOR_STOP: Duration = Duration::from_secs(10);

/// Handles every action.
pub async fn act(
    call: Call,
    options: WriteOptions,
    route: actions::Route,
    action: Action,
) -> Result<Json<Run>> {
    // For any other action, the scope that the endpoint has checked is the whole rule.
    if permissions::starter_may(route.verb) {
        call.check_may_see(&call.run_id()).await?;
        let started_by = match route.target {
            Target::Run => call.source.brief_run(&call.run_id()).await?.started_by,
            Target::Gate => call.source.gate(&GateId(call.id.clone())).await?.started_by,
        };
        call.caller
            .permissions
            .check_action(route.verb, &started_by)?;
    }
    let write = |source: Local| async move { source.act(action).await };
    change_run(&call, options, write).await
}

pub async fn start(call: Call, request: JsonBody<wire::NewRun>) -> Result<Json<Run>> {
    let body = request.body;
    let start = Start {
        file: body.workflow.into(),
        by_name: true,
        params: body.params,
        correlation_id: body.correlation_id,
        no_agents: body.no_agents,
        authors: body.authors,
        ..Start::default()
    };
    let write = |source: Local| async move { source.start(start).await };
    change_run(&call, request.options, write).await
}

/// It needs no receipt, since doing it twice changes nothing.
pub async fn switch_workflow(
    call: Call,
    request: JsonBody<wire::Reason>,
    enabled: bool,
) -> Result<Json<Nothing>> {
    let switch = Switch {
        workflow: call.id,
        enabled,
        comment: request.body.comment,
    };
    call.source.switch_workflow(switch).await?;
    Ok(Json::new(Nothing {}))
}

pub async fn upload(call: Call, Upload(file): Upload) -> Result<Json<wire::Uploaded>> {
    let finish = call
        .source
        .run_blocking(|engine, _| engine.store.finish_upload(file));
    let reference = finish.await?;
    Ok(Json::new(wire::Uploaded { reference }))
}

pub async fn ask(call: Call, request: JsonBody<wire::Question>) -> Result<Json<Run>> {
    let question = request.body;
    let timeout = question.timeout.as_deref();
    let wants_lease = call.opts_in(wire::LEASE);
    let ask = Ask {
        title: question.title,
        with: question.with,
        answer: question.answer,
        timeout: timeout.map(actions::parse_duration).transpose()?,
        roles: question.roles,
        exclude_author: question.exclude_author,
        min_approvers: question.min_approvers,
        authors: question.authors,
        key: question.key.map(|key| call.caller.permissions.own_key(key)),
        request: question.request,
        lease: wants_lease.then_some(Lease::Renewed),
        ..Ask::default()
    };
    let write = |source| ask_with_uploads(source, ask, question.artifacts);
    change_run(&call, request.options, write).await
}

/// Lays the uploaded files out in a new folder, and asks from there as a local script would.
async fn ask_with_uploads(
    source: Local,
    mut ask: Ask,
    attachments: Vec<wire::Attachment>,
) -> Result<Run> {
    for attachment in &attachments {
        ask.artifacts.push(AskedFile {
            name: attachment.name.clone(),
            piped: None,
        });
    }
    ask.dir = source
        .run_blocking(move |engine, _| stage(engine, &attachments))
        .await?;
    source.ask(ask).await
}

fn stage(engine: &Engine, attachments: &[wire::Attachment]) -> Result<std::path::PathBuf> {
    let files = attachments.iter();
    let files = files.map(|file| (file.name.as_str(), file.reference.as_str()));
    engine.store.stage_uploads(files)
}

pub async fn renew_lease(call: Call, _: Query<Nothing>) -> Result<Json<Nothing>> {
    let run = call.run_id();
    call.check_may_see(&run).await?;
    let renew = move |engine: &Engine| engine.store.write_without_sync(|tx| tx.renew_lease(&run));
    call.source
        .run_blocking(move |engine, _| renew(engine))
        .await?;
    Ok(Json::new(Nothing {}))
}

pub async fn add_to_transcript(
    call: Call,
    request: JsonBody<wire::Passages>,
) -> Result<Json<Nothing>> {
    let passages = request.body.passages;
    call.source
        .add_to_transcript(&call.run_id(), passages)
        .await?;
    Ok(Json::new(Nothing {}))
}

/// It needs no receipt, since the same terms give the same rule.
pub async fn add_rule(call: Call, request: JsonBody<RuleTerms>) -> Result<Json<Rule>> {
    Ok(Json::new(call.source.add_rule(request.body).await?))
}

pub async fn remove_rule(call: Call, _: JsonBody<Nothing>) -> Result<Json<Rule>> {
    Ok(Json::new(call.source.remove_rule(&call.id).await?))
}

/// The engine drops a repeated event: by its own key, or else by the request's id.
pub async fn emit(call: Call, request: JsonBody<Emit>) -> Result<Json<Emitted>> {
    let source = idempotency::source_for(&call, request.options.request_id.as_ref());
    let emitted = source.emit(request.body).await?;
    call.server.delivery_queued.notify_one();
    Ok(Json::new(emitted))
}

/// Applies `write` at most once, and replies with the run that it changed.
async fn change_run<F: Future<Output = Result<Run>>>(
    call: &Call,
    options: WriteOptions,
    write: impl FnOnce(Local) -> F,
) -> Result<Json<Run>> {
    let applied = idempotency::apply_once(call, options.request_id.as_ref(), write).await?;
    drop(options.turn);
    let mut run = applied.run;
    // An ask's key may belong to someone else's run.
    call.check_may_see(&run.run_id).await?;
    if !options.detach && !run.stopped() {
        tokio::select! {
            _ = tokio::time::timeout(WAIT_FOR_STOP, until_stopped(call, &run)) => {}
            () = call.server.stopped() => {}
        }
        // The write has been applied, so a failure to read the run is no refusal.
        run = call.source.run(&run.run_id).await.unwrap_or(run);
    }
    let mut response = Json::new(call.caller.restrict_run(run));
    if applied.replayed {
        response.set_header(REPLAYED_HEADER, "true");
    }
    Ok(response)
}

/// Returns when the run has stopped, or cannot be read.
async fn until_stopped(call: &Call, run: &Run) {
    let mut changes = call.server.feed.subscribe();
    while let Ok(latest) = call.source.brief_run(&run.run_id).await {
        if latest.stopped() || changes.changed().await.is_err() {
            break;
        }
    }
}
