//! The AWS settings, read as the AWS CLI reads them.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::credential_fn::provide_credentials_fn;
use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_s3::config::{SharedCredentialsProvider, SharedHttpClient, StalledStreamProtectionConfig};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_types::os_shim_internal::{Env, Fs};
use aws_types::service_config::ServiceConfigKey;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::sync::Mutex;

use crate::aws::whole::WholeAnswers;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::text::Escaped;

/// What the command line puts before the environment.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flags {
    pub profile: Option<String>,
    pub region: Option<String>,
}

static FLAGS: OnceLock<Flags> = OnceLock::new();
/// The usable settings that have been read. All clients that are made from one share its sign-in and its connections.
static LOADED: Mutex<BTreeMap<Flags, SdkConfig>> = Mutex::const_new(BTreeMap::new());

impl Flags {
    /// Like the environment, they hold for the whole process. Only the first call counts.
    pub fn apply(self) {
        FLAGS.get_or_init(|| self);
    }

    pub fn applied() -> Self {
        FLAGS.get().cloned().unwrap_or_default()
    }
}

/// The standard environment and profiles, with a limit on every request. If a setting is unusable, every request
/// fails with that cause before it is sent.
pub async fn config() -> SdkConfig {
    config_or(Flags::default()).await
}

/// The same, with these in the place of flags that were not given.
pub async fn config_or(others: Flags) -> SdkConfig {
    let given = Flags::applied();
    let flags = Flags { profile: given.profile.or(others.profile), region: given.region.or(others.region) };
    let mut loaded = LOADED.lock().await;
    if let Some(config) = loaded.get(&flags) {
        return config.clone();
    }
    let Flags { profile, region } = flags.clone();
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(5))
        .operation_attempt_timeout(Duration::from_secs(30))
        .build();
    let retries = RetryConfig::standard().with_max_attempts(4).with_initial_backoff(Duration::from_millis(200));
    let mut loader = aws_config::from_env().timeout_config(timeouts).retry_config(retries);
    if let Some(region) = region {
        loader = loader.region(Region::new(region));
    }
    if let Some(profile) = &profile {
        loader = loader.profile_name(profile);
    }
    let config = match ca_bundle(profile.as_deref()).await.and_then(|path| path.as_deref().map(trusting).transpose()) {
        Ok(tls) => loader.http_client(http_client(tls.unwrap_or_default())).load().await,
        Err(why) => {
            let refuse = move || std::future::ready(Err(CredentialsError::invalid_configuration(why.clone())));
            // Without a region a request would fail for that first.
            return loader.region(DEFAULT_REGION).credentials_provider(provide_credentials_fn(refuse)).load().await;
        }
    };
    let config = match profile {
        Some(profile) => config.to_builder().credentials_provider(credentials_of(&profile, &config)).build(),
        None => config,
    };
    loaded.entry(flags).or_insert(config).clone()
}

/// As in the AWS CLI, `--profile` wins over keys in the environment, which may be another account's.
fn credentials_of(profile: &str, config: &SdkConfig) -> SharedCredentialsProvider {
    let mut shared = ProviderConfig::without_region()
        .with_region(config.region().cloned())
        .with_use_fips(config.use_fips())
        .with_use_dual_stack(config.use_dual_stack())
        .with_behavior_version(Some(BehaviorVersion::latest()));
    if let Some(client) = config.http_client() {
        shared = shared.with_http_client(client);
    }
    let own = ProfileFileCredentialsProvider::builder().configure(&shared).profile_name(profile).build();
    let chain = CredentialsProviderChain::first_try("Profile", own)
        .or_else("EcsContainer", EcsCredentialsProvider::builder().configure(&shared).build())
        .or_else("Ec2InstanceMetadata", ImdsCredentialsProvider::builder().configure(&shared).build());
    SharedCredentialsProvider::new(chain)
}

/// The path in `AWS_CA_BUNDLE` or the profile's `ca_bundle`, which the SDK ignores. A named profile must exist.
async fn ca_bundle(profile: Option<&str>) -> Result<Option<String>, Diagnostic> {
    let chosen = profile.map(|name| name.to_owned().into());
    let profiles = aws_config::profile::load(&Fs::real(), &Env::real(), &Default::default(), chosen).await;
    if let Some(name) = profile.filter(|name| profiles.as_ref().is_ok_and(|all| all.get_profile(name).is_none())) {
        let fix = "give --profile one that `aws configure list-profiles` shows";
        return Err(Diagnostic::new(format!("there is no profile {}", Escaped(name)), fix));
    }
    let in_profile = profiles.ok().and_then(|profiles| profiles.get("ca_bundle").map(str::to_owned));
    Ok(std::env::var("AWS_CA_BUNDLE").ok().into_iter().chain(in_profile).find(|path| !path.trim().is_empty()))
}

