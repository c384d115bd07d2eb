//! Makes a stack serve the sites of a file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use aws_config::SdkConfig;
use jiff::Timestamp;
use serde::Serialize;

use super::as_deployed;
use super::find::Located;
use super::orders::log;
use super::root::ledger_of;
use crate::domain::BadInput;
use crate::domain::error::Error;
use crate::domain::prefix::Root;
use crate::domain::text::some_of;
use crate::job::journal::Journal;
use crate::ledger::dynamo::DynamoLedger;
use crate::ledger::order::{OrderKind, OrderRecord};
use crate::ledger::{Ledger, Stored};
use crate::site::Mode;
use crate::site::commands::command;
use crate::site::file::SitesFile;
use crate::site::fleet::{Fleet, SiteEntry, Sites};
use crate::site::name::SiteName;
use crate::site::owners::RootOwners;
use crate::site::parameters::BadSetting;
use crate::site::stored::StoredStack;

/// A file that has been checked against a stack, and is not yet stored.
pub struct SitesUpdate {
    aws: SdkConfig,
    ledger: DynamoLedger,
    old: Stored<Sites>,
    /// As it will be.
    pub fleet: Fleet,
}

#[derive(Serialize)]
pub struct SiteChange {
    pub name: SiteName,
    /// `add`, `change` or `remove`.
    pub action: &'static str,
    /// What it will be in.
    pub mode: Option<Mode>,
    pub details: Vec<String>,
}

impl SitesUpdate {
    pub async fn plan(Located { aws, table }: Located, path: &Path) -> Result<Self, Error> {
        let ledger = ledger_of(&aws, &table);
        let (old, stored, journal) =
            futures::try_join!(ledger.load::<Sites>(), ledger.load::<StoredStack>(), ledger.load::<Journal>())?;
        let parameters = as_deployed(&aws, &table).await.unwrap_or(stored.value).parameters;
        if parameters.text("scratch_roots").is_none() {
            let fix =
                "deploy it with ScratchRoots, such as bucket/*/impala-scratch/, and wait a minute for its next sweep";
            return Err(Error::Failed(format!(
                "the stack has no ScratchRoots, within which its sites must lie: {fix}"
            )));
        }
        let file = SitesFile::read(path, &parameters)?;
        let sites = merge(&old.value, journal.value.site.map(|site| site.root), &file, Timestamp::now());
        let newer = |why| Error::Failed(format!("this command cannot read the stack's parameters ({why}): upgrade it"));
        let fleet = Fleet::new(parameters, sites).map_err(newer)?;
        for name in file.entries.keys() {
            if fleet.is_first(name) {
                let cause =
                    BadInput("the stack's own parameters describe the site of this name: choose another".into());
                return Err(file.refuse_setting(name, BadSetting { key: "name", cause }).into());
            }
            fleet.open(name).transpose().map_err(|bad| file.refuse_setting(name, bad))?;
        }
        Ok(Self { aws, ledger, old, fleet })
    }

    pub fn is_empty(&self) -> bool {
        self.fleet.sites == self.old.value
    }

    pub fn changes(&self) -> Vec<SiteChange> {
        let (old, new) = (&self.old.value.entries, &self.fleet.sites.entries);
        let mut changes = Vec::new();
        for name in BTreeSet::from_iter(old.keys().chain(new.keys())) {
            let (action, details) = match (old.get(name), new.get(name)) {
                (Some(before), Some(after)) if before == after => continue,
                (Some(before), Some(after)) => ("change", differences(before, after)),
                (None, Some(after)) => ("add", differences(&SiteEntry::default(), after)),
                _ => ("remove", vec!["nothing more is freed there; its history, holds and pauses stay".into()]),
            };
            let mode = new.get(name).and_then(|_| Some(self.fleet.open(name)?.ok()?.options.mode));
            changes.push(SiteChange { name: name.clone(), action, mode, details });
        }
        changes
    }

