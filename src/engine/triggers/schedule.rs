//! Queues a delivery for each cron slot that has come. Any number of servers may do so at once.

use std::collections::HashMap;

use serde_json::json;

use super::Catalog;
use crate::engine::Engine;
use crate::model::{Result, Time};
use crate::store::team::Delivery;
use crate::workflow::triggers::On;

impl Engine {
    pub fn queue_slots(&self, catalog: &Catalog, now: Time) -> Result<()> {
        let mut known: HashMap<_, _> = self.store.read(|tx| tx.schedules())?.into_iter().collect();
        for (id, workflow, declared) in catalog.triggers() {
            let On::Cron(schedule) = &declared.on else {
                continue;
            };
            let Some(settled) = known.remove(&id) else {
                // A new trigger owes nothing for the time before it was written.
                self.store.write(|tx| tx.settle_schedule(&id, now))?;
                continue;
            };
            let Some(slot) = schedule.due(settled, now) else {
                continue;
            };
            let delivery = Delivery {
                trigger: id,
                workflow: workflow.into(),
                cause: format!("{} ({slot})", declared.label),
                params: declared.params.clone(),
                values: json!({"slot": slot}),
                ..Delivery::default()
            };
            self.store.write(|tx| {
                if tx.settle_schedule(&delivery.trigger, slot)? {
                    tx.drop_queued_deliveries(&delivery.trigger)?;
                    tx.queue_delivery(&delivery)?;
                }
                Ok(())
            })?;
        }
        // A trigger that was taken out starts afresh if it comes back. One in a broken file may only be hidden.
        if !known.is_empty() && catalog.faults().next().is_none() {
            self.store
                .write(|tx| known.keys().try_for_each(|id| tx.forget_schedule(id)))?;
        }
        Ok(())
    }
}
