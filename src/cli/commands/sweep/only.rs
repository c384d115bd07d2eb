//! `--only`: a saved plan narrows a sweep, and never adds to it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Deserialize;

use super::args::Args;
use super::input;
use super::plan_flags::{Evidence, PlanFlags, Settings};
use crate::domain::BadInput;
use crate::domain::input::running::decode;
use crate::domain::prefix::Root;
use crate::domain::text::{Escaped, count};
use crate::domain::time::before;
use crate::job::delete::Extent;
use crate::job::report::{Outcome, Report};
use crate::site::name::SiteName;

const FLAG: &str = "--only";
const LARGEST_PLAN: u64 = 1 << 30;
const MOST_NAMED: usize = 10;

#[derive(Deserialize)]
struct Saved {
    at: Option<Timestamp>,
    #[serde(default)]
    roots: Vec<SavedRoot>,
    prefixes: Vec<PlanEntry>,
    #[serde(default)]
    host_markers: Vec<PlanEntry>,
    settings: Option<Settings>,
    evidence: Option<Evidence>,
}

#[derive(Deserialize)]
struct SavedSites {
    sites: Vec<SavedSite>,
}

#[derive(Deserialize)]
struct SavedSite {
    name: SiteName,
    #[serde(flatten)]
    plan: Option<Saved>,
}

#[derive(Deserialize)]
struct SavedRoot {
    root: String,
}

/// A plan that was cut down to fewer fields may lack those that are optional.
#[derive(Deserialize)]
struct PlanEntry {
    root: Option<String>,
    prefix: String,
    action: Action,
    last_write: Option<Timestamp>,
    objects: Option<u64>,
    bytes: Option<u64>,
    freed_bytes: Option<u64>,
}

/// The most that an entry lets go.
struct Approval {
    root: Option<String>,
    /// `None` approves nothing.
    last_write: Option<Timestamp>,
    objects: Option<u64>,
    bytes: Option<u64>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Action {
    Delete,
    Keep,
}

pub struct SavedPlan {
    path: PathBuf,
    roots: Vec<String>,
    /// The keys to delete, each with one approval for each of its roots.
    approved: BTreeMap<String, Vec<Approval>>,
    flags: PlanFlags,
}

impl SavedPlan {
    /// `--site` chooses a part of a plan for several.
    pub fn read(path: &Path, args: &Args, started: Timestamp) -> Result<Self, BadInput> {
        let (bytes, modified) = input::read(FLAG, path, LARGEST_PLAN)?;
        let no_plan = |error: serde_json::Error| {
            let cause: String = error.to_string().chars().take(200).collect();
            input::refuse(FLAG, path, &format!("it is no plan ({}): save one with `sweep --json`", Escaped(&cause)))
        };
        let Saved { at, roots, prefixes, host_markers, settings, evidence } = match args.site.first() {
            None => serde_json::from_str(&decode(&bytes)).map_err(no_plan)?,
            Some(site) => {
                let SavedSites { sites } = serde_json::from_str(&decode(&bytes)).map_err(no_plan)?;
                let own = sites.into_iter().find(|one| one.name == *site).and_then(|one| one.plan);
                own.ok_or_else(|| {
                    input::refuse(FLAG, path, &format!("it has no plan for site {site}: save a new one"))
                })?
            }
        };
        let flags = PlanFlags { settings, evidence };
        if flags.spares_more_than(args) {
            let why = "it was made with --keep-versions, and this sweep would remove versions for good: add that flag, or \
                       save a new plan";
            return Err(input::refuse(FLAG, path, &why));
        }
        let mut approved: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for entry in prefixes.into_iter().chain(host_markers).filter(|entry| entry.action == Action::Delete) {
            let PlanEntry { root, prefix, last_write, objects, bytes, freed_bytes, .. } = entry;
            let bytes = bytes.or(freed_bytes);
            // Cutting a plan down renews the file's date, so that date alone cannot show a write since the plan.
            let saved = objects.or(bytes).map(|_| modified.map_or(started, |modified| modified.min(started)));
            // No plan deletes what was written within the query grace before it.
            let last_write = last_write.or(at.or(saved).map(|planned| before(planned, args.query_grace)));
            let approval = Approval { root, last_write, objects, bytes };
            approved.entry(prefix).or_insert_with(|| Vec::with_capacity(1)).push(approval);
        }
        Ok(Self { path: path.into(), roots: roots.into_iter().map(|saved| saved.root).collect(), approved, flags })
    }

