//! What a stack has freed since it began, what that saves, and what the stack costs.

use std::collections::BTreeMap;
use std::iter::successors;

use jiff::Timestamp;
use serde::Serialize;

use self::cost::{CostEstimate, Shared, in_months};
use self::past::{Deleted, SitePast};
use self::rival::Rival;
use super::Stack;
use crate::domain::allowance::day_of;
use crate::domain::audit::Reason;
use crate::domain::freed::Freed;
use crate::domain::price::{Dollars, Price};
use crate::domain::tally::{Month, Tally};
use crate::domain::time::since;
use crate::ledger::LedgerError;
use crate::parallel::{self, AT_ONCE};
use crate::site::name::SiteName;

mod cost;
mod load;
mod notes;
mod past;
mod rival;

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
    pub net: Net,
    #[serde(flatten)]
    pub total: Sums,
    /// The part of `freed` that one-shot sweeps freed.
    pub one_shot: Tally,
    pub stack_cost: CostEstimate,
    /// Oldest first, and without a gap.
    pub months: Vec<MonthSums>,
    pub sites: Vec<SiteSums>,
    pub reasons: Vec<ReasonSums>,
    /// One for each month, site and reason.
    pub rows: Vec<SavingsRow>,
    /// How to read the figures.
    pub notes: Vec<String>,
    pub errors: Vec<String>,
}

/// What was avoided, less what the stack costs.
#[derive(Clone, Copy, Serialize)]
pub struct Net {
    pub so_far: Dollars,
    pub a_month: Dollars,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Sums {
    pub freed: Tally,
    /// What storing the freed bytes would have cost until now, or until a lifecycle rule had freed them.
    pub avoided_so_far: Dollars,
    /// What it would cost in each further month. What a rule would soon have freed counts at its monthly average.
    pub avoided_a_month: Dollars,
    /// In dry runs, which save nothing.
    pub would_free: Tally,
}

#[derive(Serialize)]
pub struct MonthSums {
    pub month: Month,
    /// Of the month's deletes.
    #[serde(flatten)]
    pub sums: Sums,
    pub cost: Dollars,
    pub net: Dollars,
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

/// Which savings are wanted.
pub struct Wanted {
    /// `None` for all that the stack has ever had.
    pub site: Option<SiteName>,
    pub first_month: Option<Month>,
    pub price: Price,
}

/// The time that the totals cover, and its price.
#[derive(Clone, Copy)]
struct Period {
    from: Timestamp,
    now: Timestamp,
    price: Price,
}

impl Sums {
    /// `until` is when a rule would have freed it.
    fn of(one: &Freed, until: Option<Timestamp>, Period { from, now, price }: Period) -> Self {
        let tally = Tally { prefixes: one.prefixes, size: one.size };
        if one.is_dry_run {
            return Self { would_free: tally, ..Self::default() };
        }
        let (a_month, until) = (price.a_month(one.size.bytes).0, until.unwrap_or(Timestamp::MAX));
        let avoided = |end| a_month * in_months(since(end, one.at));
        let is_lasting = in_months(since(until, now)) >= 1.0;
        let a_month = if is_lasting { a_month } else { avoided(until) / in_months(since(now, from)).max(1.0) };
        let (avoided_so_far, avoided_a_month) = (Dollars(avoided(until.min(now))), Dollars(a_month));
        Self { freed: tally, avoided_so_far, avoided_a_month, ..Self::default() }
    }

    fn add(&mut self, other: Self) {
        self.freed += other.freed;
        self.avoided_so_far.0 += other.avoided_so_far.0;
        self.avoided_a_month.0 += other.avoided_a_month.0;
        self.would_free += other.would_free;
    }
}

impl Savings {
    pub async fn read(stack: &Stack, wanted: Wanted, now: Timestamp) -> Result<Self, LedgerError> {
        let names = stack.chosen_ever(wanted.site.as_ref());
        let mut pasts = parallel::all(AT_ONCE, names.iter().map(|name| past::read(stack, name)))
            .await
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?;
        // A stack of stored sites may never have had a `default`.
        pasts.retain(|past| {
            !(past.is_removed && past.since.is_none() && past.errors.is_empty() && past.deleted.is_empty())
        });
        for past in &mut pasts {
            past.deleted.retain(|one| Some(Month::of(one.freed.at)) >= wanted.first_month);
        }
        let shared = Shared { has_fleet: stack.fleet.is_some(), has_all_metrics: stack.has_all_metrics };
        let rival = Rival::read(&stack.aws, &pasts).await;
        Ok(Self::new(&stack.table, wanted, &pasts, &rival, shared, now))
    }

