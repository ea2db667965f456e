//! Who the caller is, who holds which role, and what each funnel asks for.
//!
//! This decides what to show and which item to sign. Whether a gate has passed is the engine's to say.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::api::{Api, Item};
use super::queue::Round;
use crate::model::policy::{Policy, Quorum, Roles};
use crate::model::{Code, Progress, Refusal, Result, text};

#[derive(Hash)]
pub struct Roster {
    pub me: String,
    may_write: bool,
    roles: Roles,
    funnels: BTreeMap<String, Funnel>,
    /// By topology, then agent.
    funnel_ids: BTreeMap<String, BTreeMap<String, String>>,
}

#[derive(Hash, Deserialize)]
pub struct Funnel {
    rules: Vec<Rule>,
    exclude_author: Option<bool>,
    min_distinct_approvers: Option<usize>,
}

#[derive(Hash, Deserialize)]
struct Rule {
    scope: String,
    roles: Vec<String>,
    quorum: Value,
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

impl Roster {
    pub async fn read(api: &Api) -> Result<Self> {
        let (caller, Fleet { artifacts }): (Caller, _) =
            tokio::try_join!(api.get(&["whoami"], &[]), api.get(&["fleet", "state"], &[]))?;
        let roles = artifacts
            .roles
            .iter()
            .filter_map(|registry| registry.content["roles"].as_array())
            .flatten();
        let roles = roles.filter_map(|role| {
            Some((
                role["id"].as_str()?.into(),
                Vec::deserialize(&role["members"]).unwrap_or_default(),
            ))
        });
        let funnels = artifacts.funnels.into_iter();
        let funnels = funnels.filter_map(|funnel| {
            Some((
                funnel.id,
                Funnel::deserialize(&funnel.content["approve"]).ok()?,
            ))
        });
        let funnel_ids = artifacts.topologies.into_iter().map(|topology| {
            let (mut agents, mut ids) =
                (vec![&topology.content["agents"]["root"]], BTreeMap::new());
            while let Some(agent) = agents.pop() {
                ids.extend(
                    agent["id"]
                        .as_str()
                        .map(String::from)
                        .zip(agent["funnel"].as_str().map(String::from)),
                );
                agents.extend(agent["children"].as_array().into_iter().flatten());
            }
            (topology.id, ids)
        });
        Ok(Self {
            may_write: caller.scopes != ["serve:read"],
            me: caller.client_id,
            roles: roles.collect(),
            funnels: funnels.collect(),
            funnel_ids: funnel_ids.collect(),
        })
    }

    /// Why the caller can change nothing, if so.
    pub fn read_only(&self) -> Option<String> {
        (!self.may_write).then(|| format!("{}'s key can only read", self.me))
    }

    pub fn members(&self, role: &str) -> &[String] {
        self.roles.get(role).map_or(&[], Vec::as_slice)
    }

    /// The one that the engine `named`, or else the one that the topology gives the gate's agent.
    pub fn funnel(&self, round: &Round, named: Option<&str>) -> Option<&Funnel> {
        let item = round.first();
        let declared = || {
            Some(
                self.funnel_ids
                    .get(&item.topology_id)?
                    .get(&item.agent_id)?
                    .as_str(),
            )
        };
        self.funnels.get(named.or_else(declared)?)
    }

    /// A sentence for each funnel, of one topology or of all, that lets runs through unasked.
    pub fn advisory(&self, topology: Option<&str>) -> Vec<String> {
        let used = |id: &String| {
            topology.is_none_or(|name| {
                self.funnel_ids
                    .get(name)
                    .is_some_and(|ids| ids.values().any(|used| used == id))
            })
        };
        let faults = self.funnels.iter().filter(|(id, _)| used(id)).filter_map(|(id, funnel)| {
            let role = funnel.rules.iter().flat_map(|rule| &rule.roles).find(|role| !self.roles.contains_key(*role))?;
            Some(format!("Funnel {id} names the undefined role {role}, so SwarmKit passes its gate without waiting."))
        });
        faults.collect()
    }

