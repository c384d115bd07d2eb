//! The flags and variables that get a command into a cluster's web UI.

use std::env::{self, VarError};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use clap::Args;

use crate::domain::BadInput;
use crate::domain::text::Escaped;
use crate::engine::Cluster;
use crate::engine::registry::Engine;
use crate::site::input::{self, read_capped};
use crate::site::name::SiteName;
use crate::web::{Access, KerberosSettings, Logins, Origin, Secrets};

const HEADING: &str = "Logging in (also SCRATCH_REAPER_USER and SCRATCH_REAPER_PASSWORD, or SCRATCH_REAPER_TOKEN)";
const VARIABLES: [&str; 3] = ["SCRATCH_REAPER_USER", "SCRATCH_REAPER_PASSWORD", "SCRATCH_REAPER_TOKEN"];
const MAX_FILE_BYTES: u64 = 4 << 20;

// Passwords and tokens have no flags, since any user of the machine can read a command line.
#[derive(Clone, Default, Args)]
pub struct AccessArgs {
    /// Take the logins from this file, in place of the variables: the same JSON as a stack's CoordinatorSecret
    #[arg(long, help_heading = HEADING, value_name = "FILE", conflicts_with_all = ["client_cert", "keytab", "kdc", "kerberos_service"])]
    pub logins: Option<PathBuf>,

    /// Add this header wherever the login may go, such as 'X-Forwarded-Proto: https'; may be repeated
    #[arg(long, help_heading = HEADING, value_name = "NAME: VALUE")]
    pub header: Vec<String>,

    /// Trust this CA as well as the system's (PEM)
    #[arg(long, help_heading = HEADING, value_name = "FILE")]
    ca_cert: Option<PathBuf>,

    /// Show this client certificate (PEM)
    #[arg(long, help_heading = HEADING, value_name = "FILE")]
    client_cert: Option<PathBuf>,

    /// The client certificate's key, if it is in a file of its own (PEM)
    #[arg(long, help_heading = HEADING, value_name = "FILE", requires = "client_cert")]
    client_key: Option<PathBuf>,

    /// Log in to Kerberos with this keytab, not with the ticket from kinit
    #[arg(long, help_heading = HEADING, value_name = "FILE")]
    keytab: Option<PathBuf>,

    /// The keytab's principal, if it has several
    #[arg(long, help_heading = HEADING, value_name = "NAME", requires = "keytab")]
    principal: Option<String>,

    /// The KDC of your own realm, if neither krb5.conf nor DNS names one
    #[arg(long, help_heading = HEADING, value_name = "HOST[:PORT]")]
    kdc: Option<String>,

    /// What precedes /HOST in the coordinators' principals [default: HTTP, and then trino for Trino]
    #[arg(long, help_heading = HEADING, value_name = "NAME")]
    kerberos_service: Option<String>,

    /// Send the login to this host, or *.domain, outside the given coordinators' domains; among several sites, only there
    #[arg(long, help_heading = HEADING, value_name = "HOST")]
    pub allow_host: Vec<String>,

    #[arg(skip)]
    pub site: LoginFor,

    /// Clones share it. With the date of a regular file.
    #[arg(skip)]
    read_logins: Arc<Mutex<Option<ReadLogins>>>,
}

type ReadLogins = (Option<SystemTime>, Arc<Logins>);

/// Whose login is wanted, which also decides where it may go.
#[derive(Clone, Default)]
pub enum LoginFor {
    /// The cluster whose addresses were typed.
    #[default]
    Typed,
    /// The same, with the name of its site.
    TypedSite(SiteName),
    /// A site of a sites file, with its `allow_hosts`. That file cannot add to the hosts that may have a login, since it
    /// does not say whose the login is. One from the variables is a site's own only if it `is_alone`.
    SiteOfFile { name: SiteName, allow_hosts: Option<String>, is_alone: bool },
}

impl AccessArgs {
    /// `None` if there is no coordinator to ask.
    pub fn connect(&self, engine: &Engine, coordinators: &[String]) -> Result<Option<Box<dyn Cluster>>, BadInput> {
        if coordinators.is_empty() {
            return Ok(None);
        }
        engine.connect(coordinators, &self.access()?).map(Some)
    }

