//! The facts of a site whose roots are worked on side by side. A write that one root shows binds all, and each has its own orders.

use std::mem::swap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::domain::controls::{Aliases, Controls};
use crate::domain::facts::Facts;

struct OfRoot {
    controls: Controls,
    aliases: Arc<Aliases>,
    read_at: Timestamp,
}

pub struct SiteFacts {
    facts: Facts,
    roots: Vec<OfRoot>,
    /// The root whose own part is in `facts`.
    current: Option<usize>,
}

impl SiteFacts {
    pub fn new(facts: Facts, orders: impl Iterator<Item = (Controls, Arc<Aliases>)>) -> Self {
        let roots = orders.map(|(controls, aliases)| OfRoot { controls, aliases, read_at: facts.read_at }).collect();
        Self { facts, roots, current: None }
    }

    pub fn of_root(&mut self, index: usize) -> &mut Facts {
        if let Some(last) = self.current.replace(index) {
            self.exchange(last);
        }
        self.exchange(index);
        &mut self.facts
    }

    fn exchange(&mut self, index: usize) {
        let OfRoot { controls, aliases, read_at } = &mut self.roots[index];
        swap(&mut self.facts.controls, controls);
        swap(&mut self.facts.aliases, aliases);
        swap(&mut self.facts.read_at, read_at);
    }
}
