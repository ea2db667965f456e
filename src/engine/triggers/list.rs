//! Lists the project's triggers, with when each last fired and will next fire.

use super::catalog::{Catalog, CatalogTrigger};
use crate::engine::Engine;
use crate::model::{Result, Trigger};
use crate::store::Tx;
use crate::workflow::TriggerKind;

impl Engine {
    /// Every declared trigger, then a row for each file whose triggers cannot be read.
    pub fn triggers(&self) -> Result<Vec<Trigger>> {
        self.triggers_in(&self.catalog()?)
    }

    pub(in crate::engine) fn triggers_in(&self, catalog: &Catalog) -> Result<Vec<Trigger>> {
        let mut rows: Vec<_> = self.store.read(|tx| {
            let triggers = catalog.triggers();
            triggers.map(|trigger| trigger_row(tx, &trigger)).collect()
        })?;
        for (workflow, fault) in catalog.unreadable_files() {
            rows.push(Trigger {
                workflow: workflow.into(),
                on: format!("unreadable: {fault}"),
                next: None,
                last: None,
                last_run: None,
            });
        }
        Ok(rows)
    }
}

fn trigger_row(tx: &Tx, trigger: &CatalogTrigger) -> Result<Trigger> {
    let (last, last_run) = tx.last_firing(&trigger.id)?.unzip();
    let next = match &trigger.declared.kind {
        TriggerKind::Cron(schedule) => schedule.next_slot(tx.now),
        TriggerKind::Event(_) => None,
    };
    Ok(Trigger {
        workflow: trigger.workflow.into(),
        on: trigger.declared.label.clone(),
        next,
        last,
        last_run,
    })
}
