//! Whether the prefixes hold what the layout says they do.

use super::{Check, CheckName, Grade};
use crate::domain::row::Row;
use crate::domain::text::{prefixes, some_of};
use crate::stack::root::{Snapshot, StackRoot};

const FILES: CheckName = CheckName("files");

/// Nothing, if every key fits.
pub fn unexpected_keys<'r>(rows: impl IntoIterator<Item = &'r Row>) -> Option<Check> {
    let keys: Vec<&str> = rows.into_iter().filter_map(|row| row.notes.unexpected_key.as_deref()).collect();
    (!keys.is_empty()).then(|| {
        FILES.warn(
            format!("keys that do not look like scratch keep {}: {}", prefixes(keys.len() as u64), some_of(&keys, 3)),
            "give scratch a path of its own; or, if they are scratch of a custom layout, describe them with --files \
             (the stack's Files)",
        )
    })
}

pub fn inspect(stack: &StackRoot, snapshot: &Snapshot) -> Option<Check> {
    match stack.site.engine.check_root(&stack.site.scope.root) {
        Ok(()) => unexpected_keys(snapshot.verdicts.iter().map(|verdict| verdict.row())),
        Err(refusal) => Some(FILES.error(Grade::Fail, refusal)),
    }
}
