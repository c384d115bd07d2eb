//! The file that `--html` names.

use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use askama::Template;
use tempfile::NamedTempFile;

use super::Document;
use crate::domain::error::Error;
use crate::domain::text::Escaped;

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
        let write = || {
            let page = document.render().map_err(io::Error::other)?;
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
