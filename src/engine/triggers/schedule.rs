//! Queues a delivery for each cron slot that has come. Any number of servers may do so at once.

use std::collections::HashMap;

use serde_json::json;

use super::catalog::{Catalog, CatalogTrigger};
use crate::engine::Engine;
use crate::model::{Result, Time};
use crate::store::team::Delivery;
use crate::workflow::TriggerKind;

impl Engine {
    /// Returns a warning for each schedule that finds the clock has gone back.
    pub fn queue_slots(&self, catalog: &Catalog) -> Result<Vec<String>> {
        self.check_place()?;
        let mut stored = self.store.read(|tx| tx.schedule_positions())?;
        // Read second, so that another server's progress is never taken for a clock that went back.
        let now = self.now();
        let mut warnings = Vec::new();
        for trigger in catalog.triggers() {
            let TriggerKind::Cron(schedule) = &trigger.declared.kind else {
                continue;
            };
            let Some(handled_until) = stored.remove(&trigger.id) else {
                // A new trigger starts from now, and does not fire for earlier slots.
                self.store
                    .write(|tx| tx.advance_schedule(&trigger.id, now))?;
                continue;
            };
            if handled_until > now {
                self.store
                    .write(|tx| tx.rewind_schedule(&trigger.id, now))?;
                let workflow = trigger.workflow;
                warnings.push(format!(
                    "the clock has gone back from {handled_until}; {workflow}'s schedule goes on from now"
                ));
            } else if let Some(slot) = schedule.due_slot(handled_until, now) {
                self.queue_slot(&trigger, slot)?;
            }
        }
        // What is left is no longer declared, unless it is in a file that cannot be read just now.
        if catalog.unreadable_files().next().is_none() {
            self.forget_schedules(&stored)?;
        }
        Ok(warnings)
    }

    fn queue_slot(&self, trigger: &CatalogTrigger, slot: Time) -> Result<()> {
        let delivery = Delivery {
            trigger: trigger.id.clone(),
            workflow: trigger.workflow.into(),
            cause: format!("{} ({slot})", trigger.declared.label),
            params: trigger.declared.params.clone(),
            values: json!({"slot": slot}),
            ..Delivery::default()
        };
        self.store.write(|tx| {
            // Of several servers, only the first moves the schedule on.
            if tx.advance_schedule(&trigger.id, slot)? {
                tx.drop_queued_deliveries(&trigger.id)?;
                tx.queue_delivery(&delivery)?;
            }
            Ok(())
        })
    }

    /// Makes each of these triggers start afresh if it is declared again.
    fn forget_schedules(&self, removed: &HashMap<String, Time>) -> Result<()> {
        if removed.is_empty() {
            return Ok(());
        }
        self.store
            .write(|tx| removed.keys().try_for_each(|id| tx.forget_schedule(id)))
    }
}
