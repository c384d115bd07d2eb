//! Makes the visits, many at a time, until none is left or the budget is spent.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::iter::from_fn;
use std::mem::replace;

use aws_sdk_s3::Client;
use futures::StreamExt;
use futures::future::{join, join_all};
use futures::stream::FuturesUnordered;
use jiff::Timestamp;

use super::agenda::Agenda;
use super::budget::Budget;
use super::inventory::Inventory;
use super::kind::RootKind;
use super::location::Location;
use super::report::{Scale, SkipReason, SurveyReport};
use super::visit::{Browse, Step, Visit};
use crate::domain::prefix::{Root, common_key_prefix};
use crate::store::s3::S3Store;
use crate::store::{Page, Store, StoreError};

/// Requests under way at once.
pub(super) const WORKERS: usize = 32;
/// Splitting a listing wastes its first page. So many may be split, and one more for every so many requests.
const SPLITS: u64 = 16;
const REQUESTS_FOR_A_SPLIT: u64 = 50;

/// The search for one root: so many rounds of so many listings, one page each.
const ROUNDS: usize = 6;
const LISTINGS: usize = 4;

pub(super) struct Crawl<'a> {
    /// Each with the store of its bucket.
    locations: Vec<(&'a Location, &'a dyn Store)>,
    pub scale: Scale,
    budget: Budget,
    pub inventory: RefCell<Inventory>,
    is_stopped: &'a dyn Fn() -> bool,
    progress: &'a dyn Fn(u64, u64),
}

/// `progress` is told the requests sent and the bytes found so far. It fails only if no location can be listed.
pub async fn survey(
    client: &Client,
    locations: &[Location],
    scale: Scale,
    is_stopped: &dyn Fn() -> bool,
    progress: &dyn Fn(u64, u64),
) -> Result<SurveyReport, Vec<String>> {
    let budget = Budget::new(scale.max_requests);
    let client = budget.bind(client);
    let store = |location: &Location| (location.bucket.clone(), S3Store::for_counting(&client, &location.bucket));
    let stores: BTreeMap<String, S3Store> = locations.iter().map(store).collect();
    let distinct = BTreeSet::from_iter(locations).into_iter();
    let places: Vec<_> = distinct.filter_map(|location| Some((location, stores.get(&location.bucket)?))).collect();
    let locations = places.iter().map(|&(location, store)| (location, store as &dyn Store)).collect();
    let inventory = Inventory::new(Timestamp::now()).into();
    let crawl = Crawl { locations, scale, budget, inventory, is_stopped, progress };
    let (unreadable, failures) = join(crawl.walk(), crawl.uploads(&places)).await;
    // Where nothing can be listed, the uploads fail for the same cause.
    for (index, error) in failures.into_iter().filter(|(index, _)| !unreadable.contains(index)) {
        crawl.fail(places[index].0.url(), &error);
    }
    let urls = places.iter().map(|(location, _)| location.url()).collect();
    let mut report = crawl.inventory.into_inner().into_report(urls, scale, crawl.budget.spent());
    report.warnings.extend(stores.values().flat_map(|store| store.warnings()));
    if unreadable.len() == places.len() { Err(report.errors) } else { Ok(report) }
}

/// The path of a root of this kind that a few listings find, from this root's parent outwards. A listing that is
/// refused is passed over.
pub async fn nearest_root(store: &dyn Store, root: &Root, kind: RootKind) -> Option<String> {
    let (bucket, path) = (root.bucket()?, root.path());
    let parents = path.match_indices('/').rev().skip(1).map(|(slash, _)| &path[..=slash]).chain([""]);
    let parents: Vec<_> = parents.map(|path| Location { bucket: bucket.into(), path: path.into() }).collect();
    let crawl = Crawl {
        locations: parents.iter().map(|parent| (parent, store)).collect(),
        scale: Scale { is_deep: false, max_requests: None },
        budget: Budget::new(None),
        inventory: RefCell::default(),
        is_stopped: &|| false,
        progress: &|_, _| {},
    };
    let mut agenda = Agenda::new(path, false);
    agenda.add(crawl.tops());
    // In rounds, so that what is found does not depend on which answer comes first.
    for _ in 0..ROUNDS {
        let round = from_fn(|| agenda.take()).take(LISTINGS).map(|visit| crawl.list(visit));
        for (visit, page) in join_all(round).await {
            agenda.add(page.map(|page| crawl.read(visit, page)).unwrap_or_default());
        }
        let inventory = crawl.inventory.borrow();
        if let Some(found) = inventory.paths(kind).max_by_key(|found| common_key_prefix(found, path).len()) {
            return Some(found.into());
        }
    }
    None
}

