//! Spill directories on local disks.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use jiff::Timestamp;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps};
use scratch_reaper::domain::diagnostic::Diagnostic;
use scratch_reaper::domain::liveness::OperatorClaims;
use scratch_reaper::domain::prefix::Root;
use scratch_reaper::engine::registry::Engine;
use scratch_reaper::job::Stop;
use scratch_reaper::job::clock::SystemClock;
use scratch_reaper::job::one_shot::{self, Operator, Ports, RunLimits};
use scratch_reaper::job::orders::ObeyedStacks;
use scratch_reaper::job::report::DeleteReport;
use scratch_reaper::ledger::memory::MemoryLedger;
use scratch_reaper::site::{self, Description};
use scratch_reaper::store::local::{LocalStore, NOT_EMPTY};
use scratch_reaper::store::{Cursor, Depth, Entry, Kind, Page, Severity, Store, StoreError};
use scratch_reaper::web::Access;
use tempfile::TempDir;
use tokio::sync::Barrier;

use crate::engine::Frontend;

/// A disk with a `spill` directory.
struct Disk {
    home: TempDir,
    root: Root,
    spy: Arc<Spy>,
}

/// What happens between a sweep and its store.
#[derive(Default)]
struct Spy {
    rmdirs: Mutex<Vec<String>>,
    /// The next `rmdir` meets this twice before it is made: to let a writer in, and to wait until it is done.
    barrier: Mutex<Option<Arc<Barrier>>>,
}

/// A local store on which a directory named `stuck` cannot be removed. Permissions would not stop a test run by root.
struct Spied(LocalStore, Arc<Spy>);

#[async_trait]
impl Store for Spied {
    async fn list(&self, prefix: &str, depth: Depth, from: Option<&Cursor>) -> Result<Page, StoreError> {
        self.0.list(prefix, depth, from).await
    }

    async fn uploads(&self, prefix: &str, from: Option<&Cursor>) -> Result<Page, StoreError> {
        self.0.uploads(prefix, from).await
    }

    fn guards_directories(&self) -> bool {
        self.0.guards_directories()
    }

    async fn delete(&self, entries: &[&Entry]) -> Vec<(usize, StoreError)> {
        let barrier = self.1.barrier.lock().unwrap().take();
        if let Some(barrier) = barrier {
            barrier.wait().await;
            barrier.wait().await;
        }
        let mut stayed = Vec::new();
        for (position, entry) in entries.iter().enumerate() {
            self.1.rmdirs.lock().unwrap().push(entry.key.clone());
            let error = match entry.key.ends_with("/stuck/") {
                true => Some(StoreError {
                    code: "Stuck".into(),
                    severity: Severity::Lasting,
                    diagnostic: Diagnostic::new("stuck", "free it"),
                }),
                false => self.0.delete(&[entry]).await.pop().map(|(_, error)| error),
            };
            stayed.extend(error.map(|error| (position, error)));
        }
        stayed
    }
}

impl Disk {
    /// Names that end in `/` become directories, and the others files.
    fn with(names: &[&str]) -> Self {
        let home = TempDir::new().unwrap();
        let root = Root::local(home.path().join("spill").to_str().unwrap()).unwrap();
        let disk = Self { home, root, spy: Arc::default() };
        disk.add(&[""]);
        disk.add(names);
        disk
    }

    fn add(&self, names: &[&str]) {
        for key in names.iter().map(|name| self.key(name)) {
            fs::create_dir_all(key.rsplit_once('/').unwrap().0).unwrap();
            if !key.ends_with('/') {
                fs::write(key, "spilled").unwrap();
            }
        }
    }

    fn key(&self, name: &str) -> String {
        [self.root.path(), name].concat()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.key(name).into()
    }

    fn store(&self) -> LocalStore {
        LocalStore::new(&self.root)
    }

    fn directory(&self, name: &str) -> Entry {
        Entry::new(self.key(name), Kind::Object { version: None }, 0, None)
    }

