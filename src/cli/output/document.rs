//! What `survey`, `sweep` and `report` show. A command fills one [`Document`], which becomes text or a page.

use std::fmt::Display;
use std::io::{self, Write};

use jiff::Timestamp;

use super::chart::Chart;
use super::{labelled, table};
use crate::domain::price::Dollars;
use crate::domain::text::{Bytes, Escaped, Number, count};

/// The most that a page holds of one table, and of one list.
pub const MOST_ROWS: usize = 25_000;
const MOST_KEYS: usize = 1000;

/// What a document is filled for. The terminal gets about a screen, however much there is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    Terminal,
    Page,
}

impl Medium {
    /// How many rows of a table it shows.
    pub fn rows(self, on_screen: usize) -> usize {
        if self == Self::Terminal { on_screen } else { MOST_ROWS }
    }

    /// How many keys of a list it shows.
    pub fn keys(self, on_screen: usize) -> usize {
        if self == Self::Terminal { on_screen } else { MOST_KEYS }
    }
}

/// A chart or a section with nothing in it is left out.
#[derive(Default)]
pub struct Document {
    /// The page's heading.
    pub title: &'static str,
    /// Beside it, and in its colour: whether anything was deleted.
    pub badge: Option<(&'static str, Tone)>,
    /// What stands before the subject in the terminal's first line.
    pub opening: &'static str,
    pub subject: String,
    pub at: Timestamp,
    pub figures: Vec<Figure>,
    /// On the page: a sentence or two on how to read the figures.
    pub lead: String,
    /// The terminal only counts them, since they are logged.
    pub errors: Vec<String>,
    /// Only on the page, since they are logged.
    pub warnings: Vec<String>,
    /// What the figures alone would hide.
    pub remarks: Vec<String>,
    /// What else a reader should know.
    pub notes: Vec<String>,
    /// Only on the page.
    pub charts: Vec<Chart>,
    /// What to do next: before the page's charts, and last in the terminal. A heading may be all.
    pub next: Vec<Section>,
    pub sections: Vec<Section>,
    /// Only on the page.
    pub footer: String,
}

impl Document {
    pub fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}{}\n", self.opening, Escaped(&self.subject))?;
        let width = self.figures.iter().map(|figure| figure.label.len()).fold(11, usize::max);
        for Figure { label, value, cost, remark, .. } in &self.figures {
            let cost = cost.map(|cost| format!(" {cost:>10} a month")).unwrap_or_default();
            writeln!(out, "  {label:<width$} {value:>10}{cost}  {remark}")?;
        }
        if !self.errors.is_empty() {
            writeln!(out, "  Incomplete, with {}.", count(self.errors.len() as u64, "error", "errors"))?;
        }
        for remark in &self.remarks {
            writeln!(out, "  {remark}")?;
        }
        for note in &self.notes {
            labelled(out, "  ", note)?;
        }
        self.sections
            .iter()
            .filter(|section| section.is_shown())
            .chain(&self.next)
            .try_for_each(|section| section.text(out))
    }
}

/// A colour on the page.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Tone {
    /// What the page is about.
    Main,
    #[default]
    Plain,
    Bad,
}

/// One of the totals at the top.
pub struct Figure {
    pub label: &'static str,
    pub value: String,
    /// For a month.
    pub cost: Option<Dollars>,
    pub remark: String,
    pub tone: Tone,
}

impl Figure {
    pub fn new(label: &'static str, value: impl Display, remark: impl Into<String>) -> Self {
        Self { label, value: value.to_string(), cost: None, remark: remark.into(), tone: Tone::Plain }
    }

    pub fn tone(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }

    pub fn cost(self, cost: Dollars) -> Self {
        Self { cost: Some(cost), ..self }
    }
}

/// The terminal shows these in order. The page has the table last, since it may be long.
#[derive(Default)]
pub struct Section {
    pub heading: String,
    pub table: Table,
    /// Only on the page.
    pub groups: Vec<Group>,
    pub lists: Vec<KeyList>,
    pub paragraphs: Vec<String>,
    /// Lines that are never broken.
    pub commands: Vec<String>,
    /// A sentence that follows them.
    pub afterword: Option<String>,
}

/// A table that is folded under its totals.
pub struct Group {
    pub label: String,
    pub size: Bytes,
    pub remark: String,
    pub tone: Tone,
    pub table: Table,
}

impl Section {
    pub fn new(heading: impl Into<String>) -> Self {
        Self { heading: heading.into(), ..Self::default() }
    }

    pub fn table(self, table: Table) -> Self {
        Self { table, ..self }
    }

    pub fn list(mut self, list: KeyList) -> Self {
        if !list.keys.is_empty() {
            self.lists.push(list);
        }
        self
    }

    pub fn paragraph(mut self, text: impl Into<String>) -> Self {
        self.paragraphs.push(text.into());
        self
    }

    pub(super) fn is_shown(&self) -> bool {
        self.table.rows.len() + self.groups.len() + self.lists.len() + self.commands.len() + self.paragraphs.len() > 0
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out)?;
        if !self.heading.is_empty() {
            writeln!(out, "{}", self.heading)?;
        }
        self.table.text(out)?;
        for list in &self.lists {
            list.text(out)?;
        }
        let indent = if self.heading.is_empty() { "" } else { "  " };
        for paragraph in &self.paragraphs {
            labelled(out, indent, paragraph)?;
        }
        let before_commands = if self.paragraphs.is_empty() { "  " } else { "    " };
        for command in &self.commands {
            writeln!(out, "{before_commands}{command}")?;
        }
        self.afterword.iter().try_for_each(|afterword| labelled(out, "", afterword))
    }
}

