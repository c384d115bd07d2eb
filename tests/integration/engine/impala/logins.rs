//! Where a login goes, and where it must not.

use scratch_reaper::web::{KerberosSettings, Secrets};

use super::*;

const PASSWORD: &str = r#"{"user": "me", "password": "hunter2"}"#;
const TOKEN: &str = r#"{"token": "t0ken"}"#;
const BASIC: &str = "Basic bWU6aHVudGVyMg==";

type Seen = Arc<Mutex<Vec<String>>>;

/// A coordinator that refuses all but `wanted`, and each `Authorization` that it was sent.
fn guarded(net: &Net, wanted: &'static str, refusal: impl Fn() -> Response + Send + Sync + 'static) -> (String, Seen) {
    let seen = Seen::default();
    let log = seen.clone();
    let url = net.odd(move |page, request| {
        let sent = request.headers().get("authorization").map(|value| value.to_str().unwrap().to_owned());
        log.lock().unwrap().extend(sent.clone());
        if sent.is_some_and(|sent| sent.starts_with(wanted)) { send(&page) } else { refusal() }
    });
    (url, seen)
}

fn challenge(text: &'static str) -> impl Fn() -> Response {
    move || status(401, &[("www-authenticate", text)])
}

fn access(secret: &str) -> Access {
    Access::from_secret(secret).unwrap()
}

