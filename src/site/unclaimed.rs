//! Scratch that lies inside `ScratchRoots`, and belongs to no site. Nothing ever frees it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::commands::command;
use super::draft::{self, Names};
use super::fleet::Fleet;
use crate::domain::finding::{FindingKind, Findings, Grade};
use crate::domain::prefix::Root;

/// Scratch that an event or a search has shown. Whether a site has claimed it since is worked out when it is read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    pub root: Root,
    pub engine: String,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
}

#[derive(Debug, Clone, Default)]
pub struct Sightings {
    pub roots: Vec<Sighting>,
    pub last_search: Option<Timestamp>,
}

pub struct Unclaimed {
    pub sighting: Sighting,
    /// The lines to add to the sites file, but for the coordinators.
    pub entry: Vec<String>,
}

impl Sightings {
    pub fn unclaimed(&self, fleet: &Fleet) -> Vec<Unclaimed> {
        let mut names = Names::beside(fleet.names().chain(fleet.sites.removed.keys()));
        let draft = |sighting @ Sighting { root, engine, .. }: &Sighting| {
            let name = names.take(root.bucket().unwrap_or_default(), root.path(), engine);
            let entry = draft::entry(&name, engine, std::slice::from_ref(root), engine == "impala");
            Unclaimed { sighting: sighting.clone(), entry }
        };
        self.roots.iter().filter(|sighting| fleet.is_unclaimed(&sighting.root)).map(draft).collect()
    }
}

pub fn findings(all: &[Unclaimed], now: Timestamp) -> Findings {
    let mut findings = Findings::new(None, now);
    for Unclaimed { sighting: Sighting { root, engine, first_seen, .. }, entry } in all {
        let cause = format!("{root} holds scratch of {engine} and belongs to no site, so nothing frees it");
        let (lines, apply) = (entry.join("`, `"), command("sites apply FILE"));
        let fix = format!("add the lines `{lines}` and its `coordinators` to the sites file, and run {apply}");
        findings.add(Grade::Fail, FindingKind::UnclaimedScratch, cause, fix).since(*first_seen).weighs(1);
    }
    findings
}
