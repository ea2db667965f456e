//! Every action as an HTTP request: `POST /gates/{id}/VERB` or `POST /runs/{id}/VERB`.
//!
//! A new action needs a body, a route in [`add_routes`] and an arm in [`request`]. The server and
//! its client need nothing else.

#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Reason;
use crate::model::{Action, Code, GateId, Refusal, Result, RunId, Verb, Vote, time};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Ballot {
    value: Option<Value>,
    comment: Option<String>,
    /// Refuse unless the gate still has this `revision`.
    seen: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Extend {
    /// A duration, such as `2h`.
    by: String,
    comment: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AskAgain {
    profile: Option<String>,
    hint: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Cancel {
    /// Refuse unless the run still waits at this gate.
    gate: Option<GateId>,
    comment: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rerun {
    params: Option<Value>,
    critique: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Retry {
    comment: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Repin {
    /// Refuse unless the run's `attention` still has this `revision`.
    seen: Option<String>,
    comment: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Resolve {
    happened: bool,
    output: Option<Value>,
    /// Refuse unless the run's `attention` still has this `revision`.
    seen: Option<String>,
    comment: Option<String>,
}

/// The server's side: how each route's id and body become an action.
pub fn add_routes(routes: &mut impl Routes) {
    routes.add(
        Route::on_run(Verb::Cancel),
        "End a run: any with `operate`, your own with `start` or `ask`",
        |id, body: Cancel| {
            Ok(Action::Cancel {
                run: RunId(id),
                gate: body.gate,
                comment: body.comment,
            })
        },
    );
    routes.add(
        Route::on_gate(Verb::Extend),
        "Give a gate more time",
        |id, body: Extend| {
            Ok(Action::Extend {
                gate: GateId(id),
                by: parse_duration(&body.by)?,
                comment: body.comment,
            })
        },
    );
    routes.add(
        Route::on_gate(Verb::Answer),
        "Approve or answer a gate",
        |id, body: Ballot| Ok(Action::Answer(body.into_vote(GateId(id)))),
    );
    routes.add(
        Route::on_gate(Verb::Reject),
        "Reject a gate",
        |id, body: Ballot| Ok(Action::Reject(body.into_vote(GateId(id)))),
    );
    routes.add(
        Route::on_gate(Verb::HandBack),
        "Leave a permission request to the assistant's own prompt",
        |id, body: Reason| {
            Ok(Action::HandBack {
                gate: GateId(id),
                comment: body.comment,
            })
        },
    );
    routes.add(
        Route::on_gate(Verb::AskAgain),
        "Put a gate to an agent again",
        |id, body: AskAgain| {
            Ok(Action::AskAgain {
                gate: GateId(id),
                profile: body.profile,
                hint: body.hint,
            })
        },
    );
    routes.add(
        Route::on_run(Verb::Rerun),
        "Start a new attempt",
        |id, body: Rerun| {
            Ok(Action::Rerun {
                run: RunId(id),
                params: body.params,
                critique: body.critique,
            })
        },
    );
    routes.add(
        Route::on_run(Verb::Retry),
        "Try a held or stuck run again",
        |id, body: Retry| {
            Ok(Action::Retry {
                run: RunId(id),
                comment: body.comment,
            })
        },
    );
    routes.add(
        Route::on_run(Verb::Continue),
        "Start a new run at the step where this one failed",
        |id, body: Reason| {
            Ok(Action::Continue {
                run: RunId(id),
                comment: body.comment,
            })
        },
    );
    routes.add(
        Route::on_run(Verb::Dismiss),
        "Take a failed run out of Attention",
        |id, body: Reason| {
            Ok(Action::Dismiss {
                run: RunId(id),
                comment: body.comment,
            })
        },
    );
    routes.add(
        Route::on_run(Verb::Reassign),
        "Take the members of the run's roles afresh from holdpoint.toml",
        |id, body: Reason| {
            Ok(Action::Reassign {
                run: RunId(id),
                comment: body.comment,
            })
        },
    );
    routes.add(
        Route::on_run(Verb::Repin),
        "Accept a run's changed files",
        |id, body: Repin| {
            Ok(Action::Repin {
                run: RunId(id),
                seen: body.seen,
                comment: body.comment,
            })
        },
    );
    routes.add(
        Route::on_run(Verb::Resolve),
        "Say whether an ambiguous effect happened",
        |id, body: Resolve| {
            Ok(Action::Resolve {
                run: RunId(id),
                happened: body.happened,
                output: body.output,
                seen: body.seen,
                comment: body.comment,
            })
        },
    );
}

/// The client's side: the request that carries an action.
pub fn request(action: Action) -> Result<Request> {
    Ok(match action {
        Action::Send { .. } | Action::MapWaits { .. } => return Err(Refusal::only_on_temporal()),
        Action::Answer(vote) => Request::vote(Verb::Answer, vote),
        Action::Reject(vote) => Request::vote(Verb::Reject, vote),
        Action::Extend { gate, by, comment } => {
            let by = time::format_exact(by);
            Request::on_gate(Verb::Extend, gate, Extend { by, comment })
        }
        Action::AskAgain {
            gate,
            profile,
            hint,
        } => Request::on_gate(Verb::AskAgain, gate, AskAgain { profile, hint }),
        Action::Cancel { run, gate, comment } => {
            Request::on_run(Verb::Cancel, run, Cancel { gate, comment })
        }
        Action::Rerun {
            run,
            params,
            critique,
        } => Request::on_run(Verb::Rerun, run, Rerun { params, critique }),
        Action::Retry { run, comment } => Request::on_run(Verb::Retry, run, Retry { comment }),
        Action::Continue { run, comment } => {
            Request::on_run(Verb::Continue, run, Reason { comment })
        }
        Action::Dismiss { run, comment } => Request::on_run(Verb::Dismiss, run, Reason { comment }),
        Action::HandBack { gate, comment } => {
            Request::on_gate(Verb::HandBack, gate, Reason { comment })
        }
        Action::Reassign { run, comment } => {
            Request::on_run(Verb::Reassign, run, Reason { comment })
        }
        Action::Repin { run, seen, comment } => {
            Request::on_run(Verb::Repin, run, Repin { seen, comment })
        }
        Action::Resolve {
            run,
            happened,
            output,
            seen,
            comment,
        } => {
            let body = Resolve {
                happened,
                output,
                seen,
                comment,
            };
            Request::on_run(Verb::Resolve, run, body)
        }
    })
}

/// Collects the routes. This is a trait rather than a list because their bodies differ in type.
pub trait Routes {
    fn add<B: DeserializeOwned + JsonSchema + Send + 'static>(
        &mut self,
        route: Route,
        summary: &'static str,
        to_action: fn(id: String, body: B) -> Result<Action>,
    );
}

/// What the id in a route's path names.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Gate,
    Run,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Route {
    pub target: Target,
    pub verb: Verb,
}

impl Route {
    fn on_gate(verb: Verb) -> Self {
        let target = Target::Gate;
        Self { target, verb }
    }

    fn on_run(verb: Verb) -> Self {
        let target = Target::Run;
        Self { target, verb }
    }

    /// The segments of the route's path, not yet percent-encoded.
    pub fn path(self, id: &str) -> [String; 3] {
        let collection = match self.target {
            Target::Gate => "gates",
            Target::Run => "runs",
        };
        let verb = self.verb.word().replace('_', "-");
        [collection.into(), id.into(), verb]
    }
}

pub struct Request {
    pub route: Route,
    pub id: String,
    pub body: Value,
}

impl Request {
    fn on_gate(verb: Verb, gate: GateId, body: impl Serialize) -> Self {
        Self {
            route: Route::on_gate(verb),
            id: gate.0,
            body: json!(body),
        }
    }

    fn on_run(verb: Verb, run: RunId, body: impl Serialize) -> Self {
        Self {
            route: Route::on_run(verb),
            id: run.0,
            body: json!(body),
        }
    }

    fn vote(verb: Verb, vote: Vote) -> Self {
        let ballot = Ballot {
            value: vote.value,
            comment: vote.comment,
            seen: vote.seen,
        };
        Self::on_gate(verb, vote.gate, ballot)
    }
}

impl Ballot {
    fn into_vote(self, gate: GateId) -> Vote {
        Vote {
            gate,
            value: self.value,
            comment: self.comment,
            seen: self.seen,
        }
    }
}

/// Reads a duration from a request's body.
pub fn parse_duration(text: &str) -> Result<std::time::Duration> {
    time::parse_duration(text)
        .map_err(|why| Refusal::new(Code::InvalidParams, why, "Nothing was recorded."))
}
