//! `retire`: the operator's word that something which the census waits for will not return.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde::Serialize;
use url::Url;

use crate::cli::exit::Status;
use crate::cli::flags::reason::ReasonArg;
use crate::cli::flags::stack::StackArgs;
use crate::cli::output::{Render, show};
use crate::domain::controls::Controls;
use crate::domain::error::Error;
use crate::domain::hearing::Awaited;
use crate::domain::input::unwrapped;
use crate::domain::text::{Escaped, count, some_of};
use crate::domain::time::ago;
use crate::job::phrases::gap_with_cause;
use crate::ledger::order::{OrderKind, OrderRecord};
use crate::stack::Stack;
use crate::stack::root::change_controls;
use crate::stack::subject::host_among;
use crate::web::knox;

#[derive(clap::Args)]
pub struct Args {
    /// A coordinator's host, address, URL or id, or the name of a heartbeat that cannot be read, as `status` shows it
    name: String,

    /// Retire it although something answers at its address, without saying who it is
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    why: ReasonArg,

    #[command(flatten)]
    stack: StackArgs,
}

fn web_address(url: &str) -> Option<(String, u16)> {
    let url = Url::parse(url).ok().filter(Url::has_host).or_else(|| Url::parse(&format!("http://{url}")).ok())?;
    match knox::upstream(&url) {
        Some(upstream) => Some((upstream.host, upstream.port?)),
        None => Some((url.host_str()?.into(), url.port_or_known_default()?)),
    }
}

/// The host and port of its web UI.
fn web_of(one: &Awaited) -> Option<(String, u16)> {
    one.url.as_deref().and_then(web_address)
}

fn host_of(one: &Awaited) -> Option<String> {
    one.host.clone().or_else(|| Some(web_of(one)?.0))
}

fn is_same_place(one: &Awaited, other: &Awaited) -> bool {
    one.shown == other.shown || web_of(one).is_some() && web_of(one) == web_of(other)
}

/// A coordinator and the given address of its web UI are one thing to the operator, so either brings the other.
fn matching<'a>(name: &str, id: Option<&str>, all: &'a [Awaited]) -> Result<Vec<&'a Awaited>, Error> {
    let web = web_address(name);
    let is_exact = |one: &&Awaited| {
        one.key == name
            || one.shown.eq_ignore_ascii_case(name)
            || Some(&*one.key) == id
            || web.is_some() && web_of(one) == web
    };
    let mut found: Vec<&Awaited> = all.iter().filter(is_exact).collect();
    if found.is_empty() {
        let hosts: Vec<String> = all.iter().filter_map(host_of).collect();
        let hosts: BTreeSet<&str> = hosts.iter().map(String::as_str).collect();
        let host = host_among(web.as_ref().map_or(name, |(host, _)| host), &hosts)?;
        // With a port that fits nothing, another daemon on that host was not meant.
        let other_port = |one: &Awaited| name.contains(':') && one.url.is_some();
        found =
            all.iter().filter(|one| host.is_some() && host_of(one).as_deref() == host && !other_port(one)).collect();
    }
    let belongs = |one: &&Awaited| {
        found.iter().any(|meant| meant.key == one.key || is_same_place(meant, one) && !one.is_identified)
    };
    let meant: Vec<&Awaited> = all.iter().filter(belongs).collect();
    // After a restart the address is the new process's too, and only the old one can be meant. An id is exact.
    let is_named_by_id = |one: &Awaited| Some(&*one.key) == id && one.key != one.shown;
    let is_successor =
        |one: &Awaited| one.is_identified && meant.iter().any(|old| is_same_place(old, one) && !old.is_identified);
    Ok(meant.iter().copied().filter(|one| is_named_by_id(one) || !is_successor(one)).collect())
}

#[derive(Serialize)]
struct Retired {
    retired: BTreeSet<String>,
    /// Those that it last listed, which it no longer protects.
    running_queries: u64,
    /// What the census still waits for.
    census_gaps: Vec<String>,
}

