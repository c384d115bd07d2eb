//! Holds, pauses and suspensions belong to roots, whatever their sites are called.
//!
//! They are stored in the controls of the site that they were given to, which name the roots that they are for. A site
//! that gives a root up keeps a copy for that root. Whoever sweeps a root obeys what any site has stored for it, so
//! nothing has to be handed over, and there is no moment at which an order is nowhere.

use std::collections::BTreeMap;
use std::collections::HashSet;
use std::hash::Hash;

use jiff::Timestamp;

use super::allowance::Spent;
use super::controls::{Controls, Heard, Hold, HoldTarget, OrderSet, Pause, RootOrders, Roots};
use super::liveness::Liveness;
use super::prefix::{Root, overlap};

pub fn overlaps_any(root: &Root, roots: &Roots) -> bool {
    roots.iter().any(|other| overlap(root, other))
}

/// One thing that an operator ends.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ending {
    Pause(Pause),
    Hold(HoldTarget),
    /// For the unknown writers' writes up to this time.
    Suspension(Timestamp),
}

/// The roots of the site that a command is about, and those of all other sites.
pub struct CommandRoots {
    pub ours: Roots,
    pub others: Roots,
}

impl CommandRoots {
    /// A root that no site has is still reached through the site that gave it up, so every order can be ended.
    pub fn covers(&self, root: &Root, was_ours: bool) -> bool {
        overlaps_any(root, &self.ours) || was_ours && !overlaps_any(root, &self.others)
    }
}

impl Heard {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn add_unknown_writer(&mut self, name: &str, wrote: Timestamp) {
        let last = self.unknown_writers.entry(name.into()).or_insert(wrote);
        *last = wrote.max(*last);
    }
}

impl OrderSet {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_suspended(&self) -> bool {
        !self.heard.unknown_writers.is_empty()
    }

    /// The one that `resume` ends next. So that `pause` and then `resume` leave all as it was, that is an operator's.
    pub fn mildest_pause(&self) -> Option<&Pause> {
        self.pauses.iter().min_by_key(|pause| pause.gravity())
    }

    pub fn add(&mut self, other: &Self) {
        add_new(&mut self.pauses, &other.pauses);
        add_new(&mut self.holds, &other.holds);
        self.heard.daemons.extend(other.heard.daemons.clone());
        for (name, &wrote) in &other.heard.unknown_writers {
            self.heard.add_unknown_writer(name, wrote);
        }
    }

    fn remove(&mut self, ending: &Ending) {
        match ending {
            Ending::Pause(ended) => self.pauses.retain(|pause| pause != ended),
            Ending::Hold(target) => {
                self.holds.retain(|hold| !hold.target.is_same(target));
                self.heard.daemons.retain(|_, host| !target.is_host(host));
            }
            Ending::Suspension(until) => self.heard.unknown_writers.retain(|_, wrote| *wrote > *until),
        }
    }
}

impl<'a> FromIterator<&'a OrderSet> for OrderSet {
    fn from_iter<I: IntoIterator<Item = &'a OrderSet>>(sets: I) -> Self {
        let mut all = Self::default();
        for set in sets {
            all.add(set);
        }
        all
    }
}

fn add_new<T: Clone + Eq + Hash>(all: &mut Vec<T>, more: &[T]) {
    if more.is_empty() {
        return;
    }
    let mut known: HashSet<&T> = all.iter().collect();
    let new: Vec<T> = more.iter().filter(|one| known.insert(one)).cloned().collect();
    all.extend(new);
}

impl Controls {
    /// What these stored controls have for whoever sweeps these roots.
    pub fn on_roots(&self, roots: &Roots) -> OrderSet {
        let is_theirs = self.roots.iter().flatten().any(|root| overlaps_any(root, roots));
        let mut all = if is_theirs { self.own() } else { OrderSet::default() };
        all.add(&self.left_on(roots));
        all
    }

    pub fn left_on(&self, roots: &Roots) -> OrderSet {
        self.left.iter().filter(|left| overlaps_any(&left.root, roots)).map(|left| &left.orders).collect()
    }

    /// With these orders in force too. The result is not for saving.
    pub fn obeying(mut self, orders: &OrderSet) -> Self {
        let mut all = self.own();
        all.add(orders);
        self.orders.pauses = all.pauses;
        self.orders.holds = all.holds;
        self.inherited.add(orders);
        self
    }

    /// All that keeps scratch, of controls that are in force.
    pub fn binding(&self) -> OrderSet {
        let mut all = self.own();
        all.pauses.extend(self.stack_pause.clone());
        all.add(&self.inherited);
        all
    }

    /// The site has these roots now. Its orders go on binding it, and each root that it gives up keeps a copy. With no
    /// root at all the site has ended, and only the copies remain.
    pub fn serve(&mut self, roots: &Roots) {
        let Some(before) = self.roots.clone() else { return };
        let own = self.own();
        for root in before.difference(roots) {
            self.leave(root, &own);
        }
        if !roots.is_empty() {
            self.roots = Some(roots.clone());
        } else if !before.is_empty() {
            // The roots stay named, for a pause that the site's last sweep may yet begin.
            self.resumed = self.resumed.max(own.heard.unknown_writers.values().max().copied());
            self.orders = OrderSet::default();
        }
    }

