//! Where a listing will be after so many more keys, going by the names that it has shown.
//!
//! Names are read as numbers, in which each place has the digits that the sample suggests for it. Text that never
//! varies has one digit, so a carry passes through it. A bad guess costs a request, and nothing else.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// The places that are read from where the sample's ends differ.
const PRECISION: usize = 6;
/// QueryPlaces further left are read until the numbers are this large.
const LARGEST: u128 = 1 << 100;
/// Beyond ASCII: how many characters after the greatest one seen are expected.
const MORE_LETTERS: usize = 2048;
const MOST_GUESSES: u128 = 4096;

pub struct KeySample<'k> {
    /// In order.
    pub keys: &'k [&'k str],
    /// How many keys of the listing lie from the first of them to the last.
    pub count: u64,
}

/// Rising names under `prefix`, each about `stride` keys after the one before. The last lies beyond all names that
/// begin as the sample's do.
pub fn guesses(prefix: &str, sample: &KeySample, stride: u64) -> impl Iterator<Item = String> + use<> {
    let names: Vec<Vec<char>> =
        sample.keys.iter().map(|key| key.strip_prefix(prefix).unwrap_or_default().chars().collect()).collect();
    let (first, last) = (names.first().cloned().unwrap_or_default(), names.last().cloned().unwrap_or_default());
    let differs = first.iter().zip(&last).take_while(|(a, b)| a == b).count();
    let end = if differs < last.len() { last.len().min(differs + PRECISION) } else { 0 };

    // From right to left.
    let (mut places, mut limit, mut is_hex) = (Vec::<Vec<char>>::new(), 1_u128, false);
    for index in (0..end).rev() {
        if limit >= LARGEST {
            break;
        }
        let digits = digits(&names.iter().filter_map(|name| name.get(index).copied()).collect(), &mut is_hex);
        limit *= digits.len() as u128;
        places.push(digits);
    }
    places.reverse();
    places.drain(..places.iter().take_while(|digits| digits.len() == 1).count());
    let start = end - places.len();
    let value = |name: &[char]| {
        let rank =
            |(index, digits): (usize, &Vec<char>)| name.get(index).map_or(0, |c| digits.partition_point(|d| d < c));
        (start..).zip(&places).fold(0, |sum, place| sum * place.1.len() as u128 + rank(place) as u128)
    };
    let (from, width) = (value(&last), value(&last).saturating_sub(value(&first)));
    let step = (width.saturating_mul(stride.into()) / u128::from(sample.count.max(1))).max(1);

    let stem: String = prefix.chars().chain(last.iter().take(start).copied()).collect();
    let beyond = last[..start].split_last().and_then(|(c, rest)| Some((rest, (*c..=char::MAX).nth(1)?)));
    let beyond = beyond.map(|(rest, c)| prefix.chars().chain(rest.iter().copied()).chain([c]).collect());
    let spell = move |mut value: u128| {
        let mut name = Vec::new();
        for digits in places.iter().rev() {
            name.push(digits[(value % digits.len() as u128) as usize]);
            value /= digits.len() as u128;
        }
        stem.chars().chain(name.into_iter().rev()).collect()
    };
    let values =
        (1..=MOST_GUESSES).map_while(move |n| step.checked_mul(n)?.checked_add(from).filter(|&value| value < limit));
    values.map(spell).chain(beyond)
}

/// In order. `is_hex` says so of the place to the right: the first digits of hex numbers do not show what they are.
fn digits(seen: &BTreeSet<char>, is_hex: &mut bool) -> Vec<char> {
    let has = |range: RangeInclusive<char>| seen.range(range).next().is_some();
    let varies = seen.len() > 1;
    *is_hex = seen.iter().all(|c| matches!(c, '0'..='9' | 'a'..='f')) && (*is_hex || varies && has('a'..='f'));
    let classes = [
        (has('0'..='9') || *is_hex, '0'..='9'),
        (*is_hex, 'a'..='f'),
        (varies && !*is_hex && has('a'..='z'), 'a'..='z'),
        (varies && has('A'..='F'), 'A'..='F'),
        (varies && has('G'..='Z'), 'A'..='Z'),
    ];
    let mut all = seen.clone();
    all.extend(classes.into_iter().filter(|(is_likely, _)| *is_likely).flat_map(|(_, class)| class));
    if let Some(&greatest) = seen.last().filter(|c| varies && !c.is_ascii()) {
        all.extend((greatest..=char::MAX).take(MORE_LETTERS));
    }
    all.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guessed(keys: &[&str], count: u64, stride: u64) -> Vec<String> {
        guesses("p/", &KeySample { keys, count }, stride).take(3).collect()
    }

    #[test]
    fn a_carry_passes_through_text_that_never_varies() {
        let guesses = guessed(&["p/d0/part-500", "p/d0/part-750"], 250, 200);
        assert_eq!(guesses, ["p/d0/part-950", "p/d1/part-150", "p/d1/part-350"]);
    }

    #[test]
    fn the_last_guess_lies_beyond_the_samples_stem_but_under_the_prefix() {
        assert_eq!(guessed(&["p/x-1", "p/x-5"], 4, 4), ["p/x-9", "p/x."]);
        assert_eq!(guessed(&["p/1", "p/5"], 4, 4), ["p/9"]);
    }

    #[test]
    fn a_sample_that_shows_nothing_gives_no_guess() {
        for keys in [&[][..], &["p/"], &["p/a"], &["p/a", "p/a"]] {
            assert_eq!(guessed(keys, 0, 1), [""; 0]);
        }
    }

    proptest::proptest! {
        #[test]
        fn any_names_give_rising_guesses_under_the_prefix(
            names in proptest::collection::btree_set("[0-9a-cZ/é\u{d7ff}\u{10ffff}]{0,60}", 0..6),
            count: u64,
            stride: u64,
        ) {
            let keys = Vec::from_iter(names.iter().map(|name| format!("p/{name}")));
            let guesses = guessed(&Vec::from_iter(keys.iter().map(String::as_str)), count, stride);
            proptest::prop_assert!(guesses.is_sorted() && guesses.iter().all(|guess| guess.starts_with("p/")));
        }
    }
}
