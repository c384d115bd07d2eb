//! The truth, which the reaper sees only through the ports, and the agenda that moves time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use fastrand::Rng;
use futures::FutureExt;
use jiff::Timestamp;
use scratch_reaper::domain::controls::Controls;
use scratch_reaper::domain::prefix::Scope;
use scratch_reaper::ledger::Rows;
use scratch_reaper::ledger::memory::MemoryLedger;

use crate::bucket::Bucket;
use crate::checks::Violation;
use crate::cluster::{Daemon, Query, Spill};
use crate::faults::Fault;
use crate::heard::Heard;
use crate::hearing::Item;
use crate::plan::{DAY, Ms, Plan, Sabotage, ms};
use crate::scenes::Scene;
use crate::timelines::Act;

pub const BUCKET: &str = "spill";
/// Of a stack's only site.
pub const ROOTS: [&str; 2] = ["scratch/impala-scratch/", "other/impala-scratch/"];
const START: Ms = 1_800_000_000_000;

pub fn timestamp(at: Ms) -> Timestamp {
    Timestamp::from_millisecond(START + at).unwrap()
}

/// A call to the memory ledger, which never waits.
pub fn at_once<T, E: std::fmt::Debug>(call: impl Future<Output = Result<T, E>>) -> T {
    call.now_or_never().unwrap().unwrap()
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Job {
    Ingest,
    Poll,
    Sweep,
    OneShot,
    /// Beside the daemons of this one's host, or for the whole cluster.
    Agent(Option<usize>),
}

pub enum Event {
    Wake(Waker),
    Schedule(Job),
    Start(Job),
    Happen,
    Uphold,
    Reshape,
    Stage(Scene),
    Act(Act),
    Begin(Fault),
    CutOff(usize, Ms),
    Spill(usize),
    Straggle(usize),
    CompleteUpload(String),
    End(usize),
    Restart(usize),
    Deliver(String),
    ScriptReads(usize),
    ScriptPushes(Box<Item>),
    RestartRefusing(usize, Ms),
    MoveName(usize),
    StartQuery(usize, Ms),
    SetRoot(usize),
    Forecast,
    Calm,
    Inspect,
}

pub struct Line {
    pub text: String,
    /// One call of a job, as opposed to a step of the story.
    pub is_call: bool,
}

pub struct World {
    pub plan: Plan,
    pub rng: Rng,
    pub now: Ms,
    agenda: BTreeMap<(Ms, u64), Event>,
    serial: u64,
    /// Which of the plan's roots the stack is set to.
    pub root: usize,
    pub bucket: Bucket,
    pub ledger: MemoryLedger,
    /// What a warm function may have kept: by its root and the last scan, the rows and when they were read.
    pub copies: BTreeMap<(usize, Option<Timestamp>), (Rows, Ms)>,
    pub daemons: Vec<Daemon>,
    pub queries: Vec<Query>,
    pub spills: Vec<Spill>,
    /// How many of a cluster's coordinators have their address given.
    pub given_coordinators: usize,
    /// Event bodies that wait for the next ingest.
    pub queue: Vec<String>,
    /// What the heartbeat partition holds, by name.
    pub items: BTreeMap<String, Arc<Item>>,
    /// When each fault ends.
    pub faults: [Ms; Fault::ALL.len()],
    /// Hardly anything is written then.
    pub lull: Range<Ms>,
    /// The holds and the pause as they are stored.
    pub controls: Controls,
    pub heard: Heard,
    /// The pushes that are in it.
    pub read: BTreeSet<u64>,
    pub sweepers: usize,
    /// As `doctor` would show it: the longest since the storm, or the one in force at its end.
    pub scan_interval: Ms,
    pub coverage: BTreeMap<&'static str, u64>,
    pub worst_delay: Ms,
    /// Keys, which take their time at the delete rate.
    pub deleted_in_calm: i64,
    pub trace: Option<Vec<Line>>,
    pub violation: Option<Violation>,
    pub is_clean: bool,
}

/// Adds a step of the story to the trace. It costs nothing in a run without one.
macro_rules! note {
    ($world:expr, $($text:tt)*) => {
        if $world.trace.is_some() {
            let text = format!($($text)*);
            $world.write(text, false);
        }
    };
}
pub(crate) use note;

impl World {
    pub fn new(plan: Plan, traced: bool) -> Self {
        Self {
            rng: Rng::with_seed(!plan.seed),
            now: 0,
            agenda: BTreeMap::new(),
            serial: 0,
            root: 0,
            bucket: Bucket::new(&plan),
            ledger: MemoryLedger::default(),
            copies: BTreeMap::new(),
            daemons: Vec::new(),
            queries: Vec::new(),
            spills: Vec::new(),
            given_coordinators: 1,
            queue: Vec::new(),
            items: BTreeMap::new(),
            faults: [0; Fault::ALL.len()],
            lull: 0..0,
            controls: Controls::default(),
            heard: Heard::default(),
            read: BTreeSet::new(),
            sweepers: 0,
            scan_interval: ms(plan.options.scan_interval),
            coverage: BTreeMap::new(),
            worst_delay: 0,
            deleted_in_calm: 0,
            trace: traced.then(Vec::new),
            violation: None,
            is_clean: false,
            plan,
        }
    }

    pub fn scope(&self) -> Scope {
        self.plan.scope(self.root)
    }

    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn at(&mut self, time: Ms, event: Event) {
        let serial = self.serial();
        self.agenda.insert((time.max(self.now), serial), event);
    }

    pub fn within(&mut self, delay: Range<Ms>, event: Event) {
        let time = self.now + self.rng.i64(delay);
        self.at(time, event);
    }

    pub fn next_time(&self) -> Ms {
        self.agenda.first_key_value().expect("the schedules never end").0.0
    }

    /// Jumps to the next event.
    pub fn advance(&mut self) -> Event {
        let ((time, _), event) = self.agenda.pop_first().expect("the schedules never end");
        self.now = time;
        event
    }

    pub fn one_in(&mut self, n: u32) -> bool {
        self.rng.u32(..n) == 0
    }

    pub fn pick(&mut self, from: &[usize]) -> Option<usize> {
        self.rng.choice(from).copied()
    }

    pub fn is_stormy(&self) -> bool {
        self.now < self.plan.storm
    }

    /// When the day's outage ends, if it is going on.
    pub fn outage_end(&self) -> Option<Ms> {
        self.plan.outage.filter(|&start| (start..start + DAY).contains(&self.now)).map(|start| start + DAY)
    }

    pub fn is_sabotaged(&self, sabotage: Sabotage) -> bool {
        self.plan.sabotage == Some(sabotage)
    }

    pub fn count(&mut self, what: &'static str) {
        *self.coverage.entry(what).or_default() += 1;
    }

    pub fn write(&mut self, text: String, is_call: bool) {
        let text = format!("{} {}", Time(self.now), text.replace(self.plan.roots[0], ""));
        self.trace.iter_mut().for_each(|trace| trace.push(Line { text: text.clone(), is_call }));
    }
}

pub struct Time(pub Ms);

impl std::fmt::Display for Time {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let seconds = self.0 / 1000;
        write!(f, "{:02}:{:02}:{:02}.{:03}", seconds / 3600, seconds / 60 % 60, seconds % 60, self.0 % 1000)
    }
}
