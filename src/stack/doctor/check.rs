//! What one of `doctor`'s checks has found.

use serde::Serialize;

use crate::domain::diagnostic::{Blame, Diagnostic};
use crate::domain::finding::{FOLLOW_MESSAGE, Finding, FindingKind, Grade};
use crate::domain::heartbeat::Failure;
use crate::domain::time::ago;
use crate::engine::registry::Engine;
use crate::site::name::SiteName;

pub const CREDENTIALS: CheckName = CheckName("credentials");
pub const REGION: CheckName = CheckName("region");
pub const SITES: CheckName = CheckName("sites");
pub const SWEEP: CheckName = CheckName("sweep");
pub const DELETES: CheckName = CheckName("deletes");
pub const POLL: CheckName = CheckName("poll");
pub const CENSUS: CheckName = CheckName("census");
pub const HEARTBEATS: CheckName = CheckName("heartbeats");
pub const OVERDUE: CheckName = CheckName("overdue");
pub const VERDICTS: CheckName = CheckName("verdicts");
pub const OTHER_CLUSTER: CheckName = CheckName("other-cluster");
pub const SCRATCH_DIRS: CheckName = CheckName("scratch-dirs");
pub const UNCLAIMED: CheckName = CheckName("unclaimed");
pub const ASLEEP: CheckName = CheckName("asleep");

#[derive(Debug, Clone, Serialize)]
pub struct Check {
    pub name: CheckName,
    pub outcome: Grade,
    pub found: String,
    pub fix: Option<String>,
    /// Where a stack has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteName>,
}

impl Check {
    /// Only Impala has a setting `scratch_dirs`, so for another engine that check is named for what it shows.
    pub fn rename_for(checks: &mut [Self], engine: &Engine) {
        for check in checks.iter_mut().filter(|check| check.name == SCRATCH_DIRS && !engine.traits.shows_root) {
            check.name = CheckName("right-cluster");
        }
    }

    /// `None` if another check shows the same.
    pub fn of(finding: &Finding, now: jiff::Timestamp) -> Option<Self> {
        let name = match finding.kind {
            FindingKind::NoSweep | FindingKind::LateSite | FindingKind::SweepError | FindingKind::SweepWarning => SWEEP,
            FindingKind::UnreadableRow | FindingKind::DeleteLimit | FindingKind::Paused => SWEEP,
            FindingKind::FailingDeletes => DELETES,
            FindingKind::NoPoll => POLL,
            FindingKind::CensusIncomplete | FindingKind::UnconfirmedQuery => CENSUS,
            FindingKind::NoHeartbeat | FindingKind::AgentTrouble => HEARTBEATS,
            FindingKind::Overdue => OVERDUE,
            FindingKind::ContradictedVerdict => VERDICTS,
            FindingKind::UnknownWriter => OTHER_CLUSTER,
            FindingKind::WrongCluster | FindingKind::UnprovenCluster => SCRATCH_DIRS,
            FindingKind::UnconfirmedSite => SITES,
            FindingKind::Asleep => ASLEEP,
            FindingKind::UnclaimedScratch => UNCLAIMED,
            // It is a gap in the census.
            FindingKind::UnreadableHeartbeat => return None,
        };
        let (cause, when) = (&finding.cause, ago(now, finding.since));
        let found = match finding.kind {
            FindingKind::SweepError | FindingKind::SweepWarning => format!("the sweeper reports: {cause}"),
            FindingKind::ContradictedVerdict | FindingKind::DeleteLimit => {
                format!("the reaper paused itself {when}: {cause}")
            }
            FindingKind::Paused => format!("an operator paused it {when}"),
            _ => cause.clone(),
        };
        Some(name.result(finding.grade, found, (finding.grade != Grade::Ok).then(|| finding.fix.clone())))
    }
}

/// The name of a check, which makes its results.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct CheckName(pub &'static str);

impl CheckName {
    pub fn has_failed(self, checks: &[Check]) -> bool {
        checks.iter().any(|check| check.name == self && check.outcome == Grade::Fail)
    }

    fn result(self, outcome: Grade, found: impl Into<String>, fix: Option<String>) -> Check {
        Check { name: self, outcome, found: found.into(), fix, site: None }
    }

    pub fn ok(self, found: impl Into<String>) -> Check {
        self.result(Grade::Ok, found, None)
    }

    pub fn unknown(self, found: impl Into<String>) -> Check {
        self.result(Grade::Unknown, found, None)
    }

    pub fn warn(self, found: impl Into<String>, fix: impl Into<String>) -> Check {
        self.result(Grade::Warn, found, Some(fix.into()))
    }

    pub fn fail(self, found: impl Into<String>, fix: impl Into<String>) -> Check {
        self.result(Grade::Fail, found, Some(fix.into()))
    }

    pub fn error(self, outcome: Grade, error: Diagnostic) -> Check {
        self.result(outcome, error.subject, Some(error.fix))
    }

    pub fn failure(self, outcome: Grade, failure: &Failure) -> Check {
        let fix = failure.fix.as_deref().unwrap_or("check the engine, the address and the daemon's log");
        self.result(outcome, &failure.subject, Some(fix.into()))
    }

    /// For an error that the table or a heartbeat keeps as one line, which ends in its own fix.
    pub fn recorded(self, outcome: Grade, line: &str) -> Check {
        self.result(outcome, line, Some(FOLLOW_MESSAGE.into()))
    }

    /// The first request to AWS fails for whatever is wrong with the login or the region, and is named after that.
    pub fn blame(self, error: Diagnostic) -> Check {
        let name = match error.blame {
            Some(Blame::Credentials) => CREDENTIALS,
            Some(Blame::Region) => REGION,
            Some(Blame::Rights) | None => self,
        };
        name.error(Grade::Fail, error)
    }
}
