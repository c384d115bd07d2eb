//! The survey as JSON.

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::advice::why_and_instead;
use super::priced::Priced;
use crate::domain::price::{Dollars, Price};
use crate::domain::row::Size;
use crate::survey::{Amount, RootKind, SkipReason, Skipped};

#[derive(Serialize)]
struct SurveyJson<'a> {
    version: &'static str,
    complete: bool,
    at: Timestamp,
    surveyed: &'a [String],
    deep: bool,
    requests: u64,
    max_requests: Option<u64>,
    price: Price,
    errors: &'a [String],
    warnings: &'a [String],
    scratch: AmountJson,
    never_deleted: AmountJson,
    roots: Vec<RootJson>,
    skipped: Vec<SkippedJson<'a>>,
}

#[derive(Serialize)]
struct AmountJson {
    #[serde(flatten)]
    size: Size,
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
    can_free: bool,
    command: Option<String>,
    why_not: Option<&'static str>,
    instead: Option<&'static str>,
}

#[derive(Serialize)]
struct SkippedJson<'a> {
    reason: SkipReason,
    #[serde(flatten)]
    skipped: &'a Skipped,
}

impl Serialize for Priced<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (report, (scratch, rest)) = (self.report, self.report.scratch_and_rest());
        let amount = |amount: &Amount| AmountJson {
            size: amount.size,
            bytes_older_than_a_day: amount.spread.older_than_a_day(),
            oldest: amount.oldest,
            newest: amount.newest,
            dollars_a_month: self.price.a_month(amount.size.bytes),
        };
        let roots = report.roots.iter().map(|root| {
            let (why_not, instead) = (!root.can_free()).then(|| why_and_instead(root.kind)).unzip();
            let (url, kind, can_free, command) = (root.place.url(), root.kind, root.can_free(), self.command(root));
            RootJson { url, kind, amount: amount(&root.amount), can_free, command, why_not, instead }
        });
        let whole = SurveyJson {
            version: env!("CARGO_PKG_VERSION"),
            complete: report.errors.is_empty(),
            at: report.at,
            surveyed: &report.surveyed,
            deep: report.scale.is_deep,
            requests: report.requests,
            max_requests: report.scale.max_requests,
            price: self.price,
            errors: &report.errors,
            warnings: &report.warnings,
            scratch: amount(&Amount::of(scratch)),
            never_deleted: amount(&Amount::of(rest)),
            roots: roots.collect(),
            skipped: report.skipped.iter().map(|(&reason, skipped)| SkippedJson { reason, skipped }).collect(),
        };
        whole.serialize(serializer)
    }
}
