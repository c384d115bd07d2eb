//! What the AWS clients share: settings as the AWS CLI reads them, and errors that name their fix.

use std::error::Error;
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
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::config::{SharedCredentialsProvider, SharedHttpClient};
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::primitives::{DateTime, DateTimeFormat};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_types::os_shim_internal::{Env, Fs};
use aws_types::service_config::ServiceConfigKey;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::domain::BadInput;
use crate::domain::text::Text;
use crate::store::s3::whole::{Flaw, WholeAnswers};

/// What the command line puts before the environment.
#[derive(Debug, Clone, Default)]
pub struct Flags {
    pub profile: Option<String>,
    pub region: Option<String>,
}

static FLAGS: OnceLock<Flags> = OnceLock::new();

impl Flags {
    /// Like the environment, they hold for the whole process. Only the first call counts.
    pub fn apply(self) {
        FLAGS.get_or_init(|| self);
    }
}

/// The standard environment and profiles, with a limit on every request. If a setting is unusable, every request
/// fails with that cause before it is sent.
pub async fn config() -> SdkConfig {
    let Flags { profile, region } = FLAGS.get().cloned().unwrap_or_default();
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
        Ok(Some(client)) => loader.http_client(client).load().await,
        Ok(None) => loader.load().await,
        Err(BadInput(why)) => {
            let refuse =
                move || std::future::ready(Err(CredentialsError::invalid_configuration(BadInput(why.clone()))));
            // Without a region a request would fail for that first.
            return loader.region(DEFAULT_REGION).credentials_provider(provide_credentials_fn(refuse)).load().await;
        }
    };
    match profile {
        Some(profile) => config.to_builder().credentials_provider(credentials_of(&profile, &config)).build(),
        None => config,
    }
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
async fn ca_bundle(profile: Option<&str>) -> Result<Option<String>, BadInput> {
    let chosen = profile.map(|name| name.to_owned().into());
    let profiles = aws_config::profile::load(&Fs::real(), &Env::real(), &Default::default(), chosen).await;
    if let Some(name) = profile.filter(|name| profiles.as_ref().is_ok_and(|all| all.get_profile(name).is_none())) {
        return Err(BadInput(format!(
            "there is no profile {}: give --profile one that `aws configure list-profiles` shows",
            Text(name)
        )));
    }
    let in_profile = profiles.ok().and_then(|profiles| profiles.get("ca_bundle").map(str::to_owned));
    Ok(std::env::var("AWS_CA_BUNDLE").ok().into_iter().chain(in_profile).find(|path| !path.trim().is_empty()))
}

/// The SDK's own client, except that it trusts the bundle in place of the system's CAs.
fn trusting(bundle: &str) -> Result<SharedHttpClient, BadInput> {
    let refuse = |why: &dyn std::fmt::Display| {
        let fix = "set AWS_CA_BUNDLE, or the profile's ca_bundle, to a PEM file of CA certificates";
        BadInput(format!("the CA bundle {} is unusable ({}): {fix}", Text(bundle), Text(&why.to_string())))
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
    let tls = TlsContext::builder().with_trust_store(trusted).build().map_err(|error| refuse(&error))?;
    // The plainer `build_https` would ignore HTTPS_PROXY.
    Ok(aws_smithy_http_client::Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector = aws_smithy_http_client::Connector::builder().proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.tls_provider(Provider::Rustls(CryptoMode::AwsLc)).tls_context(tls.clone()).build()
    }))
}

/// With no region set, S3's own default stands in: the answer from there names the right one.
const DEFAULT_REGION: Region = Region::from_static("us-east-1");

/// A custom endpoint means path-style addressing, unless the profile's `addressing_style` says otherwise.
pub fn s3_client(config: &SdkConfig) -> aws_sdk_s3::Client {
    let setting = |variable, name| {
        let key = ServiceConfigKey::builder().service_id("S3").env(variable).profile(name).build().ok()?;
        config.service_config()?.load_config(key)
    };
    // The SDK leaves the lines that are indented under `s3 =` as one text. No variable stands for them.
    let nested = setting("", "s3").unwrap_or_default();
    let style =
        nested.lines().filter_map(|line| line.split_once('=')).rfind(|(name, _)| name.trim() == "addressing_style");
    let in_path = match style.and_then(|(_, value)| value.split_whitespace().next()) {
        Some("path") => true,
        Some("virtual") => false,
        _ => config.endpoint_url().is_some() || setting("AWS_ENDPOINT_URL", "endpoint_url").is_some(),
    };
    let builder = aws_sdk_s3::config::Builder::from(config)
        .interceptor(WholeAnswers)
        .force_path_style(in_path)
        .region(config.region().cloned().unwrap_or(DEFAULT_REGION));
    aws_sdk_s3::Client::from_conf(builder.build())
}

