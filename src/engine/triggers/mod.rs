//! Starts runs on a schedule and on events. Both first queue a delivery, which a server then turns into a run.

mod catalog;
mod deliver;
mod events;
mod schedule;

pub use catalog::Catalog;

use super::Engine;
use crate::model::{Result, Trigger};
use crate::workflow::triggers::On;

impl Engine {
    /// Every declared trigger, then a line for each file whose triggers cannot be read.
    pub fn triggers(&self) -> Result<Vec<Trigger>> {
        let catalog = self.catalog()?;
        let mut listed = self.store.read(|tx| {
            let listed = catalog.triggers().map(|(id, workflow, declared)| {
                let (last, last_run) = tx.last_firing(&id)?.unzip();
                let next = match &declared.on {
                    On::Cron(schedule) => schedule.next(tx.now),
                    On::Event { .. } => None,
                };
                Ok(Trigger {
                    workflow: workflow.into(),
                    on: declared.label.clone(),
                    next,
                    last,
                    last_run,
                })
            });
            listed.collect::<Result<Vec<_>>>()
        })?;
        listed.extend(catalog.faults().map(|(workflow, fault)| Trigger {
            workflow: workflow.into(),
            on: format!("unreadable: {fault}"),
            next: None,
            last: None,
            last_run: None,
        }));
        Ok(listed)
    }
}
