//! What stops a one-shot sweep before it decides: facts that contradict what the operator has said.

use jiff::Timestamp;
use url::Url;

use super::{Doubts, Halt, Once, Polls, Scanned};
use crate::domain::facts::Scan;
use crate::domain::liveness::Liveness;
use crate::domain::text::Text;
use crate::domain::time::{At, after, since};
use crate::store::StoreError;

const FIX: &str = ": give the coordinators of the cluster that spills here, or sweep that other path";

impl Once<'_> {
    pub(super) fn check_word_against_cluster(&self, Polls { liveness, gaps, failures }: &Polls) -> Result<(), Halt> {
        let is_declared_dead =
            |host: &&str| self.testimony.dead_hosts.iter().any(|dead| dead.eq_ignore_ascii_case(host));
        let not_dead =
            |host: &str, why| Halt::Refused(format!("{} is not dead: {why}. Leave it out of --dead-host", Text(host)));
        if let Some(host) = liveness.known_hosts().find(is_declared_dead) {
            return Err(not_dead(host, "the cluster lists it"));
        }
        let answers = || failures.iter().filter(|failure| !failure.silent);
        for url in answers().filter_map(|failure| Url::parse(&failure.target).ok()) {
            url.host_str().filter(is_declared_dead).map_or(Ok(()), |host| Err(not_dead(host, "its web UI answers")))?;
        }
        // With a complete census, whatever runs is kept as running. Without one, the word would be all there is.
        let Some(gap) = gaps.first().filter(|_| self.testimony.cluster_stopped) else { return Ok(()) };
        let sign = match answers().next() {
            Some(failure) => format!("something answers ({})", failure.message),
            None if liveness.last_heard().is_some() => {
                format!("a daemon answers, and the census is incomplete ({gap})")
            }
            None => return Ok(()),
        };
        Err(Halt::Refused(format!("the cluster is not stopped: {sign}. Leave out --cluster-stopped")))
    }

    /// A cluster that spills elsewhere frees nothing. It also shows that the operator has mixed two clusters up, so the
    /// sweep goes on only for the sake of another cluster that was heard, and not on the operator's word.
    pub(super) fn check_clusters(
        &self,
        liveness: &Liveness,
        scanned: &[Result<Scanned, StoreError>],
    ) -> Result<Doubts, Halt> {
        let (mut doubts, mut has_other) = (Doubts::default(), false);
        for ((scope, _), found) in self.roots().zip(scanned) {
            if !found.as_ref().is_ok_and(|found| !found.rows.is_empty() || !found.hosts.is_empty()) {
                continue;
            }
            for cluster in liveness.for_root(&scope.root).clusters() {
                let doubt = cluster.doubt(&scope.root).filter(|_| scope.root.bucket().is_some());
                match cluster.standing.is_contradicted() {
                    true => doubts.contradicted.extend(doubt.map(|doubt| doubt + FIX)),
                    false => doubts.unproven.extend(doubt.map(|doubt| doubt + ": check that it is the right one")),
                }
                has_other |= !cluster.standing.is_contradicted();
            }
        }
        let word = &self.testimony;
        let has_word = word.running.is_some() || !word.dead_hosts.is_empty() || word.cluster_stopped;
        match doubts.contradicted.first() {
            Some(doubt) if has_word || !has_other => Err(Halt::Refused(format!("{doubt}; nothing was deleted"))),
            _ => Ok(doubts),
        }
    }

    pub(super) fn check_word_against_scan(&self, scan: &Scan, now: Timestamp) -> Result<(), Halt> {
        let grace = self.site.settings.timeouts.query_grace;
        match scan.newest_write {
            Some(write) if self.testimony.cluster_stopped && since(now, write) < grace => Err(Halt::Refused(format!(
                "the cluster does not look stopped: something was written at {}, within the query grace. \
                 Stop whatever writes there, or try again after {}",
                At(write),
                At(after(write, grace))
            ))),
            _ => Ok(()),
        }
    }
}
