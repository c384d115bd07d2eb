//! An operator's standing orders.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::allowance::{Overrun, Spent, day_of};
use super::id::QueryId;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Controls {
    pub pause: Option<Pause>,
    /// Of every site, present or to come. Only the controls of `default` have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack_pause: Option<Pause>,
    /// The last `resume`. It also answers every sign of another cluster up to then.
    pub resumed: Option<Timestamp>,
    pub holds: Vec<Hold>,
    /// A coordinator's id or address, a given URL or a heartbeat's name, with when it was retired.
    /// A later sign of life undoes it.
    pub retired: BTreeMap<String, Timestamp>,
    /// What counts against the daily limit, if there is one. It is here so that `resume` can start the count again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<Spent>,
    /// Those retired although something else answers at their address. Only a daemon that names itself undoes that.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub retired_by_force: BTreeMap<String, Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    pub at: Timestamp,
    /// The condemned query that turned out to be running, if the reaper paused itself.
    pub contradiction: Option<QueryId>,
    /// If the reaper paused itself at its daily limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overrun: Option<Overrun>,
}

/// How a stack names scratch whose keys a one-shot sweep reads otherwise, or which name no host: a query and a host,
/// by the key of the sweep's prefix. The stack's holds go by these names.
pub type Aliases = BTreeMap<String, Vec<(Option<QueryId>, Option<String>)>>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub target: HoldTarget,
    pub at: Timestamp,
    pub until: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HoldTarget {
    Query(QueryId),
    /// Matched without regard to case.
    Host(String),
}

impl Hold {
    pub fn is_active(&self, now: Timestamp) -> bool {
        self.until.is_none_or(|until| now < until)
    }
}

impl Controls {
    /// Today's count. A new one starts at what was `freed` today, as when the limit is set in the middle of a day.
    pub fn spent_today(&mut self, now: Timestamp, freed: u64) -> &mut Spent {
        self.spent.take_if(|spent| day_of(spent.since) < day_of(now));
        self.spent.get_or_insert(Spent { since: now, bytes: freed, granted: 0 })
    }

    /// Ends the pause. After one at the limit the count starts again; any other leaves it as it is.
    pub fn end_pause(&mut self, now: Timestamp) {
        if let Some(overrun) = self.pause.take().and_then(|pause| pause.overrun) {
            self.spent = Some(Spent { since: now, bytes: 0, granted: overrun.wanted });
        }
    }

    pub fn hold_on(&self, query: Option<&QueryId>, host: Option<&str>, now: Timestamp) -> Option<&Hold> {
        self.holds.iter().filter(|hold| hold.is_active(now)).find(|hold| match &hold.target {
            HoldTarget::Query(held) => query == Some(held),
            HoldTarget::Host(held) => host.is_some_and(|host| host.eq_ignore_ascii_case(held)),
        })
    }

    pub fn hold_on_alias(&self, aliases: &Aliases, key: &str, now: Timestamp) -> Option<&Hold> {
        aliases.get(key)?.iter().find_map(|(query, host)| self.hold_on(query.as_ref(), host.as_deref(), now))
    }

    /// When `name` was last retired, by force or not.
    pub fn retired_at(&self, name: &str) -> Option<Timestamp> {
        self.retired.get(name).max(self.retired_by_force.get(name)).copied()
    }

    /// Whether `name` was retired by force at `time` or later.
    pub fn has_forced_out(&self, name: &str, time: Timestamp) -> bool {
        self.retired_by_force.get(name).is_some_and(|&at| at >= time)
    }
}
