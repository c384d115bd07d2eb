//! Opening directories below a root without following a link, at any depth.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

const DIRECTORY: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
/// The deepest so many levels stay open, and one in so many above them: a deep tree neither uses up the process's
/// descriptors nor is walked from the top for each step back.
const SPAN: usize = 64;

/// A position in a tree.
pub struct Walker {
    root: OwnedFd,
    /// The path below the root: names, each with its `/`.
    path: String,
    /// Open ancestors, outermost first.
    open: Vec<Level>,
}

struct Level {
    depth: usize,
    /// How much of the path names this directory.
    len: usize,
    directory: OwnedFd,
}

impl Walker {
    /// The root is as the operator gave it, so links in its path are followed.
    pub fn open(root: &str) -> Result<Self, Errno> {
        Ok(Self { root: rustix::fs::open(root, DIRECTORY, Mode::empty())?, path: String::new(), open: Vec::new() })
    }

    /// Moves to `path`, which is names below the root, each with its `/`.
    pub fn enter(&mut self, path: &str) -> Result<BorrowedFd<'_>, Errno> {
        while self.open.last().is_some_and(|level| path.get(..level.len) != self.path.get(..level.len)) {
            self.open.pop();
        }
        path.clone_into(&mut self.path);
        let (mut depth, mut len) = self.open.last().map_or((0, 0), |level| (level.depth, level.len));
        for name in path.get(len..).unwrap_or_default().split_terminator('/') {
            let directory = rustix::fs::openat(self.here(), name, DIRECTORY | OFlags::NOFOLLOW, Mode::empty())?;
            (depth, len) = (depth + 1, len + name.len() + 1);
            self.open.push(Level { depth, len, directory });
            self.open.retain(|level| level.depth % SPAN == 0 || level.depth + SPAN > depth);
        }
        Ok(self.here())
    }

    fn here(&self) -> BorrowedFd<'_> {
        self.open.last().map_or(&self.root, |level| &level.directory).as_fd()
    }
}
