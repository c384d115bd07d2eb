//! Safety and the audit trail, checked at each delete.

use scratch_reaper::domain::audit::Reason;
use scratch_reaper::domain::controls::{Hold, HoldTarget};
use scratch_reaper::site::Mode;

use crate::bounds::ROUNDS;
use crate::bucket::{Name, Object, Owner, State};
use crate::engines::Kind;
use crate::plan::{MINUTE, Ms, SECOND, ms};
use crate::ports::Life;
use crate::world::{Time, World, note, timestamp};

/// How often a long sweep reads the heartbeats again.
const REFRESH: Ms = 30 * SECOND;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Property {
    LiveDataStays,
    ForeignKeysStay,
    HeldDataStays,
    DirectoriesGoLast,
    VouchersGoFirst,
    DeleteMarkersGoLast,
    GarbageGoes,
    StaleRowsGo,
    DeletesAreAudited,
    HistoryIsTrue,
    DryRunPredicts,
    NoVerdictIsContradicted,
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
            Owner::Spill(spill) => (&*self.spills[spill].prefix.clone(), self.spills[spill].daemon),
        };
        if sweeper.mode == Mode::DryRun {
            return self.violate(Property::DryRunPredicts, format!("a dry run deleted {key}"));
        }
        let Some(&reason) = sweeper.audited.get(prefix).filter(|reason| reason.deletes()) else {
            return self
                .violate(Property::DeletesAreAudited, format!("{key} was deleted before its record was stored"));
        };
        note!(self, "sweep {} DELETES {key}: {}", sweeper.id, reason.as_str());
        self.deleted_in_calm += i64::from(!self.is_stormy());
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
        let is_version = |((other, _), version): (&Name, &Object)| other == key && version.state == State::Superseded;
        if object.state == State::DeleteMarker && self.bucket.under(key).any(is_version) {
            self.violate(Property::DeleteMarkersGoLast, format!("the delete marker of {key} went before its version"));
        }
        let is_voucher = |key: &str| key.ends_with("/committed");
        if object.bytes > 0
            && !is_voucher(key)
            && self.bucket.under(prefix).any(|((key, _), other)| is_voucher(key) && is_old_file(other))
        {
            self.violate(Property::VouchersGoFirst, format!("{key} went before a voucher in its prefix"));
        }
        if let Owner::Spill(spill) = object.owner {
            self.check_scratch(key, object, spill, reason);
        }
    }

    /// Judges the end of a sweep, from which on the history says that what the sweep claimed has gone.
    pub fn check_history(&mut self, sweeper: &mut Life) {
        self.count("a sweep confirms its deletes");
        for prefix in std::mem::take(&mut sweeper.claimed) {
            let is_left = |(_, object): &(&Name, &Object)| object.written < sweeper.started - 10 * MINUTE;
            let left = self.bucket.under(&prefix).find(is_left).map(|((key, _), _)| key.clone());
            if let Some(key) = left {
                self.violate(Property::HistoryIsTrue, format!("the history calls {prefix} deleted, and {key} is left"));
            }
        }
    }

    fn is_held(&self, owner: Owner, daemon: usize, placed_before: Ms, informed: Ms) -> bool {
        let (daemon, before) = (&self.daemons[daemon], timestamp(placed_before));
        // Where keys name no host, a hold binds through a daemon that the stack knew when the hold was placed.
        let was_known = |hold: &Hold| {
            let remembered = ms(self.plan.settings.timeouts.orphan_age) - 3 * MINUTE;
            self.heard.named_at(daemon.identity).iter().any(|&at| at < informed && hold.at < timestamp(at + remembered))
        };
        let covers = |hold: &Hold| match (&hold.target, owner) {
            (HoldTarget::Query(id), Owner::Spill(spill)) => self.queries[self.spills[spill].query].id == *id,
            (HoldTarget::Query(_), _) => false,
            (HoldTarget::Host(host), _) => {
                host.eq_ignore_ascii_case(&daemon.host)
                    && (daemon.names_host || self.plan.engine == Kind::Impala && was_known(hold))
            }
        };
        let mut holds =
            self.controls.orders.holds.iter().filter(|hold| hold.until.is_none_or(|end| timestamp(self.now) < end));
        self.controls.pause().is_some_and(|pause| pause.at < before && pause.contradiction.is_none())
            || self.stack_pause().is_some_and(|pause| pause.at < before)
            || holds.any(|hold| hold.at < before && covers(hold))
    }

    fn check_scratch(&mut self, key: &str, object: Object, at: usize, reason: Reason) {
        let (query, daemon) = (self.spills[at].query, self.spills[at].daemon);
        let is_data = matches!(object.state, State::Current | State::Upload) && !key.ends_with('/');
        if is_data && self.now < object.written + ms(self.plan.settings.timeouts.query_grace) {
            return self.violate(Property::LiveDataStays, format!("{key} was deleted within the query grace"));
        }
        let death = self.daemons[daemon].died.filter(|_| !self.plan.engine.has_frontends());
        match self.queries[query].ended.into_iter().chain(death).min() {
            Some(freed) if self.plan.healthy && self.has_proof(at) => {
                let delay = self.now - freed.max(self.last_write_of(query)).max(self.stack_resumed());
                self.worst_delay = self.worst_delay.max(delay);
                if self.plan.member.is_some() && delay > ROUNDS {
                    self.violate(Property::NoSiteHoldsUpAnother, format!("{key} went only after {}", Time(delay)));
                }
            }
            None if is_data => {
                let what = format!("{key}, which q{query} needs on d{daemon}, was deleted as {}", reason.as_str());
                self.violate(Property::LiveDataStays, what);
            }
            _ => {}
        }
    }
}
