//! A document as a page, for people who do not use a terminal, and the file that `--html` names.
//!
//! A page has no script and loads nothing. Every string in it is taken for outside text: the template escapes it, and
//! characters that would reorder or hide their neighbours are spelled out.

use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use askama::Template;
use tempfile::NamedTempFile;

use super::document::{Document, Group, LastColumn, Section, Table, TableRow, Tone};
use crate::domain::error::Error;
use crate::domain::text::{Escaped, Number};

/// So many rows are in view. The others are folded, so that a browser lays them out only when asked.
const IN_VIEW: usize = 25;
const IN_A_FOLD: usize = 1000;

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    document: &'a Document,
    subject: Escaped<'a>,
}

/// The items in folds, each with the numbers of its first and last. The first fold is in view.
fn folds<T>(items: &[T]) -> Vec<(String, &[T])> {
    let (mut folds, mut start) = (Vec::new(), 0);
    while start < items.len() {
        let end = items.len().min(if start == 0 { IN_VIEW } else { (start / IN_A_FOLD + 1) * IN_A_FOLD });
        folds.push((format!("{} to {}", Number(start as u64 + 1), Number(end as u64)), &items[start..end]));
        start = end;
    }
    folds
}

impl Section {
    fn folds(&self) -> Vec<(String, &[Group])> {
        folds(&self.groups)
    }

    /// Whether all its groups fit in view unfolded.
    fn is_open(&self) -> bool {
        self.groups.iter().map(|group| group.table.rows.len().max(1)).sum::<usize>() <= IN_VIEW
    }

    /// Empty if all groups are in view.
    fn caption(&self) -> String {
        let all = Number(self.groups.len() as u64);
        if self.groups.len() > IN_VIEW { format!("These are the largest {IN_VIEW} of {all}.") } else { String::new() }
    }
}

impl Tone {
    fn class(&self) -> &'static str {
        match self {
            Self::Main => "main",
            Self::Plain => "plain",
            Self::Bad => "bad",
        }
    }
}

impl Table {
    /// Each heading, with the class of its cells.
    fn columns(&self) -> Vec<(&'static str, &'static str)> {
        let column = |(index, heading): (usize, &&'static str)| match heading.strip_prefix('>') {
            Some(heading) => (heading, "n"),
            None if index + 1 < self.headings.len() => (*heading, "word"),
            None => (*heading, if self.last_column == LastColumn::Key { "key" } else { "prose" }),
        };
        self.headings.iter().enumerate().map(column).collect()
    }

    fn folds(&self) -> Vec<(String, &[TableRow])> {
        folds(&self.rows)
    }

    /// Empty if all rows are in view.
    fn caption(&self) -> String {
        let (held, (left_out, _)) = (self.rows.len() as u64, self.left_out);
        let mut caption = String::new();
        if self.rows.len() > IN_VIEW {
            caption += &format!("These are the first {IN_VIEW} of {} rows.", Number(held + left_out));
        }
        if left_out > 0 {
            caption += &format!(" The page has {}; --json has all.", Number(held));
        }
        caption
    }
}

pub struct PageFile(PathBuf);

impl PageFile {
    /// Before the work, so that a mistyped path loses no report. It leaves the file as it is.
    pub fn check(path: &Path) -> Result<Self, Error> {
        let (file, old) = (Self(path.into()), fs::metadata(path).ok());
        let is_page =
            path.extension().is_some_and(|kind| ["html", "htm"].iter().any(|page| kind.eq_ignore_ascii_case(page)));
        let opened = match old {
            Some(old) if old.is_file() && old.len() > 0 && !is_page && !starts_as_page(path) => {
                return Err(Error::Usage(file.refusal("it exists, and is no page: name a file that ends in .html")));
            }
            // Opening a pipe would end it for its reader.
            Some(old) if !old.is_file() && !old.is_dir() => Ok(()),
            Some(_) => OpenOptions::new()
                .append(true)
                .open(path)
                .and_then(|_| draft_beside(&fs::canonicalize(path)?))
                .map(drop),
            None => fs::File::create_new(path).and_then(|_| fs::remove_file(path)),
        };
        opened.map_err(|error| Error::Usage(file.failure(&error)))?;
        Ok(file)
    }

    pub fn write(&self, document: &Document) -> Result<(), Error> {
        let page = Page { document, subject: Escaped(&document.subject) };
        let write = || {
            let page = page.render().map_err(io::Error::other)?;
            replace(&self.0, &page.lines().map(|line| format!("{}\n", Escaped(line))).collect::<String>())
        };
        write().map_err(|error| Error::Failed(self.failure(&error)))
    }

    fn failure(&self, error: &io::Error) -> String {
        self.refusal(&format!("{error}; check the path and the disk"))
    }

    fn refusal(&self, why: &str) -> String {
        format!("cannot write --html {}: {why}", Escaped(&self.0.to_string_lossy()))
    }
}

/// A file gets the whole page, or stays as it was. A link stays a link.
fn replace(path: &Path, page: &str) -> io::Result<()> {
    let (path, old) = match fs::metadata(path) {
        Ok(old) if !old.is_file() => return fs::write(path, page),
        Ok(old) => (fs::canonicalize(path)?, Some(old)),
        Err(_) => (std::path::absolute(path)?, None),
    };
    let mut draft = draft_beside(&path)?;
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(page.as_bytes())?;
    draft.as_file().sync_data()?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

/// In the same directory, so that it can be renamed, and with the permissions of any new file.
fn draft_beside(path: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(path.parent().unwrap_or(path))
}

fn starts_as_page(path: &Path) -> bool {
    let mut start = [0; 15];
    fs::File::open(path).and_then(|mut file| io::Read::read_exact(&mut file, &mut start)).is_ok()
        && start == *b"<!doctype html>"
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::output::document::Medium;

    #[test]
    fn each_row_is_in_one_fold_and_those_beyond_the_most_are_counted() {
        let table = Table::of_largest(&["Key"], &[0; 25_002], Medium::Page.rows(1), |_| 1, |key| TableRow::new(&[key]));
        let folds = table.folds();
        assert_eq!([&folds[0].0, &folds[1].0, &folds[2].0], ["1 to 25", "26 to 1,000", "1,001 to 2,000"]);
        assert_eq!(folds.iter().map(|(_, rows)| rows.len()).sum::<usize>(), 25_000);
        assert!(table.caption().contains("of 25,002 rows. The page has 25,000;"));
    }
}
