//! Adds and removes standing rules, with a line in the audit for each.

use super::handle::Engine;
use crate::model::{
    Event, LoggedEvent, Refusal, Result, Rule, RuleTerms, Who, limits, permissions,
};
use crate::store::{Tx, new_id};

/// Each request is compared with every rule.
const MOST_RULES: usize = 1_000;

impl Engine {
    /// If there is a rule with the same terms already, it returns that one.
    pub fn add_rule(&self, who: &Who, terms: RuleTerms) -> Result<Rule> {
        permissions::check_person(who)?;
        terms.check(self.now())?;
        let id = new_id()?;
        self.store.write(|tx| {
            let rules = tx.rules()?;
            if let Some(same) = rules.iter().find(|rule| rule.terms == terms) {
                return Ok(same.clone());
            }
            if rules.len() >= MOST_RULES {
                let mut refusal = limits::too_large("the list of rules", "1,000");
                refusal.hint = "Remove some with `holdpoint rules remove`.".into();
                return Err(refusal);
            }
            let by = who.name.clone();
            let rule = Rule {
                id,
                by,
                at: tx.now,
                terms,
            };
            tx.insert_rule(&rule)?;
            let event = Event::RuleAdded {
                rule: Box::new(rule.clone()),
            };
            tx.insert_event(None, &LoggedEvent::without_run(who, event, tx.now))?;
            Ok(rule)
        })
    }

    pub fn remove_rule(&self, who: &Who, id: &str) -> Result<Rule> {
        permissions::check_person(who)?;
        // Reading first keeps a wrong id from creating a store.
        self.store.read(|tx| find(tx, id))?;
        self.store.write(|tx| {
            let rule = find(tx, id)?;
            tx.remove_rule(id)?;
            let event = Event::RuleRemoved {
                rule: Box::new(rule.clone()),
            };
            tx.insert_event(None, &LoggedEvent::without_run(who, event, tx.now))?;
            Ok(rule)
        })
    }
}

fn find(tx: &Tx, id: &str) -> Result<Rule> {
    let found = tx.rules()?.into_iter().find(|rule| rule.id == id);
    found.ok_or_else(|| Refusal::no_rule(id))
}
