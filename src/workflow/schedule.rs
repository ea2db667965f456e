//! A cron schedule. Each time at which it fires is called a slot.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::model::{Time, text};

const DAY_FIELD: usize = 2;
const WEEKDAY_FIELD: usize = 4;

#[derive(Clone, Debug)]
pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
    #[cfg(feature = "temporal-sdk")]
    pattern: String,
}

impl Schedule {
    /// The fields of `pattern` must be separated by single spaces.
    pub fn new(pattern: &str, zone: TimeZone) -> Result<Self, String> {
        let invalid = |why: &str| {
            let pattern = text::truncate(pattern, 80);
            format!("`{pattern}` {why}; cron takes five fields: minute, hour, day, month, weekday")
        };
        let fields = pattern.split(' ').count();
        if fields != 5 && !pattern.starts_with('@') {
            return Err(invalid(&format!("has {}", text::count(fields, "field"))));
        }
        // As in Vixie cron, a day must match both fields if either starts with a star, and may
        // otherwise match just one.
        let starts_with_star = |field| {
            let field = pattern.split(' ').nth(field);
            field.is_some_and(|field| field.starts_with('*'))
        };
        let parser = CronParser::builder()
            .dom_and_dow(starts_with_star(DAY_FIELD) || starts_with_star(WEEKDAY_FIELD))
            // Makes `30 1,13 * * *` fire only once on the night when 01:30 comes twice.
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .build();
        let cron = parser.parse(pattern).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.trim_end_matches('.');
            invalid(&format!("is not a schedule ({cause})"))
        })?;
        let schedule = Self {
            cron,
            zone,
            #[cfg(feature = "temporal-sdk")]
            pattern: pattern.into(),
        };
        if schedule.next_slot(Time(0)).is_none() {
            return Err(invalid("names a date that never comes"));
        }
        Ok(schedule)
    }

    /// The first slot after `now`.
    pub fn next_slot(&self, now: Time) -> Option<Time> {
        let now = self.local_time(now);
        let slot = self.cron.find_next_occurrence(&now, false).ok()?;
        Some(slot.timestamp().into())
    }

    /// The slot to fire: the latest one up to `now`, if it is later than `handled_until`.
    /// Earlier slots that were missed are not made up for.
    pub fn due_slot(&self, handled_until: Time, now: Time) -> Option<Time> {
        let now = self.local_time(now);
        let latest = self.cron.find_previous_occurrence(&now, true).ok()?;
        let slot = Time::from(latest.timestamp());
        (slot > handled_until).then_some(slot)
    }

    /// `time` in the schedule's zone, rounded down to a whole second.
    fn local_time(&self, time: Time) -> ZonedDateTime {
        let whole_second = Time(time.0 - time.0.rem_euclid(1_000));
        Timestamp::from(whole_second).to_zoned_datetime(self.zone.clone())
    }
}

/// What it takes to give a schedule to Temporal.
#[cfg(feature = "temporal-sdk")]
impl Schedule {
    pub fn pattern(&self) -> &str {
        &self.pattern
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// Those at which it fires, on a day when it does.
    pub fn hours_and_minutes<Set: FromIterator<i32>>(&self) -> (Set, Set) {
        let pattern = &self.cron.pattern;
        let hours = (0..24).filter(|hour| pattern.hour_match(*hour).unwrap_or_default());
        let minutes = (0..60).filter(|minute| pattern.minute_match(*minute).unwrap_or_default());
        (
            hours.map(u32::cast_signed).collect(),
            minutes.map(u32::cast_signed).collect(),
        )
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

    /// The slots that a server fires if it checks every 20.5 seconds for `hours`.
    /// Each must be the slot that `next_slot` announced.
    fn fired(schedule: &Schedule, from: &str, hours: i64) -> Vec<Time> {
        let mut handled_until = at(from);
        let mut slots = Vec::new();
        for now in (handled_until.0..handled_until.0 + hours * 3_600_000)
            .step_by(20_500)
            .map(Time)
        {
            if let Some(slot) = schedule.due_slot(handled_until, now) {
                assert_eq!(schedule.next_slot(handled_until), Some(slot));
                assert!(
                    slot <= now && now.since(slot).as_secs() <= 21,
                    "{slot} fired at {now}"
                );
                slots.push(slot);
                handled_until = slot;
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
            .due_slot(at("2027-01-04T09:00Z"), at("2027-02-07T12:00Z"))
            .unwrap();
        assert_eq!(slot, at("2027-02-05T09:00Z"));
        assert_eq!(weekdays.due_slot(slot, at("2027-02-07T12:00Z")), None);
    }

    #[test]
    fn day_and_weekday_must_both_match_only_if_one_starts_with_a_star() {
        // 1 January 2027 is a Friday.
        for (pattern, next) in [
            ("0 9 */2 * mon", "2027-01-11T09:00Z"),
            ("0 9 10 * */3", "2027-01-10T09:00Z"),
            ("0 9 15 * mon", "2027-01-04T09:00Z"),
            ("0 9 * * mon", "2027-01-04T09:00Z"),
            ("0 9 15 * *", "2027-01-15T09:00Z"),
        ] {
            let slot = schedule(pattern, "UTC").next_slot(at("2027-01-01T00:00Z"));
            assert_eq!(slot, Some(at(next)), "{pattern}");
        }
    }

    #[test]
    fn a_clock_that_is_set_back_fires_nothing_twice() {
        assert_eq!(
            schedule("* * * * *", "UTC").due_slot(at("2027-01-04T09:00Z"), at("2027-01-04T08:30Z")),
            None
        );
    }
}
