//! One sweep of each site, side by side and under the run's limit.

use indicatif::ProgressBar;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::admission::Admission;
use super::prepared::{Run, Sweep};
use super::targets::SiteToSweep;
use crate::cli::interrupt::Interrupt;
use crate::cli::progress;
use crate::domain::error::Error;
use crate::job::one_shot::check_limit;
use crate::job::report::Report;
use crate::parallel::{self, AT_ONCE};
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

pub async fn sweep_all<'s, 'a: 's>(run: &Run, sites: &'s mut [PreparedSite<'a>]) -> Result<Vec<Swept<'s>>, Error> {
    check_run_limit(run, sites).await?;
    let (round, admission, interrupt, is_alone) =
        (run.round(), Admission::new(), Interrupt::listen()?, sites.len() == 1);
    let bar =
        if is_alone || run.args.every.is_some() { ProgressBar::hidden() } else { progress::of_sites(sites.len()) };
    let once_admitted = async |sweep: &'s mut Sweep<'a>| {
        let wait = async {
            let keys = if is_alone || sweep.site.is_dry_run() { Some(0) } else { sweep.few_keys().await };
            admission.wait(keys, sweep.site.options.max_delete_rate).await
        };
        let _permit = tokio::select! { permit = wait => permit, () = interrupt.wait() => None };
        if !is_alone && interrupt.has_come() {
            return Err(Error::Failed("stopped before its turn".into()));
        }
        sweep.limit(run.args.max_delete_bytes.map(|_| round.limits.bytes_left()));
        sweep.once(&round).await.map(|report| (&*sweep, report))
    };
    let one = async |PreparedSite { target, sweep }: &'s mut PreparedSite<'a>| {
        let result = match sweep {
            Ok(sweep) => once_admitted(sweep).await,
            Err(error) => Err(error.clone()),
        };
        bar.inc(1);
        Swept { target, result }
    };
    let all = parallel::all(AT_ONCE, sites.iter_mut().map(one)).await;
    match &all[..] {
        [Swept { target, result: Err(error) }] if target.name.is_none() => Err(error.clone()),
        _ => Ok(all),
    }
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
    let round = run.round();
    let dry_run = async |mut target: SiteToSweep| {
        target.description.mode = Some(Mode::DryRun);
        run.prepare(target).await?.once(&round).await.map(|report| report.due_bytes())
    };
    // The site's own turn shows its warnings and errors.
    let due =
        parallel::all(AT_ONCE, deleting.into_iter().cloned().map(dry_run)).with_subscriber(NoSubscriber::new()).await;
    let due = due.into_iter().flatten().fold(0, u64::saturating_add);
    check_limit(run.args.max_delete_bytes, due, false)?;
    Ok(())
}

pub fn reports<'a, 's: 'a>(all: impl IntoIterator<Item = &'a Swept<'s>>) -> impl Iterator<Item = &'a Report> {
    all.into_iter().flat_map(|swept| &swept.result).map(|(_, report)| report)
}
