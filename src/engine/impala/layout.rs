//! `[<host>/]<backend id>_<query id>/`: releases up to 4.5 write no host.

use crate::domain::id::QueryId;
use crate::domain::prefix::{Found, Layout};

const HALF: usize = 16;
const ID: usize = 2 * HALF + 1;
const DIRECTORY: usize = 2 * ID + 1;

#[derive(Debug, Clone, Copy, Default)]
pub struct ImpalaLayout;

impl Layout for ImpalaLayout {
    fn engine(&self) -> &'static str {
        "impala"
    }

    fn find(&self, below_root: &str) -> Option<Found> {
        let (first, rest) = below_root.split_once('/')?;
        let (host, name) = if is_query_directory(first) {
            (None, first)
        } else {
            (Some(host(first)?), rest.split_once('/').filter(|(name, _)| is_query_directory(name))?.0)
        };
        Some(Found {
            len: host.map_or(0, |host| host.len() + 1) + DIRECTORY + 1,
            query: QueryId::new(&name.get(ID + 1..)?.replace('_', ":")),
            host: host.map(str::to_owned),
            daemon: Some(name.get(..ID)?.replace('_', ":")),
        })
    }

    fn host_directory<'k>(&self, below_root: &'k str) -> Option<&'k str> {
        below_root.strip_suffix('/').filter(|name| !name.contains('/') && !is_query_directory(name)).and_then(host)
    }

    fn query_id(&self, word: &str) -> Option<QueryId> {
        id(word).map(|id| QueryId::new(&id))
    }

    fn daemon_id(&self, word: &str) -> Option<String> {
        id(word)
    }

    /// A directory that is named for a backend and a query can be nothing else.
    fn fits(&self, _: &str, _: &str) -> bool {
        true
    }

    fn key_test(&self) -> Option<&str> {
        None
    }

    fn names_daemon(&self) -> bool {
        true
    }
}

/// A whole id, spelled as the web UI spells it.
pub(super) fn id(word: &str) -> Option<String> {
    let (high, low) = word.split_once([':', '_'])?;
    let is_half = |half: &str| half.len() == HALF && half.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_half(high) && is_half(low)).then(|| [high, ":", low].concat().to_ascii_lowercase())
}

/// `impala-scratch` is the root of another cluster, whose scratch directory is our root.
fn host(name: &str) -> Option<&str> {
    (!matches!(name, "" | "." | ".." | "impala-scratch")).then_some(name)
}

fn is_query_directory(name: &str) -> bool {
    let fits = |(at, byte): (usize, u8)| match at % (HALF + 1) {
        HALF => byte == b'_',
        _ => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
    };
    name.len() == DIRECTORY && name.bytes().enumerate().all(fits)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &str = "00000000000000aa_00000000000000bb_00000000000000cc_00000000000000dd";
    const QUERY: &str = "00000000000000cc:00000000000000dd";

    #[test]
    fn keys_with_and_without_a_host_name_their_query_and_daemon() {
        for (start, host) in [("", None), ("host-1.example/", Some("host-1.example"))] {
            let found = ImpalaLayout.find(&format!("{start}{NAME}/impala-scratch-1/x")).unwrap();
            assert_eq!((found.len, found.host.as_deref()), (start.len() + NAME.len() + 1, host));
            assert_eq!(found.query.as_str(), QUERY);
            assert_eq!(found.daemon.unwrap(), "00000000000000aa:00000000000000bb");
        }
    }

    #[test]
    fn a_key_that_impala_would_not_write_is_foreign() {
        for key in [
            NAME.into(),
            format!("h/{NAME}"),
            format!("/{NAME}/f"),
            format!("h//{NAME}/f"),
            format!("backup/h/{NAME}/f"),
            format!("impala-scratch/{NAME}/f"),
            format!("h/{NAME}.bak/f"),
            format!("h/{}/f", &NAME[1..]),
            format!("h/{}/f", NAME.to_uppercase()),
            format!("h/{}/f", NAME.replace('_', ":")),
            format!("h/{}/f", NAME.replace("aa", "é")),
        ] {
            assert_eq!(ImpalaLayout.find(&key), None, "{key}");
        }
    }

    #[test]
    fn only_a_hosts_own_marker_is_a_host_directory() {
        assert_eq!(ImpalaLayout.host_directory("h/"), Some("h"));
        for key in ["h", "/", "h/x/", "impala-scratch/", &format!("{NAME}/")] {
            assert_eq!(ImpalaLayout.host_directory(key), None, "{key}");
        }
    }

    #[test]
    fn an_id_is_read_in_any_spelling_but_only_whole() {
        assert_eq!(id("00000000000000CC_00000000000000dd").unwrap(), QUERY);
        for word in [&QUERY[1..], &QUERY[..32], &QUERY.replace(':', ""), &QUERY.replace('c', "g"), NAME, ""] {
            assert_eq!(id(word), None, "{word}");
        }
    }
}