    fn age_an_hour(&self) {
        let then = Timespec { tv_sec: Timestamp::now().as_second() - 3600, tv_nsec: 0 };
        let times = Timestamps { last_access: then, last_modification: then };
        for path in tree(self.home.path()) {
            rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW).unwrap();
        }
    }

    /// Everything below the root, as the standard library sees it.
    fn names(&self) -> Vec<String> {
        let name = |path: &PathBuf| {
            let slash = if path.symlink_metadata().unwrap().is_dir() { "/" } else { "" };
            format!("{}{slash}", path.strip_prefix(self.root.path()).unwrap().display())
        };
        tree(&self.path("")).iter().map(name).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The listed names, sorted, with `!` before those that are never deleted.
    async fn listed(&self, prefix: &str, depth: Depth) -> Vec<String> {
        let page = self.store().list(&self.key(prefix), depth, None).await.unwrap();
        let name = |key: &str| key.strip_prefix(self.root.path()).unwrap().to_owned();
        let mark = |entry: &Entry| if entry.kind == Kind::Fixed { "!" } else { "" };
        let entries = page.entries.iter().map(|entry| format!("{}{}", mark(entry), name(&entry.key)));
        let mut names: Vec<_> = entries.chain(page.directories.iter().map(|key| format!(">{}", name(key)))).collect();
        names.sort();
        names
    }

    async fn rmdir(&self, name: &str) -> Option<String> {
        self.store().delete(&[&self.directory(name)]).await.pop().map(|(_, error)| error.code)
    }
}

fn tree(top: &Path) -> Vec<PathBuf> {
    let below = |item: std::io::Result<fs::DirEntry>| {
        let item = item.unwrap();
        let inside = if item.file_type().unwrap().is_dir() { tree(&item.path()) } else { Vec::new() };
        inside.into_iter().chain([item.path()])
    };
    fs::read_dir(top).unwrap().flat_map(below).collect()
}

#[tokio::test]
async fn a_listing_has_the_keys_that_start_with_the_prefix() {
    let disk = Disk::with(&["a1-b2/x/0", "a1-b2/y/", "a1-b20/", "c3-d4/", "note"]);
    assert_eq!(disk.listed("a1-b2/", Depth::All).await, ["!a1-b2/x/0", "a1-b2/", "a1-b2/x/", "a1-b2/y/"]);
    assert_eq!(disk.listed("a1", Depth::All).await, ["!a1-b2/x/0", "a1-b2/", "a1-b2/x/", "a1-b2/y/", "a1-b20/"]);
    assert_eq!(disk.listed("", Depth::Children).await, ["!note", ">a1-b2/", ">a1-b20/", ">c3-d4/"]);
    assert_eq!(disk.listed("a1-b2/", Depth::Children).await, [">a1-b2/x/", ">a1-b2/y/", "a1-b2/"]);
    for nothing in ["gone/", "note/", "../"] {
        assert_eq!(disk.listed(nothing, Depth::All).await, [""; 0]);
    }
}

#[tokio::test]
async fn links_and_names_that_are_not_utf8_are_listed_as_fixed_and_never_entered() {
    let disk = Disk::with(&["q/", "../elsewhere/empty/"]);
    symlink(disk.home.path().join("elsewhere"), disk.path("q/link")).unwrap();
    fs::create_dir_all(disk.path("q").join(OsStr::from_bytes(b"\xff/empty"))).unwrap();
    assert_eq!(disk.listed("", Depth::All).await, ["!q/link", "!q/\u{fffd}", "q/"]);
    assert_eq!(disk.listed("q/link/", Depth::All).await, [""; 0]);
}

#[tokio::test]
async fn a_directory_that_becomes_a_link_after_the_listing_is_not_followed() {
    let disk = Disk::with(&["../elsewhere/empty/"]);
    symlink(disk.home.path().join("elsewhere"), disk.path("q")).unwrap();
    for name in ["q/empty/", "q/"] {
        assert_eq!(disk.rmdir(name).await.as_deref(), Some(NOT_EMPTY));
    }
    assert!(disk.path("q/empty").is_dir());
}

