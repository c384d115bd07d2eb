//! What a stack has freed since it began, what that saves, and what the stack costs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use self::cost::{CostEstimate, Shared, in_months};
use self::past::SitePast;
use super::{Stack, each};
use crate::domain::allowance::day_of;
use crate::domain::audit::Reason;
use crate::domain::price::{Dollars, Price};
use crate::domain::tally::{Month, Tally};
use crate::domain::text::some_of;
use crate::domain::time::since;
use crate::job::lifetime::Freed;
use crate::ledger::LedgerError;
use crate::site::name::SiteName;

mod cost;
mod load;
mod past;

const NO_REASON: &str = "unknown";

#[derive(Serialize)]
pub struct Savings {
    pub at: Timestamp,
    /// Its name, or else its table's.
    pub stack: String,
    /// `None` for all.
    pub site: Option<SiteName>,
    /// From when the totals count. `None` before the first sweep.
    pub since: Option<Timestamp>,
    pub price: Price,
    #[serde(flatten)]
    pub total: Sums,
    pub stack_cost: CostEstimate,
    /// Oldest first.
    pub months: Vec<MonthSums>,
    pub sites: Vec<SiteSums>,
    pub reasons: Vec<ReasonSums>,
    /// One for each month, site and reason.
    pub rows: Vec<SavingsRow>,
    /// How to read the figures.
    pub notes: Vec<String>,
    pub errors: Vec<String>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Sums {
    pub freed: Tally,
    /// What storing the freed bytes would have cost until now.
    pub avoided_so_far: Dollars,
    /// What it would cost in each further month.
    pub avoided_a_month: Dollars,
    /// In dry runs, which save nothing.
    pub would_free: Tally,
}

#[derive(Serialize)]
pub struct MonthSums {
    pub month: Month,
    #[serde(flatten)]
    pub sums: Sums,
}

#[derive(Serialize)]
pub struct SiteSums {
    pub name: SiteName,
    pub removed: bool,
    pub roots: Vec<String>,
    pub since: Option<Timestamp>,
    #[serde(flatten)]
    pub sums: Sums,
}

#[derive(Serialize)]
pub struct ReasonSums {
    pub reason: &'static str,
    #[serde(flatten)]
    pub sums: Sums,
}

#[derive(Serialize)]
pub struct SavingsRow {
    pub month: Month,
    pub site: SiteName,
    pub reason: &'static str,
    #[serde(flatten)]
    pub sums: Sums,
}

impl Sums {
    fn add(&mut self, one: &Freed, price: Price, now: Timestamp) {
        let tally = Tally { prefixes: one.prefixes, size: one.size };
        if one.is_dry_run {
            self.would_free += tally;
        } else {
            self.freed += tally;
            self.avoided_so_far.0 += price.a_month(one.size.bytes).0 * in_months(since(now, one.at));
            self.avoided_a_month = price.a_month(self.freed.size.bytes);
        }
    }
}

impl Savings {
    /// Of one site, or of all that the stack has ever had.
    pub async fn read(
        stack: &Stack,
        site: Option<SiteName>,
        price: Price,
        now: Timestamp,
    ) -> Result<Self, LedgerError> {
        let names = stack.chosen_ever(site.as_ref());
        let mut pasts =
            each(&names, |name| past::read(stack, name)).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        // A stack of stored sites may never have had a `default`.
        pasts.retain(|past| !(past.is_removed && past.since.is_none() && past.errors.is_empty()));
        let shared = Shared { has_fleet: stack.fleet.is_some(), has_all_metrics: stack.has_all_metrics };
        Ok(Self::new(&stack.table, site, &pasts, shared, price, now))
    }

