//! `--every`: sweeps until it is told to stop, and logs briefly.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::prepared::Sweep;
use super::record::PlanRecord;
use super::report_lost;
use crate::cli::exit::Status;
use crate::cli::logs::{self, Throttle};
use crate::cli::output;
use crate::domain::error::Error;
use crate::domain::text::{Bytes, Escaped, prefixes};
use crate::domain::time::Age;
use crate::job::report::Report;

pub async fn run(sweep: &Sweep<'_>, period: Duration) -> Result<Status, Error> {
    logs::date_each_line();
    let (mut throttle, mut is_first, mut has_deleted) = (Throttle::default(), true, false);
    while !sweep.interrupt.has_come() {
        let started = Instant::now();
        match sweep.once().await {
            Ok(report) => {
                log(&report, period, &mut throttle, started);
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
            Err(error) if throttle.admits(&error.to_string(), "", started) => tracing::error!("{error}"),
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

fn log(report: &Report, period: Duration, throttle: &mut Throttle, now: Instant) {
    let mut is_news = |topic: &str| throttle.admits(topic, "", now);
    if is_news("round") || report.totals.freed.prefixes > 0 && !report.is_dry_run {
        tracing::info!(
            "{} {} in {}; keeping {}; sweeping every {}",
            if report.is_dry_run { "dry run: would free" } else { "freed" },
            Bytes(report.totals.freed.size.bytes),
            report.totals.freed.extent(),
            prefixes(report.items().filter(|item| !item.prefix.deletes()).count() as u64),
            Age(period)
        );
    }
    if let Some(file) = report.items().find_map(|item| item.prefix.leftovers.first())
        && is_news("leftovers")
    {
        tracing::warn!("ended queries have left files, which are never deleted, such as {}", Escaped(file));
    }
    for warning in report.warnings.iter().filter(|warning| is_news(warning)) {
        tracing::warn!("{warning}");
    }
    for (_, error) in report.failed_steps().filter(|(step, _)| is_news(step)) {
        tracing::error!("{error}");
    }
}
