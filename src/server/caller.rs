//! Who a token stands for, and what its scopes allow. Every token may read.

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use percent_encoding::percent_decode;

use crate::model::{Actor, Code, Gate, Offers, Refusal, Result, Run, Verb, Who, same_person, text};
use crate::source::{Local, wire};
use crate::store::team::{Scope, Token};

const ASSISTANT_CELLS: usize = 60;

pub struct Caller {
    pub token: Token,
    pub who: Who,
}

/// The scope that each action takes.
pub fn scope_for(verb: Verb) -> Scope {
    match verb {
        Verb::Answer | Verb::Reject => Scope::Decide,
        Verb::Rerun => Scope::Start,
        Verb::Cancel
        | Verb::Retry
        | Verb::Repin
        | Verb::Extend
        | Verb::Resolve
        | Verb::AskAgain => Scope::Operate,
    }
}

impl Caller {
    /// `None` unless the request bears a live token.
    pub async fn identify(local: &Local, headers: &HeaderMap) -> Result<Option<Self>> {
        let given = headers
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, secret)) = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Ok(None);
        };
        let secret = secret.trim().to_owned();
        let token = local
            .blocking(move |engine, _| engine.store.read(|tx| tx.token(&secret)))
            .await?;
        Ok(token.map(|token| {
            let declared = headers
                .get(wire::ASSISTANT)
                .map(|name| percent_decode(name.as_bytes()).decode_utf8_lossy());
            let assistant =
                (declared.is_some() || token.scopes.contains(&Scope::Assistant)).then(|| {
                    let name = text::one_line(
                        declared
                            .as_deref()
                            .filter(|name| !name.is_empty())
                            .unwrap_or("unnamed"),
                    );
                    text::cut(text::head(&name, 4 * ASSISTANT_CELLS), ASSISTANT_CELLS).into_owned()
                });
            let actor = if assistant.is_some() {
                Actor::Assistant
            } else {
                Actor::Person
            };
            Self {
                who: Who {
                    assistant,
                    verified: true,
                    ..Who::new(&token.name, actor)
                },
                token,
            }
        }))
    }

    /// The assistant scope reaches starts and answers. Which gates an assistant may answer is the engine's rule.
    pub fn has(&self, scope: Scope) -> bool {
        let held = |scope| self.token.scopes.contains(&scope);
        scope == Scope::Read || held(scope) || held(Scope::Assistant) && scope != Scope::Operate
    }

    pub fn needs(&self, scope: Scope) -> Result<()> {
        if self.has(scope) {
            return Ok(());
        }
        let hint = format!(
            "Ask whoever runs the server for one: `holdpoint token add NAME --scope {scope}`."
        );
        Err(Refusal::new(
            Code::NotAllowed,
            format!("this token does not have the `{scope}` scope"),
            hint,
        ))
    }

    /// Whoever may start a run may also cancel their own, as `ask` does when its job is stopped.
    pub fn may(&self, verb: Verb, started_by: &str) -> Result<()> {
        let own = verb == Verb::Cancel
            && self.has(Scope::Start)
            && same_person(started_by, &self.who.name);
        if own {
            Ok(())
        } else {
            self.needs(scope_for(verb))
        }
    }

    pub fn gate(&self, gate: Gate) -> Gate {
        Gate {
            actions: self.offers(gate.actions, &gate.started_by),
            ..gate
        }
    }

    pub fn run(&self, run: Run) -> Run {
        let gate = run.gate.map(|gate| Box::new(self.gate(*gate)));
        Run {
            actions: self.offers(run.actions, &run.started_by),
            gate,
            ..run
        }
    }

    fn offers(&self, offers: Offers, started_by: &str) -> Offers {
        let beyond = offers
            .offered()
            .filter_map(|verb| Some((verb, self.may(verb, started_by).err()?.message)));
        beyond
            .collect::<Vec<_>>()
            .into_iter()
            .fold(offers, |offers, (verb, why)| offers.withhold(verb, why))
    }
}
