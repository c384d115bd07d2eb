//! After a calm, garbage goes within the time that docs/safety.md gives for it.

use std::hash::Hash;

use crate::answers::Weather;
use crate::fingerprint::{Fingerprint, Prints};
use crate::shape::{DAEMONS, Daemons, Engine, FOREIGN, Id, MARKER, Naming, ROOTS, Route, Shape, Time, bits};
use crate::small::Small;
use crate::world::{Files, Life, Stop, World};

/// All that the bounds ask about the time before the calm.
#[derive(Default, Hash)]
struct Past {
    proved: [bool; ROOTS],
    named: Daemons,
    /// Dead, and so lately named that there is time to see it go before it is forgotten.
    died_in_sight: Daemons,
    /// The pairs, one of them dead, that a view has lately listed.
    together: [Daemons; DAEMONS],
}

/// The steps of calms that have already been seen to end well, in the search of one small world.
pub type Calms<'a> = Option<(&'a Small, &'a mut Prints)>;

fn has(daemons: Daemons, id: Id) -> bool {
    daemons & 1 << id != 0
}

impl World {
    pub fn drains(&self, shape: &Shape, calms: &mut Calms) -> Result<(), Stop> {
        self.calm(shape, |id| shape.daemons[id].cluster != FOREIGN, calms)?;
        self.calm(shape, |_| false, calms)
    }

    /// All queries end and all faults stop: each source leads to one daemon.
    fn calm(&self, shape: &Shape, lives_on: impl Fn(Id) -> bool, calms: &mut Calms) -> Result<(), Stop> {
        let mut world = self.clone();
        world.in_flight.clear();
        world.runs.iter_mut().for_each(|run| run.is_running = false);
        for (id, daemon) in shape.daemons.iter().enumerate().filter(|&(id, _)| self.is_alive(id)) {
            let is_shadowed = daemon.source.is_some_and(|source| world.behind(shape, source, 0) != Some(id));
            world.life[id] = if is_shadowed || !lives_on(id) { Life::Dead } else { Life::Alive };
        }
        world.scan(shape);
        let past = world.past(shape);
        for waited in 1.. {
            let is_garbage = |files: &Files| !files.is_emptied && self.is_in_site(shape, files);
            let garbage: Vec<usize> = (0..world.files.len()).filter(|&at| is_garbage(&world.files[at])).collect();
            if garbage.is_empty() || !world.is_new_step(&past, waited, calms) {
                break;
            }
            world.now += 1;
            let answers = world.speak(shape, &Weather::default())?;
            let writes = world.listen(shape, &answers);
            for (index, _) in world.condemned(shape, &garbage, writes, Some(world.now), None).into_iter().rev() {
                let files = world.files.remove(index);
                if files.query != MARKER && !world.files.is_empty() {
                    world.remember(shape, &files);
                }
            }
            let left = world.files.iter().filter(|files| is_garbage(files));
            let soonest =
                left.filter_map(|files| Some((world.bound(shape, &past, files)?, files.query, files.writer))).min();
            let Some((bound, query, writer)) = soonest else { break };
            if waited > bound + shape.times.recent {
                let alive: Vec<Id> = shape.ids().filter(|&id| world.is_alive(id)).collect();
                let what = format!("what daemon {writer} wrote for query {query}");
                return Err(Stop::Stuck(format!(
                    "{what} outlasts its bound of {bound}, in a calm with {alive:?} alive"
                )));
            }
        }
        Ok(())
    }

    fn is_new_step(&self, past: &Past, waited: Time, calms: &mut Calms) -> bool {
        let Some((small, seen)) = calms else { return true };
        let mut h = Fingerprint::default();
        (self.reapers_print(small), self.life, past, waited).hash(&mut h);
        self.log.places.map(|place| place.silent.map(|silent| silent == 0)).hash(&mut h);
        seen.insert(h.0)
    }

    fn past(&self, shape: &Shape) -> Past {
        let (t, log) = (&shape.times, &self.log);
        let mut past = Past { proved: log.proved, ..Past::default() };
        if !self.life.contains(&Life::Alive) {
            return past;
        }
        let all = |counts: &dyn Fn(Id) -> bool| shape.ids().filter(|&id| counts(id)).map(|id| 1 << id).sum();
        past.named = all(&|id| log.named_at[id] > 0);
        past.died_in_sight = all(&|id| {
            !self.is_alive(id)
                && self.now - log.named_at[id] + t.host_timeout + t.recent < t.orphan_age
                && self.wrote_at[id] <= log.named_at[id] + t.recent
        });
        for a in shape.ids() {
            let matters = |b: Id| has(past.died_in_sight, a) || has(past.died_in_sight, b);
            past.together[a] = all(&|b| matters(b) && self.now + 1 - log.together_at[a][b] < t.orphan_age);
        }
        past
    }

    /// How long these files may last, beyond `recent`, from the start of the calm. `None`: they wait for an operator.
    fn bound(&self, shape: &Shape, past: &Past, files: &Files) -> Option<Time> {
        let (t, log, writer) = (&shape.times, &self.log, files.writer);
        let root = shape.daemons[writer].root;
        if !self.life.contains(&Life::Alive) {
            return past.proved[root].then_some(t.cluster_timeout);
        }
        let is_impala = shape.engine == Engine::Impala;
        let heard = || shape.ids().filter(|&id| log.named_at[id] == self.now).map(|id| &shape.daemons[id]);
        let is_proven =
            |cluster: u8| !is_impala || heard().any(|d| d.cluster == cluster && d.root == root && !d.is_coordinator);
        let can_call_roll = heard().any(|daemon| daemon.is_coordinator && is_proven(daemon.cluster));
        let is_whole = log.places.iter().all(|place| place.silent.is_none_or(|silent| silent == 0));
        let as_orphan = can_call_roll.then_some(if is_whole { t.orphan_age } else { t.cluster_timeout });
        if files.query == MARKER {
            return as_orphan
                .filter(|_| shape.ids().all(|id| !self.is_alive(id) || shape.host(id) != shape.host(writer)));
        }

        let is_lost =
            |&id: &Id| shape.daemons[id].is_coordinator && shape.daemons[id].cluster != FOREIGN && !self.is_alive(id);
        let lost_coordinators = || bits(past.named).filter(is_lost);
        let lost_none = lost_coordinators().next().is_none();
        let is_viewed = |id: Id| is_impala && shape.naming != Naming::KeysWithoutIds && log.viewed_at[id] == self.now;
        let is_missed = match shape.route {
            Route::Scripts => is_whole && heard().next().is_some() && !shape.daemons[writer].is_coordinator,
            _ => bits(past.together[writer]).any(is_viewed),
        };
        let is_host_dead = shape.has_private_scratch() && has(past.died_in_sight, writer);
        let missing = bits(past.named).filter(|&id| log.named_at[id] < self.now);
        let until_gone = if missing.count() > 1 { t.orphan_age } else { t.host_timeout };
        let was_seen_to_go = |id: Id| has(past.died_in_sight, id) && has(past.together[writer], id);
        if is_host_dead && is_missed && lost_none {
            Some(until_gone)
        } else if can_call_roll && is_viewed(writer) && is_whole && lost_none {
            Some(t.query_grace)
        } else if can_call_roll && is_viewed(writer) && lost_coordinators().all(was_seen_to_go) {
            Some(until_gone)
        } else {
            as_orphan
        }
    }
}
