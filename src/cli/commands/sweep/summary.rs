//! What became of all the sites of a run, as text or JSON.

use std::ffi::OsString;
use std::io::{self, Write};

use serde::Serialize;

use super::args::Args;
use super::command::{self, change_control};
use super::plan;
use super::record::PlanRecord;
use super::round::{Swept, reports};
use super::targets::whose;
use crate::cli::output::document::Medium;
use crate::cli::output::{self, table};
use crate::domain::finding::FindingKind;
use crate::domain::row::Size;
use crate::domain::text::{Bytes, Escaped, count, shortened};
use crate::job::one_shot::check_limit;
use crate::job::report::Report;
use crate::site::name::SiteName;

/// In characters. The site's own part has the whole message.
const LONGEST_DETAIL: usize = 60;

#[derive(Serialize)]
pub struct Summary<'a> {
    dry_run: bool,
    complete: bool,
    freed_bytes: u64,
    freed_objects: u64,
    still_billed_bytes: u64,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    pub sites: Vec<SiteRecord<'a>>,
}

#[derive(Serialize)]
pub struct SiteRecord<'a> {
    name: Option<&'a SiteName>,
    /// It says that it sleeps, and it does.
    asleep: bool,
    /// Why it could not be swept.
    error: Option<String>,
    #[serde(flatten)]
    pub record: Option<PlanRecord<'a>>,
    /// What carries its plan out.
    #[serde(skip)]
    pub command: String,
}

impl<'a> Summary<'a> {
    pub fn new(all: &'a [Swept], args: &Args, typed: &[OsString]) -> Self {
        let (mut errors, mut sites) = (Vec::new(), Vec::new());
        for Swept { target, result } in all {
            let mut site = SiteRecord {
                name: target.name.as_ref(),
                asleep: false,
                error: None,
                record: None,
                command: String::new(),
            };
            let problems = match result {
                Ok((sweep, report)) => {
                    site.asleep = report.findings.has(FindingKind::Asleep);
                    site.record = Some(PlanRecord::new(report, sweep));
                    site.command = command::to_delete(typed, args, target, &sweep.site.scope.root);
                    report.problems()
                }
                Err(error) => {
                    site.error = Some(error.to_string());
                    vec![error.to_string()]
                }
            };
            let whose = whose(site.name);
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
    pub fn write(&self, args: &Args, out: &mut dyn Write) -> io::Result<()> {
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
        let headings = ["SITE", "STATE", "MODE", ">FREED", ">WOULD FREE", ">KEPT", ""];
        table(out, &headings, self.sites.iter().map(SiteRecord::row))?;
        writeln!(out)?;
        let verb = if self.dry_run { "would free" } else { "freed" };
        writeln!(out, "{}: {verb} {}.", count(self.sites.len() as u64, "site", "sites"), Bytes(self.freed_bytes))
    }
}

impl SiteRecord<'_> {
    /// Capitals want attention.
    fn row(&self) -> Vec<String> {
        let name = self.name.map_or("", SiteName::as_str);
        let short = |detail: Option<&String>| {
            Escaped(&shortened(detail.map_or("", String::as_str), LONGEST_DETAIL)).to_string()
        };
        let Some(PlanRecord { report, .. }) = &self.record else {
            return [name, "FAILED", "-", "-", "-", "-", &short(self.error.as_ref())].map(Into::into).into();
        };
        let problems = report.problems();
        let state = match (problems.is_empty(), self.asleep) {
            (false, _) => "INCOMPLETE",
            (true, true) => "asleep",
            (true, false) => "ok",
        };
        let [freed, kept] = [report.totals.freed, report.totals.kept].map(|tally| Bytes(tally.size.bytes).to_string());
        let [mode, freed, would_free] =
            if report.is_dry_run { ["dry-run", "-", &freed] } else { ["delete", &freed, "-"] };
        [name, state, mode, freed, would_free, &kept, &short(problems.first())].map(Into::into).into()
    }

    fn text(&self, args: &Args, out: &mut dyn Write) -> io::Result<()> {
        match &self.record {
            Some(record) if self.asleep && record.report.items().all(|item| !item.prefix.deletes()) => {
                writeln!(out, "Asleep: nothing answers and nothing is written, so its scratch stays until it wakes.")
            }
            Some(record) => plan::document(record, &self.command, change_control(args), Medium::Terminal).text(out),
            None => writeln!(out, "Not swept: {}", self.error.as_deref().unwrap_or_default()),
        }
    }
}
