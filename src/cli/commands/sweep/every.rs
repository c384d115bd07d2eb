//! `--every`: sweeps until it is told to stop, and logs briefly.

use std::ffi::OsString;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::prepared::Run;
use super::report_lost;
use super::round::{PreparedSite, Swept, reports, sweep_all};
use super::summary::Summary;
use super::targets::whose;
use crate::cli::exit::Status;
use crate::cli::interrupt::Interrupt;
use crate::cli::logs::{self, Throttle};
use crate::cli::output;
use crate::domain::error::Error;
use crate::domain::finding::FindingKind;
use crate::domain::text::{Bytes, Escaped, prefixes};
use crate::domain::time::Age;
use crate::job::report::Report;

pub async fn run(
    run: &Run,
    mut sites: Vec<PreparedSite<'_>>,
    period: Duration,
    typed: &[OsString],
) -> Result<Status, Error> {
    if let Some(PreparedSite { target, sweep: Err(error) }) =
        sites.first().filter(|_| sites.iter().all(|site| site.sweep.is_err()))
    {
        return Err(Error::Failed(format!("no site can be swept; {}{error}", whose(target.name.as_ref()))));
    }
    logs::date_each_line();
    let (interrupt, args) = (Interrupt::listen()?, &run.args);
    let (mut throttle, mut is_first, mut has_deleted) = (Throttle::default(), true, false);
    while !interrupt.has_come() {
        let started = Instant::now();
        let mut errors = Vec::new();
        match sweep_all(run, &mut sites).await {
            Ok(all) => {
                for Swept { target, result } in &all {
                    let whose = whose(target.name.as_ref());
                    match result {
                        Ok((_, report)) => log(&whose, report, period, &mut throttle, started),
                        Err(error) => errors.push(format!("{whose}{error}")),
                    }
                }
                has_deleted |= reports(&all).any(Report::has_deleted);
                if args.json
                    && let Err(error) = output::print_all(|out| Summary::new(&all, args, typed).write(args, out))
                {
                    return report_lost(&error, has_deleted);
                }
            }
            // Later on it may be a certificate that is being replaced.
            Err(error @ Error::Usage(_)) if is_first => return Err(error),
            Err(error) => errors.push(error.to_string()),
        }
        for error in errors.iter().filter(|error| !interrupt.has_come() && throttle.admits(error, "", started)) {
            tracing::error!("{error}");
        }
        is_first = false;
        tokio::select! {
            () = sleep_until(started + period) => {}
            () = interrupt.wait() => {}
        }
    }
    Ok(Status::Done)
}

fn log(whose: &str, report: &Report, period: Duration, throttle: &mut Throttle, now: Instant) {
    let mut is_news = |topic: &str| throttle.admits(&format!("{whose}{topic}"), "", now);
    if is_news("round") || report.totals.freed.prefixes > 0 && !report.is_dry_run {
        tracing::info!(
            "{whose}{} {} in {}; keeping {}; sweeping every {}",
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
        tracing::warn!("{whose}ended queries have left files, which are never deleted, such as {}", Escaped(file));
    }
    if let Some(asleep) = report.findings.of(FindingKind::Asleep).next().filter(|_| is_news("asleep")) {
        tracing::info!("{whose}{}", asleep.cause);
    }
    for warning in report.warnings.iter().filter(|warning| is_news(warning)) {
        tracing::warn!("{whose}{warning}");
    }
    for (_, error) in report.failed_steps().filter(|(step, _)| is_news(step)) {
        tracing::error!("{whose}{error}");
    }
}
