//! What the AWS clients share: settings from the environment, and errors that name their fix.

use std::error::Error;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_types::service_config::ServiceConfigKey;

use crate::domain::text::Text;
use crate::store::s3::whole::{Flaw, WholeAnswers};

/// The standard environment and profiles, with a limit on every request.
pub async fn config() -> SdkConfig {
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(5))
        .operation_attempt_timeout(Duration::from_secs(30))
        .build();
    let retries = RetryConfig::standard().with_max_attempts(4).with_initial_backoff(Duration::from_millis(200));
    aws_config::from_env().timeout_config(timeouts).retry_config(retries).load().await
}

/// A custom endpoint means path-style addressing. With no region set, S3's own default stands in: the answer from
/// there names the right one.
pub fn s3_client(config: &SdkConfig) -> aws_sdk_s3::Client {
    let key = ServiceConfigKey::builder().service_id("S3").env("AWS_ENDPOINT_URL").profile("endpoint_url").build();
    let own_endpoint = config.service_config().zip(key.ok()).and_then(|(services, key)| services.load_config(key));
    let builder = aws_sdk_s3::config::Builder::from(config)
        .interceptor(WholeAnswers)
        .force_path_style(config.endpoint_url().is_some() || own_endpoint.is_some())
        .region(config.region().cloned().unwrap_or(Region::from_static("us-east-1")));
    aws_sdk_s3::Client::from_conf(builder.build())
}

/// A failed request, read once so that no caller has to dig through the SDK's layers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    /// The service's error code, or one of ours: `NoCredentials`, `NoRegion`, `Unreachable`, `Timeout`, `BadResponse`.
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
        let causes: Vec<String> =
            std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string).collect();
        let mentions = |word: &str| causes.iter().any(|cause| cause.to_lowercase().contains(word));
        let code = match (error.code(), error, status) {
            (Some(code), ..) => code,
            (_, _, Some(301)) => "PermanentRedirect",
            (_, _, Some(403)) => "AccessDenied",
            (_, _, Some(_)) => "BadResponse",
            (_, SdkError::TimeoutError(_), _) => "Timeout",
            _ if mentions("credential") || mentions("identity") => "NoCredentials",
            _ if mentions("region") => "NoRegion",
            _ => "Unreachable",
        };
        let flaw = std::iter::successors(error.source(), |&cause| cause.source()).find(|cause| cause.is::<Flaw>());
        let detail = match (flaw.map(ToString::to_string).as_deref().or(error.message()), status) {
            (Some(message), _) => message.into(),
            (None, Some(status)) => format!("HTTP {status}"),
            (None, None) => causes.last().cloned().unwrap_or_default(),
        };
        let region = response.and_then(|response| response.headers().get("x-amz-bucket-region")).map(Into::into);
        Self { code: code.into(), status, detail, region }
    }

    /// An error that came for one key inside a successful answer.
    pub fn inside_answer(code: &str, message: &str) -> Self {
        Self { code: code.into(), status: None, detail: message.into(), region: None }
    }

    pub fn is_denied(&self) -> bool {
        self.code.starts_with("AccessDenied")
    }

    /// One line: "cannot `doing`", the cause and the fix. `right` is the IAM action that the request needs.
    pub fn describe(&self, doing: &str, right: &str) -> String {
        let fix = match self.code.as_str() {
            "ExpiredToken" | "ExpiredTokenException" | "TokenRefreshRequired" | "RequestExpired" => {
                "the AWS login has expired; log in again, for example with `aws sso login`".into()
            }
            "NoCredentials" => {
                "no AWS credentials were found, or the login has expired; set AWS_PROFILE or run `aws sso login`".into()
            }
            "InvalidAccessKeyId"
            | "InvalidToken"
            | "SignatureDoesNotMatch"
            | "InvalidClientTokenId"
            | "UnrecognizedClientException"
            | "InvalidSignatureException" => {
                "the AWS credentials were refused; check AWS_PROFILE or AWS_ACCESS_KEY_ID".into()
            }
            "PermanentRedirect" | "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException" => {
                match &self.region {
                    Some(region) => format!("the bucket is in another region; set AWS_REGION={}", Text(region)),
                    None => "the bucket is in another region; set AWS_REGION to it".into(),
                }
            }
            "NoRegion" => "no region is set; set AWS_REGION".into(),
            "NoSuchBucket" => "the bucket does not exist; check its name and the account".into(),
            "ResourceNotFoundException" => "it does not exist; check its name, the account and AWS_REGION".into(),
            "RequestTimeTooSkewed" => "this machine's clock is wrong; set it".into(),
            "Unreachable" | "Timeout" => "check the network, VPC endpoints and AWS_ENDPOINT_URL".into(),
            "BadResponse" => "check that AWS_ENDPOINT_URL and any proxy lead to the service".into(),
            _ if self.is_denied() => format!("allow {right}"),
            _ => "try again".into(),
        };
        let detail: String = self.detail.chars().take(300).collect();
        let detail =
            if detail.is_empty() || detail == self.code { String::new() } else { format!(" ({})", Text(&detail)) };
        format!("cannot {doing}: {}{detail}: {fix}", Text(&self.code))
    }
}
