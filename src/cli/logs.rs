//! Logs and progress bars, which share standard error.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::MultiProgress;
use jiff::Timestamp;
use tokio::time::Instant;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::domain::text::abridged;
use crate::domain::time::{At, HOUR};

const OURS: &str = env!("CARGO_CRATE_NAME");
const PAUSE: Duration = Duration::from_secs(30);

/// A bar that is added here is drawn only on a terminal, and makes way for each log line.
pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static DATED: AtomicBool = AtomicBool::new(false);

/// `RUST_LOG` sets the level of our own lines only: those of the SDK and the HTTP stack hold headers and bodies.
pub fn start() {
    let wanted = std::env::var("RUST_LOG").ok().and_then(|text| text.parse::<Targets>().ok());
    let level = wanted.and_then(|wanted| {
        wanted.iter().find_map(|(target, level)| (target == OURS).then_some(level)).or(wanted.default_level())
    });
    let lines = tracing_subscriber::fmt::layer().log_internal_errors(false).event_format(Line).with_writer(|| Stderr);
    let ours = Targets::new().with_target(OURS, level.unwrap_or(LevelFilter::INFO));
    let _already_started = tracing_subscriber::registry().with(lines).with(ours).try_init();
}

/// Starts each line with the time, for a command that keeps running.
pub fn date_each_line() {
    DATED.store(true, Ordering::Relaxed);
}

struct Line;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Line {
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut line: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        if DATED.load(Ordering::Relaxed) {
            write!(line, "{} ", At(Timestamp::now()))?;
        }
        line.write_str(match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            Level::INFO => "",
            _ => "debug: ",
        })?;
        let mut message = String::new();
        context.format_fields(Writer::new(&mut message), event)?;
        writeln!(line, "{}", abridged(&message))
    }
}

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Keeps the log of a command that runs for days short: what lasts is repeated once an hour, and not in every round.
#[derive(Default)]
pub struct Throttle {
    /// For each topic, the state that was last logged, and when.
    logged: BTreeMap<String, (String, Instant)>,
}

impl Throttle {
    /// Whether to log that `topic` is in this `state`. A state that flaps is logged at most once in a `PAUSE`.
    pub fn admits(&mut self, topic: &str, state: &str, now: Instant) -> bool {
        self.logged.retain(|_, (_, at)| now < *at + HOUR);
        if let Some((logged, at)) = self.logged.get(topic)
            && (logged == state || now < *at + PAUSE)
        {
            return false;
        }
        self.logged.insert(topic.into(), (state.into(), now));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines_in_two_hours(state: impl Fn(u64) -> u64) -> usize {
        let (mut throttle, start) = (Throttle::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        (0..7200).filter(|&second| throttle.admits("round", &state(second).to_string(), at(second))).count()
    }

    #[test]
    fn what_lasts_is_logged_once_an_hour_and_what_flaps_at_a_limited_rate() {
        assert_eq!(lines_in_two_hours(|_| 0), 2);
        assert_eq!(lines_in_two_hours(|second| second), 240);
        assert_eq!(lines_in_two_hours(|second| u64::from(second < 5)), 3);
    }

    #[test]
    fn a_new_topic_is_logged_at_once() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        assert_eq!(["a", "a", "b"].map(|topic| throttle.admits(topic, "", now)), [true, false, true]);
    }
}
