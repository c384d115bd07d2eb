//! A request for one page, and what a server sends for it.

use reqwest::header::{HeaderMap, HeaderName};
use reqwest::{Response, StatusCode};
use url::Url;

use super::endpoint::Endpoint;

/// The largest page. A list of 10,000 queries takes about a quarter of it.
pub const MAX_PAGE_BYTES: usize = 64 << 20;

/// Its path and its query string are literals, so the pages that we can ask for are a fixed list.
#[derive(Debug, Clone, Default)]
pub struct Get {
    pub path: &'static str,
    /// One last segment, such as a query's id. It is escaped, so it cannot lead to another page.
    pub item: Option<String>,
    /// As it is sent, without the `?`.
    pub query: Option<&'static str>,
    pub header: Option<(&'static str, String)>,
    /// For a page that asks for a login inside a 200. It is given the body.
    pub is_refusal: Option<fn(&[u8]) -> bool>,
    /// The rights that the page takes, where a user who lacks them is answered as if the password were wrong.
    pub needs: Option<&'static str>,
    /// No login would change this page's 403, so none is sent for it.
    pub is_403_final: bool,
    /// A server with no login would refuse this request too, so it has a login only if others have had one.
    pub starts_no_login: bool,
    /// For a page that is asked for thousands of times in a round, and whose answer holds whichever server gives it.
    pub shares_connections: bool,
}

impl Get {
    pub fn new(path: &'static str) -> Self {
        Self { path, ..Self::default() }
    }

    pub(super) fn url(&self, endpoint: &Endpoint) -> Url {
        let mut url = endpoint.url().clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(self.path.split('/').skip(1)).extend(&self.item);
        }
        if let Some(own) = self.query {
            let query = url.query().map_or_else(|| own.into(), |gateways| format!("{gateways}&{own}"));
            url.set_query(Some(&query));
        }
        url
    }
}

/// A page. It has no `Debug`, since it holds SQL.
pub struct Reply {
    pub content_type: Option<String>,
    pub body: Vec<u8>,
}

/// What came for one request, be it a page or not.
pub(super) struct HttpAnswer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Empty unless the status is 200.
    pub body: Vec<u8>,
}

impl HttpAnswer {
    pub async fn read(mut response: Response, get: &Get) -> Result<Self, &'static str> {
        let (status, headers) = (response.status(), response.headers().clone());
        if status == StatusCode::OK {
            return Ok(Self { status, headers, body: read_body(&mut response).await? });
        }
        if get.shares_connections {
            // A connection serves again only once its answer has been read.
            let _unused = read_body(&mut response).await;
        }
        Ok(Self { status, headers, body: Vec::new() })
    }

    pub fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Whether the server wants a login, or another one. A redirect, a 404 or an error asks for none.
    pub fn is_refusal(&self, get: &Get) -> bool {
        match self.status {
            StatusCode::UNAUTHORIZED => true,
            StatusCode::FORBIDDEN => !get.is_403_final,
            StatusCode::OK => is_login_page(&self.body) || get.is_refusal.is_some_and(|test| test(&self.body)),
            _ => false,
        }
    }
}

/// Any other HTML is more likely another program's, at a mistyped port.
fn is_login_page(body: &[u8]) -> bool {
    let has = |word: &str| body.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()));
    body.trim_ascii_start().starts_with(b"<") && has("<form") && has("password")
}

async fn read_body(response: &mut Response) -> Result<Vec<u8>, &'static str> {
    const TOO_LARGE: &str = "it is larger than 64 MiB; shorten the SQL that the page shows";
    if response.content_length().is_some_and(|length| length > MAX_PAGE_BYTES as u64) {
        return Err(TOO_LARGE);
    }
    let mut body = Vec::with_capacity(response.content_length().unwrap_or(0) as usize);
    while let Some(chunk) = response.chunk().await.map_err(|_| "it was cut off")? {
        if body.len() + chunk.len() > MAX_PAGE_BYTES {
            return Err(TOO_LARGE);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::web::Ui;

    const KNOX: &str = "https://gw:8443/gateway/cdp/impalaui/";

    fn read(text: &str) -> Endpoint {
        Endpoint::parse(text, &Ui { port: 25000, pages: &["queries"] }).unwrap()
    }

    #[test]
    fn other_daemons_are_reached_through_the_same_gateway() {
        let other = read(&format!("{KNOX}queries?scheme=https&host=a&port=1")).sibling("b", 2).unwrap();
        let url = Get { query: Some("json"), ..Get::new("/backends") }.url(&other);
        assert_eq!(url.as_str(), format!("{KNOX}backends?scheme=https&host=b&port=2&json"));
        assert_eq!(other.daemon(), read("https://b:2"));
    }

    #[test]
    fn listed_names_and_ids_cannot_lead_to_another_page() {
        assert_eq!(read("c0").sibling("c1/cancel_query?", 1), None);
        let url = Get { item: Some("../x/killed?a".into()), ..Get::new("/v1/query") }.url(&read("c0"));
        assert_eq!(url.as_str(), "http://c0:25000/v1/query/..%2Fx%2Fkilled%3Fa");
    }

    #[test]
    fn only_a_form_for_a_password_asks_for_a_login() {
        let pages = ["<html><FORM><input type=Password>", "<html><form><input name=search>", "<p>password</p>"];
        assert_eq!(pages.map(|page| is_login_page(page.as_bytes())), [true, false, false]);
    }
}
