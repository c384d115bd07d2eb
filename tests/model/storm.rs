//! Larger worlds, by seed.

use crate::answers::{Line, Weather};
use crate::fingerprint::mix;
use crate::shape::{DAEMONS, Daemon, Engine, FOREIGN, MARKER, Naming, OTHER, RUNS, Route, SOURCES, Shape, Time};
use crate::shape::{coordinator, executor};
use crate::timeline::Failure;
use crate::world::{Claim, Move, Retiree, Stop, World};

struct Dice(u64);

impl Dice {
    fn below(&mut self, count: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        (mix(self.0) % count as u64) as usize
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.below(all.len())]
    }
}

fn random_shape(dice: &mut Dice) -> Shape {
    use {Engine::*, Naming::*, Route::*};
    let times =
        dice.pick(&[[1, 2, 3, 4, 5], [1, 2, 3, 7, 12], [2, 3, 5, 9, 14], [3, 5, 7, 12, 20], [3, 5, 15, 40, 70]]);
    let engine = dice.pick(&[Impala, Impala, Impala, Impala, Trino, Loose]);
    let route = if engine == Trino { Polled } else { dice.pick(&[Polled, Polled, Pushed, Scripts]) };
    let naming =
        if engine == Impala && dice.one_in(3) { dice.pick(&[KeysWithoutIds, HeartbeatsWithoutIds]) } else { Ids };
    let roots = if naming == Ids && dice.one_in(4) { 2 } else { 1 };
    let mut daemons = vec![coordinator(0, Some(0))];
    for _ in 0..1 + dice.below(DAEMONS - 1) {
        let cluster = if engine == Trino { daemons.len() as u8 } else { dice.pick(&[0, 0, 0, 0, 1, FOREIGN]) };
        let has_source = engine == Trino || route == Scripts || dice.one_in(2);
        let source = has_source.then(|| dice.below(SOURCES));
        let daemon = if engine == Trino || dice.one_in(2) { coordinator(cluster, source) } else { executor(cluster) };
        daemons.push(Daemon { root: dice.below(roots), starts_later: dice.one_in(5), ..daemon });
    }
    Shape::new(engine, route, naming, times, &daemons)
}

/// Faults last. Each seed chooses how long, and how rare each kind of move is.
struct Storm {
    dice: Dice,
    weather: Weather,
    /// For how much longer the reaper is down.
    outage: usize,
    changes: usize,
    writes: usize,
    others: usize,
    losses: usize,
    outages: usize,
    retirements: usize,
    emptyings: usize,
}

impl Storm {
    fn new(mut dice: Dice) -> Self {
        let [changes, writes, others, losses, outages] = [(); 5].map(|()| dice.pick(&[2, 5, 15, 60]));
        let [retirements, emptyings] = [(); 2].map(|()| dice.pick(&[4, 20, 1000, 1000]));
        let weather = Weather::default();
        Self { dice, weather, outage: 0, changes, writes, others, losses, outages, retirements, emptyings }
    }

    fn change_weather(&mut self, shape: &Shape) {
        use Line::*;
        let (dice, weather) = (&mut self.dice, &mut self.weather);
        let (id, slow) = (dice.below(shape.daemons.len()), if shape.route == Route::Polled { Up } else { Slow });
        match dice.below(12) {
            0..=4 => weather.line[id] = dice.pick(&[Up, Up, Up, Silent, Silent, Silent, Nameless, NoList, slow, Idle]),
            5..=7 => weather.side[id] = dice.pick(&[0, 0, 1, 1, 2]),
            8..=9 => weather.turn[dice.below(SOURCES)] = [(); 3].map(|()| dice.below(6) as u8),
            10 => weather.line = [dice.pick(&[Up, Silent]); DAEMONS],
            _ => weather.side = [0; DAEMONS],
        }
    }

