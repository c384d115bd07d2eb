//! The Knox gateway, which serves every daemon's UI at one address and chooses the daemon by the query string:
//! `https://gw:8443/gateway/cdp/impalaui/queries?scheme=https&host=c1&port=25000`.

use url::Url;

/// Any other parameter of a pasted URL may be a token.
const PARAMETERS: [&str; 3] = ["scheme", "host", "port"];
/// The last segment of the gateway's own path.
pub(super) const SERVICE: &str = "impalaui";

/// The daemon that a URL tells the gateway to ask.
pub struct Upstream {
    pub scheme: Option<String>,
    pub host: String,
    pub port: Option<u16>,
}

pub fn upstream(url: &Url) -> Option<Upstream> {
    let [scheme, host, port] = PARAMETERS
        .map(|wanted| url.query_pairs().find(|(name, _)| name == wanted).map(|(_, value)| value.into_owned()));
    Some(Upstream { scheme, host: host?, port: port.and_then(|port| port.parse().ok()) })
}

pub(super) fn set_upstream(url: &mut Url, scheme: &str, host: &str, port: u16) {
    url.query_pairs_mut().clear().extend_pairs(PARAMETERS.into_iter().zip([scheme, host, &port.to_string()]));
}

pub(super) fn is_parameter(name: &str) -> bool {
    PARAMETERS.contains(&name)
}

/// An address as it was typed, without its fragment and with only the gateway's part of its query string.
pub fn without_tokens(address: &str) -> String {
    let address = address.split('#').next().unwrap_or_default();
    let (page, query) = address.split_once('?').unwrap_or((address, ""));
    let is_kept = |pair: &&str| pair.split_once('=').is_some_and(|(name, _)| is_parameter(name));
    let kept: Vec<&str> = query.split('&').filter(is_kept).collect();
    if kept.is_empty() { page.into() } else { format!("{page}?{}", kept.join("&")) }
}
