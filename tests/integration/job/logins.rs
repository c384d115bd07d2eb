//! The poller's login, which comes from a secret that may be rotated.

use super::*;

fn rotate(site: &Site, password: &str) {
    site.secret.put(&format!(r#"{{"user": "reaper", "password": "{password}"}}"#));
}

async fn locked_site() -> Site {
    let mut site = Site::new().await;
    site.set("SECRET", "login");
    site.impala.require_login("reaper", "first-w0rd");
    rotate(&site, "first-w0rd");
    site
}

async fn is_let_in(site: &Site) -> bool {
    site.stack.functions.poll(&SiteName::default()).await.unwrap().unwrap().failures.is_empty()
}

#[tokio::test]
async fn the_login_is_sent_and_never_stored_and_its_secret_is_not_read_every_minute() {
    let site = locked_site().await;
    let (needed, garbage) = (site.needed(&site.coordinator), site.garbage(3));
    site.reap().await;
    assert_eq!((site.left(&needed), site.left(&garbage), site.secret.tap.count("")), (3, 0, 1));

    site.impala.require_login("reaper", "another");
    site.minutes(1).await;
    let watch = format!("{:?}", site.ledger().load::<scratch_reaper::domain::liveness::Liveness>().await.unwrap());
    assert!(watch.contains("401") && !watch.contains("first-w0rd") && !watch.contains("salaries"), "{watch}");
}

#[tokio::test]
async fn a_refused_login_has_its_secret_read_again_at_the_next_poll() {
    let site = locked_site().await;
    assert!(is_let_in(&site).await);
    site.impala.require_login("reaper", "second");
    rotate(&site, "second");
    assert_eq!([is_let_in(&site).await, is_let_in(&site).await], [false, true]);
}

#[tokio::test]
async fn a_rotated_secret_is_picked_up_within_five_minutes_without_a_refusal() {
    let site = locked_site().await;
    assert!(is_let_in(&site).await);
    site.impala.require_login("reaper", "second");
    rotate(&site, "second");
    site.advance(5 * MINUTE);
    assert!(is_let_in(&site).await);
}

#[tokio::test]
async fn a_secret_that_cannot_be_used_fails_the_poll_and_is_not_quoted() {
    let site = locked_site().await;
    site.secret.put("first-w0rd");
    site.secret.tap.refuse(Stage::Before, "", 1, Refusal::new(400, "AccessDeniedException"));
    for fix in ["allow secretsmanager:GetSecretValue", "no JSON object"] {
        let error = site.stack.functions.poll(&SiteName::default()).await.unwrap_err().to_string();
        assert!(error.contains("CoordinatorSecret") && error.contains(fix) && !error.contains("first-w0rd"), "{error}");
    }
    assert_eq!(site.coordinator.tap.count(""), 0);
}

#[tokio::test]
async fn a_bare_host_among_the_coordinators_is_sent_the_secrets_login_only_over_tls() {
    let mut site = locked_site().await;
    assert!(is_let_in(&site).await);
    let url = site.coordinator.url();
    site.set("COORDINATORS", &url.replace("http://", ""));
    let round = site.stack.functions.poll(&SiteName::default()).await.unwrap().unwrap();
    assert_eq!(Vec::from_iter(round.given), [url.replace("http:", "https:")]);
    assert_eq!(round.heartbeats, []);
}

#[tokio::test]
async fn a_secret_is_asked_for_in_the_region_of_its_arn() {
    let mut site = locked_site().await;
    site.set("SECRET", "arn:aws:secretsmanager:eu-west-1:123456789012:secret:login-AbCdEf");
    site.secret.tap.hook(|call| {
        std::future::ready((call.keys != ["eu-west-1"]).then(|| Refusal::new(400, "ResourceNotFoundException")))
    });
    assert!(is_let_in(&site).await);
}