    fn leave(&mut self, root: &Root, orders: &OrderSet) {
        match self.left.iter_mut().find(|left| left.root == *root) {
            Some(left) => left.orders.add(orders),
            None => self.left.push(RootOrders { root: root.clone(), orders: orders.clone() }),
        }
    }

    /// Copies what the orders rest on from the site's liveness. `in_force` are all the holds that bind the site.
    pub fn note(&mut self, liveness: &Liveness, in_force: &[Hold]) {
        if self.engine.is_some() && self.engine != liveness.engine {
            let heard = Heard { unknown_writers: self.orders.heard.unknown_writers.clone(), ..Heard::default() };
            let suspension = OrderSet { heard, ..OrderSet::default() };
            for root in self.roots.clone().unwrap_or_default() {
                self.leave(&root, &suspension);
            }
        }
        self.engine.clone_from(&liveness.engine);
        self.orders.heard.unknown_writers = BTreeMap::new();
        for (name, wrote) in liveness.flagged_writers(self.resumed) {
            self.orders.heard.add_unknown_writer(name, wrote);
        }
        self.note_daemons(liveness, in_force);
    }

    pub fn note_daemons(&mut self, liveness: &Liveness, in_force: &[Hold]) {
        let targets = self.orders.holds.iter().chain(in_force).map(|hold| &hold.target);
        let hosts = targets.filter(|target| matches!(target, HoldTarget::Host(_)));
        let hosts: HashSet<String> = hosts.map(|host| host.name().to_ascii_lowercase()).collect();
        let is_held = |host: &str| !hosts.is_empty() && hosts.contains(&host.to_ascii_lowercase());
        let members = liveness.processes.values().map(|process| &process.member).filter(|member| is_held(&member.host));
        self.orders.heard.daemons.extend(members.filter_map(|member| Some((member.id.clone()?, member.host.clone()))));
        self.orders.heard.daemons.retain(|_, host| is_held(host));
    }

    /// Ends it for the site itself. After a pause at the limit the count starts again; any other leaves it as it is.
    pub fn end_own(&mut self, ending: &Ending, now: Timestamp) {
        let mut own = self.own();
        match ending {
            Ending::Pause(pause @ Pause { overrun: Some(overrun), .. }) if own.pauses.contains(pause) => {
                self.spent = Some(Spent { since: now, bytes: 0, granted: overrun.wanted });
            }
            Ending::Pause(Pause { contradiction: Some(_), .. }) => self.reviewed = Some(now),
            Ending::Suspension(until) => self.resumed = self.resumed.max(Some(*until)),
            Ending::Pause(_) | Ending::Hold(_) => {}
        }
        own.remove(ending);
        self.orders = own;
    }

    /// Ends it on the roots that this site has given up, as far as they are within reach.
    pub fn end_left(&mut self, ending: &Ending, reach: &CommandRoots, was_ours: bool) {
        for RootOrders { root, mut orders } in std::mem::take(&mut self.left) {
            if reach.covers(&root, was_ours) && !orders.is_empty() {
                // The root may have been split among several sites, and each ends it for itself.
                for other in reach.others.iter().filter(|other| overlap(other, &root)) {
                    self.leave(other, &orders);
                }
                orders.remove(ending);
            }
            self.leave(&root, &orders);
        }
    }

    pub fn drop_expired_holds(&mut self, now: Timestamp) {
        self.orders.holds.retain(|hold| hold.is_active(now));
        for left in &mut self.left {
            left.orders.holds.retain(|hold| hold.is_active(now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::id::QueryId;
    use crate::domain::writer::WriterKey;

    #[test]
    fn a_suspension_outlasts_the_liveness_that_a_change_of_engine_resets() {
        let roots = Roots::from([Root::s3("lake", "spill").unwrap()]);
        let mut controls = Controls { roots: Some(roots.clone()), ..Controls::default() };
        let mut liveness = Liveness::default();
        liveness.bind("impala", &roots);
        liveness.unknown_writers.flag(WriterKey::host("theirs"), None, Timestamp::UNIX_EPOCH);
        controls.note(&liveness, &[]);
        liveness.bind("trino", &roots);
        controls.note(&liveness, &[]);
        assert_eq!(controls.on_roots(&roots).heard.unknown_writers.len(), 1);
    }

    #[test]
    fn a_held_id_is_found_in_a_key_in_any_spelling_but_only_whole() {
        let hold = Hold { target: HoldTarget::Query(QueryId::new("a1:b2")), at: Timestamp::UNIX_EPOCH, until: None };
        let mut controls = Controls::default();
        controls.orders.holds.push(hold);
        let is_held = |key| {
            crate::domain::holds::HoldIndex::new(&controls, Timestamp::UNIX_EPOCH)
                .on_key(&Default::default(), key)
                .is_some()
        };
        assert_eq!(
            ["x/00_A1_b2/", "a1-b2/", "x/a1_b23/", "x/0a1_b2/", "a1"].map(is_held),
            [true, true, false, false, false]
        );
    }
}