pub async fn run(args: Args) -> Result<Status, Error> {
    let whole = Stack::open(&args.stack).await?;
    // A site's roots have the same coordinators, and share its controls.
    let stack = whole.roots_of(&whole.one(args.stack.site.as_ref())?).await?.swap_remove(0);
    let mut snapshot = stack.snapshot().await?;
    let now = snapshot.now;
    let all = snapshot.facts.liveness.awaited(now, &stack.site.settings);
    let name = if all.iter().any(|one| one.key == args.name) { &args.name } else { unwrapped(&args.name) };
    let meant = matching(name, stack.site.scope.layout.daemon_id(name).as_deref(), &all)?;
    if meant.is_empty() {
        let open = all
            .iter()
            .filter(|one| !one.is_heard && snapshot.facts.controls.retired_at(&one.key) < Some(one.last_sign));
        let choices = match some_of(open.map(|one| Escaped(&one.shown)), 10) {
            none if none.is_empty() => "nothing is silent, so there is nothing to retire".into(),
            some => format!("these can be retired: {some}"),
        };
        return Err(Error::Failed(format!("`{}` is nothing that the census waits for; {choices}", Escaped(name))));
    }
    if let Some(alive) = meant.iter().find(|one| one.is_identified) {
        return Err(Error::Failed(format!(
            "{} is still being heard, or listed by another daemon (last {}), and its queries may be running: \
             stop it, wait a minute or two, and try again",
            Escaped(&alive.shown),
            ago(now, alive.last_sign)
        )));
    }
    if let Some(alive) = meant.iter().find(|one| one.is_heard && !args.force) {
        return Err(Error::Failed(format!(
            "something still answers for {} (last {}), though with no heartbeat, and its queries may be running: \
             mend the login or the route or, if that daemon has ended and this is something else, add --force",
            Escaped(&alive.shown),
            ago(now, alive.last_sign)
        )));
    }
    let retire = |controls: &mut Controls| {
        for one in &meant {
            let retired = if args.force { &mut controls.retired_by_force } else { &mut controls.retired };
            // This machine's clock may be behind the one that dated the last sign of life.
            retired.insert(one.key.clone(), one.last_sign.max(now));
        }
    };
    change_controls(&stack.ledger, now, retire).await?;
    retire(&mut snapshot.facts.controls);
    let report = Retired {
        retired: meant.iter().map(|one| one.shown.clone()).collect(),
        running_queries: meant.iter().map(|one| one.running as u64).sum(),
        census_gaps: stack
            .census(&snapshot)
            .gaps()
            .iter()
            .map(|gap| gap_with_cause(gap, &snapshot.facts.liveness, now))
            .collect(),
    };
    let detail = some_of(&report.retired, 10) + if args.force { ", by force" } else { "" };
    let mut order = OrderRecord::new(now, OrderKind::Retire, Some(stack.name.clone()), detail);
    order.host = meant.iter().find_map(|one| one.host.clone()).or_else(|| meant.iter().copied().find_map(host_of));
    let shown = show(&report, args.stack.json);
    args.why.record(&stack.aws, &stack.ledger, vec![order]).await;
    shown.map(|()| Status::Done)
}

impl Render for Retired {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let names = some_of(self.retired.iter().map(|name| Escaped(name)), 10);
        writeln!(out, "Retired {names}. A new sign of life undoes that.")?;
        if self.running_queries > 0 {
            let queries = count(self.running_queries, "query", "queries");
            writeln!(
                out,
                "It last listed {queries}, whose scratch can go once all has been quiet for the query grace."
            )?;
        }
        match self.census_gaps.is_empty() {
            true => writeln!(out, "The census is complete without it."),
            false => {
                let gaps = some_of(self.census_gaps.iter().map(|gap| Escaped(gap)), 3);
                writeln!(out, "The census is still incomplete: {gaps}")
            }
        }
    }
}
