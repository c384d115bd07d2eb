//! What is wrong with a site. `job::findings` works it out; the commands, the log and the alerts only show it.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use super::text::shortened;
use super::time::MINUTE;

/// The fix for an error that is kept as one line, which ends in a fix of its own.
pub const FOLLOW_MESSAGE: &str = "do as that message says";
/// In characters. A cause may quote what a server has said.
const LONGEST_RECORDED: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grade {
    Ok,
    /// It cannot be seen from here, or not yet.
    Unknown,
    Warn,
    Fail,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FindingKind {
    NoSweep,
    LateSite,
    CensusIncomplete,
    UnknownWriter,
    WrongCluster,
    Overdue,
    ContradictedVerdict,
    DeleteLimit,
    /// Prefixes that are due, and stay.
    FailingDeletes,
    /// A step of a sweep, such as a listing, has failed.
    SweepError,
    UnreadableRow,
    UnreadableHeartbeat,
    NoPoll,
    NoHeartbeat,
    AgentTrouble,
    Asleep,
    Paused,
    SweepWarning,
    UnconfirmedQuery,
    UnconfirmedSite,
    UnprovenCluster,
    UnclaimedScratch,
}

impl FindingKind {
    /// Kinds that call for the same from an operator share one.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoSweep => "no-sweep",
            Self::LateSite => "late-site",
            Self::CensusIncomplete => "census-incomplete",
            Self::UnknownWriter => "unknown-writer",
            Self::WrongCluster => "wrong-cluster",
            Self::Overdue => "overdue",
            Self::ContradictedVerdict => "contradicted-verdict",
            Self::DeleteLimit => "delete-limit",
            Self::FailingDeletes | Self::SweepError => "failing-deletes",
            Self::UnreadableRow | Self::UnreadableHeartbeat => "unreadable-items",
            Self::NoPoll => "no-poll",
            Self::NoHeartbeat => "no-heartbeat",
            Self::AgentTrouble => "agent-trouble",
            Self::Asleep => "asleep",
            Self::Paused => "paused",
            Self::SweepWarning => "sweep-warning",
            Self::UnconfirmedQuery => "unconfirmed-query",
            Self::UnconfirmedSite => "unconfirmed-site",
            Self::UnprovenCluster => "unproven-cluster",
            Self::UnclaimedScratch => "unclaimed-scratch",
        }
    }

    /// For how long the scheduled sweep must see it before it wakes anyone. It sees a finding a minute after its sweep.
    fn delay(self) -> Duration {
        match self {
            Self::CensusIncomplete => 25 * MINUTE,
            // A new stack has no site until its file is applied.
            Self::UnclaimedScratch => 25 * MINUTE,
            Self::Overdue | Self::FailingDeletes | Self::SweepError => 14 * MINUTE,
            Self::UnreadableRow | Self::UnreadableHeartbeat => 14 * MINUTE,
            // After an outage of the schedule every site is late, until its next turn.
            Self::NoSweep | Self::LateSite => 3 * MINUTE,
            _ => Duration::ZERO,
        }
    }
}

impl Serialize for FindingKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// `None` outside any site of a stack, as in a one-shot sweep.
    pub site: Option<String>,
    pub kind: FindingKind,
    pub since: Timestamp,
    pub cause: String,
    pub fix: String,
    /// `Ok` for what the operator has said to expect, such as the silence of a cluster that sleeps.
    #[serde(skip)]
    pub grade: Grade,
    /// What it adds to its metric. At 0 it wakes nobody, however long it lasts.
    #[serde(skip)]
    pub weight: u64,
    /// Set if it makes this very sweep incomplete. It names what failed, and stays the same while the cause's counts change.
    #[serde(skip)]
    pub step: Option<String>,
}

/// The failures of one kind, as a sweep leaves them in its journal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordedFinding {
    pub kind: String,
    pub since: Timestamp,
    pub cause: String,
    pub fix: String,
    /// `None` while it wakes nobody.
    pub delay: Option<Duration>,
}

/// The findings of one site or root, at one moment. A kind may come several times, as once for each silent coordinator.
#[derive(Debug, Clone, Default)]
pub struct Findings {
    site: Option<String>,
    now: Timestamp,
    pub all: Vec<Finding>,
}

impl Findings {
    pub fn new(site: Option<&str>, now: Timestamp) -> Self {
        Self { site: site.map(Into::into), now, all: Vec::new() }
    }

