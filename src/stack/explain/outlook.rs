//! The sentences of an explanation: where the subject stands, and what changes each verdict.

use jiff::Timestamp;

use crate::domain::audit::Reason;
use crate::domain::holds::HoldIndex;
use crate::domain::id::QueryId;
use crate::domain::row::Notes;
use crate::domain::text::{prefixes, quoted};
use crate::domain::time::{Age, At, at_and_ago};
use crate::domain::verdict::{Evidence, Missing, Verdict};
use crate::job::phrases::{gap_with_cause, resume_command};
use crate::site::Mode;
use crate::site::commands::Commands;
use crate::stack::root::{Snapshot, StackRoot};
use crate::stack::subject::Subject;

pub fn evidence(verdict: &Verdict, snapshot: &Snapshot) -> String {
    match verdict.evidence().missing() {
        Some(missing) => gap_with_cause(missing, &snapshot.facts.liveness, snapshot.now),
        None => verdict.evidence().to_string(),
    }
}

/// `unheld` is the reason that would apply without any hold or pause.
pub fn next(verdict: &Verdict, unheld: Reason, holds: &HoldIndex, root: &StackRoot, snapshot: &Snapshot) -> String {
    let now = snapshot.now;
    let at = |time| at_and_ago(now, time);
    let then = format!("as things stand it would then be: {}, {}", unheld.action(), unheld.as_str());
    match verdict.evidence() {
        Evidence::UnexpectedKey(_) if root.site.scope.lacks_files() => {
            "everything stays until Files says which keys of the custom Layout are scratch".into()
        }
        Evidence::UnexpectedKey(_) => format!(
            "all of it stays until a scan, which comes every {}, finds no such key in it{}",
            Age(root.journal.scan_interval(&root.site)),
            if root.site.engine.layout_pattern.is_some() {
                "; if that key is scratch, describe it in Files"
            } else {
                ""
            }
        ),
        Evidence::Paused { .. } => {
            format!("it stays until {}; {then}", resume_command(&root.commands(), &snapshot.facts.controls))
        }
        Evidence::Hold { until: None, .. } => {
            let prefix = &verdict.row().prefix;
            let hold = holds.on(Some(prefix.query()), snapshot.host_of(verdict));
            let words = hold.map_or("hold --list".into(), |hold| format!("release {}", quoted(hold.target.name())));
            format!("it stays until its hold ends: {}; {then}", root.commands().quoted(&words))
        }
        Evidence::Hold { until: Some(end), .. } => format!("the hold ends at {}; {then}", at(*end)),
        Evidence::Listed { .. } | Evidence::Unsure { .. } | Evidence::ListedInFile => format!(
            "it stays while the query runs, and then until its coordinator has denied it twice, or is gone, and \
             the query has written nothing for {}",
            Age(root.site.settings.timeouts.query_grace)
        ),
        Evidence::NamesRunning(query) => format!("it stays while {query} runs"),
        Evidence::Written { until, .. } => format!("it is judged again at {}, unless more is written", at(*until)),
        Evidence::Lacking { missing, due } => {
            let by_silence = due.map(|due| format!("at {} if the silence goes on", at(due)));
            let ways: Vec<String> = remedy(missing, &root.commands()).into_iter().chain(by_silence).collect();
            if ways.is_empty() {
                return "it stays until there is new evidence".into();
            }
            format!("it can go {}", ways.join(", or "))
        }
        _ => deleting(&verdict.row().notes, root, now),
    }
}

fn remedy(missing: &Missing, commands: &Commands) -> Option<String> {
    let way = match missing {
        Missing::Coordinator => &format!("once a coordinator has answered twice (see {})", commands.quoted("doctor")),
        Missing::Answer(_) => "once that coordinator has answered twice since the last write, or is retired",
        Missing::RightCluster(_) => "once a cluster that spills here has answered twice",
        Missing::Proof => "once a daemon that answers has spilled here, or shows the root in its scratch_dirs",
        Missing::Identity(_) => "once that gives a heartbeat, or falls silent",
        Missing::View => "once such a view lists its writer",
        Missing::Confirmation(_) => "once two polls have confirmed that",
        Missing::ReadableHeartbeat(_) => "once that heartbeat is mended or retired",
        Missing::Resume(_) => &format!("after {}", commands.quoted("resume")),
        Missing::FreshScan => "at the next sweep, which makes that scan",
        Missing::OrphanAge
        | Missing::PastDate
        | Missing::NewerFile(_)
        | Missing::QuietWriter
        | Missing::LastingDenial
        | Missing::HostDeath => {
            return None;
        }
    };
    Some(way.into())
}

