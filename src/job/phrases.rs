//! Phrases that the commands and the log share.

use jiff::Timestamp;

use crate::domain::audit::Reason;
use crate::domain::controls::Controls;
use crate::domain::liveness::{Liveness, RECENT};
use crate::domain::time::since;
use crate::domain::verdict::Missing;
use crate::site::Mode;
use crate::site::commands::{Commands, command};

/// What a sweep in this mode does for this reason.
pub fn action(reason: Reason, mode: Mode) -> &'static str {
    if reason.deletes() && mode == Mode::DryRun { "would delete" } else { reason.action() }
}

/// The command that ends what binds a site, in backticks. The whole stack's pause must end first.
pub fn resume_command(of_site: &Commands, controls: &Controls) -> String {
    if controls.stack_pause.is_some() { command("resume") } else { of_site.quoted("resume") }
}

/// A gap in the census, with the error behind it if the poller or an agent has reported one.
pub fn gap_with_cause(gap: &Missing, liveness: &Liveness, now: Timestamp) -> String {
    let cause = match gap {
        Missing::Answer(name) | Missing::Identity(name) => {
            let polled = liveness.failures().iter().find(|failure| *failure.target == **name);
            let pushed = liveness.beats().get(&**name).filter(|beat| since(now, beat.changed) <= RECENT);
            polled.map(|failure| failure.message()).or(pushed.and_then(|beat| beat.problem.clone()))
        }
        Missing::ReadableHeartbeat(name) => liveness.beats().get(&**name).and_then(|beat| beat.problem.clone()),
        _ => None,
    };
    cause.map_or_else(|| gap.to_string(), |cause| format!("{gap} ({cause})"))
}
