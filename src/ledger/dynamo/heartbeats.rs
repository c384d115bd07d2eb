//! The heartbeat record of docs/reference/heartbeat-record.md. Anyone's script may write it, so nothing in it is taken on trust.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_dynamodb::types::{AttributeValue, ReturnValue};
use jiff::Timestamp;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::DynamoLedger;
use super::item::{self, Item, MAX_PAYLOAD, text};
use crate::domain::heartbeat::{Content, Heartbeat, MAX_MEMBERS, MAX_QUERIES, Member, Pushed, QueryList, View};
use crate::domain::id::QueryId;
use crate::domain::input::scratch_dirs::ScratchDir;
use crate::domain::prefix::Layout;
use crate::ledger::{LedgerError, pushed};

const NAME: &str = "heartbeats";
const KEPT: Duration = Duration::from_hours(48);
/// The attributes that may be inside `packed` instead.
const PACKABLE: [&str; 7] =
    ["queries", "unsure_queries", "confirmed_ended", "completed_queries", "view", "aliases", "silent_addresses"];
/// The one attribute that the sweeper writes.
const TRACKED: &str = "tracked_queries";
/// Up to this much JSON is written plain, where people can read it. Writes are billed by the kilobyte.
const MAX_PLAIN: usize = 2048;
const MAX_UNPACKED: usize = 16 << 20;
const MAX_TROUBLE: usize = 1000;
const MOST_TEXTS: usize = 4;

type Fields = Map<String, Value>;
/// By the attribute's name.
type ListTexts = BTreeMap<&'static str, String>;

/// A daemon in a view, or the one that the record is from.
#[derive(Serialize, Deserialize)]
struct Daemon {
    #[serde(default, deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    port: Option<u16>,
    coordinator: bool,
    host: String,
    #[serde(default, deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    daemon: Option<String>,
    /// What cannot be read of it proves nothing, and contradicts nothing.
    #[serde(default, deserialize_with = "if_text", skip_serializing_if = "Option::is_none")]
    scratch_dirs: Option<String>,
}

/// An optional attribute that is there. A null is what a script writes when it failed to get the value, so it must
/// not pass for an attribute that was left out.
fn not_null<'de, T: Deserialize<'de>, D: Deserializer<'de>>(value: D) -> Result<Option<T>, D::Error> {
    T::deserialize(value).map(Some)
}

fn if_text<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    Ok(serde_json::from_str(Box::<RawValue>::deserialize(value)?.get()).ok())
}

impl From<&Member> for Daemon {
    fn from(member: &Member) -> Self {
        Self {
            port: member.port,
            coordinator: member.coordinator,
            host: member.host.clone(),
            daemon: member.id.clone(),
            scratch_dirs: member.spills_to.as_deref().map(|root| ScratchDir::of(root).url()),
        }
    }
}

impl From<Daemon> for Member {
    fn from(Daemon { port, coordinator, host, daemon, scratch_dirs }: Daemon) -> Self {
        let dir = scratch_dirs.and_then(|dirs| ScratchDir::parse(&dirs).ok());
        Self { id: daemon, host, port, coordinator, url: None, spills_to: dir.map(|dir| dir.root().clone().into()) }
    }
}

#[derive(Serialize)]
struct Lists<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    queries: Option<&'a BTreeSet<QueryId>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unsure_queries: Option<&'a BTreeSet<QueryId>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    confirmed_ended: Option<&'a BTreeSet<QueryId>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    completed_queries: Option<&'a BTreeSet<QueryId>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    view: Option<Vec<Daemon>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    aliases: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    silent_addresses: &'a [String],
}

pub async fn push(
    ledger: &DynamoLedger,
    pushed: &Pushed,
    now: Timestamp,
) -> Result<Option<BTreeSet<QueryId>>, LedgerError> {
    let mut item =
        item::new(&ledger.partition(NAME), &pushed.name, [("beat", text(&pushed.beat)), item::expiry(now, KEPT)]);
    match &pushed.content {
        Content::Heartbeat(heartbeat) => item.extend(attributes(pushed::within_limits(heartbeat.clone()))?),
        Content::Trouble(why) => {
            item.insert("trouble".into(), text(why.chars().take(MAX_TROUBLE).collect::<String>()));
        }
        // With no host, it is read back as what it is.
        Content::Unreadable(_) => {}
    }
    let wanted = pushed.content.filtered_list().map(|_| ReturnValue::AllOld);
    let request = ledger.client.put_item().table_name(&ledger.table).set_item(Some(item)).set_return_values(wanted);
    let replaced = request.send().await.map_err(|error| ledger.failed("PutItem", &error))?.attributes;
    Ok(replaced.and_then(tracked_in))
}

