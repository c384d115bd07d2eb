//! Whose keys a keytab holds. It is read here so that a bad one is refused at the start, before any library is loaded.

use std::collections::BTreeSet;

use secrecy::SecretSlice;

pub struct Keytab {
    /// As `name@REALM`.
    pub principal: String,
    pub bytes: SecretSlice<u8>,
}

impl Keytab {
    pub fn read(bytes: Vec<u8>, wanted: Option<&str>) -> Result<Self, &'static str> {
        let mut principals = principals(&bytes).ok_or("the keytab is damaged, or is none: export it again")?;
        let is_called =
            |full: &str, name: &str| full == name || full.rsplit_once('@').is_some_and(|(own, _)| own == name);
        principals.retain(|full| wanted.is_none_or(|name| is_called(full, name.trim())));
        match (principals.pop_first(), principals.is_empty()) {
            (Some(principal), true) => Ok(Self { principal, bytes: bytes.into() }),
            (Some(_), false) => {
                Err("the keytab has several principals: choose with --principal, or `principal` in the secret")
            }
            (None, _) if wanted.is_some() => Err("the keytab has no key of that principal: `klist -k` shows its own"),
            (None, _) => Err("the keytab is empty: export it again"),
        }
    }
}

fn principals(bytes: &[u8]) -> Option<BTreeSet<String>> {
    let (mut file, mut principals) = (bytes.strip_prefix(&[5, 2])?, BTreeSet::new());
    while !file.is_empty() {
        let size = i32::from_be_bytes(take(&mut file)?);
        let mut record = file.split_off(..usize::try_from(size.unsigned_abs()).ok()?)?;
        match size {
            0 => break,
            // The hole that a removed key leaves.
            ..0 => continue,
            _ => {}
        }
        let count = u16::from_be_bytes(take(&mut record)?);
        let mut part = || {
            let length = u16::from_be_bytes(take(&mut record)?);
            let part = String::from_utf8_lossy(record.split_off(..usize::from(length))?);
            Some(part.replace('\\', r"\\").replace('/', r"\/").replace('@', r"\@"))
        };
        let (realm, names) = (part()?, (0..count).map(|_| part()).collect::<Option<Vec<_>>>()?);
        principals.insert(format!("{}@{realm}", names.join("/")));
    }
    Some(principals)
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A hole, and then a key for each letter, in realm R.
    fn keytab(names: &str) -> Vec<u8> {
        let record = |name| [&[0, 0, 0, 37, 0, 1, 0, 1, b'R', 0, 1, name][..], &[0; 29]].concat();
        [5, 2, 0xff, 0xff, 0xff, 0xfe, 0, 0].into_iter().chain(names.bytes().flat_map(record)).collect()
    }

    #[test]
    fn the_only_principal_or_the_chosen_one_is_used() {
        for (names, wanted) in [("aa", None), ("aab", Some("a")), ("ba", Some("a@R"))] {
            assert_eq!(Keytab::read(keytab(names), wanted).unwrap().principal, "a@R");
        }
    }

    #[test]
    fn each_unusable_keytab_has_its_own_message() {
        let two = keytab("ab");
        for (file, name, cause) in [
            (&two[..], None, "several principals"),
            (&two[..], Some("a@OTHER"), "no key of that principal"),
            (&two[..30], None, "damaged"),
            (&two[..2], None, "empty"),
        ] {
            assert!(Keytab::read(file.into(), name).err().unwrap().contains(cause), "{cause}");
        }
    }

    proptest! {
        #[test]
        fn noise_is_no_keytab(noise in prop::collection::vec(prop_oneof![Just(0), 0..4_u8, any::<u8>()], 0..40)) {
            prop_assert!(Keytab::read([&[5, 2], &noise[..]].concat(), Some("nobody")).is_err());
        }
    }
}
