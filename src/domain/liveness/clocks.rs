//! Silence is counted round by round, and never on the wall clock, so an outage of ours kills nobody.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::domain::time::since;

/// We listen once a minute. A longer gap than this is an outage of ours, and counts as nobody's silence.
pub const LONGEST_GAP: Duration = Duration::from_secs(180);
/// No timeout runs out in fewer rounds than this, however short it is set.
pub(super) const FEWEST_ROUNDS: u32 = 3;

/// Moves `last` on to `now`, and returns the part of the time in between that counts towards `timeout`.
pub(super) fn advance(last: &mut Option<Timestamp>, now: Timestamp, timeout: Duration) -> Duration {
    let gap = last.map(|last| since(now, last)).filter(|&gap| gap <= LONGEST_GAP);
    *last = (*last).max(Some(now));
    gap.unwrap_or_default().min(timeout / FEWEST_ROUNDS + Duration::from_millis(1))
}

/// How long something has been seen in round after round.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Timer {
    pub elapsed: Duration,
    last: Option<Timestamp>,
}

impl Timer {
    pub fn tick(&mut self, now: Timestamp, timeout: Duration) {
        self.elapsed += advance(&mut self.last, now, timeout);
    }
}

/// When a cluster, or the whole site, was last heard.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Clocks {
    pub last_heard: Option<Timestamp>,
    pub last_view: Option<Timestamp>,
    /// With a heartbeat or not.
    pub last_answer: Timestamp,
    /// How long we have listened since then.
    pub silence: Duration,
}

/// What one round adds to the silence of the daemons that it does not show.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Credit {
    /// Time in which others were heard.
    pub heard: Duration,
    /// Time in which views came.
    pub viewed: Duration,
}

impl Credit {
    /// The part of it that came after a sign of life.
    pub fn after(self, sign: Timestamp, now: Timestamp) -> Self {
        Self { heard: self.heard.min(since(now, sign)), viewed: self.viewed.min(since(now, sign)) }
    }
}

impl Clocks {
    pub fn note_answer(&mut self, now: Timestamp) {
        (self.last_answer, self.silence) = (self.last_answer.max(now), Duration::ZERO);
    }

    pub fn observe(&mut self, has_view: bool, now: Timestamp, timeout: Duration) -> Credit {
        let viewed = if has_view { advance(&mut self.last_view, now, timeout) } else { Duration::ZERO };
        Credit { heard: advance(&mut self.last_heard, now, timeout), viewed }
    }
}
