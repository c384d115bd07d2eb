//! All the sites of a stack: the one that its parameters describe, and those that `sites apply` has stored.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::allowed_roots::AllowedRoots;
use super::commands::command;
use super::name::SiteName;
use super::owners::RootOwners;
use super::parameters::{BadSetting, Parameters, TUNING};
use super::{Description, Mode, Options, Site};
use crate::domain::BadInput;
use crate::domain::controls::Roots;
use crate::domain::prefix::Root;
use crate::domain::root_orders::overlaps_any;

/// One sweep holds the rows of all the site's roots.
const MOST_ROOTS: usize = 16;

/// What `sites apply` stores.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sites {
    /// The file, as it was written.
    pub text: String,
    pub entries: BTreeMap<SiteName, SiteEntry>,
    /// Their history stays in the table.
    pub removed: BTreeMap<SiteName, SiteEntry>,
    /// The roots that each once had, besides those of its entry. Its controls may have orders on them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub former_roots: BTreeMap<SiteName, Roots>,
}

impl Sites {
    pub fn roots_ever(&self, name: &SiteName) -> impl Iterator<Item = &Root> {
        let entries = self.entries.get(name).into_iter().chain(self.removed.get(name));
        entries.flat_map(|entry| &entry.roots).chain(self.former_roots.get(name).into_iter().flatten())
    }

    /// The stored sites that have, or once had, some part of these roots.
    pub fn ever_on(&self, roots: &Roots) -> impl Iterator<Item = &SiteName> {
        let names = self.entries.keys().chain(self.removed.keys());
        names.filter(|name| self.roots_ever(name).any(|root| overlaps_any(root, roots)))
    }

