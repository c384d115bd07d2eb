//! `--max-delete-bytes` beside `--sites`: one limit for all the sites together.

use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::args::Args;
use super::prepared::Sweep;
use crate::domain::error::Error;
use crate::job::one_shot::check_limit;
use crate::job::report::Report;

/// What is left of it.
pub struct RunLimit(Option<u64>);

impl RunLimit {
    /// Refuses the run before its first delete, if more is due in all the `sites` that delete. That takes a dry run of each.
    pub async fn check<'a>(most: Option<u64>, sites: impl Iterator<Item = &'a Args>) -> Result<Self, Error> {
        let deleting: Vec<&Args> = sites.filter(|site| site.delete).collect();
        if most.is_none() || deleting.len() < 2 {
            return Ok(Self(most));
        }
        let mut due = 0_u64;
        for site in deleting {
            let look = async { Sweep::prepare(Args { delete: false, ..site.clone() }).await?.once().await };
            // The site's own turn shows its warnings and errors.
            if let Ok(report) = Box::pin(look).with_subscriber(NoSubscriber::new()).await {
                due = due.saturating_add(report.due_bytes());
            }
        }
        check_limit(most, due, false).map_err(|halt| Error::Failed(halt.to_string()))?;
        Ok(Self(most))
    }

    /// The site's flags, with the smaller of its own limit and what is left of the run's.
    pub fn apply(&self, site: Args) -> Args {
        Args { max_delete_bytes: self.0.into_iter().chain(site.max_delete_bytes).min(), ..site }
    }

    pub fn spend(&mut self, report: &Report) {
        if let Some(left) = self.0.as_mut().filter(|_| !report.is_dry_run) {
            *left = left.saturating_sub(report.totals.freed.size.bytes).saturating_sub(report.totals.still_billed);
        }
    }
}

/// The warning that a dry run of these sites gets in place of the refusal.
pub fn warning<'a>(most: Option<u64>, reports: impl Iterator<Item = &'a Report>) -> Option<String> {
    check_limit(most, reports.map(Report::due_bytes).fold(0, u64::saturating_add), true).ok()?
}
