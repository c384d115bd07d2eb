//! What a scan shows of the storage itself: its classes, and what lifecycle rules do with it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::cli::output::advice::what_to_do;
use crate::domain::advice::{WORTH_WORK, Way, advise};
use crate::domain::lifecycle::{Lifecycle, allows_a_backstop};
use crate::domain::prefix::{Prefix, Root, Scope};
use crate::domain::price::{Dollars, Price, StorageClass};
use crate::domain::stock::{Coverage, Stock};
use crate::job::report::{PrefixReport, Report, RootReport};
use crate::store::Entry;

#[derive(Default)]
pub struct Storage {
    /// Only for a plan.
    stocks: BTreeMap<Root, Stock>,
    /// By root and prefix: what its classes add to its bytes, if it is priced as S3 Standard.
    surcharges: BTreeMap<Root, BTreeMap<String, f64>>,
}

/// What a survey says of a root, in a line.
#[derive(Serialize)]
pub struct RootAdvice {
    root: String,
    pub lifecycle: Coverage,
    advice: Way,
    pub summary: String,
}

impl Storage {
    pub fn expect(&mut self, root: &Root, lifecycle: &Lifecycle) {
        self.stocks.insert(root.clone(), Stock::new(lifecycle, root.path()));
    }

    pub fn add(&mut self, scope: &Scope, entries: &[Entry], now: Timestamp) {
        let (mut stock, mut last) = (self.stocks.get_mut(&scope.root), None::<Prefix>);
        for item in entries.iter().filter_map(|entry| entry.item(now)) {
            if stock.is_none() && item.class == StorageClass::Standard {
                continue;
            }
            last = last.filter(|last| item.key.starts_with(last.key())).or_else(|| scope.prefix_of(item.key));
            let Some(prefix) = &last else { continue };
            if let Some(stock) = &mut stock {
                stock.add(item, now);
            }
            if item.class != StorageClass::Standard {
                let surcharge = self.surcharges.entry(scope.root.clone()).or_default().entry(prefix.key().into());
                *surcharge.or_default() += item.class.standard_bytes(item.bytes) as f64 - item.bytes as f64;
            }
        }
    }

    /// Of what went from this root, or would have.
    fn dollars_in(&self, swept: &RootReport, price: Price) -> f64 {
        let standard_bytes = |prefix: &PrefixReport| {
            let surcharge = self.surcharges.get(&swept.root).and_then(|of_root| of_root.get(prefix.key()));
            let factor = 1.0 + surcharge.unwrap_or(&0.0) / prefix.size().bytes.max(1) as f64;
            prefix.freed().bytes as f64 * factor.max(0.0)
        };
        price.a_month(swept.deletes.prefixes.iter().map(standard_bytes).sum::<f64>().round() as u64).0
    }

    /// `None` if only local disks were swept, which have no price.
    pub fn dollars_a_month(&self, report: &Report, price: Price) -> Option<Dollars> {
        let on_s3 = report.scanned().filter(|swept| swept.root.bucket().is_some());
        on_s3.map(|swept| self.dollars_in(swept, price)).reduce(|sum, dollars| sum + dollars).map(Dollars)
    }

    /// For each root that holds scratch.
    pub fn advice(&self, report: &Report, engine: &str, price: Price) -> Vec<RootAdvice> {
        let of_root = |swept @ RootReport { root, foreign, .. }: &RootReport| {
            let stock = self.stocks.get(root).filter(|stock| !stock.is_empty())?;
            let allows_a_rule = allows_a_backstop(engine, root.path()) && foreign.size.objects == 0;
            let mut advice = advise(stock, engine, allows_a_rule, price, report.at).best;
            // The plan also knows of leaks that are under a day old.
            if advice == Way::Nothing
                && stock.coverage() != Coverage::Covered
                && self.dollars_in(swept, price) >= WORTH_WORK
            {
                advice = Way::SweepOnce;
            }
            let mut summary = format!("{} Advice: {}.", stock.in_short(), what_to_do(advice));
            let risks = stock.expiring_rules().filter_map(|rule| rule.risk(engine, &root.url()));
            summary.extend(risks.map(|risk| format!(" But {risk}.")));
            Some(RootAdvice { root: root.url(), lifecycle: stock.coverage(), advice, summary })
        };
        report.scanned().filter_map(of_root).collect()
    }
}

impl RootAdvice {
    pub fn with_root(&self) -> String {
        format!("{}: {}", self.root, self.summary)
    }
}
