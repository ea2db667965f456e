//! Every endpoint. The router and the OpenAPI document are both made from this table.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::call::Call;
use super::endpoint::Endpoint;
use super::handlers::{read, stream, write};
use super::request::{JsonBody, Query};
use super::response::Json;
use super::{metrics, openapi};
use crate::model::permissions::Operation;
use crate::model::{Action, Result};
use crate::source::wire::{Nothing, actions};

pub fn table() -> Vec<Endpoint> {
    let mut endpoints = vec![
        Endpoint::public(
            "/health",
            "Whether the server is up and can read its store",
            read::health,
        ),
        Endpoint::get("/openapi.json", "This document", openapi_document),
        Endpoint::watch(
            "/about",
            "The server's version, and who the token stands for",
            read::about,
        ),
        Endpoint::get("/gates", "Pending gates, in inbox order", read::gates),
        Endpoint::get(
            "/inbox",
            "Pending gates as short rows, and how many there are",
            read::inbox,
        ),
        Endpoint::watch(
            "/gates/{id}",
            "One gate; its status is the verdict, with the policy applied",
            read::gate,
        ),
        Endpoint::get(
            "/runs",
            "Runs, newest first; a Holdpoint-Next header continues the list",
            read::runs,
        ),
        Endpoint::watch("/runs/{id}", "One run", read::run),
        Endpoint::watch(
            "/runs/{id}/attempts",
            "The run's chain of re-runs, oldest first",
            read::attempts,
        ),
        Endpoint::get(
            "/runs/{id}/trace",
            "What the run did, with the end of each step's log",
            read::trace,
        ),
        Endpoint::get(
            "/runs/{id}/map",
            "The run's steps and branches, with the path that it has taken",
            read::map,
        ),
        Endpoint::get("/runs/{id}/logs", "A page of its steps' logs", read::logs),
        Endpoint::get(
            "/runs/{id}/transcript",
            "What its agents said: `transcript` events, then `end`",
            stream::transcript,
        ),
        Endpoint::get(
            "/ids/gates",
            "A few gate ids that start with a prefix",
            read::find_gates,
        ),
        Endpoint::get(
            "/ids/runs",
            "A few run ids that start with a prefix",
            read::find_runs,
        ),
        Endpoint::get(
            "/artifacts/{ref}",
            "An artifact's bytes, or a step's log",
            read::artifact,
        ),
        Endpoint::get(
            "/audit",
            "A page of decisions and repairs, oldest first",
            read::audit,
        ),
        Endpoint::get(
            "/audit/chain",
            "A page of the audit's chain of hashes, to verify",
            read::audit_links,
        ),
        Endpoint::get(
            "/workflows",
            "The names of the workflows that can be started",
            read::workflows,
        ),
        Endpoint::get(
            "/catalog",
            "Each workflow, with its steps, triggers and problems",
            read::catalog,
        ),
        Endpoint::post(
            "/workflows/{id}/disable",
            Operation::SwitchWorkflow,
            "Let nothing start this workflow",
            |call, request| write::switch_workflow(call, request, false),
        ),
        Endpoint::post(
            "/workflows/{id}/enable",
            Operation::SwitchWorkflow,
            "Let this workflow start again",
            |call, request| write::switch_workflow(call, request, true),
        ),
        Endpoint::get(
            "/agents",
            "Each agent profile, whether it is ready, and what it has spent",
            read::agents,
        ),
        Endpoint::get(
            "/triggers",
            "Triggers, with their next and last firing",
            read::triggers,
        ),
        Endpoint::watch(
            "/events",
            "Which runs have changed: `changes` events",
            stream::changes,
        ),
        Endpoint::post(
            "/events",
            Operation::EmitEvent,
            "Publish an event for triggers to match",
            write::emit,
        ),
        Endpoint::post(
            "/runs",
            Operation::StartRun,
            "Start one of the project's workflows",
            write::start,
        ),
        Endpoint::post(
            "/uploads",
            Operation::Ask,
            "Send a file for an ask to show",
            write::upload,
        ),
        Endpoint::post(
            "/asks",
            Operation::Ask,
            "Open one gate, with no workflow",
            write::ask,
        ),
        Endpoint::post(
            "/asks/{id}/renew",
            Operation::Ask,
            "Keep open an ask that was sent with `Holdpoint-Lease: true`",
            write::renew_lease,
        ),
        Endpoint::post(
            "/asks/{id}/transcript",
            Operation::Ask,
            "Add to the conversation that a permission request shows",
            write::add_to_transcript,
        ),
        Endpoint::get(
            "/metrics",
            "Counts and times, in Prometheus's text format",
            metrics::metrics,
        ),
        Endpoint::get(
            "/rules",
            "The standing rules for permission requests",
            read::rules,
        ),
        Endpoint::post(
            "/rules",
            Operation::ChangeRules,
            "Add a standing rule",
            write::add_rule,
        ),
        Endpoint::post(
            "/rules/{id}/remove",
            Operation::ChangeRules,
            "Remove a standing rule",
            write::remove_rule,
        ),
    ];
    // The actions have a table of their own, which the client shares.
    actions::add_routes(&mut endpoints);
    endpoints
}

impl actions::Routes for Vec<Endpoint> {
    fn add<B: DeserializeOwned + JsonSchema + Send + 'static>(
        &mut self,
        route: actions::Route,
        summary: &'static str,
        to_action: fn(String, B) -> Result<Action>,
    ) {
        let path = format!("/{}", route.path("{id}").join("/"));
        let handle = move |call: Call, request: JsonBody<B>| async move {
            let action = to_action(call.id.clone(), request.body)?;
            write::act(call, request.options, route, action).await
        };
        let operation = Operation::Act(route.verb);
        self.push(Endpoint::post(&path, operation, summary, handle));
    }
}

async fn openapi_document(_: Call, _: Query<Nothing>) -> Result<Json<Value>> {
    let descriptions = table().into_iter().map(|endpoint| endpoint.description);
    Ok(Json::new(openapi::document(descriptions)))
}
