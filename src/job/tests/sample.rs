//! The look at the start of a root, for `doctor` and `init`.

use super::*;
use crate::job::scan::sample::{Sample, sample};

fn sample_of(keys: &[String]) -> (Sample, Vec<String>) {
    let bench = Bench::with(keys);
    bench.shelf().calls.clear();
    let found = now(sample(&bench.site(&bench.scope), &*bench.store, &*bench.clock)).unwrap();
    (found, bench.calls(""))
}

#[test]
fn a_small_root_is_sampled_whole_in_one_request_with_the_files_directly_in_it() {
    let (Sample { found, is_whole }, calls) = sample_of(&["h/e/a/1", "h/e/b/1", "notes.txt"].map(String::from));
    assert_eq!((found.rows.len(), found.foreign.size.objects, is_whole), (2, 1, true));
    assert_eq!(calls, ["list "]);
}

#[test]
fn a_sample_ends_after_twenty_pages_and_has_their_prefixes_however_many_directories_the_root_has() {
    let keys = Vec::from_iter((0..30 * PAGE).map(|host| format!("h{host}/e/live/1")));
    let (Sample { found, is_whole }, calls) = sample_of(&keys);
    assert_eq!((found.rows.len(), calls.len(), is_whole), (20 * PAGE, 20, false));
}
