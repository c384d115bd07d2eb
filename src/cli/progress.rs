//! Signs of progress on a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::logs::BARS;

/// What ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_secs(1);

/// It goes when it is dropped.
fn shown(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    show(&bar);
    bar
}

pub fn show(bar: &ProgressBar) {
    if !BARS.add(bar.clone()).is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(120));
    }
}

pub fn of_sites(count: usize) -> ProgressBar {
    let bar = ProgressBar::hidden();
    bar.set_length(count as u64);
    shown(bar, "{spinner} {human_pos} of {human_len} sites are done")
}

/// For work that reads a stack, and prints nothing.
pub async fn reading<T>(work: impl Future<Output = T>) -> T {
    let mut work = Box::pin(work);
    if let Ok(result) = tokio::time::timeout(PATIENCE, &mut work).await {
        return result;
    }
    let _spinner = shown(ProgressBar::hidden().with_elapsed(PATIENCE), "{spinner} Asking the stack: {elapsed}");
    work.await
}
