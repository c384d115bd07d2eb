//! The assumptions of docs/guarantee.md, and no others.
//!
//! Faults are not kept short enough to be harmless. The model logs what each round truly showed, and knows nothing of
//! what the reaper made of it. A delete of live data passes only if the log proves that an assumption behind the very
//! rule that deleted it was broken, for that very daemon. A daemon that answered, or would have if asked, is no excuse.

use std::sync::Arc;

use scratch_reaper::domain::audit::Reason;

use crate::bucket::{Object, Owner, State};
use crate::engines::Kind;
use crate::faults::Fault;
use crate::hearing::Item;
use crate::plan::{MINUTE, Ms, ms};
use crate::world::{World, note};

pub const NEW_COORDINATOR: &str = "loss beyond assumption 1: a coordinator was not heard of";
pub const LOST_COORDINATOR: &str = "loss beyond assumption 2: a coordinator was left out or displaced";
pub const SILENT_WRITER: &str = "loss beyond assumption 3: a live writer was silent";
pub const QUIET_UNKNOWN_WRITER: &str = "loss beyond assumption 4: an unknown writer was idle";
pub const LONG_BREAK: &str = "loss beyond assumption 5: a break outlasted the cluster timeout";

/// What one heartbeat truly says.
#[derive(Debug, Clone)]
pub struct Speaker {
    pub daemon: usize,
    /// An idle Trino does not say which process it is.
    pub is_named: bool,
    pub view: Vec<usize>,
    pub running: Option<Vec<usize>>,
    /// Its cluster's `scratch_dirs` could be read.
    pub shows_root: bool,
}

/// One round of listening.
#[derive(Debug, Clone, Default)]
pub struct Round {
    pub at: Ms,
    pub speakers: Vec<Speaker>,
    /// Those that gave any answer, be it a 401.
    pub answered: Vec<usize>,
    /// The coordinators that would have.
    pub within_reach: Vec<usize>,
}

impl World {
    /// A job has saved what it heard under this root.
    pub fn log_round(&mut self, mut round: Round, items: Vec<Arc<Item>>, root: usize) {
        if std::mem::replace(&mut self.logged_root, root) != root {
            self.log.clear();
        }
        for item in items.iter().filter(|item| self.read.insert(item.serial)) {
            round.speakers.extend(item.speaker.clone());
            round.answered.extend(&item.answered);
        }
        round.answered.extend(self.unasked(&self.log, &round));
        if !round.answered.is_empty() {
            note!(self, "the reaper has heard {:?}, and these answered: {:?}", round.speakers, round.answered);
        }
        self.log.push(round);
    }

    /// The coordinators that the asker had to remember, and did not ask.
    pub fn unasked(&self, log: &[Round], round: &Round) -> Vec<usize> {
        let is_owed = |&&at: &&usize| {
            let is_remembered =
                || log.iter().any(|round| self.names(round, at)) && self.lapse(log, at, Ms::MAX).is_none();
            !round.answered.contains(&at)
                && self.daemons[at].root == self.plan.roots[self.logged_root]
                && is_remembered()
        };
        round.within_reach.iter().filter(is_owed).copied().collect()
    }

    fn is_same(&self, a: usize, b: usize) -> bool {
        self.daemons[a].identity == self.daemons[b].identity
    }

    /// Whether it is in a heartbeat of this round.
    fn names(&self, round: &Round, daemon: usize) -> bool {
        let named = round.speakers.iter().filter(|speaker| speaker.is_named);
        named.flat_map(|speaker| speaker.view.iter().chain([&speaker.daemon])).any(|&at| self.is_same(at, daemon))
    }

    pub fn shows(&self, round: &Round, daemon: usize) -> bool {
        self.names(round, daemon) || round.answered.iter().any(|&at| self.is_same(at, daemon))
    }

    pub fn was_named(&self, daemon: usize, before: Ms) -> bool {
        self.log.iter().any(|round| round.at < before && self.names(round, daemon))
    }

