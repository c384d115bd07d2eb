//! The one way to do things side by side. It is bounded, and it spawns no task, so the work may borrow.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use futures::future::{join, ready};
use futures::stream::{self, FuturesUnordered};
use futures::{Stream, StreamExt};
use tokio::sync::OnceCell;

/// Requests of one kind, or sites, that are under way at once, where nothing asks for another number.
pub const AT_ONCE: usize = 32;

/// The results in the order in which they come. A piece is begun only when it has its place, and only while the stream is read.
pub fn as_done<F: Future>(most: usize, work: impl IntoIterator<Item = F>) -> impl Stream<Item = F::Output> {
    stream::iter(work).buffer_unordered(most.max(1))
}

/// The results in the order of the work. A slow piece holds up no other.
pub async fn all<F: Future>(most: usize, work: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    until(most, work, |_| false).await
}

/// The same, but the first failure drops the rest of the work.
pub async fn try_all<T, E, F: Future<Output = Result<T, E>>>(
    most: usize,
    work: impl IntoIterator<Item = F>,
) -> Result<Vec<T>, E> {
    until(most, work, Result::is_err).await.into_iter().collect()
}

/// The results that have come, in order, when all have or when one `is_the_end`.
async fn until<F: Future>(
    most: usize,
    work: impl IntoIterator<Item = F>,
    is_the_end: fn(&F::Output) -> bool,
) -> Vec<F::Output> {
    let (mut work, mut under_way, mut results) = (work.into_iter(), FuturesUnordered::new(), Vec::new());
    loop {
        while under_way.len() < most.max(1)
            && let Some(piece) = work.next()
        {
            under_way.push(join(ready(results.len()), piece));
            results.push(None);
        }
        let Some((place, result)) = under_way.next().await else { break };
        if is_the_end(results[place].insert(result)) {
            break;
        }
    }
    results.into_iter().flatten().collect()
}

/// Answers that work side by side shares. Each is fetched once, however many ask for it at the same time.
pub struct OncePerKey<K, V>(RefCell<BTreeMap<K, Rc<OnceCell<V>>>>);

impl<K, V> Default for OncePerKey<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Ord, V: Clone> OncePerKey<K, V> {
    pub async fn get(&self, key: K, fetch: impl Future<Output = V>) -> V {
        let answer = self.0.borrow_mut().entry(key).or_default().clone();
        answer.get_or_init(|| fetch).await.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::task::yield_now;

    use super::*;

    #[tokio::test]
    async fn results_keep_their_order_and_a_slow_piece_holds_up_no_other() {
        let (under_way, most, done) = (Cell::new(0), Cell::new(0), Cell::new(0));
        let piece = async |number: usize| {
            under_way.set(under_way.get() + 1);
            most.set(most.get().max(under_way.get()));
            yield_now().await;
            while number == 0 && done.get() < 19 {
                yield_now().await;
            }
            under_way.set(under_way.get() - 1);
            done.set(done.get() + 1);
            number
        };
        assert_eq!(all(3, (0..20).map(piece)).await, Vec::from_iter(0..20));
        assert_eq!(most.get(), 3);
    }

    #[tokio::test]
    async fn after_a_failure_nothing_more_is_begun() {
        let begun = Cell::new(0);
        let piece = async |number: usize| {
            begun.set(begun.get() + 1);
            if number == 1 { Err(number) } else { Ok(number) }
        };
        assert_eq!(try_all(2, (0..100).map(piece)).await, Err(1));
        assert!(begun.get() <= 3);
    }

    #[tokio::test]
    async fn an_answer_that_many_want_at_once_is_fetched_once() {
        let (answers, fetched) = (OncePerKey::default(), Cell::new(0));
        let fetch = async |key: u8| {
            fetched.set(fetched.get() + 1);
            yield_now().await;
            key * 10
        };
        assert_eq!(all(4, [1, 2, 1, 1].map(|key| answers.get(key, fetch(key)))).await, [10, 20, 10, 10]);
        assert_eq!(fetched.get(), 2);
    }
}
