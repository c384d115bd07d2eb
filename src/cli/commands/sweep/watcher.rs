//! What follows a sweep as it works: the progress bar, the audit file, the shapes of the keys, and their storage.

use std::cell::{Cell, OnceCell, RefCell};
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;

use super::args::Args;
use super::storage::Storage;
use crate::cli::logs::BARS;
use crate::cli::output::json_line;
use crate::cli::progress;
use crate::domain::audit::{Attribution, AuditRecord, attribute};
use crate::domain::error::Error;
use crate::domain::prefix::Scope;
use crate::domain::row::Size;
use crate::domain::text::{Bytes, Escaped, quoted};
use crate::engine::custom::Suggestion;
use crate::job::Observer;
use crate::site::Site;
use crate::store::Entry;

const SCANNING: &str = "{spinner} Scanning: {human_pos} objects {msg}";
const WORKING: &str = "{prefix} {wide_bar} {human_pos}/{human_len} objects, {msg}, {eta} left";
/// Among several sites, the small ones come and go too fast to be read.
const OBJECTS_WORTH_A_BAR: u64 = 1000;

pub struct Watcher {
    bar: ProgressBar,
    /// After how many objects the bar appears, if it is still to.
    shown_from: Cell<Option<u64>>,
    bytes: Cell<u64>,
    decided: Cell<bool>,
    audit: Option<(PathBuf, File)>,
    /// Who sweeps, for the audit file.
    pub by: OnceCell<Attribution>,
    /// Where a custom layout has no pattern of files.
    suggestion: Option<RefCell<Suggestion>>,
    pub storage: RefCell<Storage>,
}

impl Watcher {
    /// A dry run deletes nothing, so it leaves the audit file alone.
    pub fn start(args: &Args, site: &Site) -> Result<Self, Error> {
        let mut audit = None;
        if let Some(path) = args.audit.as_ref().filter(|_| !site.is_dry_run()) {
            audit = Some((path.clone(), open(path).map_err(|error| Error::Failed(cannot_write(path, &error)))?));
        }
        let bar = ProgressBar::hidden().with_prefix(if site.is_dry_run() { "Checking" } else { "Deleting" });
        let shown_from = match (args.every, &args.sites) {
            (Some(_), _) => None,
            (None, Some(_)) => Some(OBJECTS_WORTH_A_BAR),
            (None, None) => Some(0),
        };
        let suggestion = site.scopes().any(Scope::lacks_files).then(RefCell::default);
        let watcher = Self {
            bar,
            shown_from: shown_from.into(),
            bytes: Cell::new(0),
            decided: Cell::new(false),
            audit,
            by: OnceCell::new(),
            suggestion,
            storage: RefCell::default(),
        };
        watcher.restyle(SCANNING);
        watcher.show_when_due();
        Ok(watcher)
    }

    /// Whether deleting may have begun.
    pub fn has_decided(&self) -> bool {
        self.decided.get()
    }

    /// Why everything is kept, and what to give as `--files`.
    pub fn files_advice(&self) -> Option<String> {
        let suggestion = self.suggestion.as_ref()?.borrow();
        let advice = match (&suggestion.unexpected_key, suggestion.pattern()) {
            (Some(key), _) => format!(
                "{} looks like a table's, or like Trino's, so check the root, --layout and --engine first",
                Escaped(key)
            ),
            (None, Some(pattern)) => {
                format!("if all the keys that were seen are scratch, look again with --files {}", quoted(&pattern))
            }
            (None, None) => "give it a regular expression for the keys below a query's directory".into(),
        };
        Some(format!("everything is kept until --files says which keys are scratch: {advice}"))
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }

    fn restyle(&self, template: &str) {
        if let Ok(style) = ProgressStyle::with_template(template) {
            self.bar.set_style(style);
        }
    }

    fn advance(&self, more: Size) {
        self.bytes.set(self.bytes.get().saturating_add(more.bytes));
        self.bar.set_message(Bytes(self.bytes.get()).to_string());
        self.bar.inc(more.objects);
        self.show_when_due();
    }

    fn show_when_due(&self) {
        if self.shown_from.get().is_some_and(|objects| self.bar.position() >= objects) {
            self.shown_from.set(None);
            progress::show(&self.bar);
        }
    }
}

impl Observer for Watcher {
    fn scanned(&self, more: Size) {
        self.advance(more);
    }

    fn listed(&self, scope: &Scope, entries: &[Entry]) {
        self.storage.borrow_mut().add(scope, entries, Timestamp::now());
        if let Some(suggestion) = self.suggestion.as_ref().filter(|_| scope.lacks_files()) {
            for entry in entries {
                suggestion.borrow_mut().add(scope, &entry.key);
            }
        }
    }

    fn planned(&self, more: Size) {
        if !self.decided.replace(true) {
            self.bytes.set(0);
            self.bar.reset();
            self.bar.set_length(0);
            self.advance(Size::default());
            self.restyle(WORKING);
        }
        self.bar.inc_length(more.objects);
    }

    fn freed(&self, more: Size) {
        self.advance(more);
    }

    fn audit(&self, records: &[AuditRecord]) -> Result<(), String> {
        let Some((path, file)) = &self.audit else { return Ok(()) };
        append(file, &attribute(records, self.by.get())).map_err(|error| cannot_write(path, &error))
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.finish();
        BARS.remove(&self.bar);
    }
}

/// A line that a crash or a full disk has torn is ended, so that it does not take the next one with it.
fn open(path: &Path) -> io::Result<File> {
    let mut file = OpenOptions::new().append(true).create(true).open(path)?;
    let (length, mut last) = (file.metadata()?.len(), [b'\n']);
    if length > 0 && File::open(path).and_then(|old| old.read_exact_at(&mut last, length - 1)).is_ok() && last != *b"\n"
    {
        file.write_all(b"\n")?;
    }
    Ok(file)
}

/// One write, so that sweeps which share a file do not mix their lines; and on disk before any key goes.
fn append(mut file: &File, records: &[AuditRecord]) -> io::Result<()> {
    let mut lines = Vec::new();
    records.iter().try_for_each(|record| json_line(&mut lines, record))?;
    file.write_all(&lines)?;
    if file.metadata()?.is_file() { file.sync_data() } else { Ok(()) }
}

fn cannot_write(path: &Path, error: &io::Error) -> String {
    format!(
        "cannot write to --audit {}: {error}; nothing is deleted without its line, so check the path and the disk",
        Escaped(&path.to_string_lossy())
    )
}
