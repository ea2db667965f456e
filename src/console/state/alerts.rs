//! Which alerts the user has asked for, and which have been given already.

use std::collections::HashSet;
use std::time::Duration;

use crate::config::Notify;
use crate::console::item::GateKey;
use crate::model::{Code, Refusal, Result, Time, time};

const DEFAULT_DUE_WITHIN: &str = "10m";

#[derive(Default)]
pub struct Alerts {
    pub bell: bool,
    pub desktop: bool,
    pub command: bool,
    /// A gate is nearly due when it has this long left.
    pub due_within: Duration,
    /// The gates that have been reported as nearly due. The due time is part of the key, so that a
    /// gate which was extended is reported again.
    pub reported_due: HashSet<(GateKey, Time)>,
    /// The number of gates that the terminal's title shows now.
    pub count_in_title: Option<usize>,
}

impl Alerts {
    pub fn new(notify: &Notify) -> Result<Self> {
        let due_within = notify.due_within.as_deref().unwrap_or(DEFAULT_DUE_WITHIN);
        let due_within = time::parse_duration(due_within).map_err(|why| {
            Refusal::new(
                Code::InvalidConfig,
                format!("due_within in config.toml: {why}"),
                "Correct it and try again.",
            )
        })?;
        Ok(Self {
            bell: notify.bell,
            desktop: notify.desktop,
            command: notify.command.is_some(),
            due_within,
            ..Self::default()
        })
    }

    pub fn any_enabled(&self) -> bool {
        self.bell || self.desktop || self.command
    }
}
