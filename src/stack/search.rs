//! What an operator's word means under each root of a stack.

use std::collections::BTreeSet;

use super::Stack;
use super::root::{Snapshot, StackRoot, snapshots_of_site};
use super::subject::{NoSubject, Subject};
use crate::domain::BadInput;
use crate::domain::error::Error;
use crate::domain::input::unwrapped;
use crate::domain::text::Escaped;
use crate::parallel::{self, AT_ONCE};
use crate::site::name::SiteName;

/// What an operator's word means under one root.
pub struct Reading {
    pub root: StackRoot,
    pub snapshot: Snapshot,
    /// If not, its site has been taken out, and nothing there is current.
    pub is_served: bool,
    /// Or why it can name nothing here.
    pub subject: Result<Subject, NoSubject>,
}

impl Reading {
    fn new(word: &str, root: StackRoot, snapshot: Snapshot, is_served: bool) -> Self {
        Self { subject: Subject::read(word, &root.site.scope, &snapshot.hosts()), root, snapshot, is_served }
    }

    /// `None` if the word can name nothing here.
    pub fn with_subject(&self) -> Option<(&Self, &Subject)> {
        Some((self, self.subject.as_ref().ok()?))
    }

    /// Whether it is a prefix, a query or a host that is known here now.
    pub fn is_known(&self) -> bool {
        let Self { root, snapshot, subject, .. } = self;
        match subject {
            Ok(Subject::Query(query)) => snapshot.knows(query, root),
            Ok(Subject::Host(host)) => snapshot.hosts().contains(host.as_str()),
            Ok(Subject::Prefix(prefix)) => snapshot.verdicts.iter().any(|one| one.row().prefix.key() == prefix.key()),
            _ => false,
        }
    }
}

pub struct Search {
    /// There is at least one. Those of the sites that are served come first.
    pub readings: Vec<Reading>,
    /// If not, a warning has named each site that could not be read.
    pub is_whole: bool,
}

impl Search {
    /// A site that cannot be read holds up no other. It fails if the word can name nothing under any root.
    pub async fn of(stack: &Stack, names: &[SiteName], word: &str) -> Result<Self, Error> {
        // A key names its root, so no other site's rows need be read. Where it names none, all can say why.
        let near = Vec::from_iter(names.iter().filter(|name| may_be_meant(stack, name, word)).cloned());
        let names = if near.iter().any(|name| stack.stored_site(name).is_some()) { &near } else { names };
        let (roots, served) = (stack.roots_of_all(names).await?, stack.names());
        let sites = Vec::from_iter(roots.chunk_by(|a, b| a.name == b.name));
        let (mut snapshots, mut errors) = (Vec::new(), Vec::new());
        for (roots, read) in
            sites.iter().zip(parallel::all(AT_ONCE, sites.iter().map(|roots| snapshots_of_site(roots))).await)
        {
            match read {
                Ok(read) => snapshots.extend(read.into_iter().map(Some)),
                Err(error) => {
                    snapshots.extend(roots.iter().map(|_| None));
                    errors.push((roots[0].name.clone(), error));
                }
            }
        }
        let read = |(root, snapshot): (StackRoot, Option<Snapshot>)| {
            let is_served = served.binary_search(&root.name).is_ok();
            Some(Reading::new(word, root, snapshot?, is_served))
        };
        let mut readings = Vec::from_iter(roots.into_iter().zip(snapshots).filter_map(read));
        if let Some((_, error)) = errors.first().filter(|_| readings.is_empty()) {
            return Err(error.clone().into());
        }
        for (name, error) in &errors {
            tracing::warn!("site {name} is left out: {error}");
        }
        readings.sort_by_key(|reading| !reading.is_served);
        let read = BTreeSet::from_iter(readings.iter().map(|reading| &reading.root.name));
        let is_whole = names.iter().all(|name| read.contains(name) || !stack.serves(name));
        if readings.iter().all(|reading| reading.subject.is_err()) {
            return Err(refusal(word, &readings, served.iter().all(|name| read.contains(name))).into());
        }
        Ok(Self { readings, is_whole })
    }
}

/// Which hosts a site knows bears on what a word means there, but not on whether it can mean anything.
fn may_be_meant(stack: &Stack, name: &SiteName, word: &str) -> bool {
    let Some((Ok(site), _)) = stack.stored_site(name) else { return true };
    site.scopes().any(|scope| Subject::read(word, scope, &BTreeSet::new()).is_ok())
}

/// What the root that is nearest to the word says of it. `has_all_sites` if no site that is served was left out.
fn refusal(word: &str, readings: &[Reading], has_all_sites: bool) -> BadInput {
    let mut refused = readings.iter().filter_map(|reading| Some((&reading.root, reading.subject.as_ref().err()?)));
    let word = Escaped(unwrapped(word));
    if let Some((root, _)) = refused.clone().find(|(_, why)| **why == NoSubject::WholeRoot) {
        let (of_site, status) = (root.name.mention(" of site "), root.commands().quoted("status"));
        return BadInput(format!("{} is the whole root{of_site}: see {status}", root.site.scope.root));
    }
    if let Some((_, NoSubject::Refused(why))) = refused.find(|(_, why)| **why != NoSubject::Outside) {
        return why.clone();
    }
    let place = match readings {
        [only] => only.root.site.scope.root.to_string(),
        _ => "each root that was searched".into(),
    };
    let effect = if has_all_sites { ", so this stack never touches it" } else { ": it may be another site's" };
    BadInput(format!("`{word}` is outside {place}{effect}"))
}
