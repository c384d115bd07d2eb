//! Makes the visits, many at a time, until none is left or the budget is spent.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::mem::replace;

use aws_sdk_s3::Client;
use futures::StreamExt;
use futures::future::join;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;

use super::agenda::Agenda;
use super::budget::Budget;
use super::inventory::Inventory;
use super::kind::RootKind;
use super::location::Location;
use super::report::{Scale, SkipReason, SurveyReport, SurveyedBucket};
use super::review;
use super::visit::{Browse, Manner, Sample, Step, Visit, Wanted};
use crate::job::listing::{Cuts, Order, Part, PartRead, Splitter};
use crate::parallel::{self, AT_ONCE};
use crate::store::s3::{Requests, S3Store};
use crate::store::{Depth, Page, Store, StoreError};

/// Splitting a listing wastes its first page. So many may be split, and one more for every so many requests.
const SPLITS: u64 = 16;
const REQUESTS_FOR_A_SPLIT: u64 = 50;
const REQUESTS_FOR_RANGES: u64 = 500;

/// The first samples are whole pages, so that a small lake is seen whole. The others have so many keys.
const LARGE_SAMPLES: u64 = 32;
const LARGE_SAMPLE: u16 = 1000;
const SAMPLE: u16 = 32;
const SHORT_PAGE: u16 = 128;
/// Its first page, a sample, and what follows the jump.
const REQUESTS_FOR_A_TABLE: u64 = 3;

/// What the walk has found of the locations themselves, by their positions.
#[derive(Default)]
struct Tops {
    unreadable: Vec<usize>,
    empty: Vec<usize>,
}

/// What one visit has listed.
#[derive(Default)]
pub struct Listed {
    pub page: Page,
    sample: Sample,
    /// Of a listing of all that is below.
    rest: Vec<Part>,
}

pub(super) struct Crawl<'a> {
    /// Each with the store of its bucket.
    locations: Vec<(&'a Location, &'a dyn Store)>,
    /// One for each location.
    splitters: Vec<Splitter<'a>>,
    /// A listing that was cut into ranges has come out of order, so the counts may lack keys.
    is_misled: Cell<bool>,
    pub scale: Scale,
    budget: Budget,
    samples: Cell<u64>,
    /// The visits that wait or are under way.
    unfinished: Cell<usize>,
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
    let requests = Requests::default();
    let store = |Location { bucket, .. }: &Location| {
        (bucket.clone(), S3Store::for_counting(&client, bucket).sharing(&requests))
    };
    let stores: BTreeMap<String, S3Store> = locations.iter().map(store).collect();
    let distinct = BTreeSet::from_iter(locations).into_iter();
    let places: Vec<_> = distinct.filter_map(|location| Some((location, stores.get(&location.bucket)?))).collect();
    let locations: Vec<_> = places.iter().map(|&(location, store)| (location, store as &dyn Store)).collect();
    let buckets = stores.iter().map(async |(name, store)| {
        let path =
            places.iter().find(|(location, _)| location.bucket == *name).map_or("", |(location, _)| &location.path);
        let (lifecycle, configuration) = store.read_lifecycle(path).await;
        SurveyedBucket { name: name.clone(), lifecycle, configuration }
    });
    let buckets = parallel::all(AT_ONCE, buckets).await;
    let begin = |order| Crawl {
        scale,
        budget: budget.clone(),
        samples: Cell::default(),
        inventory: Inventory::new(Timestamp::now(), buckets.clone()).into(),
        is_stopped,
        progress,
        ..Crawl::new(locations.clone(), order)
    };
    let mut crawl = begin(Order::Unneeded);
    let (mut tops, mut failures) = join(crawl.walk(), crawl.uploads(&places)).await;
    if crawl.is_misled.get() {
        crawl = begin(Order::Broken);
        (tops, failures) = join(crawl.walk(), crawl.uploads(&places)).await;
    }
    // Where nothing can be listed, the uploads fail for the same cause.
    for (index, error) in failures.into_iter().filter(|(index, _)| !tops.unreadable.contains(index)) {
        crawl.fail(places[index].0.url(), &error);
    }

    let (is_stopped, mut inventory) = (crawl.halt() == Some(SkipReason::Stopped), crawl.inventory.into_inner());
    let surveyed = Vec::from_iter(places.iter().map(|&(location, _)| location));
    let mut roots = inventory.take_roots(&surveyed);
    let store_of =
        |place: &Location| stores.get(&place.bucket).filter(|_| !is_stopped).map(|store| store as &dyn Store);
    review::look_into_trinos(&mut roots, store_of).await;
    let mut warnings =
        review::rule_warnings(&roots, &surveyed, store_of, |place, rule| inventory.table_under(place, rule)).await;
    let mut errors = Vec::new();
    let empty = tops.empty.iter().map(|&index| places[index]);
    let unexplained = empty
        .filter(|(location, _)| !location.path.is_empty() && !roots.iter().any(|root| location.holds(&root.place)));
    for about in parallel::all(AT_ONCE, unexplained.map(|(location, store)| review::about_empty(store, location))).await
    {
        match about {
            Ok(warning) => warnings.push(warning),
            Err(error) => errors.push(error),
        }
    }
    let urls = surveyed.into_iter().map(Location::url).collect();
    let mut report = inventory.into_report(roots, urls, scale, crawl.budget.spent());
    report.lacks_versions = stores.values().any(|store| store.only_hides());
    report.errors.extend(errors);
    report.warnings.extend(warnings.into_iter().chain(stores.values().flat_map(|store| store.warnings())));
    if tops.unreadable.len() == places.len() { Err(report.errors) } else { Ok(report) }
}

