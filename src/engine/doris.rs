//! Apache Doris: `<root>/<query id>/...` on each backend's disks, and the frontends' manager API.

use serde::Deserialize;
use serde_json::Value;

use super::Cluster;
use super::frontends::{self, Frontends};
use crate::domain::BadInput;
use crate::domain::heartbeat::{Member, QueryList};
use crate::domain::id::QueryId;
use crate::domain::prefix::{Found, Layout};
use crate::web::transport::Transport;
use crate::web::{Access, Get, Web, json};

#[derive(Debug)]
pub struct DorisLayout;

impl Layout for DorisLayout {
    fn engine(&self) -> &'static str {
        "doris"
    }

    fn find(&self, below_root: &str) -> Option<Found> {
        let (name, _) = below_root.split_once('/')?;
        let (high, low) = name.split_once('-')?;
        // Stricter than `query_id`: a directory such as `2026-01` or `DB-A` is somebody else's.
        let is_half = |half: &str| {
            !half.bytes().any(|b| b.is_ascii_uppercase()) && (!half.starts_with('0') || matches!(half.len(), 1 | 16))
        };
        let query = self.query_id(name).filter(|_| is_half(high) && is_half(low))?;
        Some(Found { len: name.len() + 1, query, host: None, daemon: None })
    }

    /// Two 64-bit halves in hex, which Doris does not pad.
    fn query_id(&self, word: &str) -> Option<QueryId> {
        let half = |digits: &str| {
            let is_hex = digits.len() <= 16 && digits.bytes().all(|b| b.is_ascii_hexdigit());
            u64::from_str_radix(digits, 16).ok().filter(|_| is_hex)
        };
        let (high, low) = word.split_once(['-', ':', '_'])?;
        Some(QueryId::new(&format!("{:x}-{:x}", half(high)?, half(low)?)))
    }

    /// This layout is for local disks alone, where no file is ever deleted.
    fn fits(&self, _: &str, _: &str) -> bool {
        true
    }

    fn key_test(&self) -> Option<&str> {
        None
    }

    fn names_daemon(&self) -> bool {
        false
    }
}

pub fn connect(addresses: &[String], access: &Access) -> Result<Box<dyn Cluster>, BadInput> {
    Ok(over(Box::new(Web::new(addresses, &frontends::UI, access)?)))
}

pub fn over(web: Box<dyn Transport>) -> Box<dyn Cluster> {
    let page = |path, query| Get { query, is_refusal: Some(is_refusal), needs: Some("ADMIN_PRIV"), ..Get::new(path) };
    Box::new(Frontends {
        web,
        frontends: page("/rest/v2/manager/node/frontends", None),
        read_frontends,
        // Without the parameter a frontend answers for all, and leaves out those that fail to answer it.
        queries: page("/rest/v2/manager/query/current_queries", Some("is_all_node=false")),
        read_queries: |reply| read_queries(&reply.body),
    })
}

/// Doris sends no 401 and no challenge, but a 200 with one of these codes in it.
const REFUSALS: [i64; 2] = [401, 403];

fn is_refusal(body: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Envelope {
        code: i64,
    }
    json::parse(body).is_ok_and(|Envelope { code }| REFUSALS.contains(&code))
}

pub fn read_frontends(body: &[u8]) -> Result<Vec<Member>, String> {
    let table = ResultSet::read(body)?;
    // Newer releases say `Host` where older ones said `IP`.
    let (host, port) = (table.column(&["Host", "IP"])?, table.column(&["HttpPort"])?);
    frontends::members(table.rows.iter().map(|row| (row.get(host), row.get(port))))
}

pub fn read_queries(body: &[u8]) -> Result<QueryList, String> {
    let table = ResultSet::read(body)?;
    let id = table.column(&["QueryId"])?;
    frontends::queries(&DorisLayout, table.rows.iter().map(|row| row.get(id)))
}

#[derive(Deserialize)]
struct ResultSet {
    #[serde(rename = "columnNames", alias = "column_names")]
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
}

