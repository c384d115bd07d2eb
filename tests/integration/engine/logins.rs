//! How each engine asks for a login over plain HTTP, and what is no such request.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

const PASSWORD: &str = r#"{"user": "me", "password": "hunter2"}"#;
const WRONG_PASSWORD: &str = r#"{"user": "me", "password": "wrong"}"#;
const BASIC: &str = "Basic bWU6aHVudGVyMg==";

/// A server, and how many of its requests had a login.
fn counting(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> (Server, impl Fn() -> usize) {
    let logins = Arc::new(AtomicUsize::new(0));
    let counted = logins.clone();
    let server = serve(move |request| {
        counted.fetch_add(request.headers().contains_key("authorization").into(), Ordering::Relaxed);
        handler(request)
    });
    (server, move || logins.load(Ordering::Relaxed))
}

fn is_logged_in(request: &Request) -> bool {
    request.headers().get("authorization").is_some_and(|sent| sent == BASIC)
}

fn challenge() -> Response {
    let mut response = respond(401, "text/plain", String::new());
    response.headers_mut().insert("www-authenticate", "Basic realm=\"\"".parse().unwrap());
    response
}

/// An idle frontend, which lists itself as 127.0.0.1.
fn frontend_page(request: &Request, wants_login: bool) -> Response {
    let port = request.headers()["host"].to_str().unwrap().rsplit(':').next().unwrap();
    let table = |columns: Value, rows: Value| ok(json!({"code": 0, "data": {"columnNames": columns, "rows": rows}}));
    let (is_doris, is_view) =
        (request.uri().path().starts_with("/rest/"), request.uri().to_string().ends_with("frontends"));
    let is_refused = wants_login && !is_logged_in(request);
    match (is_doris, is_view) {
        (true, _) if is_refused => ok(json!({"code": 401, "msg": "Unauthorized", "data": "no login"})),
        (false, _) if is_refused => challenge(),
        (true, true) => table(json!(["Host", "HttpPort"]), json!([["127.0.0.1", port]])),
        (true, false) => table(json!(["QueryId"]), json!([])),
        (false, true) => ok(json!([{"IP": "127.0.0.1", "HttpPort": port}])),
        (false, false) => ok(json!([])),
    }
}

async fn ask_with(engine: &str, address: &str, access: &Access) -> Round {
    Engine::named(engine).unwrap().connect(&[address.into()], access).unwrap().ask(&tracking(&[HIDDEN])).await
}

fn access(secret: &str) -> Access {
    Access::from_secret(secret).unwrap()
}

#[tokio::test]
async fn a_frontend_gets_the_password_only_if_it_refuses_even_inside_a_200() {
    for (engine, _) in ENGINES {
        for wants_login in [true, false] {
            let (server, logins) = counting(move |request| frontend_page(request, wants_login));
            let round = ask_with(engine, &server.url(), &access(PASSWORD)).await;
            assert_eq!((round.heartbeats.len(), round.failures), (1, vec![]), "{engine}");
            assert_eq!(logins() > 0, wants_login, "{engine}");
        }
    }
}

#[tokio::test]
async fn doris_is_sent_a_wrong_password_once_and_the_secret_is_read_again() {
    let (server, logins) = counting(|request| frontend_page(request, true));
    let access = access(WRONG_PASSWORD);
    let round = ask_with("doris", &server.url(), &access).await;
    assert!(round.failures[0].message().contains("code 401") && access.was_refused(), "{round:?}");
    assert_eq!(logins(), 1);
}

#[tokio::test]
async fn an_error_of_doris_is_no_request_for_the_password() {
    let (server, logins) = counting(|_| ok(json!({"code": 1, "msg": "Error", "data": null})));
    ask_with("doris", &server.url(), &access(PASSWORD)).await;
    assert_eq!(logins(), 0);
}

#[tokio::test]
async fn a_doris_frontend_that_may_not_have_the_login_is_named_with_the_fix() {
    let (server, _) = counting(|request| frontend_page(request, true));
    let round = ask_with("doris", &server.url().replace("127.0.0.1", "localhost"), &access(PASSWORD)).await;
    let failure = &round.failures[0];
    assert!(failure.message().contains("--allow-host 127.0.0.1") && !failure.silent, "{round:?}");
}

/// With a gate for everything but `/v1/info`.
fn trino_page(request: &Request, gate: impl Fn() -> Option<Response>) -> Response {
    match request.uri().path() {
        "/v1/info" => ok(json!({"coordinator": true, "starting": false})),
        "/v1/query" => gate().unwrap_or_else(|| ok(json!([]))),
        _ => gate().unwrap_or_else(|| respond(403, "text/html", String::new())),
    }
}

#[tokio::test]
async fn trino_gets_the_password_for_a_401_and_not_for_a_query_that_it_hides() {
    for wants_login in [true, false] {
        let (server, logins) =
            counting(move |request| trino_page(request, || (wants_login && !is_logged_in(request)).then(challenge)));
        let round = ask_with("trino", &server.url(), &access(PASSWORD)).await;
        assert_eq!(round.heartbeats[0].queries.as_ref().unwrap().unsure, ids(&[HIDDEN]));
        assert_eq!((logins() > 0, round.failures), (wants_login, vec![]));
    }
}

#[tokio::test]
async fn a_trino_that_takes_no_login_without_tls_is_sent_none() {
    let (server, logins) = counting(|request| trino_page(request, || Some(respond(403, "text/html", String::new()))));
    let round = ask_with("trino", &server.url(), &access(PASSWORD)).await;
    assert!(round.failures[0].message().contains("https://"), "{round:?}");
    assert_eq!(logins(), 0);
}

#[tokio::test]
async fn a_refusal_by_starrocks_names_the_roles_that_a_right_password_may_lack() {
    let server = serve(|_| challenge());
    let round = ask_with("starrocks", &server.url(), &access(PASSWORD)).await;
    assert!(round.failures[0].message().contains("db_admin and user_admin"), "{round:?}");
}
