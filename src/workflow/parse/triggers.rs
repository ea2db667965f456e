//! Reads a workflow's `triggers`.

use std::collections::HashMap;

use jiff::tz::TimeZone;
use serde_json::Value;

use super::field::Field;
use super::reader::Reader;
use crate::workflow::schedule::Schedule;
use crate::workflow::trigger::{DeclaredTrigger, EventType, TriggerKind, normalize_event_name};

pub fn read(reader: &mut Reader, field: &Field) -> Vec<DeclaredTrigger> {
    let mut triggers = Vec::new();
    let mut label_counts = HashMap::new();
    for item in field.items() {
        let Some(mut trigger) = read_trigger(reader, &item) else {
            continue;
        };
        // The store knows a trigger by its label, so a repeated label is numbered.
        let count = label_counts.entry(trigger.label.clone()).or_insert(0);
        *count += 1;
        if *count > 1 {
            trigger.label += &format!(" ({count})");
        }
        triggers.push(trigger);
    }
    triggers
}

fn read_trigger(reader: &mut Reader, trigger: &Field) -> Option<DeclaredTrigger> {
    let event = trigger.get("event");
    if event.has_value() {
        reader.check_keys(trigger, &["event", "params"]);
    } else {
        reader.check_keys(trigger, &["cron", "event", "timezone", "params"]);
    }
    let params = reader.value_with_templates(&trigger.get("params"));
    if event.has_value() {
        read_event(reader, &event, params)
    } else if trigger.get("cron").has_value() {
        read_cron(reader, trigger, params)
    } else {
        let message =
            "a trigger needs `cron: \"0 9 * * 1-5\"` or `event: {source: NAME, type: NAME}`";
        reader.error_at_value(trigger, message);
        None
    }
}

fn read_event(reader: &mut Reader, event: &Field, params: Value) -> Option<DeclaredTrigger> {
    if !event.get("source").has_value() || !event.get("type").has_value() {
        let message = "`event` needs both a source and a type, as in {source: github, type: push}";
        reader.error_at_value(event, message);
        return None;
    }
    reader.check_keys(event, &["source", "type"]);
    let mut read_name =
        |key| reader.parse_with(&event.get(key), |name| normalize_event_name(key, name));
    // Read both before giving up, so that both are checked.
    let source = read_name("source");
    let kind = read_name("type");
    let event_type = EventType {
        source: source?,
        kind: kind?,
    };
    Some(DeclaredTrigger {
        label: format!("event {} {}", event_type.source, event_type.kind),
        kind: TriggerKind::Event(event_type),
        params,
    })
}

fn read_cron(reader: &mut Reader, trigger: &Field, params: Value) -> Option<DeclaredTrigger> {
    let zone = reader.parse_with(&trigger.get("timezone"), parse_zone);
    let zone = zone.unwrap_or(TimeZone::UTC);
    reader.parse_with(&trigger.get("cron"), |pattern| {
        let pattern = pattern.split_whitespace().collect::<Vec<_>>().join(" ");
        let label = format!("cron {pattern} {}", zone.iana_name().unwrap_or("UTC"));
        let schedule = Schedule::new(&pattern, zone)?;
        Ok(DeclaredTrigger {
            label,
            kind: TriggerKind::Cron(Box::new(schedule)),
            params,
        })
    })
}

fn parse_zone(name: &str) -> Result<TimeZone, String> {
    TimeZone::get(name.trim()).map_err(|_| {
        format!(
            "`{name}` is not in this machine's time zone database; use a name like Europe/Paris"
        )
    })
}