    fn work(&mut self, world: &World, count: usize, moves: &mut Vec<Move>) {
        let dice = &mut self.dice;
        if dice.one_in(4) {
            moves.push(Move::Start { coordinator: dice.below(count), hidden: dice.one_in(4) });
        }
        for query in (0..RUNS.min(world.runs.len() + 1)).chain([OTHER]) {
            let is_new = query != OTHER && world.runs.get(query).is_none_or(|run| run.first_wrote == 0);
            if is_new || dice.one_in(2 * if query == OTHER { self.others } else { self.writes }) {
                moves.push(Move::Write { query, writer: dice.below(count), event: !dice.one_in(self.losses) });
            }
        }
        if !world.files.is_empty() && dice.one_in(self.emptyings) {
            let files = dice.pick(&world.files);
            moves.push(Move::Empty { query: files.query, writer: files.writer });
        }
    }

    fn mishaps(&mut self, shape: &Shape, moves: &mut Vec<Move>) {
        let dice = &mut self.dice;
        let (id, query, ago) = (dice.below(shape.daemons.len()), dice.below(RUNS), dice.below(9) as Time);
        let claim = dice.pick(&[Claim::NotRunning(ago), Claim::DeadHost, Claim::DeadProcess, Claim::ClusterStopped]);
        let marker = Move::Write { query: MARKER, writer: id, event: false };
        let rare =
            [Move::End(query), Move::Crash(id), Move::NewReaper, Move::DropOwners, Move::HandOver(query, id), marker];
        moves.extend(rare.into_iter().filter(|_| dice.one_in(60)));
        let scan = if ago.is_multiple_of(2) { Move::Scan } else { Move::ScanAhead };
        moves.extend([Move::Boot(id), scan, Move::Say(claim)].into_iter().filter(|_| dice.one_in(8)));
        if shape.daemons.iter().any(|daemon| daemon.root > 0) && dice.one_in(20) {
            moves.push(Move::Bind([dice.one_in(2), dice.one_in(2)]));
        }
    }

    /// The moves of one unit of time.
    fn next(&mut self, shape: &Shape, world: &World) -> Vec<Move> {
        let (count, mut moves) = (shape.daemons.len(), Vec::new());
        let (id, source) = (self.dice.below(count), self.dice.below(SOURCES));
        if self.dice.one_in(self.retirements) {
            let retirees =
                [Retiree::Process(id), Retiree::Process(id), Retiree::Source(source), Retiree::SourceByForce(source)];
            moves.push(Move::Retire(self.dice.pick(&retirees)));
        } else {
            moves.push(Move::Wait);
        }
        if self.dice.one_in(self.changes) {
            (0..self.dice.below(3)).for_each(|_| self.change_weather(shape));
        }
        self.work(world, count, &mut moves);
        self.mishaps(shape, &mut moves);
        if self.outage == 0 && self.dice.one_in(4 * self.outages) {
            self.outage = self.dice.below(usize::from(shape.times.cluster_timeout) + 2);
        }
        self.outage = self.outage.saturating_sub(1);
        for _ in 0..usize::from(self.outage == 0) * (1 + usize::from(self.dice.one_in(5))) {
            use Line::*;
            let mut once = self.weather;
            if self.dice.one_in(4) {
                once.line[self.dice.below(count)] = self.dice.pick(&[Misses, Misses, Misses, Swapped, Up, Silent]);
            }
            moves.push(Move::Round(once));
        }
        moves
    }
}

/// One storm, and then the calm.
pub fn storm(seed: u64) -> (Shape, Result<(), Failure>) {
    let mut dice = Dice(mix(seed));
    let shape = random_shape(&mut dice);
    let outcome = weather_out(&shape, Storm::new(dice));
    (shape, outcome)
}

fn weather_out(shape: &Shape, mut storm: Storm) -> Result<(), Failure> {
    (0..storm.dice.below(2 * shape.daemons.len())).for_each(|_| storm.change_weather(shape));
    let (mut world, mut moves) = (World::new(shape), Vec::new());
    for _ in 0..4 * shape.times.cluster_timeout {
        for next in storm.next(shape, &world) {
            let mut after = world.clone();
            let outcome = after.play(shape, next);
            if !matches!(outcome, Err(Stop::Forbidden)) {
                moves.push(next);
                world = after;
                if let Err(why) = outcome {
                    return Err(Failure { moves, why });
                }
            }
        }
    }
    world.drains(shape, &mut None).map_err(|why| Failure { moves, why })
}