/// What cannot be read is no question. Its queries are then not confirmed, and so they stay.
fn tracked_in(mut item: Item) -> Option<BTreeSet<QueryId>> {
    serde_json::from_slice(&item::inflate(&item::take_binary(&mut item, TRACKED).ok()?, MAX_UNPACKED).ok()?).ok()
}

pub async fn ask_pusher(ledger: &DynamoLedger, name: &str, tracked: &BTreeSet<QueryId>) -> Result<(), LedgerError> {
    let json = serde_json::to_vec(tracked).map_err(item::unencodable)?;
    let request = ledger
        .update(item::key(&ledger.partition(NAME), name))
        .update_expression(format!("SET {TRACKED} = :tracked"))
        .condition_expression("attribute_exists(pk)")
        .expression_attribute_values(":tracked", item::binary(&item::deflate(&json)));
    ledger.applied("UpdateItem", request.send().await).map(drop)
}

fn attributes(mut heartbeat: Heartbeat) -> Result<Item, LedgerError> {
    let mut item: Item = serde_dynamo::to_item(Daemon::from(&heartbeat.daemon)).map_err(item::unencodable)?;
    loop {
        if let Some(lists) = lists(&heartbeat)? {
            item.extend(lists);
            return Ok(item);
        }
        if heartbeat.queries.take().is_none() && heartbeat.view.take().is_none() {
            (heartbeat.aliases, heartbeat.silent_addresses) = Default::default();
        }
    }
}

/// `None` if they do not fit in an item.
fn lists(heartbeat: &Heartbeat) -> Result<Option<Item>, LedgerError> {
    let lists = Lists {
        queries: heartbeat.queries.as_ref().map(|list| &list.running),
        unsure_queries: heartbeat.queries.as_ref().map(|list| &list.unsure).filter(|unsure| !unsure.is_empty()),
        confirmed_ended: heartbeat.queries.as_ref().and_then(|list| list.confirmed_ended.as_ref()),
        view: heartbeat.view.as_ref().map(|view| view.into_iter().map(Daemon::from).collect()),
        completed_queries: heartbeat.queries.as_ref().map(|list| &list.ended).filter(|ended| !ended.is_empty()),
        aliases: &heartbeat.aliases,
        silent_addresses: &heartbeat.silent_addresses,
    };
    let json = serde_json::to_vec(&lists).map_err(item::unencodable)?;
    if json.len() <= MAX_PLAIN {
        return serde_dynamo::to_item(lists).map(Some).map_err(item::unencodable);
    }
    let packed = (json.len() <= MAX_UNPACKED).then(|| item::deflate(&json)).filter(|bytes| bytes.len() <= MAX_PAYLOAD);
    Ok(packed.map(|bytes| Item::from([("packed".into(), item::binary(&bytes))])))
}

pub async fn all(ledger: &DynamoLedger, layout: &dyn Layout) -> Result<Vec<Pushed>, LedgerError> {
    let (mut all, mut views) = (Vec::new(), Views::default());
    let collect = |item: Item| {
        let (beat, content) = read(&item, layout, &mut views).unwrap_or_else(|why| {
            let digest = item::digest(Value::Object(fields(&item)).to_string().as_bytes());
            (format!("{digest:032x}"), Content::Unreadable(why))
        });
        all.push(Pushed { name: item::sort_key(&item).into(), beat, content });
        ControlFlow::Continue(())
    };
    ledger.each(ledger.query(&ledger.partition(NAME)), collect).await?;
    Ok(all)
}

fn read(item: &Item, layout: &dyn Layout, views: &mut Views) -> Result<(String, Content), String> {
    item::check_version(item)?;
    let beat = match item.get("beat") {
        Some(AttributeValue::S(beat) | AttributeValue::N(beat)) if !beat.is_empty() => beat.clone(),
        _ => return Err("`beat` is missing, or neither a string nor a number".into()),
    };
    let content = match item.get("trouble") {
        Some(AttributeValue::S(why)) => Content::Trouble(why.chars().take(MAX_TROUBLE).collect()),
        Some(_) => return Err("`trouble` is not a string".into()),
        None => {
            let (fields, mut lists) = unpack(item)?;
            let heartbeat = pushed::checked(heartbeat(fields, &lists)?, layout)?;
            let view = lists.remove("view").map(|json| views.read(json, layout)).transpose()?.flatten();
            Content::Heartbeat(Heartbeat { view, ..heartbeat })
        }
    };
    Ok((beat, content))
}

/// The views in one read of the heartbeats. Each coordinator pushes its own, and most are the same.
#[derive(Default)]
struct Views {
    /// The last few that were parsed, each with its JSON.
    texts: VecDeque<(String, Option<View>)>,
    members: BTreeSet<Arc<Member>>,
}

