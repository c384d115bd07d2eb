//! What the new stack is to serve: one root, by its own parameters, or the sites of a file.

use std::collections::BTreeMap;
use std::path::Path;

use super::SITES;
use crate::cli::flags::site::SiteArgs;
use crate::domain::BadInput;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::error::Error;
use crate::domain::input::unwrapped;
use crate::domain::prefix::Root;
use crate::domain::text::{Escaped, double_quoted};
use crate::engine::registry::Engine;
use crate::parallel::{self, AT_ONCE};
use crate::site::allowed_roots::AllowedRoots;
use crate::site::draft::{self, NO_COORDINATORS, Names};
use crate::site::file::SitesFile;
use crate::site::name::SiteName;
use crate::site::narrowest::narrowest;
use crate::site::parameters::{BadSetting, Parameters};
use crate::site::{check_bucket, roots};
use crate::stack::sample::other_cluster;
use crate::web::{knox, split_addresses};

pub enum Subject {
    OneRoot { root: Root, engine: Engine, coordinators: Vec<String> },
    Fleet { file: SitesFile, allowed_roots: AllowedRoots },
}

/// A cluster's roots, and its coordinators.
type Clusters = BTreeMap<Vec<Root>, Vec<String>>;

impl Subject {
    pub fn of_file(path: &Path) -> Result<Self, BadInput> {
        Self::fleet(SitesFile::read(path, &Parameters::default())?)
    }

    pub async fn of_flags(args: &SiteArgs) -> Result<Self, Error> {
        let engine = args.engine()?;
        let cluster = args.cluster(&engine)?;
        let coordinators = addresses(&args.coordinator)?;
        let clusters = match &args.scratch_dirs {
            Some(text) => Clusters::from([(roots::read(text, &engine)?.roots, coordinators)]),
            None => {
                roots::source(cluster.as_deref(), &engine)?;
                ask_each(args, &engine, coordinators).await?
            }
        };
        let Some(([root], coordinators)) =
            clusters.first_key_value().filter(|_| clusters.len() == 1).map(|(roots, given)| (&roots[..], given))
        else {
            let file = SitesFile::of_text(SITES, sites_file(&engine, &clusters), &Parameters::default())?;
            return Ok(Self::fleet(file)?);
        };
        check_root(root)?;
        path(root, &engine)?;
        // Only Impala says where it spills.
        if let Some(cluster) = cluster.filter(|_| args.scratch_dirs.is_some() && engine.traits.shows_root)
            && let Some(doubt) = other_cluster(&*cluster, &engine, root).await
        {
            let fix = "leave the directory out to take each cluster's own, or give the coordinators of the cluster that spills there";
            return Err(Error::Failed(format!("{doubt}: {fix}")));
        }
        Ok(Self::OneRoot { root: root.clone(), engine, coordinators: coordinators.clone() })
    }

    fn fleet(file: SitesFile) -> Result<Self, BadInput> {
        if file.entries.is_empty() {
            return Err(BadInput("the file has no site: add [site.NAME] with its `roots`".into()));
        }
        for (name, entry) in &file.entries {
            let checked = entry.roots.iter().try_for_each(check_root);
            checked.map_err(|cause| file.refuse_setting(name, BadSetting { key: "roots", cause }))?;
        }
        let allowed_roots = narrowest(file.entries.values().flat_map(|entry| &entry.roots))?;
        Ok(Self::Fleet { file, allowed_roots })
    }

    pub fn roots(&self) -> Vec<&Root> {
        match self {
            Self::OneRoot { root, .. } => vec![root],
            Self::Fleet { file, .. } => file.entries.values().flat_map(|entry| &entry.roots).collect(),
        }
    }

    /// By bucket, what the keys begin with whose events the stack takes.
    pub fn key_prefixes(&self) -> BTreeMap<&str, Vec<&str>> {
        let pairs: Vec<_> = match self {
            Self::OneRoot { root, .. } => vec![(root.bucket().unwrap_or_default(), root.path())],
            Self::Fleet { allowed_roots, .. } => allowed_roots.key_prefixes().collect(),
        };
        let mut by_bucket = BTreeMap::<_, Vec<_>>::new();
        for (bucket, key_prefix) in pairs {
            by_bucket.entry(bucket).or_default().push(key_prefix);
        }
        by_bucket
    }

    /// Each site with its engine's name and its coordinators.
    pub fn sites(&self) -> Vec<(SiteName, String, Vec<String>)> {
        match self {
            Self::OneRoot { engine, coordinators, .. } => {
                vec![(SiteName::default(), engine.name.into(), coordinators.clone())]
            }
            Self::Fleet { file, .. } => {
                let site = |(name, parameters): (&SiteName, &Parameters)| {
                    (name.clone(), parameters.engine_name(), parameters.coordinators().unwrap_or_default())
                };
                file.entries.iter().map(|(name, entry)| site((name, &entry.parameters))).collect()
            }
        }
    }

