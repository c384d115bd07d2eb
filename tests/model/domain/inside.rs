//! What the checker needs of a `Liveness` that only `domain` may see.

use std::hash::Hash;
use std::time::Duration;

use jiff::Timestamp;

use super::controls::Controls;
use super::heartbeat::{Heartbeat, QueryList};
use super::liveness::{Liveness, RECENT};
use super::time::after;
use crate::fingerprint::{Fingerprint, Lens};
use crate::shape::Engine;

impl Liveness {
    /// `observe_pushes`, with each heartbeat's true date. `None` is `trouble`. `crate::pushes` checks the dating.
    pub fn take_pushes(
        &mut self,
        items: &[(&str, Option<(Heartbeat, Timestamp)>)],
        now: Timestamp,
        controls: &Controls,
    ) {
        for (name, content) in items {
            match content {
                Some((heartbeat, _)) => self.note_item(name, heartbeat, now),
                None => self.hear_nameless(name, now, controls),
            }
        }
        self.hear(
            items.iter().filter_map(|item| item.1.as_ref()).map(|(heartbeat, taken)| (heartbeat, Some(*taken))),
            now,
        );
    }

    pub fn drop_owners(&mut self) {
        self.owners.clear();
    }

    /// Each list that is kept, with its date.
    pub fn dated_lists(&self) -> impl Iterator<Item = (&QueryList, Option<Timestamp>)> {
        self.processes.values().flat_map(|process| &process.lists).map(|list| (&list.queries, list.taken))
    }

    /// All that can bear on a verdict about the query of `lens`, now or later.
    pub fn print(&self, controls: &Controls, lens: &Lens, h: &mut Fingerprint) {
        let (times, settings) = (&lens.shape.times, &lens.shape.settings);
        let stopwatch = |watch: Duration, most| watch.min(lens.shape.span(most)).as_millis() as u64;
        for (name, process) in &self.processes {
            let first_peer = self.processes.values().position(|peer| peer.cluster == process.cluster);
            (name, process.cluster.and(first_peer), process.wrote_under.len()).hash(h);
            (lens.age(Some(process.named_at), times.orphan_age), lens.age(process.viewed_at, times.recent)).hash(h);
            stopwatch(process.left_out, times.orphan_age).hash(h);
            let remembered = self.past_writes.of_writer(&process.member.writer_key(settings));
            let wrote = remembered.max(lens.last_row_of(name));
            (wrote > Some(after(process.named_at, RECENT)), lens.age(wrote, times.orphan_age)).hash(h);
            (controls.retired_at(name) >= wrote.max(Some(process.named_at))).hash(h);
            for list in &process.lists {
                // Trino is asked only about queries that have a row, but an earlier list denies nothing anyway.
                let denies =
                    list.queries.proves_absent(lens.query) && lens.last_row().is_some_and(|at| list.taken > Some(at));
                let may_deny = denies && lens.shape.engine == Engine::Trino;
                (lens.order(list.taken), list.queries.may_run(lens.query), may_deny).hash(h);
            }
        }
        let answer_matters = if lens.has_operator { times.query_grace } else { times.recent };
        for (name, source) in self.sources.iter().map(|(name, source)| (&**name, source)).chain([("", &self.anyone)]) {
            (name, lens.age(source.answered_at, answer_matters), stopwatch(source.silent, times.cluster_timeout))
                .hash(h);
            controls.retired_at(name).is_some_and(|at| Some(at) >= source.answered_at).hash(h);
        }
        if lens.retires {
            for (place, nameless) in &self.nameless {
                let is_forced_out = self.is_forced_out(place, controls);
                (place, lens.age(Some(nameless.at), times.query_grace), nameless.since.is_some(), is_forced_out)
                    .hash(h);
            }
        } else {
            lens.age(self.nameless.values().map(|nameless| nameless.at).max(), times.recent).hash(h);
        }
        self.proven_roots.iter().for_each(|root| root.path().hash(h));
        self.owners.get(lens.query).map(|owner| &owner.process).hash(h);
        lens.age(self.unsure_at.get(lens.query).copied(), times.host_timeout).hash(h);
        lens.age(self.ticked_at, times.recent + 1).hash(h);
        lens.age(self.past_writes.newest.max(lens.last_row()), times.cluster_timeout).hash(h);
        lens.age(self.past_writes.queries.get(lens.query).copied(), times.cluster_timeout).hash(h);
    }
}
