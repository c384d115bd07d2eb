//! Every state of a small world, breadth first.

use std::collections::{HashMap, VecDeque};

use crate::fingerprint::{Hashing, Prints, mix};
use crate::small::Small;
use crate::timeline::Failure;
use crate::world::{Move, Stop, World, allow};

struct Search<'a> {
    small: &'a Small,
    seen: Prints,
    /// The states in which the reaper has decided.
    judged: Prints,
    calms: Prints,
    /// What becomes of a reaper that hears some answers. Most rounds lead to a known state, and this shows it sooner.
    hearings: HashMap<u64, u64, Hashing>,
}

impl Search<'_> {
    /// The state after a move and its reaper's print, or `Forbidden` if that state is not new.
    fn step(&mut self, before: &World, reapers_print: u64, next: Move) -> Result<(World, u64), Stop> {
        let (small, shape, mut world) = (self.small, &self.small.shape, before.clone());
        let (truth, reaper);
        if let Move::Round(weather) = next {
            let answers = world.speak(shape, &weather)?;
            let hearing = world.hearings_print(shape, reapers_print, &answers);
            truth = mix(world.truths_print(small));
            allow(self.hearings.get(&hearing).is_none_or(|known| !self.judged.contains(&(truth ^ known))))?;
            let writes = world.listen(shape, &answers);
            reaper = world.reapers_print(small);
            self.hearings.insert(hearing, reaper);
            allow(self.judged.insert(truth ^ reaper))?;
            world.lose_nothing(shape, writes)?;
        } else {
            allow(!matches!(next, Move::Start { .. }) || world.runs.is_empty())?;
            world.play(shape, next)?;
            (truth, reaper) = (mix(world.truths_print(small)), world.reapers_print(small));
        }
        allow(self.seen.insert(truth ^ reaper))?;
        world.drains(shape, &mut Some((small, &mut self.calms)))?;
        Ok((world, reaper))
    }
}

/// The number of states, or a shortest way to fail.
pub fn explore(small: &Small) -> Result<usize, Failure> {
    let (seen, judged, calms, hearings) = Default::default();
    let mut search = Search { small, seen, judged, calms, hearings };
    let start = World::new(&small.shape);
    let mut queue = VecDeque::from([(0, start.reapers_print(small), start)]);
    let mut parents = vec![(0, 0)];
    while let Some((index, print, world)) = queue.pop_front() {
        for (choice, &next) in small.moves.iter().enumerate() {
            match search.step(&world, print, next) {
                Ok((after, print)) => {
                    parents.push((index, choice));
                    queue.push_back((parents.len() - 1, print, after));
                }
                Err(Stop::Forbidden) => {}
                Err(why) => {
                    let back = std::iter::successors(Some(index), |&index| Some(parents[index].0));
                    let mut moves: Vec<_> =
                        back.take_while(|&at| at > 0).map(|at| small.moves[parents[at].1]).collect();
                    moves.reverse();
                    moves.push(next);
                    return Err(Failure { moves, why });
                }
            }
        }
    }
    Ok(search.seen.len())
}
