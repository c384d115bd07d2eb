//! `--only`: a saved plan narrows a sweep, and never adds to it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::Timestamp;
use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::error::Category;

use crate::domain::BadInput;
use crate::domain::liveness::OperatorClaims;
use crate::domain::prefix::Root;
use crate::domain::text::{Escaped, count, quoted, shortened};
use crate::domain::time::{Age, before, parse_duration};
use crate::job::delete::Extent;
use crate::job::report::{Outcome, Report};
use crate::site::name::SiteName;
use crate::site::{Description, Site, input};

const FLAG: &str = "--only";
/// About half a million prefixes.
const LARGEST_PLAN: u64 = 256 << 20;
const MOST_NAMED: usize = 10;

/// A plan that was cut down to fewer fields may lack those that are optional, here and in its entries.
#[derive(Deserialize)]
struct Saved {
    /// Of a site of a file.
    name: Option<SiteName>,
    at: Option<Timestamp>,
    #[serde(default)]
    roots: Vec<SavedRoot>,
    /// `None` for a site that could not be swept.
    prefixes: Option<ToDelete>,
    #[serde(default)]
    host_markers: ToDelete,
    settings: Option<SavedSettings>,
    evidence: Option<SavedEvidence>,
}

/// Those that decide what is due.
#[derive(Default, Deserialize)]
#[serde(default)]
struct SavedSettings {
    engine: Option<String>,
    layout: Option<String>,
    files: Option<String>,
    query_grace: Option<String>,
    orphan_age: Option<String>,
    keep_versions: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SavedEvidence {
    coordinators: Vec<IgnoredAny>,
    running: Option<IgnoredAny>,
    dead_hosts: BTreeSet<String>,
    cluster_stopped: bool,
}

#[derive(Deserialize)]
struct SavedSites {
    sites: Vec<Saved>,
}

/// The entries of a list that are to go. The others are dropped as they are read.
#[derive(Default)]
struct ToDelete(Vec<PlanEntry>);

impl<'de> Deserialize<'de> for ToDelete {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for ToDelete {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list of prefixes")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(entry) = entries.next_element::<PlanEntry>()? {
            if entry.action == Action::Delete {
                self.0.push(entry);
            }
        }
        Ok(self)
    }
}

#[derive(Deserialize)]
struct SavedRoot {
    root: String,
}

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

/// The file is read once, however many sites there are, since it may be standard input.
pub struct SavedPlans {
    path: PathBuf,
    /// A plan that was made without a sites file has no name.
    by_site: BTreeMap<Option<SiteName>, SavedPlan>,
}

/// The prefixes that a plan is to delete.
#[derive(Clone, Copy, Serialize)]
pub struct Planned {
    pub prefixes: u64,
    /// `None` if a size was cut from the plan.
    pub bytes: Option<u64>,
}

pub struct SavedPlan {
    pub planned: Planned,
    path: PathBuf,
    at: Option<Timestamp>,
    /// The file's date.
    saved_at: Timestamp,
    roots: Vec<String>,
    /// The keys to delete, each with one approval for each of its roots.
    approved: BTreeMap<String, Vec<Approval>>,
    settings: SavedSettings,
    evidence: SavedEvidence,
}

