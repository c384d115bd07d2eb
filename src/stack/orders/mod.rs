//! The holds, pauses and suspensions that bind a stack's sites, wherever they are stored: reading, giving and ending them.
//!
//! Each order returns its result with its record. The caller shows the result first, and then writes the record to the log.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::Stack;
use crate::domain::controls::{Controls, OrderSet, Roots};
use crate::domain::prefix::{Root, overlap};
use crate::domain::root_orders::{CommandRoots, Ending};
use crate::ledger::{Ledger, LedgerError, edit, update};
use crate::parallel::{self, AT_ONCE};
use crate::site::name::SiteName;

pub mod hold;
pub mod log;
pub mod pause;
pub mod retire;

/// Which site has which roots now. One that has been removed has none.
struct SiteRoots(BTreeMap<SiteName, Roots>);

impl SiteRoots {
    async fn read(stack: &Stack) -> Result<Self, LedgerError> {
        let name = SiteName::default();
        let default = match &stack.fleet {
            Some((fleet, _)) if fleet.is_first(&name) => {
                fleet.entry(&name).and_then(|entry| entry.roots.first().cloned())
            }
            Some(_) => None,
            None => stack.ledger.last_swept_root().await?,
        };
        // The stack's parameters outweigh a stored site.
        let is_free = |root: &&Root| default.as_ref().is_none_or(|default| !overlap(default, root));
        let mut all = BTreeMap::new();
        for (name, entry) in &stack.sites.entries {
            all.insert(name.clone(), entry.roots.iter().filter(is_free).cloned().collect());
        }
        all.extend(default.map(|root| (name, Roots::from([root]))));
        Ok(Self(all))
    }

    fn of(&self, name: &SiteName) -> Roots {
        self.0.get(name).cloned().unwrap_or_default()
    }

    fn reach(&self, name: &SiteName) -> CommandRoots {
        let others = self.0.iter().filter(|(other, _)| *other != name).flat_map(|(_, roots)| roots);
        CommandRoots { ours: self.of(name), others: others.cloned().collect() }
    }
}

/// All the orders that bear on some sites.
struct StackOrders<'a> {
    stack: &'a Stack,
    now: Timestamp,
    roots: SiteRoots,
    /// As they will be once each site's roots are settled.
    controls: BTreeMap<SiteName, Result<Controls, LedgerError>>,
}

/// Orders, and where they are stored.
struct Placed {
    holder: SiteName,
    /// `None` for the site's own; otherwise the root that `holder` has given up.
    root: Option<Root>,
    orders: OrderSet,
}

impl<'a> StackOrders<'a> {
    async fn read(stack: &'a Stack, names: &[SiteName], now: Timestamp) -> Result<Self, LedgerError> {
        let mut all = Self { stack, now, roots: SiteRoots::read(stack).await?, controls: BTreeMap::new() };
        let holders = Vec::from_iter(names.iter().flat_map(|name| all.holders(name)).collect::<BTreeSet<_>>());
        let load = async |name: &SiteName| {
            let mut controls = stack.ledger.of_site(name).controls().await?;
            controls.serve(&all.roots.of(name));
            controls.drop_expired_holds(now);
            Ok(controls)
        };
        let loaded = parallel::all(AT_ONCE, holders.iter().map(load)).await;
        all.controls = holders.into_iter().zip(loaded).collect();
        Ok(all)
    }

    fn holders(&self, name: &SiteName) -> BTreeSet<SiteName> {
        let mut holders = self.stack.sites.holders_of(&self.roots.of(name));
        holders.insert(name.clone());
        holders
    }

    /// What a command on this site can end, its own first.
    fn placed(&self, name: &SiteName) -> Result<Vec<Placed>, LedgerError> {
        let (reach, mut all) = (LazyCell::new(|| self.roots.reach(name)), Vec::new());
        for holder in self.holders(name) {
            let Some(controls) = self.controls.get(&holder) else { continue };
            let (controls, is_own) = (controls.as_ref().map_err(Clone::clone)?, holder == *name);
            if is_own {
                all.insert(0, Placed { holder: holder.clone(), root: None, orders: controls.own() });
            }
            for left in controls.left.iter().filter(|left| reach.covers(&left.root, is_own)) {
                all.push(Placed { holder: holder.clone(), root: Some(left.root.clone()), orders: left.orders.clone() });
            }
        }
        Ok(all)
    }

    /// The same, in one.
    fn of(&self, name: &SiteName) -> Result<OrderSet, LedgerError> {
        Ok(self.placed(name)?.iter().map(|placed| &placed.orders).collect())
    }

    /// Ends for a site what `holder` has stored, in one write.
    async fn end(&mut self, name: &SiteName, holder: &SiteName, ending: &Ending) -> Result<(), LedgerError> {
        let (ledger, reach) = (self.stack.ledger.of_site(holder), self.roots.reach(name));
        let end = async |controls: &mut Controls| {
            ledger.name_roots(controls).await?;
            controls.serve(&self.roots.of(holder));
            if holder == name {
                controls.end_own(ending, self.now);
            }
            controls.end_left(ending, &reach, holder == name);
            controls.drop_expired_holds(self.now);
            Ok(())
        };
        let ended = surely(&ledger, end).await?;
        self.controls.insert(holder.clone(), Ok(ended));
        Ok(())
    }
}

/// Changes the operator's orders, and drops the holds that have run out. Returns the orders as they were before.
async fn give(ledger: &impl Ledger, now: Timestamp, change: impl Fn(&mut Controls)) -> Result<Controls, LedgerError> {
    let mut before = Controls::default();
    let apply = |controls: &mut Controls| {
        controls.drop_expired_holds(now);
        before = controls.clone();
        change(controls);
    };
    edit(ledger, apply).await?;
    Ok(before)
}

/// A write whose answer is lost may have taken effect, and an operator who is told of a failure takes it that it has not.
/// So this looks again. `change` must be one that changes nothing when it is repeated.
async fn surely(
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
