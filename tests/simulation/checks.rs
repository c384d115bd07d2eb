//! Safety and the audit trail, checked at each delete, and cleanliness, checked each minute after the storm.

use scratch_reaper::domain::audit::Reason;
use scratch_reaper::domain::controls::HoldTarget;
use scratch_reaper::ledger::Ledger;
use scratch_reaper::site::Mode;

use crate::bucket::{Object, Owner, State};
use crate::engines::Kind;
use crate::plan::{HOUR, MINUTE, Ms, SECOND, Sabotage, ms};
use crate::ports::Life;
use crate::world::{Event, Time, World, at_once, note, timestamp};

/// What the bounds of docs/guarantee.md add for a dead sweeper's lease, the schedules and two censuses.
const ROUNDS: Ms = 8 * MINUTE;
/// How often a long sweep reads the heartbeats again.
const REFRESH: Ms = 30 * SECOND;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Property {
    LiveDataStays,
    ForeignKeysStay,
    HeldDataStays,
    DirectoriesGoLast,
    GarbageGoes,
    StaleRowsGo,
    DeletesAreAudited,
    DryRunPredicts,
    SitesStayApart,
    SitesShareTheRate,
    NoSiteHoldsUpAnother,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Violation {
    pub property: Property,
    pub what: String,
}

impl World {
    pub fn violate(&mut self, property: Property, what: String) {
        note!(self, "VIOLATION of {property:?}: {what}");
        self.violation.get_or_insert(Violation { property, what });
    }

    /// Judges a delete as it takes effect. `sent` is when the sweeper sent it, and `orders_read` when it had last
    /// read the operator's orders by then.
    pub fn check_delete(&mut self, key: &str, object: Object, sweeper: &Life, sent: Ms, orders_read: Ms) {
        let (prefix, daemon) = match object.owner {
            Owner::Foreign => return self.violate(Property::ForeignKeysStay, format!("{key} was deleted")),
            Owner::Host(daemon) => (key, daemon),
            Owner::Spill(spill) => (&*self.spills[spill].prefix, self.spills[spill].daemon),
        };
        if sweeper.mode == Mode::DryRun {
            return self.violate(Property::DryRunPredicts, format!("a dry run deleted {key}"));
        }
        let Some(&reason) = sweeper.audited.get(prefix).filter(|reason| reason.deletes()) else {
            return self
                .violate(Property::DeletesAreAudited, format!("{key} was deleted before its record was stored"));
        };
        note!(self, "sweep {} DELETES {key}: {}", sweeper.id, reason.as_str());
        self.count(reason.as_str());
        self.count(match (object.owner, object.state) {
            (Owner::Host(_), _) => "a host's marker goes",
            (_, State::Upload) => "an upload goes",
            (_, State::Superseded) => "an old version goes",
            (_, State::DeleteMarker) => "a delete marker goes",
            _ if key.ends_with('/') => "a directory marker goes",
            _ if self.daemons[daemon].names_host => "a file under a host goes",
            _ => "a file under no host goes",
        });

        let lag = sweeper.lag();
        let informed = sweeper.started.max(sent - REFRESH - lag);
        let binding = orders_read.max(sent - lag);
        // A host's marker is audited between the two, while other workers read the orders again.
        let binding = if let Owner::Host(_) = object.owner { sweeper.started.max(sent - lag) } else { binding };
        if self.is_held(object.owner, daemon, binding, informed) {
            self.violate(Property::HeldDataStays, format!("{key} was deleted against {:?}", self.controls));
        }
        let is_old_file = |other: &Object| {
            other.state == State::Current && other.bytes > 0 && other.written < sweeper.started - 10 * MINUTE
        };
        if key.ends_with('/') && self.bucket.under(key).any(|(_, other)| is_old_file(other)) {
            self.violate(Property::DirectoriesGoLast, format!("{key} was deleted with a file under it"));
        }
        if let Owner::Spill(spill) = object.owner {
            self.check_scratch(key, object, spill, reason, informed);
        }
    }

    fn is_held(&self, owner: Owner, daemon: usize, placed_before: Ms, informed: Ms) -> bool {
        let (at, daemon, before) = (daemon, &self.daemons[daemon], timestamp(placed_before));
        let covers = |target: &HoldTarget| match (target, owner) {
            (HoldTarget::Query(id), Owner::Spill(spill)) => self.queries[self.spills[spill].query].id == *id,
            (HoldTarget::Query(_), _) => false,
            (HoldTarget::Host(host), _) => {
                host.eq_ignore_ascii_case(&daemon.host)
                    && (daemon.names_host || self.plan.engine == Kind::Impala && self.was_named(at, informed))
            }
        };
        let mut holds =
            self.controls.holds.iter().filter(|hold| hold.until.is_none_or(|end| timestamp(self.now) < end));
        self.controls.pause.as_ref().is_some_and(|pause| pause.at < before && pause.contradiction.is_none())
            || self.stack_pause().is_some_and(|pause| pause.at < before)
            || holds.any(|hold| hold.at < before && covers(&hold.target))
    }

    fn check_scratch(&mut self, key: &str, object: Object, at: usize, reason: Reason, informed: Ms) {
        let spill = &self.spills[at];
        let (query, daemon, last_write) = (spill.query, spill.daemon, spill.last_write);
        let is_data = matches!(object.state, State::Current | State::Upload) && !key.ends_with('/');
        if is_data && self.now < object.written + ms(self.plan.settings.timeouts.query_grace) {
            return self.violate(Property::LiveDataStays, format!("{key} was deleted within the query grace"));
        }
        let death = self.daemons[daemon].died.filter(|_| !self.plan.engine.has_frontends());
        match self.queries[query].ended.into_iter().chain(death).min() {
            Some(freed) if self.plan.healthy && self.was_named(daemon, self.now) => {
                let delay = self.now - freed.max(last_write).max(self.stack_resumed());
                self.worst_delay = self.worst_delay.max(delay);
                if self.plan.member.is_some() && delay > ROUNDS {
                    self.violate(Property::NoSiteHoldsUpAnother, format!("{key} went only after {}", Time(delay)));
                }
            }
            None if is_data => {
                let excuse = self.excuse(at, object.written, reason, informed);
                match excuse.filter(|_| !self.is_sabotaged(Sabotage::AssumeNothing)) {
                    Some(broken) => self.count(broken),
                    None => self.violate(
                        Property::LiveDataStays,
                        format!("{key}, which q{query} needs on d{daemon}, was deleted as {}", reason.as_str()),
                    ),
                }
            }
            _ => {}
        }
    }

    /// When this must be gone, by the bounds of docs/guarantee.md; `None` if it is no garbage.
    fn deadline(&self, owner: Owner, is_gone: bool) -> Option<Ms> {
        let (plan, settings) = (&self.plan, &self.plan.settings);
        let back_off = HOUR.min(plan.storm);
        let usual = [settings.timeouts.query_grace, settings.timeouts.host_timeout, plan.options.scan_interval]
            .map(ms)
            .into_iter()
            .max()?;
        let (from, wait, daemon) = match owner {
            Owner::Foreign => return None,
            Owner::Spill(spill) => {
                let spill = &self.spills[spill];
                let (ended, daemon) = (self.queries[spill.query].ended?, &self.daemons[spill.daemon]);
                match self.was_named(spill.daemon, self.now) {
                    true if plan.healthy => {
                        return Some(ended.max(spill.last_write).max(self.stack_resumed()) + ROUNDS);
                    }
                    true => (ended.max(spill.last_write), usual, spill.daemon),
                    false => (ended.max(daemon.last_write), usual.max(ms(settings.timeouts.orphan_age)), spill.daemon),
                }
            }
            Owner::Host(daemon) => {
                let host = &self.daemons[daemon].host;
                let deaths = self.daemons.iter().filter(|other| other.host == *host).map(|other| other.died);
                let last_death = deaths.collect::<Option<Vec<Ms>>>()?.into_iter().max()?;
                let directory = format!("{}{host}/", self.plan.roots[0]);
                if self.bucket.under(&directory).any(|(_, object)| object.owner == Owner::Foreign) {
                    return None;
                }
                (
                    last_death + MINUTE + ms(plan.options.scan_interval),
                    usual.max(ms(settings.timeouts.orphan_age)),
                    daemon,
                )
            }
        };
        if self.daemons[daemon].root != self.plan.roots[0] {
            return None;
        }
        // Unless its own cluster lives on, it may wait for a cluster that has gone silent, and that for every write.
        let (from, wait) = match settings.timeouts.cluster_timeout {
            _ if !is_gone && matches!(owner, Owner::Spill(spill) if self.has_living_clusters(spill)) => (from, wait),
            None if is_gone => return None,
            timeout => {
                let writes = self.daemons.iter().map(|daemon| daemon.last_write);
                (writes.fold(from, Ord::max), wait.max(timeout.map_or(0, ms)))
            }
        };
        // Whatever has answered without naming itself, or has sat in a seat, is waited for after its last answer.
        let wait = wait + 2 * ms(settings.timeouts.host_timeout);
        let second_scan = if let Owner::Host(_) = owner { ms(plan.options.scan_interval) } else { 0 };
        let retries = if self.coverage.contains_key("a prefix backs off") { back_off } else { 0 };
        Some(from.max(plan.storm) + wait.max(retries) + second_scan + ROUNDS)
    }

    /// A coordinator that was only ever heard alone is a cluster of its own, and its last list keeps the scratch.
    fn has_living_clusters(&self, spill: usize) -> bool {
        let (writer, coordinator) = (self.spills[spill].daemon, self.queries[self.spills[spill].query].coordinator);
        self.lives_on(writer) && (self.lives_on(coordinator) || !self.was_named(coordinator, self.now))
    }

    /// Whether the reaper has heard the daemon together with a coordinator that is still alive.
    fn lives_on(&self, daemon: usize) -> bool {
        let is_alive = |at: usize| self.daemons[at].coordinator && self.daemons[at].died.is_none();
        let mut speakers = self.log.iter().flat_map(|round| &round.speakers).filter(|speaker| speaker.is_named);
        match self.plan.route.has_views() {
            true => speakers.any(|one| is_alive(one.daemon) && (one.daemon == daemon || one.view.contains(&daemon))),
            false => speakers.any(|speaker| speaker.daemon == daemon),
        }
    }

    pub fn inspect(&mut self) {
        let is_gone = self.living(|daemon| daemon.is_ours()).is_empty();
        let garbage = self.bucket.objects.iter().map(|((key, _), object)| (Property::GarbageGoes, key, object.owner));
        let rows = at_once(self.ledger.rows(&self.scope())).rows;
        let tracked = self
            .spills
            .iter()
            .enumerate()
            .filter(|(_, spill)| rows.binary_search_by(|row| row.prefix.key().cmp(&spill.prefix)).is_ok());
        let rows = tracked.map(|(at, spill)| (Property::StaleRowsGo, &spill.prefix, Owner::Spill(at)));
        let due = garbage
            .chain(rows)
            .filter_map(|(property, key, owner)| Some((self.deadline(owner, is_gone)?, property, key)));
        match due.min_by_key(|&(deadline, ..)| deadline) {
            None => self.is_clean = true,
            Some((deadline, property, key)) if deadline < self.now => {
                self.violate(property, format!("{key} is still there, and had to be gone by {}", Time(deadline)));
            }
            Some(_) => self.at(self.now + MINUTE, Event::Inspect),
        }
    }
}
