//! What the store knows of the project itself: which workflows are disabled, and what each agent
//! profile has spent.

use super::migrations::PIPELINE_FORMAT;
use super::transaction::{Tx, from_json, to_json};
use crate::model::{Disabled, Result, Usage};

impl Tx<'_> {
    pub fn disabled(&self, workflow: &str) -> Result<Option<Disabled>> {
        if !self.has_format(PIPELINE_FORMAT)? {
            return Ok(None);
        }
        let sql = "SELECT state FROM disabled WHERE workflow = ?";
        self.first(sql, [workflow], |row| from_json(row, 0))
    }

    /// `None` enables the workflow.
    pub fn set_disabled(&self, workflow: &str, disabled: Option<&Disabled>) -> Result<()> {
        match disabled {
            Some(disabled) => self.execute(
                "INSERT OR REPLACE INTO disabled VALUES (?, ?)",
                [workflow, &to_json(disabled)?],
            )?,
            None => self.execute("DELETE FROM disabled WHERE workflow = ?", [workflow])?,
        };
        Ok(())
    }

    pub fn agent_usage(&self, profile: &str) -> Result<Usage> {
        if !self.has_format(PIPELINE_FORMAT)? {
            return Ok(Usage::default());
        }
        let sql = "SELECT state FROM agent_usage WHERE profile = ?";
        Ok(self
            .first(sql, [profile], |row| from_json(row, 0))?
            .unwrap_or_default())
    }

    pub fn add_agent_usage(&self, profile: &str, usage: Usage) -> Result<()> {
        let total = self.agent_usage(profile)?.plus(usage);
        self.execute(
            "INSERT OR REPLACE INTO agent_usage VALUES (?, ?)",
            [profile, &to_json(&total)?],
        )?;
        Ok(())
    }
}
