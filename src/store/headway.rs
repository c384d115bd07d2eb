//! A listing must get on. Tokens prove nothing, since a store may make up a new one for each page, so this goes by what
//! the pages hold.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

/// In a row. A store that passes over a long run of delete markers sends a few.
const MOST_EMPTY_PAGES: u32 = 80;

/// What the pages of one listing have shown, in constant space.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Headway {
    /// Those that were not empty.
    pages: u64,
    /// A hash of the 1st, 2nd, 4th, 8th... page. A listing that goes round in a circle meets one of these again.
    landmark: Option<u64>,
    empty_pages: u32,
}

impl Headway {
    /// Takes in a page that is not the last, or says why the listing would never end.
    pub fn after<T: Hash>(self, mut items: impl DoubleEndedIterator<Item = T>) -> Result<Self, String> {
        let Some(first) = items.next() else {
            if self.empty_pages >= MOST_EMPTY_PAGES {
                return Err(format!("the store sent more than {MOST_EMPTY_PAGES} empty pages in a row"));
            }
            return Ok(Self { empty_pages: self.empty_pages + 1, ..self });
        };
        let mut hasher = DefaultHasher::new();
        (first, items.next_back()).hash(&mut hasher);
        let (page, pages) = (Some(hasher.finish()), self.pages.saturating_add(1));
        if page == self.landmark {
            return Err("the store sent the same page again, so the listing goes round in a circle".into());
        }
        Ok(Self { pages, landmark: if pages.is_power_of_two() { page } else { self.landmark }, empty_pages: 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many pages pass.
    fn accepted(pages: impl Iterator<Item = Option<u32>>) -> usize {
        let mut headway = Headway::default();
        pages.map_while(|page| headway.after(page.into_iter()).map(|next| headway = next).ok()).count()
    }

    #[test]
    fn a_circle_is_found_within_three_times_the_pages_that_it_takes_to_close() {
        for (lead, length) in [(0, 1), (1, 3), (1000, 1), (5, 700), (4096, 4097)] {
            let pages = (0..lead).chain((lead..lead + length).cycle()).map(Some).take(100_000);
            assert!(accepted(pages) <= 3 * (lead + length) as usize, "{lead}, {length}");
        }
    }

    #[test]
    fn empty_pages_pass_between_others_and_not_for_ever() {
        assert_eq!(accepted((0..10_000).map(|n| (n % 81 == 0).then_some(n))), 10_000);
        assert_eq!(accepted((0..10_000).map(|_| None)), 80);
    }
}
