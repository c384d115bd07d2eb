//! `--sites`: one sweep for each site of a file. A site that fails holds up no other.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use tracing::warn;

use super::deliver::{Ending, deliver};
use super::prepared::Sweep;
use super::record::PlanRecord;
use super::run_limit::{self, RunLimit};
use super::{Args, command, page, text};
use crate::cli::exit::Status;
use crate::cli::interrupt::Interrupt;
use crate::cli::output;
use crate::cli::output::html::PageFile;
use crate::domain::error::Error;
use crate::domain::input::scratch_dirs::ScratchDir;
use crate::domain::prefix::Root;
use crate::domain::row::Size;
use crate::domain::text::{Bytes, count};
use crate::job::report::Report;
use crate::site::file::SitesFile;
use crate::site::fleet::SiteEntry;
use crate::site::name::SiteName;
use crate::site::parameters::{BadSetting, Parameters};

struct Swept<'a> {
    name: &'a SiteName,
    /// The file lets it delete.
    may_delete: bool,
    result: Result<(Sweep, Report), Error>,
}

#[derive(Serialize)]
struct AllSites<'a> {
    dry_run: bool,
    complete: bool,
    freed_bytes: u64,
    freed_objects: u64,
    still_billed_bytes: u64,
    errors: Vec<String>,
    warnings: Vec<String>,
    sites: Vec<OneSite<'a>>,
}

#[derive(Serialize)]
struct OneSite<'a> {
    name: &'a SiteName,
    /// Why it could not be swept.
    error: Option<String>,
    #[serde(flatten)]
    record: Option<PlanRecord<'a>>,
}

pub async fn run(path: &Path, args: &Args, typed: &[OsString]) -> Result<Status, Error> {
    let file = SitesFile::read(path, &Parameters::default())?;
    let chosen = choose(&file, args)?;
    let page_file = args.html.as_deref().map(PageFile::check).transpose()?;
    let (mut sites, interrupt) = (Vec::new(), Interrupt::listen()?);
    let login_hosts = login_hosts(&file, chosen.len(), args);
    for (name, entry) in chosen {
        let mut own = args_of(name, entry, args, typed).map_err(|bad| file.refuse_setting(name, bad))?;
        own.access.only_for.clone_from(&login_hosts);
        let may_delete = entry.parameters.text("mode") == Some("delete");
        if args.delete && !may_delete {
            warn!("site {name} is a dry run in spite of --delete: give it `mode = \"delete\"` in the file");
        }
        sites.push((name, may_delete, Args { delete: args.delete && may_delete, ..own }));
    }
    let mut limit = RunLimit::check(args.max_delete_bytes, sites.iter().map(|(.., own)| own)).await?;
    let mut all = Vec::new();
    for (name, may_delete, own) in sites {
        let result = match interrupt.has_come() {
            true => Err(Error::Failed("stopped before its turn".into())),
            false => Box::pin(sweep(limit.apply(own))).await,
        };
        result.iter().for_each(|(_, report)| limit.spend(report));
        all.push(Swept { name, may_delete, result });
    }
    let reports = || all.iter().flat_map(|swept| &swept.result).map(|(_, report)| report);
    let summary = summary(&all, args);
    summary.warnings.iter().for_each(|line| warn!("{line}"));
    let mut page = Ok(());
    if let (Some(file), Some(Swept { result: Ok((sweep, report)), .. })) = (page_file, all.first()) {
        let command = to_delete(&all[0], args, typed);
        page = file.write(&page::document(&PlanRecord::new(report, sweep), &sweep.args, &command));
    }
    let ending = Ending { has_deleted: reports().any(Report::has_deleted), errors: summary.errors.clone(), page };
    let status = deliver(ending, |out| match args.json {
        true => output::json_line(out, &summary),
        false => write(out, &all, &summary, args, typed),
    })?;
    reports().next().map(|_| status).ok_or_else(|| Error::Failed("no site could be swept: see above".into()))
}

async fn sweep(args: Args) -> Result<(Sweep, Report), Error> {
    let sweep = Sweep::prepare(args).await?;
    let report = sweep.once().await?;
    Ok((sweep, report))
}

fn choose<'f>(file: &'f SitesFile, args: &Args) -> Result<Vec<(&'f SiteName, &'f SiteEntry)>, Error> {
    if let Some(unknown) = args.site.iter().find(|name| !file.entries.contains_key(name)) {
        let names: Vec<&str> = file.entries.keys().map(SiteName::as_str).collect();
        return Err(Error::Usage(format!("the file has no site {unknown}: choose among {}", names.join(", "))));
    }
    let chosen: Vec<_> =
        file.entries.iter().filter(|(name, _)| args.site.is_empty() || args.site.contains(name)).collect();
    let has_word = args.running.is_some() || !args.dead_host.is_empty() || args.cluster_stopped;
    let why = match chosen.len() {
        0 => "the file has no site: add [site.NAME] with its `roots`",
        // Warehouses have the same host names, and one's list says nothing of another's queries.
        2.. if has_word => "--running, --dead-host and --cluster-stopped speak of one cluster: add one --site",
        2.. if args.html.is_some() => "--html writes the page of one site: add one --site",
        _ => return Ok(chosen),
    };
    Err(Error::Usage(why.into()))
}

