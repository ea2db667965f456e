//! Keeps one Temporal schedule for each cron trigger of the project, and starts the runs of its slots.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::messages::{Order, Scheduled};
use super::site::Site;
use crate::engine::triggers::catalog::{Catalog, CatalogTrigger};
use crate::engine::triggers::deliver::expand_params;
use crate::model::{Code, Refusal, Result, RunId, Start, Time, Trigger, Who};
use crate::outside::hash::short_digest;
use crate::outside::json::Lenient;
use crate::outside::temporal::own::START_TYPE;
use crate::outside::temporal::{Call, Rpc, payload};
use crate::store::{ID_LENGTH, new_id};
use crate::workflow::{Schedule, TriggerKind};

const MEMO_KEY: &str = "holdpoint_trigger";

struct Listed {
    id: String,
    declared: Scheduled,
    /// When Temporal last fired it.
    last: Option<Time>,
}

impl Site {
    pub async fn triggers(&self) -> Result<Vec<Trigger>> {
        let mut triggers = Vec::new();
        for Listed { declared, last, .. } in self.schedules().await? {
            let schedule = schedule_of(&declared);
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

    /// Temporal fires at every slot, and perhaps at other times. The trigger's own rules pick those
    /// that start a run, and pass over one that a later slot has overtaken.
    pub(super) async fn fire(&self, declared: &Scheduled, workflow_id: &str) -> Result<()> {
        let Scheduled {
            workflow, label, ..
        } = declared;
        let lacks = |what| Refusal::new(Code::NotFound, format!("this worker lacks {what}"), "");
        let schedule = schedule_of(declared)
            .ok_or_else(|| lacks(format!("the time zone {}", declared.zone)))?;
        // Temporal ends the id with the time that it fired for.
        let time = workflow_id.get(
            workflow_id
                .len()
                .saturating_sub("2027-01-31T09:00:00Z".len())..,
        );
        let is_latest = |slot: &Time| {
            schedule.due_slot(slot.minus(Duration::from_secs(1)), Time::now().max(*slot))
                == Some(*slot)
        };
        let Some(slot) = time.and_then(|time| time.parse().ok()).filter(is_latest) else {
            return Ok(());
        };
        let id = RunId(short_digest(
            json!([self.queue, workflow, label, slot]),
            ID_LENGTH,
        ));
        if self.find_run(&id).await?.is_some() {
            return Ok(());
        }
        let catalog = self.project.catalog()?;
        let file = catalog.file(workflow)?;
        let trigger = catalog
            .triggers()
            .find(|trigger| trigger.workflow == workflow && trigger.declared.label == *label);
        let trigger =
            trigger.ok_or_else(|| lacks(format!("the trigger `{label}` of {workflow}")))?;
        let start = Start {
            file,
            dir: self.project.store.project().into(),
            params: expand_params(&trigger.declared.params, &json!({"slot": slot}))?,
            trigger: Some(format!("{label} ({slot})")),
            ..Start::default()
        };
        let mut new = self.project.new_run(&Who::clock(), start)?;
        new.run.id = id;
        self.begin(&self.first_head(&Who::clock(), new, &Value::Null).await?)
            .await
            .map(drop)
    }

    /// Those of this task queue.
    async fn schedules(&self) -> Result<Vec<Listed>> {
        let (mut listed, mut token) = (Vec::new(), String::new());
        loop {
            let call = Call::new(Rpc::ListSchedules, json!({"nextPageToken": token}));
            let page: Value = self.temporal.api.read(call).await?;
            for entry in page["schedules"].items() {
                let memo = payload::decode(&entry["memo"]["fields"][MEMO_KEY]);
                let declared = memo.and_then(|memo| serde_json::from_value::<Scheduled>(memo).ok());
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

    /// Makes the schedules that are missing, and may delete those that are no longer declared. Returns
    /// a line about each.
    pub(super) async fn match_schedules(
        &self,
        catalog: &Catalog,
        may_delete: bool,
    ) -> Result<Vec<String>> {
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
        if may_delete && catalog.unreadable_files().next().is_none() {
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
        let declared = Scheduled {
            queue: self.queue.clone(),
            workflow: trigger.workflow.into(),
            label: trigger.declared.label.clone(),
            cron: schedule.pattern().into(),
            zone: schedule.zone().iana_name().unwrap_or("UTC").into(),
        };
        let order = Order::Slot(declared.clone());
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

fn schedule_of(declared: &Scheduled) -> Option<Schedule> {
    Schedule::new(
        &declared.cron,
        jiff::tz::TimeZone::get(&declared.zone).ok()?,
    )
    .ok()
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
    let end = now.plus(Duration::from_hours(28 * 366 * 24));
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
