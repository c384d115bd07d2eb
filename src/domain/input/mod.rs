//! Reading what people type, paste or save. Nothing here does I/O.

pub mod pasted;
pub mod running;
pub mod scratch_dirs;

/// Without the spaces, quotes and brackets that are copied with a word.
pub fn unwrapped(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "\"'`“”‘’<>,;\u{feff}\u{200b}".contains(c))
}

/// The cause and the fix, if a line that TOML or JSON has refused has what a word processor or a web page puts in.
pub fn typeset_character(line: &str) -> Option<String> {
    if line.trim_start().starts_with("```") {
        return Some("it has a code fence of Markdown, so take that line out".into());
    }
    line.chars().find_map(|c| {
        let (what, plain) = match c {
            '“' | '”' | '„' | '‘' | '’' => ("a curly quote", "use straight quotes"),
            '\u{a0}' | '\u{202f}' => ("a no-break space", "type a plain space in its place"),
            '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => ("an invisible character", "type the line again"),
            _ if c.is_whitespace() && !c.is_ascii() => ("a typeset space", "type a plain space in its place"),
            _ if pasted::is_typeset_dash(c) => ("a typeset dash", "write `-`"),
            _ => return None,
        };
        Some(format!("it has {what} (U+{:04X}), so {plain}", u32::from(c)))
    })
}
