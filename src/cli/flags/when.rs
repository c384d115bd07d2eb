//! Times as people type and paste them. One without a zone is in UTC, as all that the commands print is.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::tz::TimeZone;

use crate::domain::BadInput;
use crate::domain::input::unwrapped;
use crate::domain::text::Escaped;
use crate::domain::time::{DAY, SECOND, after, before, parse_duration};

const NANOSECOND: Duration = Duration::from_nanos(1);

/// All that a time stands for: a date is its whole day, and a second is the whole second.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct When {
    pub first: Timestamp,
    pub last: Timestamp,
}

/// Which way a bare duration points.
#[derive(Clone, Copy, PartialEq)]
enum Tense {
    Past,
    Future,
}

pub fn past(text: &str) -> Result<When, BadInput> {
    read(text, Timestamp::now(), Tense::Past)
}

pub fn future(text: &str) -> Result<When, BadInput> {
    read(text, Timestamp::now(), Tense::Future)
}

fn read(text: &str, now: Timestamp, tense: Tense) -> Result<When, BadInput> {
    let word = unwrapped(text).to_ascii_lowercase();
    let day_of = |time: Timestamp| whole_day(TimeZone::UTC.to_datetime(time).date());
    let found = match word.as_str() {
        "now" => Some(span(now, NANOSECOND)),
        "today" => day_of(now),
        "yesterday" => day_of(before(now, DAY)),
        "tomorrow" => day_of(after(now, DAY)),
        _ => relative(&word, now, tense).map(|time| span(time, NANOSECOND)).or_else(|| absolute(&word)),
    };
    found.ok_or_else(|| {
        BadInput(format!("`{}` is no time: write 2h, today, 2026-01-05 or 2026-01-05T09:00:00Z", Escaped(text)))
    })
}

fn relative(word: &str, now: Timestamp, tense: Tense) -> Option<Timestamp> {
    let (duration, tense) = match (word.strip_suffix("ago"), word.strip_prefix("in ")) {
        (Some(duration), _) => (duration, Tense::Past),
        (_, Some(duration)) => (duration, Tense::Future),
        _ => (word, tense),
    };
    let duration = parse_duration(duration).ok()?;
    Some(if tense == Tense::Past { before(now, duration) } else { after(now, duration) })
}

fn absolute(word: &str) -> Option<When> {
    if word.bytes().all(|byte| byte.is_ascii_digit()) && matches!(word.len(), 10 | 13) {
        let milliseconds = format!("{word:0<13}").parse().ok()?;
        return Timestamp::from_millisecond(milliseconds).ok().map(moment);
    }
    let bare = ["utc", "gmt"].iter().find_map(|zone| word.strip_suffix(zone)).unwrap_or(word).trim_end();
    let bare = bare.replace('/', "-").replace(" +", "+").replace(" -", "-");
    if let Ok(time) = bare.parse::<Timestamp>().or_else(|_| DateTimeParser::new().parse_timestamp(word)) {
        return Some(moment(time));
    }
    // A zone in brackets would be dropped without a word.
    let civil: DateTime = bare.parse().ok().filter(|_| !bare.contains('['))?;
    if bare.contains(['t', ' ']) { TimeZone::UTC.to_timestamp(civil).ok().map(moment) } else { whole_day(civil.date()) }
}

fn moment(time: Timestamp) -> When {
    span(time, if time.subsec_nanosecond() == 0 { SECOND } else { NANOSECOND })
}

fn whole_day(date: Date) -> Option<When> {
    TimeZone::UTC.to_timestamp(date.into()).ok().map(|start| span(start, DAY))
}

fn span(first: Timestamp, length: Duration) -> When {
    When { first, last: after(first, length - NANOSECOND) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_noon(text: &str, tense: Tense) -> Result<[String; 2], BadInput> {
        let When { first, last } = read(text, "2026-01-05T12:00:00Z".parse().unwrap(), tense)?;
        Ok([first, last].map(|time| format!("{time:.0}")))
    }

    #[test]
    fn a_time_is_read_in_any_usual_form() {
        for form in [
            "2026-01-05T09:00:00Z",
            " \"2026-01-05 09:00:00\"\r\n",
            "2026-01-05 09:00 UTC",
            "2026/01/05 09:00",
            "2026-01-05T10:00:00.123+01:00",
            "2026-01-05 04:00:00 -0500",
            "Mon, 05 Jan 2026 09:00:00 GMT",
            "1767603600",
            "1767603600000",
            "3h",
            "2h 60m ago",
        ] {
            assert_eq!(at_noon(form, Tense::Past).unwrap()[0], "2026-01-05T09:00:00Z", "{form}");
        }
        assert_eq!(at_noon("3h", Tense::Future).unwrap()[0], "2026-01-05T15:00:00Z");
    }

    #[test]
    fn a_date_is_its_whole_day() {
        for form in ["2026-01-04", "Yesterday"] {
            assert_eq!(at_noon(form, Tense::Past).unwrap(), ["2026-01-04T00:00:00Z", "2026-01-04T23:59:59Z"]);
        }
    }

    #[test]
    fn what_is_ambiguous_is_refused() {
        for form in ["", "5", "01/05/2026", "2026-02-30", "2026-01-05 09:00 CET", "2026-01-05T09:00[Asia/Tokyo]"] {
            assert!(at_noon(form, Tense::Past).unwrap_err().0.contains("is no time"), "{form}");
        }
    }
}
