//! Several sites of one stack, each a world of its own, on one clock.
//!
//! Their clusters have the same host names, daemon ids and query ids, under roots that look alike in one bucket. They
//! share one queue of events, the bucket's delete rate and the stack's pause. The first site has no fault of its own,
//! so whatever happens to the others, its scratch must go within the latency goal.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use scratch_reaper::domain::controls::Pause;

use crate::checks::Property;
use crate::plan::{MINUTE, Ms, Plan, SECOND, Sabotage};
use crate::world::{ROOTS, Time, World, timestamp};

/// Of each site, as `ROOTS` is of a site alone.
const SITE_ROOTS: [[&str; 2]; 4] = [
    ROOTS,
    ["scratch1/impala-scratch/", "other1/impala-scratch/"],
    ["scratch10/impala-scratch/", "other10/impala-scratch/"],
    ["scratch/impala-scratch2/impala-scratch/", "other/2/impala-scratch/"],
];
/// A stored site's sweep starts no work after this.
pub const TURN: Ms = 45 * SECOND;

pub const WAITS_FOR_ITS_TURN: &str = "a site waits for the bucket's turn";
pub const STACK_IS_PAUSED: &str = "a site reads the stack's pause";
pub const MIXED_BATCH: &str = "a batch has events of several sites";
pub const MUST_HAPPEN: [&str; 3] = [WAITS_FOR_ITS_TURN, STACK_IS_PAUSED, MIXED_BATCH];

/// What a site has from a stack of several.
#[derive(Debug, Clone)]
pub struct Member {
    /// When the schedule first fires, for all of them.
    pub first_round: Ms,
    pub stack_pause: Range<Ms>,
}

/// Two to four sites. Each but the first has the plan of some seed of one site.
pub fn plans(seed: u64) -> Vec<Plan> {
    let rng = &mut Rng::with_seed(seed);
    let mut plans = vec![Plan::healthy(rng.u64(..1_000_000))];
    let others = rng.usize(1..SITE_ROOTS.len());
    // All sites run for as long as the longest, so none has a day's outage, the default timeouts or hundreds of hosts.
    let is_short = |plan: &Plan| plan.storm <= 40 * MINUTE && plan.executors < 100;
    plans.extend(std::iter::repeat_with(|| Plan::new(rng.u64(..1_000_000))).filter(is_short).take(others));
    let (rate, first_round) = (rng.choice([1, 2, 4, 2000]).unwrap(), rng.i64(0..MINUTE));
    // It is over before any storm is.
    let from = rng.i64(2 * MINUTE..10 * MINUTE);
    let stack_pause = if rng.bool() { from..from + rng.i64(MINUTE..10 * MINUTE) } else { 0..0 };
    for (plan, roots) in plans.iter_mut().zip(SITE_ROOTS) {
        let own = plan.options.max_delete_rate;
        plan.options.max_delete_rate = if own == 0 { rate } else { own.min(rate) };
        (plan.options.bucket_rate, plan.roots) = (rate, roots);
        plan.member = Some(Member { first_round, stack_pause: stack_pause.clone() });
    }
    plans
}

/// What the sites share.
pub struct Stack {
    pub sites: Vec<Arc<Mutex<World>>>,
    pub turns: Mutex<Turns>,
}

/// The bucket's time for deletes.
#[derive(Default)]
pub struct Turns {
    booked_until: Ms,
    /// Each batch that was sent: the earliest that its turn can have begun, and its keys. In order.
    batches: Vec<(Ms, usize)>,
}

impl World {
    pub fn stack_pause(&self) -> Option<Pause> {
        let during = self.plan.member.as_ref().map(|member| &member.stack_pause).filter(|at| at.contains(&self.now))?;
        Some(Pause { at: timestamp(during.start), contradiction: None, overrun: None })
    }

    /// When the stack's pause ended, or 0.
    pub fn stack_resumed(&self) -> Ms {
        self.plan.member.as_ref().map(|member| member.stack_pause.end).filter(|&end| end <= self.now).unwrap_or(0)
    }

    pub fn book_turn(&mut self, turns: &mut Turns, length: Ms) -> Ms {
        let is_hog = self.is_sabotaged(Sabotage::HogTurns) && !self.plan.healthy;
        let turn = turns.booked_until.max(self.now);
        turns.booked_until = turn + if is_hog { 5 * MINUTE } else { length };
        if turn > self.now {
            self.count(WAITS_FOR_ITS_TURN);
        }
        if self.is_sabotaged(Sabotage::IgnoreTurns) { self.now } else { turn }
    }

    /// In any span of time, all sites together send no more keys than the rate allows, and one batch. It reads only
    /// what was sent, and no booking. `lag` is the most that the calls between a batch's turn and now can have taken.
    pub fn check_rate(&mut self, turns: &mut Turns, keys: usize, lag: Ms) {
        let (batch, rate) = ((self.now - lag, keys), Ms::from(self.plan.options.bucket_rate));
        turns.batches.insert(turns.batches.partition_point(|other| *other < batch), batch);
        let (mut sent, mut largest) = (0, 0);
        for &(from, keys) in turns.batches.iter().rev() {
            (sent, largest) = (sent + keys, largest.max(keys));
            if (sent - largest) as Ms * SECOND > rate * (self.now - from) {
                let what = format!("{sent} keys have been sent since {}, at a limit of {rate} a second", Time(from));
                return self.violate(Property::SitesShareTheRate, what);
            }
        }
    }

    /// A world holds only its own part of the bucket and of the table, so no call may name another's.
    pub fn check_reach(&mut self, doing: &str, key: &str) {
        let mut others = SITE_ROOTS.as_flattened().iter().filter(|root| !self.plan.roots.contains(root));
        if self.plan.member.is_some() && others.any(|root| root.starts_with(key) || key.starts_with(root)) {
            self.violate(Property::SitesStayApart, format!("it {doing} {key}, which reaches another site's root"));
        }
    }
}
