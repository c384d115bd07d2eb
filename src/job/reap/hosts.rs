//! The directory markers of hosts that are gone and have nothing left under them.

use futures::{StreamExt, stream};

use super::{Extent, Fate, HostOutcome, Run};
use crate::domain::audit::{Act, AuditRecord};
use crate::domain::facts::HostDirectory;
use crate::domain::rules::decide_hosts;
use crate::domain::verdict::Evidence;
use crate::job::scan::Tally;
use crate::ledger::Ledger;
use crate::store::{Depth, MAX_BATCH, StoreError};

impl<L: Ledger> Run<'_, L> {
    pub(super) async fn clear_hosts(&self, hosts: Vec<HostDirectory>) {
        let evidence = self.judge(&hosts);
        let clear = async |(mut directory, evidence): (HostDirectory, Evidence)| {
            let mut listed = false;
            let fate = if !evidence.reason().deletes() || self.holds_scratch(&directory.key) {
                Fate::Kept
            } else if !(self.chosen)(&directory.key, Extent::of_marker(&directory))
                || self.is_dry() && directory.recorded
                || self.must_stop()
            {
                Fate::Postponed
            } else {
                listed = true;
                self.clear_host(&directory).await.unwrap_or_else(|error| {
                    self.note_failure(&error.code, &error.message);
                    Fate::Failed(error.message)
                })
            };
            directory.recorded |= fate == Fate::WouldDelete;
            HostOutcome { directory, evidence, fate, listed }
        };
        let outcomes =
            stream::iter(hosts.into_iter().zip(evidence)).map(clear).buffered(self.pace.workers()).collect().await;
        self.harvest.borrow_mut().hosts = outcomes;
    }

    fn judge(&self, hosts: &[HostDirectory]) -> Vec<Evidence> {
        if hosts.is_empty() {
            Vec::new()
        } else {
            decide_hosts(&self.facts.borrow(), &self.reaper.site.settings, self.now(), hosts)
        }
    }

    fn holds_scratch(&self, key: &str) -> bool {
        let prefixes = &self.harvest.borrow().prefixes;
        let from = prefixes.partition_point(|outcome| outcome.verdict.row().prefix.key() < key);
        let mut under =
            prefixes[from..].iter().take_while(|outcome| outcome.verdict.row().prefix.key().starts_with(key));
        under.any(|outcome| match outcome.fate {
            Fate::Deleted | Fate::AlreadyEmpty | Fate::WouldDelete => false,
            _ => !(self.is_dry() && outcome.verdict.deletes() && outcome.verdict.row().notes.recorded.is_some()),
        })
    }

    /// All the prefixes that are tracked under it have been cleared.
    async fn clear_host(&self, directory: &HostDirectory) -> Result<Fate, StoreError> {
        let (store, clock) = (self.reaper.store, self.reaper.clock);
        let uploads = self.uploads_under(&directory.key).await?;
        // In a dry run the host's scratch is still there; and uploads that this run aborted are still in the cache.
        let scope = self.reaper.scope;
        let is_scratch = |key: &str| {
            scope.prefix_of(key).is_some_and(|prefix| self.is_tracked(prefix.key()) && scope.fits(&prefix, key))
        };
        let (mut versions, mut from) = (Vec::new(), None);
        loop {
            let mut page = store.list(&directory.key, Depth::All, from.as_ref()).await?;
            page.entries.retain(|entry| !(self.is_dry() && is_scratch(&entry.key)));
            if page.entries.iter().any(|entry| entry.key != directory.key || entry.bytes != 0) {
                return Ok(Fate::Kept);
            }
            versions.extend(page.entries);
            from = page.next;
            match from {
                Some(_) if self.must_stop() => return Ok(Fate::Postponed),
                Some(_) => {}
                None => break,
            }
        }
        if versions.is_empty() {
            return Ok(Fate::AlreadyEmpty);
        }
        let tally = Tally::of(&versions, clock.now());
        if !uploads.iter().all(|upload| is_scratch(&upload.key)) || tally.newest > Some(directory.last_write) {
            return Ok(Fate::Kept);
        }
        let turn = if self.is_dry() { Default::default() } else { self.pace.book(versions.len(), clock.now()) };
        if !self.wait(turn).await || self.refresh().await.is_err() {
            return Ok(Fate::Postponed);
        }
        let Some(evidence) =
            self.judge(std::slice::from_ref(directory)).pop().filter(|evidence| evidence.reason().deletes())
        else {
            return Ok(Fate::Kept);
        };
        let record = AuditRecord {
            at: clock.now(),
            act: if self.is_dry() { Act::WouldDelete } else { Act::Delete },
            root: self.reaper.scope.root.url(),
            prefix: directory.key.clone(),
            query: None,
            host: Some(directory.host.clone()),
            daemon: None,
            reason: evidence.reason(),
            evidence: evidence.to_string(),
            last_write: directory.last_write,
            objects: tally.size.objects,
            bytes: 0,
        };
        if let Err(message) = self.record(&[record]).await {
            return Ok(Fate::Failed(message));
        }
        if self.is_dry() {
            return Ok(Fate::WouldDelete);
        }
        for batch in versions.chunks(MAX_BATCH) {
            if let Some((_, error)) = store.delete(&Vec::from_iter(batch)).await.pop() {
                return Err(error);
            }
        }
        Ok(Fate::Deleted)
    }

    fn is_tracked(&self, key: &str) -> bool {
        let prefixes = &self.harvest.borrow().prefixes;
        prefixes.binary_search_by(|outcome| outcome.verdict.row().prefix.key().cmp(key)).is_ok()
    }
}
