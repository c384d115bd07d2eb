//! `--every`: sweeps until it is told to stop, and logs briefly.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::deliver::report_lost;
use super::prepared::Sweep;
use super::record::PlanRecord;
use crate::cli::exit::Status;
use crate::cli::{logs, output};
use crate::domain::error::Error;
use crate::domain::text::{Bytes, Escaped, count};
use crate::domain::time::{Age, HOUR};
use crate::job::report::Report;

/// When each kind of trouble was last logged. One that lasts is repeated once an hour, and not in every round.
#[derive(Default)]
struct Logged(BTreeMap<String, Instant>);

impl Logged {
    fn is_news(&mut self, kind: &str, now: Instant) -> bool {
        self.0.retain(|_, logged| now.duration_since(*logged) < HOUR);
        !self.0.contains_key(kind) && self.0.insert(kind.into(), now).is_none()
    }
}

pub async fn run(sweep: &Sweep, period: Duration) -> Result<Status, Error> {
    logs::date_each_line();
    let (mut logged, mut is_first, mut has_deleted) = (Logged::default(), true, false);
    while !sweep.interrupt.has_come() {
        let started = Instant::now();
        match sweep.once().await {
            Ok(report) => {
                log(&report, period, &mut logged, started);
                has_deleted |= report.has_deleted();
                if sweep.args.json
                    && let Err(error) =
                        output::print_all(|out| output::json_line(out, &PlanRecord::new(&report, sweep)))
                {
                    return report_lost(&error, has_deleted);
                }
            }
            Err(_) if sweep.interrupt.has_come() => {}
            // Later on it may be a certificate that is being replaced.
            Err(error @ Error::Usage(_)) if is_first => return Err(error),
            Err(error) if logged.is_news(&error.to_string(), started) => tracing::error!("{error}"),
            Err(_) => {}
        }
        is_first = false;
        tokio::select! {
            () = sleep_until(started + period) => {}
            () = sweep.interrupt.wait() => {}
        }
    }
    Ok(Status::Done)
}

fn log(report: &Report, period: Duration, logged: &mut Logged, now: Instant) {
    let emptied = report.totals.freed.prefixes;
    if logged.is_news("round", now) || emptied > 0 && !report.is_dry_run {
        tracing::info!(
            "{} {} in {}, {}; keeping {}; sweeping every {}",
            if report.is_dry_run { "dry run: would free" } else { "freed" },
            Bytes(report.totals.freed.size.bytes),
            count(emptied, "prefix", "prefixes"),
            count(report.totals.freed.size.objects, "object", "objects"),
            count(report.items().filter(|item| !item.prefix.deletes()).count() as u64, "prefix", "prefixes"),
            Age(period)
        );
    }
    if let Some(file) = report.items().find_map(|item| item.prefix.leftovers.first())
        && logged.is_news("leftovers", now)
    {
        tracing::warn!("ended queries have left files, which are never deleted, such as {}", Escaped(file));
    }
    for warning in report.warnings.iter().filter(|warning| logged.is_news(warning, now)) {
        tracing::warn!("{warning}");
    }
    for (_, error) in report.errors.iter().filter(|(kind, _)| logged.is_news(kind, now)) {
        tracing::error!("{error}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lasting_trouble_is_logged_once_an_hour_and_new_trouble_at_once() {
        let (mut logged, start) = (Logged::default(), Instant::now());
        let calls = [("a", start), ("a", start + HOUR / 2), ("b", start + HOUR / 2), ("a", start + HOUR)];
        assert_eq!(calls.map(|(kind, now)| logged.is_news(kind, now)), [true, false, true, true]);
    }
}