/// It trusts the bundle in place of the system's CAs.
fn trusting(bundle: &str) -> Result<TlsContext, Diagnostic> {
    let refuse = |why: &dyn std::fmt::Display| {
        let fix = "set AWS_CA_BUNDLE, or the profile's ca_bundle, to a PEM file of CA certificates";
        Diagnostic::new(format!("the CA bundle {} is unusable ({})", Escaped(bundle), Escaped(&why.to_string())), fix)
    };
    let pem = std::fs::read(bundle).map_err(|error| refuse(&error))?;
    // The SDK panics at a certificate that it cannot read, so it gets only the others.
    let usable: String = CertificateDer::pem_slice_iter(&pem)
        .flatten()
        .filter(|der| rustls::RootCertStore::empty().add(der.clone()).is_ok())
        .map(|der| format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(der)))
        .collect();
    if usable.is_empty() {
        return Err(refuse(&"it holds no certificate"));
    }
    let trusted = TrustStore::empty().with_pem_certificate(usable);
    TlsContext::builder().with_trust_store(trusted).build().map_err(|error| refuse(&error))
}

/// As the SDK's own, of which it would make one for each client.
fn http_client(tls: TlsContext) -> SharedHttpClient {
    // The plainer `build_https` would ignore HTTPS_PROXY.
    aws_smithy_http_client::Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector = aws_smithy_http_client::Connector::builder().proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.tls_provider(Provider::Rustls(CryptoMode::AwsLc)).tls_context(tls.clone()).build()
    })
}

/// DynamoDB answers in milliseconds. With this limit on each of the four attempts, a call that hangs is tried again, and
/// ends within the shortest function's 30 seconds.
const DYNAMO_ATTEMPT: Duration = Duration::from_secs(5);

pub fn dynamo_client(config: &SdkConfig) -> aws_sdk_dynamodb::Client {
    let limits = config.timeout_config().map(|limits| limits.to_builder().operation_attempt_timeout(DYNAMO_ATTEMPT));
    let mut builder = aws_sdk_dynamodb::config::Builder::from(config);
    builder.set_timeout_config(limits.map(|limits| limits.build()));
    aws_sdk_dynamodb::Client::from_conf(builder.build())
}

/// With no region set, S3's own default stands in: the answer from there names the right one.
pub(super) const DEFAULT_REGION: Region = Region::from_static("us-east-1");

fn setting(config: &SdkConfig, service: &str, variable: &str, name: &str) -> Option<String> {
    let key = ServiceConfigKey::builder().service_id(service).env(variable).profile(name).build().ok()?;
    config.service_config()?.load_config(key)
}

/// Whether an endpoint is set for this service, or for all.
pub(super) fn has_own_endpoint(config: &SdkConfig, service: &str) -> bool {
    config.endpoint_url().is_some() || setting(config, service, "AWS_ENDPOINT_URL", "endpoint_url").is_some()
}

/// A custom endpoint means path-style addressing, unless the profile's `addressing_style` says otherwise.
pub fn s3_client(config: &SdkConfig) -> aws_sdk_s3::Client {
    // The SDK leaves the lines that are indented under `s3 =` as one text. No variable stands for them.
    let nested = setting(config, "S3", "", "s3").unwrap_or_default();
    let style =
        nested.lines().filter_map(|line| line.split_once('=')).rfind(|(name, _)| name.trim() == "addressing_style");
    let in_path = match style.and_then(|(_, value)| value.split_whitespace().next()) {
        Some("path") => true,
        Some("virtual") => false,
        _ => has_own_endpoint(config, "S3"),
    };
    let builder = aws_sdk_s3::config::Builder::from(config)
        .interceptor(WholeAnswers)
        // S3 answers a batch delete with its status at once, and with the body when it is done. The SDK would take a
        // wait of eight seconds for a stall, and send the batch again. The limit on each attempt still holds.
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .force_path_style(in_path)
        .region(config.region().cloned().unwrap_or(DEFAULT_REGION));
    aws_sdk_s3::Client::from_conf(builder.build())
}
