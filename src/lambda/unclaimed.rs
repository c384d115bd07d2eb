//! Watches for scratch that belongs to no site: in each batch of events, and by a search once a day.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use tracing::warn;

use super::functions::{FunctionError, Functions};
use super::noted::MOST_NOTED;
use crate::domain::prefix::Root;
use crate::domain::time::{DAY, after, since};
use crate::job::ingest::Created;
use crate::parallel::{self, AT_ONCE};
use crate::site::fleet::Fleet;
use crate::site::unclaimed::Sightings;
use crate::store::s3::S3Store;
use crate::survey::{Location, RootKind, scratch_roots};

/// For each place that is searched. Each may take a sample too.
const MOST_LISTINGS: u32 = 200;
const TIME_TO_SEARCH: Duration = Duration::from_secs(30);

impl Functions {
    /// `objects` are in no site's prefix. A failure fails no message, since the cluster will write again.
    pub(super) async fn note_unclaimed(&self, fleet: &Fleet, objects: &[Created]) {
        let root_of = |object: &Created| {
            let (kind, path) = RootKind::of(&object.key).filter(|(kind, _)| kind.is_scratch())?;
            Some((Root::s3(&object.bucket, path).ok()?, kind))
        };
        let (roots, now): (BTreeSet<_>, _) = (objects.iter().filter_map(root_of).collect(), self.clock.now());
        let due = roots.iter().filter(|(root, _)| fleet.is_unclaimed(root) && self.noted.is_due(root, now));
        for noted in
            parallel::all(AT_ONCE, due.map(|(root, kind)| self.ledger.note_sighting(root, kind.as_str(), now))).await
        {
            if let Err(error) = noted {
                warn!("scratch that belongs to no site is not recorded: {error}");
            }
        }
    }

    /// If a day has passed, it searches wherever the role may list, and forgets the roots that have been claimed, or
    /// are empty and were not written to since. Under a `*` of `ScratchRoots` it may list only a root that it knows.
    pub(super) async fn search_unclaimed(&self, fleet: &Fleet, known: &Sightings) -> Result<(), FunctionError> {
        let began = self.clock.now();
        if known.last_search.is_some_and(|last| since(began, last) < DAY) {
            return Ok(());
        }
        // First, so that a search which fails or crashes is not made again each minute.
        self.ledger.note_search(began).await?;
        let mut places: BTreeSet<Root> = fleet.allowed_roots().directories().collect();
        places.extend(known.roots.iter().map(|sighting| sighting.root.clone()));
        places.extend(fleet.sites.removed.values().flat_map(|entry| entry.roots.clone()));
        places.retain(|place| fleet.is_unclaimed(place));
        let searches = places.iter().map(|place| self.search(fleet, place, after(began, TIME_TO_SEARCH)));
        let (mut found, mut unsearched) = (BTreeMap::new(), BTreeSet::new());
        for (place, (roots, is_whole)) in places.iter().zip(parallel::all(AT_ONCE, searches).await) {
            found.extend(roots);
            unsearched.extend((!is_whole).then_some(place));
        }
        let notes =
            found.iter().take(MOST_NOTED).map(|(root, kind)| self.ledger.note_sighting(root, kind.as_str(), began));
        parallel::try_all(AT_ONCE, notes).await?;
        let gone = known.roots.iter().filter(|sighting| {
            let is_empty = !found.contains_key(&sighting.root) && !unsearched.contains(&sighting.root);
            !fleet.is_unclaimed(&sighting.root) || is_empty && since(began, sighting.last_seen) >= DAY
        });
        parallel::try_all(AT_ONCE, gone.map(|sighting| self.ledger.forget_sighting(&sighting.root))).await?;
        Ok(())
    }

    /// Also says whether all of the place was searched.
    async fn search(&self, fleet: &Fleet, place: &Root, stop_by: Timestamp) -> (Vec<(Root, RootKind)>, bool) {
        let bucket = place.bucket().unwrap_or_default();
        let (store, location) =
            (S3Store::for_counting(self.s3(), bucket), Location { bucket: bucket.into(), path: place.path().into() });
        let is_known = |path: &str| !Root::s3(bucket, path).is_ok_and(|root| fleet.is_unclaimed(&root));
        let (mut listings, mut is_whole) = (0, true);
        let may_list = || {
            listings += 1;
            is_whole = listings <= MOST_LISTINGS && self.clock.now() < stop_by;
            is_whole
        };
        let found = scratch_roots(&store, &location, is_known, may_list).await;
        if let Some(error) = &found.error {
            warn!("{place} was not searched for scratch that belongs to no site: {error}");
        }
        let roots = found.roots.iter().filter_map(|(kind, path)| Some((Root::s3(bucket, path).ok()?, *kind)));
        (roots.collect(), is_whole && found.error.is_none())
    }
}
