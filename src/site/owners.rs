//! Which sites have which roots. It finds those that overlap a root without comparing it with them all.

use std::collections::BTreeMap;

use super::name::SiteName;
use crate::domain::BadInput;
use crate::domain::prefix::{Root, overlap};

#[derive(Default)]
pub struct RootOwners(BTreeMap<Root, Vec<SiteName>>);

impl RootOwners {
    pub fn add<'r>(&mut self, name: &SiteName, roots: impl IntoIterator<Item = &'r Root>) {
        for root in roots {
            self.0.entry(root.clone()).or_default().push(name.clone());
        }
    }

    /// Those that hold it, are it or lie in it, each with its site.
    pub fn overlapping<'a>(&'a self, root: &'a Root) -> impl Iterator<Item = (&'a Root, &'a SiteName)> {
        let above = root.ancestors().filter_map(|ancestor| self.0.get_key_value(&ancestor));
        let inside = self.0.range(root..).take_while(|(other, _)| overlap(other, root));
        above.chain(inside).flat_map(|(other, names)| names.iter().map(move |name| (other, name)))
    }

    /// One site's lists know nothing of another's queries, so no key may be in both. The roots of `except` do not count.
    pub fn check_apart(&self, root: &Root, except: Option<&SiteName>) -> Result<(), BadInput> {
        match self.overlapping(root).find(|&(_, name)| Some(name) != except) {
            Some((other, name)) => Err(BadInput(format!(
                "{root} overlaps {other} of site {name}: give each cluster a scratch path of its own"
            ))),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_just_the_roots_that_a_comparison_with_each_would() {
        let paths = ["", "a", "a-b", "a/b", "a/b/c", "a/bc", "ab", "b/a", "é/a"];
        let on_s3 = ["one", "one-2"].into_iter().flat_map(|bucket| paths.map(|path| Root::s3(bucket, path).unwrap()));
        let roots: Vec<Root> = on_s3.chain(["/a", "/a/b", "/ab"].map(|path| Root::local(path).unwrap())).collect();
        let mut owners = RootOwners::default();
        owners.add(&SiteName::default(), &roots);
        for root in &roots {
            let mut expected = Vec::from_iter(roots.iter().filter(|other| overlap(other, root)));
            expected.sort();
            assert_eq!(Vec::from_iter(owners.overlapping(root).map(|(other, _)| other)), expected);
        }
    }
}
