//! The daemons that one round's pages list, each read once and known by a number from then on.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::pages::{Backend, Entry};

pub(super) type Number = u32;

#[derive(Default)]
pub(super) struct Catalog {
    /// By their id as it is written.
    entries: HashMap<String, Vec<(Entry<'static>, Number)>>,
    numbers: BTreeMap<Arc<Backend>, Number>,
    backends: Vec<Arc<Backend>>,
}

impl Catalog {
    pub fn read(&mut self, entries: &[Entry]) -> Result<Vec<Number>, String> {
        entries.iter().enumerate().map(|(index, entry)| self.number_of(entry, index)).collect()
    }

    fn number_of(&mut self, entry: &Entry, index: usize) -> Result<Number, String> {
        let mut alike = self.entries.get(&*entry.backend_id).into_iter().flatten();
        if let Some((_, number)) = alike.find(|(known, _)| known == entry) {
            return Ok(*number);
        }
        let number = *self.numbers.entry(Arc::new(entry.read(index)?)).or_insert_with_key(|backend| {
            self.backends.push(backend.clone());
            self.backends.len() as Number - 1
        });
        self.entries.entry(entry.backend_id.clone().into()).or_default().push((entry.to_static(), number));
        Ok(number)
    }

    pub fn get(&self, number: Number) -> &Arc<Backend> {
        &self.backends[number as usize]
    }

    /// Each number's place in the daemons' own order, which is the same whichever page came first.
    pub fn ranks(&self) -> Vec<usize> {
        let mut ranks = vec![0; self.backends.len()];
        self.numbers.values().enumerate().for_each(|(rank, &number)| ranks[number as usize] = rank);
        ranks
    }
}
