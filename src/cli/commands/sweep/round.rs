//! One sweep of each site, under the run's limit.

use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::prepared::{Run, Sweep};
use super::targets::SiteToSweep;
use crate::cli::interrupt::Interrupt;
use crate::domain::error::Error;
use crate::job::one_shot::check_limit;
use crate::job::report::Report;
use crate::site::Mode;

pub struct PreparedSite<'a> {
    pub target: SiteToSweep,
    pub sweep: Result<Sweep<'a>, Error>,
}

/// What became of one site.
pub struct Swept<'a> {
    pub target: &'a SiteToSweep,
    pub result: Result<(&'a Sweep<'a>, Report), Error>,
}

impl<'a> PreparedSite<'a> {
    /// A site of a file that fails holds up no other.
    pub async fn all(run: &'a Run, targets: Vec<SiteToSweep>) -> Result<Vec<Self>, Error> {
        let mut all = Vec::new();
        for target in targets {
            match run.prepare(target.clone()).await {
                Err(error) if target.name.is_none() => return Err(error),
                sweep => all.push(Self { target, sweep }),
            }
        }
        Ok(all)
    }
}

pub async fn sweep_all<'s>(run: &Run, sites: &'s mut [PreparedSite<'_>]) -> Result<Vec<Swept<'s>>, Error> {
    check_run_limit(run, sites).await?;
    let (mut all, mut left) = (Vec::new(), run.args.max_delete_bytes);
    for PreparedSite { target, sweep } in sites {
        let result = match sweep {
            Err(error) => Err(error.clone()),
            Ok(_) if !all.is_empty() && Interrupt::listen()?.has_come() => {
                Err(Error::Failed("stopped before its turn".into()))
            }
            Ok(sweep) => {
                sweep.limit(left);
                sweep.once().await.map(|report| (&*sweep, report))
            }
        };
        match &result {
            Err(error) if target.name.is_none() => return Err(error.clone()),
            Ok((_, Report { totals, is_dry_run: false, .. })) => {
                left =
                    left.map(|left| left.saturating_sub(totals.freed.size.bytes).saturating_sub(totals.still_billed));
            }
            _ => {}
        }
        all.push(Swept { target, result });
    }
    Ok(all)
}

/// Refuses the run before its first delete, if more than `--max-delete-bytes` is due in all the sites that delete.
///
/// That takes a dry run of each. Its verdicts are not carried out, since by a site's turn they would be as old as all
/// the other sites' scans and deletes.
async fn check_run_limit(run: &Run, sites: &[PreparedSite<'_>]) -> Result<(), Error> {
    let targets = sites.iter().map(|site| &site.target);
    let deleting: Vec<&SiteToSweep> = targets.filter(|one| one.description.mode == Some(Mode::Delete)).collect();
    if run.args.max_delete_bytes.is_none() || deleting.len() < 2 {
        return Ok(());
    }
    let mut due = 0_u64;
    for mut target in deleting.into_iter().cloned() {
        target.description.mode = Some(Mode::DryRun);
        // The site's own turn shows its warnings and errors.
        let dry_run = async { run.prepare(target).await?.once().await };
        if let Ok(report) = dry_run.with_subscriber(NoSubscriber::new()).await {
            due = due.saturating_add(report.due_bytes());
        }
    }
    check_limit(run.args.max_delete_bytes, due, false)?;
    Ok(())
}

pub fn reports<'a, 's: 'a>(all: impl IntoIterator<Item = &'a Swept<'s>>) -> impl Iterator<Item = &'a Report> {
    all.into_iter().flat_map(|swept| &swept.result).map(|(_, report)| report)
}
