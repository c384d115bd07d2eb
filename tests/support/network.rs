//! A delay on each request to some servers, and what a program has asked of them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Clones share their counts.
#[derive(Clone, Default)]
pub struct Network(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    delay: Duration,
    under_way: usize,
    traffic: Traffic,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Traffic {
    pub requests: usize,
    /// The longest chain of requests of which each began after the one before had ended.
    pub in_a_row: usize,
    pub most_at_once: usize,
}

impl Network {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// There is no delay before or after.
    pub async fn during<T>(&self, delay: Duration, work: impl Future<Output = T>) -> (T, Traffic) {
        *self.state() = State { delay, ..State::default() };
        let result = work.await;
        (result, std::mem::take(&mut *self.state()).traffic)
    }

    pub(super) async fn carry<T>(&self, request: impl Future<Output = T>) -> T {
        let (delay, place) = {
            let State { delay, under_way, traffic } = &mut *self.state();
            *under_way += 1;
            traffic.requests += 1;
            traffic.most_at_once = traffic.most_at_once.max(*under_way);
            (*delay, traffic.in_a_row + 1)
        };
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let answer = request.await;
        let mut state = self.state();
        state.under_way = state.under_way.saturating_sub(1);
        state.traffic.in_a_row = state.traffic.in_a_row.max(place);
        answer
    }
}
