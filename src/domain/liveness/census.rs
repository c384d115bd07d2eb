//! What the coordinators' answers prove, taken together, and whose answers it takes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Liveness;
use super::clocks::LONGEST_GAP;
use super::cluster_id::ClusterId;
use super::clusters::Standing;
use super::daemons::{Coordinator, List, Writer};
use crate::domain::controls::Controls;
use crate::domain::heartbeat::Member;
use crate::domain::id::QueryId;
use crate::domain::settings::Settings;
use crate::domain::time::{MINUTE, after, since};
use crate::domain::verdict::{Evidence, Missing};
use crate::domain::writer::WriterKey;

/// The coordinators that are not dead, and anything that may hide one.
pub struct Census<'a> {
    liveness: &'a Liveness,
    settings: &'a Settings,
    living: Vec<Living<'a>>,
    /// The keys that lead to the living.
    keys: BTreeSet<WriterKey>,
    staffed: BTreeSet<ClusterId>,
    blind_spots: Vec<BlindSpot>,
}

struct Living<'a> {
    /// Its address or, while a successor has that too, its id.
    name: Arc<str>,
    coordinator: &'a Coordinator,
    standing: Standing,
}

struct BlindSpot {
    missing: Missing,
    /// The clusters that it may hide a coordinator of. Empty for any.
    clusters: BTreeSet<ClusterId>,
    /// Something there is alive, and may be any daemon at all.
    may_be_any_daemon: bool,
}

/// Whose coordinators may run the query of some scratch.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    KnownCluster(ClusterId),
    /// The writer is unknown, or its cluster has ended.
    Anyone,
}

impl Liveness {
    pub fn census<'a>(&'a self, controls: &Controls, settings: &'a Settings) -> Census<'a> {
        let coordinators: Vec<_> = self.coordinators.iter().filter(|(_, known)| !known.is_retired(controls)).collect();
        let mut newest: BTreeMap<String, Timestamp> = BTreeMap::new();
        for (_, known) in &coordinators {
            let at = newest.entry(known.member.address()).or_insert(known.identified);
            *at = known.identified.max(*at);
        }
        let living = coordinators.iter().map(|&(key, coordinator)| {
            let address = coordinator.member.address();
            let has_successor = newest.get(&address).is_some_and(|&at| at > coordinator.identified);
            Living {
                name: if has_successor { key.as_str().into() } else { address.into() },
                coordinator,
                standing: self.standing(coordinator.cluster),
            }
        });
        Census {
            liveness: self,
            settings,
            living: living.collect(),
            keys: coordinators.iter().map(|(_, known)| known.member.writer_key(settings)).collect(),
            staffed: coordinators.iter().map(|(_, known)| known.cluster).collect(),
            blind_spots: self.blind_spots(controls, settings),
        }
    }

    fn blind_spots(&self, controls: &Controls, settings: &Settings) -> Vec<BlindSpot> {
        let for_all = |missing, may_be_any_daemon| BlindSpot { missing, clusters: BTreeSet::new(), may_be_any_daemon };
        let unreadable = self.unreadable_heartbeats(controls);
        let mut spots: Vec<_> =
            unreadable.map(|(name, _)| for_all(Missing::ReadableHeartbeat(name.into()), true)).collect();
        for (seat, spot) in &self.unidentified {
            let is_unreadable = self.beats.get(seat).is_some_and(|beat| beat.unreadable);
            if is_unreadable || spot.is_retired(seat, controls) || spot.is_given && !settings.polled {
                continue;
            }
            let seated = self.coordinators.values().filter(|known| known.sits_at(seat)).map(|known| known.cluster);
            let is_anyones = seated.clone().all(|id| self.standing(id).is_contradicted());
            let former = self.clusters.iter().filter(|(_, cluster)| cluster.given.contains(seat)).map(|(&id, _)| id);
            let clusters: BTreeSet<ClusterId> = seated.chain(former).collect();
            let missing = Missing::Answer(seat.as_str().into());
            if spot.answers(settings) && is_anyones {
                spots.push(for_all(Missing::Identity(seat.as_str().into()), true));
            } else if spot.is_given && spot.unviewed < settings.timeouts.host_timeout {
                // A silent address counts as a coordinator until views have left it out for the host timeout.
                spots.push(for_all(missing, false));
            } else if spot.answers(settings) {
                spots.push(BlindSpot { missing, clusters: self.with_successors(clusters), may_be_any_daemon: false });
            }
        }
        spots
    }

