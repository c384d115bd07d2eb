//! `scratch-reaper sweep`: sweeps each site in turn, and reports on them. Without `--sites` there is one.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};

use jiff::Timestamp;
use serde::Serialize;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

pub use self::args::Args;
use self::command::change_control;
use self::only::SavedPlans;
use self::prepared::{Run, Sweep};
use self::record::PlanRecord;
use self::targets::SiteToSweep;
use crate::cli::exit::Status;
use crate::cli::interrupt::Interrupt;
use crate::cli::output;
use crate::cli::output::document::Medium;
use crate::cli::output::page::PageFile;
use crate::domain::error::Error;
use crate::domain::row::Size;
use crate::domain::text::{Bytes, count};
use crate::job::one_shot::check_limit;
use crate::job::report::Report;
use crate::site::Mode;
use crate::site::name::SiteName;

mod args;
mod command;
mod every;
mod hint;
mod only;
mod plan;
mod prepared;
mod record;
mod storage;
mod targets;
mod watcher;

/// What became of one site.
struct Swept<'a> {
    target: SiteToSweep,
    result: Result<(Sweep<'a>, Report), Error>,
}

/// What became of all.
#[derive(Serialize)]
struct Summary<'a> {
    dry_run: bool,
    complete: bool,
    freed_bytes: u64,
    freed_objects: u64,
    still_billed_bytes: u64,
    errors: Vec<String>,
    warnings: Vec<String>,
    sites: Vec<SiteRecord<'a>>,
}

#[derive(Serialize)]
struct SiteRecord<'a> {
    name: Option<&'a SiteName>,
    /// Why it could not be swept.
    error: Option<String>,
    #[serde(flatten)]
    record: Option<PlanRecord<'a>>,
    /// What carries its plan out.
    #[serde(skip)]
    command: String,
}

/// `typed` is the whole command line.
pub async fn run(args: Args, typed: &[OsString]) -> Result<Status, Error> {
    let started = Timestamp::now();
    let page_file = args.html.as_deref().map(PageFile::check).transpose()?;
    let targets = SiteToSweep::all(&args)?;
    args.check()?;
    let plans = args.only.as_deref().map(|path| SavedPlans::read(path, args.sites.is_some(), started)).transpose()?;
    let run = Run { args, started, plans };
    let args = &run.args;
    if let (Some(period), [target]) = (args.every, &targets[..]) {
        return every::run(&run.prepare(limited(target, args.max_delete_bytes)).await?, period).await;
    }

    check_run_limit(&run, &targets).await?;
    let all = sweep_all(&run, targets).await?;
    let summary = Summary::new(&all, args, typed);
    for warning in &summary.warnings {
        tracing::warn!("{warning}");
    }
    let mut errors = summary.errors.clone();
    if let (Some(file), [SiteRecord { record: Some(record), command, .. }]) = (page_file, &summary.sites[..])
        && let Err(error) = file.write(&plan::document(record, command, change_control(args), Medium::Page))
    {
        errors.push(error.to_string());
    }
    let printed = output::print_all(|out| summary.write(args, out));
    let status = output::conclude(&errors);
    let has_deleted = reports(&all).any(Report::has_deleted);
    match printed {
        // A reader that has gone, as `head` does, has lost nothing unless something was deleted.
        Err(error) if has_deleted || error.kind() != ErrorKind::BrokenPipe => report_lost(&error, has_deleted),
        _ if reports(&all).next().is_none() => Err(Error::Failed("no site could be swept: see above".into())),
        _ => Ok(status),
    }
}

/// Status 1 says that nothing was deleted, so it is not for a sweep that fails after a delete.
fn report_lost(error: &io::Error, has_deleted: bool) -> Result<Status, Error> {
    let error = output::cannot_print(error);
    if !has_deleted {
        return Err(error);
    }
    tracing::error!("{error}; scratch was deleted, and the report of it is lost");
    Ok(Status::Incomplete)
}

/// Refuses the run before its first delete, if more than `--max-delete-bytes` is due in all the sites that delete.
///
/// That takes a dry run of each. Its verdicts are not carried out, since by a site's turn they would be as old as all
/// the other sites' scans and deletes.
async fn check_run_limit(run: &Run, targets: &[SiteToSweep]) -> Result<(), Error> {
    let deleting: Vec<&SiteToSweep> = targets.iter().filter(|one| one.description.mode == Some(Mode::Delete)).collect();
    if run.args.max_delete_bytes.is_none() || deleting.len() < 2 {
        return Ok(());
    }
    let mut due = 0_u64;
    for mut target in deleting.into_iter().cloned() {
        target.description.mode = Some(Mode::DryRun);
        // The site's own turn shows its warnings and errors.
        if let Ok((_, report)) = run.sweep(target).with_subscriber(NoSubscriber::new()).await {
            due = due.saturating_add(report.due_bytes());
        }
    }
    check_limit(run.args.max_delete_bytes, due, false)?;
    Ok(())
}

