//! AWS settings work as in the AWS CLI. tests/system/test_stores.py has the CA bundle at work.

use std::sync::Mutex;

use super::*;
use crate::support::http::{Request, Server, respond};

const PROFILES: &str = "\
[profile prod]
region = eu-west-1
aws_access_key_id = PROD
aws_secret_access_key = test
[profile virtual]
aws_access_key_id = VIRTUAL
aws_secret_access_key = test
s3 =
  max_concurrent_requests = 4
  addressing_style = virtual
[profile console]
login_session = arn:aws:iam::123456789012:user/me
[profile private]
ca_bundle = /no/such.pem
";

/// Returns what the command said, and the URL and signature of its first request. A proxy on loopback takes them all.
async fn first_request(site: &Site, flags: &str, variables: &[(&str, &str)]) -> (Done, String) {
    let seen = Arc::new(Mutex::new(String::new()));
    let log = seen.clone();
    let proxy = Server::start(move |request: Request| {
        *log.lock().unwrap() = format!("{} {:?}", request.uri(), request.headers().get("authorization"));
        std::future::ready(respond(404, "application/xml", "<Error><Code>NoSuchBucket</Code></Error>".to_owned()))
    });
    let proxy = proxy.unwrap();
    let mut command = site.command(SCRATCH_DIRS, &format!("--cluster-stopped {flags}"));
    command.env("AWS_CONFIG_FILE", site.file("config", PROFILES, HOUR)).env("HOME", site.home.path());
    command.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, proxy.url())));
    command.env("AWS_ENDPOINT_URL", format!("http://localhost:{}", proxy.port()));
    let done = run(command.env_remove("AWS_REGION").envs(variables.iter().copied())).await;
    (done, seen.lock().unwrap().clone())
}

#[tokio::test]
async fn the_flags_win_over_the_environment_and_that_over_the_profile() {
    let site = Site::start().await;
    for (flags, variables, key, region) in [
        ("--profile prod", &[("AWS_PROFILE", "virtual")][..], "PROD", "eu-west-1"),
        ("", &[("AWS_PROFILE", "prod")], "test", "eu-west-1"),
        ("--profile prod", &[("AWS_REGION", "us-west-2")], "PROD", "us-west-2"),
        ("--profile prod --region ap-south-1", &[("AWS_REGION", "us-west-2")], "PROD", "ap-south-1"),
    ] {
        let (_, sent) = first_request(&site, flags, variables).await;
        assert!(sent.contains(&format!("Credential={key}/")) && sent.contains(&format!("/{region}/s3/")), "{sent}");
    }
}

#[tokio::test]
async fn the_bucket_is_in_the_path_of_a_custom_endpoint_unless_the_profile_says_otherwise() {
    let site = Site::start().await;
    for (flags, start) in [("--profile prod", "http://localhost:"), ("--profile virtual", "http://lake.localhost:")] {
        let (_, sent) = first_request(&site, flags, &[]).await;
        assert!(sent.starts_with(start), "{sent}");
    }
}

#[tokio::test]
async fn a_session_from_aws_login_is_used_and_a_missing_one_is_asked_for() {
    let site = Site::start().await;
    let cache = [("AWS_LOGIN_CACHE_DIRECTORY", site.home.path().to_str().unwrap()), ("AWS_REGION", "us-east-1")];
    first_request(&site, "--profile console", &cache).await.0.exits(1).says("`aws login`");

    let name = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, b"arn:aws:iam::123456789012:user/me");
    let name: String = name.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    let session = serde_json::json!({
        "accessToken": {"accessKeyId": "CONSOLE", "secretAccessKey": "test", "sessionToken": "test",
                        "accountId": "123456789012", "expiresAt": "2999-01-01T00:00:00Z"},
        "tokenType": "aws_sigv4", "refreshToken": "test", "idToken": "test", "clientId": "test", "dpopKey": "test",
    });
    site.file(&format!("{name}.json"), session.to_string(), HOUR);
    let (done, sent) = first_request(&site, "--profile console", &cache).await;
    assert!(sent.contains("Credential=CONSOLE/"), "{}", done.err);
}

#[tokio::test]
async fn an_unusable_setting_is_named_and_nothing_is_sent() {
    let site = Site::start().await;
    let damaged = site.file("ca.pem", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n", HOUR);
    for (flags, variables, status, cause) in [
        ("--profile prd", &[][..], 1, "there is no profile prd"),
        ("--profile private", &[], 1, "the CA bundle /no/such.pem"),
        ("--profile private", &[("AWS_CA_BUNDLE", damaged.to_str().unwrap())], 1, "holds no certificate"),
        ("", &[("AWS_ENDPOINT_URL", "no url")], 1, "write AWS_ENDPOINT_URL as"),
        ("--region eu/west", &[], 2, "no region's name"),
    ] {
        let (done, sent) = first_request(&site, flags, variables).await;
        assert_eq!((done.exits(status).says(cause).err.contains("try again"), sent.as_str()), (false, ""));
    }
}
