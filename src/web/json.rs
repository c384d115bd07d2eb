//! Reading a page as JSON without ever quoting it: it holds SQL.

use serde::Deserialize;
use serde_json::Value;
use serde_json::error::Category;

/// The deepest nesting of a page.
const MAX_DEPTH: usize = 1_000;

/// The error says what is wrong and where, but not with which text.
pub fn parse<'a, T: Deserialize<'a>>(page: &'a [u8]) -> Result<T, String> {
    if !page.trim_ascii_start().starts_with(b"<") && is_too_deep(page) {
        return Err(format!("it is nested more than {MAX_DEPTH} levels deep"));
    }
    parse_at_any_depth(page)
}

/// The same without a pass of its own for the depth. Serde limits that of what it reads, and skips the rest in a loop.
pub fn parse_at_any_depth<'a, T: Deserialize<'a>>(page: &'a [u8]) -> Result<T, String> {
    let page = page.strip_prefix(b"\xef\xbb\xbf").unwrap_or(page).trim_ascii();
    if page.is_empty() {
        return Err("it is empty".into());
    }
    if page.starts_with(b"<") {
        return Err("it is HTML, probably a login page, in place of JSON: use an address that takes a password, \
                    a token or Kerberos, since single sign-on needs a browser"
            .into());
    }
    // One check of the whole page is faster than one for each string. A query's text, which is skipped, may fail it.
    let parsed = str::from_utf8(page).map_or_else(|_| serde_json::from_slice(page), serde_json::from_str);
    parsed.map_err(|error| {
        let place = format!("line {}, column {}", error.line(), error.column());
        match error.classify() {
            Category::Eof => "it was cut off".into(),
            Category::Syntax | Category::Io => format!("it is not JSON at {place}: check the address"),
            Category::Data => {
                // Of serde's messages, only this one is made of our words alone.
                let message = error.to_string();
                let field = message.strip_prefix("missing field `").and_then(|rest| rest.split('`').next());
                let fault = field.map_or("has an unexpected value".into(), |field| format!("lacks `{field}`"));
                format!("it {fault} at {place}: check the address and the engine")
            }
        }
    })
}

/// Engines write a port as a number, or as its digits in a string.
pub fn port(value: &Value) -> Option<u16> {
    value.as_str().map_or_else(|| value.as_u64()?.try_into().ok(), |digits| digits.parse().ok())
}

fn is_too_deep(page: &[u8]) -> bool {
    // Counting is several times as fast as following the strings, and most pages have too few to matter.
    if page.iter().filter(|&&byte| byte == b'[' || byte == b'{').count() <= MAX_DEPTH {
        return false;
    }
    let (mut depth, mut quoted, mut escaped) = (0_usize, false, false);
    for &byte in page {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if quoted => escaped = true,
            b'"' => quoted = !quoted,
            b'[' | b'{' if !quoted && depth == MAX_DEPTH => return true,
            b'[' | b'{' if !quoted => depth += 1,
            b']' | b'}' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;

    #[test]
    fn an_error_never_quotes_the_page() {
        let why = parse::<Vec<u8>>(br#"["select secret"]"#).unwrap_err();
        assert!(why.contains("unexpected value") && !why.contains("secret"), "{why}");
    }

    #[test]
    fn nesting_is_limited_but_brackets_in_sql_do_not_count() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(parse::<IgnoredAny>(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert!(parse::<IgnoredAny>(nested(MAX_DEPTH + 1).as_bytes()).unwrap_err().contains("nested"));
        assert!(parse::<IgnoredAny>(format!(r#"["\"{}"]"#, nested(5_000)).as_bytes()).is_ok());
    }
}
