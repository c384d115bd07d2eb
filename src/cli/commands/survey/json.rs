//! A survey as JSON.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::result::{Priced, why_and_instead};
use super::verdict::Verdict;
use crate::domain::advice::Way;
use crate::domain::price::{Dollars, Price};
use crate::domain::row::Size;
use crate::domain::stock::Coverage;
use crate::survey::{Amount, FoundRoot, RootKind, SurveyReport};

#[derive(Serialize)]
pub struct SurveyJson<'a> {
    version: &'static str,
    complete: bool,
    #[serde(flatten)]
    report: &'a SurveyReport,
    price: Price,
    scratch: AmountJson,
    never_deleted: AmountJson,
    roots: Vec<RootJson>,
}

#[derive(Serialize)]
struct AmountJson {
    #[serde(flatten)]
    size: Size,
    old_version_bytes: u64,
    bytes_older_than_a_day: u64,
    oldest: Option<Timestamp>,
    newest: Option<Timestamp>,
    dollars_a_month: Dollars,
}

#[derive(Serialize)]
struct RootJson {
    url: String,
    kind: RootKind,
    #[serde(flatten)]
    amount: AmountJson,
    lifecycle: Coverage,
    advice: Way,
    ways: BTreeMap<Way, Dollars>,
    next_command: Option<String>,
    can_free: bool,
    command: Option<String>,
    why_not: Option<&'static str>,
    instead: Option<&'static str>,
}

impl<'a> SurveyJson<'a> {
    pub fn new(priced @ &Priced { report, price, .. }: &Priced<'a>) -> Self {
        let amount = |amount: &Amount| {
            let (oldest, newest) = amount.written.0.unzip();
            AmountJson {
                size: amount.size,
                old_version_bytes: amount.old_version_bytes,
                bytes_older_than_a_day: amount.spread.older_than_a_day(),
                oldest,
                newest,
                dollars_a_month: price.a_month(amount.standard_bytes),
            }
        };
        let root = |root: &FoundRoot| {
            let verdict = priced.verdict(root);
            let (why_not, instead) = verdict.is_none().then(|| why_and_instead(root.kind)).unzip();
            RootJson {
                url: root.place.url(),
                kind: root.kind,
                amount: amount(&root.amount),
                lifecycle: root.stock.coverage(),
                advice: verdict.as_ref().map_or(Way::Nothing, |verdict| verdict.advice.best),
                ways: verdict.iter().flat_map(|verdict| verdict.advice.costs.clone()).collect(),
                next_command: verdict.as_ref().and_then(Verdict::next_command),
                can_free: root.can_free(),
                command: verdict.as_ref().map(Verdict::dry_run),
                why_not,
                instead,
            }
        };
        let (scratch, rest) = report.scratch_and_rest();
        Self {
            version: env!("CARGO_PKG_VERSION"),
            complete: report.is_complete(),
            report,
            price,
            scratch: amount(&Amount::of(scratch)),
            never_deleted: amount(&Amount::of(rest)),
            roots: report.roots.iter().map(root).collect(),
        }
    }
}
