//! The operator's word, and the files that carry it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;

use jiff::Timestamp;

use super::args::Args;
use crate::domain::BadInput;
use crate::domain::input::running;
use crate::domain::liveness::{OperatorClaims, RunningFile};
use crate::domain::text::{Bytes, Escaped};
use crate::engine::manual;
use crate::engine::registry::Engine;

const LARGEST_LIST: u64 = 16 << 20;

/// Refuses flags that make no sense together.
pub fn check(args: &Args) -> Result<(), BadInput> {
    let has_word = args.running.is_some() || !args.dead_host.is_empty() || args.cluster_stopped;
    let real = |path: &Option<std::path::PathBuf>| path.as_ref()?.canonicalize().ok().filter(|path| path.is_file());
    let problem = if !has_word && args.coordinator.is_empty() {
        "nothing is deleted without evidence: add --coordinator URL, --running FILE, --dead-host NAME or --cluster-stopped"
    } else if has_word && args.every.is_some() {
        "--running, --dead-host and --cluster-stopped are true only now, so --every cannot repeat them: use --coordinator"
    } else if args.running.is_some() && args.running == args.only {
        "--running and --only need a file each"
    } else if real(&args.audit).is_some_and(|audit| [real(&args.running), real(&args.only)].contains(&Some(audit))) {
        "--audit would append to a file that is also read: give it a file of its own"
    } else if args.html.is_some() && [&args.running, &args.only, &args.audit].contains(&&args.html) {
        "--html would replace a file that this sweep needs: give it a file of its own"
    } else {
        return Ok(());
    };
    Err(BadInput(problem.into()))
}

pub fn word(args: &Args, engine: &Engine, started: Timestamp) -> Result<OperatorClaims, BadInput> {
    let running = args.running.as_deref().map(|path| {
        let (bytes, modified) = read("--running", path, LARGEST_LIST)?;
        let queries = running::parse(&bytes, &*engine.layout).map_err(|why| refuse("--running", path, &why))?;
        // A pipe has no date, and whatever fills it began no earlier than this command.
        Ok(RunningFile { queries, saved: modified.map_or(started, |modified| modified.min(started)) })
    });
    manual::word(engine, running.transpose()?, &args.dead_host, args.cluster_stopped)
}

/// A file, or standard input for `-`; and when it was saved, if it is a regular file.
pub fn read(flag: &str, path: &Path, limit: u64) -> Result<(Vec<u8>, Option<Timestamp>), BadInput> {
    let read = || -> io::Result<_> {
        let file = match path == Path::new("-") {
            true => File::from(io::stdin().as_fd().try_clone_to_owned()?),
            false => File::open(path)?,
        };
        // Asked first: a list must not get the date of a later one that is saved over it meanwhile.
        let metadata = file.metadata()?;
        let modified = metadata.is_file().then(|| metadata.modified()).transpose()?;
        let mut bytes = Vec::new();
        if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
            return Err(io::Error::other(format!("it is larger than {}", Bytes(limit))));
        }
        Ok((bytes, modified.map(|time| Timestamp::try_from(time).unwrap_or(Timestamp::MIN))))
    };
    read().map_err(|error| refuse(flag, path, &format!("cannot read it: {error}; check the path")))
}

pub fn refuse(flag: &str, path: &Path, why: &dyn std::fmt::Display) -> BadInput {
    BadInput(format!("{flag} {}: {why}", Escaped(&path.to_string_lossy())))
}