impl SavedPlans {
    pub fn read(path: &Path, has_sites: bool, started: Timestamp) -> Result<Self, BadInput> {
        let file = input::open(FLAG, path, LARGEST_PLAN)?;
        let saved_at = file.saved.or(started);
        let mut text = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(file));
        let no_plan = |cause: &str| {
            let why = format!("it is no plan ({}): save one with `sweep --json`", Escaped(&shortened(cause, 200)));
            input::refuse(FLAG, path, why)
        };
        let unreadable = |error: serde_json::Error| match error.classify() {
            Category::Io => input::cannot_read(FLAG, path, &error.into()),
            _ => no_plan(&error.to_string()),
        };
        if text.fill_buf().map_err(|error| input::cannot_read(FLAG, path, &error))?.trim_ascii_start().starts_with(b"[")
        {
            let fix = "keep the object around it, as `jq '.prefixes |= map(select(…))'` does";
            return Err(input::refuse(FLAG, path, format!("it is only a list, and no whole plan: {fix}")));
        }
        let mut by_site = BTreeMap::new();
        if has_sites {
            let SavedSites { sites } = serde_json::from_reader(text).map_err(unreadable)?;
            for saved in sites.into_iter().filter(|saved| saved.prefixes.is_some()) {
                let name = saved.name.clone().ok_or_else(|| no_plan("missing field `name`"))?;
                by_site.entry(Some(name)).or_insert_with(|| SavedPlan::new(saved, path, saved_at));
            }
        } else {
            let saved: Saved = serde_json::from_reader(text).map_err(unreadable)?;
            if saved.prefixes.is_none() {
                return Err(no_plan("missing field `prefixes`"));
            }
            by_site.insert(None, SavedPlan::new(saved, path, saved_at));
        }
        Ok(Self { path: path.into(), by_site })
    }

    pub fn of(&self, name: Option<&SiteName>, description: &Description) -> Result<&SavedPlan, BadInput> {
        let Some(plan) = self.by_site.get(&name.cloned()) else {
            let why = format!("it has no plan for site {}: save a new one", name.map_or("", SiteName::as_str));
            return Err(input::refuse(FLAG, &self.path, why));
        };
        if plan.settings.keep_versions && description.keep_versions != Some(true) {
            let why = "it was made with --keep-versions, and this sweep would remove versions for good: add that flag, or \
                       save a new plan";
            return Err(input::refuse(FLAG, &self.path, why));
        }
        Ok(plan)
    }
}

impl SavedPlan {
    fn new(saved: Saved, path: &Path, saved_at: Timestamp) -> Self {
        let ToDelete(going) = saved.prefixes.unwrap_or_default();
        let bytes =
            going.iter().try_fold(0_u64, |sum, entry| Some(sum.saturating_add(entry.freed_bytes.or(entry.bytes)?)));
        let planned = Planned { prefixes: going.len() as u64, bytes };
        let mut approved: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for entry in going.into_iter().chain(saved.host_markers.0) {
            let PlanEntry { root, prefix, last_write, objects, bytes, freed_bytes, .. } = entry;
            let approval = Approval { root, last_write, objects, bytes: bytes.or(freed_bytes) };
            approved.entry(prefix).or_insert_with(|| Vec::with_capacity(1)).push(approval);
        }
        Self {
            planned,
            path: path.into(),
            at: saved.at,
            saved_at,
            roots: saved.roots.into_iter().map(|saved| saved.root).collect(),
            approved,
            settings: saved.settings.unwrap_or_default(),
            evidence: saved.evidence.unwrap_or_default(),
        }
    }

    /// Refuses a plan that was made for another root.
    pub fn check(&self, roots: &[Root]) -> Result<(), BadInput> {
        let urls: Vec<String> = roots.iter().map(Root::url).collect();
        let mut named = self.roots.iter().chain(self.approved.values().flatten().flat_map(|approval| &approval.root));
        let is_ours = |key: &&String| roots.iter().any(|root| key.starts_with(root.path()));
        let other = named.find(|url| !urls.contains(url)).or_else(|| self.approved.keys().find(|key| !is_ours(key)));
        let Some(other) = other else { return Ok(()) };
        let why = format!(
            "it is a plan for {}, and this sweep is of {}: sweep the plan's roots, or save a new plan",
            Escaped(other),
            Escaped(&urls.join(","))
        );
        Err(input::refuse(FLAG, &self.path, why))
    }

    fn approvals(&self, root: &Root, key: &str) -> impl Iterator<Item = &Approval> {
        let is_this = |approval: &&Approval| approval.root.as_ref().is_none_or(|url| *url == root.url());
        self.approved.get(key).into_iter().flatten().filter(is_this)
    }