/// Keys or URLs, under a line that sums them up, if that is not empty.
pub struct KeyList {
    pub(super) summary: String,
    /// The last one may say that there are more.
    pub(super) keys: Vec<String>,
}

impl KeyList {
    /// It takes the first `most` of the keys, and counts the rest if it is told how many there are in `all`.
    pub fn new(summary: &str, mut keys: impl Iterator<Item: AsRef<str>>, most: usize, all: Option<u64>) -> Self {
        let mut shown: Vec<String> = keys.by_ref().take(most).map(|key| Escaped(key.as_ref()).to_string()).collect();
        match all.map(|all| all.saturating_sub(shown.len() as u64)) {
            Some(more @ 1..) => shown.push(format!("and {} more", Number(more))),
            None if keys.next().is_some() => shown.push("and more".into()),
            _ => {}
        }
        Self { summary: Escaped(summary).to_string(), keys: shown }
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut indent = "  ";
        if !self.summary.is_empty() {
            writeln!(out, "  {}", self.summary)?;
            indent = "    ";
        }
        self.keys.iter().try_for_each(|key| writeln!(out, "{indent}{key}"))
    }
}

#[derive(Default)]
pub struct Table {
    /// One that starts with `>` is for a column of numbers.
    pub(super) headings: Vec<&'static str>,
    pub(super) rows: Vec<TableRow>,
    pub(super) last_column: LastColumn,
    /// The rows that were never built, and their bytes.
    pub(super) left_out: (u64, u64),
}

/// What a table's last column holds. On the page it takes the room that is left.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum LastColumn {
    #[default]
    Key,
    Phrase,
    /// In the terminal it gets a line of its own, and the other cells must read well without their headings.
    Sentence,
}

impl Table {
    pub fn new(headings: &[&'static str], rows: impl IntoIterator<Item = TableRow>) -> Self {
        Self { headings: headings.into(), rows: rows.into_iter().collect(), ..Self::default() }
    }

    /// A row for each of the first `most` items. The others, which must be the smaller ones, are only added up.
    pub fn of_largest<T>(
        headings: &[&'static str],
        items: &[T],
        most: usize,
        bytes: impl Fn(&T) -> u64,
        row: impl Fn(&T) -> TableRow,
    ) -> Self {
        let (shown, rest) = items.split_at(most.min(items.len()));
        let left_out = (rest.len() as u64, rest.iter().map(bytes).fold(0, u64::saturating_add));
        Self { left_out, ..Self::new(headings, shown.iter().map(row)) }
    }

    pub fn ending_in(self, last_column: LastColumn) -> Self {
        Self { last_column, ..self }
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.last_column == LastColumn::Sentence {
            for (sentence, others) in self.rows.iter().filter_map(|row| row.cells.split_last()) {
                writeln!(out, "  {}\n    {sentence}", others.join(", ").trim_end_matches(", "))?;
            }
        } else if !self.rows.is_empty() {
            let headings: Vec<String> = self.headings.iter().map(|heading| heading.to_uppercase()).collect();
            let headings: Vec<&str> = headings.iter().map(String::as_str).collect();
            table(out, &headings, self.rows.iter().map(|row| row.cells.clone()))?;
        }
        if let (rows @ 1.., bytes) = self.left_out {
            let rows = count(rows, "smaller row", "smaller rows");
            writeln!(out, "  and {} in {rows}; --json has everything", Bytes(bytes))?;
        }
        Ok(())
    }
}

pub struct TableRow {
    pub(super) cells: Vec<String>,
    pub(super) tone: Tone,
    /// On the page: a command or a key, on a line of its own.
    pub(super) remark: Option<String>,
}

impl TableRow {
    pub fn new(cells: &[&dyn Display]) -> Self {
        let cells = cells.iter().map(|cell| Escaped(&cell.to_string()).to_string()).collect();
        Self { cells, tone: Tone::Plain, remark: None }
    }

    pub fn tone(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }

    pub fn remark(self, remark: Option<String>) -> Self {
        Self { remark: remark.map(|remark| Escaped(&remark).to_string()), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_terminal_builds_only_the_rows_that_it_shows_and_adds_up_the_rest() {
        let row = |&bytes: &u64| {
            assert_eq!(bytes, 9);
            TableRow::new(&[&bytes, &"\x1b"])
        };
        let table = Table::of_largest(&[">Size", "Key"], &[9, 2, 1], Medium::Terminal.rows(1), |&bytes| bytes, row);
        let mut out = Vec::new();
        table.text(&mut out).unwrap();
        let expected = "  SIZE  KEY\n     9  \\u{1b}\n  and 3 B in 2 smaller rows; --json has everything\n";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }

    #[test]
    fn a_list_that_is_cut_says_so() {
        let keys = |most, all| KeyList::new("", ["a", "b"].iter(), most, all).keys.join(",");
        assert_eq!([keys(2, None), keys(1, None), keys(5, Some(7))], ["a,b", "a,and more", "a,b,and 5 more"]);
    }
}
