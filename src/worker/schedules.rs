//! Keeps one Temporal schedule for each cron trigger of the project.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::messages::Order;
use super::site::Site;
use crate::engine::triggers::catalog::{Catalog, CatalogTrigger};
use crate::model::{Result, Time, Trigger};
use crate::outside::hash::short_digest;
use crate::outside::json::Lenient;
use crate::outside::temporal::own::START_TYPE;
use crate::outside::temporal::{Call, Rpc, payload};
use crate::store::new_id;
use crate::workflow::{Schedule, TriggerKind};

const MEMO_KEY: &str = "holdpoint_trigger";

/// What a schedule's memo says of its trigger, for a console that has no project.
#[derive(Serialize, Deserialize)]
struct Declared {
    queue: String,
    workflow: String,
    label: String,
    cron: String,
    zone: String,
}

struct Listed {
    id: String,
    declared: Declared,
    /// When Temporal last fired it.
    last: Option<Time>,
}

impl Site {
    pub async fn triggers(&self) -> Result<Vec<Trigger>> {
        let mut triggers = Vec::new();
        for Listed { declared, last, .. } in self.schedules().await? {
            let zone = jiff::tz::TimeZone::get(&declared.zone).ok();
            let schedule = zone.and_then(|zone| Schedule::new(&declared.cron, zone).ok());
            triggers.push(Trigger {
                next: schedule
                    .as_ref()
                    .and_then(|schedule| schedule.next_slot(Time::now())),
                last,
                last_run: None,
                workflow: declared.workflow,
                on: declared.label,
            });
        }
        triggers.sort_by(|a, b| (&a.workflow, &a.on).cmp(&(&b.workflow, &b.on)));
        Ok(triggers)
    }

    /// Those of this task queue.
    async fn schedules(&self) -> Result<Vec<Listed>> {
        let (mut listed, mut token) = (Vec::new(), String::new());
        loop {
            let call = Call::new(Rpc::ListSchedules, json!({"nextPageToken": token}));
            let page: Value = self.temporal.api.read(call).await?;
            for entry in page["schedules"].items() {
                let memo = payload::decode(&entry["memo"]["fields"][MEMO_KEY]);
                let declared = memo.and_then(|memo| serde_json::from_value::<Declared>(memo).ok());
                if let Some(declared) = declared.filter(|declared| declared.queue == self.queue) {
                    let fired = entry["info"]["recentActions"].items().iter();
                    let last = fired
                        .filter_map(|action| action["scheduleTime"].time())
                        .max();
                    listed.push(Listed {
                        id: entry["scheduleId"].text().into(),
                        declared,
                        last,
                    });
                }
            }
            token = page["nextPageToken"].text().into();
            if token.is_empty() {
                return Ok(listed);
            }
        }
    }

    /// The ids of the schedules that the project asks for.
    pub(super) fn wanted_schedules(&self, catalog: &Catalog) -> BTreeSet<String> {
        crons(catalog)
            .map(|(trigger, _)| self.schedule_id(&trigger))
            .collect()
    }

    /// Makes the schedules that are missing, and deletes those that are no longer declared. Returns
    /// a line about each.
    pub(super) async fn match_schedules(&self, catalog: &Catalog) -> Result<Vec<String>> {
        let (existing, wanted) = (self.schedules().await?, self.wanted_schedules(catalog));
        let mut done = Vec::new();
        for (trigger, schedule) in crons(catalog) {
            let id = self.schedule_id(&trigger);
            if !existing.iter().any(|listed| listed.id == id)
                && self
                    .change_schedule(Rpc::CreateSchedule, self.creation(&id, &trigger, schedule)?)
                    .await?
            {
                done.push(format!(
                    "Scheduled {}: {}",
                    trigger.workflow, trigger.declared.label
                ));
            }
        }
        // A trigger in a file that cannot be read just now may still be declared.
        if catalog.unreadable_files().next().is_none() {
            for Listed { id, declared, .. } in existing
                .into_iter()
                .filter(|listed| !wanted.contains(&listed.id))
            {
                if self
                    .change_schedule(Rpc::DeleteSchedule, json!({"scheduleId": id}))
                    .await?
                {
                    done.push(format!(
                        "Unscheduled {}: {}",
                        declared.workflow, declared.label
                    ));
                }
            }
        }
        Ok(done)
    }

