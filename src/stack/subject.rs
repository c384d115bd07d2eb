//! What an operator means by a pasted word: a query, a host or a key.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::domain::BadInput;
use crate::domain::id::QueryId;
use crate::domain::input::scratch_dirs::ScratchDir;
use crate::domain::input::unwrapped;
use crate::domain::prefix::{Place, Prefix, Scope};
use crate::domain::text::{Escaped, some_of};
use crate::web::knox;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    Query(QueryId),
    /// As the keys spell it.
    Host(String),
    Prefix(Prefix),
    /// A key under the root that is in no prefix.
    Foreign(String),
    /// Neither an id, nor a key, nor one of the given hosts.
    Unknown(String),
}

/// Why a word names nothing under a root.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NoSubject {
    /// A key or a directory that is elsewhere.
    Outside,
    /// The root, or the directory in which its engine makes it.
    WholeRoot,
    Refused(BadInput),
}

impl From<BadInput> for NoSubject {
    fn from(why: BadInput) -> Self {
        Self::Refused(why)
    }
}

impl Subject {
    /// A name among `hosts` comes first, since a layout's ids can look like anything.
    pub fn read(text: &str, scope: &Scope, hosts: &BTreeSet<&str>) -> Result<Self, NoSubject> {
        let word = unwrapped(text);
        if word.is_empty() {
            return Err(BadInput("an empty word names nothing: give a query id, a host or a key".into()).into());
        }
        if let Some(host) = hosts.get(word) {
            return Ok(Self::Host((*host).into()));
        }
        let web = Url::parse(word).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        // Any path is under the top of a bucket, even that of a query's page on a host that is named like the bucket.
        let may_be_key = |url: &&Url| !scope.root.is_top() || query_in(word, Some(url), scope).is_none();
        if let Some(key) = web.as_ref().filter(may_be_key).and_then(|url| key_in(url, scope)) {
            return Self::of_key(&key, scope);
        }
        if web.is_none() && word.contains('/') {
            return Self::of_key(word, scope);
        }
        let name = web.as_ref().and_then(host_in).unwrap_or_else(|| word.into());
        let is_host = hosts.iter().any(|host| host.eq_ignore_ascii_case(word));
        match query_in(word, web.as_ref(), scope).filter(|_| !is_host) {
            Some(query) => Ok(Self::Query(query)),
            None => Ok(match (host_among(&name, hosts)?, scope.prefix_of(&format!("{}{word}/", scope.root.path()))) {
                (Some(host), _) => Self::Host(host.into()),
                // A directory's name alone lacks its host, so it stands for its query.
                (None, Some(prefix)) => Self::Query(prefix.query().clone()),
                (None, None) => Self::Unknown(name),
            }),
        }
    }

    /// An Impala daemon's id looks like a query's, so an id is tried as both.
    pub fn covers(&self, key: &str, query: Option<&QueryId>, host: Option<&str>, daemon: Option<&str>) -> bool {
        match self {
            Self::Query(id) => query == Some(id) || daemon == Some(id.as_str()),
            Self::Host(name) => host.is_some_and(|host| host.eq_ignore_ascii_case(name)),
            Self::Prefix(prefix) => key == prefix.key(),
            Self::Foreign(_) => false,
            Self::Unknown(word) => daemon == Some(word),
        }
    }

    fn of_key(text: &str, scope: &Scope) -> Result<Self, NoSubject> {
        let (bucket, root) = (scope.root.bucket().unwrap_or_default(), scope.root.path());
        let below_bucket = |place: &'_ str| Some(place.strip_prefix(bucket)?.strip_prefix('/')?.to_owned());
        let is_under_root = |key: &String| format!("{key}/").starts_with(root);
        let path = text.trim_start_matches('/');
        let key = match text.split_once("://").or_else(|| text.split_once(":s3:::")) {
            Some((_, place)) => below_bucket(place).ok_or(NoSubject::Outside)?,
            None => {
                // At the top of a bucket both readings are under the root, and a key that is no scratch is the last choice.
                let mut whole = [Some(path.to_owned()), below_bucket(path)].into_iter().flatten().filter(is_under_root);
                let is_scratch = |key: &String| scope.prefix_of(&format!("{key}/")).is_some();
                whole.clone().find(is_scratch).or_else(|| whole.next()).unwrap_or_else(|| [root, path].concat())
            }
        };
        let place = match scope.locate(&key) {
            Place::Foreign | Place::Outside if !key.ends_with('/') => match scope.locate(&format!("{key}/")) {
                // A file directly in the root looks just like a host's directory without its slash.
                Place::HostDirectory(_) => Place::Foreign,
                place => place,
            },
            place => place,
        };
        match place {
            Place::Prefix(prefix) => Ok(Self::Prefix(prefix)),
            Place::HostDirectory(host) => Ok(Self::Host(host)),
            Place::Foreign if key.ends_with(text) && !text.starts_with(root) => Err(BadInput(format!(
                "`{}` is in no query's directory under {}: give the whole key, or its s3:// URL",
                Escaped(text),
                scope.root
            ))
            .into()),
            Place::Foreign | Place::Canary => Ok(Self::Foreign(key)),
            Place::Root => Err(NoSubject::WholeRoot),
            Place::Outside if ScratchDir::parse(text).is_ok_and(|dir| *dir.root() == scope.root) => {
                Err(NoSubject::WholeRoot)
            }
            Place::Outside => Err(NoSubject::Outside),
        }
    }
}

