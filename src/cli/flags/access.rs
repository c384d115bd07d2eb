//! The flags and variables that get a command into a cluster's web UI.

use std::env::{self, VarError};
use std::fs::File;
use std::path::{Path, PathBuf};

use clap::Args;

use crate::domain::BadInput;
use crate::domain::text::Escaped;
use crate::engine::Cluster;
use crate::engine::registry::Engine;
use crate::site::input::read_capped;
use crate::web::{Access, KerberosSettings, Secrets};

const HEADING: &str = "Logging in (also SCRATCH_REAPER_USER and SCRATCH_REAPER_PASSWORD, or SCRATCH_REAPER_TOKEN)";
const MAX_FILE_BYTES: u64 = 4 << 20;

// Passwords and tokens have no flags, since any user of the machine can read a command line.
#[derive(Debug, Clone, Default, Args)]
pub struct AccessArgs {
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

    /// For one of several sites: the only hosts that may have the login.
    #[arg(skip)]
    pub only_for: Option<Vec<String>>,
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
        let pem = |flag, path: &Option<PathBuf>| {
            let bytes = path.as_deref().map(|path| read(flag, path)).transpose()?;
            Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
        };
        let secrets = Secrets {
            user: variable("SCRATCH_REAPER_USER")?,
            password: variable("SCRATCH_REAPER_PASSWORD")?,
            token: variable("SCRATCH_REAPER_TOKEN")?,
            ca_cert: pem("--ca-cert", &self.ca_cert)?,
            client_cert: pem("--client-cert", &self.client_cert)?,
            client_key: pem("--client-key", &self.client_key)?,
            kerberos: KerberosSettings {
                keytab: self.keytab.as_deref().map(|path| read("--keytab", path)).transpose()?,
                principal: self.principal.clone(),
                kdc: self.kdc.clone(),
                service: self.kerberos_service.clone(),
                config: None,
                system_config: Some(variable("KRB5_CONFIG")?.unwrap_or("/etc/krb5.conf".into())),
            },
        };
        let access = Access::new(secrets)?.allow_hosts(&self.allow_host)?;
        match &self.only_for {
            Some(hosts) => access.only_for(hosts),
            None => Ok(access),
        }
    }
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
