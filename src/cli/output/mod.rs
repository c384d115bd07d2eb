//! Results as text or JSON on standard output, or as a page.

use std::io::{self, BufWriter, ErrorKind, Write};

use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;

use super::exit::Status;
use crate::domain::error::Error;
use crate::domain::text::{Escaped, is_unprintable};

pub mod advice;
pub mod chart;
pub mod document;
pub mod page;

/// A command's result. Its JSON is what it serializes to.
pub trait Render: Serialize {
    fn text(&self, out: &mut dyn Write) -> io::Result<()>;
}

pub fn show(report: &impl Render, json: bool) -> Result<(), Error> {
    print(|out| if json { json_line(out, report) } else { report.text(out) })
}

/// A reader that has gone, as `head` does, is no failure.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    print_part(write).map(drop)
}

#[derive(PartialEq, Eq)]
pub enum Reader {
    Listening,
    Gone,
}

/// The same for a part of a long result.
pub fn print_part(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Reader, Error> {
    match print_all(write) {
        Ok(()) => Ok(Reader::Listening),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Reader::Gone),
        Err(error) => Err(cannot_print(&error)),
    }
}

/// For a result that its reader must get whole.
pub fn print_all(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    write(&mut out)?;
    out.flush()
}

pub fn cannot_print(error: &io::Error) -> Error {
    Error::Failed(format!("cannot write to standard output: {error}"))
}

/// Logs what has left a result incomplete, and returns the command's status.
pub fn conclude(errors: &[String]) -> Status {
    for error in errors {
        tracing::error!("{error}");
    }
    if errors.is_empty() { Status::Done } else { Status::Incomplete }
}

/// JSON in which no character can move a terminal's cursor.
pub fn json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, Printable))?)
}

pub fn json_line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    json(out, value)?;
    writeln!(out)
}

struct Printable;

impl serde_json::ser::Formatter for Printable {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        for part in fragment.split_inclusive(is_unprintable) {
            match part.chars().next_back().filter(|&last| is_unprintable(last)) {
                Some(last) => write!(out, "{}\\u{:04x}", part.trim_end_matches(last), u32::from(last))?,
                None => out.write_all(part.as_bytes())?,
            }
        }
        Ok(())
    }
}

/// A share from 0 to 1, in `width` cells. Any share above nothing shows.
pub fn bar(share: f64, width: usize) -> String {
    const PARTS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = ((share.clamp(0.0, 1.0) * (width * 8) as f64).round() as usize).max(usize::from(share > 0.0));
    format!("{:width$}", "█".repeat(eighths / 8) + PARTS[eighths % 8])
}

/// Aligned columns, indented, without borders. A heading that starts with `>` is for a column of numbers.
pub fn table(out: &mut dyn Write, headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<()> {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(headings.iter().map(|heading| heading.trim_start_matches('>')));
    table.add_rows(rows);
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((2, 0));
        column.set_cell_alignment(if heading.starts_with('>') { CellAlignment::Right } else { CellAlignment::Left });
    }
    table.lines().try_for_each(|line| writeln!(out, "{}", line.trim_end()))
}

/// Lines are broken at this many characters.
const WIDTH: usize = 110;

/// Writes `label` and then `text`, whose further lines start where its first did. No word is broken, and no
/// command in backticks.
pub fn labelled(out: &mut dyn Write, label: &str, text: &str) -> io::Result<()> {
    let indent = label.chars().count();
    let (mut line, mut column) = (label.to_owned(), indent);
    let mut is_quoted = false;
    let is_break = |c: char| {
        is_quoted ^= c == '`';
        c == ' ' && !is_quoted
    };
    for word in Escaped(text).to_string().split(is_break) {
        let length = word.chars().count();
        if column > indent && column + length > WIDTH {
            writeln!(out, "{}", line.trim_end())?;
            (line, column) = (" ".repeat(indent), indent);
        }
        line.extend([word, " "]);
        column += length + 1;
    }
    writeln!(out, "{}", line.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_stays_on_one_line() {
        let mut out = Vec::new();
        labelled(&mut out, "", &format!("{} `a b c` d", "x".repeat(WIDTH - 4))).unwrap();
        assert!(out.ends_with(b"x\n`a b c` d\n"));
    }

    #[test]
    fn text_is_wrapped_under_its_label_and_obeys_no_escape() {
        let mut out = Vec::new();
        labelled(&mut out, "why  ", &format!("{} \x1b[2J end", "x".repeat(WIDTH))).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), format!("why  {}\n     \\u{{1b}}[2J end\n", "x".repeat(WIDTH)));
    }

    #[test]
    fn a_bar_keeps_its_width_and_shows_the_smallest_share() {
        assert_eq!([0.0, 1e-9, 0.5, 7.0, f64::NAN].map(|share| bar(share, 3)), ["   ", "▏  ", "█▌ ", "███", "   "]);
    }

    #[test]
    fn json_escapes_what_a_terminal_would_obey_and_reads_back_the_same() {
        let (key, mut line) = ("é\u{9b}\u{9b}2J\u{202e}\n", Vec::new());
        json_line(&mut line, &key).unwrap();
        assert_eq!(String::from_utf8_lossy(&line), "\"é\\u009b\\u009b2J\\u202e\\n\"\n");
        assert_eq!(serde_json::from_slice::<String>(&line).unwrap(), key);
    }
}
