//! Cuts a long listing into ranges of keys that can be listed side by side.
//!
//! Guesses only find the cuts. Each cut is a key that the store has shown, and each part follows the store's own
//! pages until they pass its end. So no key is missed as long as the store lists in order, and that is checked on
//! every page.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::guess::{KeySample, guesses};
use crate::parallel::{self, AT_ONCE};
use crate::store::{Cursor, Depth, Entry, Page, Store, StoreError};

/// A part's last page goes beyond its end, so parts of fewer pages would waste too much. They get longer as the
/// listing does.
const FEWEST_PAGES: u64 = 3;
const MOST_PAGES: u64 = 24;
/// Cutting wastes pages, so it waits until half of the requests are idle, and at least so many.
const FEWEST_IDLE: usize = 4;

const MOST_CUTS: usize = 256;

/// What is left of a listing, or of one range of its keys.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    pub from: Option<Cursor>,
    /// The greatest key that is behind it.
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<String>,
    /// Its last key.
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<String>,
    #[serde(skip)]
    past: Past,
}

/// What earlier pages say about where to cut.
#[derive(Debug, Clone, Default)]
struct Past {
    first_key: Option<String>,
    /// Since that key.
    keys: u64,
    pages: u64,
    /// The page after which to try again.
    next_try: u64,
    /// The names at hand said little, as they do in one of many directories, so the next guess goes by all so far.
    looks_back: bool,
}

/// It is not stored, and changes nothing that is listed.
impl PartialEq for Past {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Part {
    pub fn at(from: Cursor) -> Self {
        Self { from: Some(from), ..Self::default() }
    }

    /// Whether it may still show a key in this directory, if the store lists in order.
    pub fn may_reach(&self, directory: &str) -> bool {
        let has_passed = self.after.as_deref().is_some_and(|after| after > directory && !after.starts_with(directory));
        !has_passed && self.until.as_deref().is_none_or(|until| until >= directory)
    }

    pub fn ends_at(&self, key: &str) -> bool {
        self.until.as_deref() == Some(key)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    #[default]
    Unneeded,
    /// A listing has been cut.
    ReliedOn,
    /// The store has listed out of order, so nothing is cut.
    Broken,
}

/// Where a listing was cut, so that the next one of those keys can begin in parts.
#[derive(Debug, Clone, Default)]
pub struct Cuts(BTreeMap<String, Cursor>);

impl Cuts {
    /// Together they are the whole prefix.
    pub fn parts(&self, prefix: &str) -> Vec<Part> {
        let (mut parts, mut last) = (Vec::new(), Part::default());
        for (key, cursor) in self.0.iter().filter(|(key, _)| key.starts_with(prefix)) {
            let next = Part { after: Some(key.clone()), ..Part::at(cursor.clone()) };
            parts.push(Part { until: Some(key.clone()), ..std::mem::replace(&mut last, next) });
        }
        parts.push(last);
        parts
    }
}

pub enum PartRead {
    Page {
        entries: Vec<Entry>,
        rest: Vec<Part>,
    },
    /// What was cut may have missed keys, and must be listed again from its start.
    OutOfOrder,
}

/// Shared by the listings that run together.
pub struct Splitter<'a> {
    store: &'a dyn Store,
    order: Cell<Order>,
    idle: Cell<usize>,
    is_cutting: Cell<bool>,
    pages: Cell<u64>,
    probes: Cell<u64>,
    cuts: RefCell<Cuts>,
}

impl<'a> Splitter<'a> {
    pub fn new(store: &'a dyn Store, order: Order, cuts: Cuts) -> Self {
        let (idle, is_cutting, pages, probes) = Default::default();
        Self { store, order: order.into(), idle, is_cutting, pages, probes, cuts: cuts.into() }
    }

    /// Those that it was given, and its own.
    pub fn into_cuts(self) -> Cuts {
        if self.order() == Order::Broken { Cuts::default() } else { self.cuts.into_inner() }
    }

    pub fn order(&self) -> Order {
        self.order.get()
    }

    /// The requests that have looked for a place to cut.
    pub fn probes(&self) -> u64 {
        self.probes.get()
    }

    /// Of the `width` requests that could be under way, so many are not.
    pub fn offer(&self, idle: usize, width: usize) {
        self.idle.set(if 2 * idle >= width { idle } else { 0 });
    }

