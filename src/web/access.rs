//! What it takes to be let in: logins and TLS settings.

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};

use super::endpoint::Endpoint;
use super::kerberos::{Kerberos, KerberosSettings};
use super::password::Password;
use super::tls::Tls;
use super::trust::{Hosts, Withheld};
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
    password: Option<Password>,
    token: Option<SecretString>,
    kerberos: Option<Arc<Kerberos>>,
    tls: Tls,
    allowed: Vec<Hosts>,
    /// For one of several sites: the only hosts that the login may go to, whatever the sites file says.
    bounds: Option<Vec<Hosts>>,
    from_secret: bool,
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
        let own = match whole.get("sites").map(|sites| sites.as_object().map(|sites| sites.get(site))) {
            None | Some(Some(None)) => None,
            Some(Some(Some(Value::Object(own)))) => Some(own),
            _ => return Err(BadInput("`sites` in the coordinators' secret must have an object for each site".into())),
        };
        let hosts = |object: &Map<String, Value>| match object.get("hosts") {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(list)) => Ok(Some(vec![list.clone()])),
            Some(list) => serde_json::from_value(list.clone()).map(Some).map_err(|_| {
                BadInput(
                    "`hosts` in the coordinators' secret is no list: write it like \"a.example.com,*.dw.example.com\""
                        .into(),
                )
            }),
        };
        let lists = match own.map(hosts).transpose()?.flatten() {
            Some(own) => own,
            None => hosts(&whole)?.into_iter().flatten().chain([stack_hosts.into()]).collect(),
        };
        Self::from_object(own.unwrap_or(&whole))?.only_for(&lists)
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
        Ok(Self { from_secret: true, ..Self::new(secrets)? })
    }

    /// Lets the login go to these discovered hosts too: names, addresses or `*.domain`, perhaps comma-separated.
    pub fn allow_hosts<S: AsRef<str>>(mut self, lists: &[S]) -> Result<Self, BadInput> {
        self.allowed.extend(Hosts::parse_lists(lists)?);
        Ok(self)
    }

    /// Lets the login go to these hosts, and to no other, even one that is given as a coordinator or allowed.
    pub fn only_for<S: AsRef<str>>(self, lists: &[S]) -> Result<Self, BadInput> {
        Self { bounds: Some(Hosts::parse_lists(lists)?), ..self }.allow_hosts(lists)
    }

    /// Whether there is a password, a token or a keytab. A user's name is no secret, and whether `kinit` has left a
    /// ticket is not known until a server asks for one.
    pub fn has_secret(&self) -> bool {
        self.password.as_ref().is_some_and(|login| !login.password.expose_secret().is_empty())
            || self.token.is_some()
            || self.kerberos().is_some_and(Kerberos::has_keytab)
    }

    /// Whether a login made with these settings, or a clone of them, has failed: they may have been rotated.
    pub fn was_refused(&self) -> bool {
        self.refused.load(Ordering::Relaxed)
    }

    pub fn user(&self) -> Option<&str> {
        self.password.as_ref().map(|login| login.user.as_str())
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

    pub(super) fn check_bounds(&self, endpoint: &Endpoint) -> Result<(), Withheld> {
        let is_inside = self.bounds.as_ref().is_none_or(|bounds| bounds.iter().any(|hosts| hosts.holds(endpoint)));
        if is_inside { Ok(()) } else { Err(Withheld::OutOfBounds) }
    }

    /// For an address that was typed with no scheme.
    pub(super) fn prefers_https(&self, endpoint: &Endpoint) -> bool {
        self.tls.is_set() || (self.has_secret() && self.check_bounds(endpoint).is_ok())
    }

    pub(super) fn note_refusal(&self) {
        self.refused.store(true, Ordering::Relaxed);
    }

    pub(super) fn password(&self) -> Option<&Password> {
        self.password.as_ref()
    }

    pub(super) fn token(&self) -> Option<&SecretString> {
        self.token.as_ref()
    }

    pub(super) fn kerberos(&self) -> Option<&Kerberos> {
        self.kerberos.as_deref()
    }

    pub(super) fn kerberos_service(&self) -> Option<&str> {
        self.kerberos()?.service.as_deref()
    }

    pub(super) fn tls(&self) -> &Tls {
        &self.tls
    }

    pub(super) fn is_from_secret(&self) -> bool {
        self.from_secret
    }

    pub(super) fn allowed_hosts(&self) -> &[Hosts] {
        &self.allowed
    }

    /// The name of a setting where these came from.
    pub(super) fn setting(&self, on_command_line: &'static str, in_secret: &'static str) -> String {
        if self.from_secret { format!("{in_secret} in the secret") } else { on_command_line.into() }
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

fn keytab(base64: &str) -> Result<Vec<u8>, BadInput> {
    BASE64_STANDARD.decode(base64.split_whitespace().collect::<String>()).map_err(|_| {
        BadInput("`keytab` in the coordinators' secret is not base64: store what `base64 FILE` prints".into())
    })
}

impl Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").field("allowed", &self.allowed).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_read_as_secrets_manager_spells_it() {
        let access = Access::from_secret(r#"{"username": "me", "password": "hunter2\n", "engine": 5}"#).unwrap();
        assert_eq!(access.user(), Some("me"));
        assert_eq!(access.password().unwrap().password.expose_secret(), "hunter2");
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