/// From an object's URL, or from the address of its page in the S3 console.
fn key_in(url: &Url, scope: &Scope) -> Option<String> {
    let path = percent_decode_str(url.path()).decode_utf8_lossy().into_owned();
    let shown = url.query_pairs().find(|(name, _)| name == "prefix").map(|(_, key)| key.into_owned());
    let bucket = scope.root.bucket()?;
    let in_bucket = url.host_str()?.starts_with(&format!("{bucket}.")) || path.split('/').any(|name| name == bucket);
    // The console's page of a bucket shows no key in its path.
    let is_console = url.host_str()?.contains("console.") && scope.root.is_top();
    let key = shown.unwrap_or(if is_console { String::new() } else { path });
    (in_bucket && key.contains(scope.root.path())).then_some(key)
}

fn host_in(url: &Url) -> Option<String> {
    knox::upstream(url).map(|upstream| upstream.host).or_else(|| url.host_str().map(Into::into))
}

/// The id alone, as in `query_id=ID` or `Query (id=ID):`, or in the address of the query's page.
fn query_in(word: &str, url: Option<&Url>, scope: &Scope) -> Option<QueryId> {
    let read = |word: &str| scope.layout.query_id(word);
    let Some(url) = url else {
        let labelled = || read(unwrapped(word.rsplit(['=', ' ']).next()?.trim_matches(['(', ')', ':', '.'])));
        // Two ids in one word must not pass for the last of them.
        let is_alone = word.split([' ', ',']).filter(|part| read(unwrapped(part)).is_some()).count() < 2;
        return read(word).or_else(labelled).filter(|_| is_alone);
    };
    let named = url.query_pairs().find(|(name, _)| name == "query_id").map(|(_, id)| id.into_owned());
    read(&named.or_else(|| url.query().filter(|id| !id.contains('=') && *id != "json").map(Into::into))?)
}

/// In any case, with a port, or with its domain added or left off.
pub fn host_among<'h>(name: &str, hosts: &BTreeSet<&'h str>) -> Result<Option<&'h str>, BadInput> {
    let bare = name.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(name, |(host, _)| host);
    let bare = bare.trim_end_matches('.').to_ascii_lowercase();
    if let Some(host) = hosts.iter().find(|host| host.eq_ignore_ascii_case(name) || host.eq_ignore_ascii_case(&bare)) {
        return Ok(Some(host));
    }
    let extends = |long: &str, short: &str| {
        short.contains(|c: char| c.is_ascii_alphabetic())
            && long.strip_prefix(short).is_some_and(|rest| rest.starts_with('.'))
    };
    let fits = |host: &str| extends(host, &bare) || extends(&bare, host);
    match hosts.iter().copied().filter(|host| fits(&host.to_ascii_lowercase())).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [host] => Ok(Some(host)),
        ref several => Err(BadInput(format!(
            "`{}` fits several hosts: give one of {}",
            Escaped(name),
            some_of(several.iter().map(|host| Escaped(host)), 5)
        ))),
    }
}

pub fn is_host_named(host: Option<&str>, name: &str) -> bool {
    host.is_some_and(|host| matches!(host_among(name, &[host].into()), Ok(Some(_))))
}

/// Whether the word has a run of digits that only an id would have.
pub fn looks_like_an_id(word: &str) -> bool {
    word.split(|c: char| !c.is_ascii_hexdigit()).any(|run| run.len() >= 14)
}