    /// The rounds from the last before `informed` that showed the daemon, up to the next that did.
    fn absence<'l>(&self, log: &'l [Round], daemon: usize, informed: Ms) -> &'l [Round] {
        let last = log.iter().rposition(|round| round.at < informed && self.shows(round, daemon));
        let rest = &log[last.map_or(0, |last| last + 1)..];
        let end =
            log.len() - rest.len() + rest.iter().position(|round| self.shows(round, daemon)).unwrap_or(rest.len());
        &log[last.unwrap_or(0)..end]
    }

    /// A speaker whose cluster is seen to spill elsewhere says nothing about this root.
    fn is_credible(&self, speaker: &Speaker) -> bool {
        !speaker.shows_root || self.daemons[speaker.daemon].root == self.plan.roots[self.logged_root]
    }

    fn is_peer(&self, a: usize, b: usize) -> bool {
        self.daemons[a].cluster == self.daemons[b].cluster && (self.plan.engine != Kind::Trino || a == b)
    }

    /// Assumption 2 or 5, if the coordinator's absence has broken it.
    fn lapse(&self, log: &[Round], coordinator: usize, informed: Ms) -> Option<&'static str> {
        let (rounds, settings) = (self.absence(log, coordinator, informed), &self.plan.settings);
        let timeout = ms(settings.timeouts.host_timeout);
        let with = |wanted: &dyn Fn(&Speaker) -> bool| span(rounds, |round| round.speakers.iter().any(wanted));
        // Where it never said who it is, nobody can know whose views would list it.
        let was_named = log.iter().any(|round| round.at < informed && self.names(round, coordinator));
        let left_out = with(&|other| !other.view.is_empty() && (self.is_peer(other.daemon, coordinator) || !was_named));
        let displaced = with(&|other| self.is_credible(other) && self.has_seat_of(other.daemon, coordinator));
        let is_gone = settings.timeouts.cluster_timeout.is_some_and(|timeout| span(rounds, |_| true) >= ms(timeout));
        // Nor can anyone know that it is not the daemon which then names itself at its address.
        let has_stood_in = !self.plan.ingress && self.coverage.contains_key(Fault::WrongCoordinator.text());
        let is_mistaken = |other: &Speaker| {
            self.has_seat_of(other.daemon, coordinator)
                && (has_stood_in || self.daemons[other.daemon].host == self.daemons[coordinator].host)
        };
        let is_mistaken = !was_named && rounds.iter().flat_map(|round| &round.speakers).any(is_mistaken);
        if is_mistaken || left_out >= timeout || displaced >= timeout || !was_named && with(&|_| true) >= timeout {
            return Some(LOST_COORDINATOR);
        }
        is_gone.then_some(LONG_BREAK)
    }

    /// Whether `new` may have been heard where a coordinator of `old`'s cluster used to be.
    fn has_seat_of(&self, new: usize, old: usize) -> bool {
        let is_misrouted = self.coverage.contains_key(Fault::Misrouted.text());
        let (new, old) = (&self.daemons[new], &self.daemons[old]);
        let is_successor = new.cluster == old.cluster && (self.plan.route.has_views() || new.host == old.host);
        new.coordinator && (is_successor || is_misrouted && new.root != old.root)
    }

    /// Whether what is still in the bucket shows a pause this long since `from`, in the writes that `counts`.
    fn was_quiet(&self, from: Ms, period: Ms, counts: impl Fn(usize) -> bool) -> bool {
        let is_write = |object: &&Object| object.state != State::DeleteMarker && object.written >= from;
        let writes = self.bucket.objects.values().filter(is_write);
        let writes = writes.filter(|object| matches!(object.owner, Owner::Spill(spill) if counts(spill)));
        let mut times: Vec<Ms> = writes.map(|object| object.written).chain([from, self.now]).collect();
        times.sort_unstable();
        times.windows(2).any(|pair| pair[1] - pair[0] >= period)
    }

    /// The broken assumption that explains this delete of live data, by a sweeper whose facts are from `informed`.
    pub fn excuse(&self, at: usize, written: Ms, reason: Reason, informed: Ms) -> Option<&'static str> {
        let (spill, settings) = (&self.spills[at], &self.plan.settings);
        let (writer, coordinator) = (spill.daemon, self.queries[spill.query].coordinator);
        let is_writers = |other: usize| match self.plan.engine {
            Kind::StarRocks => other == at,
            _ => self.spills[other].daemon == writer,
        };
        let is_idle = |period| self.was_quiet(written, ms(period), is_writers);
        let heard_since = |time: Ms, wanted: &dyn Fn(&Speaker) -> bool| {
            self.log.iter().filter(|round| round.at >= time).flat_map(|round| &round.speakers).any(wanted)
        };
        let is_retired = |round: &Round| Some(round.at) <= self.daemons[self.daemons[coordinator].identity].retired;
        let was_shown =
            self.log.iter().any(|round| round.at < informed && !is_retired(round) && self.shows(round, coordinator));
        let lapse = self.lapse(&self.log, coordinator, informed).filter(|_| was_shown);
        // A coordinator that writes is alive, and Trino's does.
        let lapse = lapse.filter(|_| self.plan.engine != Kind::Trino || is_idle(settings.timeouts.host_timeout));
        let settled = written + ms(settings.timeouts.query_grace) - MINUTE;
        let mut lists = self.log.iter().flat_map(|round| round.speakers.iter().map(move |speaker| (round.at, speaker)));
        let is_own =
            |(_, speaker): &(Ms, &Speaker)| self.is_same(speaker.daemon, coordinator) && speaker.running.is_some();
        let lists_it =
            |(_, speaker): (Ms, &Speaker)| speaker.running.iter().flatten().any(|&query| query == spill.query);
        let mut later = lists.clone().filter(is_own).filter(|(at, _)| *at >= informed);
        let is_listed =
            lists.rfind(|list| is_own(list) && list.0 < informed).is_some_and(lists_it) && later.all(lists_it);
        let is_unknown = !self.was_named(writer, informed);

        let long_break = settings.timeouts.cluster_timeout.and_then(|timeout| {
            let is_silent = span(self.absence(&self.log, writer, informed), |_| true) >= ms(timeout);
            let was_heard = heard_since(Ms::MIN, &|speaker| self.is_credible(speaker));
            (is_silent && was_heard && is_idle(timeout) && (!was_shown || lapse.is_some())).then_some(LONG_BREAK)
        });

        let silent_writer = || {
            let rounds = self.absence(&self.log, writer, informed);
            let counts = |other: &Speaker| {
                self.is_peer(other.daemon, writer) || self.is_credible(other) && self.is_adrift(writer, other)
            };
            let is_silent =
                span(rounds, |round| round.speakers.iter().any(counts)) >= ms(settings.timeouts.host_timeout);
            (is_silent && is_idle(settings.timeouts.host_timeout) && !self.stopped_with_most(writer, informed))
                .then_some(SILENT_WRITER)
        };

        match reason {
            _ if self.plan.close_call.is_some() => None,
            _ if is_listed && lapse.is_none() && self.plan.engine != Kind::Trino => None,
            Reason::QueryEnded if was_shown => lapse,
            Reason::QueryEnded => {
                let had_time_to_show = heard_since(settled, &|speaker| self.is_peer(speaker.daemon, writer));
                let lapse = || self.lapse(&self.log, writer, informed).or_else(silent_writer);
                had_time_to_show.then_some(NEW_COORDINATOR).or_else(lapse)
            }
            Reason::HostDead => silent_writer().or(long_break),
            Reason::Orphaned if !is_unknown || !is_idle(settings.timeouts.orphan_age) => None,
            Reason::Orphaned if !heard_since(settled, &|speaker| self.is_credible(speaker)) => None,
            Reason::Orphaned if was_shown => lapse,
            Reason::Orphaned => Some(QUIET_UNKNOWN_WRITER),
            Reason::ClusterGone => long_break,
            _ => None,
        }
    }

    /// Whether another cluster's heartbeat counts against a writer: it has its coordinator's seat, or no view has placed it.
    fn is_adrift(&self, writer: usize, other: &Speaker) -> bool {
        let mut views = self.log.iter().flat_map(|round| &round.speakers).flat_map(|speaker| &speaker.view);
        self.has_seat_of(other.daemon, writer) || !views.any(|&at| at == writer)
    }

    /// Whether at least three hosts, and more than half of all, pushed last within a minute of the writer, less than the
    /// orphan age ago, where there are no views.
    fn stopped_with_most(&self, writer: usize, informed: Ms) -> bool {
        let Some(last) = self.absence(&self.log, writer, informed).first().map(|round| round.at) else { return false };
        let timeout = ms(self.plan.settings.timeouts.host_timeout);
        let hosts = |from: Ms, to: Ms| {
            let rounds = self.log.iter().filter(move |round| (from..=to).contains(&round.at));
            let daemons = rounds.flat_map(|round| &round.speakers).map(|speaker| speaker.daemon);
            daemons.map(|at| &self.daemons[at].host).collect::<std::collections::BTreeSet<_>>()
        };
        let stopped = hosts(last - MINUTE, last).difference(&hosts(last + 1, Ms::MAX)).count();
        let is_recent = self.now - last < ms(self.plan.settings.timeouts.orphan_age) && timeout >= 3 * MINUTE;
        !self.plan.route.has_views() && is_recent && stopped >= 3 && 2 * stopped > hosts(Ms::MIN, Ms::MAX).len()
    }
}

/// The time between the first of these rounds and those that count. A gap of over three minutes is an outage of ours.
fn span(rounds: &[Round], counts: impl Fn(&Round) -> bool) -> Ms {
    let Some((first, rest)) = rounds.split_first() else { return 0 };
    let times: Vec<Ms> =
        [first.at].into_iter().chain(rest.iter().filter(|round| counts(round)).map(|round| round.at)).collect();
    times.windows(2).map(|pair| pair[1] - pair[0]).filter(|&gap| gap <= 3 * MINUTE).sum()
}
