//! How long garbage may last, by the table of docs/safety.md. It is checked each minute after the storm.

use scratch_reaper::ledger::Ledger;

use crate::bucket::Owner;
use crate::checks::Property;
use crate::cluster::Daemon;
use crate::engines::Kind;
use crate::plan::{DAY, HOUR, MINUTE, Ms, SECOND, ms};
use crate::world::{Event, Time, World, at_once};

/// What the bounds add for a dead sweeper's lease, the schedules and two lists.
pub const ROUNDS: Ms = 8 * MINUTE;

impl World {
    /// Whether a healthy stack frees it within minutes of its query's end: the query was listed and has not written
    /// since its end, or its writer is still in the views.
    pub fn has_proof(&self, spill: usize) -> bool {
        let (query, writer) = (self.spills[spill].query, &self.daemons[self.spills[spill].daemon]);
        let wrote_late = self.queries[query].ended.is_some_and(|end| self.last_write_of(query) > end);
        self.heard.listed_at(query).is_some() && !wrote_late || writer.died.is_none() && self.has_views()
    }

    fn has_views(&self) -> bool {
        self.plan.engine == Kind::Impala && self.plan.route.has_views() && self.living(Daemon::is_ours).len() > 1
    }

    /// An address that was given, or an item, has no coordinator behind it. Another cluster's addresses are no longer
    /// given after the storm, but its items stay.
    fn has_silent_source(&self) -> bool {
        let is_vacant =
            |old: &Daemon| self.living(|other| other.cluster == old.cluster && other.host == old.host).is_empty();
        let may_be_source = |daemon: &&Daemon| daemon.coordinator && (daemon.is_ours() || !self.plan.route.is_polled());
        self.daemons.iter().filter(may_be_source).any(is_vacant)
    }

    /// When this must be gone; `None` if it is no garbage, or has no bound.
    fn deadline(&self, owner: Owner) -> Option<Ms> {
        let (plan, timeouts) = (&self.plan, self.plan.settings.timeouts);
        let scans = self.scan_interval;
        let (from, daemon, is_quick) = match owner {
            Owner::Foreign => return None,
            Owner::Spill(at) => {
                let spill = &self.spills[at];
                let from = self.queries[spill.query].ended?.max(self.last_write_of(spill.query));
                if plan.healthy {
                    return self.has_proof(at).then_some(from.max(self.stack_resumed()) + ROUNDS);
                }
                let lost_none = self.daemons.iter().all(|daemon| !daemon.coordinator || daemon.died.is_none());
                (from, spill.daemon, lost_none && self.has_views() && self.daemons[spill.daemon].died.is_none())
            }
            Owner::Host(_) if plan.healthy => return None,
            Owner::Host(daemon) => {
                let host = &self.daemons[daemon].host;
                let deaths = self.daemons.iter().filter(|other| other.host == *host).map(|other| other.died);
                let last_death = deaths.collect::<Option<Vec<Ms>>>()?.into_iter().max()?;
                let directory = format!("{}{host}/", plan.roots[0]);
                if self.bucket.under(&directory).any(|(_, object)| object.owner == Owner::Foreign) {
                    return None;
                }
                (last_death + MINUTE, daemon, false)
            }
        };
        if self.daemons[daemon].root != plan.roots[0] {
            return None;
        }
        let last_write = self.daemons.iter().map(|daemon| daemon.last_write).fold(from, Ord::max);
        let (from, wait) = match timeouts.cluster_timeout.filter(|_| self.has_silent_source()) {
            _ if is_quick => (from, timeouts.query_grace),
            Some(week) => (last_write, week.max(timeouts.orphan_age)),
            None => (last_write, timeouts.orphan_age),
        };
        // A host's marker goes at the scan after the one that finds nothing under it.
        let second_scan = if let Owner::Host(_) = owner { scans } else { 0 };
        let retries = if self.coverage.contains_key("a prefix backs off") { HOUR.min(plan.storm) } else { 0 };
        // A sweeper with a backlog deletes for more than half of the time.
        let backlog = (2 * SECOND * self.deleted_in_calm).checked_div(plan.options.max_delete_rate.into()).unwrap_or(0);
        Some(from.max(plan.storm) + ms(wait).max(scans).max(retries) + second_scan + backlog + ROUNDS)
    }

    pub fn inspect(&mut self) {
        let garbage = self.bucket.objects.iter().map(|((key, _), object)| (Property::GarbageGoes, key, object.owner));
        let rows = at_once(self.ledger.rows(&self.scope())).rows;
        let has_row = |prefix: &str| rows.binary_search_by(|row| row.prefix.key().cmp(prefix)).is_ok();
        let tracked = self.spills.iter().enumerate().filter(|(_, spill)| has_row(&spill.prefix));
        let rows = tracked.map(|(at, spill)| (Property::StaleRowsGo, &spill.prefix, Owner::Spill(at)));
        let due = garbage.chain(rows).filter_map(|(property, key, owner)| Some((self.deadline(owner)?, property, key)));
        // A deadline that keeps moving must not keep the run from ending.
        let latest = self.plan.storm + 20 * DAY;
        match due.min_by_key(|&(deadline, ..)| deadline).map(|(at, property, key)| (at.min(latest), property, key)) {
            None => self.is_clean = true,
            Some((deadline, property, key)) if deadline < self.now => {
                self.violate(property, format!("{key} is still there, and had to be gone by {}", Time(deadline)));
            }
            Some(_) => self.at(self.now + MINUTE, Event::Inspect),
        }
    }
}
