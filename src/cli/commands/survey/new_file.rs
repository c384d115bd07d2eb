//! A draft that the survey writes. It never replaces a file, which someone may have edited.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use crate::domain::error::Error;
use crate::domain::text::Escaped;

pub struct NewFile<'a> {
    flag: &'static str,
    pub path: &'a Path,
}

impl<'a> NewFile<'a> {
    /// Before the survey, so that it is not made in vain.
    pub fn check(flag: &'static str, path: &'a Path) -> Result<Self, Error> {
        let file = Self { flag, path };
        match File::create_new(path).and_then(|_| fs::remove_file(path)) {
            Ok(()) => Ok(file),
            Err(error) => Err(Error::Usage(file.failure(&cause(&error)).to_string())),
        }
    }

    pub fn write(&self, text: &str) -> Result<(), Error> {
        let written = File::create_new(self.path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|error| self.failure(&cause(&error)))
    }

    pub fn failure(&self, why: &str) -> Error {
        Error::Failed(format!("cannot write {} {self}: {why}", self.flag))
    }
}

impl Display for NewFile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped(&self.path.to_string_lossy()).fmt(f)
    }
}

fn cause(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::AlreadyExists => "it exists, and may have been edited: remove it, or name another file".into(),
        _ => format!("{error}; check the path and the disk"),
    }
}
