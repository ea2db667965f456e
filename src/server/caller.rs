//! Finds out who is calling from the request's token.

use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, USER_AGENT};
use percent_encoding::percent_decode;

use crate::model::permissions::{Permissions, UNNAMED_ASSISTANT};
use crate::model::{Actor, Gate, Offers, Result, Run, RunId, Verb, Who, text};
use crate::source::{Local, wire};
use crate::store::Tx;
use crate::store::team::Token;

/// The widest name that is recorded for an assistant, in terminal cells.
const ASSISTANT_CELLS: usize = 60;

#[derive(Clone)]
pub struct Caller {
    pub token_id: String,
    pub who: Who,
    pub permissions: Permissions,
    /// The client of the first release cannot read a run that offers a verb which it does not know.
    unknown_verbs: &'static [Verb],
}

impl Caller {
    /// `None` if the request's token is missing, unknown or revoked.
    pub async fn identify(local: &Local, headers: &HeaderMap) -> Result<Option<Self>> {
        let Some(secret) = bearer_secret(headers) else {
            return Ok(None);
        };
        let token = local.read(move |tx, _| tx.token(&secret)).await?;
        Ok(token.map(|token| Self::new(token, headers)))
    }

    fn new(token: Token, headers: &HeaderMap) -> Self {
        let permissions = Permissions {
            holder: token.name,
            scopes: token.scopes,
        };
        let actor = permissions.actor(headers.contains_key(wire::ASSISTANT));
        let who = Who {
            assistant: (actor == Actor::Assistant).then(|| assistant_name(headers)),
            verified: true,
            ..Who::new(&permissions.holder, actor)
        };
        let is_holdpoint = headers
            .get(USER_AGENT)
            .is_some_and(|agent| agent.as_bytes().starts_with(b"holdpoint/"));
        let is_first_release = is_holdpoint && !headers.contains_key(wire::SHORT_PAGES);
        Self {
            unknown_verbs: if is_first_release {
                &[
                    Verb::Continue,
                    Verb::Dismiss,
                    Verb::HandBack,
                    Verb::Reassign,
                ]
            } else {
                &[]
            },
            token_id: token.id,
            who,
            permissions,
        }
    }

    /// Those of `runs` that this caller may know of.
    pub async fn visible_runs(&self, local: &Local, mut runs: Vec<RunId>) -> Result<Vec<RunId>> {
        if !self.permissions.only_asks() || runs.is_empty() {
            return Ok(runs);
        }
        let permissions = self.permissions.clone();
        let keep_own = move |tx: &Tx, _: &Who| {
            runs.retain(|id| tx.run(id).is_ok_and(|run| permissions.may_see(&run)));
            Ok(runs)
        };
        local.read(keep_own).await
    }

    fn restrict(&self, offers: Offers, started_by: &str) -> Offers {
        self.permissions
            .restrict(offers.without(self.unknown_verbs), started_by)
    }

    /// The gate, offering only the actions that this caller's token allows.
    pub fn restrict_gate(&self, mut gate: Gate) -> Gate {
        gate.actions = self.restrict(gate.actions, &gate.started_by);
        gate
    }

    pub fn restrict_gates(&self, gates: Vec<Gate>) -> Vec<Gate> {
        gates
            .into_iter()
            .map(|gate| self.restrict_gate(gate))
            .collect()
    }

    /// The run and its gate, offering only the actions that this caller's token allows.
    pub fn restrict_run(&self, mut run: Run) -> Run {
        run.actions = self.restrict(run.actions, &run.started_by);
        run.gate = run.gate.map(|gate| Box::new(self.restrict_gate(*gate)));
        run
    }
}

fn bearer_secret(headers: &HeaderMap) -> Option<String> {
    let value = headers.get(AUTHORIZATION)?.to_str().ok()?;
    let (scheme, secret) = value.split_once(' ')?;
    let is_bearer = scheme.eq_ignore_ascii_case("bearer");
    is_bearer.then(|| secret.trim().to_owned())
}

/// The name that the assistant gave, as one short line.
fn assistant_name(headers: &HeaderMap) -> String {
    let Some(encoded) = headers.get(wire::ASSISTANT).filter(|name| !name.is_empty()) else {
        return UNNAMED_ASSISTANT.into();
    };
    let name = percent_decode(encoded.as_bytes()).decode_utf8_lossy();
    let name = text::one_line(&name);
    // Some characters take no cell, so the bytes need a limit of their own.
    let name = text::head(&name, 4 * ASSISTANT_CELLS);
    text::truncate(name, ASSISTANT_CELLS).into_owned()
}
