//! Starts runs on a schedule and on events.

use super::Engine;
use crate::model::{Result, Trigger};

impl Engine {
    pub fn triggers(&self) -> Result<Vec<Trigger>> {
        Ok(Vec::new())
    }
}
