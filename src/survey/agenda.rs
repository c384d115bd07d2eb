//! The visits that wait, in the order in which they are made.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::visit::Visit;
use crate::domain::prefix::common_key_prefix;

/// Once the visits that wait hold this many names, one that holds more than a few goes first, and so lets go of them.
const MOST_NAMES: usize = 100_000;
const FEW_NAMES: usize = 16;

pub struct Agenda<'a> {
    /// The more of this path a visit shares, the sooner it goes. It is empty unless one root is sought.
    near: &'a str,
    /// With no budget the order does not matter, and taking the newest first keeps few waiting.
    is_newest_first: bool,
    added: u64,
    names: usize,
    visits: BTreeMap<(Reverse<usize>, (u64, u64)), Visit>,
}

impl<'a> Agenda<'a> {
    pub fn new(near: &'a str, is_newest_first: bool) -> Self {
        Self { near, is_newest_first, added: 0, names: 0, visits: BTreeMap::new() }
    }

    pub fn waiting(&self) -> usize {
        self.visits.len()
    }

    pub fn add(&mut self, visits: impl IntoIterator<Item = Visit>) {
        for visit in visits {
            self.added += 1;
            self.names += visit.names();
            let is_next = self.is_newest_first || self.names > MOST_NAMES && visit.names() > FEW_NAMES;
            let rank = if is_next { (0, u64::MAX - self.added) } else { (visit.weight, self.added) };
            self.visits.insert((Reverse(common_key_prefix(self.near, &visit.request().0).len()), rank), visit);
        }
    }

    pub fn take(&mut self) -> Option<Visit> {
        let (_, visit) = self.visits.pop_first()?;
        self.names -= visit.names();
        Some(visit)
    }

    /// The last one, if there are more than `most`.
    pub fn shed(&mut self, most: u64) -> Option<Visit> {
        let (_, visit) = (self.visits.len() as u64 > most).then(|| self.visits.pop_last())??;
        self.names -= visit.names();
        Some(visit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::survey::visit::Step;

    #[test]
    fn the_lightest_goes_first_until_too_many_names_are_held() {
        let visit = |(weight, names)| {
            let step = Step::Below { names: vec![String::new(); names].into(), is_trial: true };
            Visit { location: 0, directory: String::new(), weight, part: Default::default(), step }
        };
        let mut agenda = Agenda::new("", false);
        agenda.add([(3, MOST_NAMES), (2, 1), (9, 1000), (8, 1)].map(visit));
        assert_eq!([(); 3].map(|()| agenda.take().unwrap().weight), [9, 2, 3]);
        agenda.add([visit((10, 1000))]);
        assert_eq!(agenda.shed(1).unwrap().weight, 10);
    }
}
