//! A report's prefixes in groups, for the text and the page.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;

use super::args::Args;
use crate::domain::row::Size;
use crate::domain::text::{Bytes, count};
use crate::domain::time::Age;
use crate::domain::verdict::Evidence;
use crate::job::report::{Outcome, PrefixReport, Report, RootReport, ShownPrefix};

/// Some prefixes, taken together.
#[derive(Default)]
pub struct Group {
    pub prefixes: u64,
    pub size: Size,
    /// The earliest and the latest.
    pub times: Option<(Timestamp, Timestamp)>,
}

impl Group {
    fn add(&mut self, size: Size, time: Option<Timestamp>) {
        self.prefixes += 1;
        self.size += size;
        if let Some(time) = time {
            self.times = Some(self.times.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
        }
    }

    pub fn prefixes(&self) -> String {
        count(self.prefixes, "prefix", "prefixes")
    }
}

/// The largest group first.
pub fn grouped<'a, K: Ord>(
    items: impl Iterator<Item = ShownPrefix<'a>>,
    key_and_time: impl Fn(&ShownPrefix<'a>) -> (K, Option<Timestamp>),
) -> Vec<(K, Group)> {
    let mut groups: BTreeMap<K, Group> = BTreeMap::new();
    for item in items {
        let (key, time) = key_and_time(&item);
        groups.entry(key).or_default().add(item.prefix.size(), time);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, group)| Reverse(weight(group.size)));
    groups
}

pub fn weight(size: Size) -> (u64, u64) {
    (size.bytes, size.objects)
}

/// What the totals alone would hide.
pub fn remarks(report: &Report) -> Vec<String> {
    let mut remarks = Vec::new();
    let partly = report.items().filter(|item| item.prefix.is_partly_deleted()).count() as u64;
    if partly > 0 {
        remarks.push(format!("{} only partly deleted.", count(partly, "prefix is", "prefixes are")));
    }
    if report.totals.still_billed > 0 {
        let bytes = Bytes(report.totals.still_billed);
        remarks.push(format!(
            "A further {bytes} does not count as freed: a versioned bucket goes on billing its versions."
        ));
    }
    let has_deletes = |root: &&RootReport| root.deletes.prefixes.iter().any(PrefixReport::deletes);
    if report.roots.iter().filter(has_deletes).any(|root| root.bucket.removes_versions) {
        remarks
            .push("The bucket is versioned: a delete removes every version for good, so none can be restored.".into());
    }
    if report.roots.iter().any(|root| root.bucket.has_object_lock == Some(true)) {
        remarks.push("The bucket has Object Lock: versions that are locked stay.".into());
    }
    if report.roots.iter().any(|root| root.bucket.removes_versions && root.bucket.has_object_lock.is_none()) {
        remarks.push("Whether it is locked could not be read: allow s3:GetBucketObjectLockConfiguration.".into());
    }
    remarks
}

/// What is kept, by the cause in words, with the times at which it falls due.
pub fn kept_by_cause(report: &Report, args: &Args) -> Vec<(String, Group)> {
    grouped(report.items().filter(|item| !item.prefix.deletes()), |item| {
        let evidence = item.prefix.verdict.evidence();
        let why = match evidence {
            _ if item.prefix.outgrown => "it may hold more than the plan that --only names has approved".into(),
            _ if item.prefix.outcome == Outcome::NotChosen => "it is not in the plan that --only names".into(),
            Evidence::UnexpectedKey(_) if report.files_advice.is_some() => {
                "no --files says which keys are scratch".into()
            }
            Evidence::UnexpectedKey(_) => "it holds a key that does not look like scratch".into(),
            Evidence::Listed { .. } => "a coordinator lists its query as running".into(),
            Evidence::Written { .. } => {
                format!("it was written within the query grace of {}", Age(args.query_grace.unwrap_or_default()))
            }
            other => other.to_string(),
        };
        (why, evidence.due())
    })
}
