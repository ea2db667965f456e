//! Turns deliveries into runs.
//!
//! A delivery that keeps failing is recorded as a *stuck* run, for a person to retry or cancel.

use std::time::Duration;

use serde_json::Value;

use super::catalog::Catalog;
use crate::engine::Engine;
use crate::engine::start::admit;
use crate::machine::Input;
use crate::model::{
    Code, Refusal, Result, RunId, RunRecord, Start, StartKey, ValueKey, Who, permissions, text,
};
use crate::store::team::Delivery;
use crate::store::{Tx, new_id};
use crate::workflow::{Scope, Workflow};

/// How many seconds to wait after each failed try. After one more failure the delivery is stuck.
const BACKOFF: [u64; 4] = [1, 2, 4, 8];

impl Engine {
    /// Tries the delivery that has been due longest. Returns false if none is due.
    pub fn deliver_next(&self) -> Result<bool> {
        self.check_place()?;
        let Some(delivery) = self.store.read(|tx| tx.due_delivery())? else {
            return Ok(false);
        };
        if self
            .store
            .read(|tx| tx.disabled(&delivery.workflow))?
            .is_some()
        {
            self.store
                .write(|tx| tx.drop_queued_deliveries_to(&delivery.workflow))?;
            return Ok(true);
        }
        let catalog = self.catalog()?;
        // Templates are expanded before the write lock is taken.
        let params = params(&catalog, &delivery);
        let started = catalog.file(&delivery.workflow).and_then(|file| {
            let start = Start {
                file,
                dir: self.store.project().into(),
                params: params.clone()?,
                trigger: Some(delivery.cause.clone()),
                key: Some(key(&delivery)),
                authors: delivery.authors.clone(),
                ..Start::default()
            };
            self.start(&starter(&delivery), start)
        });
        self.store.write(|tx| {
            // Look first for a run that this delivery has already started, here or elsewhere.
            if let Some(run) = tx.run_with_key(&key(&delivery))? {
                // Another server has given up on it, so it now waits for a person.
                if run.failed_to_start() {
                    return Ok(());
                }
                return tx.finish_delivery(&delivery, &run.id);
            }
            match started {
                Ok(run) => tx.finish_delivery(&delivery, &run),
                Err(why) => {
                    let params = params.unwrap_or_default();
                    self.retry_or_give_up(tx, &catalog, &delivery, params, &why)
                }
            }
        })?;
        Ok(true)
    }

    /// Tries a stuck delivery again. If it works, the stuck run itself starts.
    pub(in crate::engine) fn redeliver(
        &self,
        who: &Who,
        mut prepared: RunRecord,
        comment: Option<String>,
    ) -> Result<RunId> {
        let id = prepared.id.clone();
        let delivery = self.store.read(|tx| tx.stuck_delivery(&id))?;
        let delivery =
            delivery.ok_or_else(|| Refusal::not_offered("this run is no longer stuck"))?;
        let catalog = self.catalog()?;
        let file = catalog.file(&delivery.workflow)?;
        let workflow = self.load_workflow(&file, &prepared.authors)?;
        let params = params(&catalog, &delivery)?;
        // The project may have moved since the delivery failed.
        prepared.dir = self.store.project().into();
        let (params, _copier) = self.prepare(&mut prepared, &workflow, params)?;
        self.commit_and_drive(&id, |tx| {
            let run = RunRecord {
                definition: tx.freeze(&workflow)?,
                file: Some(file),
                dir: prepared.dir,
                home: prepared.home,
                pins: prepared.pins,
                group: prepared.group,
                secret_params: prepared.secret_params,
                ..tx.run(&id)?
            };
            tx.set_value(&run, &ValueKey::Params, &params)?;
            tx.keep_copies(&run, &run.pins)?;
            let advanced = self.apply(tx, run, Input::StartAgain { who, comment })?;
            admit(tx, &advanced.state.run, &workflow)?;
            // It is older work, so it must not cancel a newer run.
            self.join_group(tx, who, &id, false)?;
            tx.finish_delivery(&delivery, &id)
        })?;
        Ok(id)
    }

