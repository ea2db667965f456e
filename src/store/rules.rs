//! The standing rules.

use rusqlite::params;

use super::migrations::REQUEST_FORMAT;
use super::transaction::{Tx, from_json, to_json};
use crate::model::{Result, Rule};

impl Tx<'_> {
    /// Those that have not expired, oldest first.
    pub fn rules(&self) -> Result<Vec<Rule>> {
        if !self.has_format(REQUEST_FORMAT)? {
            return Ok(Vec::new());
        }
        let sql = "SELECT state FROM rules WHERE until IS NULL OR until > ? ORDER BY seq";
        self.all(sql, [self.now.0], |row| from_json(row, 0))
    }

    /// It also clears out those that have expired.
    pub fn insert_rule(&self, rule: &Rule) -> Result<()> {
        self.execute("DELETE FROM rules WHERE until <= ?", [self.now.0])?;
        let until = rule.terms.until.map(|until| until.0);
        let sql = "INSERT INTO rules (id, until, state) VALUES (?, ?, ?)";
        self.execute(sql, params![rule.id, until, to_json(rule)?])?;
        Ok(())
    }

    pub fn remove_rule(&self, id: &str) -> Result<()> {
        self.execute("DELETE FROM rules WHERE id = ?", [id])?;
        Ok(())
    }
}
