//! What every ledger does to a pushed heartbeat on its way in and out.

use std::collections::BTreeSet;

use crate::domain::heartbeat::{Heartbeat, MAX_MEMBERS, MAX_QUERIES, Member, QueryList, View};
use crate::domain::id::QueryId;
use crate::domain::prefix::Layout;
use crate::domain::text::{Escaped, is_unprintable};

/// No name in a key can be longer than the key.
const MAX_NAME: usize = 1024;

/// Leaves out whole what is over a limit. A list goes with its view, which might have named another coordinator.
pub fn within_limits(mut heartbeat: Heartbeat) -> Heartbeat {
    if heartbeat.view.take_if(|view| view.len() > MAX_MEMBERS).is_some() {
        heartbeat.queries = None;
    }
    heartbeat.queries.take_if(|list| list.listed().count() > MAX_QUERIES);
    heartbeat
}

/// The heartbeat with its ids as `layout` spells them, or why it cannot be believed.
pub fn checked(heartbeat: Heartbeat, layout: &dyn Layout) -> Result<Heartbeat, String> {
    let Heartbeat { daemon, queries, view, aliases, silent_addresses } = heartbeat;
    let view = view.map(|view| checked_view(view.into_iter().cloned().collect(), layout)).transpose()?.flatten();
    let mut daemon = member(daemon, layout)?;
    // Whatever it calls itself, a daemon that runs queries must be part of every census.
    daemon.coordinator |= queries.as_ref().is_some_and(|list| list.listed().next().is_some());
    Ok(Heartbeat {
        daemon,
        queries: queries.and_then(|queries| list(&queries, layout)),
        view: view.map(View::from),
        aliases: aliases.iter().map(|alias| daemon_id(alias, layout)).collect::<Result<_, _>>()?,
        silent_addresses: silent_addresses.into_iter().map(address).collect::<Result<_, _>>()?,
    })
}

/// The same for a view.
pub fn checked_view(view: Vec<Member>, layout: &dyn Layout) -> Result<Option<Vec<Member>>, String> {
    if view.len() > MAX_MEMBERS {
        return Err(format!("its view has more than {MAX_MEMBERS} daemons"));
    }
    let view: Vec<Member> = view.into_iter().map(|listed| member(listed, layout)).collect::<Result<_, _>>()?;
    // A view of nobody would be evidence against everybody.
    Ok(Some(view).filter(|view| !view.is_empty()))
}

fn list(list: &QueryList, layout: &dyn Layout) -> Option<QueryList> {
    let query_id = |id: &QueryId| layout.query_id(Some(id.as_str()).filter(|word| word.len() <= MAX_NAME)?);
    let read = |ids: &BTreeSet<QueryId>| ids.iter().map(query_id).collect::<Option<_>>();
    let confirmed_ended = match &list.confirmed_ended {
        Some(ended) => Some(read(ended)?),
        None => None,
    };
    let (running, unsure) = (read(&list.running)?, read(&list.unsure)?);
    // These only name an owner, so a word that is no id is passed over.
    let ended = list.ended.iter().filter_map(query_id).take(MAX_QUERIES).collect();
    (list.listed().count() <= MAX_QUERIES).then_some(QueryList { running, unsure, ended, confirmed_ended })
}

fn member(member: Member, layout: &dyn Layout) -> Result<Member, String> {
    if !is_name(&member.host) {
        return Err(format!("`{}` is no host name", shown(&member.host)));
    }
    let id = member.id.as_deref().map(|id| daemon_id(id, layout)).transpose()?;
    // With a URL, a daemon could have the poller send its credentials anywhere.
    Ok(Member { id, url: None, ..member })
}

fn address(word: String) -> Result<String, String> {
    if is_name(&word) { Ok(word) } else { Err(format!("`{}` is no address", shown(&word))) }
}

fn daemon_id(word: &str, layout: &dyn Layout) -> Result<String, String> {
    layout.daemon_id(word).filter(|id| is_name(id)).ok_or_else(|| format!("`{}` is no daemon id", shown(word)))
}

fn is_name(word: &str) -> bool {
    (1..=MAX_NAME).contains(&word.len()) && word.trim() == word && !word.contains(is_unprintable)
}

/// The start of some outside text, fit for a message.
pub fn shown(text: &str) -> String {
    Escaped(&text.chars().take(200).collect::<String>()).to_string()
}
