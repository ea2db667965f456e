//! Every route. The router and the OpenAPI document are both made from this table.

use axum::http::Method;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::input::{Input, Posted, Query};
use super::reply::{Json, Reply};
use super::route::{Call, Route};
use super::{openapi, reading, streams, writing};
use crate::model::permissions::Operation;
use crate::model::{Action, GateId, Result, RunId, Verb, Vote};
use crate::source::wire::{self, Ballot, Nothing};

pub fn table() -> Vec<Route> {
    vec![
        Route::open(
            "/health",
            "Whether the server is up and can read its store",
            reading::health,
        ),
        get(
            "/openapi.json",
            "This document",
            |_, _: Query<Nothing>| async { Ok(Json::from(openapi::document(&table()))) },
        ),
        get(
            "/about",
            "The server's version, and who the token stands for",
            reading::about,
        ),
        get("/gates", "Pending gates, in inbox order", reading::gates),
        get(
            "/inbox",
            "Pending gates as short rows, and how many there are",
            reading::inbox,
        ),
        get(
            "/gates/{id}",
            "One gate; its status is the verdict, with the policy applied",
            reading::gate,
        ),
        get(
            "/runs",
            "Runs, newest first; a Holdpoint-Next header continues the list",
            reading::runs,
        ),
        get("/runs/{id}", "One run", reading::run),
        get(
            "/runs/{id}/attempts",
            "The run's chain of re-runs, oldest first",
            reading::attempts,
        ),
        get(
            "/runs/{id}/trace",
            "What the run did, with the end of each step's log",
            reading::trace,
        ),
        get(
            "/runs/{id}/transcript",
            "What its agents said: `transcript` events, then `end`",
            streams::transcript,
        ),
        get(
            "/ids/gates",
            "A few gate ids that start with a prefix",
            reading::find_gates,
        ),
        get(
            "/ids/runs",
            "A few run ids that start with a prefix",
            reading::find_runs,
        ),
        get(
            "/artifacts/{ref}",
            "An artifact's bytes, or a step's log",
            reading::artifact,
        ),
        get(
            "/audit",
            "A page of decisions and repairs, oldest first",
            reading::audit,
        ),
        get(
            "/workflows",
            "The names of the workflows that can be started",
            reading::workflows,
        ),
        get(
            "/triggers",
            "Triggers, with their next and last firing",
            reading::triggers,
        ),
        get(
            "/events",
            "Which runs have changed: `changes` events",
            streams::changes,
        ),
        post(
            "/events",
            Operation::EmitEvent,
            "Publish an event for triggers to match",
            writing::emit,
        ),
        post(
            "/runs",
            Operation::StartRun,
            "Start one of the project's workflows",
            writing::start,
        ),
        post(
            "/uploads",
            Operation::Ask,
            "Send a file for an ask to show",
            writing::upload,
        ),
        post(
            "/asks",
            Operation::Ask,
            "Open one gate, with no workflow",
            writing::ask,
        ),
        post(
            "/asks/{id}/renew",
            Operation::Ask,
            "Keep open an ask that was sent with `Holdpoint-Lease: true`",
            writing::renew,
        ),
        post(
            "/runs/{id}/cancel",
            Operation::Act(Verb::Cancel),
            "End a run: any with `operate`, your own with `start`",
            writing::cancel,
        ),
        post(
            "/gates/{id}/extend",
            Operation::Act(Verb::Extend),
            "Give a gate more time",
            writing::extend,
        ),
        act(
            "/gates/{id}/answer",
            Verb::Answer,
            "Approve or answer a gate",
            |id, body| Action::Answer(vote(id, body)),
        ),
        act(
            "/gates/{id}/reject",
            Verb::Reject,
            "Reject a gate",
            |id, body| Action::Reject(vote(id, body)),
        ),
        act(
            "/gates/{id}/ask-again",
            Verb::AskAgain,
            "Put a gate to an agent again",
            |id, body: wire::AskAgain| Action::AskAgain {
                gate: GateId(id),
                profile: body.profile,
                hint: body.hint,
            },
        ),
        act(
            "/runs/{id}/rerun",
            Verb::Rerun,
            "Start a new attempt",
            |id, wire::Rerun { params, critique }| Action::Rerun {
                run: RunId(id),
                params,
                critique,
            },
        ),
        act(
            "/runs/{id}/retry",
            Verb::Retry,
            "Try a held or stuck run again",
            |id, wire::Retry { comment }| Action::Retry {
                run: RunId(id),
                comment,
            },
        ),
        act(
            "/runs/{id}/repin",
            Verb::Repin,
            "Accept a run's changed files",
            |id, wire::Repin { seen, comment }| Action::Repin {
                run: RunId(id),
                seen,
                comment,
            },
        ),
        act(
            "/runs/{id}/resolve",
            Verb::Resolve,
            "Say whether an ambiguous effect happened",
            |id, body| {
                let wire::Resolve {
                    happened,
                    output,
                    seen,
                    comment,
                } = body;
                Action::Resolve {
                    run: RunId(id),
                    happened,
                    output,
                    seen,
                    comment,
                }
            },
        ),
    ]
}

fn get<I: Input, R: Reply, F: Future<Output = Result<R>> + Send + 'static>(
    path: &'static str,
    summary: &'static str,
    handle: fn(Call, I) -> F,
) -> Route {
    Route::new(
        Method::GET,
        path,
        Operation::Read.minimum_scope(),
        summary,
        handle,
    )
}

fn post<I: Input, R: Reply, F: Future<Output = Result<R>> + Send + 'static>(
    path: &'static str,
    operation: Operation,
    summary: &'static str,
    handle: fn(Call, I) -> F,
) -> Route {
    Route::new(
        Method::POST,
        path,
        operation.minimum_scope(),
        summary,
        handle,
    )
}

fn act<B: DeserializeOwned + JsonSchema + Send + 'static>(
    path: &'static str,
    verb: Verb,
    summary: &'static str,
    action: fn(String, B) -> Action,
) -> Route {
    Route::new(
        Method::POST,
        path,
        Operation::Act(verb).minimum_scope(),
        summary,
        move |call: Call, Posted { body, terms }| {
            let action = action(call.id.clone(), body);
            writing::act(call, terms, action)
        },
    )
}

fn vote(
    id: String,
    Ballot {
        value,
        comment,
        seen,
    }: Ballot,
) -> Vote {
    Vote {
        gate: GateId(id),
        value,
        comment,
        seen,
    }
}
