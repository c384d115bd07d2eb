//! Reading what people type, paste or save. Nothing here does I/O.

pub mod pasted;
pub mod running;
pub mod scratch_dirs;

/// Without the spaces, quotes and brackets that are copied with a word.
pub fn unwrapped(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "\"'`“”‘’<>,;\u{feff}\u{200b}".contains(c))
}
