//! What the scratch itself shows, and forgetting. The rows say who wrote when, so only what they cannot say is stored.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Census, Liveness, Process, SourceKind};
use crate::domain::controls::Controls;
use crate::domain::holds::HoldIndex;
use crate::domain::prefix::Root;
use crate::domain::row::Row;
use crate::domain::settings::Settings;
use crate::domain::time::since;
use crate::domain::writer::WriterKey;
use crate::domain::writes::Writes;

/// The most owners of queries that have no row yet, and the most queries whose owner is looked for.
const MOST_SPARE_QUERIES: usize = 200;

impl Liveness {
    /// Takes in all the rows of all the roots, and returns every write that is known. `scanned_at` is when the last
    /// scan of them all began.
    pub fn note_rows(
        &mut self,
        roots: &[(&Root, &[Row])],
        scanned_at: Option<Timestamp>,
        now: Timestamp,
        controls: &Controls,
        settings: &Settings,
    ) -> Writes {
        let (mut writes, seen) = (Writes::default(), std::mem::take(&mut self.future_dates));
        for &(root, rows) in roots {
            let mut here = Writes::default();
            for row in rows {
                // A date in the future is one write, when it is first seen, and not one in each round until then.
                let first_seen = || seen.get(&row.last_write).copied().unwrap_or(now);
                let at = if row.last_write > now {
                    *self.future_dates.entry(row.last_write).or_insert_with(first_seen)
                } else {
                    row.last_write
                };
                here.note(&row.prefix, at);
            }
            self.note_proof(root, &here);
            writes.merge(here);
        }
        self.prove_roots(now, settings);
        self.forget(&writes, now, controls, settings);
        self.forget_owners(&writes, scanned_at, now, settings);
        self.past_writes.newest = self.past_writes.newest.max(writes.newest);
        // With the host's, this is all that `remember` would add for a known process, which saves a second write.
        for Process { member, .. } in self.processes.values() {
            for writer in [member.writer_key(settings), WriterKey::host(&member.host)] {
                if let Some(at) = writes.of_writer(&writer) {
                    self.past_writes.note_writer(writer, at);
                }
            }
        }
        writes.merge(self.past_writes.clone());
        writes
    }

    /// Keeps writes that the rows will no longer show. It must be saved before those rows are dropped.
    pub fn remember(&mut self, writes: Writes) {
        self.past_writes.merge(writes);
    }

    /// Whether `remember` would learn nothing from these.
    pub fn remembers(&self, writes: &Writes) -> bool {
        let mut fuller = self.past_writes.clone();
        fuller.merge(writes.clone());
        fuller == self.past_writes
    }

    fn note_proof(&mut self, root: &Root, writes: &Writes) {
        let root = Arc::new(root.clone());
        for process in self.processes.values_mut().filter(|process| !process.wrote_under.contains(&root)) {
            if writes.of_writer(&WriterKey::own(&process.member)).is_some() {
                process.wrote_under.insert(root.clone());
            }
        }
    }

    fn prove_roots(&mut self, now: Timestamp, settings: &Settings) {
        let (writes, controls) = (Writes::default(), Controls::default());
        for root in self.roots.difference(&self.proven_roots).cloned().collect::<Vec<_>>() {
            let census = Census::new(self, &writes, &root, &controls, settings, now);
            if self.processes.values().any(|process| census.spills_here(process)) {
                self.proven_roots.insert(root);
            }
        }
    }

    fn forget(&mut self, in_rows: &Writes, now: Timestamp, controls: &Controls, settings: &Settings) {
        let timeouts = settings.timeouts;
        let is_remembered = |at: Timestamp| since(now, at) < timeouts.orphan_age.max(timeouts.host_timeout);
        let holds = HoldIndex::new(controls, now);
        self.processes.retain(|_, process| {
            // Where nobody lists queries, nothing else frees the scratch of an executor that was seen to go.
            let has_left = !process.member.coordinator && process.left_out >= timeouts.host_timeout;
            // Where keys name no host, nothing else ties scratch to a hold on its host. A scan may yet find some.
            let is_held = || holds.on(None, Some(&process.member.host)).is_some();
            let has_scratch = || in_rows.of_writer(&process.member.writer_key(settings)).is_some();
            is_remembered(process.named_at) || is_held() || has_left && has_scratch()
        });
        self.sources.retain(|_, source| {
            source.kind != SourceKind::Item || timeouts.cluster_timeout.is_none_or(|timeout| source.silent < timeout)
        });
        self.nameless.retain(|_, nameless| is_remembered(nameless.at));
        self.past_writes.writers.retain(|_, at| is_remembered(*at));
        self.past_writes.queries.retain(|query, _| in_rows.queries.contains_key(query));
    }

    /// A query's row may come later than its end: by an event, or by the next scan.
    fn forget_owners(&mut self, in_rows: &Writes, scanned_at: Option<Timestamp>, now: Timestamp, settings: &Settings) {
        let mut spare: Vec<_> = self.owners.extract_if(.., |query, _| !in_rows.queries.contains_key(query)).collect();
        spare.retain(|(_, owner)| owner.last_running.is_some() && owner.last_running >= scanned_at);
        spare.sort_by_key(|(_, owner)| Reverse(owner.last_running));
        self.owners.extend(spare.into_iter().take(MOST_SPARE_QUERIES));

        let lately = in_rows.queries.iter().filter(|&(_, &at)| since(now, at) < settings.timeouts.orphan_age);
        let mut unowned: Vec<_> = lately.filter(|(query, _)| !self.owners.contains_key(query)).collect();
        unowned.sort_by_key(|&(_, at)| Reverse(at));
        self.unowned = unowned.into_iter().take(MOST_SPARE_QUERIES).map(|(query, _)| query.clone()).collect();
    }
}
