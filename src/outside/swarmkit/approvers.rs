//! Who the caller is, who holds which role, and which roles the caller can sign for.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::api::{Api, Item, ItemStatus};
use super::funnel::Funnel;
use super::queue::Round;
use crate::model::policy::Roles;
use crate::model::{Actor, Code, Refusal, Result, text};
use crate::outside::json::Lenient;

#[derive(Hash)]
pub struct Approvers {
    /// The client id of the caller's key.
    pub me: String,
    actor: Actor,
    may_write: bool,
    roles: Roles,
    funnels: BTreeMap<String, Funnel>,
    /// By topology, then agent.
    funnel_ids: BTreeMap<String, BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Caller {
    client_id: String,
    #[serde(default)]
    scopes: Vec<String>,
}

#[derive(Deserialize)]
struct Fleet {
    artifacts: Definitions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Definitions {
    topologies: Vec<Definition>,
    funnels: Vec<Definition>,
    roles: Vec<Definition>,
}

#[derive(Deserialize)]
struct Definition {
    id: String,
    content: Value,
}

impl Approvers {
    pub async fn read(api: &Api, actor: Actor) -> Result<Self> {
        let (caller, fleet): (Caller, Fleet) =
            tokio::try_join!(api.get(&["whoami"], &[]), api.get(&["fleet", "state"], &[]))?;
        let mut roles = Roles::new();
        for registry in &fleet.artifacts.roles {
            for role in registry.content["roles"].items() {
                let members = Vec::deserialize(&role["members"]).unwrap_or_default();
                roles.extend(role["id"].string().map(|id| (id, members)));
            }
        }
        let mut funnels = BTreeMap::new();
        for Definition { id, content } in fleet.artifacts.funnels {
            if let Ok(funnel) = Funnel::deserialize(&content["approve"]) {
                funnels.insert(id, funnel);
            }
        }
        let topologies = fleet.artifacts.topologies.into_iter();
        Ok(Self {
            may_write: caller.scopes != ["serve:read"],
            me: caller.client_id,
            actor,
            roles,
            funnels,
            funnel_ids: topologies.map(funnels_by_agent).collect(),
        })
    }

    /// Why the caller can change nothing, if so.
    pub fn read_only(&self) -> Option<String> {
        (!self.may_write).then(|| format!("{}'s key can only read", self.me))
    }

    pub fn check_may_write(&self) -> Result<()> {
        let hint = "Use a key that may run jobs.";
        match self.read_only() {
            Some(why) => Err(Refusal::new(Code::NotAllowed, why, hint)),
            None => Ok(()),
        }
    }

    /// SwarmKit would count an assistant's vote as that of the key's owner.
    pub fn check_is_person(&self) -> Result<()> {
        if self.actor == Actor::Person {
            return Ok(());
        }
        let message = "only a person can approve";
        let hint = "Ask a person to decide it.";
        Err(Refusal::new(Code::NotAllowed, message, hint))
    }

    pub fn members(&self, role: &str) -> &[String] {
        self.roles.get(role).map_or(&[], Vec::as_slice)
    }

    /// The one that a verdict `named`, or else the one that the topology gives the round's agent.
    pub fn funnel(&self, round: &Round, named: Option<&String>) -> Option<&Funnel> {
        let item = round.first();
        let by_agent = self.funnel_ids.get(&item.topology_id);
        let declared = by_agent.and_then(|ids| ids.get(&item.agent_id));
        self.funnels.get(named.or(declared)?)
    }

    /// A warning for each funnel, of one topology or of all, that names a role which is not
    /// defined.
    pub fn undefined_roles(&self, topology: Option<&str>) -> Vec<String> {
        let mut warnings = Vec::new();
        for (id, funnel) in &self.funnels {
            if topology.is_none_or(|topology| self.uses_funnel(topology, id))
                && let Some(role) = funnel.roles().find(|role| !self.roles.contains_key(*role))
            {
                warnings.push(format!(
                    "Funnel {id} names the undefined role {role}, \
                     so SwarmKit passes its gate without waiting."
                ));
            }
        }
        warnings
    }

    fn uses_funnel(&self, topology: &str, funnel: &str) -> bool {
        let mut by_agent = self.funnel_ids.get(topology).into_iter().flatten();
        by_agent.any(|(_, id)| id == funnel)
    }

    /// The items that the caller may sign, best first and never none. In SwarmKit the last write
    /// to an item wins, so none of these holds a vote that counts.
    pub fn signable<'a>(&self, round: &'a Round, funnel: Option<&Funnel>) -> Result<Vec<&'a Item>> {
        let me = &self.me;
        let hint = "`holdpoint gate GATE` shows who can sign.";
        let refuse = |code, why: String| Err(Refusal::new(code, why, hint));
        if let Some(why) = self.read_only() {
            return refuse(Code::NotAllowed, why);
        }
        let mut mine = Vec::from_iter(&round.items);
        mine.retain(|item| self.members(&item.role).contains(me));
        if mine.is_empty() {
            let roles: Vec<_> = round.items.iter().map(|item| &item.role).collect();
            let roles = text::list(&roles, "or");
            return refuse(Code::NotAllowed, format!("{me} is not in {roles}"));
        }
        let mut my_objections = mine.clone();
        my_objections
            .retain(|item| item.status == ItemStatus::ChangesRequested && item.resolved_by == *me);
        if !my_objections.is_empty() {
            return Ok(my_objections);
        }

        let is_unsigned = |item: &&Item| {
            item.is_pending() || !self.members(&item.role).contains(&item.resolved_by)
        };
        let signers = round.signers();
        let people_needed = funnel.map_or(round.items.len(), Funnel::people_needed);
        let people_possible = signers.len() + round.items.iter().filter(is_unsigned).count();
        let mut open: Vec<_> = mine.iter().copied().filter(is_unsigned).collect();
        if signers.contains(me) && (open.is_empty() || people_possible <= people_needed) {
            let why = format!("{me} has already approved, and the gate needs someone else");
            return refuse(Code::AlreadyVoted, why);
        }
        if open.is_empty() && people_possible < people_needed {
            // Someone signed for two roles, so the gate cannot pass until another takes one over.
            open = mine;
            open.retain(|item| signatures_by(round, &item.resolved_by) > 1);
        }
        if open.is_empty() {
            let why = format!("someone else has already decided for each of {me}'s roles");
            return refuse(Code::NotAllowed, why);
        }
        // First the role that the fewest others could sign for.
        let has_not_signed = |name: &&String| !signers.contains(name);
        open.sort_by_key(|item| {
            self.members(&item.role)
                .iter()
                .filter(has_not_signed)
                .count()
        });
        Ok(open)
    }
}

fn signatures_by(round: &Round, name: &str) -> usize {
    let approvals = round.with_status(ItemStatus::Approved);
    approvals.filter(|item| item.resolved_by == name).count()
}

/// The topology's id, and the funnel of each agent in its tree that has one.
fn funnels_by_agent(topology: Definition) -> (String, BTreeMap<String, String>) {
    let mut funnels = BTreeMap::new();
    let mut to_visit = vec![&topology.content["agents"]["root"]];
    while let Some(agent) = to_visit.pop() {
        funnels.extend(agent["id"].string().zip(agent["funnel"].string()));
        to_visit.extend(agent["children"].items());
    }
    (topology.id, funnels)
}
