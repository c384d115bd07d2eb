//! An operator's standing orders.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::allowance::{Overrun, Spent, day_of};
use super::id::QueryId;
use super::prefix::Root;
use super::text::Escaped;

pub type Roots = BTreeSet<Root>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Controls {
    /// The site's own. In controls that are in force, the inherited pauses and holds are among them too.
    #[serde(flatten, with = "stored_orders")]
    pub orders: OrderSet,
    /// Of every site, present or to come. Only the controls of `default` have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack_pause: Option<Pause>,
    /// A `resume` has answered every sign of another cluster up to then.
    pub resumed: Option<Timestamp>,
    /// A `resume` has answered every contradicted verdict up to then. Only `doctor` reads it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reviewed: Option<Timestamp>,
    /// A coordinator's id or address, a given URL or a heartbeat's name, with when it was retired.
    /// A later sign of life undoes it.
    pub retired: BTreeMap<String, Timestamp>,
    /// What counts against the daily limit, if there is one. It is here so that `resume` can start the count again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<Spent>,
    /// Those retired although something else answers at their address. Only a daemon that names itself undoes that.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub retired_by_force: BTreeMap<String, Timestamp>,

    /// Those that `orders` are for. `None` stands for all that the site has had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roots: Option<Roots>,
    /// The one that `orders.heard` was heard for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<String>,
    /// The orders on roots that the site has given up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left: Vec<RootOrders>,
    /// In controls that are in force: what binds through the roots.
    #[serde(skip)]
    pub inherited: OrderSet,
}

/// What keeps scratch until an operator ends it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OrderSet {
    /// Each needs a `resume` of its own.
    pub pauses: Vec<Pause>,
    pub holds: Vec<Hold>,
    #[serde(flatten)]
    pub heard: Heard,
}

/// The part of a site's liveness that orders rest on. Liveness starts again with another site, root or engine.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Heard {
    /// Those that have suspended `orphaned`, with each one's last such write.
    pub unknown_writers: BTreeMap<String, Timestamp>,
    /// The daemons of held hosts, each with its host, for keys that name no host.
    pub daemons: BTreeMap<String, String>,
}

/// What was in force on a root when its site gave it up. It stays when it is empty, since the whole stack's pause
/// binds there too.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RootOrders {
    pub root: Root,
    pub orders: OrderSet,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Hold {
    pub target: HoldTarget,
    pub at: Timestamp,
    pub until: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HoldTarget {
    Query(QueryId),
    /// Matched without regard to case.
    Host(String),
}

impl Pause {
    /// An operator's is the least grave, and one for a contradicted verdict the most.
    pub fn gravity(&self) -> (bool, bool) {
        (self.contradiction.is_some(), self.overrun.is_some())
    }
}

impl Display for HoldTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if matches!(self, Self::Query(_)) { "query" } else { "host" };
        write!(f, "{kind} {}", Escaped(self.name()))
    }
}

impl HoldTarget {
    pub fn name(&self) -> &str {
        match self {
            Self::Query(query) => query.as_str(),
            Self::Host(host) => host,
        }
    }

    pub fn is_host(&self, name: &str) -> bool {
        matches!(self, Self::Host(host) if host.eq_ignore_ascii_case(name))
    }

    pub fn covers(&self, query: Option<&QueryId>, host: Option<&str>) -> bool {
        match self {
            Self::Query(held) => query == Some(held),
            Self::Host(_) => host.is_some_and(|host| self.is_host(host)),
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self == other || matches!(other, Self::Host(host) if self.is_host(host))
    }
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

    /// The whole stack's pause belongs to no root, though format 2 also stored it among these.
    pub fn own_pauses(&self) -> impl Iterator<Item = &Pause> {
        self.orders.pauses.iter().filter(|pause| Some(*pause) != self.stack_pause.as_ref())
    }

    pub fn own(&self) -> OrderSet {
        OrderSet { pauses: self.own_pauses().cloned().collect(), ..self.orders.clone() }
    }

    /// The site's gravest, or else the whole stack's.
    pub fn pause(&self) -> Option<&Pause> {
        let gravest = self.orders.pauses.iter().min_by_key(|pause| Reverse(pause.gravity()));
        gravest.or(self.stack_pause.as_ref())
    }

    /// Adds it, unless the site has one for the same cause.
    pub fn add_pause(&mut self, pause: &Pause) {
        if self.own_pauses().all(|other| other.gravity() != pause.gravity()) {
            self.orders.pauses.push(pause.clone());
        }
    }

    pub fn active_holds(&self, now: Timestamp) -> impl Iterator<Item = &Hold> {
        self.orders.holds.iter().filter(move |hold| hold.is_active(now))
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

/// A site's own orders, as the table has them.
mod stored_orders {
    use serde::{Deserializer, Serializer};

    use super::{Deserialize, Heard, Hold, OrderSet, Pause, Serialize};

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct StoredOrders {
        pause: Option<Pause>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        other_pauses: Vec<Pause>,
        holds: Vec<Hold>,
        #[serde(skip_serializing_if = "Heard::is_empty")]
        heard: Heard,
    }

    pub fn serialize<S: Serializer>(orders: &OrderSet, serializer: S) -> Result<S::Ok, S::Error> {
        let OrderSet { mut pauses, holds, heard } = orders.clone();
        pauses.sort_by_key(|pause| std::cmp::Reverse(pause.gravity()));
        let mut pauses = pauses.into_iter();
        StoredOrders { pause: pauses.next(), other_pauses: pauses.collect(), holds, heard }.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<OrderSet, D::Error> {
        let StoredOrders { pause, other_pauses, holds, heard } = StoredOrders::deserialize(deserializer)?;
        Ok(OrderSet { pauses: pause.into_iter().chain(other_pauses).collect(), holds, heard })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pause(second: i64, contradiction: Option<&str>) -> Pause {
        let at = Timestamp::from_second(second).unwrap();
        Pause { at, contradiction: contradiction.map(QueryId::new), overrun: None }
    }

    #[test]
    fn the_gravest_pause_is_stored_as_the_pause_and_the_others_are_not_lost() {
        let (operators, gravest) = (pause(1, None), pause(2, Some("q")));
        let mut controls = Controls::default();
        controls.add_pause(&operators);
        controls.add_pause(&gravest);
        assert_eq!(controls.pause(), Some(&gravest));
        let stored = json!(controls);
        assert_eq!((&stored["pause"], &stored["other_pauses"]), (&json!(gravest), &json!([operators])));
        assert_eq!(serde_json::from_value::<Controls>(stored).unwrap().orders.pauses, [gravest, operators]);
    }

    #[test]
    fn a_stack_pause_that_was_stored_twice_stays_stored_and_is_not_the_sites_own() {
        let stored = json!({"pause": pause(1, None), "stack_pause": pause(1, None)});
        let controls: Controls = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(controls.own().pauses, []);
        assert_eq!(json!(controls)["pause"], stored["pause"]);
    }
}
