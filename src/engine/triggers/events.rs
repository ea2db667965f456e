//! Publishes an event: drops a duplicate, or else queues one delivery for each trigger that matches now.

use serde_json::json;

use crate::engine::Engine;
use crate::model::{Code, Emit, Emitted, Refusal, Result, Who, limits, text};
use crate::store::team::{Delivery, Emitter};
use crate::workflow::triggers::{On, event_word};

const KEY_BYTES: usize = 1 << 10;

impl Engine {
    pub fn emit(&self, who: &Who, event: Emit) -> Result<Emitted> {
        let invalid =
            |why: String| Refusal::new(Code::InvalidParams, why, "Correct it and emit it again.");
        let source = event_word("source", &event.source).map_err(invalid)?;
        let kind = event_word("type", &event.kind).map_err(invalid)?;
        limits::check_value("the event's data", &event.data)?;
        match event.key.as_deref() {
            // Most likely an unset variable, which would make every later event a duplicate.
            Some("") => return Err(invalid("the event's key is empty".into())),
            Some(key) if key.len() > KEY_BYTES => {
                return Err(limits::too_large("the event's key", "1 KiB"));
            }
            _ => {}
        }
        let catalog = self.catalog()?;
        let mut emitted = Emitted {
            warnings: catalog.faults().map(|(_, fault)| fault).collect(),
            ..Emitted::default()
        };
        let which = event
            .key
            .as_deref()
            .map(|key| format!(" ({})", text::cut(key, 60)))
            .unwrap_or_default();
        let Who {
            name,
            actor,
            assistant,
            os_user,
            verified,
            request,
        } = who.clone();
        self.store.write(|tx| {
            if let Some(key) = event.key.as_ref().or(request.as_ref()) {
                emitted.duplicate = !tx.claim_event_key(&source, key)?;
            }
            if emitted.duplicate {
                return Ok(emitted);
            }
            let mut delivery = Delivery {
                cause: format!("event {source} {kind}{which}"),
                values: json!({"event": {"source": source, "type": kind, "key": event.key, "at": tx.now}}),
                by: Some(Emitter { name, actor, assistant, os_user, verified }),
                ..Delivery::default()
            };
            delivery.values["event"]["data"] = event.data;
            for (id, workflow, declared) in catalog.triggers() {
                if matches!(&declared.on, On::Event { source: from, kind: of } if (from, of) == (&source, &kind)) {
                    (delivery.trigger, delivery.workflow) = (id, workflow.into());
                    delivery.params.clone_from(&declared.params);
                    tx.queue_delivery(&delivery)?;
                    emitted.workflows.push(workflow.into());
                }
            }
            Ok(emitted)
        })
    }
}
