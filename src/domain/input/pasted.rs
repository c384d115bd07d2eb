//! A list of directories, cut out of the flags, quotes and settings that are pasted with it.

/// Impala's flag, and Trino's property.
const NAMES: [&str; 2] = ["scratch_dirs", "exchange.base-directories"];

/// What an editor or a web page makes of `-` and `--`.
pub fn is_typeset_dash(c: char) -> bool {
    matches!(c, '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{ff0d}')
}

fn is_dash(c: char) -> bool {
    c == '-' || is_typeset_dash(c)
}

fn is_padding(c: char) -> bool {
    c.is_whitespace() || "\"'`“”„‟‘’‚‛«»‹›″′\u{feff}\u{200b}".contains(c)
}

/// A command's argument, so that Impala's own flag is a value and no flag of ours. `None` for that flag's name alone.
pub fn as_argument(word: &str) -> Option<&str> {
    match word.trim_start_matches(is_dash) {
        bare if bare.len() == word.len() => Some(word),
        bare if NAMES.contains(&bare) => None,
        bare => Some(if after_name(word).is_some() { bare } else { word }),
    }
}

/// The list alone. Other flags may hold passwords, so only this is ever shown.
pub fn value(text: &str) -> &str {
    let text = after_name(text).unwrap_or(text);
    let mut gaps = text.char_indices().filter(|(_, c)| c.is_whitespace());
    let end = gaps.find(|&(at, gap)| begins_a_setting(&text[at + gap.len_utf8()..], gap == '\n'));
    // A backslash continues a shell's line.
    text[..end.map_or(text.len(), |(at, _)| at)].trim_matches(|c| is_padding(c) || c == '\\')
}

/// The entries, which commas, semicolons or white space set apart, each with the first since the last comma.
pub fn entries(text: &str) -> impl Iterator<Item = (&str, &str)> {
    value(text).split(',').flat_map(|joined| {
        let parts = at_gaps(joined);
        let first = parts.first().copied().unwrap_or_default();
        parts.into_iter().map(move |entry| (entry, first))
    })
}

/// A semicolon or a line's end that no directory follows is part of a name. So is a space that no URL follows.
fn at_gaps(joined: &str) -> Vec<&str> {
    let is_url = |next: &str| next.trim_start_matches(|c: char| c.is_ascii_alphanumeric()).starts_with("://");
    let is_directory = |next: &str| next.is_empty() || next.starts_with(['/', ';']) || is_url(next);
    let (mut parts, mut start, mut next) = (Vec::new(), 0, (0, false, false));
    for (at, gap) in joined.match_indices(|c: char| c == ';' || c.is_whitespace()) {
        // A run of white space is looked past once, so that a long one costs no more than its length.
        if at >= next.0 {
            let rest = joined[at + gap.len()..].trim_start_matches(is_padding);
            next = (joined.len() - rest.len(), is_directory(rest), is_url(rest));
        }
        let (_, is_before_directory, is_before_url) = next;
        if is_before_url || is_before_directory && matches!(gap, ";" | "\n") {
            parts.push(&joined[start..at]);
            start = at + gap.len();
        }
    }
    parts.push(&joined[start..]);
    let trimmed = parts.into_iter().map(|part| part.trim_matches(is_padding));
    // A backslash continues a shell's line.
    trimmed.map(|part| part.strip_suffix(" \\").map_or(part, str::trim_end)).filter(|part| !part.is_empty()).collect()
}

/// What follows the setting's name. If it is set twice the last one counts, as in Impala.
fn after_name(text: &str) -> Option<&str> {
    let is_joint = |c: char| is_padding(c) || c == '=' || c == ':';
    let mut found = NAMES.iter().flat_map(|name| text.rmatch_indices(name));
    found.find_map(|(at, name)| {
        let (before, after) = (&text[..at], &text[at + name.len()..]);
        let undashed = before.trim_end_matches(is_dash);
        let is_flag = undashed.len() < before.len() && undashed.ends_with(is_padding);
        let begins_line = undashed.rsplit('\n').next().is_some_and(|line| line.chars().all(is_padding));
        ((is_flag || begins_line) && after.starts_with(is_joint)).then(|| after.trim_start_matches(is_joint))
    })
}

/// `--name`, `-name=`, `-long_name`, or `name=` on a new line. `my -old` and `a --b/c` are paths.
fn begins_a_setting(text: &str, is_new_line: bool) -> bool {
    let text = text.trim_start_matches(|c: char| is_padding(c) && !c.is_whitespace());
    let bare = text.trim_start_matches(is_dash);
    let rest = bare.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_-.".contains(c));
    let (dashes, name) = (&text[..text.len() - bare.len()], &bare[..bare.len() - rest.len()]);
    let is_whole = rest.is_empty() || rest.starts_with(is_padding);
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && match dashes {
            "" => is_new_line && rest.trim_start().starts_with('='),
            _ => rest.starts_with('=') || is_whole && (dashes == "--" || name.contains('_')),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_is_cut_out_of_other_flags() {
        for text in [
            "s3a://b/p --remote_tmp_file_size=32M",
            "–scratch_dirs=„s3a://b/p“ —remote_tmp_file_size=32M",
            "‑‑scratch_dirs «s3a://b/p»\u{a0}--verbose",
            "-v=1 --scratch_dirs=s3a://b/p \\\r\n  -allow_multiple_scratch_dirs_per_device",
            "ARGS=\"--scratch_dirs=/old --scratch_dirs=s3a://b/p --data_cache=/a,s3a://c/d\"",
            "'--scratch_dirs=s3a://b/p' '--mem_limit=80%'",
            "exchange-manager.name=filesystem\nexchange.base-directories=s3a://b/p\nexchange.s3.region=x",
        ] {
            assert_eq!(value(text), "s3a://b/p", "{text}");
        }
    }

    #[test]
    fn a_path_that_only_looks_like_flags_stays_whole() {
        for path in ["s3://b/my -old", "s3://b/a --b/c", "s3://b/a – b", "s3://b/my-scratch_dirs=1", "s3://b/x;y"] {
            assert_eq!(Vec::from_iter(entries(path)), [(path, path)]);
        }
    }

    #[test]
    fn only_the_engines_own_flag_stops_being_a_flag() {
        assert_eq!(["--scratch_dirs", "—scratch_dirs"].map(as_argument), [None; 2]);
        assert_eq!(as_argument("--v=1 --scratch_dirs=/a"), Some("v=1 --scratch_dirs=/a"));
        for word in ["--delete", "--audit=scratch_dirs", "scratch_dirs", "-", "--"] {
            assert_eq!(as_argument(word), Some(word));
        }
    }
}
