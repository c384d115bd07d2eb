//! Reads a file that the operator names, up to a limit.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;

use jiff::Timestamp;

use crate::domain::BadInput;
use crate::domain::text::{Bytes, Escaped};

pub struct Contents {
    pub bytes: Vec<u8>,
    /// `None` unless it is a regular file.
    modified: Option<Timestamp>,
}

impl Contents {
    /// A pipe has no date, and whatever fills it began no earlier than the command, which `started` then.
    pub fn saved(&self, started: Timestamp) -> Timestamp {
        self.modified.map_or(started, |modified| modified.min(started))
    }
}

pub fn read_capped(file: File, limit: u64) -> io::Result<Contents> {
    // Asked first: a list must not get the date of a later one that is saved over it meanwhile.
    let metadata = file.metadata()?;
    let modified = metadata.is_file().then(|| metadata.modified()).transpose()?;
    let mut bytes = Vec::new();
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("it is larger than {}", Bytes(limit))));
    }
    Ok(Contents { bytes, modified: modified.map(|time| Timestamp::try_from(time).unwrap_or(Timestamp::MIN)) })
}

/// `-` is standard input. An error begins with `what`, such as the flag.
pub fn read(what: &str, path: &Path, limit: u64) -> Result<Contents, BadInput> {
    let file = if path == Path::new("-") {
        io::stdin().as_fd().try_clone_to_owned().map(File::from)
    } else {
        File::open(path)
    };
    let contents = file.and_then(|file| read_capped(file, limit));
    contents.map_err(|error| refuse(what, path, format!("cannot read it: {error}; check the path")))
}

/// The same, for a file in UTF-8.
pub fn read_text(what: &str, path: &Path, limit: u64) -> Result<String, BadInput> {
    let text = String::from_utf8(read(what, path, limit)?.bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| refuse(what, path, "it is not UTF-8: save it as that"))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

pub fn refuse(what: &str, path: &Path, why: impl Display) -> BadInput {
    BadInput(format!("{what} {}: {why}", Escaped(&path.to_string_lossy())))
}