    fn has(&self, root: &Root, key: &str) -> bool {
        self.approvals(root, key).next().is_some()
    }

    /// When the plan was made, for an entry that has no `last_write`. With neither, the entry approves nothing.
    fn made_at(&self, approved: &Approval) -> Option<Timestamp> {
        // Cutting a plan down renews the file's date, so that date alone cannot show a write since the plan.
        self.at.or(approved.objects.or(approved.bytes).map(|_| self.saved_at))
    }

    /// A multipart object is dated at its start, so a prefix can grow with no newer write: both are compared.
    pub fn approves(&self, site: &Site, root: &Root, key: &str, Extent { last_write, size }: Extent) -> bool {
        self.approvals(root, key).any(|approved| {
            // No plan deletes what was written within the query grace before it.
            let implied = self.made_at(approved).map(|at| before(at, site.settings.timeouts.query_grace));
            approved.last_write.or(implied).is_some_and(|newest| last_write <= newest)
                && approved.bytes.is_none_or(|bytes| size.bytes <= bytes)
                && approved.objects.is_none_or(|objects| size.objects <= objects)
        })
    }

    /// Names the flags of the plan that this sweep lacks, unless all of the plan has gone without them.
    pub fn missing_flags(&self, report: &Report, site: &Site, claims: &OperatorClaims) -> Option<String> {
        let going = report.items().filter(|item| item.prefix.deletes()).count();
        let markers = report.host_markers().filter(|(_, marker)| marker.outcome.is_freed()).count();
        let flags = [self.settings.missing_from(site), self.evidence.missing_from(site, claims)].concat();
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
        let mut outgrown = |root, key| {
            let is_dated = self.approvals(root, key).any(|one| one.last_write.or(self.made_at(one)).is_some());
            let kept = if is_dated { &mut changed } else { &mut undated };
            kept.push(Escaped(key).to_string());
        };
        for item in report.items().filter(|item| !item.prefix.deletes() && self.has(item.root, item.prefix.key())) {
            if item.prefix.outgrown {
                outgrown(item.root, item.prefix.key());
            } else {
                ineligible.push(format!("{}: {}", Escaped(item.prefix.key()), item.prefix.verdict.reason().as_str()));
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

impl SavedSettings {
    /// The plan's flags that the sweep lacks, or has with another value.
    fn missing_from(&self, Site { engine, settings, .. }: &Site) -> Vec<String> {
        let mut flags = Vec::new();
        for (flag, planned, own) in [
            ("--engine", &self.engine, Some(engine.name)),
            ("--layout", &self.layout, engine.layout_pattern.as_deref()),
            ("--files", &self.files, engine.files_pattern.as_deref()),
        ] {
            if let Some(value) = planned.as_deref().filter(|&value| Some(value) != own) {
                flags.push(format!("{flag} {}", quoted(value)));
            }
        }
        for (flag, planned, own) in [
            ("--query-grace", &self.query_grace, settings.timeouts.query_grace),
            ("--orphan-age", &self.orphan_age, settings.timeouts.orphan_age),
        ] {
            if let Some(value) = planned.as_ref().filter(|value| parse_duration(value) != Ok(own)) {
                flags.push(format!("{flag} {} (this sweep has {})", quoted(value), Age(own)));
            }
        }
        flags
    }
}

impl SavedEvidence {
    fn missing_from(&self, site: &Site, claims: &OperatorClaims) -> Vec<String> {
        let sources = [
            ("--coordinator", !self.coordinators.is_empty() && site.coordinators.is_none()),
            ("--running", self.running.is_some() && claims.running.is_none()),
            ("--cluster-stopped", self.cluster_stopped && !claims.cluster_stopped),
        ];
        let sources = sources.into_iter().filter(|&(_, is_missing)| is_missing).map(|(flag, _)| flag.into());
        let hosts = self.dead_hosts.difference(&claims.dead_hosts).map(|host| format!("--dead-host {}", quoted(host)));
        sources.chain(hosts).collect()
    }
}
