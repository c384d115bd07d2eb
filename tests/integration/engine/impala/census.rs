//! Who is asked, and what counts as an answer.

use scratch_reaper::web::MAX_PAGE_BYTES;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::*;
use crate::engine::beside_a_daemon;

#[tokio::test]
async fn one_address_finds_every_coordinator_and_asks_no_executor() {
    let net = Net::default();
    let (first, second) = (net.coordinator(), net.coordinator());
    net.executor();
    let round = ask(&format!("{first}/query_plan?query_id=1:2")).await;
    assert_complete(&round, 2);
    assert_eq!(round.heartbeats.len(), 2);
    let view = round.heartbeats[0].view.as_ref().unwrap();
    let members: Vec<_> =
        view.iter().map(|member| (member.address(), member.coordinator, member.url.clone())).collect();
    let expected = [("d0:27000", true, Some(first)), ("d1:27000", true, Some(second)), ("d2:27000", false, None)];
    assert_eq!(members, expected.map(|(address, coordinator, url)| (address.to_owned(), coordinator, url)));
}

#[tokio::test]
async fn a_given_executor_leads_to_the_coordinators_and_gives_no_list() {
    let net = Net::default();
    net.coordinator();
    let round = ask(&net.executor()).await;
    assert_complete(&round, 1);
    assert!(round.heartbeats.iter().any(|beat| beat.daemon.host == "d1" && beat.view.is_some()));
}

#[tokio::test]
async fn partial_views_are_followed_until_nobody_new_is_listed() {
    let net = Net::default();
    let urls = [2, 3, 4, 4].map(|sees| {
        net.odd(move |mut page, _| {
            if let Some(Value::Array(backends)) = page.get_mut("backends") {
                backends.truncate(sees);
            }
            send(&page)
        })
    });
    assert_complete(&ask(&urls[0]).await, 4);
}

#[tokio::test]
async fn more_coordinators_than_are_asked_at_once_all_answer() {
    let net = Net::default();
    let urls: Vec<_> = (0..80).map(|_| net.coordinator()).collect();
    assert_complete(&ask(&urls[0]).await, 80);
}

#[tokio::test]
async fn an_agent_asks_only_its_own_daemon() {
    let net = Net::hidden(1).await;
    for (url, lists) in [(net.coordinator(), vec![1]), (net.executor(), vec![])] {
        let round = impala::connect(&[url], &Access::default()).unwrap().ask(&beside_a_daemon()).await;
        assert_eq!((round.heartbeats.len(), answered(&round), round.failures), (1, lists, vec![]));
    }
}

#[tokio::test]
async fn remembered_coordinators_are_asked_when_no_given_one_answers() {
    let (net, other) = (Net::default(), Net::default());
    let (alive, gone) = (net.coordinator(), net.closed().await.url());
    let cluster = |url: &String| impala::connect(std::slice::from_ref(url), &Access::default()).unwrap();

    let round = cluster(&gone).ask(&Question { remembered: vec![alive], ..Question::default() }).await;
    assert_eq!((answered(&round), round.failures.len()), (vec![0], 1));
    assert!(failure(&round, &gone, "refused the connection").given);

    let locked = other.odd(|_, _| status(401, &[]));
    let question = Question { remembered: vec![locked.clone()], ..Question::default() };
    let round = cluster(&gone).ask(&question).await;
    let refusal = failure(&round, &locked, "401");
    assert!(!refusal.given && !refusal.silent);
}

#[tokio::test]
async fn a_remembered_coordinator_that_no_view_lists_is_still_heard_unless_it_has_left() {
    let net = Net::default();
    let [given, left_out] = [0, 1].map(|n| {
        net.odd(move |mut page, request| {
            if !is_queries(request) {
                page["backends"] = json!([page["backends"][n]]);
            }
            send(&page)
        })
    });
    let question =
        Question { remembered: vec![given.clone(), left_out, net.closed().await.url()], ..Question::default() };
    assert_complete(&impala::connect(&[given], &Access::default()).unwrap().ask(&question).await, 2);
}

#[tokio::test]
async fn an_unreachable_coordinator_is_named() {
    let net = Net::hidden(1).await;
    let round = ask(&net.coordinator()).await;
    assert_eq!((answered(&round), round.failures.len()), (vec![1], 1));
    let missing = failure(&round, "d0:27000", "refused the connection");
    assert!(missing.silent && !missing.given);
}

