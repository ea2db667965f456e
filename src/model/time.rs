//! Instants and durations, and the ways people write them.

use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, ZonedDateTime, tz::TimeZone};
use serde::{Deserialize, Serialize};

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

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

    /// Stops at the latest time that can be written, instead of overflowing.
    pub fn plus(self, duration: Duration) -> Self {
        let millis = i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
        let sum = self.0.saturating_add(millis);
        Self(sum.min(Timestamp::MAX.as_millisecond()))
    }

    pub fn minus(self, duration: Duration) -> Self {
        let millis = i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
        Self(self.0.saturating_sub(millis))
    }

    /// The next midnight in `zone`.
    pub fn end_of_day(self, zone: &TimeZone) -> Self {
        let now = Timestamp::from(self).to_zoned_datetime(zone.clone());
        let midnight = now.tomorrow().and_then(|tomorrow| tomorrow.start_of_day());
        midnight.map_or(self, |midnight| midnight.timestamp().into())
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(u64::try_from(self.0 - earlier.0).unwrap_or(0))
    }

    /// The wall-clock time in `zone`, with the date unless it is the same day as `now`.
    pub fn clock(self, now: Self, zone: &TimeZone) -> String {
        let at = Timestamp::from(self).to_zoned_datetime(zone.clone());
        let now = Timestamp::from(now).to_zoned_datetime(zone.clone());
        let format = if at.date() == now.date() {
            "%H:%M"
        } else if at.year() == now.year() {
            "%-d %b %H:%M"
        } else {
            "%-d %b %Y %H:%M"
        };
        at.strftime(format).to_string()
    }

    /// "in 12m" or "3h ago".
    pub fn relative(self, now: Self) -> String {
        if self > now {
            return format!("in {}", format_short(self.since(now)));
        }
        let age = now.since(self);
        match age.as_secs() {
            // No seconds, so that an idle screen does not have to be redrawn every second.
            0..60 => "just now".into(),
            60..120 => "1m ago".into(),
            _ => format!("{} ago", format_short(age)),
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
        if let Some(timestamp) = parse_timestamp(text) {
            return Ok(timestamp.into());
        }
        let cause = if text.parse::<jiff::civil::DateTime>().is_ok() {
            "names no time zone"
        } else {
            "is not a year-first date with a time and zone"
        };
        Err(format!(
            "`{text}` {cause}; write it like 2027-01-31T17:00Z or 2027-01-31T17:00[Europe/Paris]"
        ))
    }
}

/// Accepts RFC 3339 and near misses of it, a time with a named zone, and RFC 2822.
fn parse_timestamp(text: &str) -> Option<Timestamp> {
    let rfc_3339 = text
        .to_uppercase()
        .replace(" UTC", "Z")
        .replace(" GMT", "Z")
        .replace(" +", "+")
        .replace(" -", "-");
    if let Ok(timestamp) = rfc_3339.parse() {
        return Some(timestamp);
    }
    if let Ok(zoned) = text.parse::<ZonedDateTime>() {
        return Some(zoned.timestamp());
    }
    let zoned = jiff::fmt::rfc2822::parse(text).ok()?;
    Some(zoned.timestamp())
}

/// Reads `90s`, `1h30m`, `2 Days`, `1.5h`, `PT4H` and the like.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let invalid = |cause: &str| format!("`{text}` {cause}; write it like 30s, 15m, 4h or 2d");
    let trimmed = text.trim();
    let Ok(span) = trimmed.to_lowercase().parse::<Span>() else {
        if trimmed.parse::<f64>().is_ok() {
            return Err(invalid("is a duration with no unit"));
        }
        return Err(invalid("is not a duration"));
    };
    let signed = span
        .to_duration(SpanRelativeTo::days_are_24_hours())
        .map_err(|_| invalid("is a duration in months or years, which vary in length"))?;
    Duration::try_from(signed).map_err(|_| invalid("is a negative duration"))
}

/// A duration in a few characters, rounded down: "45s", "12m", "3h 59m", "20h", "2d".
pub fn format_short(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let hours = seconds / HOUR;
    let minutes = seconds % HOUR / MINUTE;
    if seconds < 2 * MINUTE {
        format!("{seconds}s")
    } else if hours == 0 {
        format!("{minutes}m")
    } else if hours < 10 && minutes > 0 {
        format!("{hours}h {minutes}m")
    } else if seconds < 2 * DAY {
        format!("{hours}h")
    } else {
        format!("{}d", seconds / DAY)
    }
}

/// A duration with nothing rounded away: "1h 30m 5s".
pub fn format_exact(duration: Duration) -> String {
    let signed = SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX);
    format!("{signed:#}")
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