    /// Reads the files and the environment anew, so calling it again picks up a rotation.
    pub fn access(&self) -> Result<Access, BadInput> {
        let (mut secrets, only_for) = match (self.logins()?, &self.site) {
            (None, LoginFor::SiteOfFile { is_alone: false, .. }) => (self.typed()?, Some(self.allow_host.clone())),
            (None, _) => (self.typed()?, None),
            (Some(logins), LoginFor::Typed) => (logins.first()?, None),
            (Some(logins), LoginFor::TypedSite(name)) => {
                let (secrets, hosts) = logins.of_site(name.as_str(), &[])?;
                (secrets, (!hosts.is_empty()).then_some(hosts))
            }
            (Some(logins), LoginFor::SiteOfFile { name, .. }) => {
                let (secrets, hosts) = logins.of_site(name.as_str(), &self.allow_host)?;
                (secrets, Some(hosts))
            }
        };
        secrets.headers.extend_from_slice(&self.header);
        secrets.ca_cert = secrets.ca_cert.into_iter().chain(self.ca()?).reduce(|own, typed| own + "\n" + &typed);
        if secrets.kerberos.config.is_none() {
            secrets.kerberos.system_config = Some(variable("KRB5_CONFIG")?.unwrap_or("/etc/krb5.conf".into()));
        }
        let mut access = Access::new(secrets)?.allow_hosts(&self.allow_host)?;
        if let LoginFor::SiteOfFile { allow_hosts: Some(hosts), .. } = &self.site {
            access = access.allow_hosts(&[hosts])?;
        }
        match only_for {
            Some(hosts) => access.only_for(&hosts),
            None => Ok(access),
        }
    }

    /// What the variables and the flags of a login give.
    pub fn typed(&self) -> Result<Secrets, BadInput> {
        let [user, password, token] = VARIABLES.map(variable);
        Ok(Secrets {
            user: user?,
            password: password?,
            token: token?,
            client_cert: pem("--client-cert", self.client_cert.as_deref())?,
            client_key: pem("--client-key", self.client_key.as_deref())?,
            kerberos: KerberosSettings {
                keytab: self.keytab.as_deref().map(|path| read("--keytab", path)).transpose()?,
                principal: self.principal.clone(),
                kdc: self.kdc.clone(),
                service: self.kerberos_service.clone(),
                ..KerberosSettings::default()
            },
            ..Secrets::default()
        })
    }

    pub fn ca(&self) -> Result<Option<String>, BadInput> {
        pem("--ca-cert", self.ca_cert.as_deref())
    }

    /// A file is read again when it has changed. A pipe can be read only once.
    pub fn logins(&self) -> Result<Option<Arc<Logins>>, BadInput> {
        let Some(path) = &self.logins else { return Ok(None) };
        let modified = fs::metadata(path).ok().filter(fs::Metadata::is_file).and_then(|file| file.modified().ok());
        let mut last = self.read_logins.lock().unwrap_or_else(PoisonError::into_inner);
        match &*last {
            Some((known, logins)) if *known == modified => return Ok(Some(logins.clone())),
            Some(_) => {}
            None => {
                for name in VARIABLES.into_iter().filter(|name| variable(name) != Ok(None)) {
                    tracing::warn!("{name} is not used, since --logins is given");
                }
            }
        }
        let logins = Arc::new(Logins::parse(&input::read_text("--logins", path, MAX_FILE_BYTES)?, Origin::File)?);
        *last = Some((modified, logins.clone()));
        Ok(Some(logins))
    }
}

fn pem(flag: &str, path: Option<&Path>) -> Result<Option<String>, BadInput> {
    let bytes = path.map(|path| read(flag, path)).transpose()?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

fn variable(name: &str) -> Result<Option<String>, BadInput> {
    match env::var(name) {
        Ok(value) => Ok(Some(value).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(BadInput(format!("{name} is not UTF-8: set it again"))),
    }
}

fn read(flag: &str, path: &Path) -> Result<Vec<u8>, BadInput> {
    match File::open(path).and_then(|file| read_capped(file, MAX_FILE_BYTES)) {
        Ok(contents) => Ok(contents.bytes),
        Err(why) => {
            Err(BadInput(format!("cannot read {flag} {}: {why}; check the path", Escaped(&path.to_string_lossy()))))
        }
    }
}