#[tokio::test]
async fn only_a_gateways_errors_are_silence() {
    for code in [204, 206, 302, 400, 401, 403, 404, 429, 500, 502, 503, 504] {
        let net = Net::default();
        let url = net.odd(move |_, _| status(code, &[]));
        assert_eq!(failure(&ask(&url).await, &url, &code.to_string()).silent, code >= 502, "{code}");
    }
}

#[tokio::test]
async fn a_bad_page_of_queries_leaves_a_heartbeat_without_a_list() {
    type Spoil = fn(Value) -> String;
    let cases: [(Spoil, &str); 7] = [
        (|_| "<html><form>salary".into(), "login page"),
        (|_| String::new(), "empty"),
        (|page| page.to_string()[..90].into(), "cut off"),
        (|page| page.to_string().replace("in_flight", "other"), "lacks `in_flight_queries`"),
        (|page| page.to_string().replace(r#"_queries":1"#, r#"_queries":2"#), "counts 2"),
        (|page| page.to_string().replace("hostname", "other"), "which daemon"),
        (|_| "[".repeat(1_000_000), "nested"),
    ];
    for (spoil, cause) in cases {
        let net = Net::default();
        let url = net.odd(move |page, request| match is_queries(request) {
            true => respond(200, "application/json", spoil(page)),
            false => send(&page),
        });
        let round = ask(&url).await;
        assert_eq!((round.heartbeats.len(), answered(&round)), (1, vec![]), "{cause}");
        assert!(!failure(&round, "d0:27000", cause).silent);
    }
}

#[tokio::test]
async fn a_list_does_not_count_without_the_same_daemons_view() {
    let net = Net::default();
    let url = net.coordinator();
    net.odd(|mut page, _| {
        page["backends"] = json!([{}]);
        send(&page)
    });
    let round = ask(&url).await;
    assert_eq!((round.heartbeats.len(), answered(&round)), (2, vec![0]));
    failure(&round, "d1:27000", "unusable /backends");
}

#[tokio::test]
async fn one_coordinator_cannot_answer_for_another() {
    let net = Net::default();
    let url = net.coordinator();
    net.join(&net.serve(|net, request| send(&net.page(0, request))));
    let round = ask(&url).await;
    assert_eq!(answered(&round), [0]);
    failure(&round, "d1:27000", "answered in its place");
}

#[tokio::test]
async fn two_daemons_with_one_web_address_give_no_answer() {
    let net = Net::default();
    let url = net.coordinator();
    let twin = net.daemons.lock().unwrap()[0].clone();
    net.daemons.lock().unwrap().push(twin);
    let round = ask(&url).await;
    assert_eq!(round.heartbeats, []);
    assert!(failure(&round, &url, "several daemons").given);
    failure(&round, "d1:27000", "cannot be told apart");
}

#[tokio::test]
async fn a_list_does_not_count_for_an_id_that_two_daemons_have() {
    let net = Net::hidden(1).await;
    let url = net.odd(|page, _| respond(200, "application/json", page.to_string().replace(&id(0), &id(1))));
    let round = ask(&url).await;
    assert!(answered(&round).is_empty());
    failure(&round, "d1:27000", "cannot be told apart");
}

#[tokio::test]
async fn a_daemon_that_no_view_lists_is_not_an_empty_cluster() {
    let net = Net::default();
    let url = net.odd(|mut page, _| {
        page["backends"] = json!([]);
        send(&page)
    });
    let round = ask(&url).await;
    assert_eq!(round.heartbeats, []);
    assert!(failure(&round, &url, "no /backends page lists").given);
}

#[tokio::test]
async fn a_coordinator_without_a_web_ui_is_missing_and_not_forgotten() {
    let net = Net::hidden(1).await;
    let url = net.odd(|mut page, request| {
        if !is_queries(request) {
            page["backends"][0]["webserver_url"] = json!("");
        }
        send(&page)
    });
    failure(&ask(&url).await, "d0:27000", "web UI is off");
}

#[tokio::test]
async fn a_slow_coordinator_holds_up_no_other() {
    let net = Net::default();
    let (done, wait) = watch::channel(false);
    let url = net.coordinator();
    net.join(&net.serve_later(move |net, request| {
        let mut wait = wait.clone();
        async move {
            wait.wait_for(|done| *done).await.unwrap();
            send(&net.page(1, &request))
        }
    }));
    net.odd(move |page, request| {
        done.send_modify(|done| *done |= is_queries(request));
        send(&page)
    });
    assert_complete(&ask(&url).await, 3);
}

#[tokio::test]
async fn an_address_that_hangs_is_waited_for_and_then_given_up() {
    let net = Net::default();
    let hanging = net.serve_later(|_, _| std::future::pending()).url();
    let round = ask_with(&[&net.coordinator(), &hanging], &Access::default()).await;
    assert_eq!(answered(&round), [0]);
    let timeout = failure(&round, &hanging, "in time");
    assert!(timeout.given && timeout.silent);
}

#[tokio::test]
async fn a_body_that_is_cut_off_or_endless_is_no_answer() {
    let too_long = format!("Content-Length: {}\r\n\r\n", MAX_PAGE_BYTES + 1);
    for (rest, endless, cause) in [
        ("Content-Length: 99\r\n\r\n{\"backends\": []}".to_owned(), false, "cut off"),
        (too_long, false, "larger than"),
        ("\r\n".to_owned(), true, "larger than"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let mut request = Vec::new();
                while !request.ends_with(b"\r\n\r\n") && stream.read_buf(&mut request).await.unwrap() > 0 {}
                stream.write_all(format!("HTTP/1.1 200 OK\r\n{rest}").as_bytes()).await.unwrap();
                while endless && stream.write_all(&[b' '; 1 << 16]).await.is_ok() {}
            }
        });
        assert!(!failure(&ask(&url).await, &url, cause).silent);
        server.abort();
    }
}

