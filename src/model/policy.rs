//! Who must approve a gate, as pure functions of the policy, its people and the votes so far.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Progress, same_person, text};

/// Role name to members.
pub type Roles = BTreeMap<String, Vec<String>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Policy {
    /// With no roles, anyone may vote.
    pub roles: Vec<String>,
    pub quorum: Quorum,
    pub min_distinct_approvers: usize,
    pub exclude_author: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Quorum {
    /// Every role has signed.
    #[default]
    All,
    /// Any one role has.
    Any,
    /// This many people have.
    #[serde(untagged)]
    People(usize),
}

/// A policy with the people it was frozen with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rules {
    pub policy: Policy,
    pub members: Roles,
    pub authors: Vec<String>,
}

/// Where one role stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Signoff {
    pub role: String,
    pub signed_by: Vec<String>,
    /// Members who could still sign.
    pub waiting_for: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Standing {
    /// Empty once the policy is met.
    pub outstanding: Vec<String>,
    pub approvers: Vec<String>,
    pub signoffs: Vec<Signoff>,
    pub progress: Progress,
}

impl Policy {
    /// "engineering and security, 2 different people, not the author".
    pub fn describe(&self) -> String {
        let mut parts = vec![match (self.quorum, self.roles.is_empty()) {
            (Quorum::People(n), true) => format!("any {}", people(n)),
            (Quorum::People(n), false) => {
                format!("{} from {}", people(n), text::list(&self.roles, "or"))
            }
            (_, true) => "anyone".into(),
            (Quorum::All, false) => text::list(&self.roles, "and"),
            (Quorum::Any, false) => text::list(&self.roles, "or"),
        }];
        if self.min_distinct_approvers > 1 {
            parts.push(format!("{} different people", self.min_distinct_approvers));
        }
        if self.exclude_author {
            parts.push("not the author".into());
        }
        parts.join(", ")
    }

    fn people_needed(&self) -> usize {
        let quorum = if let Quorum::People(n) = self.quorum {
            n
        } else {
            1
        };
        quorum.max(self.min_distinct_approvers).max(1)
    }
}

/// False if a gate also needs a number of people, in which case any vote helps.
pub fn needs_only_roles(outstanding: &[String], signoffs: &[Signoff]) -> bool {
    let is_role = |need: &String| signoffs.iter().any(|signoff| signoff.role == *need);
    outstanding.iter().all(is_role)
}

impl Rules {
    pub fn new(policy: &Policy, roles: &Roles, authors: &[String]) -> Self {
        let used = roles.iter().filter(|(role, _)| policy.roles.contains(role));
        let members = used
            .map(|(role, names)| (role.clone(), distinct(names)))
            .collect();
        Self {
            policy: policy.clone(),
            members,
            authors: authors.to_vec(),
        }
    }

    /// The policy's roles that `name` holds.
    pub fn roles_of(&self, name: &str) -> Vec<String> {
        self.policy
            .roles
            .iter()
            .filter(|role| includes(self.members_of(role), name))
            .cloned()
            .collect()
    }

    /// What an approver should know of these rules. `named` are the authors that a job gave.
    pub fn warnings(&self, named: &[String]) -> Vec<String> {
        let excludes_members = self.policy.exclude_author && !self.policy.roles.is_empty();
        let unknown = named
            .iter()
            .filter(|name| excludes_members && self.roles_of(name).is_empty());
        let unknown = unknown.map(|name| {
            format!("The author {name} is in none of its roles, so that name excludes nobody.")
        });
        let impossible = self.why_impossible().map(|why| {
            format!("Nobody can pass it as it is: {why}. Add someone under [roles], and reassign.")
        });
        unknown.chain(impossible).collect()
    }

    /// Why `name` may not vote, if so.
    pub fn why_no_vote(&self, name: &str) -> Option<String> {
        let roles = &self.policy.roles;
        if self.policy.exclude_author && includes(&self.authors, name) {
            Some(format!(
                "{name} is this run's author, and the policy excludes the author"
            ))
        } else if !roles.is_empty()
            && !roles
                .iter()
                .any(|role| includes(self.members_of(role), name))
        {
            Some(format!("{name} is not in {}", text::list(roles, "or")))
        } else {
            None
        }
    }

    /// One vote counts for every role its voter holds, but as one person.
    pub fn standing<'a>(&self, voters: impl IntoIterator<Item = &'a str>) -> Standing {
        let mut approvers: Vec<String> = Vec::new();
        for name in voters {
            if self.why_no_vote(name).is_none() && !includes(&approvers, name) {
                approvers.push(name.into());
            }
        }
        let signoffs: Vec<_> = self
            .policy
            .roles
            .iter()
            .map(|role| self.signoff(role, &approvers))
            .collect();
        let unsigned = signoffs
            .iter()
            .filter(|signoff| signoff.signed_by.is_empty());
        let mut outstanding: Vec<String> = match self.policy.quorum {
            Quorum::All => unsigned.map(|signoff| signoff.role.clone()).collect(),
            Quorum::Any if approvers.is_empty() && !signoffs.is_empty() => {
                vec![text::list(&self.policy.roles, "or")]
            }
            Quorum::Any | Quorum::People(_) => Vec::new(),
        };
        let short = self.policy.people_needed().saturating_sub(approvers.len());
        let left = short.max(outstanding.len());
        if short > outstanding.len() {
            outstanding.push(text::count(short - outstanding.len(), "more approver"));
        }
        let progress = Progress {
            have: approvers.len(),
            need: approvers.len() + left,
        };
        Standing {
            outstanding,
            approvers,
            signoffs,
            progress,
        }
    }

    /// What would still be outstanding if everyone eligible approved.
    pub fn why_impossible(&self) -> Option<String> {
        if self.policy.roles.is_empty() {
            return None;
        }
        let best = self.standing(self.members.values().flatten().map(String::as_str));
        let available = match best.approvers.as_slice() {
            [] => "nobody may vote".into(),
            names => format!("only {} may vote", text::list(names, "and")),
        };
        let missing = text::list(&best.outstanding, "and");
        (!missing.is_empty())
            .then(|| format!("this policy can never be met: {available}, which leaves {missing}"))
    }

    fn signoff(&self, role: &str, approvers: &[String]) -> Signoff {
        let members = self.members_of(role);
        let free = members
            .iter()
            .filter(|name| self.why_no_vote(name).is_none() && !includes(approvers, name));
        Signoff {
            role: role.into(),
            signed_by: approvers
                .iter()
                .filter(|name| includes(members, name))
                .cloned()
                .collect(),
            waiting_for: free.cloned().collect(),
        }
    }

    fn members_of(&self, role: &str) -> &[String] {
        self.members.get(role).map_or(&[], Vec::as_slice)
    }
}

fn includes(names: &[String], name: &str) -> bool {
    names.iter().any(|other| same_person(other, name))
}

/// Each person once. Nobody can vote under a blank name.
fn distinct(names: &[String]) -> Vec<String> {
    let mut people = Vec::new();
    for name in names.iter().map(|name| name.trim()) {
        if !name.is_empty() && !includes(&people, name) {
            people.push(name.into());
        }
    }
    people
}

fn people(n: usize) -> String {
    format!("{n} {}", if n == 1 { "person" } else { "people" })
}

#[cfg(test)]
mod tests;
