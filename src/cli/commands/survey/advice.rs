//! What a survey says in words, in the text, the JSON and the page alike.

use std::collections::BTreeMap;

use crate::domain::text::count;
use crate::survey::{FoundRoot, RootKind, SkipReason, Skipped};

pub const CAVEAT: &str = "A survey asks no cluster, so it cannot know which queries are running. Scratch that is older \
                          than a day has probably leaked.";
pub const NEXT: &str =
    "Next, see what can be freed. Replace HOST with a coordinator of the root's cluster; this deletes nothing.";
pub const NO_SCRATCH: &str = "No scratch was found that a sweep can free.";

/// Why a root of this kind is not freed, and what to do in its place.
pub fn why_and_instead(kind: RootKind) -> (&'static str, &'static str) {
    match kind {
        RootKind::WriteStaging => (
            "A write keeps its files here until it commits. No server lists their owner, and after a failed commit they \
             can be the only copy.",
            "Check that no job is writing to the table and that the table is complete, then remove the directory yourself.",
        ),
        RootKind::Uploads => (
            "They are outside any scratch root, and a job may be about to commit them to a table.",
            "Add a lifecycle rule with only AbortIncompleteMultipartUpload, after more days than your longest job takes.",
        ),
        RootKind::SparkShuffle => (
            "scratch-reaper cannot yet ask Spark which applications are running.",
            "Set spark.storage.decommission.fallbackStorage.cleanUp=true. Give the fallback storage a directory that holds \
             nothing else, and let a lifecycle rule expire only that, after more days than your longest application runs.",
        ),
        RootKind::Impala | RootKind::Trino | RootKind::StarRocks => (
            "This is scratch, but `sweep` would read its path as another one, because of a comma, a colon, a dot or a \
             doubled slash; or it is the top of a directory bucket, which cannot be listed in part.",
            "Move the engine's scratch to a plainer path, then remove this one yourself.",
        ),
    }
}

pub fn by_kind(roots: &[FoundRoot]) -> BTreeMap<RootKind, Vec<&FoundRoot>> {
    let mut kinds: BTreeMap<_, Vec<_>> = BTreeMap::new();
    roots.iter().for_each(|root| kinds.entry(root.kind).or_default().push(root));
    kinds
}

pub fn left_out(reason: SkipReason, skipped: &Skipped) -> String {
    let directories = count(skipped.directories, "directory", "directories");
    match reason {
        SkipReason::Denied => format!("{directories} that may not be listed; allow s3:ListBucket there"),
        SkipReason::Failed => format!("{directories} whose listing failed"),
        SkipReason::Budget => format!("{directories} that the budget did not cover; raise --max-requests"),
        SkipReason::Stopped => format!("{directories} that were waiting when the survey was stopped"),
        SkipReason::Table => format!("The partitions and files of tables, in {directories}; --deep lists them"),
        SkipReason::Files => format!("What follows thousands of other files, in {directories}; --deep lists it"),
    }
}
