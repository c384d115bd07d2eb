//! The Knox gateway, which serves every daemon's UI at one address and chooses the daemon by the query string:
//! `https://gw:8443/gateway/cdp/impalaui/queries?scheme=https&host=c1&port=25000`.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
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

/// A value in a page as the daemon wrote it, or `None` if that cannot be told. The gateway turns whatever starts like
/// a URL into a link to itself: `s3a://b/p,/buffer` into `/gateway/cdp/impalaui/p,/buffer?scheme=s3a&host=b&port`.
pub fn as_written(value: &str) -> Option<Cow<'_, str>> {
    let service = format!("/{SERVICE}/");
    let is_link = (value.starts_with('/') || value.starts_with("http")) && value.contains(&service);
    if !is_link && !value.contains("?scheme") {
        return Some(value.into());
    }
    let (link, query) = value.split_once('?')?;
    // With that name twice, the gateway's own path could end at either.
    let (_, path) = link.split_once(&service).filter(|_| link.find(&service) == link.rfind(&service))?;
    let pairs: Vec<_> = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, ""))).collect();
    let [scheme, host, port] = PARAMETERS.map(|wanted| {
        let (_, value) = pairs.iter().find(|(name, _)| *name == wanted)?;
        percent_decode_str(value).decode_utf8().ok()
    });
    // An escape may be the gateway's or part of a name, and any other parameter was cut off the value.
    let first = path.split(',').next().unwrap_or_default();
    if percent_decode_str(first).count() != first.len() || !pairs.iter().all(|(name, _)| is_parameter(name)) {
        return None;
    }
    let port = port.filter(|port| !port.is_empty()).map(|port| format!(":{port}")).unwrap_or_default();
    Some(format!("{}://{}{port}/{path}", scheme.filter(|scheme| !scheme.is_empty())?, host?).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: &str = "/gateway/cdp/impalaui/";

    #[test]
    fn a_link_is_read_back_and_any_other_value_is_left_alone() {
        for (link, written) in [
            ("?scheme=https&host=h&port=25000", "https://h:25000/"),
            ("a/b:1G,/buffer?scheme=s3a&host=lake&port", "s3a://lake/a/b:1G,/buffer"),
            ("buffer?scheme=s3a&host=lake&port=150G%2C", "s3a://lake:150G,/buffer"),
        ] {
            assert_eq!(as_written(&format!("{BASE}{link}")).unwrap(), written);
            assert_eq!(as_written(&format!("https://gw:8443{BASE}{link}")).unwrap(), written);
        }
        for value in ["/buffer,s3a://lake/a", "s3a://lake/impalaui/a", "http://h:25000"] {
            assert_eq!(as_written(value).unwrap(), value);
        }
    }

    #[test]
    fn a_link_that_could_mean_two_things_means_nothing() {
        for link in [
            "a,s3a://second/b",
            "a,s3a://second/b?scheme=s3a&port",
            "a?host=lake&port",
            "a%20b?scheme=s3a&host=lake&port",
            "a?scheme=s3a&host=lake&port&b",
            "impalaui/a?scheme=s3a&host=lake&port",
        ] {
            assert_eq!(as_written(&format!("{BASE}{link}")), None, "{link}");
        }
        assert_eq!(as_written("/gateway/cdp/other/a,s3a://second/b?scheme=s3a&host=lake&port"), None);
    }
}
