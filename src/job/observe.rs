//! Brings a site's liveness up to date with pushed heartbeats and with the rows.

use jiff::Timestamp;

use super::Reaper;
use crate::domain::controls::Controls;
use crate::domain::facts::{Facts, Scan};
use crate::domain::liveness::Liveness;
use crate::domain::prefix::Root;
use crate::domain::row::Row;
use crate::domain::time::before;
use crate::domain::writes::Writes;
use crate::ledger::{Ledger, LedgerError, edit, update};
use crate::site::Site;

/// All the rows of all of a site's roots.
pub type SiteRows<'a> = [(&'a Root, &'a [Row])];

impl<L: Ledger> Reaper<'_, L> {
    /// Reads the pushed heartbeats into the site's liveness, with what `prepare` and `finish` do before and after that,
    /// and saves it.
    pub(super) async fn listen(
        &self,
        prepare: impl Fn(&mut Liveness),
        mut finish: impl FnMut(&mut Liveness, &Controls, Timestamp),
    ) -> Result<(Liveness, Controls), LedgerError> {
        let controls = self.ledger.orders_in_force().await?;
        let listen = async |liveness: &mut Liveness| {
            prepare(liveness);
            let asked = self.clock.now();
            let pushed = self.ledger.heartbeats(&*self.scope.layout).await?;
            let now = self.clock.now();
            liveness.observe_pushes(&pushed, asked, now, &controls);
            finish(liveness, &controls, now);
            Ok(())
        };
        Ok((update(self.ledger, listen).await?, controls))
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
    let (mut liveness, controls) = (ledger.load::<Liveness>().await?.value, ledger.orders_in_force().await?);
    liveness.bind(site.engine.name, rows.iter().map(|&(root, _)| root));
    let writes = note_rows(&mut liveness, site, rows, scan, &controls, now);
    Ok(Facts { liveness, writes, controls, scan, read_at: now, is_dry_run: site.is_dry_run(), ..Facts::default() })
}
