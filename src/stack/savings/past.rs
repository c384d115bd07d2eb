//! What the table remembers of one site.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::time::Duration;

use jiff::Timestamp;

use super::cost::Usage;
use super::earlier::Earlier;
use crate::domain::liveness::Liveness;
use crate::domain::prefix::Root;
use crate::domain::time::{DAY, after, before, since};
use crate::job::journal::{DAYS_KEPT, Day, Journal};
use crate::job::lifetime::Freed;
use crate::ledger::{Ledger, LedgerError};
use crate::site::name::SiteName;
use crate::stack::Stack;

#[derive(Default)]
pub struct SitePast {
    pub name: SiteName,
    pub is_removed: bool,
    /// As it has them, or last had them.
    pub roots: Vec<String>,
    pub freed: Vec<Freed>,
    /// From when it is counted. `None` before its first sweep.
    pub since: Option<Timestamp>,
    /// An earlier release may have dropped totals from before then.
    pub is_cut_off: bool,
    pub keeps_versions: bool,
    pub stack_name: Option<String>,
    pub usage: Usage,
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
}

pub async fn read(stack: &Stack, name: &SiteName) -> Result<SitePast, LedgerError> {
    let mut past = SitePast { name: name.clone(), is_removed: !stack.names().contains(name), ..SitePast::default() };
    let ledger = stack.ledger.of_site(name);
    let first = past.or_noted(ledger.load::<Journal>().await)?.value;
    let entry = stack.sites.entries.get(name).or(stack.sites.removed.get(name));
    past.roots = match entry {
        Some(entry) => entry.roots.iter().map(Root::url).collect(),
        None => first.site.iter().map(|site| site.root.url()).collect(),
    };
    if let Some((site, deployment)) = first.site.as_ref().and_then(|site| site.open().ok()) {
        past.keeps_versions = site.keep_versions;
        past.stack_name = Some(deployment.name).filter(|name| !name.is_empty());
        past.usage.events = deployment.events;
        past.usage.roots = past.roots.len() as u64;
        let liveness = past.or_noted(ledger.load::<Liveness>().await)?.value;
        past.usage.hosts = liveness.known_hosts().len() as u64;
    }

    let further: BTreeSet<String> =
        first.lifetime.other_roots.iter().chain(past.roots.iter().skip(1)).cloned().collect();
    let mut journals = vec![first];
    for url in &further {
        journals.push(past.or_noted(ledger.of_further_root(url).load::<Journal>().await)?.value);
    }
    let mut days: BTreeMap<String, Day> = BTreeMap::new();
    for Journal { lifetime, days: own, .. } in &journals {
        past.freed.extend(&lifetime.months);
        let old = if lifetime.since.is_some() { &lifetime.earlier } else { own };
        past.is_cut_off |= old.len() >= DAYS_KEPT;
        old.iter().for_each(|(date, day)| *days.entry(date.clone()).or_default() += *day);
    }

    // The monthly totals have every later record.
    let monthly_since = journals.iter().filter_map(|journal| journal.lifetime.since).min();
    let until = monthly_since.map_or(after(Timestamp::now(), DAY), |since| before(since, Duration::from_nanos(1)));
    let mut earlier = Earlier::new(days);
    let mut note = |record| {
        earlier.note(record);
        ControlFlow::Continue(())
    };
    past.or_noted(ledger.history(Timestamp::UNIX_EPOCH, until, &mut note).await)?;
    let first_sweep = journals.iter().filter_map(|journal| journal.first_sweep).min();
    past.since = earlier.began(first_sweep).into_iter().chain(monthly_since).min();
    past.freed.extend(earlier.finish(until));
    let last_sweep = journals.iter().filter_map(|journal| journal.last_sweep).max();
    past.usage.served = last_sweep.zip(past.since).map(|(last, first)| since(last, first)).unwrap_or_default();
    Ok(past)
}