/// Why this word names nothing, and what may have been meant.
pub fn no_such<'a>(word: &str, names: impl Iterator<Item = &'a str>) -> String {
    let fold = |text: &str| text.to_ascii_lowercase().replace(['_', '-'], ":");
    let part = fold(word.trim_end_matches(['.', '…']));
    let near: BTreeSet<&str> = names.filter(|name| fold(name).contains(&part)).collect();
    let what = if looks_like_an_id(word) {
        "is no whole query id, and may have been cut off"
    } else {
        "is no query id, and no host that the stack knows"
    };
    let hint = if near.is_empty() {
        String::new()
    } else {
        format!(" (did you mean {}?)", some_of(near.into_iter().map(Escaped), 3))
    };
    format!("`{}` {what}{hint}", Escaped(word))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::prefix::Root;
    use crate::engine::registry::Engine;

    const QUERY: &str = "00000000000000cc:00000000000000dd";
    const NAME: &str = "00000000000000aa_00000000000000bb_00000000000000cc_00000000000000dd";

    fn read_as(engine: &str, text: &str) -> Result<Subject, String> {
        let scope = Scope { root: Root::s3("lake", "a/root").unwrap(), layout: Engine::named(engine).unwrap().layout };
        let hosts = ["E1.corp", "e10", "twin.a", "twin.b", "10.0.0.1", "fe-1"].into();
        Subject::read(text, &scope, &hosts).map_err(|error| format!("{error:?}"))
    }

    fn read(text: &str) -> Result<Subject, String> {
        read_as("impala", text)
    }

    #[test]
    fn a_query_is_read_as_it_is_pasted() {
        for form in [
            format!(" \"{}\",\r\n", QUERY.to_uppercase().replace(':', "_")),
            format!("Query (id={QUERY}):"),
            format!("query_id={QUERY}."),
            format!("http://e10:25000/query_profile?query_id={}", QUERY.replace(':', "%3A")),
            NAME.into(),
        ] {
            assert_eq!(read(&form), Ok(Subject::Query(QueryId::new(QUERY))), "{form}");
        }
    }

    #[test]
    fn a_cut_off_id_or_two_ids_are_neither_a_query_nor_a_host() {
        for form in [&QUERY[..30], &QUERY[..16], &format!("{QUERY} {}", QUERY.replace('c', "e"))] {
            assert_eq!(read(form), Ok(Subject::Unknown(form.into())));
        }
        assert!(no_such(&QUERY[..30], [QUERY].into_iter()).contains(&format!("cut off (did you mean {QUERY}?)")));
    }

    #[test]
    fn a_host_is_found_by_any_of_its_names_and_by_no_other() {
        for form in ["e1", "e1.CORP.", "e1.corp:27000", "https://e1.corp:25000/backends?json", "e1.corp.example.com"] {
            assert_eq!(read(form), Ok(Subject::Host("E1.corp".into())), "{form}");
        }
        for form in ["e", "e1.other", "10.0.0", "10.0.0.1.5"] {
            assert_eq!(read(form), Ok(Subject::Unknown(form.into())));
        }
        assert!(read("twin").unwrap_err().contains("twin.a, twin.b"));
        assert_eq!(read_as("doris", "FE-1"), Ok(Subject::Host("fe-1".into())));
    }

    #[test]
    fn a_key_is_read_with_or_without_its_bucket_root_and_last_slash() {
        let prefix = format!("a/root/h/{NAME}/");
        for form in [
            format!("s3a://lake/{prefix}file"),
            format!("arn:aws:s3:::lake/{prefix}"),
            format!("lake/{prefix}"),
            format!("/a/root/h/{NAME}"),
            format!("h/{NAME}/"),
            format!("https://lake.s3.amazonaws.com/{prefix}file"),
            format!("https://console.aws.amazon.com/s3/buckets/lake?prefix={}", prefix.replace('/', "%2F")),
        ] {
            assert!(matches!(read(&form), Ok(Subject::Prefix(found)) if found.key() == prefix), "{form}");
        }
        assert_eq!(read("s3://lake/a/root/h/"), Ok(Subject::Host("h".into())));
        assert_eq!(read("s3://lake/a/root/notes.txt"), Ok(Subject::Foreign("a/root/notes.txt".into())));
        for form in [format!("s3://lake2/{prefix}"), "s3://lake/a/root2/x".into()] {
            assert!(read(&form).unwrap_err().contains("Outside"), "{form}");
        }
        assert_eq!(read("s3a://lake/a/root"), Err("WholeRoot".into()));
        assert!(read("warehouse/sales/part-0").unwrap_err().contains("whole key"));
    }

    #[test]
    fn a_key_at_the_top_of_a_bucket_is_read_with_or_without_the_bucket() {
        let scope = Scope { root: Root::s3("lake", "").unwrap(), layout: Engine::named("trino").unwrap().layout };
        let read = |text: &str| Subject::read(text, &scope, &BTreeSet::new()).map_err(|error| format!("{error:?}"));
        let query = "20260105_090000_00001_s3s2k";
        let prefix = format!("7d3c6f.{query}.external-exchange-3.0/");
        for start in ["", "lake/", "s3://lake/", "https://s3.amazonaws.com/lake/", "https://lake.s3.amazonaws.com/"] {
            let found = read(&format!("{start}{prefix}0/committed"));
            assert!(matches!(found, Ok(Subject::Prefix(found)) if found.key() == prefix), "{start}");
        }
        let page = format!("https://lake.corp.example/ui/query.html?{query}");
        assert_eq!(read(&page), Ok(Subject::Query(QueryId::new(query))));
        assert_eq!(read("s3://lake/sales/0"), Ok(Subject::Foreign("sales/0".into())));
        for bucket in ["s3://lake/", "https://console.aws.amazon.com/s3/buckets/lake"] {
            assert!(read(bucket).unwrap_err().contains("WholeRoot"), "{bucket}");
        }
    }
}
