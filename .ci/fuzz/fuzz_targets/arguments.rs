//! `scratch_dirs`, roots, durations and the file of `--running`: what is accepted is usable, and a refusal is printable.
#![no_main]

use scratch_reaper::domain::BadInput;
use scratch_reaper::domain::input::running;
use scratch_reaper::domain::input::scratch_dirs::{ScratchDir, roots};
use scratch_reaper::domain::text::is_unprintable;
use scratch_reaper::domain::time::parse_duration;
use scratch_reaper::engine::registry::Engine;

fn accepted<T>(read: Result<T, BadInput>) -> Option<T> {
    read.inspect_err(|refusal| assert!(!refusal.0.contains(is_unprintable))).ok()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for name in Engine::names() {
        let ids = accepted(running::parse(bytes, &*Engine::named(name).unwrap().layout));
        assert!(ids.is_none_or(|ids| !ids.is_empty()));
    }
    let text = String::from_utf8_lossy(bytes);
    assert!(accepted(parse_duration(&text)).is_none_or(|duration| !duration.is_zero()));
    let impala = accepted(ScratchDir::parse(&text)).map(|dir| dir.root().clone());
    assert!(impala.iter().all(|root| root.path().ends_with("impala-scratch/")));
    for root in accepted(roots(&text)).into_iter().flatten().chain(impala) {
        let path = root.path();
        assert!(
            (root.is_top() || path.len() > 1 && path.ends_with('/'))
                && !path.contains("//")
                && !path.split('/').any(|name| name == "..")
        );
    }
});