    pub fn parameters(&self, events: &str) -> Result<Vec<(&'static str, String)>, BadInput> {
        let common = [("Mode", "dry-run".into()), ("Events", events.into())];
        Ok(match self {
            Self::Fleet { allowed_roots, .. } => {
                [("ScratchRoots", allowed_roots.to_string())].into_iter().chain(common).collect()
            }
            Self::OneRoot { root, engine, coordinators } => {
                let mut all = vec![
                    ("ScratchBucket", root.bucket().unwrap_or_default().into()),
                    ("ScratchPath", path(root, engine)?.into()),
                    ("Coordinators", coordinators.join(",")),
                ];
                all.extend(common);
                all.push(("Engine", engine.name.into()));
                all.extend(engine.layout_pattern.clone().map(|regex| ("Layout", regex)));
                all.extend(engine.files_pattern.clone().map(|regex| ("Files", regex)));
                all
            }
        })
    }
}

fn check_root(root: &Root) -> Result<(), BadInput> {
    let not_on_s3 =
        || BadInput(format!("{root} is not on S3, and a stack serves no other: use `scratch-reaper sweep`"));
    check_bucket(root.bucket().ok_or_else(not_on_s3)?)
}

/// Each address is asked for itself, since two may be two clusters'. One that does not say may be of either.
async fn ask_each(args: &SiteArgs, engine: &Engine, addresses: Vec<String>) -> Result<Clusters, Error> {
    let access = args.access.access()?;
    let ask = async |address: &String| {
        let cluster = engine.connect(std::slice::from_ref(address), &access)?;
        roots::named_by(&*cluster).await.map_err(|error| match addresses.len() {
            1 => error.into(),
            _ => {
                let fix = "mend that, or leave this address out; or write a sites file, and give it as --sites";
                Error::from(Diagnostic::new(format!("{}: {}", Escaped(address), error.subject), fix))
            }
        })
    };
    let mut clusters = Clusters::new();
    for (address, root) in addresses.iter().zip(parallel::all(AT_ONCE, addresses.iter().map(ask)).await) {
        clusters.entry(vec![root?]).or_default().push(address.clone());
    }
    Ok(clusters)
}

fn sites_file(engine: &Engine, clusters: &Clusters) -> String {
    let mut text = "# One site for each cluster. docs/reference/sites-file.md has the other keys.\n".to_owned();
    let mut names = Names::beside([]);
    for (roots, coordinators) in clusters {
        let (bucket, path) = roots.first().map_or(("", ""), |root| (root.bucket().unwrap_or_default(), root.path()));
        let name = names.take(bucket, path, engine.name);
        let mut lines = draft::entry(&name, engine.name, roots, engine.subdirectory.is_some());
        for (key, pattern) in [("layout", &engine.layout_pattern), ("files", &engine.files_pattern)] {
            lines.extend(pattern.as_deref().map(|regex| format!("{key} = {}", double_quoted(regex))));
        }
        lines.push(match &coordinators[..] {
            [] => NO_COORDINATORS.into(),
            given => format!("coordinators = {}", draft::list(given)),
        });
        text += &format!("\n{}\nmode = \"dry-run\"\n", lines.join("\n"));
    }
    text
}

fn addresses(given: &[String]) -> Result<Vec<String>, BadInput> {
    let urls: Vec<&str> = given.iter().flat_map(|list| split_addresses(list)).map(unwrapped).collect();
    if urls.iter().any(|url| url.contains('@')) {
        let fix = "set SCRATCH_REAPER_USER and SCRATCH_REAPER_PASSWORD here, and CoordinatorSecret for the stack";
        return Err(BadInput(format!("a coordinator's URL has a login, which must not be written to a file: {fix}")));
    }
    Ok(urls.into_iter().map(knox::without_tokens).collect())
}

fn path<'r>(root: &'r Root, engine: &Engine) -> Result<&'r str, BadInput> {
    let whole = root.path().trim_end_matches('/');
    let path = engine.subdirectory.and_then(|name| whole.strip_suffix(name)).unwrap_or(whole).trim_end_matches('/');
    if path.contains(['*', '?', '$', ':', ',']) || path.trim() != path {
        return Err(BadInput(format!(
            "the stack cannot be limited to `{}`: its path may have none of * ? $ : , and no space at its ends, \
             so use another path, or `scratch-reaper sweep`",
            Escaped(path)
        )));
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_gateways_part_of_a_query_string_is_kept() {
        let given = ["http://c1:25000/queries?json&token=s3cret", " https://gw/x/impalaui/?host=c2&t=1&port=25000"];
        let written = addresses(&given.map(Into::into)).unwrap().join(",");
        assert_eq!(written, "http://c1:25000/queries,https://gw/x/impalaui/?host=c2&port=25000");
    }
}