impl<'a> Crawl<'a> {
    /// With no budget of its own, for a caller that makes the visits itself.
    pub fn searching(locations: &'a [Location], store: &'a dyn Store) -> Self {
        Self::new(locations.iter().map(|location| (location, store)).collect(), Order::Broken)
    }

    fn new(locations: Vec<(&'a Location, &'a dyn Store)>, order: Order) -> Self {
        Self {
            splitters: locations.iter().map(|&(_, store)| Splitter::new(store, order, Cuts::default())).collect(),
            is_misled: false.into(),
            locations,
            scale: Scale { is_deep: false, max_requests: None },
            budget: Budget::new(None),
            samples: LARGE_SAMPLES.into(),
            unfinished: Cell::default(),
            inventory: RefCell::default(),
            is_stopped: &|| false,
            progress: &|_, _| {},
        }
    }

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
    pub fn tops(&self) -> impl Iterator<Item = Visit> {
        self.locations.iter().enumerate().map(|(location, (Location { path, .. }, _))| Visit {
            location,
            directory: path.clone(),
            weight: 1,
            part: Part::default(),
            step: Step::Browse(Browse::top(path)),
        })
    }

    async fn walk(&self) -> Tops {
        let mut agenda = Agenda::new("", self.scale.max_requests.is_none());
        agenda.add(self.tops());
        let (mut running, mut tops, mut splits) = (FuturesUnordered::new(), Tops::default(), 0);
        let mut has_answered = vec![false; self.locations.len()];
        loop {
            // No more wait than could still be made, which bounds the memory.
            let halt = self.halt();
            while let Some(visit) = agenda.shed(if halt.is_some() { 0 } else { self.budget.left() }) {
                self.inventory.borrow_mut().skip(halt.unwrap_or(SkipReason::Budget), self.url(&visit));
            }
            while running.len() < AT_ONCE
                && let Some(visit) = agenda.take()
            {
                running.push(self.list(visit));
            }
            self.unfinished.set(running.len() + agenda.waiting());
            let Some((visit, page)) = running.next().await.filter(|_| !self.is_misled.get()) else { return tops };
            let is_first = !replace(&mut has_answered[visit.location], true);
            match page {
                Ok(listed) => {
                    if is_first && listed.page.is_empty() {
                        tops.empty.push(visit.location);
                    }
                    let may_split = splits < SPLITS + self.budget.spent() / REQUESTS_FOR_A_SPLIT;
                    match visit.instead(&listed.page, may_split && running.len() + agenda.waiting() < AT_ONCE / 2) {
                        Some(parts) => {
                            splits += u64::from(matches!(visit.step, Step::Below { is_trial: false, .. }));
                            agenda.add(parts);
                        }
                        None => agenda.add(self.read(visit, listed)),
                    }
                }
                Err(error) => {
                    // A policy may allow each of a group's directories, and not the key prefix that they share.
                    if let Some(parts) = visit.parts().filter(|_| is_denied(&error)) {
                        agenda.add(parts);
                    } else if self.fail(self.url(&visit), &error) && is_first {
                        tops.unreadable.push(visit.location);
                    }
                }
            }
            self.show_progress();
        }
    }

    fn url(&self, visit: &Visit) -> String {
        self.locations[visit.location].0.url_of(&visit.path())
    }

