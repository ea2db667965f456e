//! The routes that change something, each at most once for an `Idempotency-Key`.

use std::time::Duration;

use super::input::{Posted, Query, Terms, Upload};
use super::reply::Json;
use super::route::Call;
use crate::model::{
    Action, Ask, AskedFile, Code, Emit, Emitted, GateId, Lease, Refusal, Result, Run, RunId, Start,
    Verb, Who, time,
};
use crate::source::{Local, NativeSource, Source, wire};

const REPLAYED: &str = "idempotent-replayed";
const WAIT_FOR_STOP: Duration = Duration::from_secs(10);
const LOCK_POLL: Duration = Duration::from_millis(10);

pub async fn act(call: Call, terms: Terms, action: Action) -> Result<Json<Run>> {
    once(
        &call,
        terms,
        |source| async move { source.act(action).await },
    )
    .await
}

pub async fn cancel(call: Call, Posted { body, terms }: Posted<wire::Cancel>) -> Result<Json<Run>> {
    let run = call.source.run(&RunId(call.id.clone())).await?;
    call.caller
        .permissions
        .check_action(Verb::Cancel, &run.started_by)?;
    act(
        call,
        terms,
        Action::Cancel {
            run: run.run_id,
            gate: body.gate,
            comment: body.comment,
        },
    )
    .await
}

pub async fn extend(call: Call, Posted { body, terms }: Posted<wire::Extend>) -> Result<Json<Run>> {
    let action = Action::Extend {
        gate: GateId(call.id.clone()),
        by: duration(&body.by)?,
        comment: body.comment,
    };
    act(call, terms, action).await
}

pub async fn start(call: Call, Posted { body, terms }: Posted<wire::NewRun>) -> Result<Json<Run>> {
    let wire::NewRun {
        workflow,
        params,
        correlation_id,
        no_agents,
    } = body;
    once(&call, terms, |source| async move {
        let file = source
            .blocking(move |engine, _| engine.catalog()?.file(&workflow))
            .await?;
        let dir = source.engine.store.project().into();
        source
            .start(Start {
                file,
                dir,
                params,
                correlation_id,
                no_agents,
                ..Start::default()
            })
            .await
    })
    .await
}

pub async fn upload(call: Call, Upload(file): Upload) -> Result<Json<wire::Uploaded>> {
    let reference = call
        .source
        .blocking(|engine, _| engine.store.finish_upload(file))
        .await?;
    Ok(wire::Uploaded { reference }.into())
}

pub async fn ask(call: Call, Posted { body, terms }: Posted<wire::Question>) -> Result<Json<Run>> {
    let wire::Question {
        title,
        artifacts: attached,
        with,
        answer,
        timeout,
        roles,
        key,
    } = body;
    let timeout = timeout.as_deref().map(duration).transpose()?;
    let artifacts = attached
        .iter()
        .map(|file| AskedFile {
            name: file.name.clone(),
            piped: None,
        })
        .collect();
    let lease = call
        .header(wire::LEASE)
        .filter(|wanted| wanted == "true")
        .map(|_| Lease::Renewed);
    once(&call, terms, |source| async move {
        let dir = source.blocking(move |engine, _| {
            engine.store.stage_uploads(
                attached
                    .iter()
                    .map(|file| (file.name.as_str(), file.reference.as_str())),
            )
        });
        source
            .ask(Ask {
                title,
                dir: dir.await?,
                artifacts,
                with,
                answer,
                timeout,
                roles,
                key,
                lease,
            })
            .await
    })
    .await
}

pub async fn renew(call: Call, _: Query<wire::Nothing>) -> Result<Json<wire::Nothing>> {
    let run = RunId(call.id);
    call.source
        .blocking(move |engine, _| engine.store.write_lightly(|tx| tx.renew_lease(&run)))
        .await?;
    Ok(wire::Nothing {}.into())
}

/// An event with no key of its own is de-duplicated by its request.
pub async fn emit(call: Call, Posted { body, terms }: Posted<Emit>) -> Result<Json<Emitted>> {
    let emitted = on_behalf(&call, &terms).emit(body).await?;
    call.server.queued.notify_one();
    Ok(emitted.into())
}

fn duration(text: &str) -> Result<Duration> {
    time::parse_duration(text)
        .map_err(|why| Refusal::new(Code::InvalidParams, why, "Nothing was recorded."))
}

/// The store as the caller sees it, with the request named in whatever that records.
fn on_behalf(call: &Call, terms: &Terms) -> Local {
    let request = terms
        .key
        .as_ref()
        .map(|key| format!("{key}.{}", terms.content));
    call.source.for_caller(Who {
        request,
        ..call.caller.who.clone()
    })
}

/// The receipt is the event that `write` commits, so no crash can leave a change without one.
async fn once<F: Future<Output = Result<Run>>>(
    call: &Call,
    terms: Terms,
    write: impl FnOnce(Local) -> F,
) -> Result<Json<Run>> {
    let (mut lock, mut earlier) = (None, None);
    while let Some(key) = terms.key.clone()
        && lock.is_none()
    {
        // An OS lock, since a retry may reach a second server while the first is still at work.
        let look = call.source.blocking(move |engine, _| {
            Ok((
                engine.store.try_lock(&format!("request-{}", &key[..2]))?,
                engine.store.read(|tx| tx.receipt(&key))?,
            ))
        });
        (lock, earlier) = look.await?;
        if lock.is_none() {
            tokio::time::sleep(LOCK_POLL).await;
        }
    }
    let mut run = match &earlier {
        Some((request, run)) if request.ends_with(&terms.content) => call.source.run(run).await?,
        Some(_) => {
            let message = "that Idempotency-Key was already used for a different request";
            return Err(Refusal::new(
                Code::InvalidParams,
                message,
                "Use a new key for each request.",
            ));
        }
        None => write(on_behalf(call, &terms)).await?,
    };
    drop(lock);
    if !terms.detach {
        follow(call, &mut run).await;
    }
    Ok(Json::from(call.caller.restrict_run(run)).with_header(REPLAYED, earlier.map(|_| "true")))
}

/// Waits a while for the run to stop. The write is applied, so nothing here may fail the request.
async fn follow(call: &Call, run: &mut Run) {
    let mut changes = call.server.feed.subscribe();
    let stops = async {
        while let Ok(latest) = call.source.run(&run.run_id).await {
            *run = latest;
            if run.stopped() || changes.changed().await.is_err() {
                break;
            }
        }
    };
    tokio::select! { _ = tokio::time::timeout(WAIT_FOR_STOP, stops) => (), () = call.server.stopped() => () }
}
