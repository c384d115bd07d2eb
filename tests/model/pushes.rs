//! The other searches give each push its true date. This one shows that the product's date is never later than that.

use jiff::Timestamp;

use crate::domain::controls::Controls;
use crate::domain::heartbeat::{Content, Heartbeat, Member, Pushed, QueryList};
use crate::domain::id::QueryId;
use crate::domain::liveness::Liveness;

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// A pusher does one thing at a time: it reads a list, and then its push lands or fails.
    ListIsRead,
    PushLands,
    PushFails,
    TroubleLands,
    ItemExpires,
    /// The sweeper notes the time, then sees the item, and then notes the time again.
    SweeperGoesOn,
    /// It starts its read again, having saved nothing.
    SweeperFails,
}

const STEPS: [Step; 7] = {
    use Step::*;
    [ListIsRead, PushLands, PushFails, TroubleLands, ItemExpires, SweeperGoesOn, SweeperFails]
};

#[derive(Clone, Default)]
struct Table {
    /// When the list that is on its way was read.
    in_flight: Option<i64>,
    item: Option<Pushed>,
    asked: Option<i64>,
    seen: Option<Vec<Pushed>>,
    liveness: Liveness,
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

impl Table {
    fn land(&mut self, content: Content, now: i64) {
        self.item = Some(Pushed { name: "c".into(), beat: now.to_string(), content });
    }

    /// `None` if the step cannot come now.
    fn after(mut self, step: Step, now: i64) -> Option<Self> {
        match step {
            Step::ListIsRead if self.in_flight.is_none() => self.in_flight = Some(now),
            Step::PushLands => {
                // The list's one query is named for the moment when it was read.
                let list = QueryList::of_running([QueryId::new(&self.in_flight.take()?.to_string())].into());
                let daemon = Member { host: "c".into(), coordinator: true, ..Member::default() };
                self.land(Content::Heartbeat(Heartbeat { daemon, queries: Some(list), ..Heartbeat::default() }), now);
            }
            Step::PushFails => _ = self.in_flight.take()?,
            Step::TroubleLands if self.in_flight.is_none() => self.land(Content::Trouble("401".into()), now),
            Step::ItemExpires => _ = self.item.take()?,
            Step::SweeperGoesOn => match (self.asked, self.seen.take()) {
                (None, _) => self.asked = Some(now),
                (Some(_), None) => self.seen = Some(self.item.iter().cloned().collect()),
                (Some(asked), Some(items)) => {
                    self.liveness.observe_pushes(&items, at(asked), at(now), &Controls::default());
                    self.asked = None;
                }
            },
            Step::SweeperFails if self.seen.is_some() => (self.asked, self.seen) = (None, None),
            _ => return None,
        }
        Some(self)
    }

    fn search(&self, steps: &mut Vec<Step>, left: usize) -> Result<usize, Vec<Step>> {
        let mut dated = 0;
        for (list, taken) in self.liveness.dated_lists() {
            let read = list.running.first().unwrap().as_str().parse().unwrap();
            if taken > Some(at(read)) {
                return Err(steps.clone());
            }
            dated += usize::from(taken.is_some());
        }
        for step in if left > 0 { &STEPS[..] } else { &[] } {
            steps.push(*step);
            if let Some(next) = self.clone().after(*step, steps.len() as i64) {
                dated += next.search(steps, left - 1)?;
            }
            steps.pop();
        }
        Ok(dated)
    }
}

/// Every order of `length` steps, from a new table and from ones that have been read once and twice. It counts the
/// lists that had a date, or gives the steps that date one too late.
pub fn search(length: usize) -> Result<usize, Vec<Step>> {
    use Step::*;
    let (mut table, mut steps, mut dated) = (Table::default(), Vec::new(), 0);
    for _ in 0..3 {
        dated += table.search(&mut steps, length)?;
        for step in [ListIsRead, PushLands, SweeperGoesOn, SweeperGoesOn, SweeperGoesOn] {
            steps.push(step);
            table = table.after(step, steps.len() as i64).unwrap();
        }
    }
    Ok(dated)
}
