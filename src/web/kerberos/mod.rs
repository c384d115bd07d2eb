//! Kerberos for SPNEGO, through the system's library.
//!
//! It starts from a keytab, whose tickets stay in memory, or from the cache in which `kinit` left its ticket. The
//! server is authenticated by TLS or not at all, as with other logins.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use secrecy::ExposeSecret;
use tokio::sync::{Mutex, oneshot};

use crate::domain::BadInput;

mod config;
mod error;
mod keytab;
mod library;
mod private;

use config::Krb5Conf;
use keytab::Keytab;
use library::Session;
use private::PrivateFile;

/// How long a failed login stands for all coordinators: each wrong key counts towards locking the account.
const PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct KerberosSettings {
    pub keytab: Option<Vec<u8>>,
    /// Needed only if the keytab has several.
    pub principal: Option<String>,
    /// Those of the principal's own realm, each as `host` or `host:port`, comma-separated.
    pub kdc: Option<String>,
    /// What precedes `/<host>` in the coordinators' principals.
    pub service: Option<String>,
    /// The text of a krb5.conf.
    pub config: Option<String>,
    /// The paths of this machine's krb5.conf, with colons between them. Only with them is `kinit`'s ticket looked for.
    pub system_config: Option<String>,
}

pub(super) struct Kerberos {
    pub service: Option<String>,
    pub has_keytab: bool,
    is_stale: AtomicBool,
    client: Arc<Mutex<Client>>,
}

/// Why there is no token.
pub(super) struct NoTicket {
    pub why: String,
    /// The KDC knows no such service, and may know another on the same host.
    pub is_unknown_service: bool,
}

impl From<String> for NoTicket {
    fn from(why: String) -> Self {
        Self { why, is_unknown_service: false }
    }
}

impl Kerberos {
    /// `None` if there is neither a keytab nor a ticket cache to look for. It loads no library.
    pub fn new(settings: KerberosSettings) -> Result<Option<Self>, BadInput> {
        let KerberosSettings { keytab, principal, kdc, service, config, system_config } = settings;
        let refuse = |why: &str| BadInput(why.into());
        let keytab = keytab.map(|bytes| Keytab::read(bytes, principal.as_deref())).transpose().map_err(refuse)?;
        let service = service.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        if service.as_ref().is_some_and(|name| !name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c))) {
            return Err(refuse("the Kerberos service is no name: give only what precedes the slash, such as HTTP"));
        }
        if keytab.is_none() && principal.is_some() {
            return Err(refuse("a principal is set without its keytab: give both"));
        }
        if keytab.is_none() && system_config.is_none() {
            return Ok(None);
        }
        let (has_keytab, config) = (keytab.is_some(), Krb5Conf::new(kdc.as_deref(), config.as_deref())?);
        let client =
            Client { keytab, config, system_config: system_config.unwrap_or_default(), cache: None, failed: None };
        Ok(Some(Self { service, has_keytab, is_stale: false.into(), client: Arc::new(client.into()) }))
    }

    /// An `Authorization` value for one request.
    pub async fn authorization(&self, service: &str, host: &str) -> Result<String, NoTicket> {
        let mut client = self.client.clone().lock_owned().await;
        let is_stale = self.is_stale.swap(false, Ordering::Relaxed);
        let (service, host, (send, receive)) = (service.to_owned(), host.to_owned(), oneshot::channel());
        // The library waits long for a silent KDC, and a runtime would not end before its own threads.
        std::thread::Builder::new()
            .spawn(move || drop(send.send(client.token(&service, &host, is_stale))))
            .map_err(|error| format!("no thread can be started ({error}); raise the limit on processes"))?;
        let token = receive.await.map_err(|_| "its thread ended early; report this as a bug".to_owned())??;
        Ok(format!("Negotiate {}", BASE64_STANDARD.encode(token)))
    }

    /// After a refusal: the server's key may have changed, so a keytab's tickets are fetched anew.
    pub fn forget(&self) {
        self.is_stale.store(true, Ordering::Relaxed);
    }
}

/// Its methods block.
struct Client {
    keytab: Option<Keytab>,
    config: Krb5Conf,
    system_config: String,
    /// The name of the keytab's cache, once there is one.
    cache: Option<String>,
    /// Why the last login failed, and when.
    failed: Option<(String, Instant)>,
}

impl Client {
    fn token(&mut self, service: &str, host: &str, is_stale: bool) -> Result<Vec<u8>, NoTicket> {
        let client = match &self.keytab {
            Some(keytab) => keytab.principal.clone(),
            None => {
                // It is read each time, so that a renewed ticket is found.
                let empty = private(b"")?;
                Session::open(&self.configs(&empty), None)?.owner().map_err(|error| error.of_cache())?
            }
        };
        let own_realm = client.rsplit('@').next().unwrap_or_default();
        let settings = private(self.config.text(own_realm, self.keytab.is_some()).as_bytes())?;
        if self.keytab.is_some() {
            self.cache.get_or_insert_with(|| format!("MEMORY:{:032x}", fastrand::u128(..)));
        }
        let session = Session::open(&self.configs(&settings), self.cache.as_deref())?;
        // The host stays as it is written: a lookup could be made to name another service.
        let realm = session.realm_of(host).map_err(|error| error.in_general())?;
        let service = format!("{service}/{host}@{}", if realm.is_empty() { own_realm } else { &realm });
        if is_stale {
            self.log_in(&session)?;
        }
        let token = match session.token(&service) {
            Err(error) if error.needs_a_login() && self.keytab.is_some() => {
                self.log_in(&session)?;
                session.token(&service)
            }
            token => token,
        };
        token.map_err(|error| NoTicket {
            why: error.of_ticket(&service),
            is_unknown_service: error.is_unknown_service(),
        })
    }

    fn configs(&self, ours: &PrivateFile) -> String {
        format!("{}:{}", ours.path, self.system_config)
    }

    fn log_in(&mut self, session: &Session) -> Result<(), String> {
        let Some(Keytab { principal, bytes }) = &self.keytab else { return Ok(()) };
        if let Some((why, _)) = self.failed.as_ref().filter(|(_, when)| when.elapsed() < PAUSE) {
            return Err(why.clone());
        }
        let file = private(bytes.expose_secret())?;
        let outcome =
            session.log_in(&format!("FILE:{}", file.path), principal).map_err(|error| error.of_login(principal));
        self.failed = outcome.clone().err().map(|why| (why, Instant::now()));
        outcome
    }
}

impl Drop for Client {
    /// The library would keep a cache in memory for as long as the process runs.
    fn drop(&mut self) {
        if let Some(Ok(session)) = self.cache.as_deref().map(|cache| Session::open("", Some(cache))) {
            session.destroy_cache();
        }
    }
}

fn private(contents: &[u8]) -> Result<PrivateFile, String> {
    PrivateFile::new(contents).map_err(|error| {
        format!("no private file can be made ({error}); set TMPDIR to a directory that can be written")
    })
}
