//! What can be done to a gate or a run, and why not the rest.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Refusal, Result};

super::words! {
    Verb {
        Answer = "answer",
        Reject = "reject",
        Cancel = "cancel",
        Rerun = "rerun",
        Retry = "retry",
        Repin = "repin",
        Extend = "extend",
        Resolve = "resolve",
        AskAgain = "ask_again",
        Continue = "continue",
        Dismiss = "dismiss",
        HandBack = "hand_back",
        Reassign = "reassign",
        Send = "send",
        MapWaits = "map_waits",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    pub offered: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

/// A verb that is left out has no meaning for the gate or run as it stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Offers(BTreeMap<Verb, Offer>);

/// A newer server may offer verbs that this release does not know.
impl<'de> Deserialize<'de> for Offers {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let offers = BTreeMap::<String, Offer>::deserialize(from)?.into_iter();
        let known = offers.filter_map(|(verb, offer)| Some((verb.parse().ok()?, offer)));
        Ok(Self(known.collect()))
    }
}

impl Offers {
    pub fn without(mut self, verbs: &[Verb]) -> Self {
        self.0.retain(|verb, _| !verbs.contains(verb));
        self
    }

    pub fn offer(self, verb: Verb) -> Self {
        self.unless(verb, None)
    }

    pub fn withhold(self, verb: Verb, why: impl Into<String>) -> Self {
        self.unless(verb, Some(why.into()))
    }

    /// Offers `verb` if there is no reason against it.
    pub fn unless(mut self, verb: Verb, why: Option<String>) -> Self {
        self.0.insert(
            verb,
            Offer {
                offered: why.is_none(),
                why,
            },
        );
        self
    }

    /// Withholds each offered verb that `check` refuses, with the refusal as the reason.
    pub fn restrict(mut self, check: impl Fn(Verb) -> Result<()>) -> Self {
        for (verb, offer) in &mut self.0 {
            if offer.offered
                && let Err(refusal) = check(*verb)
            {
                offer.offered = false;
                offer.why = Some(refusal.message);
            }
        }
        self
    }

    pub fn has(&self, verb: Verb) -> bool {
        self.0.get(&verb).is_some_and(|offer| offer.offered)
    }

    pub fn why_not(&self, verb: Verb) -> Option<&str> {
        self.0.get(&verb)?.why.as_deref()
    }

    /// Refuses a verb that is not offered. `otherwise` is the reason for one that was left out.
    pub fn check(&self, verb: Verb, otherwise: &str) -> Result<()> {
        if self.has(verb) {
            Ok(())
        } else {
            Err(Refusal::not_offered(
                self.why_not(verb).unwrap_or(otherwise),
            ))
        }
    }

    pub fn offered(&self) -> impl Iterator<Item = Verb> {
        self.0
            .iter()
            .filter(|(_, offer)| offer.offered)
            .map(|(verb, _)| *verb)
    }
}