    /// What the operator should know, whether or not it has changed.
    pub fn notes(&self) -> Vec<String> {
        let (fleet, mut notes) = (&self.fleet, Vec::new());
        let those = |is: &dyn Fn(&SiteEntry) -> bool| {
            let names = fleet.sites.entries.iter().filter(|(_, entry)| is(entry)).map(|(name, _)| name);
            Some(some_of(names, 10)).filter(|names| !names.is_empty())
        };
        if let Some(names) = those(&|entry| entry.is_unconfirmed) {
            notes.push(format!(
                "A dry run for now, because a root or an engine has changed, or a root was another site's: \
                 {names}. Read {}, then apply the file with `--confirm NAME`.",
                command("status --site NAME")
            ));
        }
        if let Some(names) = those(&|entry| fleet.mode() == Mode::DryRun && entry.parameters.says_delete()) {
            notes.push(format!("A dry run while the stack's Mode is dry-run: {names}."));
        }
        if let Some(names) = those(&|entry| entry.parameters.text("coordinators").is_none()) {
            let agent = command("heartbeat --site NAME --engine ENGINE --coordinator URL");
            notes.push(format!("With no coordinators, these free nothing until {agent} runs: {names}."));
        }
        notes.extend(fleet.allowed_roots().warning().map(|warning| format!("CHECK: {warning}.")));
        let mut by_address: BTreeMap<&str, Vec<&SiteName>> = BTreeMap::new();
        for (name, entry) in &fleet.sites.entries {
            for address in entry.parameters.text("coordinators").into_iter().flat_map(|list| list.split(',')) {
                by_address.entry(address.trim().trim_end_matches('/')).or_default().push(name);
            }
        }
        for (address, names) in by_address.iter().filter(|(_, names)| names.len() > 1) {
            let why = "a cluster can speak only for its own scratch";
            notes.push(format!("CHECK: {address} is a coordinator of {}, and {why}.", some_of(names, 10)));
        }
        notes
    }

    pub async fn save(&self) -> Result<(), Error> {
        if self.ledger.save(&self.fleet.sites, self.old.revision).await? {
            return Ok(());
        }
        Err(Error::Failed("someone changed the sites meanwhile, so nothing was changed: run this again".into()))
    }

    /// Adds an order to the history for each site that has changed, or else one for the file.
    pub async fn record(&self, reason: Option<String>) {
        let (now, mut orders) = (Timestamp::now(), Vec::new());
        for SiteChange { name, action, mut details, .. } in self.changes() {
            details.insert(0, action.into());
            orders.push(OrderRecord::new(now, OrderKind::SitesApply, Some(name), details.join("; ")));
        }
        if orders.is_empty() {
            orders.push(OrderRecord::new(now, OrderKind::SitesApply, None, "only the file's text".into()));
        }
        log::write(&self.aws, &self.ledger, reason, orders).await;
    }
}

/// What is stored once the file's entries replace those of `old`. `default_root` is what `default` last swept.
fn merge(old: &Sites, default_root: Option<Root>, file: &SitesFile, now: Timestamp) -> Sites {
    let ever = old.removed.iter().chain(&old.entries);
    let mut owners = RootOwners::default();
    owners.add(&SiteName::default(), &default_root);
    for (name, entry) in ever.clone() {
        owners.add(name, &entry.roots);
    }

    let (mut entries, mut former_roots) = (file.entries.clone(), old.former_roots.clone());
    for (name, entry) in &mut entries {
        let served = old.entries.get(name);
        let before = served.or(old.removed.get(name));
        let has_changed = before.is_some_and(|before| before.is_unconfirmed || !before.has_same_scratch(entry));
        // Its coordinators may be another cluster's than those that the root had.
        let is_anothers = |root| owners.overlapping(root).any(|(_, owner)| owner != name);
        let takes_over = served.is_none() && entry.roots.iter().any(is_anothers);
        entry.is_unconfirmed = (has_changed || takes_over) && entry.parameters.says_delete();
        entry.since = served.filter(|served| served.has_same_scratch(entry)).map_or(now, |served| served.since);
        let given_up = old.roots_ever(name).filter(|root| !entry.roots.contains(root));
        former_roots.insert(name.clone(), given_up.cloned().collect());
    }
    former_roots.retain(|_, roots| !roots.is_empty());
    let gone = ever.filter(|(name, _)| !entries.contains_key(name));
    let removed = gone.map(|(name, entry)| (name.clone(), entry.clone())).collect();
    Sites { text: file.text.clone(), removed, former_roots, entries }
}

fn differences(before: &SiteEntry, after: &SiteEntry) -> Vec<String> {
    let line = |key: &str, old: &str, new: &str| match (old, new) {
        _ if old == new => None,
        ("", _) => Some(format!("{key} = {new}")),
        (_, "") => Some(format!("{key} is no longer {old}")),
        _ => Some(format!("{key} = {new}, in place of {old}")),
    };
    let [old_roots, new_roots] = [before, after].map(|entry| some_of(&entry.roots, usize::MAX));
    let keys: BTreeSet<&str> = before.parameters.keys().chain(after.parameters.keys()).collect();
    let of_key = |key| {
        let [old, new] = [before, after].map(|entry| entry.parameters.text(key).unwrap_or_default());
        line(key, old, new)
    };
    let mut lines: Vec<String> =
        line("roots", &old_roots, &new_roots).into_iter().chain(keys.into_iter().filter_map(of_key)).collect();
    if before.is_unconfirmed && !after.is_unconfirmed && after.parameters.says_delete() {
        lines.push("confirmed".into());
    }
    lines
}
