//! Turns deliveries into runs. One that keeps failing becomes a stuck run, for a person to retry or cancel.

use std::time::Duration;

use serde_json::Value;

use super::Catalog;
use crate::engine::{Engine, pins, progress};
use crate::model::{Attention, Code, Reason, Refusal, Result, RunId, RunStatus, Start, Who, text};
use crate::store::team::{Delivery, Emitter};
use crate::store::{Event, Part, RunRecord, Tx, new_id};
use crate::workflow::{Scope, Workflow};

/// The waits between tries, in seconds. After the last try a delivery is stuck.
const BACKOFF: [u64; 4] = [1, 2, 4, 8];

impl Engine {
    /// Tries the delivery that has been due longest. False if none is due.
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
        self.store
            .write(|tx| match (tx.run_with_key(&key(&delivery))?, started) {
                // Another server gave up on it meanwhile.
                (Some(run), _) if is_stuck(&run) => Ok(()),
                (Some(run), _) => tx.finish_delivery(&delivery, &run.id),
                (None, Ok(run)) => tx.finish_delivery(&delivery, &run),
                (None, Err(refusal)) => match BACKOFF.get(delivery.tries as usize) {
                    Some(wait) => {
                        tx.postpone_delivery(&delivery, tx.now.plus(Duration::from_secs(*wait)))
                    }
                    None => self.give_up_delivery(tx, &catalog, &delivery, &refusal),
                },
            })?;
        Ok(true)
    }

    /// Tries a stuck delivery again. If it works, the stuck run itself starts.
    pub(in crate::engine) fn redeliver(&self, mut run: RunRecord, retried: Event) -> Result<RunId> {
        let (id, gone) = (run.id.clone(), || {
            Refusal::not_offered("this run is no longer stuck")
        });
        let delivery = self
            .store
            .read(|tx| tx.stuck_delivery(&id))?
            .ok_or_else(gone)?;
        let catalog = self.catalog()?;
        let file = catalog.file(&delivery.workflow)?;
        let workflow = self.load(&file, &run.authors)?;
        let (params, _copier) = self.prepare(&mut run, &workflow, params(&catalog, &delivery)?)?;
        self.moving(&id, |tx| {
            let stuck = Some(tx.run(&id)?).filter(is_stuck).ok_or_else(gone)?;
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

    fn give_up_delivery(
        &self,
        tx: &Tx,
        catalog: &Catalog,
        delivery: &Delivery,
        why: &Refusal,
    ) -> Result<()> {
        let (id, who) = (RunId(new_id()?), starter(delivery));
        if !tx.park_delivery(delivery, &id)? {
            return Ok(());
        }
        // Only the latest slot counts, or a broken schedule would fill Attention overnight.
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

/// Makes the start safe to repeat, after a crash or from a second server.
fn key(delivery: &Delivery) -> String {
    format!("delivery:{}", delivery.seq)
}

/// Whoever emitted an event is its run's author, or an event would be a way around `exclude_author`.
fn starter(delivery: &Delivery) -> Who {
    delivery.by.clone().map_or_else(
        Who::clock,
        |Emitter {
             name,
             actor,
             assistant,
             os_user,
             verified,
         }| Who {
            assistant,
            os_user,
            verified,
            ..Who::new(name, actor)
        },
    )
}

/// From the trigger as it is written now, so that a correction helps; if it is gone, as it was when it matched.
fn params(catalog: &Catalog, delivery: &Delivery) -> Result<Option<Value>> {
    let current = catalog.triggers().find(|(id, ..)| *id == delivery.trigger);
    let params = match current.map_or(&delivery.params, |(.., declared)| &declared.params) {
        Value::Null => delivery.values["event"]["data"].clone(),
        templates => Scope {
            values: delivery.values.clone(),
            literal: false,
        }
        .value(templates)
        .map_err(|why| {
            Refusal::new(
                Code::InvalidParams,
                format!("the trigger's params: {why}"),
                "Correct the trigger, then retry.",
            )
        })?,
    };
    Ok(Some(params).filter(|params| !params.is_null()))
}
