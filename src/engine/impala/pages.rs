//! The pages, as pure functions of their bytes. A list is read whole or not at all, and no error quotes a page.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::layout::id;
use crate::domain::heartbeat::{MAX_MEMBERS, MAX_QUERIES, QueryList};
use crate::domain::id::QueryId;
use crate::web::knox::as_written;
use crate::web::{Endpoint, json};

/// The pages that a coordinator must show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum PageKind {
    Backends,
    Queries,
}

impl PageKind {
    pub fn path(self) -> &'static str {
        match self {
            Self::Backends => "/backends",
            Self::Queries => "/queries",
        }
    }
}

/// The host and port of a daemon's own web UI, by which its pages and the views name it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub host: String,
    pub port: u16,
}

impl Identity {
    pub(super) fn of(endpoint: &Endpoint) -> Self {
        Self { host: endpoint.name().into(), port: endpoint.port() }
    }
}

/// One entry of `/backends`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Backend {
    pub id: String,
    pub host: String,
    pub port: u16,
    pub coordinator: bool,
    /// `None` if its web UI is switched off.
    pub web: Option<Endpoint>,
}

#[derive(Deserialize)]
struct Common {
    hostname: Option<String>,
    port: Option<serde_json::Value>,
}

/// Who wrote a page, and what it says. Each can be unreadable by itself.
pub(super) type Signed<T> = (Result<Identity, String>, Result<T, String>);

/// Who wrote a page.
pub fn identity(page: &[u8]) -> Result<Identity, String> {
    #[derive(Deserialize)]
    struct Page {
        #[serde(rename = "__common__")]
        common: Option<Common>,
    }
    signer(object::<Page>(page, json::parse)?.common)
}

fn signer(common: Option<Common>) -> Result<Identity, String> {
    let named = common.and_then(|common| Endpoint::at("http", &common.hostname?, json::port(&common.port?)?));
    named.as_ref().map(Identity::of).ok_or_else(|| {
        "it does not say which daemon wrote it: check that this is an impalad of Impala 4.0 or later, and that no proxy \
         drops the X-Forwarded-Context header"
            .into()
    })
}

/// An entry of `/backends` as it is written.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(super) struct BackendEntry<'p> {
    #[serde(borrow)]
    pub backend_id: Cow<'p, str>,
    #[serde(borrow)]
    address: Cow<'p, str>,
    is_coordinator: bool,
    #[serde(borrow)]
    webserver_url: Option<BorrowedUrl<'p>>,
}

/// Serde does not borrow through an `Option`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct BorrowedUrl<'p>(#[serde(borrow)] Cow<'p, str>);

impl BackendEntry<'_> {
    pub fn to_static(&self) -> BackendEntry<'static> {
        let owned = |text: &str| Cow::Owned(text.into());
        BackendEntry {
            backend_id: owned(&self.backend_id),
            address: owned(&self.address),
            is_coordinator: self.is_coordinator,
            webserver_url: self.webserver_url.as_ref().map(|url| BorrowedUrl(owned(&url.0))),
        }
    }

    /// The error names it by its place in the list, counted from 0.
    pub fn read(&self, index: usize) -> Result<Backend, String> {
        let unreadable = |field| format!("daemon {} has an unreadable `{field}`", index + 1);
        let (host, port) = host_and_port(&self.address).ok_or_else(|| unreadable("address"))?;
        let id = id(&self.backend_id).ok_or_else(|| unreadable("backend_id"))?;
        let web =
            web(self.webserver_url.as_ref().map_or("", |url| &url.0)).ok_or_else(|| unreadable("webserver_url"))?;
        Ok(Backend { id, host: host.into(), port, coordinator: self.is_coordinator, web })
    }
}

/// Every daemon in `/backends`. One that is quiescing or blacklisted is alive.
pub fn backends(page: &[u8]) -> Result<Vec<Backend>, String> {
    signed_backends(page).1?.iter().enumerate().map(|(index, entry)| entry.read(index)).collect()
}

