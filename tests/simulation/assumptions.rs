//! The four assumptions of docs/safety.md, as limits on what a seed may do. No loss is excused afterwards.
//!
//! 1. Lists are true: `pages` lets a list miss a query once, and no query changes its coordinator.
//! 2. Views are not wrong for long: [`World::complete_view`] limits how partial one may be, and a query whose daemon is
//!    left out writes before the host timeout is over.
//! 3. Work that we cannot hear writes daily.
//! 4. The operator is right, unless a sign of life belies the word: see `one_shot`.
//!
//! They read the truth, and what has truly reached the reaper. They know nothing of what it has made of that.

use crate::cluster::Daemon;
use crate::engines::Kind;
use crate::faults::Fault;
use crate::plan::{MINUTE, Ms, Route, SECOND, Sabotage, ms};
use crate::world::{Event, World, note};

pub const VIEW_IS_COMPLETED: &str = "assumption 2 puts a coordinator back into a view";
pub const LEFT_OUT_WORK_WRITES: &str = "assumption 2 makes the query of a daemon that is left out write";
pub const UNHEARD_WORK_WRITES: &str = "assumption 3 makes an unheard query write";

const EVERY: Ms = 15 * SECOND;
/// A write comes this long before its time is up.
const MARGIN: Ms = 2 * EVERY;

impl World {
    /// A timeline stays within the assumptions by itself.
    fn keeps_to_assumptions(&self) -> bool {
        self.plan.timeline.is_none() && !self.is_sabotaged(Sabotage::AssumeNothing)
    }

    /// From the last minute of the grace, a query's coordinator has been in a view with its writer. A reaper that has
    /// no memory knows of no earlier view.
    pub fn complete_view(&mut self, view: &mut Vec<usize>, has_memory: bool) {
        let timeouts = self.plan.settings.timeouts;
        let (due, remembered) = (self.now + MINUTE + SECOND - ms(timeouts.query_grace), ms(timeouts.orphan_age) / 2);
        if !self.keeps_to_assumptions() || self.plan.engine != Kind::Impala || view.len() < 2 {
            return;
        }
        let mut next = 0;
        // A coordinator that is put back may be a writer too.
        while let Some(&writer) = view.get(next) {
            next += 1;
            let spills = self.spills.iter().filter(|spill| spill.daemon == writer);
            let queries = spills.map(|spill| &self.queries[spill.query]);
            let running = queries.filter(|query| query.ended.is_none() && query.started <= due);
            for coordinator in Vec::from_iter(running.map(|query| query.coordinator)) {
                let together = self.heard.together_at(coordinator, writer).filter(|_| has_memory);
                if !view.contains(&coordinator) && together.is_none_or(|at| self.now - at >= remembered) {
                    self.count(VIEW_IS_COMPLETED);
                    view.push(coordinator);
                }
            }
        }
    }

    /// Runs every few seconds.
    pub fn uphold_assumptions(&mut self) {
        self.at(self.now + EVERY, Event::Uphold);
        for query in self.running_queries() {
            if self.has_a_daemon_left_out(query) {
                self.write_within(query, ms(self.plan.settings.timeouts.host_timeout), LEFT_OUT_WORK_WRITES);
            }
            if !self.is_unheard(query) {
                continue;
            }
            // It must end some time, or its writes would keep its writer's garbage for ever.
            if self.now > self.plan.storm + 3 * ms(self.plan.settings.timeouts.orphan_age) {
                self.end_query(query);
            } else {
                self.write_daily(query);
            }
        }
    }

    pub fn write_daily(&mut self, query: usize) {
        let timeouts = self.plan.settings.timeouts;
        let day = timeouts.cluster_timeout.map_or(timeouts.orphan_age, |week| week.min(timeouts.orphan_age));
        self.write_within(query, ms(day), UNHEARD_WORK_WRITES);
    }

    /// Its coordinator or one of its writers has been missing from rounds for nearly the host timeout.
    fn has_a_daemon_left_out(&self, query: usize) -> bool {
        let writers = self.queries[query].spills.iter().map(|&spill| self.spills[spill].daemon);
        writers.chain([self.queries[query].coordinator]).any(|daemon| {
            let missing_since = self.heard.missing_since(self.daemons[daemon].identity);
            missing_since.is_some_and(|at| self.now - at >= ms(self.plan.settings.timeouts.host_timeout) - MARGIN)
        })
    }

    /// No list has shown it lately. While its own source is silent, that may last for most of the cluster timeout.
    fn is_unheard(&self, query: usize) -> bool {
        let Some(listed_at) = self.heard.listed_at(query) else { return true };
        let week = self.plan.settings.timeouts.cluster_timeout.map_or(Ms::MAX, |timeout| ms(timeout) / 2);
        self.now - listed_at >= if self.has_its_own_source(query) { week } else { 2 * MINUTE }
    }

    fn has_its_own_source(&self, query: usize) -> bool {
        let Daemon { host, has_address, .. } = &self.daemons[self.queries[query].coordinator];
        let is_given = (0..self.given_coordinators).any(|n| *host == format!("c{n}")) && !self.plan.ingress;
        let is_source = if self.plan.route.is_polled() { is_given } else { self.plan.route == Route::Scripts };
        let has_led_elsewhere = [Fault::Misrouted.text(), Fault::WrongCoordinator.text(), "a coordinator is retired"]
            .iter()
            .any(|what| self.coverage.contains_key(what));
        self.daemons[self.queries[query].coordinator].is_ours() && is_source && *has_address && !has_led_elsewhere
    }

    fn write_within(&mut self, query: usize, period: Ms, why: &'static str) {
        let files = self.queries[query].spills.iter().map(|&spill| self.spills[spill].last_begun);
        let last_write = files.fold(self.queries[query].started, Ord::max);
        if !self.keeps_to_assumptions() || self.now - last_write < period - MARGIN {
            return;
        }
        // Where scratch outlives its writer, so may the query for a moment.
        let may_write = |&&spill: &&usize| {
            self.daemons[self.spills[spill].daemon].died.is_none() || self.plan.engine.has_frontends()
        };
        let spills: Vec<usize> = self.queries[query].spills.iter().filter(may_write).copied().collect();
        if let Some(spill) = self.pick(&spills) {
            note!(self, "{why}: q{query}");
            self.count(why);
            self.write_object(spill);
        }
    }
}
