//! Emits an event: queues one delivery for each trigger that matches it, unless it is a duplicate.

use serde_json::json;

use crate::engine::Engine;
use crate::model::{Code, Emit, Emitted, Refusal, Result, Time, Who, limits, permissions, text};
use crate::store::team::{Delivery, Emitter};
use crate::workflow::{EventType, TriggerKind, normalize_event_name};

const MAX_KEY_BYTES: usize = 1 << 10;

impl Engine {
    pub fn emit(&self, who: &Who, event: Emit) -> Result<Emitted> {
        let event_type = check_event(&event)?;
        permissions::authors_of_new_run(who, &event.authors)?;
        let catalog = self.catalog()?;
        // So that a copy made after this knows where the event was queued.
        self.place()?;
        let mut emitted = Emitted {
            warnings: catalog.unreadable_files().map(|(_, fault)| fault).collect(),
            ..Emitted::default()
        };
        self.store.write(|tx| {
            // With no key of its own, a request that is sent twice still counts as one event.
            if let Some(key) = event.key.as_ref().or(who.request.as_ref())
                && !tx.claim_event_key(&event_type.source, key)?
            {
                emitted.duplicate = true;
                return Ok(emitted);
            }
            let mut delivery = event_delivery(who, &event_type, event, tx.now);
            for trigger in catalog.triggers() {
                if let TriggerKind::Event(wanted) = &trigger.declared.kind
                    && *wanted == event_type
                {
                    if let Some(disabled) = tx.disabled(trigger.workflow)? {
                        emitted.warnings.push(format!(
                            "{} was {}",
                            trigger.workflow,
                            disabled.describe()
                        ));
                        continue;
                    }
                    delivery.trigger = trigger.id;
                    delivery.workflow = trigger.workflow.into();
                    delivery.params.clone_from(&trigger.declared.params);
                    tx.queue_delivery(&delivery)?;
                    emitted.workflows.push(trigger.workflow.into());
                }
            }
            Ok(emitted)
        })
    }
}

/// Checks every part of the event, and returns what triggers match it by.
fn check_event(event: &Emit) -> Result<EventType> {
    let invalid =
        |why: String| Refusal::new(Code::InvalidParams, why, "Correct it and emit it again.");
    let source = normalize_event_name("source", &event.source).map_err(invalid)?;
    let kind = normalize_event_name("type", &event.kind).map_err(invalid)?;
    limits::check_value("the event's data", &event.data)?;
    match event.key.as_deref() {
        // Most likely an unset shell variable. It would make every later event a duplicate.
        Some("") => Err(invalid("the event's key is empty".into())),
        Some(key) if key.len() > MAX_KEY_BYTES => {
            Err(limits::too_large("the event's key", "1 KiB"))
        }
        _ => Ok(EventType { source, kind }),
    }
}

/// The parts of a delivery that are the same for every trigger that the event matches.
fn event_delivery(who: &Who, event_type: &EventType, event: Emit, now: Time) -> Delivery {
    let EventType { source, kind } = event_type;
    let cause = match &event.key {
        Some(key) => format!("event {source} {kind} ({})", text::truncate(key, 60)),
        None => format!("event {source} {kind}"),
    };
    let mut values =
        json!({"event": {"source": source, "type": kind, "key": event.key, "at": now}});
    // Moved in afterwards, because `json!` would copy it.
    values["event"]["data"] = event.data;
    Delivery {
        cause,
        values,
        by: Some(Emitter::from(who)),
        authors: event.authors,
        ..Delivery::default()
    }
}