/// Where every daemon is a coordinator, these pages are most of a poll's work, so each is read in one pass.
pub(super) fn signed_backends(page: &[u8]) -> Signed<Vec<BackendEntry<'_>>> {
    #[derive(Deserialize)]
    struct Page<'p> {
        #[serde(rename = "__common__")]
        common: Option<Common>,
        #[serde(borrow)]
        backends: Vec<BackendEntry<'p>>,
        num_active_backends: Option<usize>,
    }
    let Page { common, backends, num_active_backends } = match object(page, json::parse_at_any_depth) {
        Ok(page) => page,
        Err(why) => return (identity(page), object::<Page>(page, json::parse).and(Err(why))),
    };
    let entries = match backends.len() {
        count if count > MAX_MEMBERS => Err(format!("it lists {count} daemons, and the limit is {MAX_MEMBERS}")),
        count if num_active_backends > Some(count) => Err("it counts more daemons than it lists".into()),
        _ => Ok(backends),
    };
    (signer(common), entries)
}

/// A page of `/backends`, with its list unread.
#[derive(Deserialize)]
struct AroundBackends<'p> {
    #[serde(rename = "__common__")]
    common: Option<Common>,
    #[serde(borrow)]
    backends: &'p RawValue,
    num_active_backends: Option<usize>,
}

/// The list of daemons as it is written.
pub(super) fn backends_text(page: &[u8]) -> Option<&[u8]> {
    Some(object::<AroundBackends>(page, json::parse_at_any_depth).ok()?.backends.get().as_bytes())
}

/// Who wrote a sound page whose list is this very text, of so many daemons. Only what is around the list is parsed.
pub(super) fn signer_of_same_backends(page: &[u8], text: &[u8], count: usize) -> Option<Identity> {
    const KEY: &[u8] = br#""backends""#;
    let key = page.windows(KEY.len()).position(|part| part == KEY)?;
    let start = key + page[key..].iter().position(|&byte| byte == b'[')?;
    let rest = [&page[..start], b"[]", page[start..].strip_prefix(text)?].concat();
    let around: AroundBackends = object(&rest, json::parse_at_any_depth).ok()?;
    // The text may have stood somewhere else than the page's list does.
    let was_the_list = std::ptr::eq(around.backends.get().as_ptr(), rest[start..].as_ptr());
    signer(around.common).ok().filter(|_| was_the_list && around.num_active_backends <= Some(count))
}

/// The running queries in `/queries`. One that has `FINISHED` still holds its scratch until it is closed.
pub fn queries(page: &[u8]) -> Result<BTreeSet<QueryId>, String> {
    signed_queries(page, |_| false).1.map(|list| list.running)
}

pub(super) fn signed_queries(page: &[u8], wants_ended: impl Fn(&QueryId) -> bool) -> Signed<QueryList> {
    #[derive(Deserialize)]
    struct Page {
        #[serde(rename = "__common__")]
        common: Option<Common>,
        in_flight_queries: Vec<InFlight>,
        num_in_flight_queries: Option<usize>,
        completed_queries: Option<Vec<Completed>>,
    }
    #[derive(Deserialize)]
    struct Completed {
        query_id: Option<String>,
    }
    let page = match object::<Page>(page, json::parse) {
        Ok(page) => page,
        Err(why) => return (identity(page), Err(why)),
    };
    let mut list = in_flight(&page.in_flight_queries, page.num_in_flight_queries);
    // These only name an owner, so one that cannot be read is passed over.
    let completed = page.completed_queries.into_iter().flatten().filter_map(|entry| id(&entry.query_id?));
    if let Ok(list) = &mut list {
        list.ended.extend(completed.take(MAX_QUERIES).map(|id| QueryId::new(&id)).filter(wants_ended));
    }
    (signer(page.common), list)
}

#[derive(Deserialize)]
struct InFlight {
    query_id: String,
    state: String,
}

fn in_flight(entries: &[InFlight], count: Option<usize>) -> Result<QueryList, String> {
    if entries.len() > MAX_QUERIES {
        return Err(format!("it lists {} queries, and the limit is {MAX_QUERIES}: close idle ones", entries.len()));
    }
    if let Some(count) = count.filter(|count| *count != entries.len()) {
        return Err(format!("it counts {count} queries but lists {}", entries.len()));
    }
    let mut list = QueryList::default();
    for (entry, n) in entries.iter().zip(1..) {
        let id = id(&entry.query_id).ok_or_else(|| format!("query {n} has an unreadable `query_id`"))?;
        if entry.state == "EXCEPTION" { &mut list.ended } else { &mut list.running }.insert(QueryId::new(&id));
    }
    Ok(list)
}

