//! Simulated time for work that runs side by side and makes real requests. It moves only while everyone sleeps.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use scratch_reaper::domain::time::after;
use scratch_reaper::job::clock::Clock;
use tokio::sync::oneshot;

#[derive(Debug, Clone, Default)]
pub struct Timeline(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    now: Timestamp,
    /// Each sleeper, with its actor.
    alarms: BTreeMap<Timestamp, Vec<(usize, oneshot::Sender<()>)>>,
    actors: Vec<Waits>,
}

#[derive(Debug, Default)]
struct Waits {
    sleeps: usize,
    requests: usize,
}

struct Woken(AtomicBool, Waker);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::SeqCst);
        self.1.wake_by_ref();
    }
}

impl Timeline {
    pub fn new(now: Timestamp) -> Self {
        Self(Arc::new(Mutex::new(State { now, ..State::default() })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no actor panics")
    }

    /// Time stands still until it sleeps.
    pub fn actor(&self) -> Actor {
        let actors = &mut self.state().actors;
        actors.push(Waits::default());
        Actor { timeline: self.clone(), index: actors.len() - 1 }
    }

    /// `work` is that of all the actors.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        // Otherwise tokio defers some wake-ups, and an actor that can go on would look asleep.
        let mut work = pin!(tokio::task::coop::unconstrained(work));
        let mut woken = None;
        poll_fn(|context| {
            let woken = woken.get_or_insert_with(|| Arc::new(Woken(AtomicBool::new(false), context.waker().clone())));
            woken.0.store(false, Ordering::SeqCst);
            let polled = work.as_mut().poll(&mut Context::from_waker(&Waker::from(woken.clone())));
            if polled.is_pending() && !woken.0.load(Ordering::SeqCst) && self.advance() {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            polled
        })
        .await
    }

    /// Jumps to the next alarm, if everyone sleeps, and says whether it did.
    fn advance(&self) -> bool {
        let State { now, alarms, actors } = &mut *self.state();
        let all_sleep = actors.iter().all(|waits| waits.sleeps > 0 && waits.requests == 0);
        let Some((at, sleepers)) = all_sleep.then(|| alarms.pop_first()).flatten() else { return false };
        *now = at;
        for (actor, alarm) in sleepers {
            actors[actor].sleeps -= 1;
            let _may_have_left = alarm.send(());
        }
        true
    }
}

#[async_trait]
impl Clock for Timeline {
    fn now(&self) -> Timestamp {
        self.state().now
    }

    async fn sleep(&self, _: Duration) {
        unreachable!("only an actor sleeps")
    }
}

/// One process, which may do several things at once.
#[derive(Debug, Clone)]
pub struct Actor {
    timeline: Timeline,
    index: usize,
}

impl Actor {
    /// Keeps time still during a real request, although another part of the actor sleeps.
    pub async fn at_once<T>(&self, request: impl Future<Output = T>) -> T {
        self.timeline.state().actors[self.index].requests += 1;
        let answer = request.await;
        self.timeline.state().actors[self.index].requests -= 1;
        answer
    }
}

#[async_trait]
impl Clock for Actor {
    fn now(&self) -> Timestamp {
        self.timeline.now()
    }

    async fn sleep(&self, duration: Duration) {
        let (alarm, rung) = oneshot::channel();
        {
            let State { now, alarms, actors } = &mut *self.timeline.state();
            alarms.entry(after(*now, duration)).or_default().push((self.index, alarm));
            actors[self.index].sleeps += 1;
        }
        let _timeline_may_have_ended = rung.await;
    }
}