    /// Returns false if another worker has done it already.
    async fn change_schedule(&self, rpc: Rpc, message: Value) -> Result<bool> {
        let reply = self.temporal.api.call(&Call::new(rpc, message)).await?;
        match reply.status.as_u16() {
            200 => Ok(true),
            404 | 409 => Ok(false),
            _ => Err(self.temporal.api.refusal(&reply)),
        }
    }

    /// The label holds the pattern and the zone, so a schedule never has to be changed.
    fn schedule_id(&self, trigger: &CatalogTrigger) -> String {
        let name: String = trigger
            .workflow
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || *c == '-')
            .take(40)
            .collect();
        format!(
            "holdpoint-{name}-{}",
            short_digest(json!([self.queue, trigger.id]), 12)
        )
    }

    fn creation(&self, id: &str, trigger: &CatalogTrigger, schedule: &Schedule) -> Result<Value> {
        let declared = Declared {
            queue: self.queue.clone(),
            workflow: trigger.workflow.into(),
            label: trigger.declared.label.clone(),
            cron: schedule.pattern().into(),
            zone: schedule.zone().iana_name().unwrap_or("UTC").into(),
        };
        let order = Order::Slot {
            workflow: declared.workflow.clone(),
            label: declared.label.clone(),
        };
        Ok(json!({
            "scheduleId": id,
            "requestId": new_id()?,
            "memo": {"fields": {MEMO_KEY: payload::encode(&json!(declared))}},
            "schedule": {
                "spec": {"structuredCalendar": calendars(schedule, Time::now()), "timezoneName": declared.zone},
                // A slot that still cannot start its run gives way to the next.
                "policies": {"overlapPolicy": "SCHEDULE_OVERLAP_POLICY_ALLOW_ALL"},
                "action": {"startWorkflow": {
                    "workflowId": id,
                    "workflowType": {"name": START_TYPE},
                    "taskQueue": {"name": self.queue},
                    "input": payload::encode_all(&[json!(order)]),
                }},
            },
        }))
    }
}

fn crons(catalog: &Catalog) -> impl Iterator<Item = (CatalogTrigger<'_>, &Schedule)> {
    catalog
        .triggers()
        .filter_map(|trigger| match &trigger.declared.kind {
            TriggerKind::Cron(schedule) => Some((trigger, &**schedule)),
            TriggerKind::Event(_) => None,
        })
}

/// Calendars that match every slot. Temporal reads cron otherwise than we do, so they are made from
/// the slots themselves, and may match other times too. `Site::fire` passes over those.
fn calendars(schedule: &Schedule, now: Time) -> Vec<Value> {
    // Dates fall on the same weekdays again after this long.
    let end = now.plus(std::time::Duration::from_hours(28 * 366 * 24));
    let zone = schedule.zone();
    let local = |time: Time| Timestamp::from(time).to_zoned_datetime(zone.clone());
    let [mut months, mut days, mut weekdays] = [const { BTreeSet::new() }; 3];
    let mut day_end = now;
    while let Some(slot) = schedule.next_slot(day_end).filter(|slot| *slot < end) {
        let date = local(slot);
        months.insert(date.month().into());
        days.insert(date.day().into());
        weekdays.insert(date.weekday().to_sunday_zero_offset().into());
        day_end = Time(slot.end_of_day(zone).0 - 1_000).max(slot);
    }
    let (hours, minutes) = schedule.hours_and_minutes();
    let mut calendars = vec![calendar([months, days, weekdays, hours, minutes])];
    // A time that daylight saving skips fires when the gap ends, which Temporal does not do by itself.
    let changes = zone
        .following(now.into())
        .map(|change| Time::from(change.timestamp()));
    for change in changes.take_while(|change| *change < end) {
        if schedule.next_slot(Time(change.0 - 1_000)) == Some(change) {
            let at = local(change);
            let fields = [
                at.month(),
                at.day(),
                at.weekday().to_sunday_zero_offset(),
                at.hour(),
                at.minute(),
            ];
            let exact = calendar(fields.map(|field| BTreeSet::from([field.into()])));
            if !calendars.contains(&exact) {
                calendars.push(exact);
            }
        }
    }
    calendars
}

fn calendar(fields: [BTreeSet<i32>; 5]) -> Value {
    let [month, day, weekday, hour, minute] = fields
        .map(|values| Value::from_iter(values.into_iter().map(|start| json!({"start": start}))));
    json!({"month": month, "dayOfMonth": day, "dayOfWeek": weekday, "hour": hour, "minute": minute, "second": [{"start": 0}]})
}