/// The setting of that name in `/varz`, unless a gateway has garbled it.
pub fn scratch_dirs(page: &[u8]) -> Result<Option<String>, String> {
    #[derive(Deserialize)]
    struct Page {
        flags: Vec<Flag>,
    }
    #[derive(Deserialize)]
    struct Flag {
        name: String,
        current: Option<serde_json::Value>,
    }
    let flag = object::<Page>(page, json::parse)?.flags.into_iter().find(|flag| flag.name == "scratch_dirs");
    Ok(flag.and_then(|flag| Some(as_written(flag.current?.as_str()?)?.into_owned())).filter(|dirs| !dirs.is_empty()))
}

/// Serde would also fill a struct from an array, and so read `[[], 0]` as a page with no queries.
fn object<'a, T>(page: &'a [u8], parse: fn(&'a [u8]) -> Result<T, String>) -> Result<T, String> {
    let read = parse(page)?;
    if page.trim_ascii_end().ends_with(b"}") { Ok(read) } else { Err("it is no JSON object".into()) }
}

fn host_and_port(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    let host = host.trim_start_matches('[').trim_end_matches(']');
    (1..=255).contains(&host.len()).then_some((host, port.parse().ok()?))
}

/// Only a scheme, a host and a port: a daemon does not choose which paths we ask for. It is `Some(None)` for a UI
/// that is off, which is listed with port 0, and perhaps with no host.
fn web(url: &str) -> Option<Option<Endpoint>> {
    let url = as_written(url)?;
    let url = url.trim_end_matches('/');
    if url.is_empty() || url.ends_with(":0") {
        return Some(None);
    }
    let (scheme, address) = url.split_once("://")?;
    let default = || Some((address, if scheme == "https" { 443 } else { 80 }));
    let (host, port) = host_and_port(address).or_else(default)?;
    Endpoint::at(scheme, host, port).filter(|_| host.len() <= 255).map(Some)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn nth(n: usize) -> String {
        format!("{n:016x}:0000000000000000")
    }

    fn bytes(page: Value) -> Vec<u8> {
        page.to_string().into_bytes()
    }

    fn backend() -> Value {
        json!({"address": "H1:27000", "backend_id": nth(1), "is_coordinator": true, "webserver_url": "https://H1:25000",
               "is_quiescing": true, "is_blacklisted": true})
    }

    #[test]
    fn every_state_but_exception_is_running() {
        let states = ["CREATED", "RUNNING", "FINISHED", "NEW_IN_5", "EXCEPTION"];
        let entries: Vec<_> = states.iter().zip(0..).map(|(s, n)| json!({"query_id": nth(n), "state": s})).collect();
        let running = queries(&bytes(json!({"in_flight_queries": entries, "num_in_flight_queries": 5}))).unwrap();
        assert_eq!(running, (0..4).map(|n| QueryId::new(&nth(n))).collect());
    }

    #[test]
    fn a_doubtful_list_of_queries_is_no_list() {
        for page in [
            json!({}),
            json!([[], 0]),
            json!({"error": "secret"}),
            json!({"in_flight_queries": null}),
            json!({"in_flight_queries": [], "num_in_flight_queries": 1}),
            json!({"in_flight_queries": ["secret"]}),
            json!({"in_flight_queries": [{"query_id": nth(1)}]}),
            json!({"in_flight_queries": [{"query_id": "secret", "state": "EXCEPTION"}]}),
        ] {
            let why = queries(&bytes(page.clone())).expect_err(&page.to_string());
            assert!(!why.contains("secret"), "{why}");
        }
    }

    #[test]
    fn no_part_of_a_page_reads_as_a_page() {
        let page = bytes(json!({"in_flight_queries": [{"query_id": nth(1), "state": "RUNNING"}]}));
        assert!((0..page.len()).all(|end| queries(&page[..end]).is_err()));
    }

    #[test]
    fn sql_that_was_cut_inside_a_letter_does_no_harm() {
        let start = format!(r#"{{"in_flight_queries": [{{"query_id": "{}", "state": "RUNNING", "stmt": ""#, nth(1));
        assert_eq!(queries(&[start.as_bytes(), b"\xe2\x82...\"}]}"].concat()).unwrap().len(), 1);
    }

    #[test]
    fn lists_are_read_up_to_their_limits_and_never_cut() {
        let list = |count| (0..count).map(|n| json!({"query_id": nth(n), "state": "RUNNING"})).collect::<Vec<_>>();
        assert_eq!(queries(&bytes(json!({"in_flight_queries": list(MAX_QUERIES)}))).unwrap().len(), MAX_QUERIES);
        assert!(queries(&bytes(json!({"in_flight_queries": list(MAX_QUERIES + 1)}))).unwrap_err().contains("limit"));
        assert_eq!(backends(&bytes(json!({"backends": vec![backend(); MAX_MEMBERS]}))).unwrap().len(), MAX_MEMBERS);
        assert!(backends(&bytes(json!({"backends": vec![backend(); MAX_MEMBERS + 1]}))).unwrap_err().contains("limit"));
    }

    #[test]
    fn a_daemon_that_is_leaving_is_listed_and_matches_its_own_pages() {
        let listed = backends(&bytes(json!({"backends": [backend()], "num_active_backends": 0}))).unwrap().remove(0);
        assert_eq!((listed.host.as_str(), listed.port, listed.coordinator), ("H1", 27000, true));
        for port in [json!(25000), json!("25000")] {
            let named = identity(&bytes(json!({"__common__": {"hostname": "h1", "port": port}})));
            assert_eq!(named, Ok(Identity::of(listed.web.as_ref().unwrap())));
        }
    }

    #[test]
    fn one_unreadable_daemon_spoils_the_view() {
        for (field, value) in [
            ("is_coordinator", json!(null)),
            ("is_coordinator", json!("true")),
            ("backend_id", json!("1:2")),
            ("address", json!("h1")),
            ("webserver_url", json!("file:///etc")),
            ("webserver_url", json!("http://h1:25000/cancel_query?query_id=")),
            ("webserver_url", json!("http://h1@h2:25000")),
            ("webserver_url", json!("/gateway/t/impalaui/cancel_query?scheme=http&host=h1&port=25000")),
        ] {
            let mut bad = backend();
            bad[field] = value;
            assert!(backends(&bytes(json!({"backends": [backend(), bad]}))).is_err(), "{bad}");
        }
        assert!(backends(&bytes(json!({"backends": [backend()], "num_active_backends": 2}))).is_err());
    }

    #[test]
    fn a_daemon_whose_web_ui_is_off_is_listed_without_one() {
        for url in ["http://h1:0", "http://:0", "", "/gateway/t/impalaui/?scheme=http&host=h1&port=0"] {
            let mut off = backend();
            off["webserver_url"] = json!(url);
            assert_eq!(backends(&bytes(json!({"backends": [off]}))).unwrap()[0].web, None, "{url}");
        }
    }

    #[test]
    fn a_garbled_setting_is_none_and_so_its_second_entry_is_never_taken_for_the_first() {
        let read = |dirs: &str| scratch_dirs(&bytes(json!({"flags": [{"name": "scratch_dirs", "current": dirs}]})));
        let link = "/gateway/t/impalaui/a,s3a://second/b?scheme=s3a";
        assert_eq!(read(&format!("{link}&host=lake&port")), Ok(Some("s3a://lake/a,s3a://second/b".into())));
        assert_eq!(read(link), Ok(None));
    }

    #[test]
    fn a_list_is_taken_as_known_only_if_the_page_has_that_very_text_in_its_place() {
        let list = json!([backend()]).to_string();
        let is_same = |rest: String| {
            let page = format!(r#"{{"__common__": {{"hostname": "h1", "port": 1}}, {rest}}}"#);
            signer_of_same_backends(page.as_bytes(), list.as_bytes(), 1).is_some()
        };
        assert!(is_same(format!(r#""backends": {list}, "num_active_backends": 1"#)));
        assert!(!is_same(format!(r#""backends": {}"#, json!([backend(), backend()]))));
        assert!(!is_same(format!(r#""backends": {list}, "num_active_backends": 2"#)));
        assert!(!is_same(format!(r#""group": {{"backends": {list}}}, "backends": []"#)));
        assert!(!is_same(format!(r#""backends": {list}, "cut": "#)));
    }
}
