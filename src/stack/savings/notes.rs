//! How to read a report's figures.

use super::past::SitePast;
use super::rival::Rival;
use super::{NO_REASON, Period, Savings, Sums};
use crate::domain::allowance::day_of;
use crate::domain::lifecycle::{allows_a_backstop, backstop_days};
use crate::domain::price::Dollars;
use crate::domain::tally::Tally;
use crate::domain::text::{Bytes, some_of};

const CENT: f64 = 0.01;

impl Savings {
    pub(super) fn notes_on_rules(&self, pasts: &[SitePast], rival: &Rival, period: Period) -> Vec<String> {
        let mut notes = vec![format!(
            "Avoided is what the freed bytes would have cost at ${} a GB-month, until the bucket's present lifecycle rules \
             had freed them. Each month has what its own deletes have avoided since.",
            self.price
        )];
        let unknown = |why| format!("The lifecycle rules are not known, so the savings may be overstated: {why}.");
        notes.extend(rival.unreadable().into_iter().map(unknown));
        let mut avoided = 0.0;
        for past in pasts {
            for deleted in &past.deleted {
                let has_place = deleted.root.as_ref().is_some_and(|root| allows_a_backstop(past.engine, root.path()));
                let backstop = has_place.then(|| deleted.expiry(backstop_days(past.engine)));
                let until = rival.would_free(deleted).into_iter().chain(backstop).min();
                avoided += Sums::of(&deleted.freed, until, period).avoided_so_far.0;
            }
        }
        if self.total.avoided_so_far.0 - avoided >= CENT {
            let net = Dollars(avoided - self.stack_cost.dollars_so_far.0);
            notes.push(format!(
                "Beside the free rule that `scratch-reaper survey --write-lifecycle` drafts, the net so far would be {net}."
            ));
        }
        notes
    }

    pub(super) fn notes_on(&self, pasts: &[SitePast]) -> Vec<String> {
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
        if self.one_shot != Tally::default() {
            let bytes = Bytes(self.one_shot.size.bytes);
            notes.push(format!("{bytes} of what was freed went in one-shot sweeps, which need no stack."));
        }
        if let Some(site) = &self.site {
            notes.push(format!("The cost is that of site {site}, with all that the stack's sites share."));
        }
        notes
    }
}
