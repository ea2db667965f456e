//! When a gate's time runs out, and what happens then.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Time, time};

super::words! {
    DueAction { Wake = "wake", Timeout = "timeout" }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Due {
    pub at: Time,
    pub action: DueAction,
    /// The step, or the ending, that the clock leads to.
    #[serde(default)]
    pub then: Option<String>,
}

impl Due {
    /// `Times out in 12m (17:40), then goes to "tell"`.
    pub fn describe(&self, now: Time, zone: &jiff::tz::TimeZone) -> String {
        let clock = self.at.clock(now, zone);
        let when = match self.action {
            _ if self.at <= now => format!("Overdue by {}", time::format_short(now.since(self.at))),
            DueAction::Wake => format!("Wakes in {}", time::format_short(self.at.since(now))),
            DueAction::Timeout => {
                format!("Times out in {}", time::format_short(self.at.since(now)))
            }
        };
        match self.then.as_deref() {
            None => format!("{when} ({clock})"),
            // No step may have one of these as its id.
            Some(end @ ("completed" | "rejected" | "failed")) => {
                format!("{when} ({clock}), then the run ends as {end}")
            }
            Some(step) => format!("{when} ({clock}), then goes to \"{step}\""),
        }
    }
}