    pub async fn read(&self, prefix: &str, part: Part) -> Result<PartRead, StoreError> {
        let Part { from, after, until, mut past } = part;
        let Page { mut entries, next, .. } = self.store.list(prefix, Depth::All, from.as_ref()).await?;
        self.pages.set(self.pages.get() + 1);
        let is_in_order = self.store.lists_in_order() && entries.iter().all(|entry| Some(&entry.key) >= after.as_ref());
        if !is_in_order && self.order.replace(Order::Broken) == Order::ReliedOn {
            return Ok(PartRead::OutOfOrder);
        }
        let is_beyond = |entry: &Entry| until.as_ref().is_some_and(|until| entry.key > *until);
        let next = next.filter(|_| !entries.iter().any(is_beyond));
        // Some stores begin at the key, and not after it.
        let start = from.filter(|from| from.is_key).map(|from| from.token);
        entries.retain(|entry| !is_beyond(entry) && Some(&entry.key) != start.as_ref());
        let Some(next) = next else { return Ok(PartRead::Page { entries, rest: Vec::new() }) };

        let mut keys: Vec<&str> = entries.iter().map(|entry| entry.key.as_str()).collect();
        keys.sort_unstable();
        // A directory's marker is no sample of its files' names.
        past.first_key = past.first_key.or_else(|| keys.iter().find(|key| !key.ends_with('/')).map(|&key| key.into()));
        (past.keys, past.pages) = (past.keys + keys.len() as u64, past.pages + 1);
        let after = keys.last().map(|&key| key.into()).or(after);
        let part = Part { from: Some(next), after, until, past };
        let rest = self.cut(prefix, part, &keys).await;
        Ok(PartRead::Page { entries, rest })
    }

    /// `keys` are those of the part's last page, in order.
    async fn cut(&self, prefix: &str, mut part: Part, keys: &[&str]) -> Vec<Part> {
        let is_long = part.past.pages >= part.past.next_try.max(2);
        let may_cut = self.order() != Order::Broken && self.idle.get() >= FEWEST_IDLE && !self.is_cutting.get();
        let Some(cursor) = part.from.clone().filter(|_| is_long && may_cut) else { return vec![part] };
        // A quarter of a page short, since one key too many costs a part a whole page.
        let stride = keys.len() as u64 * (4 * (self.pages.get() / 32).clamp(FEWEST_PAGES, MOST_PAGES) - 1) / 4;
        let recent = &keys[keys.len().saturating_sub((keys.len() / 4).max(8))..];
        let (sample, count) = match part.past.first_key.as_deref().filter(|_| part.past.looks_back) {
            Some(first) => ([&[first], recent].concat(), part.past.keys),
            None => (recent.to_vec(), recent.len() as u64),
        };
        self.is_cutting.set(true);
        let (cuts, is_apt) =
            self.find_cuts(prefix, &part, &cursor, guesses(prefix, &KeySample { keys: &sample, count }, stride)).await;
        self.is_cutting.set(false);

        part.past.looks_back ^= !is_apt;
        if cuts.is_empty() || self.order() == Order::Broken {
            part.past.next_try = part.past.pages + part.past.pages.div_ceil(2);
            return vec![part];
        }
        self.order.set(Order::ReliedOn);
        self.idle.set(self.idle.get().saturating_sub(cuts.len()));
        let (mut parts, Cuts(known)) = (Vec::new(), &mut *self.cuts.borrow_mut());
        for cut in cuts {
            if known.len() < MOST_CUTS {
                known.insert(cut.clone(), cursor.after(&cut));
            }
            let past = Past { keys: part.past.keys + stride, ..part.past.clone() };
            let next =
                Part { from: Some(cursor.after(&cut)), after: Some(cut.clone()), until: part.until.replace(cut), past };
            parts.push(std::mem::replace(&mut part, next));
        }
        parts.push(part);
        parts
    }

    /// Rising keys inside the part. It asks for one, and then for more each time, so that a short listing costs little.
    /// It also says whether the guesses were apt: if most find the same keys, the rest are not asked for.
    async fn find_cuts(
        &self,
        prefix: &str,
        part: &Part,
        cursor: &Cursor,
        guesses: impl Iterator<Item = String>,
    ) -> (Vec<String>, bool) {
        let is_inside = |key: &String| part.until.as_ref().is_none_or(|until| key < until);
        let (mut guesses, mut cuts, wanted) = (guesses.take_while(is_inside), Vec::<String>::new(), self.idle.get());
        while cuts.len() < wanted {
            let (known, behind) = (cuts.len(), cuts.last().or(part.after.as_ref()));
            let wave = guesses.by_ref().filter(|guess| Some(guess) > behind).take((3 * known + 1).min(wanted - known));
            let ask = async |guess: String| {
                self.store.first_key(prefix, &cursor.after(&guess)).await.filter(|key| *key >= guess)
            };
            let found = parallel::all(AT_ONCE, wave.map(ask)).await;
            let asked = found.len();
            self.probes.set(self.probes.get() + asked as u64);
            for key in found {
                // The end of the keys, or a store that cannot begin where it is told to.
                let Some(key) = key.filter(is_inside) else {
                    let is_apt = cuts.len() > 1;
                    return (cuts, is_apt);
                };
                if Some(&key) > cuts.last() {
                    cuts.push(key);
                }
            }
            if 2 * (cuts.len() - known) <= asked {
                let is_apt = asked == 0 && cuts.len() > 1;
                return (cuts, is_apt);
            }
        }
        (cuts, true)
    }
}
