//! The second half of a one-shot sweep: the verdicts of all roots under the operator's orders, and then the deletes.

use std::cell::Cell;

use jiff::Timestamp;

use super::{Halt, Once, Scanned, SweptRoot};
use crate::domain::facts::Facts;
use crate::domain::prefix::Root;
use crate::domain::row::Row;
use crate::domain::rules::decide;
use crate::domain::text::Bytes;
use crate::domain::verdict::Verdict;
use crate::job::orders::Orders;
use crate::job::reap::{Extent, Limit, Order, Tense};
use crate::ledger::LedgerError;
use crate::ledger::memory::MemoryLedger;
use crate::site::Mode;
use crate::store::StoreError;

impl Once<'_> {
    pub(super) async fn carry_out(
        &self,
        facts: &Facts,
        at: Timestamp,
        scanned: Vec<Result<Scanned, StoreError>>,
    ) -> Result<Vec<Result<SweptRoot, StoreError>>, Halt> {
        let mut decided = Vec::new();
        for ((scope, _), scanned) in self.roots().zip(scanned) {
            decided.push(match scanned {
                Ok(Scanned { rows, hosts, foreign }) => {
                    let facts = Facts { liveness: facts.liveness.for_root(&scope.root), ..facts.clone() };
                    let facts = self.under_orders(facts, &scope.root, &rows).await;
                    let facts = facts.map_err(|error| Halt::Refused(format!("{error}; nothing was deleted")))?;
                    let verdicts = decide(&facts, &self.site.settings, at, rows);
                    Ok((self.bytes_due(&scope.root, &verdicts), facts, verdicts, hosts, foreign))
                }
                Err(error) => Err(error),
            });
        }
        let most = self.site.options.max_delete_bytes.filter(|_| self.site.options.mode == Mode::Delete);
        let due = decided.iter().flatten().fold(0, |sum: u64, (due, ..)| sum.saturating_add(*due));
        if let Some(most) = most.filter(|&most| due > most) {
            return Err(Halt::Refused(too_much(due, most)));
        }

        let left = most.map(Cell::new);
        let mut roots = Vec::new();
        // One after the other, since roots may share a bucket and so its request rate.
        for ((scope, store), decided) in self.roots().zip(decided) {
            let reap = async {
                let (due, facts, verdicts, hosts, foreign) = decided?;
                let chosen = &|key: &str, extent| (self.chosen)(&scope.root, key, extent);
                let (orders, limit) = (self.orders_on(&scope.root), left.as_ref().map(Limit::Run));
                let order = Order { facts, tense: Tense::AsOf(at), verdicts, hosts, chosen, orders, limit };
                let harvest = self.reaper(scope, store, &MemoryLedger::forgetful()).reap(order).await;
                Ok(SweptRoot { harvest, foreign, due })
            };
            roots.push(reap.await);
        }
        Ok(roots)
    }

    fn orders_on(&self, root: &Root) -> Option<&dyn Orders> {
        self.orders.filter(|orders| orders.bind(root))
    }

    async fn under_orders(&self, mut facts: Facts, root: &Root, rows: &[Row]) -> Result<Facts, LedgerError> {
        if let Some(orders) = self.orders_on(root) {
            facts.controls = orders.controls().await?;
            if !facts.controls.holds.is_empty() {
                facts.aliases = orders.aliases(rows, self.clock.now()).await?;
            }
        }
        Ok(facts)
    }

    fn bytes_due(&self, root: &Root, verdicts: &[Verdict]) -> u64 {
        let due = verdicts.iter().filter(|verdict| verdict.deletes()).map(Verdict::row);
        let chosen = due.filter(|row| (self.chosen)(root, row.prefix.key(), Extent::of(row)));
        chosen.fold(0, |sum, row| sum.saturating_add(Extent::of(row).size.bytes))
    }
}

/// Why a run is refused.
pub fn too_much(due: u64, most: u64) -> String {
    format!(
        "{} ({due} bytes) is due, and --max-delete-bytes allows {}, so --delete deletes nothing: \
         read the plan, then raise the limit or narrow the sweep with --only",
        Bytes(due),
        Bytes(most)
    )
}
