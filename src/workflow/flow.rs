//! Which step comes next.

use super::{Scope, Step, Target};
use crate::model::text;

/// How a step ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Done,
    Rejected,
    TimedOut,
    Failed,
}

impl Step {
    /// `scope` already holds this step's result. An error fails the run.
    pub fn after(&self, outcome: Outcome, scope: &Scope) -> Result<Target, String> {
        match (outcome, self.gate(), &self.route) {
            (Outcome::Done, _, None) => Ok(self.next),
            (Outcome::Done, _, Some(route)) => {
                let label = scope.label(route).map_err(|why| format!("its route cannot be chosen: {why}"))?;
                self.routes.get(label.trim()).copied().ok_or_else(|| {
                    let labels: Vec<_> = self.routes.keys().collect();
                    format!(
                        "its route is `{}`, but it declares only {}",
                        text::cut(&label, 80),
                        text::list(&labels, "and")
                    )
                })
            }
            (Outcome::Rejected, Some(gate), _) => Ok(gate.on_reject),
            (Outcome::TimedOut, Some(gate), _) => Ok(gate.on_timeout),
            _ => Ok(self.on_failure),
        }
    }
}
