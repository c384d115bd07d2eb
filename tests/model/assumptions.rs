//! The four assumptions of docs/safety.md. They bar moves and read the truth, never the `Liveness`, and no loss is
//! excused afterwards. The first is about single answers, so its clauses are in `answers`, `world` and `shape`.

use crate::domain::guard::lifted;
use crate::domain::time::MINUTE;
use crate::shape::{Engine, FOREIGN, Id, MARKER, Naming, Shape, Time};
use crate::world::{Claim, Files, World};

pub const CLAUSES: [&str; 11] = [
    "1: a list misses a query at most once",
    "1: a list is its speaker's",
    "1: a query stays with its coordinator",
    "1: a daemon with no id has its own host name",
    "2: views show the coordinator",
    "2: a live coordinator is not left out for long",
    "2: a live writer is not left out for long",
    "3: unheard work writes daily",
    "3: a silent site writes weekly",
    "4: the operator is right",
    "4: whoever is retired is dead",
];

impl World {
    /// When the last of these writes in the site was.
    fn last_write(&self, shape: &Shape, counts: impl Fn(&Files) -> bool) -> Time {
        let work = self.files.iter().filter(|files| files.query != MARKER && self.is_in_site(shape, files));
        work.filter(|files| counts(files)).map(|files| files.wrote).max().unwrap_or(0)
    }

    /// Files that are gone are a sign of their writer's life for a day.
    pub fn last_write_by(&self, shape: &Shape, id: Id) -> Time {
        let is_a_sign = |files: &Files| !files.is_emptied || self.now - files.wrote < shape.times.orphan_age;
        self.last_write(shape, |files| files.writer == id && is_a_sign(files))
    }

    /// A scan speaks for five minutes. So a silence that it has witnessed counts for that long, even if a write whose
    /// event is lost has ended it since.
    pub fn keeps_the_assumptions(&self, shape: &Shape) -> bool {
        let fresh_scan = self.reaper.scanned_at.filter(|&at| shape.span(self.now - at) <= 5 * MINUTE);
        self.keeps_them(shape, self.now)
            && fresh_scan.is_none_or(|scanned_at| {
                let mut as_scanned = self.clone();
                as_scanned.files.retain(|files| files.row > 0);
                as_scanned.files.iter_mut().for_each(|files| files.wrote = files.row);
                as_scanned.keeps_them(shape, scanned_at)
            })
    }

    fn keeps_them(&self, shape: &Shape, quiet_until: Time) -> bool {
        let mut needed = self.files.iter().filter(|files| files.query != MARKER && self.is_needed(shape, files));
        !needed.any(|files| self.forbids(shape, files, quiet_until))
    }

