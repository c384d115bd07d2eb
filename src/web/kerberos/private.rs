//! The library reads keytabs and settings only from files, and ours may come from a secret or a pipe.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

/// A file that only this user can read, until it is dropped.
pub struct PrivateFile {
    pub path: String,
    /// Without it, the file is on a disk.
    in_memory: Option<File>,
}

impl PrivateFile {
    pub fn new(contents: &[u8]) -> io::Result<Self> {
        Self::in_memory(contents).or_else(|_| Self::on_disk(contents))
    }

    /// It needs no directory that can be written, and not even a killed process leaves it behind.
    #[cfg(target_os = "linux")]
    fn in_memory(contents: &[u8]) -> io::Result<Self> {
        use rustix::fs::{MemfdFlags, Mode, fchmod, memfd_create};

        let mut file = File::from(memfd_create("kerberos", MemfdFlags::CLOEXEC)?);
        fchmod(&file, Mode::RUSR | Mode::WUSR)?;
        file.write_all(contents)?;
        let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file));
        File::open(&path).map(|_| Self { path, in_memory: Some(file) })
    }

    #[cfg(not(target_os = "linux"))]
    fn in_memory(_: &[u8]) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn on_disk(contents: &[u8]) -> io::Result<Self> {
        let path = format!("{}/scratch-reaper-{:032x}", std::env::temp_dir().display(), fastrand::u128(..));
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        let made = Self { path, in_memory: None };
        file.write_all(contents).map(|()| made)
    }
}

impl Drop for PrivateFile {
    fn drop(&mut self) {
        if self.in_memory.is_none() {
            let _already_gone = fs::remove_file(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn nobody_else_can_read_it_and_it_does_not_stay() {
        for make in [PrivateFile::new, PrivateFile::on_disk] {
            let file = make(b"hunter2").unwrap();
            let path = file.path.clone();
            assert_eq!(fs::read(&path).unwrap(), b"hunter2");
            assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0);
            drop(file);
            assert!(path.starts_with("/proc/") || !fs::exists(&path).unwrap());
        }
    }
}