impl Views {
    fn read(&mut self, json: String, layout: &dyn Layout) -> Result<Option<View>, String> {
        if let Some((_, view)) = self.texts.iter().find(|(known, _)| *known == json) {
            return Ok(view.clone());
        }
        let daemons: Vec<Daemon> = list("view", &json, MAX_MEMBERS)?;
        let members = pushed::checked_view(daemons.into_iter().map(Member::from).collect(), layout)?;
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

/// The attributes that are lists, each as JSON, apart from the others.
fn unpack(item: &Item) -> Result<(Fields, ListTexts), String> {
    let mut fields = fields(item);
    let plain = PACKABLE.into_iter().filter_map(|name| Some((name, fields.remove(name)?.to_string())));
    let mut lists: ListTexts = plain.collect();
    let Some(packed) = item.get("packed") else { return Ok((fields, lists)) };
    let json = item::inflate(packed.as_b().map_err(|_| "`packed` is not binary")?.as_ref(), MAX_UNPACKED)?;
    let packed: BTreeMap<String, &RawValue> = serde_json::from_slice(&json).map_err(item::malformed)?;
    for (name, value) in PACKABLE.into_iter().filter_map(|name| Some((name, packed.get(name)?))) {
        if lists.insert(name, value.get().into()).is_some() {
            return Err(format!("`{name}` is there both plain and packed"));
        }
    }
    Ok((fields, lists))
}

/// It is counted before it is built, since a few kilobytes can inflate to millions of entries.
fn list<T: DeserializeOwned>(name: &str, json: &str, most: usize) -> Result<T, String> {
    let within = |error: serde_json::Error| item::malformed(format!("`{name}`: {error}"));
    if serde_json::from_str::<Vec<IgnoredAny>>(json).map_err(within)?.len() > most {
        return Err(format!("its `{name}` has more than {most} entries"));
    }
    serde_json::from_str(json).map_err(within)
}

/// Without its view.
fn heartbeat(mut fields: Fields, lists: &ListTexts) -> Result<Heartbeat, String> {
    let words = |name| lists.get(name).map_or(Ok(Vec::new()), |json| list(name, json, MAX_MEMBERS));
    let (aliases, silent_addresses) = (words("aliases")?, words("silent_addresses")?);
    let ids = |name, most| lists.get(name).map(|json| list::<BTreeSet<QueryId>>(name, json, most)).transpose();
    let running = ids("queries", MAX_QUERIES);
    fields.entry("coordinator").or_insert(lists.contains_key("queries").into());
    let mut daemon: Daemon = serde_json::from_value(fields.into()).map_err(item::malformed)?;
    // Whatever it calls itself, a daemon whose list is not plainly empty may run queries.
    daemon.coordinator |= !running.as_ref().is_ok_and(|list| list.as_ref().is_none_or(BTreeSet::is_empty));
    // Those that have failed and those that are closed may each come up to the limit.
    let ended = ids("completed_queries", 2 * MAX_QUERIES).ok().flatten().unwrap_or_default();
    let queries = match (running, ids("unsure_queries", MAX_QUERIES), ids("confirmed_ended", MAX_QUERIES)) {
        (Ok(Some(running)), Ok(unsure), Ok(confirmed_ended)) => {
            Some(QueryList { running, unsure: unsure.unwrap_or_default(), ended, confirmed_ended })
        }
        _ => None,
    };
    Ok(Heartbeat { daemon: daemon.into(), queries, view: None, aliases, silent_addresses })
}

/// The item as JSON, in one order however DynamoDB orders maps and sets.
fn fields(item: &Item) -> Fields {
    let mut fields: Fields = item.iter().map(|(name, value)| (name.clone(), plain(value))).collect();
    fields.sort_keys();
    fields
}

fn plain(value: &AttributeValue) -> Value {
    let digest = |bytes: &[u8]| item::digest(bytes).to_string();
    match value {
        AttributeValue::S(text) => json!(text),
        AttributeValue::Bool(truth) => json!(truth),
        AttributeValue::Null(_) => Value::Null,
        AttributeValue::L(list) => list.iter().map(plain).collect(),
        AttributeValue::M(map) => fields(map).into(),
        AttributeValue::Ss(set) => json!(set.iter().collect::<BTreeSet<_>>()),
        AttributeValue::N(number) => number.parse::<u64>().map_or_else(|_| json!({"N": number}), Value::from),
        // No field takes these, but they count in an unreadable item's digest.
        AttributeValue::Ns(set) => json!({"NS": set.iter().collect::<BTreeSet<_>>()}),
        AttributeValue::B(bytes) => json!({"B": digest(bytes.as_ref())}),
        AttributeValue::Bs(set) => json!({"BS": set.iter().map(|b| digest(b.as_ref())).collect::<BTreeSet<_>>()}),
        _ => json!({}),
    }
}
