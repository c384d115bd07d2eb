//! Why a request to AWS failed, and what to do about it.

use std::error::Error;

use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::primitives::{DateTime, DateTimeFormat};

use crate::aws::whole::Flaw;
use crate::domain::diagnostic::{Blame, Diagnostic};
use crate::domain::text::Escaped;

const EXPIRED: [&str; 4] = ["ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired", "RequestExpired"];
const BAD_CREDENTIALS: [&str; 6] = [
    "InvalidAccessKeyId",
    "InvalidToken",
    "SignatureDoesNotMatch",
    "InvalidClientTokenId",
    "UnrecognizedClientException",
    "InvalidSignatureException",
];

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
    pub region: Option<String>,
    /// The setting that kept the request from being sent.
    bad_setting: Option<Box<Diagnostic>>,
}

impl Fault {
    pub fn of<E: ProvideErrorMetadata + Error + 'static>(error: &SdkError<E, HttpResponse>) -> Self {
        let response = error.raw_response();
        let status = response.map(|response| response.status().as_u16());
        let body = String::from_utf8_lossy(response.and_then(|response| response.body().bytes()).unwrap_or_default());
        let causes = || std::iter::successors(error.source(), |&cause| cause.source());
        let mentions = |word: &str| causes().any(|cause| cause.to_string().to_lowercase().contains(word));
        let flaw = causes().find_map(|cause| cause.downcast_ref::<Flaw>());
        let bad_setting = causes().find_map(|cause| cause.downcast_ref::<Diagnostic>()).cloned().map(Box::new);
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
            _ if bad_setting.is_some() => "BadSettings",
            _ if mentions("invalid peer certificate") => "BadCertificate",
            _ if mentions("credential") || mentions("identity") => "NoCredentials",
            _ if mentions("region") => "NoRegion",
            _ if mentions("corrupt message") || mentions("fatal alert") => "BadHandshake",
            (_, SdkError::DispatchFailure(failure), _) if failure.is_other() && mentions("endpoint") => "BadEndpoint",
            _ => "Unreachable",
        };
        let is_time = |text: &&str| DateTime::from_str(text, DateTimeFormat::DateTime).is_ok();
        let times = ["LastModified", "Initiated"].iter().flat_map(|tag| values(&body, tag));
        let bad_time = times.filter(|_| code == "Unreadable").find(|time| !is_time(time));
        let detail = match (error.message(), bad_time, status) {
            (Some(message), ..) => message.into(),
            (_, Some(time), _) => format!("the time `{time}` is not in UTC as 2026-01-31T23:59:59Z is"),
            (.., Some(status @ 300..)) => format!("HTTP {status}"),
            _ => causes().last().map(ToString::to_string).unwrap_or_default(),
        };
        let region = response.and_then(|response| response.headers().get("x-amz-bucket-region"));
        let region = region.or_else(|| values(&body, "Region").next()).map(Into::into);
        Self { code: code.into(), status, detail, region, bad_setting }
    }

    /// An error that came for one key inside a successful answer.
    pub fn inside_answer(code: &str, message: &str) -> Self {
        Self { code: code.into(), status: None, detail: message.into(), region: None, bad_setting: None }
    }

    pub fn is_denied(&self) -> bool {
        self.code.starts_with("AccessDenied") || self.code == "AuthorizationError"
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

    /// S3 has one code for all that is wrong with a bucket's notifications, so only its own words tell these two apart.
    pub fn is_overlap(&self) -> bool {
        self.is_invalid("overlap") || self.is_invalid("ambiguous")
    }

    pub fn is_bad_destination(&self) -> bool {
        self.is_invalid("unable to validate")
    }

    fn is_invalid(&self, words: &str) -> bool {
        self.code == "InvalidArgument" && self.detail.to_lowercase().contains(words)
    }

    fn is_elsewhere(&self) -> bool {
        let codes = ["AuthorizationHeaderMalformed", "IllegalLocationConstraintException"];
        codes.contains(&self.code.as_str())
            || self.code.ends_with("Redirect")
            || self.region.is_some() && matches!(self.status, Some(300..400))
    }

    /// "Cannot `doing`", with the cause and the fix. `right` is the IAM action that the request needs.
    pub fn diagnose(&self, doing: &str, right: &str) -> Diagnostic {
        if let Some(setting) = &self.bad_setting {
            return Diagnostic::new(format!("cannot {doing}: {}", setting.subject), &setting.fix);
        }
        let detail: String = self.detail.chars().take(300).collect();
        let detail =
            if detail.is_empty() || detail == self.code { String::new() } else { format!(" ({})", Escaped(&detail)) };
        let subject = format!("cannot {doing}: {}{detail}", Escaped(&self.code));
        Diagnostic { blame: self.blame(), subject, fix: self.fix(right) }
    }

    fn blame(&self) -> Option<Blame> {
        let code = self.code.as_str();
        if code == "NoRegion" || self.is_elsewhere() {
            return Some(Blame::Region);
        }
        if self.is_denied() {
            return Some(Blame::Rights);
        }
        let is_login = code == "NoCredentials" || EXPIRED.contains(&code) || BAD_CREDENTIALS.contains(&code);
        is_login.then_some(Blame::Credentials)
    }

    fn fix(&self, right: &str) -> String {
        let fix = match self.code.as_str() {
            _ if self.is_elsewhere() => {
                return match self.region.as_deref().map(Escaped) {
                    Some(region) => {
                        format!("the bucket is in another region; set AWS_REGION={region}, or give --region {region}")
                    }
                    None => "the bucket is in another region; set AWS_REGION to it, or give --region".into(),
                };
            }
            _ if self.is_denied() => return format!("allow {right}"),
            code if EXPIRED.contains(&code) => {
                "the AWS login has expired; log in again, for example with `aws sso login` or `aws login`"
            }
            "NoCredentials" => {
                "no AWS credentials were found, or the login has expired; set AWS_PROFILE, or run `aws sso login` or \
                 `aws login`"
            }
            code if BAD_CREDENTIALS.contains(&code) => {
                "the AWS credentials were refused; check AWS_PROFILE or AWS_ACCESS_KEY_ID"
            }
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