impl Crawl<'_> {
    /// Why no more requests are sent.
    pub fn halt(&self) -> Option<SkipReason> {
        if (self.is_stopped)() {
            return Some(SkipReason::Stopped);
        }
        (self.budget.left() == 0).then_some(SkipReason::Budget)
    }

    /// Says whether the store is at fault, and not the budget.
    fn fail(&self, url: String, error: &StoreError) -> bool {
        let mut inventory = self.inventory.borrow_mut();
        if !is_denied(error) && self.budget.has_refused() {
            inventory.skip(SkipReason::Budget, url);
            return false;
        }
        inventory.fail(if is_denied(error) { SkipReason::Denied } else { SkipReason::Failed }, url, error);
        true
    }

    /// A location inside another is surveyed as its own, so the outer one leaves it out.
    pub fn leave_out_inner(&self, outer: &Location, page: &mut Page) {
        for (inner, _) in self.locations.iter().filter(|(other, _)| outer.surrounds(other)) {
            page.entries.retain(|entry| !entry.key.starts_with(&inner.path));
            page.directories.retain(|key| !key.starts_with(&inner.path));
        }
    }

    pub fn show_progress(&self) {
        (self.progress)(self.budget.spent(), self.inventory.borrow().bytes());
    }

    /// The first visit to each location.
    fn tops(&self) -> impl Iterator<Item = Visit> {
        self.locations.iter().enumerate().map(|(location, (Location { path, .. }, _))| Visit {
            location,
            directory: path.clone(),
            weight: 1,
            from: None,
            step: Step::Browse(Browse::top(path)),
        })
    }

    /// Returns the locations that could not be listed at all.
    async fn walk(&self) -> Vec<usize> {
        let mut agenda = Agenda::new("", self.scale.max_requests.is_none());
        agenda.add(self.tops());
        let (mut running, mut unreadable, mut splits) = (FuturesUnordered::new(), Vec::new(), 0);
        let mut has_answered = vec![false; self.locations.len()];
        loop {
            // No more wait than could still be made, which bounds the memory.
            let halt = self.halt();
            while let Some(visit) = agenda.shed(if halt.is_some() { 0 } else { self.budget.left() }) {
                self.inventory.borrow_mut().skip(halt.unwrap_or(SkipReason::Budget), self.url(&visit));
            }
            while running.len() < WORKERS
                && let Some(visit) = agenda.take()
            {
                running.push(self.list(visit));
            }
            let Some((visit, page)) = running.next().await else { return unreadable };
            let is_first = !replace(&mut has_answered[visit.location], true);
            match page {
                Ok(page) => {
                    let may_split = splits < SPLITS + self.budget.spent() / REQUESTS_FOR_A_SPLIT;
                    match visit.instead(&page, may_split && running.len() + agenda.waiting() < WORKERS / 2) {
                        Some(parts) => {
                            splits += u64::from(matches!(visit.step, Step::Below { is_trial: false, .. }));
                            agenda.add(parts);
                        }
                        None => agenda.add(self.read(visit, page)),
                    }
                }
                Err(error) => {
                    // A policy may allow each of a group's directories, and not the key prefix that they share.
                    if let Some(parts) = visit.parts().filter(|_| is_denied(&error)) {
                        agenda.add(parts);
                    } else if self.fail(self.url(&visit), &error) && is_first {
                        unreadable.push(visit.location);
                    }
                }
            }
            self.show_progress();
        }
    }

    fn url(&self, visit: &Visit) -> String {
        self.locations[visit.location].0.url_of(&visit.path())
    }

    async fn list(&self, visit: Visit) -> (Visit, Result<Page, StoreError>) {
        let ((_, store), (prefix, depth)) = (self.locations[visit.location], visit.request());
        let page = store.list(&prefix, depth, visit.from.as_ref()).await;
        (visit, page)
    }

    /// Counts a page, and returns the visits that follow from it.
    fn read(&self, mut visit: Visit, mut page: Page) -> Vec<Visit> {
        let ((location, _), mut inventory) = (self.locations[visit.location], self.inventory.borrow_mut());
        visit.narrow(&mut page);
        self.leave_out_inner(location, &mut page);
        for entry in &page.entries {
            inventory.add(location, entry);
        }
        let Step::Browse(browse) = &mut visit.step else {
            return Vec::from_iter(page.next.map(|next| visit.go_on(next)));
        };
        let (browse, url) = (std::mem::take(browse), location.url_of(&visit.directory));
        let sequel = browse.read(visit, page, self.scale.is_deep);
        if let Some(reason) = sequel.skipped {
            inventory.skip(reason, url);
        }
        sequel.visits
    }
}

fn is_denied(error: &StoreError) -> bool {
    error.code.starts_with("AccessDenied")
}