/// A failed request, read once so that no caller has to dig through the SDK's layers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    /// The service's error code, or one of ours. Before an answer: `BadSettings`, `NoCredentials`, `NoRegion`,
    /// `BadEndpoint`, `BadCertificate`, `BadHandshake`, `Unreachable`, `Timeout`. Of an answer: `CutOff`, `OtherListing`,
    /// `Unreadable`, `BadResponse`.
    pub code: String,
    pub status: Option<u16>,
    detail: String,
    /// Where S3 says that the bucket really is.
    region: Option<String>,
}

impl Fault {
    pub fn of<E: ProvideErrorMetadata + Error + 'static>(error: &SdkError<E, HttpResponse>) -> Self {
        let response = error.raw_response();
        let status = response.map(|response| response.status().as_u16());
        let body = String::from_utf8_lossy(response.and_then(|response| response.body().bytes()).unwrap_or_default());
        let causes = || std::iter::successors(error.source(), |&cause| cause.source());
        let mentions = |word: &str| causes().any(|cause| cause.to_string().to_lowercase().contains(word));
        let flaw = causes().find_map(|cause| cause.downcast_ref::<Flaw>());
        let code = match (error.code(), error, status) {
            (Some(code), ..) => code,
            _ if matches!(flaw, Some(Flaw::Empty | Flaw::CutOff)) => "CutOff",
            _ if flaw == Some(&Flaw::OtherListing) => "OtherListing",
            _ if flaw.is_some() => "BadResponse",
            (_, SdkError::TimeoutError(_), _) | (_, _, Some(408 | 504)) => "Timeout",
            (_, SdkError::ServiceError(_), Some(200..=299)) => "Unreadable",
            (_, _, Some(200..=299)) => "CutOff",
            (_, _, Some(301)) => "PermanentRedirect",
            (_, _, Some(403)) => "AccessDenied",
            (_, _, Some(405 | 501)) => "NotImplemented",
            (_, _, Some(_)) => "BadResponse",
            _ if causes().any(|cause| cause.is::<BadInput>()) => "BadSettings",
            _ if mentions("invalid peer certificate") => "BadCertificate",
            _ if mentions("credential") || mentions("identity") => "NoCredentials",
            _ if mentions("region") => "NoRegion",
            _ if mentions("corrupt message") || mentions("fatal alert") => "BadHandshake",
            (_, SdkError::DispatchFailure(failure), _) if failure.is_other() && mentions("endpoint") => "BadEndpoint",
            _ => "Unreachable",
        };
        let is_time = |text: &&str| DateTime::from_str(text, DateTimeFormat::DateTime).is_ok();
        let bad_time = || ["LastModified", "Initiated"].iter().flat_map(|tag| values(&body, tag)).find(|t| !is_time(t));
        let detail = match (error.message(), status) {
            (Some(message), _) => message.into(),
            _ if code == "Unreadable"
                && let Some(time) = bad_time() =>
            {
                format!("the time `{time}` is not in UTC as 2026-01-31T23:59:59Z is")
            }
            (None, Some(status @ 300..)) => format!("HTTP {status}"),
            (None, _) => causes().last().map(ToString::to_string).unwrap_or_default(),
        };
        let region = response.and_then(|response| response.headers().get("x-amz-bucket-region"));
        let region = region.or_else(|| values(&body, "Region").next()).map(Into::into);
        Self { code: code.into(), status, detail, region }
    }

    /// An error that came for one key inside a successful answer.
    pub fn inside_answer(code: &str, message: &str) -> Self {
        Self { code: code.into(), status: None, detail: message.into(), region: None }
    }

    pub fn is_denied(&self) -> bool {
        self.code.starts_with("AccessDenied")
    }

    pub fn is_throttled(&self) -> bool {
        let codes = ["SlowDown", "ServiceUnavailable", "RequestLimitExceeded", "TooManyRequests", "Throttl"];
        matches!(self.status, Some(429 | 503))
            || self.code == "ProvisionedThroughputExceededException"
            || codes.iter().any(|code| self.code.starts_with(code))
    }

    /// Whether the same request may work another time.
    pub fn is_passing(&self) -> bool {
        let codes = ["InternalError", "RequestTimeout", "OperationAborted", "Timeout", "Unreachable", "CutOff"];
        let is_unsupported = self.status == Some(501) || self.code == "NotImplemented";
        self.is_throttled()
            || codes.contains(&self.code.as_str())
            || self.code.starts_with("Transaction")
            || self.status.is_some_and(|status| status >= 500) && !is_unsupported
    }

    /// Whether the store refuses this kind of request, while others may work: it is not the login, the bucket or the
    /// way there that is wrong.
    pub fn is_refusal(&self) -> bool {
        let is_general = ["Expired", "TokenRefresh", "RequestTimeTooSkewed", "InvalidAccessKeyId", "NoSuchBucket"];
        !self.is_passing()
            && !self.is_elsewhere()
            && !is_general.iter().any(|code| self.code.contains(code))
            && (self.status.is_some_and(|status| status >= 400)
                || self.is_denied()
                || matches!(self.code.as_str(), "OtherListing" | "NotImplemented" | "MethodNotAllowed"))
    }

    fn is_elsewhere(&self) -> bool {
        let codes = ["AuthorizationHeaderMalformed", "IllegalLocationConstraintException"];
        codes.contains(&self.code.as_str())
            || self.code.ends_with("Redirect")
            || self.region.is_some() && matches!(self.status, Some(300..400))
    }

    /// One line: "cannot `doing`", the cause and the fix. `right` is the IAM action that the request needs.
    pub fn describe(&self, doing: &str, right: &str) -> String {
        if self.code == "BadSettings" {
            return format!("cannot {doing}: {}", self.detail);
        }
        let detail: String = self.detail.chars().take(300).collect();
        let detail =
            if detail.is_empty() || detail == self.code { String::new() } else { format!(" ({})", Text(&detail)) };
        format!("cannot {doing}: {}{detail}: {}", Text(&self.code), self.fix(right))
    }

    fn fix(&self, right: &str) -> String {
        let fix = match self.code.as_str() {
            _ if self.is_elsewhere() => {
                return match self.region.as_deref().map(Text) {
                    Some(region) => {
                        format!("the bucket is in another region; set AWS_REGION={region}, or give --region {region}")
                    }
                    None => "the bucket is in another region; set AWS_REGION to it, or give --region".into(),
                };
            }
            _ if self.is_denied() => return format!("allow {right}"),
            "ExpiredToken" | "ExpiredTokenException" | "TokenRefreshRequired" | "RequestExpired" => {
                "the AWS login has expired; log in again, for example with `aws sso login` or `aws login`"
            }
            "NoCredentials" => {
                "no AWS credentials were found, or the login has expired; set AWS_PROFILE, or run `aws sso login` or \
                 `aws login`"
            }
            "InvalidAccessKeyId"
            | "InvalidToken"
            | "SignatureDoesNotMatch"
            | "InvalidClientTokenId"
            | "UnrecognizedClientException"
            | "InvalidSignatureException" => "the AWS credentials were refused; check AWS_PROFILE or AWS_ACCESS_KEY_ID",
            "NoRegion" => "no region is set; set AWS_REGION, or give --region",
            "NoSuchBucket" => "the bucket does not exist; check its name and the account",
            "ResourceNotFoundException" => "it does not exist; check its name, the account and AWS_REGION",
            "RequestTimeTooSkewed" => "this machine's clock is wrong; set it",
            "BadCertificate" if self.detail.contains("UnknownIssuer") || self.detail.contains("BadSignature") => {
                "its certificate is from an unknown CA; set AWS_CA_BUNDLE to a PEM file that holds that CA"
            }
            "BadCertificate" if self.detail.contains("CaUsedAsEndEntity") => {
                "its certificate is marked as a CA's; issue it one with CA:FALSE, and put the issuer in AWS_CA_BUNDLE"
            }
            "BadCertificate" => "check its certificate's names and dates against AWS_ENDPOINT_URL and this clock",
            "BadHandshake" => "TLS failed; check the scheme and the port in AWS_ENDPOINT_URL",
            "BadEndpoint" => "write AWS_ENDPOINT_URL as http://host:port or https://host",
            "SecondLevelDomainForbidden" | "PathStyleDomainForbidden" | "VirtualHostDomainRequired" => {
                "the store wants the bucket in the host name; run `aws configure set s3.addressing_style virtual`"
            }
            "NotImplemented" | "MethodNotAllowed" | "OtherListing" => "the store does not support this",
            "Unreadable" => "the store does not answer as S3 does; upgrade it, or report this to its makers",
            "Unreachable" | "Timeout" => "check the network, VPC endpoints and AWS_ENDPOINT_URL",
            "CutOff" | "BadResponse" if self.is_passing() => "try again, and check any proxy on the way if it lasts",
            "BadResponse" => "check that AWS_ENDPOINT_URL and any proxy lead to the service",
            _ if self.is_passing() => "try again",
            _ => "look this code up in the service's documentation",
        };
        fix.into()
    }
}

/// The text of each element of this name.
fn values<'x>(xml: &'x str, tag: &'x str) -> impl Iterator<Item = &'x str> {
    xml.split('<').filter_map(move |piece| piece.strip_prefix(tag)?.strip_prefix('>'))
}
