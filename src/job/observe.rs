//! Brings a site's liveness up to date with pushed heartbeats and with the rows.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::Reaper;
use crate::domain::controls::Controls;
use crate::domain::facts::{Facts, Scan};
use crate::domain::heartbeat::{MAX_QUERIES, Pushed};
use crate::domain::id::QueryId;
use crate::domain::liveness::{Liveness, RECENT};
use crate::domain::prefix::Root;
use crate::domain::row::Row;
use crate::domain::time::{before, since};
use crate::domain::writes::Writes;
use crate::ledger::{Ledger, LedgerError, edit, update};
use crate::parallel::{self, AT_ONCE};
use crate::site::Site;

/// All the rows of all of a site's roots.
pub type SiteRows<'a> = [(&'a Root, &'a [Row])];

pub(super) struct Heard {
    pub liveness: Liveness,
    pub controls: Controls,
    pub confirming: Vec<Confirming>,
}

/// An item that is being pushed for a coordinator that filters its list.
pub(super) struct Confirming {
    name: String,
    /// Its pusher still asks for some query.
    has_answers: bool,
}

impl Confirming {
    fn of(item: &Pushed, liveness: &Liveness, now: Timestamp) -> Option<Self> {
        let list = item.content.filtered_list()?;
        let has_answers = list.unsure.iter().chain(list.confirmed_ended.iter().flatten()).next().is_some();
        let is_current = since(now, liveness.beats().get(&item.name)?.changed) < RECENT;
        is_current.then(|| Self { name: item.name.clone(), has_answers })
    }
}

impl<L: Ledger> Reaper<'_, L> {
    /// Reads the pushed heartbeats into the site's liveness, with what `prepare` and `finish` do before and after that,
    /// and saves it.
    pub(super) async fn listen(
        &self,
        prepare: impl Fn(&mut Liveness),
        mut finish: impl FnMut(&mut Liveness, &Controls, Timestamp),
    ) -> Result<Heard, LedgerError> {
        let (controls, mut confirming) = (self.ledger.orders_in_force().await?, Vec::new());
        let listen = async |liveness: &mut Liveness| {
            prepare(liveness);
            let asked = self.clock.now();
            let pushed = self.ledger.heartbeats(&*self.scope.layout).await?;
            let now = self.clock.now();
            liveness.observe_pushes(&pushed, asked, now, &controls);
            finish(liveness, &controls, now);
            confirming = pushed.iter().filter_map(|item| Confirming::of(item, liveness, now)).collect();
            Ok(())
        };
        let liveness = update(self.ledger, listen).await?;
        Ok(Heard { liveness, controls, confirming })
    }

    /// Tells each of these pushers which queries have scratch.
    pub(super) async fn ask_pushers(&self, pushers: &[Confirming], writes: &Writes) -> Result<(), LedgerError> {
        if pushers.is_empty() {
            return Ok(());
        }
        let tracked: BTreeSet<QueryId> = writes.queries.keys().take(MAX_QUERIES).cloned().collect();
        let due = pushers.iter().filter(|pusher| !tracked.is_empty() || pusher.has_answers);
        parallel::try_all(AT_ONCE, due.map(|pusher| self.ledger.ask_pusher(&pusher.name, &tracked))).await.map(drop)
    }

    /// Saves what only the rows of `going` show, before they are dropped. `known` is the liveness as it was last read.
    pub(super) async fn remember(&self, known: &Liveness, going: Writes, staying: &Writes) -> Result<(), LedgerError> {
        let lost = going.beyond(staying, before(self.clock.now(), self.site.settings.timeouts.orphan_age));
        if known.remembers(&lost) {
            return Ok(());
        }
        edit(self.ledger, |liveness: &mut Liveness| liveness.remember(lost.clone())).await.map(drop)
    }
}

/// Takes the rows into the liveness, and returns every write that is known.
pub(super) fn note_rows(
    liveness: &mut Liveness,
    site: &Site,
    rows: &SiteRows,
    scan: Option<Scan>,
    controls: &Controls,
    now: Timestamp,
) -> Writes {
    let writes = liveness.note_rows(rows, scan.map(|scan| scan.started), now, controls, &site.settings);
    liveness.watch_unknown_writers(rows, now, &site.settings);
    writes
}

/// The facts as the next sweep would have them, but for heartbeats pushed since the last one. It writes nothing.
pub async fn review(
    ledger: &impl Ledger,
    site: &Site,
    rows: &SiteRows<'_>,
    scan: Option<Scan>,
    now: Timestamp,
) -> Result<Facts, LedgerError> {
    let (liveness, controls) = futures::try_join!(ledger.load::<Liveness>(), ledger.orders_in_force())?;
    let mut liveness = liveness.value;
    liveness.bind(site.engine.name, rows.iter().map(|&(root, _)| root));
    let writes = note_rows(&mut liveness, site, rows, scan, &controls, now);
    Ok(Facts { liveness, writes, controls, scan, read_at: now, is_dry_run: site.is_dry_run(), ..Facts::default() })
}
