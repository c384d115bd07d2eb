//! One pass over a large prefix: first its uploads page by page, then several ranges of its keys at once.

use std::collections::VecDeque;
use std::mem::{replace, take};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Run;
use crate::domain::prefix::Prefix;
use crate::job::listing::{Cuts, Order, Part, PartRead, Splitter};
use crate::store::{Entry, StoreError};

/// What a pass is for.
pub trait Visitor {
    /// The most pages to list and take at once.
    fn width(&self) -> usize;

    /// Asked before each request.
    fn may_go_on(&self) -> bool;

    /// Returns the entries of this page that it wants to take.
    fn see(&self, page: Vec<Entry>) -> Vec<Entry>;

    /// These are a page behind the listing, which on some stores cannot go on from a key that is gone.
    async fn take(&self, _entries: Vec<Entry>) {}

    /// The store has listed out of order, so what was seen may lack keys. The pass begins again, in one piece.
    fn restart(&self);
}

/// What is left of a pass. A row keeps it between runs.
#[derive(Serialize, Deserialize)]
pub struct PrefixWalk {
    uploads: Option<Part>,
    parts: Vec<Part>,
    order: Order,
    #[serde(skip)]
    cuts: Cuts,
}

impl PrefixWalk {
    pub fn new(prefix: &Prefix, cuts: Cuts) -> Self {
        let parts = cuts.parts(prefix.key());
        let order = if parts.len() > 1 { Order::ReliedOn } else { Order::Unneeded };
        Self { uploads: Some(Part::default()), parts, order, cuts }
    }

    fn in_one_piece(prefix: &Prefix) -> Self {
        Self { order: Order::Broken, ..Self::new(prefix, Cuts::default()) }
    }

    /// A new pass, with what this one has learnt of the store and the keys.
    pub fn again(self, prefix: &Prefix) -> Self {
        if self.order == Order::Broken { Self::in_one_piece(prefix) } else { Self::new(prefix, self.cuts) }
    }

    /// From what `place` gave. `None` for anything else, such as what an earlier release has stored.
    pub fn resume(place: &Value) -> Option<Self> {
        Self::deserialize(place).ok()
    }

    /// `None` once all has been listed.
    pub fn place(&self) -> Option<Value> {
        (!self.is_done()).then(|| serde_json::json!(self))
    }

    pub fn is_in_ranges(&self) -> bool {
        self.parts.len() > 1
    }

    pub fn is_done(&self) -> bool {
        self.parts.is_empty()
    }

    /// Goes on until the end, an error, or until the visitor says to stop. Whatever is under way then is seen to its end.
    pub async fn go_on<L>(
        &mut self,
        run: &Run<'_, L>,
        prefix: &Prefix,
        visitor: &impl Visitor,
    ) -> Result<(), StoreError> {
        loop {
            let mut behind = Vec::new();
            while let Some(part) = &self.uploads {
                if !visitor.may_go_on() {
                    return Ok(());
                }
                let Some(page) = run.measured_uploads(prefix, part.from.as_ref()).await? else {
                    return Ok(());
                };
                self.uploads = page.next.map(Part::at);
                visitor.take(replace(&mut behind, visitor.see(page.entries))).await;
            }
            let splitter = Splitter::new(run.reaper.store, self.order, take(&mut self.cuts));
            // The units that are under way share the requests.
            let width = || (visitor.width() / run.units.get().max(1)).max(2);
            if self.through_objects(&splitter, prefix, behind, width, visitor).await? {
                self.cuts = splitter.into_cuts();
                return Ok(());
            }
            *self = Self::in_one_piece(prefix);
            visitor.restart();
        }
    }

    /// `false` if it has relied on an order that the store does not keep.
    async fn through_objects(
        &mut self,
        splitter: &Splitter<'_>,
        prefix: &Prefix,
        mut behind: Vec<Entry>,
        width: impl Fn() -> usize,
        visitor: &impl Visitor,
    ) -> Result<bool, StoreError> {
        // Each with the page before it.
        let mut waiting = VecDeque::from_iter(self.parts.drain(..).map(|part| (part, take(&mut behind))));
        let read = async |(part, behind): (Part, Vec<Entry>)| {
            Some((splitter.read(prefix.key(), part.clone()).await, part, behind))
        };
        // Another part begins at each of the `ends`.
        let (mut under_way, mut ends) = (FuturesUnordered::new(), Vec::new());
        let (mut is_in_order, mut failure) = (true, None);
        loop {
            let is_sound = is_in_order && failure.is_none();
            while is_sound && !waiting.is_empty() && under_way.len() < width() && visitor.may_go_on() {
                under_way.extend(waiting.pop_front().map(|next| read(next).left_future()));
            }
            splitter.offer(width().saturating_sub(under_way.len() + waiting.len()), width());
            let Some(done) = under_way.next().await else { break };
            let Some((step, part, mut behind)) = done else { continue };
            let (mut entries, mut rest) = match step {
                Ok(PartRead::Page { entries, rest }) => (visitor.see(entries), rest),
                Ok(PartRead::OutOfOrder) => {
                    is_in_order = false;
                    continue;
                }
                Err(error) => {
                    failure.get_or_insert(error);
                    waiting.push_front((part, behind));
                    continue;
                }
            };
            ends.extend(entries.extract_if(.., |entry| part.ends_at(&entry.key)));
            // After an empty page, the listing still goes on from the one before.
            let passed = if entries.is_empty() { Vec::new() } else { replace(&mut behind, entries) };
            let last = if rest.is_empty() { take(&mut behind) } else { Vec::new() };
            while let Some(part) = rest.pop() {
                waiting.push_front((part, if rest.is_empty() { take(&mut behind) } else { Vec::new() }));
            }
            let pages = [passed, last].into_iter().filter(|page| !page.is_empty());
            under_way.extend(pages.map(|page| visitor.take(page).map(|()| None).right_future()));
        }
        (self.parts, self.order) = (waiting.into_iter().map(|(part, _)| part).collect(), splitter.order());
        if !is_in_order {
            return Ok(false);
        }
        if let Some(error) = failure {
            return Err(error);
        }
        if self.is_done() {
            visitor.take(ends).await;
        }
        Ok(true)
    }
}