    /// What answers in a cluster's seat may be of one that has come up since that cluster was last heard. After
    /// an outage, one round reads both the old cluster's last heartbeats and the new one's first.
    fn with_successors(&self, mut ids: BTreeSet<ClusterId>) -> BTreeSet<ClusterId> {
        let last_heard = ids.iter().filter_map(|id| self.clusters.get(id)?.clocks.last_heard).min();
        let later = self.clusters.iter().filter(|(_, cluster)| cluster.first_heard >= last_heard);
        ids.extend(later.map(|(&id, _)| id));
        ids
    }
}

impl<'a> Census<'a> {
    /// Each with its name.
    pub fn living(&self) -> impl ExactSizeIterator<Item = (&Arc<str>, &'a Coordinator)> {
        self.living.iter().map(|living| (&living.name, living.coordinator))
    }

    /// Whether some coordinator has given one list at most.
    pub fn lacks_a_second_list(&self) -> bool {
        self.living.iter().any(|living| living.coordinator.previous.is_none())
    }

    /// Something alive that has not said who it is. It might be any daemon, so no silence proves anything meanwhile.
    pub fn anonymous(&self) -> Option<&Missing> {
        self.blind_spots.iter().find(|spot| spot.may_be_any_daemon).map(|spot| &spot.missing)
    }

    /// The addresses that may hide a coordinator of this daemon's cluster.
    pub fn hiding_places(&self, daemon: &Member) -> impl Iterator<Item = &str> {
        let owner = self.liveness.cluster_of(daemon).map_or(Owner::Anyone, Owner::KnownCluster);
        self.spots(owner).filter_map(|missing| match missing {
            Missing::Answer(seat) | Missing::Identity(seat) => Some(&**seat),
            _ => None,
        })
    }

    /// That some source lists this query as running.
    pub fn listing(&self, query: &QueryId) -> Option<Evidence> {
        let listed = self.lister(query).map(|(coordinator, at)| Evidence::Listed { coordinator, at });
        listed.or_else(|| self.liveness.word.listing(query))
    }

    /// For each source of lists, the coordinators first: that it lacks a query which none lists, or what is missing.
    pub fn absences(
        &self,
        writers: &[(WriterKey, &Writer)],
        query: Option<&QueryId>,
        last_write: Timestamp,
    ) -> impl Iterator<Item = Result<Evidence, Missing>> {
        let censuses = self.absence(writers, query, last_write).map(|censuses| Evidence::Absent { censuses });
        [censuses].into_iter().chain(self.liveness.word.absence(last_write, self.settings.timeouts.query_grace))
    }

    /// That some source has seen this host die, so that no silence need be waited for.
    pub fn death_of(&self, host: &str) -> Option<Evidence> {
        self.liveness.word.dead_hosts.contains(host).then_some(Evidence::DeclaredDead)
    }

    /// The same, for every daemon that uses the root.
    pub fn end_of_all(&self) -> Option<Evidence> {
        self.liveness.word.cluster_stopped.then_some(Evidence::DeclaredStopped)
    }

    /// A coordinator that filters its list, and has not said whether this query has ended.
    pub fn unconfirmed(&self, query: &QueryId) -> Option<Missing> {
        let is_unsure = |latest: &List| !latest.list.proves_absent(query);
        let unsure = self.living.iter().find(|living| living.coordinator.latest.as_ref().is_some_and(is_unsure));
        unsure.map(|living| Missing::Confirmation(living.name.clone()))
    }

    /// The coordinator that last listed this query, and when we learned of it. Any cluster's list keeps.
    pub fn lister(&self, query: &QueryId) -> Option<(Arc<str>, Timestamp)> {
        self.listed_in(query, |coordinator| coordinator.latest.as_ref())
    }

    /// As `lister`, for the lists before the last that we learned of after `time`.
    pub fn earlier_lister(&self, query: &QueryId, time: Timestamp) -> Option<(Arc<str>, Timestamp)> {
        self.listed_in(query, |coordinator| coordinator.previous.as_ref().filter(|list| list.taken.not_after > time))
    }

