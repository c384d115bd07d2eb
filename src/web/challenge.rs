//! The logins that a 401 offers.

use std::collections::BTreeMap;

use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};

/// All the challenges of one answer.
pub(super) struct Offer(pub Vec<Challenge>);

impl Offer {
    pub fn read(headers: &HeaderMap) -> Self {
        let values = headers.get_all(WWW_AUTHENTICATE).iter();
        Self(values.flat_map(|value| Challenge::parse(&String::from_utf8_lossy(value.as_bytes()))).collect())
    }

    pub fn has(&self, scheme: &str) -> bool {
        self.0.iter().any(|challenge| challenge.scheme == scheme)
    }
}

/// Its scheme and its parameters' names are in lower case.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Challenge {
    pub scheme: String,
    parameters: BTreeMap<String, String>,
}

impl Challenge {
    /// One header can hold several challenges, and commas part both them and their parameters.
    pub fn parse(header: &str) -> Vec<Self> {
        let mut challenges: Vec<Self> = Vec::new();
        for item in items(header) {
            let mut item = item.trim();
            let (word, rest) = item.split_once(' ').unwrap_or((item, ""));
            if !word.is_empty() && !word.contains('=') && !rest.trim_start().starts_with('=') {
                challenges.push(Self { scheme: word.to_ascii_lowercase(), ..Self::default() });
                item = rest;
            }
            if let (Some(challenge), Some((name, value))) = (challenges.last_mut(), item.split_once('=')) {
                challenge.parameters.insert(name.trim().to_ascii_lowercase(), value.trim().into());
            }
        }
        challenges
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }
}

/// Splits at commas outside quotes, and takes the quoting off.
fn items(header: &str) -> Vec<String> {
    let (mut items, mut item, mut quoted) = (Vec::new(), String::new(), false);
    let mut chars = header.chars();
    while let Some(c) = chars.next() {
        match c {
            '"' => quoted = !quoted,
            '\\' if quoted => item.extend(chars.next()),
            ',' if !quoted => items.push(std::mem::take(&mut item)),
            _ => item.push(c),
        }
    }
    items.push(item);
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_header_can_offer_several_logins() {
        let found = Challenge::parse(r#"Negotiate, DIGEST Realm="a, \"b\"", nonce = x==,qop="auth,auth-int", Basic"#);
        assert_eq!(found.iter().map(|c| c.scheme.as_str()).collect::<Vec<_>>(), ["negotiate", "digest", "basic"]);
        let values = ["realm", "nonce", "qop"].map(|name| found[1].get(name).unwrap());
        assert_eq!(values, [r#"a, "b""#, "x==", "auth,auth-int"]);
    }
}
