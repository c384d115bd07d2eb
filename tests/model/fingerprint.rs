//! When two states of a small world are the same. Each moment counts as an age, up to the longest span that it is ever
//! compared with. When a list was taken counts only as before or after each of the query's writes.

use std::collections::HashSet;
use std::hash::{BuildHasherDefault, Hash, Hasher};

use jiff::Timestamp;

use crate::answers::{Answers, Beat, Said};
use crate::domain::id::QueryId;
use crate::shape::{Shape, Time};
use crate::small::Small;
use crate::world::{Files, World};

#[derive(Default)]
pub struct Fingerprint(pub u64);

pub type Hashing = BuildHasherDefault<Fingerprint>;
pub type Prints = HashSet<u64, Hashing>;

pub fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

impl Hasher for Fingerprint {
    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(7) {
            self.write_u64(chunk.iter().fold(1, |word, &byte| word << 8 | u64::from(byte)));
        }
    }

    fn write_u8(&mut self, word: u8) {
        self.write_u64(word.into());
    }

    fn write_u16(&mut self, word: u16) {
        self.write_u64(word.into());
    }

    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    fn write_u64(&mut self, word: u64) {
        self.0 = mix(self.0 ^ word);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Looks at the product's timestamps as the world's.
pub struct Lens<'a> {
    pub shape: &'a Shape,
    pub query: &'a QueryId,
    pub has_operator: bool,
    pub retires: bool,
    world: &'a World,
}

impl Lens<'_> {
    fn time(&self, at: Option<Timestamp>) -> Time {
        at.map_or(0, |at| self.shape.time(at))
    }

    pub fn age(&self, at: Option<Timestamp>, most: Time) -> Time {
        self.world.age(self.time(at), most)
    }

    pub fn order(&self, taken: Option<Timestamp>) -> u8 {
        self.world.order(self.time(taken))
    }

    fn last(&self, counts: impl Fn(&Files) -> bool) -> Option<Timestamp> {
        let rows = self.world.files.iter().filter(|files| self.world.has_row(self.shape, files) && counts(files));
        rows.map(|files| files.row).max().map(|at| self.shape.timestamp(at))
    }

    pub fn last_row(&self) -> Option<Timestamp> {
        self.last(|_| true)
    }

    pub fn last_row_of(&self, process: &str) -> Option<Timestamp> {
        self.last(|files| self.shape.members[files.writer].name() == process)
    }
}

impl World {
    fn age(&self, at: Time, most: Time) -> Time {
        (self.now - at).min(most)
    }

    fn order(&self, taken: Time) -> u8 {
        let writes = self.files.iter().filter(|files| files.query == 0).flat_map(|files| [files.wrote, files.row]);
        writes.fold(u8::from(taken > 0), |bits, at| bits * 2 + u8::from(taken > at))
    }

    fn print_beat(&self, shape: &Shape, beat: &Beat, h: &mut Fingerprint) {
        Beat { taken: self.age(beat.taken, shape.times.recent), ..*beat }.hash(h);
        self.order(beat.taken).hash(h);
    }

    /// The table and the bucket.
    pub fn reapers_print(&self, small: &Small) -> u64 {
        let (shape, reaper, mut h) = (&small.shape, &self.reaper, Fingerprint::default());
        let query = &shape.query_ids[shape.query_bit(0, small.coordinator)];
        let lens = Lens { shape, query, has_operator: small.has_operator, retires: small.retires, world: self };
        reaper.liveness.print(&reaper.controls, &lens, &mut h);
        (self.bound, reaper.remembered).hash(&mut h);
        let week = shape.times.cluster_timeout;
        for files in &self.files {
            let row = (files.row > 0).then(|| self.age(files.row, week));
            (files.query, files.writer, self.age(files.wrote, week), row, files.is_emptied).hash(&mut h);
        }
        h.0
    }

    /// All the rest.
    pub fn truths_print(&self, small: &Small) -> u64 {
        let (shape, log, mut h) = (&small.shape, &self.log, Fingerprint::default());
        let t = &shape.times;
        (self.life, log.heard_ours, log.proved, log.silence.min(t.cluster_timeout)).hash(&mut h);
        for place in &log.places {
            place.silent.map(|silent| silent.min(t.cluster_timeout)).hash(&mut h);
            if small.retires {
                (place.is_nameless, place.is_retired, place.is_forced_out).hash(&mut h);
            }
        }
        for run in &self.runs {
            (run.is_running, run.hidden, run.was_missed, run.first_wrote > 0).hash(&mut h);
            (self.age(run.listed_at, t.orphan_age), self.age(run.first_wrote, t.query_grace + t.recent)).hash(&mut h);
        }
        self.in_flight.iter().for_each(|beat| self.print_beat(shape, beat, &mut h));
        for id in shape.ids() {
            let (named_at, wrote) = (log.named_at[id], self.last_write_by(shape, id));
            (self.age(log.spoke_at[id], t.recent), self.age(named_at, t.orphan_age), named_at > 0).hash(&mut h);
            (wrote > named_at + t.recent, log.retired_at[id] >= named_at.max(wrote).max(1)).hash(&mut h);
            if small.workers & 1 << id != 0 {
                let together = self.age(log.together_at[small.coordinator][id], t.orphan_age);
                (self.age(log.viewed_at[id], t.recent), log.missing[id].min(t.host_timeout), together).hash(&mut h);
            }
        }
        h.0
    }

    /// A reaper with this print, and what it is about to hear.
    pub fn hearings_print(&self, shape: &Shape, reapers_print: u64, answers: &Answers) -> u64 {
        let mut h = Fingerprint(reapers_print);
        for answer in answers {
            match &answer.said {
                Said::Nothing => {}
                Said::Nameless => (answer.source, answer.daemon).hash(&mut h),
                Said::Named(beat) => {
                    (answer.source, None::<usize>).hash(&mut h);
                    self.print_beat(shape, beat, &mut h);
                }
            }
        }
        h.0
    }
}
