//! A funnel's approval policy. It is used for display, and to skip requests for a verdict.
//! Whether a gate has passed is always for SwarmKit to say.

use serde::Deserialize;
use serde_json::Value;

use super::api::{Item, ItemStatus};
use super::queue::Round;
use crate::model::Progress;
use crate::model::policy::{Policy, Quorum};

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

impl Rule {
    fn quorum(&self) -> Quorum {
        match self.quorum["k-of"].as_u64() {
            Some(people) => Quorum::People(usize::try_from(people).unwrap_or(usize::MAX)),
            None if self.quorum == "all" => Quorum::All,
            None => Quorum::Any,
        }
    }

    fn people_needed(&self) -> usize {
        match self.quorum() {
            Quorum::People(people) => people,
            Quorum::All | Quorum::Any => 1,
        }
    }

    fn signatures_missing(&self, round: &Round) -> usize {
        let needed = match self.quorum() {
            Quorum::All => self.roles.len(),
            Quorum::Any | Quorum::People(_) => self.people_needed(),
        };
        let counts = |item: &&Item| item.scope == self.scope && self.roles.contains(&item.role);
        let approvals = round.with_status(ItemStatus::Approved);
        needed.saturating_sub(approvals.filter(counts).count())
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
    pub fn roles(&self) -> impl Iterator<Item = &String> {
        self.rules.iter().flat_map(|rule| &rule.roles)
    }

    pub fn excludes_author(&self) -> bool {
        self.exclude_author.unwrap_or(true)
    }

    /// How many different people it takes, at least.
    pub fn people_needed(&self) -> usize {
        let by_rule = self.rules.iter().map(Rule::people_needed);
        let most = by_rule.chain(self.min_distinct_approvers).max();
        most.unwrap_or(1)
    }

    /// `None` if it has several rules, which do not fit one policy. See [`Funnel::describe`].
    pub fn policy(&self) -> Option<Policy> {
        let [rule] = self.rules.as_slice() else {
            return None;
        };
        Some(Policy {
            min_distinct_approvers: self.min_distinct_approvers.unwrap_or(0),
            exclude_author: self.excludes_author(),
            ..rule.policy()
        })
    }

    pub fn describe(&self) -> String {
        let describe = |rule: &Rule| format!("{} for {}", rule.policy().describe(), rule.scope);
        let mut needs: Vec<_> = self.rules.iter().map(describe).collect();
        if self.people_needed() > 1 {
            needs.push(format!("{} different people", self.people_needed()));
        }
        format!("It needs: {}.", needs.join("; "))
    }

    /// How many more signatures the rules take, at least.
    pub fn signatures_missing(&self, round: &Round) -> usize {
        let by_rule = self.rules.iter().map(|rule| rule.signatures_missing(round));
        by_rule.fold(0, usize::saturating_add)
    }

    pub fn progress(&self, round: &Round, have: usize) -> Progress {
        let people_missing = self.people_needed().saturating_sub(have);
        let need = have.saturating_add(self.signatures_missing(round).max(people_missing));
        Progress { have, need }
    }
}
