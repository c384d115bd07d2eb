//! Showing text that came from outside, and sizes.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};

/// Displays a key, host name or id so that it cannot move a cursor, start a line or reorder its neighbours.
pub struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for c in abridged(self.0).chars() {
            if is_unprintable(c) { write!(f, "{}", c.escape_default())? } else { f.write_char(c)? }
        }
        Ok(())
    }
}

/// A text that no reader could take in loses its middle. A message has its cause at the start and its fix at the end.
pub fn abridged(text: &str) -> Cow<'_, str> {
    const LONGEST: usize = 4096;
    const KEPT_AT_EACH_END: usize = 300;
    if text.len() <= LONGEST {
        return text.into();
    }
    let [start, end] = [KEPT_AT_EACH_END, text.len() - KEPT_AT_EACH_END].map(|place| text.floor_char_boundary(place));
    format!("{}[… {} more …]{}", &text[..start], Bytes((end - start) as u64), &text[end..]).into()
}

/// Control characters, and the invisible ones that break lines or change the direction of text.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// At most so many characters, and `…` in the place of the rest.
pub fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// A word as a POSIX shell reads it back.
pub fn quoted(word: &str) -> Cow<'_, str> {
    if word.contains(is_unprintable) {
        let escape = |byte: u8| match byte {
            b' '..=b'~' if !b"'\\".contains(&byte) => char::from(byte).to_string(),
            _ => format!("\\{byte:03o}"),
        };
        format!("$'{}'", word.bytes().map(escape).collect::<String>()).into()
    } else if !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"%+,-./:=@_".contains(&byte))
    {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}

/// A string of TOML, YAML or Terraform: on one line, and with nothing in it that a terminal would obey.
pub fn double_quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if is_unprintable(c) => format!("\\u{:04X}", u32::from(c)),
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// Displays a number of bytes in binary units.
pub struct Bytes(pub u64);

impl Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        match self.0.max(1).ilog(1024) {
            0 => f.pad(&format!("{} B", self.0)),
            power => f.pad(&format!("{:.1} {}", self.0 as f64 / 1024_u64.pow(power) as f64, UNITS[power as usize])),
        }
    }
}

/// Displays a number with its thousands apart.
pub struct Number(pub u64);

impl Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = self.0.to_string();
        for comma in (1..digits.len()).rev().skip(2).step_by(3) {
            digits.insert(comma, ',');
        }
        f.pad(&digits)
    }
}

/// `1 prefix`, `1,200 prefixes`.
pub fn count(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", Number(number), if number == 1 { one } else { many })
}

pub fn prefixes(number: u64) -> String {
    count(number, "prefix", "prefixes")
}

/// `a, b and 7 more`.
pub fn some_of(items: impl IntoIterator<Item = impl Display>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {} more", Number(more as u64)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_cut_and_counted() {
        assert_eq!([some_of(0..2, 2), some_of(0..5002, 2)], ["0, 1", "0, 1 and 5,000 more"]);
    }

    #[test]
    fn thousands_stand_apart() {
        let shown = [0, 999, 1000, 123_456, 1_234_567].map(|n| Number(n).to_string());
        assert_eq!(shown, ["0", "999", "1,000", "123,456", "1,234,567"]);
    }

    #[test]
    fn escapes_and_line_breaks_are_shown_not_obeyed() {
        assert_eq!(Escaped("é\x1b[2J\n\u{202e}\u{9b}").to_string(), r"é\u{1b}[2J\n\u{202e}\u{9b}");
    }

    #[test]
    fn a_word_is_quoted_only_if_a_shell_would_change_it() {
        let words = ["s3a://b/p,/buf:1G", "", "a b", "it's $HOME", "a\x1b'"].map(quoted);
        assert_eq!(words, ["s3a://b/p,/buf:1G", "''", "'a b'", r"'it'\''s $HOME'", r"$'a\033\047'"]);
    }

    #[test]
    fn sizes_use_binary_units() {
        let shown = [0, 1023, 1024, 48 << 20, u64::MAX].map(|n| Bytes(n).to_string());
        assert_eq!(shown, ["0 B", "1023 B", "1.0 KiB", "48.0 MiB", "16.0 EiB"]);
    }
}