    pub async fn list(&self, visit: Visit) -> (Visit, Result<Listed, StoreError>) {
        let listed = match &visit.step {
            Step::Browse(browse) => self.list_names(&visit, browse).await,
            Step::Below { .. } => self.list_below(&visit).await,
        };
        (visit, listed)
    }

    async fn list_names(&self, visit: &Visit, browse: &Browse) -> Result<Listed, StoreError> {
        let ((location, store), from) = (self.locations[visit.location], visit.part.from.as_ref());
        let page = if from.is_none() && self.reads_short_pages() {
            store.list_some(&visit.directory, Depth::Children, SHORT_PAGE).await?
        } else {
            store.list(&visit.directory, Depth::Children, from).await?
        };
        // A store that ignores where to begin would show the same names for ever. The jump has been noted as a gap.
        if from.is_some_and(|from| from.is_key && page.keys().any(|key| *key <= from.token)) {
            return Ok(Listed::default());
        }
        let mut sample = Sample::Absent;
        if !self.scale.is_deep
            && let Some(wanted) = browse.sample_wanted(visit, &page)
        {
            sample = self.sample(location, store, wanted).await;
        }
        Ok(Listed { page, sample, rest: Vec::new() })
    }

    async fn list_below(&self, visit: &Visit) -> Result<Listed, StoreError> {
        // Cutting wastes some requests, so it is only for the first half of a large budget.
        let can_afford = self.budget.left() > self.budget.spent() + REQUESTS_FOR_RANGES;
        let splitter = &self.splitters[visit.location];
        splitter.offer(if can_afford { AT_ONCE.saturating_sub(self.unfinished.get()) } else { 0 }, AT_ONCE);
        let PartRead::Page { entries, rest } = splitter.read(&visit.request().0, visit.part.clone()).await? else {
            self.is_misled.set(true);
            return Ok(Listed::default());
        };
        let next = rest.first().and_then(|part| part.from.clone());
        Ok(Listed { page: Page { entries, directories: Vec::new(), next }, sample: Sample::Absent, rest })
    }

    /// Among many tables, most names are read in vain. A short first page saves time, and may cost a further request.
    fn reads_short_pages(&self) -> bool {
        let can_afford = self.budget.left() > REQUESTS_FOR_A_TABLE * self.unfinished.get() as u64;
        self.samples.get() > LARGE_SAMPLES && can_afford
    }

    /// The directories that wait come before samples, since scratch is likelier there.
    async fn sample(&self, location: &Location, store: &dyn Store, Wanted { key_prefix, are_few }: Wanted) -> Sample {
        if self.budget.left() < self.unfinished.get() as u64 + self.budget.reserve() {
            return Sample::OverBudget;
        }
        let is_early = self.samples.replace(self.samples.get() + 1) < LARGE_SAMPLES;
        let most = if is_early || are_few { LARGE_SAMPLE } else { SAMPLE };
        match store.list_some(&key_prefix, Depth::All, most).await {
            Ok(mut page) => {
                self.leave_out_inner(location, &mut page);
                Sample::Taken { key_prefix, page }
            }
            Err(_) if self.budget.has_refused() => Sample::OverBudget,
            // The directories are then entered, and any failure there is reported.
            Err(_) => Sample::Absent,
        }
    }

    /// Counts a page, and returns the visits that follow from it.
    pub fn read(&self, mut visit: Visit, Listed { mut page, mut sample, rest }: Listed) -> Vec<Visit> {
        let ((location, store), mut inventory) = (self.locations[visit.location], self.inventory.borrow_mut());
        visit.narrow(&mut page);
        self.leave_out_inner(location, &mut page);
        for entry in &page.entries {
            inventory.add(location, entry);
        }
        let Step::Browse(browse) = &mut visit.step else {
            return visit.go_on_below(rest);
        };
        for entry in sample.entries().iter().filter(|entry| RootKind::of(&entry.key).is_none()) {
            inventory.note_table(location, &entry.key);
        }
        let (browse, url) = (std::mem::take(browse), location.url_of(&visit.directory));
        let manner = Manner { is_deep: self.scale.is_deep, can_jump: store.lists_in_order() };
        let sequel = browse.read(visit, &page, &mut sample, manner);
        for entry in sample.entries() {
            inventory.add(location, entry);
        }
        if let Some(reason) = sequel.skipped {
            inventory.skip(reason, url);
        }
        sequel.visits
    }
}

fn is_denied(error: &StoreError) -> bool {
    error.code.starts_with("AccessDenied")
}