    fn retry_or_give_up(
        &self,
        tx: &Tx,
        catalog: &Catalog,
        delivery: &Delivery,
        params: Option<Value>,
        why: &Refusal,
    ) -> Result<()> {
        let Some(seconds) = BACKOFF.get(delivery.tries as usize) else {
            let first_line = why.message.lines().next().unwrap_or_default();
            let detail = format!(
                "{} could not start this run in {} tries: {}",
                delivery.cause,
                BACKOFF.len() + 1,
                text::truncate(first_line, 500)
            );
            return self.give_up_delivery(tx, catalog, delivery, params, detail);
        };
        let next_try = tx.now.plus(Duration::from_secs(*seconds));
        tx.postpone_delivery(delivery, next_try)
    }

    /// For a store that has been moved or copied, where the original may start the same runs.
    pub(in crate::engine) fn give_up_queued_deliveries(
        &self,
        tx: &Tx,
        catalog: &Catalog,
        why: &str,
    ) -> Result<()> {
        for delivery in tx.queued_deliveries()? {
            // A crash can leave a delivery whose run has started.
            if let Some(run) = tx.run_with_key(&key(&delivery))? {
                tx.finish_delivery(&delivery, &run.id)?;
                continue;
            }
            let cause = &delivery.cause;
            let detail = format!("{cause} was queued while {why}; retry starts its run here");
            self.give_up_delivery(tx, catalog, &delivery, None, detail)?;
        }
        Ok(())
    }

    /// Records a stuck run in place of the one that could not be started.
    fn give_up_delivery(
        &self,
        tx: &Tx,
        catalog: &Catalog,
        delivery: &Delivery,
        params: Option<Value>,
        detail: String,
    ) -> Result<()> {
        let id = RunId(new_id()?);
        let who = &starter(delivery);
        if !tx.mark_delivery_stuck(delivery, &id)? {
            return Ok(());
        }
        // Keep one stuck run for each schedule, or a broken one would fill Attention overnight.
        if delivery.by.is_none() {
            for earlier in tx.stuck_runs(&delivery.trigger)? {
                self.apply(tx, tx.run(&earlier)?, Input::SlotReplaced { who })?;
            }
        }
        let run = RunRecord {
            id,
            file: catalog.file(&delivery.workflow).ok(),
            dir: self.store.project().into(),
            authors: permissions::authors_of_new_run(who, &delivery.authors)?,
            trigger: Some(delivery.cause.clone()),
            key: Some(StartKey::new(key(delivery), String::new())),
            ..RunRecord::default()
        };
        let no_steps = Workflow {
            name: delivery.workflow.clone(),
            ..Workflow::default()
        };
        let params = params.unwrap_or_default();
        let input = Input::CouldNotStart { who, detail };
        self.insert_run(tx, run, &no_steps, &params, input)?;
        Ok(())
    }
}

/// The run's idempotency key. It makes the start safe to repeat, after a crash or on another
/// server.
fn key(delivery: &Delivery) -> String {
    format!("delivery:{}", delivery.seq)
}

/// Who the run counts as started by. Whoever emitted an event is the author of its run; otherwise
/// emitting would be a way around `exclude_author`.
fn starter(delivery: &Delivery) -> Who {
    match &delivery.by {
        Some(emitter) => emitter.who(),
        None => Who::clock(),
    }
}

/// The run's params: the trigger's templates expanded, or the event's data if it has none.
fn params(catalog: &Catalog, delivery: &Delivery) -> Result<Option<Value>> {
    // Use the trigger as it is written now, so that a correction helps the next try. If it has been
    // removed, use it as it was when it matched.
    let current = catalog
        .triggers()
        .find(|trigger| trigger.id == delivery.trigger);
    let templates = current.map_or(&delivery.params, |trigger| &trigger.declared.params);
    expand_params(templates, &delivery.values)
}

/// `values` holds what the templates see: the `slot` or the `event`.
pub fn expand_params(templates: &Value, values: &Value) -> Result<Option<Value>> {
    let params = if templates.is_null() {
        values["event"]["data"].clone()
    } else {
        let scope = Scope::new(values.clone(), false);
        scope.expand_value(templates).map_err(|why| {
            let message = format!("the trigger's params: {why}");
            Refusal::new(
                Code::InvalidParams,
                message,
                "Correct the trigger, then retry.",
            )
        })?
    };
    Ok((!params.is_null()).then_some(params))
}