#[tokio::test]
async fn only_an_empty_directory_below_the_root_is_removed() {
    let disk = Disk::with(&["../beside/"]);
    for name in ["", "../beside/", "./", "/"] {
        assert_eq!(disk.rmdir(name).await.as_deref(), Some("Refused"), "{name}");
    }
    disk.add(&["q/file", "empty/"]);
    assert_eq!(disk.rmdir("q/file").await.as_deref(), Some("Refused"));
    assert_eq!(disk.rmdir("q/file/").await.as_deref(), Some(NOT_EMPTY));
    assert_eq!(disk.rmdir("q/").await.as_deref(), Some(NOT_EMPTY));
    assert_eq!(disk.rmdir("empty/").await, None);
    assert_eq!(disk.names(), ["q/", "q/file"]);
    assert!(disk.path("../beside").is_dir());
}

#[tokio::test]
async fn a_directory_that_is_already_gone_is_a_success() {
    let disk = Disk::with(&[]);
    assert_eq!((disk.rmdir("q/").await, disk.rmdir("q/nested/").await), (None, None));
}

#[tokio::test]
async fn a_root_that_is_missing_or_a_file_is_an_error_that_names_it() {
    let disk = Disk::with(&["file"]);
    for (name, code) in [("missing", "NotFound"), ("file", "NotADirectory")] {
        let root = Root::local(&disk.key(name)).unwrap();
        let error = LocalStore::new(&root).list(root.path(), Depth::All, None).await.unwrap_err();
        assert!(error.code == code && error.to_string().contains(root.path()), "{error}");
    }
}

fn chain(name: &str, depth: usize) -> Disk {
    let disk = Disk::with(&[]);
    let mut here = rustix::fs::open(disk.root.path(), OFlags::DIRECTORY, Mode::empty()).unwrap();
    for _ in 0..depth {
        rustix::fs::mkdirat(&here, name, Mode::RWXU).unwrap();
        here = rustix::fs::openat(&here, name, OFlags::DIRECTORY, Mode::empty()).unwrap();
    }
    disk
}

#[tokio::test]
async fn a_tree_beyond_the_limit_is_named_in_a_short_warning_and_its_deepest_directory_is_fixed() {
    for (name, read) in [("d".into(), 4000), ("d".repeat(255), 512)] {
        let (disk, name): (_, String) = (chain(&name, read + 2), name);
        let store = disk.store();
        let entries = store.list(disk.root.path(), Depth::All, None).await.unwrap().entries;
        assert_eq!((entries.len(), &entries[read].kind), (read + 1, &scratch_reaper::store::Kind::Fixed));
        let warning = store.warnings().concat();
        assert!(warning.contains(&format!("depth of {read} levels")) && warning.len() < 500, "{warning}");
        assert!(
            std::process::Command::new("rm")
                .args(["-r", &format!("{}{name}", disk.root.path())])
                .status()
                .unwrap()
                .success()
        );
    }
}

#[tokio::test]
async fn a_tree_deeper_than_any_path_may_be_long_goes() {
    const DEPTH: usize = 2500;
    let disk = chain("d", DEPTH);
    let mut entries = disk.store().list(disk.root.path(), Depth::All, None).await.unwrap().entries;
    assert_eq!(entries.len(), DEPTH);
    entries.sort_by(|a, b| b.key.cmp(&a.key));
    for batch in entries.chunks(1000) {
        assert_eq!(disk.store().delete(&batch.iter().collect::<Vec<_>>()).await, []);
    }
    assert_eq!(disk.names(), [""; 0]);
}

