//! How well the site is heard, and what holds it up, for the metrics and the log.

use crate::domain::facts::Facts;
use crate::domain::text::Escaped;
use crate::domain::time::{MINUTE, before};
use crate::job::Reaper;
use crate::job::report::Health;

impl<L> Reaper<'_, L> {
    pub(super) fn assess(&self, facts: &Facts, health: &mut Health) {
        let (Facts { liveness, controls, .. }, settings, now) = (facts, &self.site.settings, self.clock.now());
        let census = facts.census(&self.scope.root, settings, now);
        health.census_gaps = census.gaps();
        let lately = before(now, settings.timeouts.query_grace.max(5 * MINUTE));
        health.blind_while_writing = facts.writes.newest > Some(lately) && !health.census_gaps.is_empty();
        let wrong = census.clusters().into_iter().filter(|cluster| cluster.is_heard && cluster.is_contradicted());
        health.wrong_clusters = wrong.filter_map(|cluster| cluster.doubt(&self.scope.root)).collect();
        health.unlisted_writers = liveness.unlisted_writers(controls).count();
        health.paused = controls.pause.is_some();
        health.paused_by_contradiction = controls.pause.as_ref().is_some_and(|pause| pause.contradiction.is_some());
        health.paused_by_limit = controls.pause.as_ref().is_some_and(|pause| pause.overrun.is_some());
        health.unreadable = liveness
            .unreadable_heartbeats(controls)
            .map(|(name, beat)| format!("heartbeat {}: {}", Escaped(name), beat.problem.as_deref().unwrap_or_default()))
            .collect();
    }
}
