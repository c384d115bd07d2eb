//! A survey's report, with what the command line adds to it.

use jiff::Timestamp;

use crate::aws::Flags;
use crate::cli::NAME;
use crate::cli::output::quoted;
use crate::domain::price::Price;
use crate::domain::text::{Bytes, Escaped, Number, count};
use crate::domain::time::{Age, since};
use crate::survey::{Amount, FoundRoot, RootKind, SurveyReport};

/// The headings of [`Priced::cells`].
pub const HEADINGS: [&str; 8] = ["Kind", ">Size", ">Objects", ">Oldest", ">Newest", ">Over a day", ">A month", "Root"];

pub struct Priced<'a> {
    pub report: &'a SurveyReport,
    pub price: Price,
    /// The next commands need them too.
    pub flags: &'a Flags,
}

impl Priced<'_> {
    /// The dry run of this root, with `HOST` to fill in.
    pub fn command(&self, root: &FoundRoot) -> Option<String> {
        let engine = (root.kind != RootKind::Impala).then(|| root.kind.as_str());
        let Flags { profile, region } = self.flags;
        let mut command = format!("{NAME} sweep {}", quoted(root.argument.as_deref()?));
        for (flag, value) in [("engine", engine), ("profile", profile.as_deref()), ("region", region.as_deref())] {
            command.extend(value.map(|value| format!(" --{flag} {}", quoted(value))));
        }
        Some(command + " --coordinator HOST")
    }

    pub fn cells(&self, root: &FoundRoot) -> Vec<String> {
        let Amount { size, oldest, newest, .. } = root.amount;
        let age =
            |time: Option<Timestamp>| time.map_or("-".into(), |time| Age(since(self.report.at, time)).to_string());
        vec![
            root.kind.as_str().into(),
            Bytes(size.bytes).to_string(),
            Number(size.objects).to_string(),
            age(oldest),
            age(newest),
            old_share(&root.amount),
            self.price.a_month(size.bytes).to_string(),
            Escaped(&root.place.url()).to_string(),
        ]
    }

    /// What the survey took, and the price that it used.
    pub fn effort(&self) -> String {
        let most = self.report.scale.max_requests.map(|most| format!(" of at most {}", Number(most)));
        let requests = count(self.report.requests, "request", "requests");
        format!(
            "It took {requests}{}, and changed nothing. Storage is priced at ${} a GB-month.",
            most.unwrap_or_default(),
            self.price
        )
    }
}

/// The share of the bytes that is older than a day. It is 100% only if all are.
pub fn old_share(amount: &Amount) -> String {
    let percent = (u128::from(amount.spread.older_than_a_day()) * 100).checked_div(amount.size.bytes.into());
    percent.map_or("-".into(), |percent| format!("{percent}%"))
}

/// `12 roots, 1,350 objects`.
pub fn extent(roots: &[FoundRoot], amount: &Amount) -> String {
    format!("{}, {}", count(roots.len() as u64, "root", "roots"), count(amount.size.objects, "object", "objects"))
}
