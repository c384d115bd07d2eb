//! Keeps deletes under the rate limit, and under what the store will take: running queries share its request rate.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Mutex;

use super::Run;
use crate::domain::time::{SECOND, after, since};
use crate::ledger::Ledger;
use crate::store::{MAX_BATCH, STORE_RATE};

/// Each holds a page of keys and its request, which is most of a sweep's memory.
pub const MOST_WORKERS: usize = 20;
const SLOWEST: f64 = 100.0;
/// The share of the full rate that comes back with each second in which nothing is throttled.
const RECOVERY: f64 = 0.1;

/// When the next batch may go. Clones share that, so sites that delete side by side are no faster than one after the other.
#[derive(Clone, Default)]
pub struct NextTurn(Rc<Cell<Timestamp>>);

pub struct Pace {
    limit: f64,
    /// The last `SlowDown`, and the rate that it left us with.
    throttled: Cell<Option<(Timestamp, f64)>>,
    next_turn: NextTurn,
    /// A run books one turn of its bucket at a time, so that a site with a backlog waits behind the others too.
    booking: Mutex<()>,
}

impl Pace {
    pub fn new(keys_a_second: u32) -> Self {
        let limit = if keys_a_second == 0 { f64::INFINITY } else { keys_a_second.into() };
        Self { limit, throttled: Cell::new(None), next_turn: NextTurn::default(), booking: Mutex::default() }
    }

    pub fn sharing(self, next_turn: NextTurn) -> Self {
        Self { next_turn, ..self }
    }

    /// Workers and units are sized so that a listing waits only seconds for its turn, and is still fresh then.
    pub fn workers(&self) -> usize {
        ((self.limit / 250.0) as usize).clamp(1, MOST_WORKERS)
    }

    pub fn unit_size(&self) -> usize {
        ((self.limit * 4.0) as usize).clamp(1, MAX_BATCH)
    }

    /// Half a second's worth, so that a low limit is not met with bursts.
    pub fn batch_size(&self, now: Timestamp) -> usize {
        ((self.rate(now) / 2.0) as usize).clamp(1, MAX_BATCH)
    }

    /// Takes the next turn for this many keys, and says how long it is until then.
    fn book(&self, keys: usize, now: Timestamp) -> Duration {
        let turn = self.next_turn.0.get().max(now);
        self.next_turn.0.set(after(turn, Duration::from_secs_f64(keys as f64 / self.rate(now))));
        since(turn, now)
    }

    /// Halves the rate, once for all the batches that were under way together. An unlimited run starts from the store's.
    pub fn slow_down(&self, now: Timestamp) {
        if self.throttled.get().is_none_or(|(at, _)| since(now, at) >= SECOND) {
            self.throttled.set(Some((now, (self.rate(now).min(STORE_RATE.into()) / 2.0).max(SLOWEST))));
        }
    }

    fn rate(&self, now: Timestamp) -> f64 {
        let Some((at, rate)) = self.throttled.get() else { return self.limit };
        let calm = since(now, at).saturating_sub(SECOND).as_secs_f64();
        (rate + calm * RECOVERY * self.limit.min(STORE_RATE.into())).min(self.limit)
    }
}

impl<L: Ledger> Run<'_, L> {
    /// Sleeps in short steps, so that a request to stop is not slept through. Says whether to go on.
    pub async fn wait(&self, duration: Duration) -> bool {
        let until = after(self.now(), duration);
        while self.now() < until && !self.must_stop() {
            self.reaper.clock.sleep(since(until, self.now()).min(Duration::from_millis(250))).await;
        }
        !self.must_stop()
    }

    /// Waits until this many keys may go, by the site's rate and by its bucket's. Says whether to go on.
    pub async fn take_turn(&self, keys: usize) -> bool {
        if !self.wait(self.pace.book(keys, self.now())).await {
            return false;
        }
        let rate = self.reaper.site.options.bucket_rate;
        let Some(bucket) = self.reaper.scope.root.bucket().filter(|_| rate > 0) else { return true };
        let _booking = self.pace.booking.lock().await;
        if self.must_stop() {
            return false;
        }
        let length = Duration::from_secs_f64(keys as f64 / f64::from(rate));
        match self.reaper.ledger.book_turn(bucket, length, self.now()).await {
            Ok(turn) => self.wait(since(turn, self.now())).await,
            Err(error) => {
                self.table_failure(&error);
                false
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp::UNIX_EPOCH;

    #[test]
    fn turns_are_spaced_by_the_limit() {
        let pace = Pace::new(2000);
        assert_eq!([1000, 500, 1].map(|keys| pace.book(keys, START).as_millis()), [0, 500, 750]);
        assert_eq!(pace.book(1000, after(START, 10 * SECOND)), Duration::ZERO, "idle time earns no burst");
        assert_eq!(pace.book(1, after(START, 10 * SECOND)).as_millis(), 500);
    }

    #[test]
    fn no_limit_means_no_wait_until_the_store_objects() {
        let pace = Pace::new(0);
        assert_eq!([1000, 1000].map(|keys| pace.book(keys, START)), [Duration::ZERO; 2]);
        pace.slow_down(START);
        assert_eq!([875, 1].map(|keys| pace.book(keys, START).as_millis()), [0, 500]);
    }

    #[test]
    fn the_rate_halves_once_a_second_and_recovers_to_the_limit() {
        let (pace, at) = (Pace::new(2000), |seconds: u32| after(START, seconds * SECOND));
        pace.slow_down(at(0));
        pace.slow_down(at(0));
        assert_eq!(pace.rate(at(0)), 1000.0);
        pace.slow_down(at(1));
        assert_eq!([1, 2, 3, 60].map(|seconds| pace.rate(at(seconds))), [500.0, 500.0, 700.0, 2000.0]);
        (2..20).for_each(|seconds| pace.slow_down(at(seconds)));
        assert_eq!(pace.rate(at(19)), SLOWEST);
    }

    #[test]
    fn a_low_limit_gets_small_batches_and_few_workers() {
        let sizes =
            [1, 100, 2000, 0].map(Pace::new).map(|pace| (pace.batch_size(START), pace.unit_size(), pace.workers()));
        assert_eq!(sizes, [(1, 4, 1), (50, 400, 1), (1000, 1000, 8), (1000, 1000, 20)]);
    }

    #[test]
    fn sites_that_share_their_turns_are_together_no_faster_than_one() {
        let next_turn = NextTurn::default();
        let sites = [(); 3].map(|()| Pace::new(2000).sharing(next_turn.clone()));
        assert_eq!(sites.map(|site| site.book(1000, START).as_millis()), [0, 500, 1000]);
    }
}
