//! What it takes to be let in: logins and TLS settings.

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretString};

use super::endpoint::{Endpoint, Password};
use super::headers;
use super::kerberos::{Kerberos, KerberosSettings};
use super::origin::Origin;
use super::tls::Tls;
use super::trust::Hosts;
use crate::domain::BadInput;

/// The settings as they were given, before they are checked. Certificates and keys are PEM text.
#[derive(Default)]
pub struct Secrets {
    pub origin: Origin,
    pub user: Option<String>,
    pub password: Option<String>,
    pub token: Option<String>,
    /// Each is `NAME: VALUE`.
    pub headers: Vec<String>,
    pub ca_cert: Option<String>,
    /// The chain, and the key too if `client_key` is not given.
    pub client_cert: Option<String>,
    pub client_key: Option<String>,
    pub kerberos: KerberosSettings,
}

/// Checked settings. The default has no login and trusts the system's CAs.
#[derive(Clone, Default)]
pub struct Access {
    pub(super) password: Option<Password>,
    pub(super) token: Option<SecretString>,
    /// One may hold a key, so they go only where a login may.
    pub(super) headers: HeaderMap,
    pub(super) kerberos: Option<Arc<Kerberos>>,
    pub(super) tls: Tls,
    pub(super) allowed_hosts: Vec<Hosts>,
    /// For one of several sites: the only hosts that the login may go to, whatever the sites file says.
    only_hosts: Option<Vec<Hosts>>,
    pub(super) origin: Origin,
    refused: Arc<AtomicBool>,
}

impl Access {
    pub fn new(secrets: Secrets) -> Result<Self, BadInput> {
        // Files and `echo` leave a line end on a secret.
        let line = |text: Option<String>| {
            text.map(|text| text.trim_end_matches(['\r', '\n']).to_owned()).filter(|text| !text.is_empty())
        };
        let (user, password) = (line(secrets.user), line(secrets.password));
        let token = secrets.token.as_deref().map(|token| token.trim().trim_start_matches("Bearer ").trim_start());
        let token = token.filter(|token| !token.is_empty());
        let refuse = |why: &str| Err(BadInput(why.into()));
        if password.is_some() && user.is_none() {
            let setting = secrets.origin.setting("SCRATCH_REAPER_USER", "`user`");
            return refuse(&format!("a password is set without a user: set {setting}"));
        }
        if password.is_some() && token.is_some() {
            return refuse("both a password and a token are set for the coordinators: set only one");
        }
        if user.as_ref().is_some_and(|user| user.contains(|c: char| c == ':' || c.is_control())) {
            return refuse("the coordinators' user has a colon or a control character in it: give the name alone");
        }
        if token.is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return refuse("the coordinators' token has a space, a line break or a letter beyond ASCII: copy it again");
        }
        Ok(Self {
            password: user.map(|user| Password { user, password: password.unwrap_or_default().into() }),
            token: token.map(SecretString::from),
            headers: headers::parse(&secrets.headers)?,
            origin: secrets.origin,
            kerberos: Kerberos::new(secrets.kerberos)?.map(Arc::new),
            tls: Tls::new(secrets.ca_cert.as_deref(), secrets.client_cert.as_deref(), secrets.client_key.as_deref())?,
            ..Self::default()
        })
    }

    /// Lets the login go to these discovered hosts too: names, addresses or `*.domain`, perhaps comma-separated.
    pub fn allow_hosts<S: AsRef<str>>(mut self, lists: &[S]) -> Result<Self, BadInput> {
        self.allowed_hosts.extend(Hosts::parse_lists(lists)?);
        Ok(self)
    }

    /// Lets the login go to these hosts, and to no other, even one that is given as a coordinator or allowed.
    pub fn only_for<S: AsRef<str>>(self, lists: &[S]) -> Result<Self, BadInput> {
        Self { only_hosts: Some(Hosts::parse_lists(lists)?), ..self }.allow_hosts(lists)
    }

    /// Whether there is a password, a token or a keytab. A user's name is no secret, and whether `kinit` has left a
    /// ticket is not known until a server asks for one.
    pub fn has_secret(&self) -> bool {
        self.password.as_ref().is_some_and(|login| !login.password.expose_secret().is_empty())
            || self.token.is_some()
            || self.has_keytab()
    }

    /// Whether a login made with these settings, or a clone of them, has failed: they may have been rotated.
    pub fn was_refused(&self) -> bool {
        self.refused.load(Ordering::Relaxed)
    }

    /// Takes the login that was pasted with a URL.
    pub(super) fn adopt(&mut self, login: Password) -> Result<(), BadInput> {
        let differs = |ours: &Password| {
            let pasted = login.password.expose_secret();
            ours.user != login.user || !(pasted.is_empty() || pasted == ours.password.expose_secret())
        };
        if self.token.is_some() || self.password.as_ref().is_some_and(differs) {
            return Err(BadInput("a coordinator's URL holds a login, and another is set: give only one".into()));
        }
        self.password.get_or_insert(login);
        Ok(())
    }

    /// It is not, if there are several sites and this host is not named for the login.
    pub(super) fn is_meant_for(&self, endpoint: &Endpoint) -> bool {
        self.only_hosts.as_ref().is_none_or(|named| named.iter().any(|hosts| hosts.holds(endpoint)))
    }

    /// For an address that was typed with no scheme.
    pub(super) fn prefers_https(&self, endpoint: &Endpoint) -> bool {
        let has_login = self.has_secret() || !self.headers.is_empty();
        self.tls.is_set() || (has_login && self.is_meant_for(endpoint))
    }

    pub(super) fn note_refusal(&self) {
        self.refused.store(true, Ordering::Relaxed);
    }

    pub(super) fn has_keytab(&self) -> bool {
        self.kerberos.as_ref().is_some_and(|kerberos| kerberos.has_keytab)
    }

    pub(super) fn kerberos_service(&self) -> Option<&str> {
        self.kerberos.as_ref()?.service.as_deref()
    }
}

impl Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").field("allowed_hosts", &self.allowed_hosts).finish_non_exhaustive()
    }
}
