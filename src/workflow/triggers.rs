//! Reads a workflow's `triggers`, and works out a schedule's slots.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde_json::Value;

use super::reader::{Field, Reader};
use super::yaml;
use crate::model::{Problem, Time, text};

#[derive(Clone, Debug)]
pub struct Declared {
    /// "cron 0 9 * * 1-5 Europe/Paris" or "event github push". No two in a workflow are the same.
    pub label: String,
    pub on: On,
    /// Templates for the run's params; null if none were given.
    pub params: Value,
}

#[derive(Clone, Debug)]
pub enum On {
    Cron(Box<Schedule>),
    Event { source: String, kind: String },
}

#[derive(Clone, Debug)]
pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

/// As much of a file as it takes to find a workflow and match its triggers. A fault in its steps then
/// fails a delivery, where someone will see it, and does not lose the event.
#[derive(Debug)]
pub struct Heading {
    pub name: Option<String>,
    pub triggers: Result<Vec<Declared>, Problem>,
}

/// `None` for YAML that is something other than a workflow.
pub fn heading(text: &str) -> Option<Heading> {
    let marks = ["steps", "triggers"];
    let (value, places) = match yaml::parse(text) {
        Ok(parsed) => parsed,
        Err(problem) => {
            let mut keys = text
                .trim_start_matches('\u{feff}')
                .lines()
                .filter_map(|line| line.split_once(':'));
            return keys
                .any(|(key, _)| marks.contains(&key))
                .then_some(Heading {
                    name: None,
                    triggers: Err(problem),
                });
        }
    };
    marks.iter().find_map(|key| value.get(key))?;
    let (root, mut reader) = (
        Field {
            at: String::new(),
            value: &value,
        },
        Reader::new(places),
    );
    let (name, triggers) = (
        reader.text(&root.get("name")),
        read(&mut reader, &root.get("triggers")),
    );
    Some(Heading {
        name,
        triggers: reader.problems.into_iter().next().map_or(Ok(triggers), Err),
    })
}

pub(super) fn read(reader: &mut Reader, field: &Field) -> Vec<Declared> {
    let mut uses = std::collections::HashMap::new();
    let declared = field.items().into_iter().filter_map(|item| {
        let (cron, event) = (item.get("cron"), item.get("event"));
        reader.keys(
            &item,
            if event.given() {
                &["event", "params"]
            } else {
                &["cron", "event", "timezone", "params"]
            },
        );
        let params = reader.templates(&item.get("params"));
        let (label, on) = if event.given() {
            read_event(reader, &event)?
        } else if cron.given() {
            read_cron(reader, &cron, &item.get("timezone"))?
        } else {
            reader.fault(
                &item,
                "a trigger needs `cron: \"0 9 * * 1-5\"` or `event: {source: NAME, type: NAME}`",
            );
            return None;
        };
        let nth = *uses
            .entry(label.clone())
            .and_modify(|n| *n += 1)
            .or_insert(1);
        Some(Declared {
            label: if nth == 1 {
                label
            } else {
                format!("{label} ({nth})")
            },
            on,
            params,
        })
    });
    declared.collect()
}

fn read_event(reader: &mut Reader, event: &Field) -> Option<(String, On)> {
    if !event.get("source").given() || !event.get("type").given() {
        reader.fault(
            event,
            "`event` needs both a source and a type, as in {source: github, type: push}",
        );
        return None;
    }
    reader.keys(event, &["source", "type"]);
    let [source, kind] =
        ["source", "type"].map(|key| reader.parsed(&event.get(key), |text| event_word(key, text)));
    let (source, kind) = source.zip(kind)?;
    Some((format!("event {source} {kind}"), On::Event { source, kind }))
}

/// An event's source or type, in the form in which they are compared.
pub fn event_word(what: &str, text: &str) -> Result<String, String> {
    let word = text.trim();
    if word.is_empty()
        || word.len() > 200
        || word.contains(|c: char| c.is_whitespace() || c == '*' || text::is_unsafe(c))
    {
        return Err(format!(
            "an event's {what} must be one word of at most 200 bytes, with no wildcard"
        ));
    }
    Ok(word.to_lowercase())
}

fn read_cron(reader: &mut Reader, cron: &Field, timezone: &Field) -> Option<(String, On)> {
    let zone = reader.parsed(timezone, |name| {
        TimeZone::get(name.trim()).map_err(|_| {
            format!(
                "`{name}` is not in this machine's time zone database; use a name like Europe/Paris"
            )
        })
    });
    let zone = zone.unwrap_or(TimeZone::UTC);
    reader.parsed(cron, |pattern| {
        let pattern = pattern.split_whitespace().collect::<Vec<_>>().join(" ");
        let label = format!("cron {pattern} {}", zone.iana_name().unwrap_or("UTC"));
        Ok((label, On::Cron(Box::new(Schedule::new(&pattern, zone)?))))
    })
}

