//! The views in one read of the heartbeats. Each coordinator pushes its own, and most are the same.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use super::{Daemon, within};
use crate::domain::heartbeat::{Member, View};
use crate::domain::prefix::Layout;
use crate::ledger::pushed::checked_view;

const MOST_TEXTS: usize = 4;

#[derive(Default)]
pub struct Views {
    /// The last few that were parsed, each with its JSON.
    texts: VecDeque<(String, Option<View>)>,
    members: BTreeSet<Arc<Member>>,
}

impl Views {
    pub fn read(&mut self, json: String, layout: &dyn Layout) -> Result<Option<View>, String> {
        if let Some((_, view)) = self.texts.iter().find(|(known, _)| *known == json) {
            return Ok(view.clone());
        }
        let daemons: Vec<Daemon> = serde_json::from_str(&json).map_err(|error| within("view", error))?;
        let members = checked_view(daemons.into_iter().map(Member::from).collect(), layout)?;
        let view: Option<View> = members.map(|members| members.into_iter().map(|member| self.shared(member)).collect());
        self.texts.push_front((json, view.clone()));
        self.texts.truncate(MOST_TEXTS);
        Ok(view)
    }

    fn shared(&mut self, member: Member) -> Arc<Member> {
        self.members.get(&member).cloned().unwrap_or_else(|| {
            let member = Arc::new(member);
            self.members.insert(member.clone());
            member
        })
    }
}
