//! All the sites of a stack: the one that its parameters describe, and those that `sites apply` has stored.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::allowed_roots::AllowedRoots;
use super::name::SiteName;
use super::parameters::{BadSetting, OF_KEYS, Parameters, TUNING};
use super::{Choices, Mode, Site};
use crate::domain::BadInput;
use crate::domain::prefix::{Root, overlap};
use crate::domain::root_orders::{Roots, overlaps_any};

/// Each root's sweep reads the rows of the site's other roots.
pub const MOST_ROOTS: usize = 16;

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
        let keys = |entry: &Self| {
            let engine = entry.parameters.text("engine").unwrap_or("impala").to_ascii_lowercase();
            (engine, entry.parameters.only(&OF_KEYS[1..3]))
        };
        self.roots == other.roots && keys(self) == keys(other)
    }

    /// With `outer` under its own parameters, and whatever `adjust` changes.
    pub fn site(&self, outer: &Parameters, adjust: impl FnOnce(&mut Choices)) -> Result<Site, BadSetting> {
        let parameters = self.parameters.over(&outer.only(&TUNING));
        let engine = parameters.engine()?;
        let refuse = |why: String| BadSetting { key: "roots", cause: BadInput(why) };
        let most = if engine.subdirectory.is_some() { 1 } else { MOST_ROOTS };
        let Some((root, others)) = self.roots.split_first().filter(|(_, others)| others.len() < most) else {
            let allowed = if most == 1 { "one root".into() } else { format!("1 to {most} roots") };
            let (name, number) = (engine.name, self.roots.len());
            return Err(refuse(format!("a site of {name} has {allowed}, not {number}: give each cluster a site")));
        };
        self.roots.iter().try_for_each(|root| engine.check_root(root)).map_err(|why| refuse(why.to_string()))?;
        let mut choices = Choices { other_roots: others.into(), ..parameters.choices(&engine)? };
        adjust(&mut choices);
        Ok(Site::new(&engine, root.clone(), choices))
    }
}

pub struct Fleet {
    pub parameters: Parameters,
    pub bound: AllowedRoots,
    pub default: Option<Site>,
    pub sites: Sites,
    /// The stack's own choices, beyond which no site may go.
    ceiling: Choices,
}

impl Fleet {
    pub fn new(parameters: Parameters, sites: Sites) -> Result<Self, BadSetting> {
        let (default, bound) = (parameters.default_site()?, parameters.bound()?);
        Ok(Self { ceiling: parameters.choices(&parameters.engine()?)?, parameters, bound, default, sites })
    }

    /// The stored ones. The stack's parameters outweigh a stored `default`.
    pub fn stored_names(&self) -> impl Iterator<Item = &SiteName> {
        self.sites.entries.keys().filter(|name| !(name.is_default() && self.default.is_some()))
    }

    pub fn mode(&self) -> Mode {
        self.ceiling.options.mode
    }

    /// `None` if there is no such site. A stored one is checked again each time, since the stack may have changed,
    /// and since `sites apply` is not the only way to write to a table.
    pub fn open(&self, name: &SiteName) -> Option<Result<Site, BadSetting>> {
        match self.default.clone().filter(|_| name.is_default()) {
            Some(default) => Some(Ok(default)),
            None => self.sites.entries.get(name).map(|entry| self.open_entry(name, entry)),
        }
    }

    fn open_entry(&self, name: &SiteName, entry: &SiteEntry) -> Result<Site, BadSetting> {
        let checked = entry.roots.iter().try_for_each(|root| self.check_root(name, root));
        checked.map_err(|cause| BadSetting { key: "roots", cause })?;
        entry.site(&self.parameters, |choices| {
            if entry.is_unconfirmed || self.mode() == Mode::DryRun {
                choices.options.mode = Mode::DryRun;
            }
            choices.keep_versions |= self.ceiling.keep_versions;
            let (own, shared) = (choices.options.max_delete_rate, self.ceiling.options.max_delete_rate);
            choices.options.max_delete_rate = [own, shared].into_iter().filter(|&rate| rate > 0).min().unwrap_or(0);
            choices.options.bucket_rate = shared;
        })
    }

    fn check_root(&self, name: &SiteName, root: &Root) -> Result<(), BadInput> {
        let is_sound = root.bucket().is_some_and(|bucket| Root::s3(bucket, root.path()).as_ref() == Ok(root));
        if !is_sound {
            return Err(BadInput(format!(
                "{root} is no directory on S3: a stack serves no other, so use `sweep` there"
            )));
        }
        if !self.bound.holds(root) {
            return Err(BadInput(format!(
                "{root} is outside the stack's ScratchRoots (`{}`): correct it, or deploy the stack with wider ones",
                self.bound
            )));
        }
        if let Some(default) = self.default.as_ref().filter(|default| overlap(&default.scope.root, root)) {
            return Err(overlapping(root, &SiteName::default(), &default.scope.root));
        }
        let others = self.stored_names().filter(|other| *other != name).map(|name| (name, &self.sites.entries[name]));
        check_apart(root, others)
    }
}

/// One site's lists know nothing of another's queries, so no key may be in both.
pub fn check_apart<'a>(
    root: &Root,
    others: impl IntoIterator<Item = (&'a SiteName, &'a SiteEntry)>,
) -> Result<(), BadInput> {
    let mut roots = others.into_iter().flat_map(|(name, entry)| entry.roots.iter().map(move |root| (name, root)));
    roots.find(|(_, other)| overlap(other, root)).map_or(Ok(()), |(name, other)| Err(overlapping(root, name, other)))
}

fn overlapping(root: &Root, name: &SiteName, other: &Root) -> BadInput {
    BadInput(format!("{root} overlaps {other} of site {name}: give each cluster a scratch path of its own"))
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
