//! What it takes to be let in: logins and TLS settings.

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};

use super::endpoint::{Endpoint, Password};
use super::kerberos::{Kerberos, KerberosSettings};
use super::tls::Tls;
use super::trust::Hosts;
use crate::domain::BadInput;

const KEYS: &str = "user, password, token, ca_cert, client_cert, client_key, keytab, principal, kdc, \
                            kerberos_service, krb5_conf";

/// The settings as they were given, before they are checked. Certificates and keys are PEM text.
#[derive(Default)]
pub struct Secrets {
    pub user: Option<String>,
    pub password: Option<String>,
    pub token: Option<String>,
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
    pub(super) kerberos: Option<Arc<Kerberos>>,
    pub(super) tls: Tls,
    pub(super) allowed_hosts: Vec<Hosts>,
    /// For one of several sites: the only hosts that the login may go to, whatever the sites file says.
    only_hosts: Option<Vec<Hosts>>,
    pub(super) is_from_secret: bool,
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
            return refuse("a password is set without a user: set SCRATCH_REAPER_USER, or `user` in the secret");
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
            kerberos: Kerberos::new(secrets.kerberos)?.map(Arc::new),
            tls: Tls::new(secrets.ca_cert.as_deref(), secrets.client_cert.as_deref(), secrets.client_key.as_deref())?,
            ..Self::default()
        })
    }

    /// Reads the poller's secret, a JSON object of strings. Other keys are left to whatever rotates it.
    pub fn from_secret(json: &str) -> Result<Self, BadInput> {
        Self::from_object(&secret_object(json)?)
    }

    /// For a site of a sites file: its own entry under `sites`, or else the secret's login. Whoever writes that file may
    /// not read the secret, so the login goes only to an entry's `hosts`, or else to the secret's and `stack_hosts`.
    pub fn from_secret_for(json: &str, site: &str, stack_hosts: &str) -> Result<Self, BadInput> {
        let whole = secret_object(json)?;
        let no_object = || BadInput("`sites` in the coordinators' secret must have an object for each site".into());
        let sites = whole.get("sites").map(|sites| sites.as_object().ok_or_else(no_object)).transpose()?;
        let mut login = &whole;
        if let Some(own) = sites.and_then(|sites| sites.get(site)) {
            login = own.as_object().ok_or_else(no_object)?;
            if let Some(lists) = hosts(login)? {
                return Self::from_object(login)?.only_for(&lists);
            }
        }
        let mut lists = hosts(&whole)?.unwrap_or_default();
        lists.push(stack_hosts.into());
        Self::from_object(login)?.only_for(&lists)
    }

    fn from_object(object: &Map<String, Value>) -> Result<Self, BadInput> {
        let mut found = object.contains_key("sites");
        let mut text = |names: &[&str]| {
            let Some((name, value)) = names.iter().find_map(|name| Some((name, object.get(*name)?))) else {
                return Ok(None);
            };
            found = true;
            match value {
                Value::String(text) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
                Value::Null => Ok(None),
                _ => Err(BadInput(format!("`{name}` in the coordinators' secret is no string: put it in quotes"))),
            }
        };
        let secrets = Secrets {
            user: text(&["user", "username"])?,
            password: text(&["password"])?,
            token: text(&["token"])?,
            ca_cert: text(&["ca_cert", "ca"])?,
            client_cert: text(&["client_cert"])?,
            client_key: text(&["client_key"])?,
            kerberos: KerberosSettings {
                keytab: text(&["keytab"])?.map(|text| keytab(&text)).transpose()?,
                principal: text(&["principal"])?,
                kdc: text(&["kdc"])?,
                service: text(&["kerberos_service"])?,
                config: text(&["krb5_conf"])?,
                system_config: None,
            },
        };
        if !found {
            return Err(BadInput(format!("the coordinators' secret has none of the keys {KEYS}: add those you need")));
        }
        Ok(Self { is_from_secret: true, ..Self::new(secrets)? })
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
        self.tls.is_set() || (self.has_secret() && self.is_meant_for(endpoint))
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

    /// The name of a setting where these came from.
    pub(super) fn setting(&self, on_command_line: &'static str, in_secret: &'static str) -> String {
        if self.is_from_secret { format!("{in_secret} in the secret") } else { on_command_line.into() }
    }
}

fn secret_object(json: &str) -> Result<Map<String, Value>, BadInput> {
    serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(|error| {
        BadInput(format!(
            "the coordinators' secret is no JSON object (line {}, column {}): write one with some of {KEYS}",
            error.line(),
            error.column()
        ))
    })
}

/// The comma-separated lists under `hosts`, if it is there.
fn hosts(object: &Map<String, Value>) -> Result<Option<Vec<String>>, BadInput> {
    let why = r#"`hosts` in the coordinators' secret is no list: write it like "a.example.com,*.dw.example.com""#;
    match object.get("hosts") {
        None => Ok(None),
        Some(Value::String(list)) => Ok(Some(vec![list.clone()])),
        Some(lists) => serde_json::from_value(lists.clone()).map_err(|_| BadInput(why.into())),
    }
}

fn keytab(base64: &str) -> Result<Vec<u8>, BadInput> {
    BASE64_STANDARD.decode(base64.split_whitespace().collect::<String>()).map_err(|_| {
        BadInput("`keytab` in the coordinators' secret is not base64: store what `base64 FILE` prints".into())
    })
}

impl Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").field("allowed_hosts", &self.allowed_hosts).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_read_as_secrets_manager_spells_it() {
        let access = Access::from_secret(r#"{"username": "me", "password": "hunter2\n", "engine": 5}"#).unwrap();
        let Password { user, password } = access.password.as_ref().unwrap();
        assert_eq!((user.as_str(), password.expose_secret()), ("me", "hunter2"));
        assert!(!format!("{access:?}").contains("hunter2"));
    }

    #[test]
    fn a_bad_secret_is_refused_and_never_quoted() {
        for (secret, cause) in [
            ("hunter2", "no JSON object"),
            (r#""hunter2""#, "no JSON object"),
            (r#"{"hunter2": "hunter2"}"#, "none of the keys"),
            (r#"{"user": "me", "password": ["hunter2"]}"#, "no string"),
            (r#"{"password": "hunter2"}"#, "without a user"),
            (r#"{"user": "me:hunter2"}"#, "colon"),
            (r#"{"user": "me", "password": "hunter2", "token": "hunter2"}"#, "only one"),
            (r#"{"token": "hunter2\nX: y"}"#, "line break"),
            (r#"{"keytab": "hunter2"}"#, "not base64"),
            (r#"{"keytab": "hunter2A"}"#, "damaged"),
            (r#"{"principal": "hunter2"}"#, "without its keytab"),
            (r#"{"kerberos_service": "HTTP/hunter2"}"#, "precedes the slash"),
            (r#"{"ca_cert": "hunter2"}"#, "no PEM certificate"),
            (r#"{"client_key": "hunter2"}"#, "without its certificate"),
        ] {
            let why = Access::from_secret(secret).unwrap_err().0;
            assert!(why.contains(cause) && !why.contains("hunter2"), "{secret}: {why}");
        }
    }
}