/// The only hosts that may have the login, or `None` if it can be meant for one site alone. The file cannot add any:
/// it does not say whose the login is.
fn login_hosts(file: &SitesFile, chosen: usize, args: &Args) -> Option<Vec<String>> {
    let named = &args.access.allow_host;
    let is_for_one_site = file.entries.len() == 1 || (chosen == 1 && named.is_empty());
    (!is_for_one_site).then(|| named.clone())
}

/// A flag that was typed outweighs the file, and the file outweighs a flag's default.
fn args_of(name: &SiteName, entry: &SiteEntry, args: &Args, typed: &[OsString]) -> Result<Args, BadSetting> {
    let site = entry.open(Default::default())?;
    let is_typed = |flag: &str| typed.iter().any(|word| word.to_string_lossy().split('=').next() == Some(flag));
    let url = |root: &Root| if site.engine.subdirectory.is_some() { ScratchDir::of(root).url() } else { root.url() };
    let mut own = Args {
        scratch_dirs: Some(entry.roots.iter().map(url).collect::<Vec<_>>().join(",")),
        site: vec![name.clone()],
        coordinator: site.coordinators.clone().unwrap_or_default(),
        engine: site.engine.name.into(),
        layout: site.engine.layout_pattern.clone(),
        files: site.engine.files_pattern.clone(),
        private_scratch: Some(site.settings.engine.private_scratch),
        max_delete_bytes: site.options.max_delete_bytes,
        keep_versions: args.keep_versions || site.keep_versions,
        ..args.clone()
    };
    own.access.allow_host.extend(entry.parameters.text("allow_hosts").map(Into::into));
    if !is_typed("--query-grace") {
        own.query_grace = site.settings.timeouts.query_grace;
    }
    if !is_typed("--orphan-age") {
        own.orphan_age = site.settings.timeouts.orphan_age;
    }
    if !is_typed("--max-delete-rate") {
        own.max_delete_rate = site.options.max_delete_rate;
    }
    Ok(own)
}

fn summary<'a>(all: &'a [Swept], args: &Args) -> AllSites<'a> {
    let (mut errors, mut sites) = (Vec::new(), Vec::new());
    for Swept { name, result, .. } in all {
        let lines = result.as_ref().map_or_else(|error| vec![error.to_string()], |(_, report)| report.problems());
        errors.extend(lines.iter().map(|line| format!("site {name}: {line}")));
        let record = result.as_ref().ok().map(|(sweep, report)| PlanRecord::new(report, sweep));
        sites.push(OneSite { name, error: result.as_ref().err().map(ToString::to_string), record });
    }
    // With --delete, what a site's dry run would free does not count.
    let reports = all.iter().flat_map(|swept| &swept.result).map(|(_, report)| report);
    let totals = reports.filter(|report| report.is_dry_run != args.delete).map(|report| &report.totals);
    let freed: Size = totals.clone().map(|totals| totals.freed.size).sum();
    let would_delete = all.iter().filter(|swept| swept.may_delete && !args.delete).flat_map(|swept| &swept.result);
    let too_much = run_limit::warning(args.max_delete_bytes, would_delete.map(|(_, report)| report));
    AllSites {
        dry_run: !args.delete,
        complete: errors.is_empty(),
        freed_bytes: freed.bytes,
        freed_objects: freed.objects,
        still_billed_bytes: totals.map(|totals| totals.still_billed).fold(0, u64::saturating_add),
        errors,
        warnings: too_much.filter(|_| all.len() > 1).into_iter().collect(),
        sites,
    }
}

fn to_delete(swept: &Swept, args: &Args, typed: &[OsString]) -> String {
    // One `--site` would send this site a login that was named for no host.
    let has_unnamed_login = args.access.allow_host.is_empty() && args.access.access().is_ok_and(|it| it.has_secret());
    let adds_site = args.site.is_empty() && !has_unnamed_login;
    let own = ["--site", swept.name.as_str()].map(OsString::from).into_iter().filter(|_| adds_site);
    let typed: Vec<OsString> = typed.iter().filter(|word| *word != "--delete").cloned().chain(own).collect();
    let first = if swept.may_delete { "" } else { "  # first give the site `mode = \"delete\"` in the file\n" };
    let all = if args.site.is_empty() && !adds_site {
        "  # this covers every site of the file, so read all their plans\n"
    } else {
        ""
    };
    format!("{first}{all}{}", command::to_delete(&typed, args, None))
}

fn write(out: &mut dyn Write, all: &[Swept], summary: &AllSites, args: &Args, typed: &[OsString]) -> io::Result<()> {
    for swept in all {
        writeln!(out, "SITE {}\n", swept.name)?;
        match &swept.result {
            Ok((sweep, report)) => text::write(report, &sweep.args, &to_delete(swept, args, typed), out)?,
            Err(error) => writeln!(out, "Not swept: {error}")?,
        }
        writeln!(out)?;
    }
    let (sites, verb) = (count(all.len() as u64, "site", "sites"), if args.delete { "freed" } else { "would free" });
    writeln!(out, "{sites}: {verb} {}.", Bytes(summary.freed_bytes))
}
