//! Instants and durations, and the ways people write them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo, Timestamp, ZonedDateTime, tz::TimeZone};
use serde::{Deserialize, Serialize};

/// An instant, to the millisecond. In JSON it is RFC 3339 in UTC.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[serde(from = "Timestamp", into = "Timestamp")]
#[schemars(with = "String", !from, !into)]
pub struct Time(pub i64);

impl Time {
    pub fn now() -> Self {
        Timestamp::now().into()
    }

    pub fn plus(self, duration: Duration) -> Self {
        let millis = i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
        Self(
            self.0
                .saturating_add(millis)
                .min(Timestamp::MAX.as_millisecond()),
        )
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(u64::try_from(self.0 - earlier.0).unwrap_or(0))
    }

    /// The wall-clock time in `zone`, with the date unless it is the same day as `now`.
    pub fn clock(self, now: Self, zone: &TimeZone) -> String {
        let [at, now] =
            [self, now].map(|time| Timestamp::from(time).to_zoned_datetime(zone.clone()));
        let format = match () {
            () if at.date() == now.date() => "%H:%M",
            () if at.year() == now.year() => "%-d %b %H:%M",
            () => "%-d %b %Y %H:%M",
        };
        at.strftime(format).to_string()
    }

    /// "in 12m" or "3h ago".
    pub fn relative(self, now: Self) -> String {
        match now.since(self).as_secs() {
            _ if self > now => format!("in {}", brief(self.since(now))),
            // Minutes at the finest, so that an idle screen is not rewritten every second.
            0..60 => "just now".into(),
            60..120 => "1m ago".into(),
            _ => format!("{} ago", brief(now.since(self))),
        }
    }
}

impl From<Timestamp> for Time {
    fn from(stamp: Timestamp) -> Self {
        Self(stamp.as_millisecond())
    }
}

impl From<Time> for Timestamp {
    fn from(time: Time) -> Self {
        Self::from_millisecond(time.0).unwrap_or(Self::MAX)
    }
}

impl std::fmt::Display for Time {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Timestamp::from(*self).fmt(f)
    }
}

impl std::str::FromStr for Time {
    type Err = String;

    /// A time with no zone is refused: it would mean another instant on another machine.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let upper = text.to_uppercase();
        let zulu = upper
            .replace(" UTC", "Z")
            .replace(" GMT", "Z")
            .replace(" +", "+")
            .replace(" -", "-");
        let stamp = zulu.parse::<Timestamp>();
        let stamp = stamp.or_else(|_| text.parse::<ZonedDateTime>().map(|zoned| zoned.timestamp()));
        let stamp =
            stamp.or_else(|_| jiff::fmt::rfc2822::parse(text).map(|zoned| zoned.timestamp()));
        stamp.map(Self::from).map_err(|_| {
            let cause = match text.parse::<jiff::civil::DateTime>() {
                Ok(_) => "names no time zone",
                Err(_) => "is not a year-first date with a time and zone",
            };
            format!("`{text}` {cause}; write it like 2027-01-31T17:00Z or 2027-01-31T17:00[Europe/Paris]")
        })
    }
}

/// Reads `90s`, `1h30m`, `2 Days`, `1.5h`, `PT4H` and the like.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let wrong = |cause: &str| format!("`{text}` {cause}; write it like 30s, 15m, 4h or 2d");
    let span: Span =
        text.trim()
            .to_lowercase()
            .parse()
            .map_err(|_| match text.trim().parse::<f64>() {
                Ok(_) => wrong("is a duration with no unit"),
                Err(_) => wrong("is not a duration"),
            })?;
    let signed = span.to_duration(SpanRelativeTo::days_are_24_hours());
    let signed =
        signed.map_err(|_| wrong("is a duration in months or years, which vary in length"))?;
    Duration::try_from(signed).map_err(|_| wrong("is a negative duration"))
}

/// Rounded down: "45s", "12m", "3h 59m", "20h", "2d".
pub fn brief(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ 0..120 => format!("{seconds}s"),
        seconds @ 120..3_600 => format!("{}m", seconds / 60),
        seconds @ 3_600..36_000 if seconds % 3_600 >= 60 => {
            format!("{}h {}m", seconds / 3_600, seconds / 60 % 60)
        }
        seconds @ 3_600..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// Every unit: "1h 30m".
pub fn exact(duration: Duration) -> String {
    format!(
        "{:#}",
        jiff::SignedDuration::try_from(duration).unwrap_or(jiff::SignedDuration::MAX)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_spell_them() {
        for text in [
            "90m",
            "1h30m",
            "1h 30m",
            "1.5h",
            "90 Minutes",
            "1H30M",
            "PT1H30M",
            " 5400s ",
        ] {
            assert_eq!(
                parse_duration(text),
                Ok(Duration::from_secs(5_400)),
                "{text}"
            );
        }
        assert_eq!(parse_duration("1 week"), parse_duration("7d"));
        for (text, cause) in [
            ("30", "no unit"),
            ("soon", "not a duration"),
            ("-1h", "negative"),
            ("1 month", "vary"),
        ] {
            assert!(parse_duration(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn times_read_as_people_spell_them_unless_ambiguous() {
        let clean: Time = "2027-01-31T17:00:00Z".parse().unwrap();
        for text in [
            "2027-01-31 17:00 UTC",
            "2027-01-31t17:00z",
            "2027-01-31 18:00:00 +01:00",
            "2027-01-31 12:00:00 -0500",
            "Sun, 31 Jan 2027 17:00:00 GMT",
        ] {
            assert_eq!(text.parse(), Ok(clean), "{text}");
        }
        assert!(
            "2027-01-31 17:00"
                .parse::<Time>()
                .unwrap_err()
                .contains("no time zone")
        );
        assert!(
            "01/02/2027"
                .parse::<Time>()
                .unwrap_err()
                .contains("year-first")
        );
    }
}