    /// The items that the caller may write, never none. The last write wins there, so none holds a vote that counts.
    pub fn open_to_me<'a>(
        &self,
        round: &'a Round,
        funnel: Option<&Funnel>,
    ) -> Result<Vec<&'a Item>> {
        let me = &self.me;
        let refuse = |code, why: String| {
            Err(Refusal::new(
                code,
                why,
                "`holdpoint gate GATE` shows who can sign.",
            ))
        };
        if let Some(why) = self.read_only() {
            return refuse(Code::NotAllowed, why);
        }
        let held: Vec<_> = round
            .items
            .iter()
            .filter(|item| self.members(&item.role).contains(me))
            .collect();
        if held.is_empty() {
            let roles: Vec<_> = round.items.iter().map(|item| &item.role).collect();
            return refuse(
                Code::NotAllowed,
                format!("{me} is not in {}", text::list(&roles, "or")),
            );
        }
        let among = |wanted: &dyn Fn(&Item) -> bool| {
            held.iter().copied().filter(|item| wanted(item)).collect()
        };
        let objections: Vec<_> =
            among(&|item| item.status == "changes-requested" && item.resolved_by == *me);
        if !objections.is_empty() {
            return Ok(objections);
        }
        let unsigned = |item: &Item| {
            item.status == "pending" || !self.members(&item.role).contains(&item.resolved_by)
        };
        let (signers, vacant) = (
            round.signers(),
            round.items.iter().filter(|item| unsigned(item)).count(),
        );
        let (signed, people) = (
            signers.contains(me),
            funnel.map_or(round.items.len(), Funnel::people),
        );
        let mut open: Vec<_> = among(&unsigned);
        if signed && (open.is_empty() || signers.len() + vacant <= people) {
            return refuse(
                Code::AlreadyVoted,
                format!("{me} has already approved, and the gate needs someone else"),
            );
        }
        if open.is_empty() && signers.len() + vacant < people {
            // Someone signed for two roles, and the gate cannot pass until another person takes one over.
            let signatures = |name| {
                round
                    .with_status("approved")
                    .filter(|item| item.resolved_by == name)
                    .count()
            };
            open = held
                .iter()
                .copied()
                .filter(|item| signatures(item.resolved_by.as_str()) > 1)
                .collect();
        }
        if open.is_empty() {
            return refuse(
                Code::NotAllowed,
                format!("someone else has already decided for each of {me}'s roles"),
            );
        }
        // First the role that the fewest others could sign for.
        open.sort_by_key(|item| {
            self.members(&item.role)
                .iter()
                .filter(|name| !signers.contains(name))
                .count()
        });
        Ok(open)
    }
}

impl Rule {
    fn quorum(&self) -> Quorum {
        match self.quorum["k-of"].as_u64() {
            Some(people) => Quorum::People(usize::try_from(people).unwrap_or(usize::MAX)),
            None if self.quorum == "all" => Quorum::All,
            None => Quorum::Any,
        }
    }

    fn policy(&self) -> Policy {
        Policy {
            roles: self.roles.clone(),
            quorum: self.quorum(),
            ..Policy::default()
        }
    }
}

impl Funnel {
    pub fn excludes_author(&self) -> bool {
        self.exclude_author.unwrap_or(true)
    }

    /// How many different people it takes, at least.
    pub fn people(&self) -> usize {
        let quorums = self.rules.iter().map(|rule| {
            if let Quorum::People(n) = rule.quorum() {
                n
            } else {
                1
            }
        });
        quorums
            .chain(self.min_distinct_approvers)
            .max()
            .unwrap_or(1)
    }

    /// Several rules do not fit one policy; see [`Funnel::describe`].
    pub fn policy(&self) -> Option<Policy> {
        let [rule] = self.rules.as_slice() else {
            return None;
        };
        let min_distinct_approvers = self.min_distinct_approvers.unwrap_or(0);
        Some(Policy {
            min_distinct_approvers,
            exclude_author: self.excludes_author(),
            ..rule.policy()
        })
    }

    pub fn describe(&self) -> String {
        let rules = self
            .rules
            .iter()
            .map(|rule| format!("{} for {}", rule.policy().describe(), rule.scope));
        let people = Some(self.people())
            .filter(|people| *people > 1)
            .map(|n| format!("{n} different people"));
        format!(
            "It needs: {}.",
            rules.chain(people).collect::<Vec<_>>().join("; ")
        )
    }

    /// How many more signatures the rules take, at least.
    pub fn signatures_short(&self, round: &Round) -> usize {
        let short = self.rules.iter().map(|rule| {
            let signed = round.with_status("approved");
            let signed = signed
                .filter(|item| item.scope == rule.scope && rule.roles.contains(&item.role))
                .count();
            match rule.quorum() {
                Quorum::All => rule.roles.len(),
                Quorum::Any => 1,
                Quorum::People(people) => people,
            }
            .saturating_sub(signed)
        });
        short.fold(0, usize::saturating_add)
    }

    pub fn progress(&self, round: &Round, have: usize) -> Progress {
        let left = self
            .signatures_short(round)
            .max(self.people().saturating_sub(have));
        Progress {
            have,
            need: have.saturating_add(left),
        }
    }
}
