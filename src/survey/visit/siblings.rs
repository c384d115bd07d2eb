//! Lists many small directories in few requests, by the key prefixes that their names share.
//!
//! Only the keys in a group's own directories are counted, so a key prefix that covers more costs requests and never
//! counts a key twice.

/// What becomes of a name in a directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Treatment {
    /// All that is below it is listed.
    Whole,
    /// The same, if that takes one page.
    Trial,
    /// Its own names are read.
    Enter,
    /// A sample has had all that is below it.
    Listed,
    Skip,
}

/// The names that a directory's pages have shown.
#[derive(Debug, Default)]
pub struct Siblings(Vec<(String, Treatment)>);

impl Siblings {
    pub fn add(&mut self, name: &str, treatment: Treatment) {
        self.0.push((name.into(), treatment));
    }

    pub fn held(&self) -> usize {
        self.0.len()
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= 10_000
    }

    /// The groups to list, after which it begins anew. If more pages follow, the `edge` is the last name so far: it
    /// stands for the names on those pages, and afterwards for the names that went before.
    pub fn take_groups(&mut self, edge: Option<&str>) -> Vec<(Treatment, Vec<String>)> {
        let edge = edge.map(|name| (name.to_owned(), Treatment::Skip));
        self.0.extend(edge.clone());
        let mut groups = Vec::new();
        for treatment in [Treatment::Whole, Treatment::Trial] {
            groups.extend(self.groups(treatment).into_iter().map(|names| (treatment, names)));
        }
        self.0 = Vec::from_iter(edge);
        groups
    }

    /// The names with this treatment, in sorted groups whose key prefix no other name has.
    fn groups(&mut self, wanted: Treatment) -> Vec<Vec<String>> {
        self.0.sort_unstable();
        self.0.dedup();
        let with = |is_wanted| self.0.iter().filter(move |(_, treatment)| (*treatment == wanted) == is_wanted);
        let others: Vec<&str> = with(false).map(|(name, _)| name.as_str()).collect();
        let (mut pending, mut groups) =
            (vec![with(true).map(|(name, _)| name.clone()).collect::<Vec<_>>()], Vec::new());
        while let Some(names) = pending.pop().filter(|names| !names.is_empty()) {
            let start = key_prefix(&names);
            let nearest = others.get(others.partition_point(|other| *other < start));
            if names.len() > 1 && nearest.is_some_and(|other| other.starts_with(start)) {
                pending.extend(split(&names));
            } else {
                groups.push(names);
            }
        }
        groups
    }
}

/// What all of these sorted names start with.
pub fn key_prefix(names: &[String]) -> &str {
    let (Some(first), Some(last)) = (names.first(), names.last()) else { return "" };
    let differs = first.char_indices().zip(last.chars()).find(|((_, ours), theirs)| ours != theirs);
    &first[..differs.map_or(first.len(), |((at, _), _)| at)]
}

/// These sorted names, by the first character in which they differ.
pub fn split(names: &[String]) -> Vec<Vec<String>> {
    let shared = key_prefix(names).len();
    let next = |name: &String| name.get(shared..).and_then(|rest| rest.chars().next());
    names.chunk_by(|a, b| next(a) == next(b)).map(<[String]>::to_vec).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_group_begins_like_a_name_outside_it() {
        let mut siblings = Siblings::default();
        ["d1/", "é1/", "da0/", "d2/", "da1/", "è1/", "ab/", "ac/"]
            .iter()
            .for_each(|name| siblings.add(name, Treatment::Whole));
        siblings.add("data/", Treatment::Enter);
        let groups = siblings.groups(Treatment::Whole);
        let mut key_prefixes: Vec<&str> = groups.iter().map(|names| key_prefix(names)).collect();
        key_prefixes.sort_unstable();
        assert_eq!(key_prefixes, ["a", "d1/", "d2/", "da0/", "da1/", "è1/", "é1/"]);
        assert_eq!(siblings.groups(Treatment::Trial).len(), 0);
    }
}
