//! Brings what is known of the daemons up to date with pushed heartbeats and with writes.

use jiff::Timestamp;

use super::Reaper;
use super::journal::Journal;
use crate::domain::facts::{Facts, Scan};
use crate::domain::liveness::Liveness;
use crate::domain::prefix::Scope;
use crate::domain::row::Row;
use crate::domain::settings::Settings;
use crate::domain::time::{HOUR, before};
use crate::domain::writer::WriterKey;
use crate::ledger::{Ledger, LedgerError, update};
use crate::site::Site;

/// Whether the rows at hand are all the rows, so that a writer with none among them has no scratch.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coverage {
    All,
    Some,
}

impl<L: Ledger> Reaper<'_, L> {
    /// Reads the pushed heartbeats, notes the rows' writes, saves the result, and returns all the facts.
    pub(super) async fn observe(
        &self,
        rows: &[Row],
        coverage: Coverage,
        scan: Option<Scan>,
    ) -> Result<Facts, LedgerError> {
        let Self { ledger, site: Site { settings, .. }, scope, .. } = *self;
        let controls = ledger.orders_in_force().await?;
        let liveness = update(ledger, async |liveness: &mut Liveness| {
            liveness.bind(scope);
            if liveness.is_inherited() {
                let last = ledger.load::<Journal>().await?.value.site;
                liveness.inherit(last.as_ref().map(|last| (&last.root, last.engine())));
            }
            let asked = self.clock.now();
            let pushed = ledger.heartbeats(&*scope.layout).await?;
            let now = self.clock.now();
            liveness.observe_pushes(&pushed, asked, now, settings);
            note_rows(ledger, liveness, scope, rows, now, settings).await?;
            if coverage == Coverage::All {
                liveness.settle(scan, &controls, now, settings);
                let in_use = rows.iter().flat_map(|row| WriterKey::candidates(&row.prefix)).collect();
                // A dead host stays until a scan has had the chance to find its directory marker.
                let stay = HOUR.max(self.site.options.scan_interval) + 2 * settings.timeouts.host_timeout;
                // Archived before the document is saved without them, so that a crash in between forgets nobody.
                let departed = liveness.take_departed(before(now, stay), &in_use);
                if !departed.is_empty() {
                    ledger.archive(&departed, now).await?;
                }
            }
            Ok(())
        })
        .await?;
        Ok(Facts { liveness, controls, scan, is_dry_run: self.site.is_dry_run(), ..Facts::default() })
    }
}

/// The facts as the next sweep would have them, but for heartbeats pushed since the last one. It writes nothing.
pub async fn review(
    ledger: &impl Ledger,
    site @ Site { scope, settings, .. }: &Site,
    scan: Option<Scan>,
    rows: &[Row],
    now: Timestamp,
) -> Result<Facts, LedgerError> {
    let (mut liveness, controls) = (ledger.load::<Liveness>().await?.value, ledger.orders_in_force().await?);
    liveness.bind(scope);
    note_rows(ledger, &mut liveness, scope, rows, now, settings).await?;
    liveness.settle(scan, &controls, now, settings);
    Ok(Facts { liveness, controls, scan, is_dry_run: site.is_dry_run(), ..Facts::default() })
}

pub(super) async fn note_rows(
    ledger: &impl Ledger,
    liveness: &mut Liveness,
    scope: &Scope,
    rows: &[Row],
    now: Timestamp,
    settings: &Settings,
) -> Result<(), LedgerError> {
    let wanted = liveness.missing_writers(rows.iter().map(|row| &row.prefix));
    if !wanted.is_empty() {
        liveness.recall(ledger.recall(&wanted).await?);
    }
    liveness.note_writes(&scope.root, rows.iter().map(|row| (&row.prefix, row.last_write)), now, settings);
    Ok(())
}
