//! `init` for several clusters.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::fixture::{Fleet, Warehouse};
use crate::stack::fixture::finish;

fn init_of(warehouses: &[&Warehouse]) -> String {
    warehouses.iter().fold("init".into(), |words, one| format!("{words} --coordinator {}", one.coordinator.url()))
}

fn files(fleet: &Fleet) -> usize {
    std::fs::read_dir(&fleet.directory).unwrap().count()
}

#[tokio::test]
async fn each_cluster_becomes_a_site_of_a_file_that_the_stack_and_a_sweep_take() {
    let mut fleet = Fleet::start().await;
    let [etl, bi] = ["etl", "bi"].map(|name| fleet.warehouse(name));
    let second = etl.impala.coordinator("c2").unwrap();
    second.set_scratch_dirs("/buffer,s3a://lake/dw/etl/:1TB");
    let leaks = [fleet.leak(&etl), fleet.leak(&bi)];
    let written = fleet.json(&format!("{},{}", init_of(&[&etl, &bi]), second.url())).await;
    let bound = "lake/dw/bi/impala-scratch/,lake/dw/etl/impala-scratch/";
    assert_eq!((&written["scratch_roots"], &written["root"]), (&json!(bound), &Value::Null));
    assert_eq!(written["sites"][1]["coordinators"], json!([etl.coordinator.url(), second.url()]));
    assert!(fleet.read("samconfig.toml").contains(&format!("\"ScratchRoots={bound}\",\n    \"Mode=dry-run\",")));

    fleet.run("sweep --sites sites.toml --delete --no-stack").await.says(0, &["2 sites: freed 0 B"]);
    assert_eq!(fleet.has(leaks.each_ref()), [true, true]);
    fleet.set("SCRATCH_ROOTS", bound).await;
    fleet.run("sites apply sites.toml --yes").await.says(0, &["ADD bi, a dry run", "ADD etl, a dry run"]);
}

#[tokio::test]
async fn a_coordinator_that_does_not_name_its_root_is_never_taken_for_anothers() {
    let fleet = Fleet::start().await;
    let [etl, bi] = ["etl", "bi"].map(|name| fleet.warehouse(name));
    fleet.run(&format!("{} s3a://lake/dw/etl", init_of(&[&etl, &bi]))).await.says(1, &["leave the directory out"]);
    bi.coordinator.stop_answering().await;
    fleet.run(&init_of(&[&etl, &bi])).await.says(1, &[&bi.coordinator.url(), "leave this address out"]);
    assert_eq!(files(&fleet), 0);
}

#[tokio::test]
async fn a_sites_file_is_kept_as_it_is_and_replaces_another_only_by_force() {
    let fleet = Fleet::start().await;
    let text =
        "# ours\n[site.deep]\nroots = 's3a://lake/a/b/c/d/e'\n[site.t]\nengine = 'trino'\nroots = 's3://lake/t'\n";
    fleet.write(text);
    let words = ["Wrote samconfig.toml.", "lake/a/b/c*d*e/impala-scratch/,lake/t/", "stay dry runs", "--site deep"];
    fleet.run("init --sites ./sites.toml").await.says(0, &words);
    std::fs::remove_file(fleet.directory.path().join("samconfig.toml")).unwrap();

    fleet.save("other.toml", "[site.local]\nengine = 'doris'\nroots = 'file:///spill'");
    fleet.run("init --sites other.toml").await.says(2, &["line 3", "not on S3"]);
    fleet.save("other.toml", "[site.o]\nroots = 's3a://lake/o'");
    fleet.run("init --sites other.toml").await.says(1, &["sites.toml exists"]);
    assert_eq!((fleet.read("sites.toml").as_str(), files(&fleet)), (text, 2));
    fleet.run("init --sites other.toml --force").await.says(0, &["sites apply sites.toml"]);
    assert_eq!(fleet.read("sites.toml"), fleet.read("other.toml"));
}

#[tokio::test]
async fn the_draft_of_the_secret_has_each_sites_hosts_and_no_password_and_is_never_replaced() {
    let fleet = Fleet::start().await;
    let [etl, bi] = ["etl", "bi"].map(|name| fleet.warehouse(name));
    [&etl, &bi].iter().for_each(|one| one.impala.require_login("me", "hunter2"));
    let init = async || {
        let mut command = fleet.command(&format!("{} --force --header X-Api-Key:hunter2", init_of(&[&etl, &bi])));
        command.env("SCRATCH_REAPER_USER", "me").env("SCRATCH_REAPER_PASSWORD", "hunter2");
        finish(command).await.says(0, &["fill in the empty values", "create-secret", "CoordinatorSecret=$secret"]);
    };
    init().await;
    let draft = fleet.read("logins.json");
    let entry = json!({"user": "me", "password": "", "headers": {"X-Api-Key": ""}, "hosts": ["127.0.0.1"]});
    assert_eq!(serde_json::from_str::<Value>(&draft).unwrap(), json!({"sites": {"bi": entry, "etl": entry}}));
    assert_eq!(std::fs::metadata(fleet.directory.path().join("logins.json")).unwrap().permissions().mode() & 0o077, 0);

    fleet.save("logins.json", &draft.replace("\"\"", "\"hunter2\""));
    init().await;
    fleet.run("sweep --sites sites.toml --logins logins.json").await.says(0, &[]);

    let site = |name: &str, engine: &str| {
        format!(
            "[site.{name}]\nengine = '{engine}'\nroots = 's3://lake/{name}'\ncoordinators = 'https://c.{name}.corp.example'\n"
        )
    };
    fleet.write(&(site("i", "impala") + &site("t", "trino")));
    std::fs::remove_file(fleet.directory.path().join("logins.json")).unwrap();
    fleet.run("init --sites sites.toml --force").await.says(0, &["If the coordinators want a login"]);
    let sites = serde_json::from_str::<Value>(&fleet.read("logins.json")).unwrap()["sites"].take();
    assert_eq!(
        [&sites["i"]["hosts"], &sites["t"]["hosts"]],
        [&json!(["*.i.corp.example", "c.i.corp.example"]), &json!(["c.t.corp.example"])]
    );
}