impl Schedule {
    fn new(pattern: &str, zone: TimeZone) -> Result<Self, String> {
        let wrong = |why: &str| {
            format!(
                "`{}` {why}; cron takes five fields: minute, hour, day, month, weekday",
                text::cut(pattern, 80)
            )
        };
        let fields = pattern.split(' ').count();
        if fields != 5 && !pattern.starts_with('@') {
            return Err(wrong(&format!("has {}", text::count(fields, "field"))));
        }
        // With this rule `30 1,13 * * *` also runs once on the night when 01:30 comes twice.
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard);
        let cron = parser
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .build()
            .parse(pattern);
        let cron = cron.map_err(|error| {
            wrong(&format!(
                "is not a schedule ({})",
                error.to_string().trim_end_matches('.')
            ))
        })?;
        let schedule = Self { cron, zone };
        schedule
            .next(Time(0))
            .map(|_| schedule)
            .ok_or_else(|| wrong("names a date that never comes"))
    }

    /// The first slot after `now`.
    pub fn next(&self, now: Time) -> Option<Time> {
        self.cron
            .find_next_occurrence(&self.local(now), false)
            .ok()
            .map(|slot| slot.timestamp().into())
    }

    /// The slot to fire: the latest one after `settled` and up to `now`.
    pub fn due(&self, settled: Time, now: Time) -> Option<Time> {
        let latest = self
            .cron
            .find_previous_occurrence(&self.local(now), true)
            .ok()?;
        Some(Time::from(latest.timestamp())).filter(|slot| *slot > settled)
    }

    fn local(&self, time: Time) -> ZonedDateTime {
        Timestamp::from(Time(time.0 - time.0.rem_euclid(1_000)))
            .to_zoned_datetime(self.zone.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(pattern: &str, zone: &str) -> Schedule {
        Schedule::new(pattern, TimeZone::get(zone).unwrap()).unwrap()
    }

    fn at(text: &str) -> Time {
        text.parse().unwrap()
    }

    /// What a server fires if it looks every 20.5 seconds for `hours`. Each must be the slot that it announced.
    fn fired(schedule: &Schedule, from: &str, hours: i64) -> Vec<Time> {
        let (mut settled, mut slots) = (at(from), Vec::new());
        for now in (settled.0..settled.0 + hours * 3_600_000)
            .step_by(20_500)
            .map(Time)
        {
            if let Some(slot) = schedule.due(settled, now) {
                assert_eq!(schedule.next(settled), Some(slot));
                assert!(
                    slot <= now && now.since(slot).as_secs() <= 21,
                    "{slot} fired at {now}"
                );
                slots.push(slot);
                settled = slot;
            }
        }
        slots
    }

    #[test]
    fn a_time_that_is_skipped_in_spring_fires_once_when_the_gap_ends() {
        let slots = fired(
            &schedule("30 2 * * *", "Europe/Paris"),
            "2027-03-27T00:00Z",
            72,
        );
        assert_eq!(
            slots,
            [
                "2027-03-27T02:30+01:00",
                "2027-03-28T03:00+02:00",
                "2027-03-29T02:30+02:00"
            ]
            .map(at)
        );
    }

    #[test]
    fn a_time_that_comes_twice_in_autumn_fires_once() {
        let slots = fired(
            &schedule("30 1,13 * * *", "America/New_York"),
            "2027-11-07T00:00Z",
            24,
        );
        assert_eq!(
            slots,
            ["2027-11-07T01:30-04:00", "2027-11-07T13:30-05:00"].map(at)
        );
    }

    #[test]
    fn an_interval_keeps_its_pace_through_both_changes() {
        for from in ["2027-03-27T22:10Z", "2027-10-30T22:10Z"] {
            let slots = fired(&schedule("*/30 * * * *", "Europe/Paris"), from, 6);
            assert_eq!(slots.len(), 12);
            assert!(
                slots
                    .windows(2)
                    .all(|pair| pair[1].since(pair[0]).as_secs() == 1_800),
                "{slots:?}"
            );
        }
    }

    #[test]
    fn after_downtime_only_the_latest_slot_is_due() {
        let weekdays = schedule("0 9 * * mon-fri", "UTC");
        let slot = weekdays
            .due(at("2027-01-04T09:00Z"), at("2027-02-07T12:00Z"))
            .unwrap();
        assert_eq!(slot, at("2027-02-05T09:00Z"));
        assert_eq!(weekdays.due(slot, at("2027-02-07T12:00Z")), None);
    }

    #[test]
    fn a_clock_that_is_set_back_fires_nothing_twice() {
        assert_eq!(
            schedule("* * * * *", "UTC").due(at("2027-01-04T09:00Z"), at("2027-01-04T08:30Z")),
            None
        );
    }
}
