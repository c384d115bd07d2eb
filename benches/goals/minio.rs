//! A real MinIO server, filled anew for each tool. The time there is mostly the server's own, so it is not compared.

use std::net::TcpListener;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use aws_sdk_s3::Client;
use aws_sdk_s3::config::Credentials;
use futures::{StreamExt, TryStreamExt, stream};
use scratch_reaper::aws::s3_client;

use crate::child::{Running, measure, words};
use crate::clear::{Leftovers, Shape, proxy};
use crate::support::{BUCKET, ROOT};
use crate::{REAPER, Result, Scores, tool};

const USER: &str = "test";
const PASSWORD: &str = "test-password";

async fn keys(client: &Client) -> Result<Vec<String>> {
    let pages: Vec<_> = client.list_objects_v2().bucket(BUCKET).into_paginator().send().try_collect().await?;
    Ok(pages.iter().flat_map(|page| page.contents()).filter_map(|object| object.key.clone()).collect())
}

pub async fn compare(scores: &mut Scores) -> Result<()> {
    let leftovers = Leftovers::of(Shape { hosts: 20, queries: 20, live: 1, files: 50 }).await?;
    let home = tempfile::tempdir()?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let (direct, requests) = (format!("http://{address}"), Arc::new(AtomicUsize::new(0)));
    let counted = requests.clone();
    let count = move |_| {
        counted.fetch_add(1, Relaxed);
        Duration::ZERO
    };
    let counter = proxy(direct.clone(), count)?;
    let endpoint = counter.url();
    let own = [
        ("HOME", home.path().to_string_lossy().as_ref()),
        ("AWS_ENDPOINT_URL", &endpoint),
        ("AWS_SECRET_ACCESS_KEY", PASSWORD),
        ("AWS_DEFAULT_REGION", "us-east-1"),
        ("MINIO_ROOT_USER", USER),
        ("MINIO_ROOT_PASSWORD", PASSWORD),
        ("MINIO_BROWSER", "off"),
        ("MINIO_UPDATE", "off"),
    ]
    .map(|(name, value)| (name, value.to_owned()));
    let env = [leftovers.world.env(), own.into()].concat();
    let data = home.path().join("data").to_string_lossy().into_owned();
    let _server = Running::start(
        tool("MINIO")?,
        &[words(&format!("server --quiet --address {address}")), vec![data]].concat(),
        &env,
        Stdio::null(),
    )?;

    let config =
        s3_client(&leftovers.world.sdk_config().into_builder().endpoint_url(&direct).build()).config().to_builder();
    let client =
        Client::from_conf(config.credentials_provider(Credentials::new(USER, PASSWORD, None, None, "bench")).build());
    for tries_left in (0..100).rev() {
        match client.create_bucket().bucket(BUCKET).send().await {
            Ok(_) => break,
            Err(error) if tries_left == 0 => return Err(error.into()),
            Err(_) => tokio::time::sleep(Duration::from_millis(300)).await,
        }
    }

    let tools = [
        ("scratch-reaper", REAPER.into(), [leftovers.sweep(), words("--query-grace 1s")].concat()),
        ("s3rm", tool("S3RM")?, leftovers.s3rm(&endpoint)),
        ("s5cmd", tool("S5CMD")?, leftovers.s5cmd(&endpoint)),
    ];
    let (mut costs, mut shown) = (Vec::new(), Vec::new());
    for (name, program, args) in tools {
        let put = |key| client.put_object().bucket(BUCKET).key(key).body(b"spill".to_vec().into()).send();
        stream::iter(leftovers.world.s3.keys(ROOT))
            .map(put)
            .buffer_unordered(16)
            .try_for_each(async |_| Ok(()))
            .await?;
        // Nothing can be backdated here, so the sweep's grace has to pass.
        tokio::time::sleep(Duration::from_secs(3)).await;
        let cost = measure(program, &args, &env).await?;
        leftovers.check(&keys(&client).await?)?;
        let requests = requests.swap(0, Relaxed);
        shown.push(format!("{name} {:.1} s of CPU and {requests} requests", cost.cpu_seconds));
        costs.push((cost.cpu_seconds, requests));
    }
    // Each host's 1,000 keys are a page to scan, a page to list again and a batch, and a few more go to the root.
    let is_met = costs[1..].iter().all(|(cpu, _)| costs[0].0 < *cpu) && costs[0].1 <= 100;
    scores.row(
        "Clearing 20,000 objects on MinIO",
        "less CPU than each peer, and at most 100 requests",
        &shown.join("; "),
        is_met,
    );
    Ok(())
}
