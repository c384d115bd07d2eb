//! The poller's way into each site's cluster. It is kept between rounds, since it holds Kerberos tickets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};

use crate::aws::{Fault, in_region_of};
use crate::domain::BadInput;
use crate::domain::time::{MINUTE, since};
use crate::engine::Cluster;
use crate::site::Site;
use crate::site::name::SiteName;
use crate::site::parameters::Parameters;
use crate::web::{Access, Logins, Origin, Secrets};

/// How long a secret is used before it is read again, unless a login is refused first.
const SECRET_LIFE: Duration = Duration::from_secs(5 * MINUTE.as_secs());
/// One instance of the function polls any of the sites, and its memory is small.
const MOST_KEPT: usize = 32;

pub struct Connections {
    stack: Parameters,
    aws: SdkConfig,
    /// With when it was last found to be current.
    secret: Option<(SecretString, Timestamp)>,
    kept: BTreeMap<SiteName, Connection>,
}

struct Connection {
    cluster: Arc<dyn Cluster>,
    access: Access,
    made_for: Option<Parameters>,
}

impl Connections {
    pub fn new(stack: Parameters, aws: SdkConfig) -> Self {
        Self { stack, aws, secret: None, kept: BTreeMap::new() }
    }

    /// `own` is the site's entry, or `None` for the site that the stack's own parameters describe.
    pub async fn open(
        &mut self,
        name: &SiteName,
        site: &Site,
        own: Option<&Parameters>,
        now: Timestamp,
    ) -> Result<Arc<dyn Cluster>, BadInput> {
        let was_refused = self.kept.get(name).is_some_and(|kept| kept.access.was_refused());
        if was_refused || self.secret.as_ref().is_none_or(|(_, checked)| since(now, *checked) >= SECRET_LIFE) {
            self.read_secret(now).await?;
        }
        if let Some(kept) = self.kept.get(name).filter(|kept| !was_refused && kept.made_for.as_ref() == own) {
            return Ok(kept.cluster.clone());
        }
        let stack_hosts = self.stack.text("allow_hosts").unwrap_or_default();
        let access = match (self.secret.as_ref().map(|(json, _)| json.expose_secret()), own) {
            (None, _) => Access::new(Secrets { origin: Origin::NoSecret, ..Secrets::default() })?,
            (Some(json), None) => Access::from_secret(json)?,
            (Some(json), Some(_)) => {
                let logins = Logins::parse(json, Origin::Secret)?;
                let (secrets, hosts) = logins.of_site(name.as_str(), &[stack_hosts.into()])?;
                Access::new(secrets)?.only_for(&hosts)?
            }
        };
        let access = access.allow_hosts(&[own.unwrap_or(&self.stack).text("allow_hosts").unwrap_or_default()])?;
        let coordinators = site.coordinators.as_deref().unwrap_or_default();
        let cluster: Arc<dyn Cluster> = site.engine.connect(coordinators, &access)?.into();
        if self.kept.len() >= MOST_KEPT {
            self.kept.pop_last();
        }
        self.kept.insert(name.clone(), Connection { cluster: cluster.clone(), access, made_for: own.cloned() });
        Ok(cluster)
    }

    async fn read_secret(&mut self, now: Timestamp) -> Result<(), BadInput> {
        let Some(id) = self.stack.text("coordinator_secret") else { return Ok(()) };
        let request =
            aws_sdk_secretsmanager::Client::new(&in_region_of(&self.aws, id)).get_secret_value().secret_id(id);
        let describe =
            |error| BadInput::of(Fault::of(&error).diagnose("read the secret", "secretsmanager:GetSecretValue"));
        let json = request.send().await.map_err(describe)?.secret_string;
        let json = json.ok_or_else(|| BadInput("the secret is binary: store it as a JSON string".into()))?;
        if self.secret.as_ref().is_none_or(|(known, _)| known.expose_secret() != json) {
            self.kept.clear();
        }
        self.secret = Some((json.into(), now));
        Ok(())
    }
}
