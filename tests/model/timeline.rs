//! A way to fail, made short enough to read.

use std::fmt::Write;
use std::mem::discriminant;

use crate::answers::Line;
use crate::shape::Shape;
use crate::world::{Move, Stop, World};

pub struct Failure {
    pub moves: Vec<Move>,
    pub why: Stop,
}

pub fn replay(shape: &Shape, moves: &[Move]) -> Result<(), Stop> {
    let mut world = World::new(shape);
    moves.iter().try_for_each(|&next| world.play(shape, next))?;
    world.drains(shape, &mut None)
}

impl Failure {
    pub fn is_a_loss(&self) -> bool {
        matches!(self.why, Stop::Lost(_))
    }

    /// Takes these moves in the place of its own, if they fail in the same way.
    fn try_instead(&mut self, shape: &Shape, moves: Vec<Move>) -> bool {
        match replay(shape, &moves) {
            Err(why) if discriminant(&why) == discriminant(&self.why) => {
                *self = Self { moves, why };
                true
            }
            _ => false,
        }
    }

    /// Takes out every move and every fault that the failure does not need.
    fn shrink(&mut self, shape: &Shape) {
        for _ in 0..4 {
            for index in (0..self.moves.len()).rev() {
                let shorter = [&self.moves[..index], &self.moves[index + 1..]].concat();
                if !self.try_instead(shape, shorter) {
                    self.soften(shape, index);
                }
            }
        }
    }

    fn soften(&mut self, shape: &Shape, index: usize) {
        for (id, is_line) in shape.ids().flat_map(|id| [(id, true), (id, false)]) {
            let mut milder = self.moves.clone();
            match &mut milder[index] {
                Move::Round(weather) if is_line && weather.line[id] != Line::Up => weather.line[id] = Line::Up,
                Move::Round(weather) if !is_line && weather.side[id] != 0 => weather.side[id] = 0,
                _ => continue,
            }
            self.try_instead(shape, milder);
        }
    }

    pub fn timeline(mut self, shape: &Shape) -> String {
        self.shrink(shape);
        let Shape { engine, route, naming, times, .. } = shape;
        let why = match &self.why {
            Stop::Lost(why) | Stop::Stuck(why) => why,
            Stop::Forbidden => "the calm breaks an assumption",
        };
        let mut text = format!("  {why}\n  {engine:?}, {route:?}, {naming:?}, {times:?}\n");
        for (id, daemon) in shape.daemons.iter().enumerate() {
            writeln!(text, "  {id} on host {}: {daemon:?}", shape.host(id)).unwrap();
        }
        for same in self.moves.chunk_by(|a, b| matches!((a, b), (Move::Wait, Move::Wait))) {
            let line = match &same[0] {
                Move::Wait => format!("Wait {}", same.len()),
                Move::Round(w) => {
                    format!("Round {:?} sides {:?} turns {:?}", &w.line[shape.ids()], &w.side[shape.ids()], w.turn)
                }
                next => format!("{next:?}"),
            };
            writeln!(text, "    {line}").unwrap();
        }
        text
    }
}