/// A Doris sweep that deletes, an hour after the last write, beside a frontend that runs these queries.
async fn sweep(disks: &[&Disk], running: &[&'static str]) -> Vec<Result<DeleteReport, StoreError>> {
    let (engine, frontend) = (Engine::named("doris").unwrap(), Frontend::start(Some(running)));
    let cluster = engine.connect(&[frontend.server.url()], &Access::default()).unwrap();
    disks.iter().for_each(|disk| disk.age_an_hour());
    let stores: Vec<Spied> = disks.iter().map(|disk| Spied(disk.store(), disk.spy.clone())).collect();
    let others = Vec::from_iter(disks[1..].iter().map(|disk| disk.root.clone()));
    let coordinators = Some(vec![frontend.server.url()]);
    let description = Description { coordinators, mode: Some(site::Mode::Delete), ..Description::default() };
    let (site, stores) = (
        description.site(&engine, disks[0].root.clone(), &others),
        Vec::from_iter(stores.iter().map(|store| store as &dyn Store)),
    );
    let limits = &RunLimits::new(None);
    let ports = Ports {
        limits,
        stores: &stores,
        cluster: Some(&*cluster),
        memory: &Default::default(),
        clock: &SystemClock,
        stop: &Stop::default(),
        observer: &(),
    };
    let operator = Operator {
        claims: &OperatorClaims::default(),
        chosen: &|_, _, _| true,
        stack: None::<&ObeyedStacks<MemoryLedger>>,
    };
    let roots = one_shot::sweep(&site, ports, operator).await.unwrap().roots;
    roots.into_iter().map(|root| root.error.map_or(Ok(root.deletes), Err)).collect()
}

/// Sweeps, and lets `writer` act after the sweep's last look and before its first `rmdir`.
async fn sweep_around(disk: &Disk, writer: impl FnOnce()) -> DeleteReport {
    let barrier = Arc::new(Barrier::new(2));
    *disk.spy.barrier.lock().unwrap() = Some(barrier.clone());
    let write = async {
        barrier.wait().await;
        writer();
        barrier.wait().await;
        std::future::pending().await
    };
    let disks = [disk];
    let mut roots = tokio::select! { roots = sweep(&disks, &[]) => roots, never = write => never };
    assert!(disk.spy.barrier.lock().unwrap().is_none(), "the sweep made no rmdir");
    roots.remove(0).unwrap()
}

#[tokio::test]
async fn a_file_written_between_the_look_and_the_rmdir_survives_and_its_tree_goes_after_it() {
    let disk = Disk::with(&["a1-b2/sort/", "a1-b2/join/"]);
    let deletes = sweep_around(&disk, || disk.add(&["a1-b2/sort/nested/0"])).await;
    assert!(disk.spy.rmdirs.lock().unwrap().contains(&disk.key("a1-b2/sort/")));
    assert_eq!(deletes.problems().count(), 0);
    assert_eq!(disk.names(), ["a1-b2/", "a1-b2/sort/", "a1-b2/sort/nested/", "a1-b2/sort/nested/0"]);

    sweep(&[&disk], &[]).await;
    assert_eq!(fs::read_to_string(disk.path("a1-b2/sort/nested/0")).unwrap(), "spilled");

    fs::remove_file(disk.path("a1-b2/sort/nested/0")).unwrap();
    sweep(&[&disk], &[]).await;
    assert_eq!(disk.names(), [""; 0]);
}

#[tokio::test]
async fn a_tree_that_doris_removes_between_the_look_and_the_rmdir_is_no_failure() {
    let disk = Disk::with(&["a1-b2/sort/"]);
    let deletes = sweep_around(&disk, || fs::remove_dir_all(disk.path("a1-b2")).unwrap()).await;
    assert_eq!(deletes.problems().count(), 0);
}

#[tokio::test]
async fn an_ended_querys_directories_go_bottom_up_and_a_running_ones_stay() {
    let disk = Disk::with(&["a1-b2/x/y/z/", "c3-d4/x/"]);
    sweep(&[&disk], &["c3-d4"]).await;
    assert_eq!(disk.names(), ["c3-d4/", "c3-d4/x/"]);
    let bottom_up = ["a1-b2/x/y/z/", "a1-b2/x/y/", "a1-b2/x/", "a1-b2/"].map(|name| disk.key(name));
    assert_eq!(*disk.spy.rmdirs.lock().unwrap(), bottom_up);
}

#[tokio::test]
async fn files_links_and_foreign_names_stay_and_leftovers_are_reported() {
    let disk = Disk::with(&["a1-b2/full/0", "a1-b2/empty/", "lost+found/", "2026-01/", "c3-d4", "../elsewhere/empty/"]);
    for link in ["aa-bb", "a1-b2/link"] {
        symlink(disk.home.path().join("elsewhere"), disk.path(link)).unwrap();
    }
    let mut expected = disk.names();
    expected.retain(|name| name != "a1-b2/empty/");
    let mut deletes = sweep(&[&disk], &[]).await.remove(0).unwrap();
    assert_eq!(disk.names(), expected);
    assert!(disk.path("../elsewhere/empty").is_dir());
    deletes.prefixes[0].leftovers.sort();
    assert_eq!(deletes.prefixes[0].leftovers, [disk.key("a1-b2/full/0"), disk.key("a1-b2/link")]);
}

#[tokio::test]
async fn only_a_root_that_holds_an_ended_query_gets_an_rmdir() {
    let (holds, other) = (Disk::with(&["a1-b2/"]), Disk::with(&[]));
    sweep(&[&holds, &other], &["c3-d4"]).await;
    sweep(&[&holds, &other], &[]).await;
    assert_eq!(*holds.spy.rmdirs.lock().unwrap(), [holds.key("a1-b2/")]);
    assert_eq!(*other.spy.rmdirs.lock().unwrap(), [""; 0]);
}

#[tokio::test]
async fn failing_roots_and_directories_get_one_line_and_the_others_go_on() {
    let (broken, good) = (Disk::with(&[]), Disk::with(&["a-1/stuck/", "a-1/free/", "a-2/stuck/", "a-3/free/"]));
    fs::remove_dir(broken.path("")).unwrap();
    let roots = sweep(&[&broken, &good], &[]).await;
    assert_eq!(roots[0].as_ref().unwrap_err().code, "NotFound");
    assert_eq!(roots[1].as_ref().unwrap().problems().count(), 1);
    assert_eq!(good.names(), ["a-1/", "a-1/stuck/", "a-2/", "a-2/stuck/"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_prunes_several_disks_names_the_leftovers_and_goes_on_after_a_failing_root() {
    let (broken, first) = (Disk::with(&["file"]), Disk::with(&["a1-b2/x/y/z/", "c3-d4/", "lost+found/"]));
    let second = Disk::with(&["a1-b2/full/0", "a1-b2/empty/"]);
    [&first, &second].into_iter().for_each(Disk::age_an_hour);
    let frontend = Frontend::start(Some(&["c3-d4"]));
    let roots = [format!("file://{}", broken.key("file")), first.root.url(), second.root.url()].join(",");
    let run = |flags: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_scratch-reaper"));
        command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
        command.args(["sweep", &roots, "--engine", "doris", "--coordinator", &frontend.server.url()]).args(flags);
        command.output().unwrap()
    };

    let before = (first.names(), second.names());
    let plan = String::from_utf8(run(&[]).stdout).unwrap();
    assert!(plan.contains(&second.key("a1-b2/full/0")), "{plan}");
    assert_eq!((first.names(), second.names()), before);

    let swept = run(&["--delete"]);
    assert_eq!(swept.status.code(), Some(3));
    assert_eq!(String::from_utf8(swept.stderr).unwrap().matches("NotADirectory").count(), 1);
    assert_eq!(first.names(), ["c3-d4/", "lost+found/"]);
    assert_eq!(second.names(), ["a1-b2/", "a1-b2/full/", "a1-b2/full/0"]);
}