#[tokio::test]
async fn a_password_or_a_token_opens_every_coordinator() {
    for (secret, wanted) in [(PASSWORD, BASIC), (r#"{"token": "t0ken\n"}"#, "Bearer t0ken")] {
        let (net, access) = (Net::default(), access(secret));
        let [(url, _), _] = [(); 2].map(|()| guarded(&net, wanted, challenge("Negotiate, Basic realm=x")));
        assert_complete(&ask_with(&[&url], &access).await, 2);
        assert!(!access.was_refused());
    }
}

#[tokio::test]
async fn a_login_is_sent_where_the_refusal_is_a_login_page_or_a_403() {
    for (secret, wanted) in [(PASSWORD, BASIC), (TOKEN, "Bearer t0ken")] {
        for code in [200, 403] {
            let net = Net::default();
            let (url, _) = guarded(&net, wanted, move || respond(code, "text/html", "<html><FORM>Password".to_owned()));
            assert_complete(&ask_with(&[&url], &access(secret)).await, 1);
        }
    }
}

#[tokio::test]
async fn a_web_ui_that_wants_no_login_is_sent_none_in_the_clear() {
    for secret in [PASSWORD, TOKEN, r#"{"user": "me"}"#] {
        let net = Net::default();
        let [url, _] = [(); 2].map(|()| {
            net.odd(|page, request| match request.headers().contains_key("authorization") {
                true => status(400, &[]),
                false => send(&page),
            })
        });
        assert_complete(&ask_with(&[&url], &access(secret)).await, 2);
    }
}

#[tokio::test]
async fn a_redirect_an_error_or_another_programs_page_is_no_request_for_a_login() {
    for secret in [PASSWORD, TOKEN] {
        for code in [200, 302, 400, 404, 407, 500, 503] {
            let net = Net::default();
            let (url, seen) = guarded(&net, "nothing", move || {
                let mut response = respond(code, "text/html", "<html>It works</html>".to_owned());
                response.headers_mut().insert("location", "https://127.0.0.1/backends?json".parse().unwrap());
                response
            });
            impala::connect(&[url], &access(secret)).unwrap().scratch_dirs().await.unwrap_err();
            assert_eq!(*seen.lock().unwrap(), [""; 0], "{code}");
        }
    }
}

#[tokio::test]
async fn with_a_login_an_address_without_a_scheme_means_https() {
    let net = Net::default();
    let (url, seen) = guarded(&net, BASIC, challenge("Basic"));
    let bare = url.replace("http://", "");
    let (with_login, later) = (format!("me:hunter2@{bare}"), format!("https://me:hunter2@{bare}"));
    for (addresses, access) in [
        (vec![&*bare], access(PASSWORD)),
        (vec![&*bare], access(TOKEN)),
        (vec![&*with_login], Access::default()),
        (vec![&*bare, &*later], Access::default()),
    ] {
        let round = ask_with(&addresses, &access).await;
        let message = failure(&round, &format!("https://{bare}"), "").message();
        // A machine with no CA at all cannot begin a handshake.
        assert!(message.contains("write http://") || message.contains("no CA certificates"), "{message}");
        assert!(round.given.len() == 1 && !round.failures[0].silent, "{round:?}");
    }
    assert!(seen.lock().unwrap().is_empty());
}

#[tokio::test]
async fn a_plain_address_that_was_remembered_gets_no_login_once_the_given_one_is_https() {
    let net = Net::default();
    let (url, seen) = guarded(&net, BASIC, challenge("Basic"));
    let cluster = impala::connect(&[url.replace("http://", "")], &access(PASSWORD)).unwrap();
    let round = cluster.ask(&Question { remembered: vec![url.clone()], ..Question::default() }).await;
    failure(&round, &url, &format!("add {url} to the coordinators"));
    assert!(seen.lock().unwrap().is_empty());
}

#[tokio::test]
async fn an_address_without_a_scheme_gets_no_ticket_from_kinit_in_the_clear() {
    let net = Net::default();
    let (url, seen) = guarded(&net, "Negotiate", challenge("Negotiate"));
    let kerberos = KerberosSettings { system_config: Some("/dev/null".into()), ..KerberosSettings::default() };
    let access = Access::new(Secrets { kerberos, ..Secrets::default() }).unwrap();
    failure(&ask_with(&[&url.replace("http://", "")], &access).await, &url, "write http://");
    assert!(seen.lock().unwrap().is_empty());
}

#[tokio::test]
async fn without_a_secret_an_address_without_a_scheme_stays_plain() {
    let net = Net::default();
    let (url, _) = guarded(&net, "Basic bWU6", challenge("Basic"));
    let bare = url.replace("http://", "");
    failure(&ask(&bare).await, &url, "set SCRATCH_REAPER_USER");
    assert_complete(&ask_with(&[&bare], &access(r#"{"user": "me"}"#)).await, 1);
}

#[tokio::test]
async fn a_server_that_wants_digest_never_sees_the_password() {
    let net = Net::default();
    let offer = challenge(r#"Basic realm="x", Digest realm="x", nonce="n", qop="auth""#);
    let (url, seen) = guarded(&net, r#"Digest username="me""#, offer);
    assert_complete(&ask_with(&[&url], &access(PASSWORD)).await, 1);
    let seen = seen.lock().unwrap();
    assert!(seen.iter().all(|sent| sent.starts_with("Digest ")), "{seen:?}");
    assert!(
        seen.iter().any(|sent| sent.contains(r#"uri="/queries?json""#) && !sent.contains("nc=00000001")),
        "{seen:?}"
    );
}

#[tokio::test]
async fn a_refused_login_is_tried_once_and_asks_for_the_secret_again() {
    for offer in ["Basic", r#"Digest realm="x", nonce="n""#] {
        let (net, access) = (Net::default(), access(PASSWORD));
        let (url, seen) = guarded(&net, "nothing", challenge(offer));
        let round = ask_with(&[&url], &access.clone()).await;
        let refusal =
            failure(&round, &url, "refused the login; check `user` and `password` in the stack's CoordinatorSecret");
        assert!(!refusal.silent && !refusal.message().contains("hunter2") && access.was_refused());
        assert_eq!(seen.lock().unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_missing_login_is_asked_for_by_its_name() {
    for (offer, fix) in
        [("Basic", "SCRATCH_REAPER_PASSWORD"), ("Bearer", "SCRATCH_REAPER_TOKEN"), ("Negotiate", "--keytab")]
    {
        let net = Net::default();
        let (url, _) = guarded(&net, "nothing", challenge(offer));
        failure(&ask(&url).await, &url, fix);
    }
}

#[tokio::test]
async fn a_login_in_a_url_is_used_and_never_shown() {
    let net = Net::default();
    let (url, _) = guarded(&net, BASIC, challenge("Basic"));
    let (right, wrong) = (url.replace("//", "//me:hunter2@"), url.replace("//", "//me:hunter3@"));
    let rounds = [ask(&right).await, ask(&wrong).await];
    assert_complete(&rounds[0], 1);
    failure(&rounds[1], &url, "refused the login");
    assert!(!format!("{rounds:?}").contains("hunter"));
}

#[tokio::test]
async fn no_redirect_is_followed() {
    let (net, other) = (Net::default(), Net::default());
    let (elsewhere, seen) = guarded(&other, BASIC, challenge("Basic"));
    let url = net.odd(move |_, _| status(307, &[("location", &format!("{elsewhere}/backends?json&salary"))]));
    let round = ask_with(&[&url], &access(PASSWORD)).await;
    failure(&round, &url, "this redirect is not followed");
    assert!(round.heartbeats.is_empty() && seen.lock().unwrap().is_empty());
}

#[tokio::test]
async fn a_discovered_or_remembered_outsider_gets_the_login_only_when_allowed() {
    let net = Net::default();
    let [(url, _), (outsider, seen)] = [(); 2].map(|()| guarded(&net, BASIC, challenge("Basic")));
    net.daemons.lock().unwrap()[1].web.0 = "localhost";
    failure(&ask_with(&[&url], &access(PASSWORD)).await, "d1:27000", "--allow-host localhost");

    let question = Question { remembered: vec![outsider.replace("127.0.0.1", "localhost")], ..Question::default() };
    let cluster = impala::connect(&[net.closed().await.url()], &access(PASSWORD)).unwrap();
    assert_eq!(cluster.ask(&question).await.heartbeats, []);
    assert!(seen.lock().unwrap().is_empty());

    assert_complete(&ask_with(&[&url], &access(PASSWORD).allow_hosts(&["other, localhost"]).unwrap()).await, 2);
}

#[tokio::test]
async fn https_to_a_plain_port_says_so_and_is_not_silence() {
    let net = Net::default();
    let url = net.coordinator().replace("http:", "https:");
    let round = ask(&url).await;
    let failure = failure(&round, &url, "");
    // A machine with no CA at all cannot begin a handshake.
    assert!(
        ["does not speak TLS", "no CA certificates"].iter().any(|cause| failure.message().contains(cause)),
        "{failure:?}"
    );
    assert!(!failure.silent);
}

/// As Impala with SPNEGO: a login of any other kind gets a 500 and no challenge.
fn only_kerberos(net: &Net, offer: &'static str) -> String {
    net.odd(move |_, request| match request.headers().contains_key("authorization") {
        true => status(500, &[]),
        false => challenge(offer)(),
    })
}

#[tokio::test]
async fn a_500_to_a_guessed_login_is_put_down_to_kerberos_only_if_the_server_takes_no_such_login() {
    for (secret, offer, cause) in [
        (r#"{"token": "t0ken"}"#, "Negotiate", "it asks for Kerberos; set `keytab`"),
        (r#"{"user": "me"}"#, "Negotiate", "it asks for Kerberos; set `keytab`"),
        (r#"{"user": "me"}"#, "Negotiate, Basic realm=x", "answered 500"),
    ] {
        let net = Net::default();
        let url = only_kerberos(&net, offer);
        assert!(!failure(&ask_with(&[&url], &access(secret)).await, &url, cause).silent);
    }
}