    fn new(table: &str, wanted: Wanted, pasts: &[SitePast], rival: &Rival, shared: Shared, now: Timestamp) -> Self {
        let Wanted { site, first_month, price } = wanted;
        let one_shots = pasts.iter().flat_map(|past| &past.deleted).filter(|one| one.is_one_shot);
        let began = pasts.iter().filter_map(|past| past.since).chain(one_shots.clone().map(|one| one.freed.at)).min();
        let since = began.map(|began| first_month.map_or(began, |month| began.max(month.start())));
        let period = Period { from: since.unwrap_or(now), now, price };

        let (mut total, mut sites) = (Sums::default(), Vec::new());
        let (mut months, mut reasons, mut rows) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        let all_months = successors(since.map(Month::of), |month| Some(month.next()));
        months.extend(all_months.take_while(|&month| month <= Month::of(now)).map(|month| (month, Sums::default())));
        for past in pasts {
            let mut sums = Sums::default();
            for deleted @ Deleted { freed, .. } in &past.deleted {
                let one = Sums::of(freed, rival.would_free(deleted), period);
                let (month, reason) = (Month::of(freed.at), freed.reason.map_or(NO_REASON, Reason::as_str));
                let row = rows.entry((month, past.name.clone(), reason)).or_default();
                for sum in
                    [&mut total, &mut sums, months.entry(month).or_default(), reasons.entry(reason).or_default(), row]
                {
                    sum.add(one);
                }
            }
            let (name, roots) = (past.name.clone(), past.roots.clone());
            sites.push(SiteSums { name, removed: past.is_removed, roots, since: past.since, sums });
        }
        let stack_cost = CostEstimate::new(pasts, shared, period.from, now);
        let with_cost = |(month, sums): (Month, Sums)| {
            let cost = stack_cost.between(month.start(), month.next().start());
            MonthSums { month, sums, cost, net: sums.avoided_so_far.less(cost) }
        };
        let mut savings = Self {
            at: now,
            stack: pasts.iter().find_map(|past| past.stack_name.as_deref()).unwrap_or(table).into(),
            site,
            since,
            price,
            net: Net {
                so_far: total.avoided_so_far.less(stack_cost.dollars_so_far),
                a_month: total.avoided_a_month.less(stack_cost.dollars_a_month),
            },
            total,
            one_shot: one_shots.map(|one| Tally { prefixes: one.freed.prefixes, size: one.freed.size }).sum(),
            months: months.into_iter().map(with_cost).collect(),
            stack_cost,
            sites,
            reasons: reasons.into_iter().map(|(reason, sums)| ReasonSums { reason, sums }).collect(),
            rows: rows
                .into_iter()
                .map(|((month, site, reason), sums)| SavingsRow { month, site, reason, sums })
                .collect(),
            notes: Vec::new(),
            errors: pasts.iter().flat_map(|past| past.errors.clone()).collect(),
        };
        savings.notes = savings.notes_on_rules(pasts, rival, period);
        savings.notes.extend(savings.notes_on(pasts));
        savings.notes.extend(
            first_month.map(|month| format!("Totals are kept by month, so they count from the start of {month}.")),
        );
        savings
    }

    /// `prod, site etl, since 2026-01-05`.
    pub fn subject(&self) -> String {
        let site = self.site.as_ref().map(|site| format!(", site {site}")).unwrap_or_default();
        let since = self.since.map_or("which has not swept yet".into(), |since| format!("since {}", day_of(since)));
        format!("{}{site}, {since}", self.stack)
    }
}

#[cfg(test)]
mod tests;