    fn new(
        table: &str,
        site: Option<SiteName>,
        pasts: &[SitePast],
        shared: Shared,
        price: Price,
        now: Timestamp,
    ) -> Self {
        let (mut total, mut sites) = (Sums::default(), Vec::new());
        let (mut months, mut reasons, mut rows) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for past in pasts {
            let mut sums = Sums::default();
            for one in &past.freed {
                let (month, reason) = (Month::of(one.at), one.reason.map_or(NO_REASON, Reason::as_str));
                let row = rows.entry((month, past.name.clone(), reason)).or_default();
                for sum in
                    [&mut total, &mut sums, months.entry(month).or_default(), reasons.entry(reason).or_default(), row]
                {
                    sum.add(one, price, now);
                }
            }
            let (name, roots) = (past.name.clone(), past.roots.clone());
            sites.push(SiteSums { name, removed: past.is_removed, roots, since: past.since, sums });
        }
        let mut savings = Self {
            at: now,
            stack: pasts.iter().find_map(|past| past.stack_name.as_deref()).unwrap_or(table).into(),
            site,
            since: pasts.iter().filter_map(|past| past.since).min(),
            price,
            total,
            stack_cost: CostEstimate::new(pasts, shared, now),
            months: months.into_iter().map(|(month, sums)| MonthSums { month, sums }).collect(),
            sites,
            reasons: reasons.into_iter().map(|(reason, sums)| ReasonSums { reason, sums }).collect(),
            rows: rows
                .into_iter()
                .map(|((month, site, reason), sums)| SavingsRow { month, site, reason, sums })
                .collect(),
            notes: Vec::new(),
            errors: pasts.iter().flat_map(|past| past.errors.clone()).collect(),
        };
        savings.notes = savings.notes_on(pasts);
        savings
    }

    fn notes_on(&self, pasts: &[SitePast]) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(since) = pasts.iter().filter(|past| past.is_cut_off).filter_map(|past| past.since).min() {
            let why = "an earlier release kept nothing older, so more may have gone";
            notes.push(format!("The totals count from {}: {why}.", day_of(since)));
        }
        if self.reasons.iter().any(|one| one.reason == NO_REASON) {
            notes.push(format!("The reason is `{NO_REASON}` where only a daily total of an earlier release is left."));
        }
        let versioned = some_of(pasts.iter().filter(|past| past.keeps_versions).map(|past| &past.name), 10);
        if !versioned.is_empty() {
            let why = "a versioned bucket goes on billing what is deleted";
            notes.push(format!("With KeepVersions, {why}, so those bytes are not freed: {versioned}."));
        }
        notes.push(format!(
            "Avoided is what the freed bytes would have cost at ${} a GB-month, had no lifecycle rule or person removed them.",
            self.price
        ));
        notes.push("Only the stack's own deletes count. Those of one-shot sweeps do not, even with --table.".into());
        if let Some(site) = &self.site {
            notes.push(format!("The cost is that of site {site}, with all that the stack's sites share."));
        }
        notes
    }

    /// `prod, site etl, since 2026-01-05`.
    pub fn subject(&self) -> String {
        let site = self.site.as_ref().map(|site| format!(", site {site}")).unwrap_or_default();
        let since = self.since.map_or("which has not swept yet".into(), |since| format!("since {}", day_of(since)));
        format!("{}{site}, {since}", self.stack)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::row::Size;
    use crate::domain::time::HOUR;

    #[test]
    fn freed_bytes_save_from_when_they_went_and_a_dry_runs_save_nothing() {
        let (at, size) = (Timestamp::UNIX_EPOCH, Size { objects: 1, bytes: 4 << 30 });
        let freed = [false, true].map(|is_dry_run| Freed { at, reason: None, is_dry_run, prefixes: 1, size }).into();
        let past = SitePast { freed, ..SitePast::default() };
        let Sums { avoided_so_far, avoided_a_month, freed, would_free } =
            Savings::new("t", None, &[past], Shared::default(), "0.5".parse().unwrap(), at + 3 * 730 * HOUR).total;
        assert_eq!((avoided_so_far.0, avoided_a_month.0, freed.size, would_free.size), (6.0, 2.0, size, size));
    }
}
