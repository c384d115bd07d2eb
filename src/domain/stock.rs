//! What lies under one root, and what the bucket's lifecycle rules will do with it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::allowance::day_of;
use super::lifecycle::{FORMS, Form, Lifecycle, Rule, USUAL_BYTES};
use super::price::StorageClass;
use super::tally::Span;
use super::text::{Bytes, Escaped, count};
use super::time::{DAY, after, since};

/// Costs are compared over so many days from now.
pub const YEAR: f64 = 365.0;
/// What has leaked in so many days shows how fast a leak grows.
pub const RECENT_DAYS: u32 = 90;

/// An object, a version or an upload.
#[derive(Clone, Copy)]
pub struct Item<'k> {
    pub key: &'k str,
    pub form: Form,
    pub bytes: u64,
    pub class: StorageClass,
    pub written: Timestamp,
    /// It has a version's id, which shows that the bucket is versioned.
    pub is_version: bool,
}

impl Item<'_> {
    /// Few queries run for a day, and none reads an old version.
    pub fn is_probably_leaked(&self, now: Timestamp) -> bool {
        self.form == Form::OldVersion || since(now, self.written) >= DAY
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Coverage {
    /// Rules free all that is there.
    Covered,
    Partial,
    None,
    Unknown,
}

/// The items in one form.
#[derive(Debug, Clone, Default)]
pub struct Share {
    items: u64,
    pub bytes: u64,
    /// Those that a rule acts on, and those that it frees. In a versioned bucket, it may only make them old versions.
    touched: u64,
    freed: u64,
    /// The rule that takes the longest to free one, with its days. Or else one that only acts.
    slowest: Option<(String, u32)>,
    last_freed: Option<Timestamp>,
    /// These count what has probably leaked, in bytes of S3 Standard: all of it, the part from the last [`RECENT_DAYS`],
    /// and how much of it the rules leave on an average day of the coming year.
    pub leaked: f64,
    pub recently_leaked: f64,
    pub left_by_rules: f64,
    pub leaked_at: Span,
}

impl Share {
    /// The days within which rules free each item. `None` if they miss any.
    pub fn days(&self) -> Option<u32> {
        self.slowest.as_ref().filter(|_| self.freed == self.items).map(|&(_, days)| days)
    }

    fn fate(&self) -> String {
        let Some((name, days)) = &self.slowest else { return "which no rule frees".into() };
        let (name, days) = (Escaped(name), count((*days).into(), "day", "days"));
        if self.freed == 0 {
            format!("which rule `{name}` only turns into old versions")
        } else if self.freed < self.items {
            format!("of which rule `{name}` frees only a part")
        } else {
            format!("which rule `{name}` frees after {days}")
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Stock {
    path: String,
    lifecycle: Lifecycle,
    /// One for each of [`FORMS`].
    pub shares: [Share; 3],
    /// The positions of the rules that expire any item, or would have while it was current.
    expiring: BTreeSet<usize>,
}

impl Stock {
    pub fn new(lifecycle: &Lifecycle, path: &str) -> Self {
        Self { path: path.into(), lifecycle: lifecycle.around(path), ..Self::default() }
    }

    /// With one usual file in each form that the bucket allows, for a root that is empty or was not listed.
    pub fn imagined(lifecycle: &Lifecycle, path: &str, now: Timestamp) -> Self {
        let mut stock = Self::new(lifecycle, path);
        for form in FORMS.into_iter().filter(|&form| form != Form::OldVersion || lifecycle.is_versioned) {
            let class = StorageClass::Standard;
            stock.add(Item { key: path, form, bytes: USUAL_BYTES, class, written: now, is_version: false }, now);
        }
        stock
    }

    pub fn add(&mut self, item: Item, now: Timestamp) {
        let Item { key, form, bytes, written, .. } = item;
        let first_rule = |form| self.lifecycle.first_rule(form, key, bytes, written);
        let acting = first_rule(form);
        let mut freeing = acting;
        if form == Form::Current && (self.lifecycle.is_versioned || item.is_version) {
            let then = first_rule(Form::OldVersion);
            freeing = acting.zip(then).map(|((rule, days), (_, more))| (rule, days.saturating_add(more)));
        }
        let rules = self.lifecycle.rules.iter().enumerate();
        let expiring = rules.filter(|(_, rule)| rule.expiry.is_some() && rule.fits(form, key, bytes));
        self.expiring.extend(expiring.map(|(position, _)| position));

        let share = &mut self.shares[form as usize];
        share.items += 1;
        share.bytes = share.bytes.saturating_add(bytes);
        share.touched += u64::from(acting.is_some());
        share.freed += u64::from(freeing.is_some());
        if let Some((rule, days)) = freeing.or(acting)
            && share.slowest.as_ref().is_none_or(|&(_, most)| days > most)
        {
            share.slowest = Some((rule.name.clone(), days));
        }
        // S3 acts at the next midnight, and on what is overdue within about a day.
        let freed_at = freeing.map(|(_, days)| after(after(written, DAY * days).max(now), DAY));
        share.last_freed = share.last_freed.max(freed_at);
        if item.is_probably_leaked(now) {
            let standard_bytes = item.class.standard_bytes(bytes) as f64;
            let days_left = freed_at.map_or(YEAR, |at| since(at, now).div_duration_f64(DAY).min(YEAR));
            share.leaked += standard_bytes;
            share.left_by_rules += standard_bytes * days_left / YEAR;
            share.leaked_at.add(written);
            if since(now, written) < DAY * RECENT_DAYS {
                share.recently_leaked += standard_bytes;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.shares.iter().all(|share| share.items == 0)
    }

    pub fn expiring_rules(&self) -> impl Iterator<Item = &Rule> {
        self.expiring.iter().map(|&position| &self.lifecycle.rules[position])
    }

    pub fn coverage(&self) -> Coverage {
        if self.lifecycle.unreadable.is_some() {
            Coverage::Unknown
        } else if self.is_empty() {
            Self::imagined(&self.lifecycle, &self.path, Timestamp::UNIX_EPOCH).coverage()
        } else if self.shares.iter().all(|share| share.touched == 0) {
            Coverage::None
        } else if self.shares.iter().all(|share| share.freed == share.items) {
            Coverage::Covered
        } else {
            Coverage::Partial
        }
    }

    fn present(&self) -> impl Iterator<Item = (&'static str, &Share)> {
        let names = ["current files", "old versions", "unfinished uploads"];
        names.into_iter().zip(&self.shares).filter(|(_, share)| share.items > 0)
    }

    /// What the rules do with each form, in a sentence.
    pub fn in_short(&self) -> String {
        if let Some(why) = &self.lifecycle.unreadable {
            return format!("The lifecycle rules are not known: {why}.");
        }
        if self.coverage() == Coverage::None {
            return "No lifecycle rule frees this scratch.".into();
        }
        let parts = Vec::from_iter(self.present().map(|(name, share)| format!("{name}, {}", share.fate())));
        format!("Scratch here is in {}.", parts.join("; and in "))
    }

    /// The same with sizes, and with the day by which the rules will have freed each form.
    pub fn in_full(&self) -> String {
        let is_known = self.lifecycle.unreadable.is_none();
        let sentence = |(name, share): (&str, &Share)| {
            let fate = if is_known { format!(", {}", share.fate()) } else { String::new() };
            let day = share.days().and(share.last_freed).map(|at| format!(": the last by {}", day_of(at)));
            format!("{} is in {name}{fate}{}.", Bytes(share.bytes), day.unwrap_or_default())
        };
        let mut sentences = Vec::from_iter(self.present().map(sentence));
        if self.is_empty() {
            sentences.push("Only markers are left, which hold nothing.".into());
        }
        if !is_known {
            sentences.push(self.in_short());
        }
        sentences.join(" ")
    }
}
