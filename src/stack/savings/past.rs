//! What the table remembers of one site.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::load::Load;
use crate::domain::allowance::day_of;
use crate::domain::freed::{Freed, OneShotTotal};
use crate::domain::liveness::Liveness;
use crate::domain::prefix::Root;
use crate::domain::tally::Tally;
use crate::domain::time::{HOUR, after, since};
use crate::job::journal::{DAYS_KEPT, Journal};
use crate::ledger::{Ledger, LedgerError};
use crate::parallel::{self, AT_ONCE};
use crate::site::name::SiteName;
use crate::stack::Stack;

pub struct Deleted {
    pub freed: Freed,
    /// As the site has it now, or had it last.
    pub root: Option<Root>,
    pub is_one_shot: bool,
}

#[derive(Default)]
pub struct SitePast {
    pub name: SiteName,
    pub is_removed: bool,
    /// As it has them, or last had them.
    pub roots: Vec<String>,
    pub deleted: Vec<Deleted>,
    pub engine: &'static str,
    /// From when it is counted. `None` before its first sweep.
    pub since: Option<Timestamp>,
    /// An earlier release may have dropped totals from before then.
    pub is_cut_off: bool,
    pub keeps_versions: bool,
    pub stack_name: Option<String>,
    /// As of its last sweep.
    pub load: Load,
    /// The stack's `Events`.
    pub events: String,
    /// Up to its last sweep.
    pub served: Duration,
    /// Items that cannot be read. They hide no others.
    pub errors: Vec<String>,
}

impl SitePast {
    fn or_noted<T: Default>(&mut self, result: Result<T, LedgerError>) -> Result<T, LedgerError> {
        if let Err(LedgerError::Unreadable(why)) = &result {
            self.errors.push(why.to_string());
            return Ok(T::default());
        }
        result
    }

    /// Adds a root's monthly totals, and the daily ones that a release without those has left. A day's total has no
    /// reason, and counts as freed at noon.
    fn count(&mut self, Journal { lifetime, days, first_sweep, .. }: &Journal, root: Option<&Root>) {
        let deleted = |freed| Deleted { freed, root: root.cloned(), is_one_shot: false };
        self.deleted.extend(lifetime.months.iter().copied().map(deleted));
        self.since = self.since.into_iter().chain(lifetime.since).min();
        let earlier = if lifetime.since.is_some() { &lifetime.earlier } else { days };
        self.is_cut_off |= earlier.len() >= DAYS_KEPT;
        for (date, day) in earlier {
            let Ok(midnight) = format!("{date}T00:00:00Z").parse() else { continue };
            let began = first_sweep.filter(|&first| day_of(first) == *date).unwrap_or(midnight);
            self.since = self.since.into_iter().chain([began]).min();
            for (is_dry_run, tally @ Tally { prefixes, size }) in [(false, day.deleted()), (true, day.would_delete())] {
                if tally != Tally::default() {
                    let at = after(midnight, 12 * HOUR);
                    self.deleted.push(deleted(Freed { at, age: 0.0, reason: None, is_dry_run, prefixes, size }));
                }
            }
        }
    }
}

pub async fn read(stack: &Stack, name: &SiteName) -> Result<SitePast, LedgerError> {
    let mut past = SitePast { name: name.clone(), is_removed: !stack.serves(name), ..SitePast::default() };
    let ledger = stack.ledger.of_site(name);
    let first = past.or_noted(ledger.load::<Journal>().await)?.value;
    let entry = stack.sites.entries.get(name).or(stack.sites.removed.get(name));
    past.roots = match entry {
        Some(entry) => entry.roots.iter().map(Root::url).collect(),
        None => first.site.iter().map(|site| site.root.url()).collect(),
    };
    let site = first.site.as_ref().and_then(|site| site.open().ok());
    if let Some((site, queues)) = &site {
        (past.keeps_versions, past.engine) = (site.keep_versions, site.engine.name);
        past.stack_name = Some(queues.name.clone()).filter(|name| !name.is_empty());
        past.events.clone_from(&queues.events);
        past.load = Load::of_root(&ledger, site, &first, &past.events).await?;
    }

    let further: BTreeSet<String> =
        first.lifetime.other_roots.iter().chain(past.roots.iter().skip(1)).cloned().collect();
    let mut journals = vec![first];
    let read_root = async |url: &String| {
        let ledger = ledger.of_further_root(url);
        let journal = ledger.load::<Journal>().await.map(|stored| stored.value);
        let mut load = Load::default();
        if let Some((site, _)) = site.as_ref().filter(|_| past.roots.iter().skip(1).any(|root| root == url)) {
            load = Load::of_root(&ledger, site, journal.as_ref().unwrap_or(&Journal::default()), &past.events).await?;
        }
        Ok::<_, LedgerError>((journal, load))
    };
    for (journal, load) in parallel::try_all(AT_ONCE, further.iter().map(read_root)).await? {
        journals.push(past.or_noted(journal)?);
        past.load += load;
    }
    if let Some((site, _)) = &site {
        let (liveness, at) = (past.or_noted(ledger.load::<Liveness>().await)?.value, journals[0].last_sweep);
        past.load = past.load.with_site(&ledger, site, &liveness, entry.is_some(), at.unwrap_or_default()).await?;
    }
    for journal in &journals {
        past.count(journal, journal.site.as_ref().map(|site| &site.root));
    }
    let mut totals = Vec::new();
    let read = ledger.one_shot_totals().all(|total| totals.push(total)).await;
    past.or_noted(read)?;
    for OneShotTotal { root, freed } in totals {
        past.deleted.extend(freed.into_iter().map(|freed| Deleted {
            freed,
            root: Some(root.clone()),
            is_one_shot: true,
        }));
    }
    let last_sweep = journals.iter().filter_map(|journal| journal.last_sweep).max();
    past.served = last_sweep.zip(past.since).map(|(last, first)| since(last, first)).unwrap_or_default();
    Ok(past)
}
