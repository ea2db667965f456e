//! Turns deliveries into runs.
//!
//! A delivery that keeps failing is recorded as a *stuck* run, for a person to retry or cancel.

use std::time::Duration;

use serde_json::Value;

use super::catalog::Catalog;
use crate::engine::{Engine, pins, progress};
use crate::model::{Attention, Code, Reason, Refusal, Result, RunId, RunStatus, Start, Who, text};
use crate::store::team::Delivery;
use crate::store::{Event, Part, RunRecord, Tx, new_id};
use crate::workflow::{Scope, Workflow};

/// How many seconds to wait after each failed try. After one more failure the delivery is stuck.
const BACKOFF: [u64; 4] = [1, 2, 4, 8];

impl Engine {
    /// Tries the delivery that has been due longest. Returns false if none is due.
    pub fn deliver_next(&self) -> Result<bool> {
        let Some(delivery) = self.store.read(|tx| tx.due_delivery())? else {
            return Ok(false);
        };
        let catalog = self.catalog()?;
        let started = catalog.file(&delivery.workflow).and_then(|file| {
            let start = Start {
                file,
                dir: self.store.project().into(),
                params: params(&catalog, &delivery)?,
                trigger: Some(delivery.cause.clone()),
                key: Some(key(&delivery)),
                ..Start::default()
            };
            self.start(&starter(&delivery), start)
        });
        self.store.write(|tx| {
            // Look first for a run that this delivery has already started, here or elsewhere.
            if let Some(run) = tx.run_with_key(&key(&delivery))? {
                // Another server has given up on it, so it now waits for a person.
                if is_stuck(&run) {
                    return Ok(());
                }
                return tx.finish_delivery(&delivery, &run.id);
            }
            match started {
                Ok(run) => tx.finish_delivery(&delivery, &run),
                Err(refusal) => self.retry_or_give_up(tx, &catalog, &delivery, &refusal),
            }
        })?;
        Ok(true)
    }

    /// Tries a stuck delivery again. If it works, the stuck run itself starts.
    pub(in crate::engine) fn redeliver(&self, mut run: RunRecord, retried: Event) -> Result<RunId> {
        let id = run.id.clone();
        let no_longer_stuck = || Refusal::not_offered("this run is no longer stuck");
        let delivery = self
            .store
            .read(|tx| tx.stuck_delivery(&id))?
            .ok_or_else(no_longer_stuck)?;
        let catalog = self.catalog()?;
        let file = catalog.file(&delivery.workflow)?;
        let workflow = self.load(&file, &run.authors)?;
        let (params, _copier) = self.prepare(&mut run, &workflow, params(&catalog, &delivery)?)?;
        self.moving(&id, |tx| {
            let stuck = tx.run(&id)?;
            if !is_stuck(&stuck) {
                return Err(no_longer_stuck());
            }
            let mut run = RunRecord {
                status: RunStatus::Running,
                attention: None,
                definition: tx.freeze(&workflow)?,
                step: workflow.steps[0].id.clone(),
                file: Some(file),
                pins: run.pins,
                secret_params: run.secret_params,
                ..stuck
            };
            tx.set_value(&run, Part::Params, &params)?;
            tx.keep_copies(&run, &run.pins)?;
            tx.finish_delivery(&delivery, &id)?;
            tx.record(&mut run, retried)
        })?;
        Ok(id)
    }

    fn retry_or_give_up(
        &self,
        tx: &Tx,
        catalog: &Catalog,
        delivery: &Delivery,
        why: &Refusal,
    ) -> Result<()> {
        let Some(seconds) = BACKOFF.get(delivery.tries as usize) else {
            return self.give_up_delivery(tx, catalog, delivery, why);
        };
        let next_try = tx.now.plus(Duration::from_secs(*seconds));
        tx.postpone_delivery(delivery, next_try)
    }

    /// Records a stuck run in place of the one that could not be started.
    fn give_up_delivery(
        &self,
        tx: &Tx,
        catalog: &Catalog,
        delivery: &Delivery,
        why: &Refusal,
    ) -> Result<()> {
        let id = RunId(new_id()?);
        let who = starter(delivery);
        if !tx.mark_delivery_stuck(delivery, &id)? {
            return Ok(());
        }
        // Keep one stuck run for each schedule, or a broken one would fill Attention overnight.
        if delivery.by.is_none() {
            for earlier in tx.stuck_runs(&delivery.trigger)? {
                let mut run = tx.run(&earlier)?;
                tx.record(
                    &mut run,
                    Event::new("cancelled", "a later slot took its place").by(&who),
                )?;
                progress::end(tx, &mut run, RunStatus::Cancelled)?;
            }
        }
        let mut run = RunRecord {
            id,
            workflow: delivery.workflow.clone(),
            definition: tx.freeze(&Workflow {
                name: delivery.workflow.clone(),
                ..Workflow::default()
            })?,
            file: catalog.file(&delivery.workflow).ok(),
            dir: self.store.project().into(),
            started_by: who.name.clone(),
            assistant: who.assistant.clone(),
            authors: vec![who.name.clone()],
            attempt: 1,
            started_at: tx.now,
            trigger: Some(delivery.cause.clone()),
            key: Some((key(delivery), String::new())),
            ..RunRecord::default()
        };
        tx.insert_run(
            &mut run,
            &params(catalog, delivery).ok().flatten().unwrap_or_default(),
        )?;
        tx.record(
            &mut run,
            Event::new("run_started", format!("triggered by {}", delivery.cause)).by(&who),
        )?;
        let cause = why.message.lines().next().unwrap_or_default();
        let tries = BACKOFF.len() + 1;
        let detail = format!(
            "{} could not start this run in {tries} tries: {}",
            delivery.cause,
            text::cut(cause, 500)
        );
        pins::flag(tx, &mut run, Attention::new(Reason::Stuck, detail))
    }
}

fn is_stuck(run: &RunRecord) -> bool {
    run.attention
        .as_ref()
        .is_some_and(|attention| attention.reason == Reason::Stuck)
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
    let params = if templates.is_null() {
        delivery.values["event"]["data"].clone()
    } else {
        let scope = Scope {
            values: delivery.values.clone(),
            literal: false,
        };
        scope.value(templates).map_err(|why| {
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