    /// Refuses a plan that was made for another root.
    pub fn check(&self, roots: &[Root]) -> Result<(), BadInput> {
        let urls: Vec<String> = roots.iter().map(Root::url).collect();
        let mut named = self.roots.iter().chain(self.approved.values().flatten().flat_map(|approval| &approval.root));
        let is_ours = |key: &&String| roots.iter().any(|root| key.starts_with(root.path()));
        match named.find(|url| !urls.contains(url)).or_else(|| self.approved.keys().find(|key| !is_ours(key))) {
            None => Ok(()),
            Some(other) => {
                let why = format!(
                    "it is a plan for {}, and this sweep is of {}: sweep the plan's roots, or save a new plan",
                    Escaped(other),
                    Escaped(&urls.join(","))
                );
                Err(input::refuse(FLAG, &self.path, &why))
            }
        }
    }

    fn approvals(&self, root: &Root, key: &str) -> impl Iterator<Item = &Approval> {
        let is_this = |approval: &&Approval| approval.root.as_ref().is_none_or(|url| *url == root.url());
        self.approved.get(key).into_iter().flatten().filter(is_this)
    }

    pub fn has(&self, root: &Root, key: &str) -> bool {
        self.approvals(root, key).next().is_some()
    }

    /// A multipart object is dated at its start, so a prefix can grow with no newer write: both are compared.
    pub fn approves(&self, root: &Root, key: &str, Extent { last_write, size }: Extent) -> bool {
        self.approvals(root, key).any(|approved| {
            approved.last_write.is_some_and(|newest| last_write <= newest)
                && approved.bytes.is_none_or(|bytes| size.bytes <= bytes)
                && approved.objects.is_none_or(|objects| size.objects <= objects)
        })
    }

    /// Names the flags of the plan that this sweep lacks, unless all of the plan has gone without them.
    pub fn missing_flags(&self, report: &Report, args: &Args, dead_hosts: &BTreeSet<String>) -> Option<String> {
        let going = report.items().filter(|item| item.prefix.deletes()).count();
        let markers = report.host_markers().filter(|(_, marker)| marker.outcome.is_freed()).count();
        let flags = self.flags.missing_from(args, dead_hosts);
        (going + markers < self.approved.values().map(Vec::len).sum() && !flags.is_empty()).then(|| {
            format!(
                "the plan was made with {}; --only takes no setting or evidence from it, so give the same to free all of it",
                flags.join(", ")
            )
        })
    }

    /// Marks the prefixes that have outgrown the saved plan, and names all of its own that are kept: a warning for each cause.
    pub fn explain(&self, report: &mut Report) -> Vec<String> {
        for swept in &mut report.roots {
            for prefix in &mut swept.deletes.prefixes {
                prefix.outgrown = prefix.outcome == Outcome::NotChosen && self.has(&swept.root, prefix.key());
            }
        }
        let (mut ineligible, mut changed, mut undated) = (Vec::new(), Vec::new(), Vec::new());
        let mut outgrown = |root, key| match self.approvals(root, key).any(|approved| approved.last_write.is_some()) {
            true => changed.push(Escaped(key).to_string()),
            false => undated.push(Escaped(key).to_string()),
        };
        for item in report.items().filter(|item| !item.prefix.deletes() && self.has(item.root, item.prefix.key())) {
            match item.prefix.outgrown {
                true => outgrown(item.root, item.prefix.key()),
                false => ineligible.push(format!(
                    "{}: {}",
                    Escaped(item.prefix.key()),
                    item.prefix.verdict.reason().as_str()
                )),
            }
        }
        for (root, marker) in report.host_markers() {
            if marker.outcome == Outcome::NotChosen && self.has(root, &marker.directory.key) {
                outgrown(root, &marker.directory.key);
            }
        }
        let causes = [
            (ineligible, "no longer eligible, and kept"),
            (changed, "newer or larger than was approved, and kept; save a new plan to free that"),
            (undated, "kept, since nothing says what was approved; leave `at` or `last_write` in the plan"),
        ];
        let warn = |(kept, why): (Vec<String>, &str)| {
            let number = count(kept.len() as u64, "prefix of the plan is", "prefixes of the plan are");
            let named: String = kept.iter().take(MOST_NAMED).map(|name| format!("\n  {name}")).collect();
            let more = if kept.len() > MOST_NAMED { "\n  ... --json has them all" } else { "" };
            format!("{number} {why}:{named}{more}")
        };
        causes.into_iter().filter(|(kept, _)| !kept.is_empty()).map(warn).collect()
    }
}
