//! Any other layout, as a regular expression.

use std::sync::Arc;

use async_trait::async_trait;
use regex::{Captures, Regex};
use regex_syntax::hir::Hir;

use self::files::Files;
pub use self::suggestion::Suggestion;
use super::trino::TrinoLayout;
use super::{Cluster, Question};
use crate::domain::BadInput;
use crate::domain::heartbeat::{Failure, MAX_QUERIES, Round};
use crate::domain::id::QueryId;
use crate::domain::prefix::{Found, Layout};
use crate::domain::text::{Escaped, is_unprintable};

mod files;
mod pattern;
mod suggestion;

#[derive(Debug)]
pub struct CustomLayout {
    /// Matches a whole prefix.
    prefix: Regex,
    /// Matches a whole word that the `query` group could capture, give or take case and separators.
    query: Regex,
    files: Files,
    /// Ids that the engine can read are spelled its way, in keys as in lists.
    engine: Arc<dyn Layout>,
}

/// The error says what is wrong and where, and ends in the `example` of a good one.
fn parse(regex: &str, example: &str) -> Result<Hir, String> {
    regex_syntax::parse(regex).map_err(|error| {
        let (cause, span) = match &error {
            regex_syntax::Error::Parse(error) => (error.kind().to_string(), Some(error.span())),
            regex_syntax::Error::Translate(error) => (error.kind().to_string(), Some(error.span())),
            other => (other.to_string(), None),
        };
        let place = span.map(|span| format!(" at character {}", span.start.column)).unwrap_or_default();
        format!("is no regular expression ({}{place}): write it like {example}", Escaped(&cause))
    })
}

/// Matches a whole text. It is printed from the parsed form, so that no flag or comment can reach past the anchors.
fn anchored(pattern: &Hir, flags: &str) -> Result<Regex, &'static str> {
    Regex::new(&format!(r"\A(?{flags}:{pattern})\z"))
        .map_err(|_| r"is too large: use smaller counts, and [0-9a-z] for \w")
}

impl CustomLayout {
    pub fn new(regex: &str, files: Option<&str>, engine: Arc<dyn Layout>) -> Result<Self, BadInput> {
        let refuse = |why: &str| BadInput(format!("the layout `{}` {why}", Escaped(regex)));
        let parsed = parse(regex, "(?<query>[0-9a-f]+)/").map_err(|why| refuse(&why))?;
        let query = pattern::with_any_separator(pattern::check(&parsed).map_err(|why| refuse(&why))?);
        let (prefix, query) = (anchored(&parsed, "").map_err(refuse)?, anchored(&query, "i").map_err(refuse)?);
        let layout = Self { prefix, query, files: Files::new(files)?, engine };
        // Otherwise a directory of many queries, running ones among them, would pass for one query that has ended.
        let example = pattern::example(&parsed);
        let query_at = |groups: Captures<'_>| Some(groups.name("query")?.start());
        if let Some(meant) = layout.prefix.captures(&example).and_then(query_at)
            && layout.shortest(&example).and_then(query_at) != Some(meant)
        {
            return Err(refuse(&format!(
                "can take an outer directory of `{}` for the query: narrow the `query` group to what ids look like",
                Escaped(&example)
            )));
        }
        Ok(layout)
    }

    /// The shortest match, because then all keys in a prefix agree on it, and prefixes never nest.
    fn shortest<'k>(&self, key: &'k str) -> Option<Captures<'k>> {
        let mut directories = key.match_indices('/').filter_map(|(slash, _)| key.get(..=slash));
        let directory = directories.find(|directory| self.prefix.is_match(directory))?;
        self.prefix.captures(directory).filter(|_| !directory.starts_with('/') && !directory.contains("//"))
    }

    fn spell(&self, id: &str) -> QueryId {
        self.engine.query_id(id).unwrap_or_else(|| QueryId::new(id))
    }
}

impl Layout for CustomLayout {
    fn engine(&self) -> &'static str {
        self.engine.engine()
    }

    fn find(&self, below_root: &str) -> Option<Found> {
        let groups = self.shortest(below_root)?;
        let group = |name| groups.name(name).map(|found| found.as_str());
        Some(Found {
            len: groups.get(0)?.end(),
            query: self.spell(group("query")?),
            host: group("host").map(str::to_owned),
            daemon: group("daemon").and_then(|id| self.daemon_id(id)),
        })
    }

    fn query_id(&self, word: &str) -> Option<QueryId> {
        // A wide group would take a stray space or byte order mark, and the word would then protect nothing.
        let clean = word.trim() == word && !word.contains(is_unprintable);
        let id = self.spell(word);
        (clean && (self.query.is_match(word) || self.query.is_match(id.as_str()))).then_some(id)
    }

    fn daemon_id(&self, word: &str) -> Option<String> {
        self.engine.daemon_id(word).or_else(|| (!word.is_empty()).then(|| word.into()))
    }

    fn fits(&self, prefix: &str, rest: &str) -> bool {
        // Only Trino's own rules delete its markers first.
        let is_anothers_voucher = self.voucher().is_none() && rest.rsplit('/').next() == TrinoLayout.voucher();
        self.files.admits(prefix, rest) && !is_anothers_voucher
    }

    fn key_test(&self) -> Option<&str> {
        Some(&self.files.name)
    }

    fn describes_files(&self) -> bool {
        self.files.is_given()
    }

    fn voucher(&self) -> Option<&'static str> {
        self.engine.voucher()
    }

    fn names_daemon(&self) -> bool {
        self.prefix.capture_names().any(|name| name == Some("daemon"))
    }
}

/// An engine's coordinators, asked about the keys of a custom layout.
///
/// The `query` group may capture something that the engine would never list, such as half an id. That such a word is
/// in no list says nothing, so absence is confirmed only for what the engine reads as one of its ids.
pub struct OwnIdsOnly {
    pub cluster: Box<dyn Cluster>,
    pub engine: Arc<dyn Layout>,
}

#[async_trait]
impl Cluster for OwnIdsOnly {
    async fn ask(&self, question: &Question) -> Round {
        let mut round = self.cluster.ask(question).await;
        let is_own = |id: &&QueryId| self.engine.query_id(id.as_str()).as_ref() == Some(*id);
        for list in round.heartbeats.iter_mut().filter_map(|heartbeat| heartbeat.queries.as_mut()) {
            let ended = question.tracked.iter().filter(is_own).filter(|id| list.proves_absent(id));
            list.confirmed_ended = Some(ended.take(MAX_QUERIES).cloned().collect());
        }
        if let Some(id) = question.tracked.iter().find(|id| !is_own(id)) {
            tracing::warn!(
                "the layout reads `{id}` as a query, but the engine has no such ids, so its coordinators cannot say \
                 that it has ended: put the `query` group around exactly the id, and name the right engine"
            );
        }
        round
    }

    fn filters_its_list(&self) -> bool {
        true
    }

    async fn scratch_dirs(&self) -> Result<Option<String>, Failure> {
        self.cluster.scratch_dirs().await
    }
}

#[cfg(test)]
mod tests;
