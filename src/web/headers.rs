//! Headers that the operator adds to each request for a coordinator's page.

use reqwest::header::{AUTHORIZATION, CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue, TRANSFER_ENCODING};

use crate::domain::BadInput;

/// What the name of a header has in it when its value is a secret.
const SECRET_WORDS: [&str; 9] = ["auth", "cookie", "credential", "jwt", "key", "pass", "secret", "session", "token"];

/// Reads lines of `NAME: VALUE`. A later one replaces an earlier one of its name. A refusal quotes no value.
pub(super) fn parse(lines: &[String]) -> Result<HeaderMap, BadInput> {
    let mut headers = HeaderMap::new();
    for line in lines {
        let read =
            |(name, value): (&'_ str, &'_ str)| Some((name.trim().parse::<HeaderName>().ok()?, value.to_owned()));
        let Some((name, value)) = line.split_once(':').and_then(read) else {
            let why = "a header has no plain name before a colon: write it like 'X-Forwarded-Proto: https'";
            return Err(BadInput(why.into()));
        };
        if name == AUTHORIZATION {
            let fix = "give the user and the password, or the token, which are sent only where they are safe";
            return Err(BadInput(format!("the header {name} is made from the login: {fix}")));
        }
        if name == CONTENT_LENGTH || name == TRANSFER_ENCODING {
            return Err(BadInput(format!("the header {name} describes a body, and none is sent: leave it out")));
        }
        let value = HeaderValue::from_bytes(value.trim().as_bytes()).ok().filter(|value| !value.is_empty());
        let mut value = value.ok_or_else(|| {
            BadInput(format!("the value of the header {name} is empty, or has a control character: write it again"))
        })?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

/// The name in a line of `NAME: VALUE`, if it says that the value is a secret.
pub fn secret_header(line: &str) -> Option<&str> {
    let name = line.split(':').next()?.trim();
    SECRET_WORDS.iter().any(|word| name.to_ascii_lowercase().contains(word)).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_keeps_its_colons_and_commas_and_the_last_of_a_name_counts() {
        let headers = parse(&["X-Route:old", " x-route : trino:8080, east\r\n"].map(Into::into)).unwrap();
        assert_eq!(Vec::from_iter(headers.values()), ["trino:8080, east"]);
    }

    #[test]
    fn a_bad_header_is_refused_and_its_value_is_never_quoted() {
        for (line, cause) in [
            ("X-Key=hunter2", "before a colon"),
            ("X Key: hunter2", "before a colon"),
            (": hunter2", "before a colon"),
            ("X-Key:", "is empty"),
            ("X-Key: hunter2\r\nX-Other: 1", "control character"),
            ("authorization: Basic hunter2", "made from the login"),
            ("Content-Length: 7", "leave it out"),
        ] {
            let why = parse(&[line.into()]).unwrap_err().0;
            assert!(why.contains(cause) && !why.contains("hunter2"), "{line}: {why}");
        }
    }
}
