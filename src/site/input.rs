//! Reads a file that the operator names, up to a limit.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Take};
use std::os::fd::AsFd;
use std::path::Path;

use jiff::Timestamp;

use crate::domain::BadInput;
use crate::domain::text::{Bytes, Escaped};

/// A file that fails once it has given more than its limit.
pub struct Capped {
    file: Take<File>,
    limit: u64,
    pub saved: Saved,
}

pub struct Contents {
    pub bytes: Vec<u8>,
    pub saved: Saved,
}

/// When a file was last written, if it is a regular one.
#[derive(Clone, Copy)]
pub struct Saved(Option<Timestamp>);

impl Saved {
    /// A pipe has no date, and whatever fills it began no earlier than the command, which `started` then.
    pub fn or(self, started: Timestamp) -> Timestamp {
        self.0.map_or(started, |modified| modified.min(started))
    }
}

impl Capped {
    /// A regular file that is too large is refused unread.
    fn new(file: File, limit: u64) -> io::Result<Self> {
        // Asked first: a list must not get the date of a later one that is saved over it meanwhile.
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() > limit {
            return Err(too_large(limit));
        }
        let modified = metadata.is_file().then(|| metadata.modified()).transpose()?;
        let saved = Saved(modified.map(|time| Timestamp::try_from(time).unwrap_or(Timestamp::MIN)));
        Ok(Self { file: file.take(limit + 1), limit, saved })
    }

    fn whole(mut self) -> io::Result<Contents> {
        let mut bytes = Vec::new();
        self.read_to_end(&mut bytes)?;
        Ok(Contents { bytes, saved: self.saved })
    }
}

impl Read for Capped {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        if self.file.limit() == 0 { Err(too_large(self.limit)) } else { Ok(length) }
    }
}

fn too_large(limit: u64) -> io::Error {
    io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than {}", Bytes(limit)))
}

pub fn read_capped(file: File, limit: u64) -> io::Result<Contents> {
    Capped::new(file, limit)?.whole()
}

/// `-` is standard input. An error begins with `what`, such as the flag.
pub fn open(what: &str, path: &Path, limit: u64) -> Result<Capped, BadInput> {
    let file = if path == Path::new("-") {
        io::stdin().as_fd().try_clone_to_owned().map(File::from)
    } else {
        File::open(path)
    };
    file.and_then(|file| Capped::new(file, limit)).map_err(|error| cannot_read(what, path, &error))
}

/// The same, and reads it whole.
pub fn read(what: &str, path: &Path, limit: u64) -> Result<Contents, BadInput> {
    open(what, path, limit)?.whole().map_err(|error| cannot_read(what, path, &error))
}

pub fn cannot_read(what: &str, path: &Path, error: &io::Error) -> BadInput {
    let also = if error.kind() == ErrorKind::FileTooLarge { ", or split the work" } else { "" };
    refuse(what, path, format!("cannot read it: {error}; check the path{also}"))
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