#[tokio::test]
async fn scratch_dirs_comes_from_whichever_given_daemon_answers() {
    let net = Net::default();
    let (closed, open) = (net.closed().await.url(), net.coordinator());
    let both = impala::connect(&[format!("{closed}, {open}")], &Access::default()).unwrap();
    assert_eq!(both.scratch_dirs().await, Ok(Some("s3a://b/p,/buffer".into())));
    assert!(impala::connect(&[closed], &Access::default()).unwrap().scratch_dirs().await.unwrap_err().silent);
}

#[tokio::test]
async fn a_web_ui_that_is_off_holds_up_the_census_only_if_it_is_a_coordinators() {
    let net = Net::default();
    let url = net.coordinator();
    net.daemons.lock().unwrap().push(Daemon { coordinator: false, web: ("127.0.0.1", 0) });
    assert_complete(&ask(&url).await, 1);

    net.daemons.lock().unwrap().push(Daemon { coordinator: true, web: ("127.0.0.1", 0) });
    let round = ask(&url).await;
    assert_eq!((answered(&round), round.heartbeats[0].view.as_ref().unwrap().len()), (vec![0], 3));
    // Nothing answered, so it is no nameless answer: the view names the coordinator that a roll call waits for.
    assert!(failure(&round, "d2:27000", "web UI is off").silent);
    assert!(round.heartbeats[0].view.as_ref().unwrap().iter().any(|member| member.host == "d2" && member.coordinator));
}

#[tokio::test]
async fn many_coordinators_all_answer_and_share_one_view_polled_or_pushed() {
    use scratch_reaper::domain::heartbeat::{Content, Heartbeat, Pushed};
    use scratch_reaper::engine::impala::ImpalaLayout;
    use scratch_reaper::ledger::Ledger;

    let world =
        crate::support::World::start(std::sync::Arc::new(scratch_reaper::job::clock::SystemClock)).await.unwrap();
    let daemons = Vec::from_iter((0..150).map(|n| world.impala.coordinator(&format!("d{n}")).unwrap()));
    let cluster = scratch_reaper::engine::impala::connect(&[daemons[0].url()], &Default::default()).unwrap();
    let round = cluster.ask(&Default::default()).await;
    let check = |heartbeats: &[Heartbeat]| {
        let first = heartbeats[0].view.as_deref().unwrap();
        assert_eq!((heartbeats.len(), first.len()), (150, 150));
        assert!(
            heartbeats.iter().all(|one| one.queries.is_some() && std::ptr::eq(one.view.as_deref().unwrap(), first))
        );
    };
    check(&round.heartbeats);
    for heartbeat in round.heartbeats {
        let pushed =
            Pushed { name: heartbeat.daemon.address(), beat: "1".into(), content: Content::Heartbeat(heartbeat) };
        world.ledger().push(&pushed, jiff::Timestamp::now()).await.unwrap();
    }
    let read = world.ledger().heartbeats(&ImpalaLayout).await.unwrap().into_iter().map(|pushed| match pushed.content {
        Content::Heartbeat(heartbeat) => heartbeat,
        other => panic!("{other:?}"),
    });
    check(&Vec::from_iter(read));
}
