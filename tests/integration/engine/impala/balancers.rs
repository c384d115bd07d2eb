//! Coordinators that can be reached only through an ingress or a gateway.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;

/// An ingress that gives its nth request to coordinator `pick(n)`, and a count of its requests.
fn ingress(net: &Net, pick: impl Fn(usize) -> usize + Send + Sync + 'static) -> (String, Arc<AtomicUsize>) {
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    (net.serve(move |net, request| send(&net.page(pick(counted.fetch_add(1, SeqCst)), request))).url(), requests)
}

#[tokio::test]
async fn no_rotation_hides_a_coordinator() {
    let rotations: [&[usize]; 6] =
        [&[0, 1], &[0, 0, 1], &[0, 0, 1, 1], &[0, 1, 2, 3], &[0, 1, 2, 3, 4], &[0, 0, 0, 0, 0, 0, 0, 1]];
    for rotation in rotations {
        let count = rotation.iter().max().unwrap() + 1;
        let net = Net::hidden(count).await;
        assert_complete(&ask(&ingress(&net, |n| rotation[n % rotation.len()]).0).await, count);
    }
}

#[tokio::test]
async fn a_random_balancer_over_five_coordinators_is_heard_out() {
    let net = Net::hidden(5).await;
    let (url, _) = ingress(&net, |_| fastrand::usize(..5));
    for _ in 0..20 {
        assert_complete(&ask(&url).await, 5);
    }
}

#[tokio::test]
async fn each_request_has_a_connection_of_its_own() {
    let net = Net::hidden(2).await;
    let ports = [0, 1].map(|n| net.serve(move |net, request| send(&net.page(n, request))).port());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let balancer = tokio::spawn(async move {
        for port in ports.into_iter().cycle() {
            let (mut client, _) = listener.accept().await.unwrap();
            let mut daemon = tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut daemon).await });
        }
    });
    assert_complete(&ask(&address).await, 2);
    balancer.abort();
}

#[tokio::test]
async fn one_that_the_ingress_never_picks_is_named_after_a_bounded_number_of_requests() {
    for (picked, bound) in [(1, 40), (2, 240)] {
        let net = Net::hidden(picked + 1).await;
        let (url, requests) = ingress(&net, move |n| n % picked);
        let round = ask(&url).await;
        assert_eq!((answered(&round), round.failures.len()), (Vec::from_iter(0..picked), 1));
        failure(&round, &format!("d{picked}:27000"), "refused the connection");
        // And one for the settings of whoever answers there.
        assert!(requests.load(SeqCst) <= bound + 1);
    }
}

#[tokio::test]
async fn a_coordinators_own_address_is_not_taken_for_a_balancer() {
    let (net, requests) = (Net::hidden(1).await, Arc::new(AtomicUsize::new(0)));
    let counted = requests.clone();
    let url = net.odd(move |page, _| {
        counted.fetch_add(1, SeqCst);
        send(&page)
    });
    assert_eq!(answered(&ask(&url).await), [1]);
    assert!(requests.load(SeqCst) <= 4, "{requests:?}");
}

#[tokio::test]
async fn an_ingress_that_first_picks_a_dead_or_hanging_pod_is_asked_again() {
    for hangs in [false, true] {
        let (net, requests) = (Net::hidden(2).await, AtomicUsize::new(0));
        let server = net.serve_later(move |net, request| {
            let turn = requests.fetch_add(1, SeqCst) % 3;
            async move {
                match turn {
                    0 if hangs => std::future::pending().await,
                    0 => status(503, &[]),
                    n => send(&net.page(n - 1, &request)),
                }
            }
        });
        assert_complete(&ask(&server.url()).await, 2);
    }
}

#[tokio::test]
async fn coordinators_that_list_only_themselves_are_met_behind_the_ingress() {
    let (net, requests) = (Net::hidden(2).await, AtomicUsize::new(0));
    let server = net.serve(move |net, request| {
        let n = usize::from(requests.fetch_add(1, SeqCst) % 4 == 3);
        let mut page = net.page(n, request);
        if !is_queries(request) {
            page["backends"] = json!([page["backends"][n]]);
        }
        send(&page)
    });
    assert_complete(&ask(&server.url()).await, 2);
}

#[tokio::test]
async fn an_outsider_behind_the_ingress_may_be_a_hidden_coordinator() {
    let net = Net::hidden(1).await;
    let server = net.serve(|net, request| {
        let mut page = net.page(0, request);
        if is_queries(request) {
            page["__common__"]["hostname"] = json!("outsider");
        }
        send(&page)
    });
    let round = ask(&server.url()).await;
    assert!(answered(&round).is_empty());
    assert!(failure(&round, &server.url(), "answered as outsider").given);
}

#[tokio::test]
async fn every_coordinator_is_reached_and_remembered_through_knox() {
    let net = Net::hidden(3).await;
    let knox = net.serve(|net, request| {
        let wanted = |daemon: &Daemon| {
            request.uri().query() == Some(&format!("scheme=http&host=127.0.0.1&port={}&json", daemon.web.1))
        };
        let n = net.daemons.lock().unwrap().iter().position(wanted);
        let n = n.filter(|_| request.uri().path().starts_with("/gateway/cdp/impalaui/"));
        let rewritten = |n| {
            let page = net.page(n, request).to_string();
            let page = page.replace("http://127.0.0.1:", "/gateway/cdp/impalaui/?scheme=http&host=127.0.0.1&port=");
            page.replace("s3a://b/p,/buffer", "/gateway/cdp/impalaui/p,/buffer?scheme=s3a&host=b&port")
        };
        n.map_or(status(404, &[]), |n| respond(200, "application/json", rewritten(n)))
    });
    let port = net.daemons.lock().unwrap()[1].web.1;
    let round = ask(&format!("{}/gateway/cdp/impalaui/memz?scheme=http&host=127.0.0.1&port={port}", knox.url())).await;
    assert_complete(&round, 3);
    assert_eq!(round.heartbeats[0].daemon.spills_to.as_ref().unwrap().url(), "s3://b/p/impala-scratch/");

    let question =
        Question { remembered: vec![round.heartbeats[0].daemon.url.clone().unwrap()], ..Question::default() };
    let cluster = impala::connect(&[net.closed().await.url()], &Access::default()).unwrap();
    assert_eq!(answered(&cluster.ask(&question).await), [0, 1, 2]);
}