/// `left` is how many of the subject's prefixes its last sweep kept.
pub fn of_former_site(left: u64, root: &StackRoot) -> String {
    let last = root.journal.last_sweep.map(|at| format!(" at {}", At(at))).unwrap_or_default();
    format!(
        "The stack no longer serves site {}, which frees nothing more. Its last sweep{last} left {} of this, and nothing \
         is known of them since.",
        root.name,
        prefixes(left)
    )
}

fn deleting(notes: &Notes, root: &StackRoot, now: Timestamp) -> String {
    let once = match (root.site.options.is_unconfirmed, root.name.is_default()) {
        (true, _) => "the site's change is confirmed",
        (false, true) => "Mode is delete",
        (false, false) => "both the site's `mode` and the stack's Mode are delete",
    };
    match (root.site.options.mode, &notes.retry, notes.recorded) {
        (_, Some(retry), _) => format!(
            "attempt {} failed, and the next is at {}: {}",
            retry.attempts,
            at_and_ago(now, retry.retry_at),
            retry.error
        ),
        (Mode::Delete, ..) => "the next sweep lists it once more, and deletes it unless it finds a newer write".into(),
        (Mode::DryRun, _, Some(at)) => {
            format!("it goes once {once}; the dry run recorded it at {}", At(at))
        }
        (Mode::DryRun, _, None) => format!("it goes once {once}; the dry run records it at its next sweep"),
    }
}

pub fn notes(subject: &Subject, root: &StackRoot, snapshot: &Snapshot) -> Vec<String> {
    let mut notes = match subject {
        Subject::Query(query) => of_query(query, root, snapshot),
        Subject::Prefix(prefix) => of_query(prefix.query(), root, snapshot),
        Subject::Host(host) => of_host(host, root, snapshot),
        Subject::Foreign(_) => vec!["It is under the root but in no query's directory, so it is never deleted.".into()],
        Subject::Unknown(_) => vec!["It has not been heard lately.".into()],
    };
    for (key, cause) in &snapshot.unreadable {
        let prefix = root.site.scope.prefix_of(key);
        if prefix.is_some_and(|prefix| subject.covers(key, Some(prefix.query()), prefix.host(), prefix.daemon())) {
            notes.push(format!("{key} is kept, since its row cannot be read: {cause}"));
        }
    }
    notes
}

fn of_query(query: &QueryId, root: &StackRoot, snapshot: &Snapshot) -> Vec<String> {
    let (Snapshot { now, facts, condemned, .. }, census) = (snapshot, root.census(snapshot));
    let lister = census.last_lister(query);
    let mut notes = vec![match &lister {
        Some((coordinator, _)) if census.listings().all(|(running, ..)| running != query) => {
            format!("{coordinator} does not list the query, and does not say that it has ended.")
        }
        Some((coordinator, at)) => format!("{coordinator} listed the query as running at {}.", at_and_ago(*now, *at)),
        None if census.gaps().is_empty() => "No coordinator lists the query, and all have answered.".into(),
        None => "No coordinator lists the query, but not all have answered.".into(),
    }];
    if let Some(at) = facts.liveness.last_running(query).filter(|_| lister.is_none()) {
        notes.push(format!("It was last seen running at {}.", at_and_ago(*now, at)));
    }
    notes.extend(condemned.contradictions.iter().filter(|found| found.query == *query).map(|found| {
        format!(
            "CONTRADICTED: its scratch was condemned at {}, and {} listed it as running at {}.",
            At(found.condemned),
            found.coordinator,
            At(found.listed)
        )
    }));
    if let Some(hold) = snapshot.holds().on(Some(query), None) {
        notes.push(format!("An operator has held it since {}.", At(hold.at)));
    }
    notes
}

fn of_host(host: &str, root: &StackRoot, snapshot: &Snapshot) -> Vec<String> {
    let now = snapshot.now;
    let mut notes = vec![match root.census(snapshot).hosts().get(host) {
        Some(&(at, true)) => format!("It is silent. Its last sign of life was at {}.", at_and_ago(now, at)),
        Some(&(at, false)) => format!("Its last sign of life was at {}.", at_and_ago(now, at)),
        None => "No daemon on it is known to be of this cluster.".into(),
    }];
    if let Some(&at) = snapshot.unlisted_writers().get(host) {
        notes.push(format!("It wrote at {} while no view listed it, so it seems to be another cluster's.", At(at)));
    }
    if let Some(hold) = snapshot.holds().on(None, Some(host)) {
        notes.push(format!("An operator has held it since {}.", At(hold.at)));
    }
    notes
}
