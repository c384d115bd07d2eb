//! Which of a site's roots are scanned in this sweep.

use jiff::Timestamp;

use super::RootSweep;
use crate::domain::facts::{Facts, Scan};
use crate::domain::rules::Rules;
use crate::domain::time::since;
use crate::domain::verdict::Missing;
use crate::domain::writes::Writes;
use crate::job::Reaper;
use crate::ledger::Ledger;
use crate::parallel::{self, AT_ONCE};

/// By their indexes.
pub fn due_roots<L: Ledger>(roots: &mut [RootSweep<'_, L>], facts: &Facts) -> Vec<usize> {
    let Some(now) = roots.first().map(|first| first.reaper.clock.now()) else { return Vec::new() };
    let early = early_scans(roots, facts, now);
    (0..roots.len()).filter(|&index| early.contains(&index) || roots[index].is_scan_due(now)).collect()
}

/// The roots are listed side by side. They are adopted one after the other, since a row may be dropped only if another
/// root's, which stays, shows the same writes.
pub async fn scan<L: Ledger>(roots: &mut [RootSweep<'_, L>], due: &[usize], facts: &Facts) {
    let due_roots = roots.iter_mut().enumerate().filter(|(index, _)| due.contains(index));
    let listed =
        parallel::all(AT_ONCE, due_roots.map(|(_, root)| root.reaper.list_root(&mut root.journal, facts))).await;
    let count = roots.len() as u32;
    for (&index, listed) in due.iter().zip(listed) {
        let now = roots[index].reaper.clock.now();
        let others = roots.iter().enumerate().filter(|&(other, _)| other != index);
        let elsewhere = Writes::of(others.flat_map(|(_, other)| &other.rows.rows), now);
        let root = &mut roots[index];
        let stop = &root.reaper.stop.after_one_of(count, now);
        let reaper = Reaper { stop, ..*root.reaper };
        root.scanned = Some(match listed {
            Ok(listed) => reaper.adopt(listed, &mut root.journal, facts, &mut root.rows, elsewhere).await,
            Err(why) => Err(why),
        });
    }
}

/// The roots that are scanned before their time. A rule that waits for a scan needs a fresh one of each.
fn early_scans<L: Ledger>(roots: &mut [RootSweep<'_, L>], facts: &Facts, now: Timestamp) -> Vec<usize> {
    let waiting = roots.iter().map(|root| root.objects_awaiting_scan(facts)).fold(0, u64::saturating_add);
    let any_is_under_way = roots.iter().any(|root| root.ended_scan().is_none());
    let is_needed = |root: &RootSweep<L>| {
        let can_wait = any_is_under_way && root.ended_scan().is_some_and(|scan| scan.is_fresh(now));
        !can_wait && !root.is_scan_due(now)
    };
    let early = Vec::from_iter((0..roots.len()).filter(|&index| waiting > 0 && is_needed(&roots[index])));
    // A scan that spans several runs would be in vain if the others were stale at its end.
    if early.is_empty() || roots.iter().any(|root| root.journal.unfinished_scan.is_some()) {
        return early;
    }
    let listings = early.iter().map(|&index| roots[index].journal.scan_cost.listings()).fold(0, u32::saturating_add);
    if roots[0].journal.early_scans.buy(listings, waiting, now) { early } else { Vec::new() }
}

impl<L: Ledger> RootSweep<'_, L> {
    /// `None` before the first scan, and while one is under way.
    fn ended_scan(&self) -> Option<Scan> {
        self.journal.scan.filter(|_| self.journal.unfinished_scan.is_none())
    }

    fn is_scan_due(&self, now: Timestamp) -> bool {
        self.ended_scan().is_none_or(|scan| since(now, scan.started) >= self.journal.scan_interval(self.reaper.site))
    }

    /// In the prefixes where a scan is all that stands before the delete.
    fn objects_awaiting_scan(&self, facts: &Facts) -> u64 {
        let Reaper { site, scope, clock, .. } = *self.reaper;
        let rules = Rules::new(facts, &scope.root, &site.settings, clock.now());
        let rows = self.rows.rows.iter().filter(|row| self.reaper.postponement(row).is_none());
        let waiting = rows.filter(|row| rules.judge(row).missing() == Some(&Missing::FreshScan));
        waiting.map(|row| row.notes.size.map_or(1, |size| size.objects.max(1))).fold(0, u64::saturating_add)
    }
}
