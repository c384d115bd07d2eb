//! StarRocks: `<root>/<query uuid>/...` in object storage, and the frontends' `show_proc` pages.

use serde_json::{Map, Value};

use super::Cluster;
use super::frontends::{self, Frontends};
use crate::domain::BadInput;
use crate::domain::heartbeat::{Member, QueryList};
use crate::domain::id::QueryId;
use crate::domain::prefix::{Found, Layout};
use crate::web::transport::Transport;
use crate::web::{Access, Get, Web, json};

/// In characters, with the hyphens.
const UUID: usize = 36;
const HIGH_HALF: usize = 18;

#[derive(Debug)]
pub struct StarRocksLayout;

impl Layout for StarRocksLayout {
    fn engine(&self) -> &'static str {
        "starrocks"
    }

    fn find(&self, below_root: &str) -> Option<Found> {
        let (name, _) = below_root.split_once('/')?;
        let query = self.query_id(name).filter(|id| id.as_str() == name)?;
        Some(Found { len: name.len() + 1, query, host: None, daemon: None })
    }

    fn canary_shape(&self) -> &'static str {
        "canary00-????-????-????-????????????/canary00-0000-0000-0000-000000000000-scratch-reaper-canary"
    }

    /// A UUID, with or without its hyphens.
    fn query_id(&self, word: &str) -> Option<QueryId> {
        let groups: Vec<_> = word.split(['-', ':', '_']).collect();
        let lengths: Vec<_> = groups.iter().map(|group| group.len()).collect();
        let hex = groups.concat().to_ascii_lowercase();
        if !matches!(lengths[..], [8, 4, 4, 4, 12] | [32]) || !hex.bytes().all(|b| b.is_ascii_hexdigit()) {
            return None;
        }
        Some(QueryId::new(&[&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")))
    }

    /// Spill files are `<fragment uuid>-<operator>-<node>-<seq>`, and a fragment's id starts with its query's first 64
    /// bits. A shared-data cluster keeps its tables under a UUID too, on a volume that may also take the spill.
    fn fits(&self, prefix: &str, rest: &str) -> bool {
        let is_spill = |(fragment, name): (&str, &str)| {
            self.query_id(fragment).is_some_and(|id| id.as_str() == fragment)
                && fragment.get(..HIGH_HALF) == prefix.get(..HIGH_HALF)
                && name.strip_prefix('-').is_some_and(|name| !name.is_empty() && !name.contains('/'))
        };
        rest.is_empty() || rest.split_at_checked(UUID).is_some_and(is_spill)
    }

    fn key_test(&self) -> Option<&str> {
        Some("starrocks")
    }

    fn names_daemon(&self) -> bool {
        false
    }
}

pub fn connect(addresses: &[String], access: &Access) -> Result<Box<dyn Cluster>, BadInput> {
    Ok(over(Box::new(Web::new(addresses, &frontends::UI, access)?)))
}

pub fn over(web: Box<dyn Transport>) -> Box<dyn Cluster> {
    let needs = Some("the roles db_admin and user_admin, both active by default, or root");
    let page = |query| Get { query: Some(query), needs, ..Get::new("/api/show_proc") };
    Box::new(Frontends {
        web,
        frontends: page("path=%2Ffrontends"),
        read_frontends,
        // Not `/global_current_queries`, which leaves out frontends that fail to answer.
        queries: page("path=%2Fcurrent_queries"),
        read_queries: |reply| read_queries(&reply.body, reply.content_type.as_deref().unwrap_or_default()),
    })
}

pub fn read_frontends(body: &[u8]) -> Result<Vec<Member>, String> {
    frontends::members(rows(body)?.iter().map(|row| (row.get("IP").or_else(|| row.get("Host")), row.get("HttpPort"))))
}

pub fn read_queries(body: &[u8], content_type: &str) -> Result<QueryList, String> {
    let rows = rows(body)?;
    // A frontend that fails to make the list answers 200 and `[]` too. Only a real list is labelled as JSON.
    if rows.is_empty() && !content_type.to_ascii_lowercase().starts_with("application/json") {
        return Err("it is the `[]` of a failure, which is not labelled as JSON: see the frontend's log".into());
    }
    frontends::queries(&StarRocksLayout, rows.iter().map(|row| row.get("QueryId")))
}

fn rows(body: &[u8]) -> Result<Vec<Map<String, Value>>, String> {
    json::parse(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "0b9f2c41-d07b-11ee-a3c9-5e0d7712b6f4";

    #[test]
    fn only_a_uuid_directly_below_the_root_is_a_prefix() {
        assert_eq!(StarRocksLayout.find(&format!("{ID}/fragment-0")).unwrap().len, 37);
        for foreign in
            [ID.into(), format!("load_spill/{ID}/0"), format!("{ID}.bak/0"), format!("{}/0", ID.replace('-', ""))]
        {
            assert_eq!(StarRocksLayout.find(&foreign), None, "{foreign}");
        }
    }

    #[test]
    fn a_prefix_holds_its_marker_and_the_files_of_its_own_fragments() {
        let (prefix, fragment) = (format!("{ID}/"), ID.replace("b6f4", "b6f5"));
        assert!(StarRocksLayout.fits(&prefix, ""));
        assert!(StarRocksLayout.fits(&prefix, &format!("{fragment}-hash-join-build-4-0")));
        for other in [
            "db10328/11906/11905/data/0000000000000bb8.dat".into(),
            "db10328/".into(),
            "é".repeat(40),
            fragment.clone(),
            format!("{fragment}-"),
            format!("{fragment}.dat"),
            format!("{fragment}-sort-4-0/0"),
            format!("{}-sort-4-0", fragment.replace("b6f5", "B6F5")),
            format!("{}-0-00001.parquet", fragment.replace("11ee", "11ef")),
        ] {
            assert!(!StarRocksLayout.fits(&prefix, &other), "{other}");
        }
    }

    #[test]
    fn an_id_is_read_in_any_usual_spelling() {
        for word in [ID.to_uppercase(), ID.replace('-', "_"), ID.replace('-', "")] {
            assert_eq!(StarRocksLayout.query_id(&word).unwrap().as_str(), ID);
        }
        for word in ["", &ID[1..], &ID.replace('b', "x"), &"é".repeat(16)] {
            assert_eq!(StarRocksLayout.query_id(word), None, "{word}");
        }
    }

    #[test]
    fn the_empty_array_of_a_failure_is_no_answer() {
        assert!(read_queries(b"[]", "application/json; charset=utf-8").unwrap().running.is_empty());
        assert!(read_queries(b"[]", "text/html").unwrap_err().contains("failure"));
        assert!(read_frontends(b"[]").unwrap_err().contains("no frontend"));
    }

    #[test]
    fn a_row_without_an_id_is_no_answer() {
        for body in [r#"[{"Id": "1"}]"#, r#"[{"QueryId": "1"}]"#, r#"{"status": "FAILED"}"#, "[{"] {
            assert!(read_queries(body.as_bytes(), "application/json").is_err(), "{body}");
        }
    }

    #[test]
    fn two_frontends_at_one_address_are_no_answer() {
        let body = br#"[{"IP": "10.0.0.1", "HttpPort": "8030"}, {"IP": "10.0.0.1", "HttpPort": 8030}]"#;
        assert!(read_frontends(body).unwrap_err().contains("two frontends"));
    }

    #[test]
    fn a_frontend_without_a_plain_host_and_port_is_no_answer() {
        for (host, port) in [("", "8030"), ("a/b", "8030"), ("u@h", "8030"), ("h", "0"), ("h", "NULL")] {
            let body = format!(r#"[{{"IP": "{host}", "HttpPort": "{port}"}}]"#);
            assert!(read_frontends(body.as_bytes()).is_err(), "{body}");
        }
    }
}
