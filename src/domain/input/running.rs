//! The operator's own census: a file of query ids, as people save it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::domain::BadInput;
use crate::domain::id::QueryId;
use crate::domain::prefix::Layout;
use crate::domain::text::Escaped;

const LONGEST_WORD_SHOWN: usize = 80;

/// UTF-8 or UTF-16, with or without a byte order mark. What cannot be read becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (unit, body): (fn([u8; 2]) -> u16, _) = match bytes {
        [0xff, 0xfe, body @ ..] => (u16::from_le_bytes, body),
        [0xfe, 0xff, body @ ..] => (u16::from_be_bytes, body),
        [1..=255, 0, ..] => (u16::from_le_bytes, bytes),
        [0, 1..=255, ..] => (u16::from_be_bytes, bytes),
        _ => return String::from_utf8_lossy(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)),
    };
    let (pairs, half) = body.as_chunks::<2>();
    let read = char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).chain(half.iter().map(|_| None));
    read.map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

/// Every word must be a whole id: one that is skipped or misread would leave its query unprotected.
pub fn parse(bytes: &[u8], layout: &dyn Layout) -> Result<BTreeSet<QueryId>, BadInput> {
    let text = decode(bytes).replace("\r\n", "\n");
    let mut ids = BTreeSet::new();
    for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
        if let Some(word) = read(line, &[is_comma, is_padding], layout, &mut ids) {
            let shown: String = word.chars().take(LONGEST_WORD_SHOWN).collect();
            return Err(BadInput(format!(
                "line {number}: `{}` is no whole query id: copy it again, and leave out everything but ids",
                Escaped(&shown)
            )));
        }
    }
    if text.trim_start().starts_with('[') && !text.trim_end().ends_with(']') {
        return Err(BadInput(
            "it starts with `[` and does not end with `]`, so it looks cut off: save it again".into(),
        ));
    }
    if ids.is_empty() {
        return Err(BadInput("it has no query id: if no query runs and none can start, use --cluster-stopped".into()));
    }
    Ok(ids)
}

/// Adds the ids in `text`, and returns the first word that is none. A custom layout's ids may hold a separator, so
/// each reading that the layout accepts counts: an id too many only keeps more.
fn read<'t>(
    text: &'t str,
    separators: &[fn(char) -> bool],
    layout: &dyn Layout,
    ids: &mut BTreeSet<QueryId>,
) -> Option<&'t str> {
    let bare = text.trim_matches(is_padding);
    if bare.is_empty() {
        return None;
    }
    let is_damaged = |word: &str| word.contains([char::REPLACEMENT_CHARACTER, '…']) || word.contains("...");
    let id = |word: &str| layout.query_id(word).filter(|_| !is_damaged(word));
    let readings = [id(text.trim()), id(bare)];
    let is_id = readings.iter().any(Option::is_some);
    ids.extend(readings.into_iter().flatten());
    let strange = match separators.split_first() {
        Some((separator, finer)) => {
            bare.split(separator).map(|part| read(part, finer, layout, ids)).fold(None, Option::or)
        }
        None => Some(bare),
    };
    strange.filter(|_| !is_id)
}

fn is_comma(c: char) -> bool {
    matches!(c, ',' | ';')
}

fn is_padding(c: char) -> bool {
    c.is_whitespace() || "\"'`“”‘’[]\u{feff}\u{200b}".contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::registry::Engine;

    const A: &str = "00000000000000aa:00000000000000bb";
    const B: &str = "00000000000000cc:00000000000000dd";

    fn ids(bytes: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
        let read = parse(bytes.as_ref(), &*Engine::named("impala").unwrap().layout);
        read.map(|ids| ids.iter().map(ToString::to_string).collect()).map_err(|error| error.0)
    }

    #[test]
    fn ids_are_read_however_they_are_spelled_and_set_apart() {
        for text in [
            format!("{A}\n{B}"),
            format!("\u{feff}{A}\r\n\r\n\u{feff}{B}\r\n"),
            format!("{A}\r{B}\r"),
            format!(" {A} ,{B},,{A};"),
            format!("{}\t{}", A.to_uppercase(), B.replace(':', "_")),
            format!("[\n  \"{A}\",\n  \"{B}\"\n]\n"),
            format!("'{A}'\u{a0}“{B}”"),
        ] {
            assert_eq!(ids(&text).unwrap(), [A, B], "{text}");
        }
    }

    #[test]
    fn utf_16_is_read_in_either_order_with_or_without_its_mark() {
        for mark in ["", "\u{feff}"] {
            for order in [u16::to_le_bytes, u16::to_be_bytes] {
                let bytes: Vec<u8> = format!("{mark}{A}\r\n{B}\r\n").encode_utf16().flat_map(order).collect();
                assert_eq!(ids(&bytes).unwrap(), [A, B]);
                assert!(ids(&bytes[..bytes.len() - 1]).unwrap_err().contains("no whole query id"));
            }
        }
    }

    #[test]
    fn a_cut_off_id_or_any_other_word_is_refused_with_its_line() {
        for word in [&B[..32], &B[1..], "query_id", "#", &format!("{B}…"), &format!("{A}{B}")] {
            let message = ids(format!("{A}\r\n\r\n{A}, {word}\n")).unwrap_err();
            assert!(message.starts_with(&format!("line 3: `{word}`")), "{message}");
        }
        assert!(ids(format!("[\"{A}\",")).unwrap_err().contains("cut off"));
        assert!(!ids("\x1b[2J").unwrap_err().contains('\x1b'));
    }

    #[test]
    fn a_file_without_ids_points_to_cluster_stopped() {
        for text in ["", "\u{feff}", " \r\n\n", "[]", ","] {
            assert!(ids(text).unwrap_err().contains("--cluster-stopped"), "{text:?}");
        }
    }

    #[test]
    fn an_id_of_a_custom_layout_may_hold_a_separator() {
        let engine = Engine::named("impala").unwrap().with_layout("(?<query>[^/]+)/").unwrap();
        let read = parse(b"nightly job\na, b\n", &*engine.layout).unwrap();
        assert!(["nightly job", "a", "b"].iter().all(|id| read.contains(&QueryId::new(id))));
        assert!(["7796…609f", "7796..."].iter().all(|shortened| parse(shortened.as_bytes(), &*engine.layout).is_err()));
    }
}
