//! Finds the orders on a root, in the controls of each site that has ever had it. `domain::root_orders` has the rule.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::PoisonError;

use serde::{Deserialize, Serialize};

use super::DynamoLedger;
use crate::domain::controls::{Controls, OrderSet, Roots};
use crate::domain::liveness::Liveness;
use crate::domain::prefix::Root;
use crate::ledger::{Ledger, LedgerError, StoredDocument, update};
use crate::parallel::{self, AT_ONCE};
use crate::site::fleet::Sites;
use crate::site::name::SiteName;

/// The root in a site's journal. Only read, never saved.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct LastSweep {
    setup: Option<Setup>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Setup {
    root: Root,
}

impl StoredDocument for LastSweep {
    const NAME: &'static str = "journal";
}

impl DynamoLedger {
    /// Boxed, since the SDK's futures are large, and each caller's would hold several on the stack.
    async fn read<D: StoredDocument>(&self) -> Result<D, LedgerError> {
        Ok(Box::pin(self.load::<D>()).await?.value)
    }

    /// The sites whose controls may have orders for this one.
    pub async fn holders(&self) -> Result<BTreeSet<SiteName>, LedgerError> {
        let known = self.known_holders.lock().unwrap_or_else(PoisonError::into_inner).take();
        let mut holders = match known {
            Some(holders) => holders,
            None => self.read::<Sites>().await?.holders_of(&self.roots),
        };
        holders.insert(self.site.clone());
        Ok(holders)
    }

    pub async fn last_swept_root(&self) -> Result<Option<Root>, LedgerError> {
        let journal = self.of_site(&self.site).read::<LastSweep>().await?;
        Ok(journal.setup.map(|setup| setup.root))
    }

    /// Controls that name no roots, as before a site's first sweep and in earlier releases, are for all that it has had.
    pub async fn name_roots(&self, controls: &mut Controls) -> Result<(), LedgerError> {
        if controls.roots.is_some() {
            return Ok(());
        }
        let (sites, swept) = (self.read::<Sites>().await?, self.last_swept_root().await?);
        controls.roots = Some(sites.roots_ever(&self.site).cloned().chain(swept).collect());
        controls.note(&self.read::<Liveness>().await?, &[]);
        Ok(())
    }

    /// The site's controls, with their roots.
    pub async fn controls(&self) -> Result<Controls, LedgerError> {
        let mut controls = self.read::<Controls>().await?;
        self.name_roots(&mut controls).await?;
        Ok(controls)
    }

    pub(super) async fn binding(&self, names: &BTreeSet<SiteName>, roots: &Roots) -> Result<OrderSet, LedgerError> {
        let mut holders = self.read::<Sites>().await?.holders_of(roots);
        holders.extend(names.iter().cloned());
        let load = async |name: &SiteName| self.of_site(name).controls().await;
        let mut all = OrderSet::default();
        for (name, controls) in holders.iter().zip(parallel::try_all(AT_ONCE, holders.iter().map(load)).await?) {
            if names.contains(name) {
                all.add(&controls.own());
            }
            all.add(&controls.on_roots(roots));
            all.pauses.extend(controls.stack_pause);
        }
        Ok(all)
    }

    pub(super) async fn in_force(&self) -> Result<Controls, LedgerError> {
        let (site, roots) = (&self.site, &*self.roots);
        // The site's own need no roots to bind it, and their lack tells the sweeper to settle them.
        let load = async |name: SiteName| {
            let ledger = self.of_site(&name);
            let controls = if name == *site { ledger.read().await? } else { ledger.controls().await? };
            Ok::<_, LedgerError>((name, controls))
        };
        let mut all =
            BTreeMap::from_iter(parallel::try_all(AT_ONCE, self.holders().await?.into_iter().map(load)).await?);
        let stack_pause = all.get(&SiteName::default()).and_then(|controls| controls.stack_pause.clone());
        let own = all.remove(site).unwrap_or_default();
        let mut inherited = own.left_on(roots);
        for controls in all.values() {
            inherited.add(&controls.on_roots(roots));
        }
        Ok(Controls { stack_pause, ..own }.obeying(&inherited))
    }

    pub(super) async fn settle(&self, in_force: &Controls, liveness: &Liveness) -> Result<bool, LedgerError> {
        let roots = &*self.roots;
        let has_moved = in_force.roots.as_ref() != Some(roots);
        let mut noted = in_force.clone();
        noted.note(liveness, &in_force.orders.holds);
        if roots.is_empty() || !has_moved && noted == *in_force {
            return Ok(false);
        }
        if has_moved {
            // A site that has been removed has no sweep to do this, and it saves reads in every minute from now on.
            for name in self.holders().await?.iter().filter(|name| **name != self.site) {
                let other = self.of_site(name);
                update(&other, async |controls: &mut Controls| other.name_roots(controls).await).await?;
            }
        }
        let settle = async |controls: &mut Controls| {
            self.name_roots(controls).await?;
            controls.serve(roots);
            controls.note(liveness, &in_force.orders.holds);
            Ok(())
        };
        update(self, settle).await.map(|_| true)
    }
}
