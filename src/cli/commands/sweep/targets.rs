//! The sites that a run sweeps: the one that its flags describe, or those of a file.

use super::args::Args;
use crate::cli::flags::access::{AccessArgs, LoginFor};
use crate::domain::BadInput;
use crate::domain::text::{Escaped, some_of};
use crate::engine::registry::Engine;
use crate::site::file::SitesFile;
use crate::site::fleet::SiteEntry;
use crate::site::name::SiteName;
use crate::site::parameters::{BadSetting, Parameters};
use crate::site::roots::{self, GivenRoots};
use crate::site::{Description, Mode};

/// A site as it was asked for, before any request.
#[derive(Clone)]
pub struct SiteToSweep {
    /// `None` without a sites file.
    pub name: Option<SiteName>,
    pub engine: Engine,
    /// `None` if its coordinator is to name the root.
    pub roots: Option<GivenRoots>,
    /// The flags over the file.
    pub description: Description,
    /// Whether `--delete` applies to it.
    pub may_delete: bool,
    pub access: AccessArgs,
}

impl SiteToSweep {
    /// There is at least one.
    pub fn all(args: &Args) -> Result<Vec<Self>, BadInput> {
        let Some(path) = &args.sites else { return Ok(vec![Self::of_flags(args)?]) };
        let file = SitesFile::read(path, &Parameters::default())?;
        let chosen = choose(&file, args)?;
        let is_alone = file.entries.len() == 1 || (chosen.len() == 1 && args.access.allow_host.is_empty());
        let mut all = Vec::new();
        for (name, entry) in chosen {
            let target = Self::of_entry(name, entry, args, is_alone).map_err(|bad| file.refuse_setting(name, bad))?;
            // A bad logins file is refused whole, as a bad sites file is.
            if args.access.logins.is_some() {
                target.access.access()?;
            }
            if args.delete && !target.may_delete {
                tracing::warn!(
                    "site {name} is a dry run in spite of --delete: give it `mode = \"delete\"` in the file"
                );
            }
            all.push(target);
        }
        if let Some(logins) = args.access.logins()? {
            let is_unknown = |name: &&str| !name.parse().is_ok_and(|name: SiteName| file.entries.contains_key(&name));
            let unknown = some_of(logins.sites().filter(is_unknown).map(Escaped), 10);
            if !unknown.is_empty() {
                tracing::warn!("--logins has entries that are not used, since no site has their names: {unknown}");
            }
        }
        Ok(all)
    }

    fn of_flags(args: &Args) -> Result<Self, BadInput> {
        let engine = Engine::named(&args.engine)?.with_keys(args.layout.as_deref(), args.files.as_deref())?;
        Ok(Self {
            name: None,
            roots: args.scratch_dirs.as_deref().map(|text| roots::read(text, &engine)).transpose()?,
            engine,
            description: args.description().or(Description { mode: Some(Mode::Delete), ..Description::default() }),
            may_delete: true,
            access: args.access.clone(),
        })
    }

    fn of_entry(name: &SiteName, entry: &SiteEntry, args: &Args, is_alone: bool) -> Result<Self, BadSetting> {
        let engine = entry.parameters.engine()?;
        let mut file = entry.parameters.description(&engine)?;
        // These two are counted from round to round. A plan does not record them, and no flag could outweigh them.
        if args.every.is_none() {
            (file.host_timeout, file.cluster_timeout) = (None, None);
        }
        let mut access = args.access.clone();
        let allow_hosts = entry.parameters.text("allow_hosts").map(Into::into);
        access.site = LoginFor::SiteOfFile { name: name.clone(), allow_hosts, is_alone };
        Ok(Self {
            name: Some(name.clone()),
            engine,
            roots: Some(GivenRoots { roots: entry.roots.clone(), doubled: None }),
            description: args.description().or(file),
            may_delete: entry.parameters.says_delete(),
            access,
        })
    }
}

fn choose<'f>(file: &'f SitesFile, args: &Args) -> Result<Vec<(&'f SiteName, &'f SiteEntry)>, BadInput> {
    if let Some(unknown) = args.site.iter().find(|name| !file.entries.contains_key(name)) {
        return Err(BadInput(format!(
            "the file has no site {unknown}: choose among {}",
            some_of(file.entries.keys(), 20)
        )));
    }
    let chosen: Vec<_> =
        file.entries.iter().filter(|(name, _)| args.site.is_empty() || args.site.contains(name)).collect();
    let why = match chosen.len() {
        0 => "the file has no site: add [site.NAME] with its `roots`",
        // Warehouses have the same host names, and one's list says nothing of another's queries.
        2.. if args.has_claims() => "--running, --dead-host and --cluster-stopped speak of one cluster: add one --site",
        2.. if args.html.is_some() => "--html writes the page of one site: add one --site",
        _ => return Ok(chosen),
    };
    Err(BadInput(why.into()))
}

/// What a line about a site of a file begins with.
pub fn whose(name: Option<&SiteName>) -> String {
    name.map(|name| format!("site {name}: ")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::domain::time::HOUR;

    #[derive(Parser)]
    struct Sweep {
        #[command(flatten)]
        args: Args,
    }

    #[test]
    fn a_sweep_that_remembers_its_rounds_waits_as_long_as_the_file_says() {
        let text = "[site.a]\nroots = 's3a://lake/a'\nhost_timeout = '1h'\ncluster_timeout = 'never'";
        let file = SitesFile::of_text("sites.toml", text.into(), &Parameters::default()).unwrap();
        let (name, entry) = file.entries.first_key_value().unwrap();
        let args = Sweep::parse_from(["sweep", "--sites", "sites.toml", "--every", "1m"]).args;
        let site = SiteToSweep::of_entry(name, entry, &args, true).unwrap().description;
        assert_eq!((site.host_timeout, site.cluster_timeout), (Some(HOUR), Some(None)));
    }
}