    /// Those in any coordinator's last two lists.
    pub fn listed_queries(&self) -> BTreeSet<&'a QueryId> {
        let lists = self.living.iter().flat_map(|living| [&living.coordinator.latest, &living.coordinator.previous]);
        lists.flatten().flat_map(|list| &list.list.running).collect()
    }

    fn listed_in(
        &self,
        query: &QueryId,
        list_of: impl Fn(&Coordinator) -> Option<&List>,
    ) -> Option<(Arc<str>, Timestamp)> {
        self.living.iter().find_map(|living| {
            let list = list_of(living.coordinator).filter(|list| list.list.running.contains(query))?;
            Some((living.name.clone(), list.taken.not_after))
        })
    }

    /// Whether a daemon is known, in a cluster that may spill here.
    pub fn may_write_here(&self, writer: &Writer) -> bool {
        writer.cluster.is_some_and(|id| !self.liveness.standing(id).is_contradicted())
    }

    /// How much longer a known writer must stay silent to be dead; `None` if it is not silent, or its silence says nothing.
    pub fn time_to_live(&self, key: &WriterKey, writer: &Writer) -> Option<Duration> {
        let id = writer.cluster?;
        let cluster = self.liveness.clusters.get(&id)?;
        // Silence alone never kills a coordinator, so it does not free what one wrote either. And until format 1's
        // coordinators are accounted for, its writers may be of a cluster that is not being heard.
        if self.keys.contains(key)
            || id == ClusterId::INHERITED && self.staffed.contains(&id)
            || !self.may_write_here(writer)
        {
            return None;
        }
        // Its cluster has ended while another is heard, so no view of its own will ever leave it out.
        let timeout = self.settings.timeouts.host_timeout;
        if cluster.ended.is_some() && cluster.clocks.silence >= timeout && self.liveness.site.silence < timeout {
            return Some(Duration::ZERO);
        }
        writer.time_to_live(self.settings).filter(|_| !writer.silence().is_zero())
    }

    /// When two complete censuses ended that began after `last_write` and both lack `query`; or what is missing.
    /// `writers` are the records under which the scratch's writer is known.
    ///
    /// It asks this of the coordinators that are alive *now*, so one that we have only just learned of voids the
    /// censuses that were taken without it.
    pub fn absence(
        &self,
        writers: &[(WriterKey, &Writer)],
        query: Option<&QueryId>,
        last_write: Timestamp,
    ) -> Result<[Timestamp; 2], Missing> {
        // A daemon that pushes under its host's name may be in a view under its id, or the other way round.
        let is_placed = |writer: &&Writer| writer.cluster != Some(ClusterId::VIEWLESS) || self.is_staffed(writer);
        let all = writers.iter().map(|&(_, writer)| writer);
        let has_place = all.clone().any(|writer| is_placed(&writer));
        let mut owners = all.filter(|writer| !has_place || is_placed(writer)).map(|writer| self.owner(writer));
        let first = self.absence_for(owners.next().unwrap_or(Owner::Anyone), query, last_write)?;
        owners.try_fold(first, |_, owner| self.absence_for(owner, query, last_write))
    }

    fn is_staffed(&self, writer: &Writer) -> bool {
        writer.cluster.is_some_and(|id| self.staffed.contains(&id))
    }

    /// A census says something about a known writer only if that writer's cluster took part in it, or has ended.
    fn owner(&self, writer: &Writer) -> Owner {
        let Some(id) = writer.cluster.filter(|&id| id != ClusterId::INHERITED) else { return Owner::Anyone };
        let has_ended = self.liveness.clusters.get(&id).is_some_and(|cluster| cluster.ended.is_some());
        // No view will ever place a daemon that has died, or one of an engine whose views list only coordinators.
        let is_unplaceable = id == ClusterId::VIEWLESS
            && !self.is_staffed(writer)
            && (!self.settings.engine.views_list_writers || writer.time_to_live(self.settings) == Some(Duration::ZERO));
        if has_ended || is_unplaceable { Owner::Anyone } else { Owner::KnownCluster(id) }
    }

    fn spots(&self, owner: Owner) -> impl Iterator<Item = &Missing> {
        let concerns = move |spot: &&BlindSpot| match owner {
            Owner::KnownCluster(id) => spot.clusters.is_empty() || spot.clusters.contains(&id),
            Owner::Anyone => true,
        };
        self.blind_spots.iter().filter(concerns).map(|spot| &spot.missing)
    }

    /// The coordinators that must answer; or why none of them can speak for this owner.
    fn electorate(&self, owner: Owner) -> Result<impl Iterator<Item = &Living<'a>>, Missing> {
        let is_owners = move |living: &&Living| match owner {
            Owner::KnownCluster(id) => living.coordinator.cluster == id,
            Owner::Anyone => true,
        };
        let speaks = move |living: &&Living| is_owners(living) && !living.standing.is_contradicted();
        if !self.living.iter().any(|living| speaks(&living)) {
            return Err(match self.living.iter().find(is_owners).map(|living| &living.standing) {
                Some(Standing::Contradicted(root)) => Missing::RightCluster(root.url().into()),
                _ => Missing::Coordinator,
            });
        }
        Ok(self.living.iter().filter(move |living| speaks(living) || !self.is_apart(living.coordinator.cluster, owner)))
    }

    /// Views can be partial. So a cluster counts as another only once the owner's views have left it out for the host
    /// timeout, and a daemon that lists nobody else never does while it gives signs of life.
    fn is_apart(&self, id: ClusterId, owner: Owner) -> bool {
        let Some(cluster) = self.liveness.clusters.get(&id).filter(|_| id != ClusterId::INHERITED) else {
            return false;
        };
        let time = match owner {
            Owner::KnownCluster(owner) => cluster.apart.get(&owner),
            Owner::Anyone => cluster.apart.values().max(),
        };
        self.settings.engine.lone_coordinators || time.is_some_and(|&time| time >= self.settings.timeouts.host_timeout)
    }

    fn absence_for(
        &self,
        owner: Owner,
        query: Option<&QueryId>,
        last_write: Timestamp,
    ) -> Result<[Timestamp; 2], Missing> {
        if let Some(spot) = self.spots(owner).next() {
            return Err(spot.clone());
        }
        // The grace is also the time that a new coordinator has to show in a view, so we must have looked that late.
        let settled = after(last_write, self.settings.timeouts.query_grace.saturating_sub(MINUTE));
        let mut answers = Vec::new();
        for Living { name, coordinator, .. } in self.electorate(owner)? {
            let (Some(previous), Some(latest)) = (&coordinator.previous, &coordinator.latest) else {
                return Err(Missing::Answer(name.clone()));
            };
            for List { taken, list } in [latest, previous] {
                match query {
                    _ if !taken.is_after(last_write) => return Err(Missing::Answer(name.clone())),
                    Some(query) if list.running.contains(query) => return Err(Missing::SecondCensus),
                    Some(query) if !list.proves_absent(query) => return Err(Missing::Confirmation(name.clone())),
                    _ => {}
                }
            }
            if latest.taken.not_before < Some(settled) {
                return Err(Missing::Answer(name.clone()));
            }
            answers.push((name, previous.taken.not_after, latest.taken.not_after));
        }
        // The second census follows the first, so the old answers of a coordinator that has gone mute are not paired
        // with the others' new ones for ever.
        let first = answers.iter().map(|&(_, previous, _)| previous).fold(last_write, Ord::max);
        match answers.iter().find(|&&(_, _, latest)| latest <= first) {
            Some((name, ..)) => Err(Missing::Answer(Arc::clone(name))),
            None => Ok([first, answers.iter().map(|&(_, _, latest)| latest).fold(first, Ord::max)]),
        }
    }

    /// What keeps the census from being complete and up to date. Empty if nothing does.
    pub fn gaps(&self, now: Timestamp) -> Vec<Missing> {
        self.gaps_for(Owner::Anyone, now)
    }

    /// The gaps that an answer would close. Whether it is the right cluster may still be shown by its keys.
    pub fn unanswered(&self, now: Timestamp) -> impl Iterator<Item = Missing> + use<> {
        self.gaps(now).into_iter().filter(|gap| !matches!(gap, Missing::RightCluster(_)))
    }

    fn gaps_for(&self, owner: Owner, now: Timestamp) -> Vec<Missing> {
        let last_round = self.liveness.last_poll.filter(|_| self.settings.polled);
        let is_current = |List { taken, .. }: &List| {
            since(now, taken.not_after) <= LONGEST_GAP && Some(taken.not_after) >= last_round
        };
        let spots = self.spots(owner).cloned();
        match self.electorate(owner) {
            Ok(electorate) => {
                let mute = electorate.filter(|living| !living.coordinator.latest.as_ref().is_some_and(is_current));
                mute.map(|living| Missing::Answer(living.name.clone())).chain(spots).collect()
            }
            Err(Missing::Coordinator) if self.spots(owner).next().is_some() => spots.collect(),
            Err(missing) => spots.chain([missing]).collect(),
        }
    }

    /// Whether scratch was written after `time` for which there is no complete census. A suspended cluster writes none.
    pub fn is_blind_to_writes_after(&self, time: Timestamp, now: Timestamp) -> bool {
        let clusters = self.liveness.clusters.iter().map(|(&id, cluster)| match self.staffed.contains(&id) {
            true => (Owner::KnownCluster(id), cluster.last_write),
            false => (Owner::Anyone, cluster.last_write),
        });
        let mut writes = clusters.chain([(Owner::Anyone, self.liveness.last_unclaimed_write())]);
        writes.any(|(owner, write)| write > Some(time) && !self.gaps_for(owner, now).is_empty())
    }
}