/// With the smaller of its own limit and what is `left` of the run's.
fn limited(target: &SiteToSweep, left: Option<u64>) -> SiteToSweep {
    let mut target = target.clone();
    target.description.max_delete_bytes = left.into_iter().chain(target.description.max_delete_bytes).min();
    target
}

/// A site of a file that fails holds up no other.
async fn sweep_all(run: &Run, targets: Vec<SiteToSweep>) -> Result<Vec<Swept<'_>>, Error> {
    let (mut all, mut left) = (Vec::new(), run.args.max_delete_bytes);
    for target in targets {
        let result = if !all.is_empty() && Interrupt::listen()?.has_come() {
            Err(Error::Failed("stopped before its turn".into()))
        } else {
            run.sweep(limited(&target, left)).await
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

fn reports<'a>(all: impl IntoIterator<Item = &'a Swept<'a>>) -> impl Iterator<Item = &'a Report> {
    all.into_iter().flat_map(|swept| &swept.result).map(|(_, report)| report)
}

impl<'a> Summary<'a> {
    fn new(all: &'a [Swept], args: &Args, typed: &[OsString]) -> Self {
        let (mut errors, mut sites) = (Vec::new(), Vec::new());
        for Swept { target, result } in all {
            let mut site = SiteRecord { name: target.name.as_ref(), error: None, record: None, command: String::new() };
            let problems = match result {
                Ok((sweep, report)) => {
                    site.record = Some(PlanRecord::new(report, sweep));
                    site.command = command::to_delete(typed, args, target, &sweep.site.scope.root);
                    report.problems()
                }
                Err(error) => {
                    site.error = Some(error.to_string());
                    vec![error.to_string()]
                }
            };
            let whose = site.name.map(|name| format!("site {name}: ")).unwrap_or_default();
            errors.extend(problems.iter().map(|line| format!("{whose}{line}")));
            sites.push(site);
        }
        // With --delete, what a site's dry run would free does not count.
        let counted = || reports(all).filter(|report| report.is_dry_run != args.delete).map(|report| &report.totals);
        let freed: Size = counted().map(|totals| totals.freed.size).sum();
        let mut warnings = Vec::new();
        // In place of the refusal. The report of a single site has that warning already.
        if !args.delete && all.len() > 1 {
            let due = reports(all.iter().filter(|swept| swept.target.may_delete)).map(Report::due_bytes);
            warnings.extend(check_limit(args.max_delete_bytes, due.fold(0, u64::saturating_add), true).ok().flatten());
        }
        Self {
            dry_run: !args.delete,
            complete: errors.is_empty(),
            freed_bytes: freed.bytes,
            freed_objects: freed.objects,
            still_billed_bytes: counted().map(|totals| totals.still_billed).fold(0, u64::saturating_add),
            errors,
            warnings,
            sites,
        }
    }

    /// Without a sites file, only the one site's part.
    fn write(&self, args: &Args, out: &mut dyn Write) -> io::Result<()> {
        match &self.sites[..] {
            [only @ SiteRecord { name: None, .. }] if args.json => return output::json_line(out, &only.record),
            [only @ SiteRecord { name: None, .. }] => return only.text(args, out),
            _ if args.json => return output::json_line(out, self),
            _ => {}
        }
        for site in &self.sites {
            writeln!(out, "SITE {}\n", site.name.map_or("", SiteName::as_str))?;
            site.text(args, out)?;
            writeln!(out)?;
        }
        let verb = if self.dry_run { "would free" } else { "freed" };
        writeln!(out, "{}: {verb} {}.", count(self.sites.len() as u64, "site", "sites"), Bytes(self.freed_bytes))
    }
}

impl SiteRecord<'_> {
    fn text(&self, args: &Args, out: &mut dyn Write) -> io::Result<()> {
        match &self.record {
            Some(record) => plan::document(record, &self.command, change_control(args), Medium::Terminal).text(out),
            None => writeln!(out, "Not swept: {}", self.error.as_deref().unwrap_or_default()),
        }
    }
}