    pub fn site(&self) -> Option<&str> {
        self.site.as_deref()
    }

    /// Adds one that begins now and wakes nobody, unless the caller goes on to say otherwise.
    pub fn add(
        &mut self,
        grade: Grade,
        kind: FindingKind,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> &mut Finding {
        let (site, since, index) = (self.site.clone(), self.now, self.all.len());
        self.all.push(Finding {
            site,
            kind,
            since,
            cause: cause.into(),
            fix: fix.into(),
            grade,
            weight: 0,
            step: None,
        });
        &mut self.all[index]
    }

    pub fn of(&self, kind: FindingKind) -> impl Iterator<Item = &Finding> {
        self.all.iter().filter(move |finding| finding.kind == kind)
    }

    pub fn has(&self, kind: FindingKind) -> bool {
        self.of(kind).next().is_some()
    }

    pub fn causes(&self, kind: FindingKind) -> Vec<String> {
        self.of(kind).map(|finding| finding.cause.clone()).collect()
    }

    pub fn weight(&self, kind: FindingKind) -> u64 {
        self.of(kind).map(|finding| finding.weight).sum()
    }

    /// The gravest.
    pub fn pause(&self) -> Option<&Finding> {
        [FindingKind::ContradictedVerdict, FindingKind::DeleteLimit, FindingKind::Paused]
            .into_iter()
            .find_map(|kind| self.of(kind).next())
    }

    pub fn is_paused(&self) -> bool {
        self.pause().is_some()
    }

    pub fn record(&self) -> Vec<RecordedFinding> {
        let record = |Finding { kind, since, cause, fix, weight, .. }| RecordedFinding {
            kind: kind.name().into(),
            since,
            cause: shortened(&cause, LONGEST_RECORDED),
            fix: shortened(&fix, LONGEST_RECORDED),
            delay: (weight > 0).then(|| kind.delay()),
        };
        summarize(&self.all).into_iter().map(record).collect()
    }

    /// Takes in the last sweep's record, since many findings have no date of their own.
    pub fn backdate(&mut self, recorded: &[RecordedFinding]) {
        for finding in &mut self.all {
            if let Some(earlier) = recorded.iter().find(|earlier| earlier.kind == finding.kind.name()) {
                finding.since(earlier.since);
            }
        }
    }
}

impl Finding {
    pub fn since(&mut self, since: Timestamp) -> &mut Self {
        self.since = since.min(self.since);
        self
    }

    pub fn weighs(&mut self, weight: u64) -> &mut Self {
        self.weight = weight;
        self
    }
}

/// The failures, as one finding for each site and name of a kind: the first, with the others counted.
pub fn summarize<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Finding> {
    let mut alike = BTreeMap::<_, (Finding, usize)>::new();
    for finding in findings.into_iter().filter(|finding| finding.grade == Grade::Fail) {
        let (first, others) = alike.entry((&finding.site, finding.kind.name())).or_insert((finding.clone(), 0));
        first.since(finding.since);
        // The roots of one site share their cluster's troubles.
        if finding.cause != first.cause {
            first.weight += finding.weight;
            *others += 1;
        }
    }
    let with_count = |(mut first, others): (Finding, usize)| {
        if others > 0 {
            first.cause += &format!(" (and {others} more)");
        }
        first
    };
    alike.into_values().map(with_count).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_has_each_sites_failures_once_for_each_name_and_dates_them_by_the_oldest() {
        let now = Timestamp::UNIX_EPOCH;
        let (mut etl, mut other) = (Findings::new(Some("etl"), now), Findings::new(Some("other"), now));
        etl.add(Grade::Fail, FindingKind::UnreadableRow, "a row", "mend it");
        etl.add(Grade::Fail, FindingKind::UnreadableRow, "a row", "mend it");
        etl.add(Grade::Fail, FindingKind::UnreadableHeartbeat, "a heartbeat", "retire it").since(now - MINUTE);
        etl.add(Grade::Warn, FindingKind::Paused, "a pause", "resume");
        etl.add(Grade::Ok, FindingKind::CensusIncomplete, "asleep", "nothing");
        other.add(Grade::Fail, FindingKind::UnreadableRow, "a row", "mend it").since(now + MINUTE);
        let summary = summarize(etl.all.iter().chain(&other.all));
        let shown = Vec::from_iter(summary.iter().map(|found| (found.cause.as_str(), found.since)));
        assert_eq!(shown, [("a row (and 1 more)", now - MINUTE), ("a row", now)]);
    }
}