    /// The sites whose controls may have orders on these roots. A deployment can give `default` any root.
    pub fn holders_of(&self, roots: &Roots) -> BTreeSet<SiteName> {
        self.ever_on(roots).cloned().chain([SiteName::default()]).collect()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteEntry {
    /// In order.
    pub roots: Vec<Root>,
    pub parameters: Parameters,
    /// When it was added.
    pub since: Timestamp,
    /// What it takes for scratch has changed, so it is a dry run until the operator confirms that.
    pub is_unconfirmed: bool,
}

impl SiteEntry {
    /// Whether both take the same keys for scratch.
    pub fn has_same_scratch(&self, other: &Self) -> bool {
        let keys = |entry: &Self| (entry.parameters.engine_name(), entry.parameters.only(&["layout", "files"]));
        self.roots == other.roots && keys(self) == keys(other)
    }

    /// With the `outer` settings where it has none of its own.
    pub fn open(&self, outer: Description) -> Result<Site, BadSetting> {
        let engine = self.parameters.engine()?;
        let refuse = |why: String| BadSetting { key: "roots", cause: BadInput(why) };
        let most = if engine.subdirectory.is_some() { 1 } else { MOST_ROOTS };
        let Some((root, others)) = self.roots.split_first().filter(|(_, others)| others.len() < most) else {
            let allowed = if most == 1 { "one root".into() } else { format!("1 to {most} roots") };
            let (name, number) = (engine.name, self.roots.len());
            return Err(refuse(format!("a site of {name} has {allowed}, not {number}: give each cluster a site")));
        };
        self.roots.iter().try_for_each(|root| engine.check_root(root)).map_err(|why| refuse(why.to_string()))?;
        Ok(self.parameters.description(&engine)?.or(outer).site(&engine, root.clone(), others))
    }
}

pub struct Fleet {
    pub sites: Sites,
    allowed_roots: AllowedRoots,
    owners: RootOwners,
    /// The first entry: `default`, if the stack's own parameters name a root. It outweighs a stored one of that name.
    first: Option<(SiteName, SiteEntry)>,
    /// What a site takes from the stack. No site may exceed its rate, or remove versions that it keeps.
    tuning: Description,
    mode: Mode,
}

impl Fleet {
    /// Checks every parameter of the stack.
    pub fn new(parameters: Parameters, sites: Sites) -> Result<Self, BadSetting> {
        let (engine, allowed_roots) = (parameters.engine()?, parameters.allowed_roots()?);
        let mode = parameters.description(&engine)?.mode.unwrap_or(Mode::DryRun);
        let tuning = parameters.only(&TUNING).description(&engine)?;
        let root = parameters.root(&engine)?;
        if root.is_none() && allowed_roots.is_empty() {
            let cause = BadInput("it is not set: set it, or ScratchRoots".into());
            return Err(BadSetting { key: "scratch_bucket", cause });
        }
        let first =
            root.map(|root| (SiteName::default(), SiteEntry { roots: vec![root], parameters, ..SiteEntry::default() }));
        let (fleet, mut owners) =
            (Self { sites, allowed_roots, owners: RootOwners::default(), first, tuning, mode }, RootOwners::default());
        for (name, entry) in fleet.entries() {
            owners.add(name, &entry.roots);
        }
        Ok(Self { owners, ..fleet })
    }

    pub fn allowed_roots(&self) -> &AllowedRoots {
        &self.allowed_roots
    }

    /// No site deletes unless this says so.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    fn entries(&self) -> impl Iterator<Item = (&SiteName, &SiteEntry)> {
        let stored = self.sites.entries.iter().filter(|(name, _)| !self.is_first(name));
        self.first.iter().map(|(name, entry)| (name, entry)).chain(stored)
    }

    /// Whether the stack's own parameters describe it.
    pub fn is_first(&self, name: &SiteName) -> bool {
        self.first.as_ref().is_some_and(|(first, _)| first == name)
    }

    pub fn names(&self) -> impl Iterator<Item = &SiteName> {
        self.entries().map(|(name, _)| name)
    }

    /// Those of the sites file.
    pub fn stored_names(&self) -> impl Iterator<Item = &SiteName> {
        self.names().filter(|name| !self.is_first(name))
    }

    pub fn entry(&self, name: &SiteName) -> Option<&SiteEntry> {
        let first = self.first.as_ref().filter(|(first, _)| first == name);
        first.map(|(_, entry)| entry).or_else(|| self.sites.entries.get(name))
    }

    /// Whether it is inside `ScratchRoots`, and in no site's root. A site at the top of a bucket enters no directory there.
    pub fn is_unclaimed(&self, root: &Root) -> bool {
        let claims = |own: &Root| {
            own == root || !own.is_top() && own.bucket() == root.bucket() && root.path().starts_with(own.path())
        };
        self.allowed_roots.holds(root) && !self.owners.overlapping(root).any(|(own, _)| claims(own))
    }

    /// `None` if there is no such site.
    pub fn open(&self, name: &SiteName) -> Option<Result<Site, BadSetting>> {
        Some(self.open_entry(name, self.entry(name)?))
    }

    fn open_entry(&self, name: &SiteName, entry: &SiteEntry) -> Result<Site, BadSetting> {
        // A stored site is checked again each time, since the stack may have changed, and since `sites apply` is not
        // the only way to write to a table.
        if !self.is_first(name) {
            let checked = entry.roots.iter().try_for_each(|root| self.check_root(name, root));
            checked.map_err(|cause| BadSetting { key: "roots", cause })?;
        }
        let mut site = entry.open(self.tuning.clone())?;
        if self.mode == Mode::DryRun {
            site.options.mode = Mode::DryRun;
        }
        if entry.is_unconfirmed {
            site.await_confirmation();
        }
        site.keep_versions |= self.tuning.keep_versions == Some(true);
        let shared = self.tuning.max_delete_rate.unwrap_or(Options::default().max_delete_rate);
        let rates = [site.options.max_delete_rate, shared];
        site.options.max_delete_rate = rates.into_iter().filter(|&rate| rate > 0).min().unwrap_or(0);
        site.options.is_in_fleet = !self.allowed_roots.is_empty();
        site.options.bucket_rate = if site.options.is_in_fleet { shared } else { 0 };
        Ok(site)
    }

    fn check_root(&self, name: &SiteName, root: &Root) -> Result<(), BadInput> {
        let is_sound = root.bucket().is_some_and(|bucket| Root::s3(bucket, root.path()).as_ref() == Ok(root));
        if !is_sound {
            return Err(BadInput(format!(
                "{root} is no directory on S3: a stack serves no other, so use `sweep` there"
            )));
        }
        if !self.allowed_roots.holds(root) {
            return Err(BadInput(format!(
                "{root} is outside the stack's ScratchRoots (`{}`): correct it, or deploy the stack with wider ones",
                self.allowed_roots
            )));
        }
        self.owners.check_apart(root, Some(name))
    }
}

/// How to end the dry run of a site whose root, engine, layout or files have changed.
pub fn how_to_confirm(name: &SiteName, site: &Site) -> String {
    let status = site.commands(name).quoted("status");
    if name.is_default() {
        format!("read {status}, deploy with Mode=dry-run, and after the next sweep with Mode=delete again")
    } else {
        format!("read {status}, then run {}", command(&format!("sites apply FILE --confirm {name}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parameters(pairs: &[(&str, &str)]) -> Parameters {
        Parameters::of_stack(|key| pairs.iter().rfind(|(known, _)| *known == key).map(|(_, value)| value.to_string()))
    }

    fn entry(path: &str, pairs: &[(&str, &str)]) -> SiteEntry {
        let roots = vec![Root::s3("dw", &format!("{path}/impala-scratch")).unwrap()];
        SiteEntry { roots, parameters: parameters(pairs), ..SiteEntry::default() }
    }

    /// Opens the first.
    fn open(stack: &[(&str, &str)], entries: Vec<SiteEntry>) -> Result<Site, BadSetting> {
        let names = ["a", "b"].map(|name| name.parse::<SiteName>().unwrap());
        let sites = Sites { entries: names.clone().into_iter().zip(entries).collect(), ..Sites::default() };
        let stack = parameters(&[&[("scratch_roots", "dw/sites/")], stack].concat());
        Fleet::new(stack, sites).unwrap().open(&names[0]).unwrap()
    }

    #[test]
    fn a_site_deletes_only_if_it_and_the_stack_say_so_and_it_is_confirmed() {
        let (delete, silent) = (&[("mode", "delete")][..], &[][..]);
        for (stack, own, is_unconfirmed, deletes) in [
            (delete, delete, false, true),
            (delete, silent, false, false),
            (silent, delete, false, false),
            (delete, delete, true, false),
        ] {
            let site = open(stack, vec![SiteEntry { is_unconfirmed, ..entry("sites/a", own) }]).unwrap();
            assert_eq!(!site.is_dry_run(), deletes, "{stack:?} {own:?} {is_unconfirmed}");
        }
    }

    #[test]
    fn a_site_takes_the_stacks_timeouts_and_limits_but_not_its_coordinators() {
        let stack = [("orphan_age", "9h"), ("query_grace", "9m"), ("coordinators", "c1"), ("keep_versions", "true")];
        let own = [("query_grace", "1m"), ("keep_versions", "false"), ("max_delete_rate", "0")];
        let site = open(&stack, vec![entry("sites/a", &own)]).unwrap();
        let timeouts = site.settings.timeouts;
        assert_eq!((timeouts.orphan_age.as_secs(), timeouts.query_grace.as_secs()), (9 * 3600, 60));
        assert_eq!((site.coordinators, site.keep_versions), (None, true));
        assert_eq!((site.options.max_delete_rate, site.options.bucket_rate), (2000, 2000));
    }

    #[test]
    fn a_stored_site_is_checked_again_whoever_wrote_it() {
        let unslashed = serde_json::from_str(r#"{"roots": [{"bucket": "dw", "path": "sites/a"}]}"#).unwrap();
        let default = [("scratch_bucket", "dw"), ("scratch_path", "sites/a")];
        for (stack, entries, why) in [
            (&[][..], vec![entry("tables", &[])], "outside the stack's ScratchRoots"),
            (&[], vec![unslashed], "no directory on S3"),
            (&[], vec![entry("sites/a", &[]), entry("sites/a/impala-scratch/b", &[])], "of site b"),
            (&default, vec![entry("sites/a", &[])], "of site default"),
            (&[], vec![SiteEntry::default()], "one root, not 0"),
        ] {
            let refusal = open(stack, entries).unwrap_err().to_string();
            assert!(refusal.contains(why), "{refusal}");
        }
    }

    #[test]
    fn a_layout_is_not_inherited_by_another_engine_nor_its_files_by_another_layout() {
        let outer = parameters(&[("engine", "doris"), ("layout", "a"), ("files", "b"), ("orphan_age", "9h")]);
        let keys = |own: &[(&str, &str)]| Vec::from_iter(parameters(own).over(&outer).keys().map(str::to_owned));
        assert_eq!(keys(&[("engine", "Doris")]), ["engine", "files", "layout", "orphan_age"]);
        assert_eq!(keys(&[("engine", "trino")]), ["engine", "orphan_age"]);
        assert_eq!(keys(&[("layout", "c")]), ["engine", "layout", "orphan_age"]);
    }
}
