//! What a sites file changes in a stack, as data.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use crate::cli::output::labelled;
use crate::domain::prefix::{Root, overlap};
use crate::domain::text::some_of;
use crate::ledger::order::{OrderKind, OrderRecord};
use crate::site::Mode;
use crate::site::file::SitesFile;
use crate::site::fleet::{Fleet, SiteEntry, Sites};
use crate::site::name::SiteName;

#[derive(Serialize)]
pub struct SiteChange {
    pub name: SiteName,
    /// `add`, `change` or `remove`.
    action: &'static str,
    /// What it will be in.
    mode: Option<Mode>,
    details: Vec<String>,
}

/// What is stored once the file's entries replace those of `old`. `default_root` is what `default` last swept.
pub fn merge(old: &Sites, default_root: Option<&Root>, file: &SitesFile, now: Timestamp) -> Sites {
    let mut entries = file.entries.clone();
    for (name, entry) in &mut entries {
        let before = old.entries.get(name).or(old.removed.get(name));
        // Its coordinators may be another cluster's than those that the root had.
        let takes_over = || {
            let others = old.entries.iter().chain(&old.removed).filter(|(other, _)| *other != name);
            others
                .flat_map(|(_, other)| &other.roots)
                .chain(default_root.filter(|_| !name.is_default()))
                .any(|theirs| entry.roots.iter().any(|root| overlap(root, theirs)))
        };
        let has_changed = before.is_some_and(|before| before.is_unconfirmed || !before.has_same_scratch(entry));
        let is_unconfirmed = has_changed || (!old.entries.contains_key(name) && takes_over());
        entry.is_unconfirmed = is_unconfirmed && entry.parameters.text("mode") == Some("delete");
        let served = old.entries.get(name).filter(|served| served.has_same_scratch(entry));
        entry.since = served.map_or(now, |served| served.since);
    }
    let gone =
        old.removed.clone().into_iter().chain(old.entries.clone()).filter(|(name, _)| !entries.contains_key(name));
    let mut former_roots = old.former_roots.clone();
    for (name, entry) in &entries {
        let given_up = old.roots_ever(name).filter(|root| !entry.roots.contains(root));
        former_roots.insert(name.clone(), given_up.cloned().collect());
    }
    former_roots.retain(|_, roots| !roots.is_empty());
    Sites { text: file.text.clone(), removed: gone.collect(), former_roots, entries }
}

pub fn between(old: &Sites, new: &Fleet) -> Vec<SiteChange> {
    let names: BTreeSet<&SiteName> = old.entries.keys().chain(new.sites.entries.keys()).collect();
    let change = |name: &SiteName| {
        let (action, details) = match (old.entries.get(name), new.sites.entries.get(name)) {
            (Some(before), Some(after)) if before == after => return None,
            (Some(before), Some(after)) => ("change", differences(before, after)),
            (None, Some(after)) => ("add", differences(&SiteEntry::default(), after)),
            _ => ("remove", vec!["nothing more is freed there; its history, holds and pauses stay".into()]),
        };
        let mode = new.sites.entries.get(name).and_then(|_| Some(new.open(name)?.ok()?.options.mode));
        Some(SiteChange { name: name.clone(), action, mode, details })
    };
    names.into_iter().filter_map(change).collect()
}

/// One for each site that changes, or one for the file.
pub fn orders(changes: &[SiteChange], now: Timestamp) -> Vec<OrderRecord> {
    let order = |site, detail| OrderRecord::new(now, OrderKind::SitesApply, site, detail);
    let of_site = |SiteChange { name, action, details, .. }: &SiteChange| {
        order(Some(name.clone()), [&[action.to_string()], &details[..]].concat().join("; "))
    };
    let of_file = changes.is_empty().then(|| order(None, "only the file's text".into()));
    changes.iter().map(of_site).chain(of_file).collect()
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
    if before.is_unconfirmed && !after.is_unconfirmed && after.parameters.text("mode") == Some("delete") {
        lines.push("confirmed".into());
    }
    lines
}

/// What the operator should know, whether or not it has changed.
pub fn notes(fleet: &Fleet) -> Vec<String> {
    let (entries, mut notes) = (&fleet.sites.entries, Vec::new());
    let those = |is: &dyn Fn(&SiteEntry) -> bool| {
        Some(some_of(entries.iter().filter(|(_, entry)| is(entry)).map(|(name, _)| name), 10))
            .filter(|names| !names.is_empty())
    };
    notes.extend(those(&|entry| entry.is_unconfirmed).map(|names| {
        format!(
            "A dry run for now, because a root or an engine has changed, or a root was another site's: \
             {names}. Read `scratch-reaper status --site NAME`, then apply the file with `--confirm NAME`."
        )
    }));
    let held_back = those(&|entry| fleet.mode() == Mode::DryRun && entry.parameters.text("mode") == Some("delete"));
    notes.extend(held_back.map(|names| format!("A dry run while the stack's Mode is dry-run: {names}.")));
    notes.extend(those(&|entry| entry.parameters.text("coordinators").is_none()).map(|names| {
        format!("With no coordinators, these free nothing until `scratch-reaper heartbeat --site NAME` runs: {names}.")
    }));
    notes.extend(fleet.bound.warning().map(|warning| format!("CHECK: {warning}.")));
    let mut by_address: BTreeMap<&str, Vec<&SiteName>> = BTreeMap::new();
    for (name, entry) in entries {
        let addresses = entry.parameters.text("coordinators").into_iter().flat_map(|list| list.split(','));
        addresses.for_each(|address| by_address.entry(address.trim().trim_end_matches('/')).or_default().push(name));
    }
    notes.extend(by_address.iter().filter(|(_, names)| names.len() > 1).map(|(address, names)| {
        format!(
            "CHECK: {address} is a coordinator of {}, and a cluster can speak only for its own scratch.",
            some_of(names, 10)
        )
    }));
    notes
}

impl SiteChange {
    pub fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let mode = self.mode.map_or("", |mode| if mode == Mode::Delete { ", which DELETES" } else { ", a dry run" });
        writeln!(out, "{:<8}{}{mode}", self.action.to_uppercase(), self.name)?;
        self.details.iter().try_for_each(|line| labelled(out, "          ", line))
    }
}
