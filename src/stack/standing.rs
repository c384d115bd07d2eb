//! The holds, pauses and suspensions that bind a site, wherever they are stored, and ending them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Stack, each};
use crate::domain::controls::Controls;
use crate::domain::prefix::{Root, overlap};
use crate::domain::root_orders::{Ending, OrderSet, Reach, Roots};
use crate::ledger::{Ledger, LedgerError, update};
use crate::site::name::SiteName;

/// Orders, and where they are stored.
pub struct Found {
    pub holder: SiteName,
    /// `None` for the site's own; otherwise the root that `holder` has given up.
    pub root: Option<Root>,
    pub orders: OrderSet,
}

/// Which site has which roots now. One that has been removed has none.
pub struct Served(BTreeMap<SiteName, Roots>);

impl Served {
    pub async fn read(stack: &Stack) -> Result<Self, LedgerError> {
        let default = match &stack.fleet {
            Some((fleet, _)) => fleet.default.as_ref().map(|site| site.scope.root.clone()),
            None => stack.ledger.last_swept_root().await?,
        };
        // The stack's parameters outweigh a stored site.
        let is_free = |root: &&Root| default.as_ref().is_none_or(|default| !overlap(default, root));
        let mut all = BTreeMap::new();
        for (name, entry) in &stack.sites.entries {
            all.insert(name.clone(), entry.roots.iter().filter(is_free).cloned().collect());
        }
        all.extend(default.map(|root| (SiteName::default(), Roots::from([root]))));
        Ok(Self(all))
    }

    pub fn roots_of(&self, name: &SiteName) -> Roots {
        self.0.get(name).cloned().unwrap_or_default()
    }

    fn reach(&self, name: &SiteName) -> Reach {
        let others = self.0.iter().filter(|(other, _)| *other != name).flat_map(|(_, roots)| roots);
        Reach { ours: self.roots_of(name), others: others.cloned().collect() }
    }
}

pub struct Standing<'a> {
    stack: &'a Stack,
    pub served: Served,
    /// As they will be once each site's roots are settled.
    controls: BTreeMap<SiteName, Result<Controls, LedgerError>>,
}

impl<'a> Standing<'a> {
    /// Reads all that bears on these sites.
    pub async fn read(stack: &'a Stack, names: &[SiteName], now: Timestamp) -> Result<Self, LedgerError> {
        let mut standing = Self { stack, served: Served::read(stack).await?, controls: BTreeMap::new() };
        let holders = Vec::from_iter(names.iter().flat_map(|name| standing.holders(name)).collect::<BTreeSet<_>>());
        let load = async |name: &SiteName| {
            let mut controls = stack.ledger.of_site(name).controls().await?;
            controls.serve(&standing.served.roots_of(name));
            controls.drop_expired_holds(now);
            Ok(controls)
        };
        let loaded = each(&holders, load).await;
        standing.controls = holders.into_iter().zip(loaded).collect();
        Ok(standing)
    }

    fn holders(&self, name: &SiteName) -> BTreeSet<SiteName> {
        let mut holders = self.stack.sites.holders_of(&self.served.roots_of(name));
        holders.insert(name.clone());
        holders
    }

    /// What a command on this site can end, its own first.
    pub fn of(&self, name: &SiteName) -> Result<Vec<Found>, LedgerError> {
        let (reach, mut found) = (self.served.reach(name), Vec::new());
        for holder in self.holders(name) {
            let Some(controls) = self.controls.get(&holder) else { continue };
            let (controls, is_own) = (controls.as_ref().map_err(Clone::clone)?, holder == *name);
            if is_own {
                found.insert(0, Found { holder: holder.clone(), root: None, orders: controls.own() });
            }
            for left in controls.left.iter().filter(|left| reach.covers(&left.root, is_own)) {
                found.push(Found {
                    holder: holder.clone(),
                    root: Some(left.root.clone()),
                    orders: left.orders.clone(),
                });
            }
        }
        Ok(found)
    }

    /// The same, in one.
    pub fn all_of(&self, name: &SiteName) -> Result<OrderSet, LedgerError> {
        let mut all = OrderSet::default();
        for found in self.of(name)? {
            all.add(&found.orders);
        }
        Ok(all)
    }

    /// Ends for a site what `holder` has stored, in one write.
    pub async fn end(
        &mut self,
        name: &SiteName,
        holder: &SiteName,
        ending: &Ending,
        now: Timestamp,
    ) -> Result<(), LedgerError> {
        let (ledger, reach) = (self.stack.ledger.of_site(holder), self.served.reach(name));
        let end = async |controls: &mut Controls| {
            ledger.name_roots(controls).await?;
            controls.serve(&self.served.roots_of(holder));
            if holder == name {
                controls.end_own(ending, now);
            }
            controls.end_left(ending, &reach, holder == name);
            controls.drop_expired_holds(now);
            Ok(())
        };
        let ended = surely(&ledger, end).await?;
        self.controls.insert(holder.clone(), Ok(ended));
        Ok(())
    }
}

/// A write whose answer is lost may have taken effect, and an operator who is told of a failure takes it that it has not.
/// So this looks again. `change` must be one that changes nothing when it is repeated.
pub async fn surely(
    ledger: &impl Ledger,
    change: impl AsyncFn(&mut Controls) -> Result<(), LedgerError>,
) -> Result<Controls, LedgerError> {
    let error = match update(ledger, &change).await {
        Ok(changed) => return Ok(changed),
        Err(error) => error,
    };
    let Ok(stored) = ledger.load::<Controls>().await else { return Err(error) };
    let mut again = stored.value.clone();
    if change(&mut again).await.is_ok() && again == stored.value { Ok(again) } else { Err(error) }
}