impl ResultSet {
    fn read(body: &[u8]) -> Result<Self, String> {
        let unusable = || "it is not Doris's JSON: give a frontend's HTTP port, usually 8030".to_owned();
        let mut envelope: Value = json::parse(body)?;
        // A failure comes inside an HTTP 200.
        match envelope.get("code").and_then(Value::as_i64).ok_or_else(unusable)? {
            0 => {}
            code if REFUSALS.contains(&code) => {
                return Err(format!(
                    "it has code {code}: set SCRATCH_REAPER_USER and SCRATCH_REAPER_PASSWORD to an admin's"
                ));
            }
            code => return Err(format!("it has code {code}: see the frontend's log")),
        }
        let data = envelope.get_mut("data").ok_or_else(unusable)?.take();
        let table: Self = serde_json::from_value(data).map_err(|_| unusable())?;
        // In a short or long row, the cell under `QueryId` might be another column's.
        if table.rows.iter().any(|row| row.len() != table.columns.len()) {
            return Err("it has a row that does not fit its columns: report this with the version of Doris".into());
        }
        Ok(table)
    }

    fn column(&self, names: &[&str]) -> Result<usize, String> {
        let position = |name: &&str| self.columns.iter().position(|column| column.eq_ignore_ascii_case(name));
        let missing = || format!("it has no column {}: report this with the version of Doris", names.join(" or "));
        names.iter().find_map(position).ok_or_else(missing)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::heartbeat::MAX_QUERIES;

    fn page(columns: &[&str], rows: Value) -> Vec<u8> {
        json!({"code": 0, "data": {"columnNames": columns, "rows": rows}}).to_string().into()
    }

    #[test]
    fn only_a_directory_named_as_doris_names_it_is_a_prefix() {
        let found = DorisLayout.find("c41d07be84a11f2-8c5e/sort-3-0-12/0").unwrap();
        assert_eq!((found.len, found.query.as_str()), (21, "c41d07be84a11f2-8c5e"));
        for foreign in [
            "a1-b2",
            "lost+found/",
            "2026-01/",
            "A1-B2/",
            "a1_b2/",
            "a1-b2-c3/",
            "a1-/",
            "+1-2/",
            "11112222333344445-1/",
        ] {
            assert_eq!(DorisLayout.find(foreign), None, "{foreign}");
        }
    }

    #[test]
    fn padded_ids_are_the_same_ids() {
        let list = read_queries(&page(&["Frontend", "QueryId"], json!([["h", "00000000000000A1-0b2"]]))).unwrap();
        assert_eq!(list.running.first().unwrap().as_str(), "a1-b2");
        assert_eq!(DorisLayout.find("00000000000000a1-b2/").unwrap().query.as_str(), "a1-b2");
    }

    #[test]
    fn old_and_new_releases_name_their_frontends() {
        for host in ["IP", "Host"] {
            let body = page(&["HostName", host, "HttpPort", "Alive"], json!([["other", "fe-1", "8030", "false"]]));
            assert_eq!(read_frontends(&body).unwrap()[0].address(), "fe-1:8030");
        }
    }

    #[test]
    fn a_page_with_any_fault_is_no_answer() {
        let too_many: Vec<_> = (0..=MAX_QUERIES).map(|n| [format!("a-{n:x}")]).collect();
        for (body, why) in [
            (b"<html>".to_vec(), "HTML"),
            (br#"{"code":0,"data":null}"#.to_vec(), "not Doris's JSON"),
            (br#"{"data":{"columnNames":["QueryId"],"rows":[]}}"#.to_vec(), "not Doris's JSON"),
            (br#"{"code":1,"data":{"columnNames":["QueryId"],"rows":[]}}"#.to_vec(), "code 1"),
            (br#"{"code":401,"data":"secret"}"#.to_vec(), "SCRATCH_REAPER_USER"),
            (page(&["Id"], json!([])), "no column QueryId"),
            (page(&["QueryId", "User"], json!([["a-b"]])), "does not fit"),
            (page(&["QueryId"], json!([["a-b"], ["secret"]])), "no query id"),
            (page(&["QueryId"], json!([[null]])), "no query id"),
            (page(&["QueryId"], json!(too_many)), "more than"),
        ] {
            let refusal = read_queries(&body).unwrap_err();
            assert!(refusal.contains(why) && !refusal.contains("secret"), "{refusal}");
        }
    }
}