    /// Is an assumption broken, for these files that a query needs?
    fn forbids(&self, shape: &Shape, files: &Files, quiet_until: Time) -> bool {
        let (t, log, run) = (&shape.times, &self.log, &self.runs[files.query]);
        let (coordinator, writer, root) = (run.coordinator, files.writer, shape.daemons[files.writer].root);
        let within = |at: Time, span: Time| self.now - at < span;
        let is_quiet = |since: Time, span: Time| since + span <= quiet_until;
        let wrote = self.last_write(shape, |other| other.query == files.query);
        let is_listable = shape.engine != Engine::Loose && !run.hidden;
        let was_listed = within(run.listed_at, t.orphan_age);
        let were_together = within(log.together_at[coordinator][writer], t.orphan_age);
        // We have the coordinator's own address or item, and it has not been silent for so long.
        let is_awaited = |patience: Time| {
            shape.daemons[coordinator].source.is_some_and(|source| {
                let is_usurper = |id: Id| id != coordinator && shape.daemons[id].source == Some(source);
                let place = &log.places[source];
                place.silent.is_some_and(|silent| silent < patience)
                    && !place.is_retired
                    && !shape.ids().any(|id| is_usurper(id) && within(log.spoke_at[id], t.recent))
            })
        };
        let is_left_out = |id: Id| {
            self.is_alive(id)
                && log.missing[id] >= t.host_timeout
                && is_quiet(wrote, t.host_timeout)
                && self.last_write_by(shape, id) <= log.named_at[id] + t.recent
        };
        let is_retired = |id: Id| {
            let own_sign = || log.named_at[id].max(self.last_write_by(shape, id));
            log.retired_at[id] > 0
                && log.retired_at[id] >= own_sign()
                && is_quiet(own_sign().max(wrote).max(log.nameless_at()), t.query_grace)
        };

        let viewed_at = log.viewed_at[writer];
        let is_view_due = within(viewed_at, t.recent) && viewed_at + 1 >= run.first_wrote + t.query_grace;
        let views_hide_it =
            shape.engine == Engine::Impala && is_view_due && !were_together && !is_awaited(t.host_timeout);
        let hears = |kind: &dyn Fn(Id) -> bool| {
            shape.ids().any(|id| kind(id) && within(log.named_at[id].max(log.spoke_at[id]), t.recent))
        };
        // Where keys name only a host, the writer is whoever spills in the site from a host of that name.
        let is_writer = |id: Id| match shape.naming {
            Naming::KeysWithoutIds => shape.daemons[id].cluster != FOREIGN && shape.host(id) == shape.host(writer),
            _ => id == writer,
        };
        let is_in_reach = within(log.named_at[coordinator], 1) || were_together && within(log.named_at[writer], 1);
        let is_unheard = !was_listed && !(is_listable && (is_in_reach || is_awaited(t.cluster_timeout)));
        let looks_orphaned = is_quiet(wrote, t.orphan_age)
            && (is_quiet(self.last_write_by(shape, writer), t.orphan_age)
                || shape.ids().any(|id| is_writer(id) && within(log.named_at[id], t.recent)))
            && hears(&|id| shape.may_spill_under(id, root))
            && hears(&|id| shape.daemons[id].is_coordinator)
            && !within(log.nameless_at(), 1);
        let looks_gone = log.heard_ours[root]
            && log.silence >= t.cluster_timeout
            && is_quiet(self.last_write(shape, |_| true), t.cluster_timeout);
        let rests_on_writer = shape.has_private_scratch() && !was_listed;
        [
            ("2: views show the coordinator", views_hide_it),
            ("2: a live coordinator is not left out for long", is_left_out(coordinator)),
            ("2: a live writer is not left out for long", rests_on_writer && is_left_out(writer)),
            ("3: unheard work writes daily", is_unheard && looks_orphaned),
            ("3: a silent site writes weekly", looks_gone),
            ("4: whoever is retired is dead", is_retired(coordinator) || rests_on_writer && is_retired(writer)),
        ]
        .iter()
        .any(|&(name, is_broken)| is_broken && !lifted(name))
    }

    /// The operator's word may be false, but only if some sign of life within the query grace belies it.
    pub fn may_claim(&self, shape: &Shape, files: &Files, claim: Claim) -> bool {
        let (log, run) = (&self.log, &self.runs[files.query]);
        let is_lately = |at: Time| self.now - at < shape.times.query_grace;
        let writer_lives = is_lately(log.named_at[files.writer].max(self.last_write_by(shape, files.writer)));
        let is_harmless = match claim {
            Claim::NotRunning(ago) => self.now - ago < run.first_wrote,
            Claim::DeadHost | Claim::DeadProcess => writer_lives,
            Claim::ClusterStopped => is_lately(log.answered_at.max(self.last_write(shape, |_| true))),
        };
        let is_listed = shape.engine != Engine::Loose && !run.hidden && is_lately(run.listed_at);
        let has_written = is_lately(self.last_write(shape, |other| other.query == files.query));
        is_harmless || is_listed || has_written || lifted("4: the operator is right")
    }
}
