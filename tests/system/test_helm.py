"""The Helm chart: installed into a real API server, and its command lines run against the stand-ins."""

import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml

from support.impala import Cluster
from support.kubernetes import Kubernetes, kubernetes
from support.process import REPO, program, run, safe_env, started, wait_for
from support.recipes import FENCED
from support.stack import infra_policy
from test_fleet import keys, put

CHART = REPO / "infra/helm/scratch-reaper"
VERSION = tomllib.loads((REPO / "Cargo.toml").read_text())["package"]["version"]
LOGIN = {"user": "reaper", "password": "hunter2", "hosts": "127.0.0.1"}


def helm(*words: object, env: dict[str, str], values: dict | None = None, status: int = 0):
    more = ["--values", "-"] if values else []
    return run([program("helm"), *words, *more], env, status, typed=json.dumps(values))


def render(folder: Path, mode: str, **values: object) -> dict:
    """The objects, by kind."""
    words = ["template", "reaper", CHART, "--values", CHART / f"ci/{mode}-values.yaml"]
    text = helm(*words, env=safe_env(HOME=str(folder)), values=values).stdout
    return {each["kind"]: each for each in yaml.safe_load_all(text) if each}


def command_of(objects: dict, reaper: Path, folder: Path) -> tuple[list, dict[str, str]]:
    """What the pod would run, with its volumes written below `folder`, and its variables."""
    owner = objects["CronJob"]["spec"]["jobTemplate"] if "CronJob" in objects else objects["Deployment"]
    pod = owner["spec"]["template"]["spec"]
    [container] = pod["containers"]
    ca = folder / "ca.crt"
    make_ca = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=ca", "-keyout", folder / "key", "-out", ca]
    run([program("openssl"), *make_ca], safe_env())
    secrets = {"scratch-reaper-logins": {"logins.json": json.dumps(LOGIN)}, "corp-ca": {"ca.crt": ca.read_text()}}
    for volume in pod["volumes"]:
        [mount] = (each for each in container["volumeMounts"] if each["name"] == volume["name"])
        files = objects["ConfigMap"]["data"] if "configMap" in volume else {}
        if secret := volume.get("secret"):
            files = {item["path"]: secrets[secret["secretName"]][item["key"]] for item in secret["items"]}
        for name, text in files.items():
            file = Path(f"{folder}{mount['mountPath']}/{name}")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
    words = [f"{folder}{word}" if word.startswith("/") else word for word in container["args"]]
    return [reaper, *words], {each["name"]: each["value"] for each in container["env"]}


def test_the_cronjob_deletes_only_when_told_and_fails_when_it_is_of_no_use(aws, reaper, cluster, tmp_path):
    bucket, asleep = aws.bucket(), Cluster()
    cluster.scratch_dirs, cluster.login = f"s3a://{bucket}/dw/etl", "reaper:hunter2"
    coordinator, executor = cluster.add("coordinator", coordinator=True), cluster.add("executor")
    running, ended = coordinator.begin_query(), coordinator.begin_query()
    needed, leaked = (put(aws, bucket, f"dw/etl/impala-scratch/{executor.spill_key(q)}") for q in (running, ended))
    coordinator.end_query(ended)
    suspended = asleep.add("coordinator", coordinator=True)
    suspended.status = 503
    sites = {
        "etl": {"roots": [cluster.scratch_dirs], "coordinators": [coordinator.url]},
        "adhoc": {"roots": [f"s3a://{bucket}/dw/adhoc"], "coordinators": [suspended.url]},
    }
    role = aws.user(infra_policy("one-shot", BUCKET=bucket, ROOT="dw")).env

    def job(status: int = 0, **values: object) -> str:
        objects = render(tmp_path, "sweep", sites=sites, defaults={"query_grace": "1s"}, **values)
        command, env = command_of(objects, reaper, tmp_path)
        return run(command, role | env, status).stdout

    wait_for("a plan", lambda: "2 sites: would free 5 B" in job())
    assert keys(aws, bucket) == {needed, leaked}
    job(delete=True, maxDeleteBytes="1GiB")
    assert keys(aws, bucket) == {needed}
    cluster.login = "reaper:rotated"
    assert re.search("etl +INCOMPLETE", job(3, delete=True))
    asleep.stop()


def test_the_agent_pushes_with_the_heartbeat_policy_alone(aws, deploy, reaper, cluster, tmp_path):
    stack, coordinator = deploy(), cluster.add("coordinator", coordinator=True)
    cluster.login = "reaper:hunter2"
    values = {"table": stack.table, "engine": "impala", "coordinators": [coordinator.url], "hostTimeout": "20m"}
    command, env = command_of(render(tmp_path, "agent", **values), reaper, tmp_path)
    with started(command, tmp_path / "agent.log", aws.user(stack.outputs["HeartbeatPolicyArn"]).env | env) as agent:
        [item] = wait_for("a heartbeat", lambda: stack.items("heartbeats"))
    assert (item["host"]["S"], agent.returncode) == ("coordinator", 0)


@pytest.mark.parametrize(
    ("mode", "values", "words"),
    [
        ("sweep", {"mode": "both"}, "mode"),
        ("sweep", {"delete": "false"}, "delete"),
        ("sweep", {"extraArgs": ["--delete"]}, "extraArgs"),
        ("sweep", {"delete": True, "sites": {"etl": {"mode": "dry-run"}}}, "no site would delete"),
        ("sweep", {"sites": {"etl": {"orphan-age": "2d"}}}, "orphan-age"),
        ("sweep", {"sites": {"etl": {"coordinators": []}}}, "sites.etl.coordinators"),
        ("sweep", {"sites": {"dw.prod": {"roots": ["s3a://b/p"]}}}, "dw.prod"),
        ("sweep", {"image": {"repository": ""}}, "image.repository"),
        ("agent", {"table": ""}, "TableName"),
        ("agent", {"coordinators": []}, "set coordinators"),
        ("agent", {"mode": "sweep"}, "set sites"),
    ],
)
def test_values_that_would_be_of_no_use_or_unsafe_install_nothing(tmp_path, mode, values, words):
    words_of_helm = ["template", CHART, "--values", CHART / f"ci/{mode}-values.yaml"]
    assert words in helm(*words_of_helm, env=safe_env(HOME=str(tmp_path)), values=values, status=1).stderr


def test_the_manuals_values_install_this_releases_image(tmp_path):
    page = (REPO / "docs/kubernetes.md").read_text()
    [image] = re.findall("docker push (.*)", page)
    examples = [yaml.safe_load(block) for language, block in FENCED.findall(page) if language == "yaml"]
    assert [values["mode"] for values in examples] == ["sweep", "agent"]
    for values in examples:
        assert f'image: "{image}"' in helm("template", CHART, env=safe_env(HOME=str(tmp_path)), values=values).stdout


CRONJOB = '{namespace="default", cronjob="reaper-scratch-reaper"}'
MADE, SUCCEEDED = f"kube_cronjob_created{CRONJOB}", f"kube_cronjob_status_last_successful_time{CRONJOB}"
AGENTS = 'kube_deployment_status_replicas_available{namespace="default", deployment="reaper-scratch-reaper"}'


@pytest.mark.parametrize(
    ("mode", "series", "fires"),
    [
        ("sweep", {MADE: "0+0x420"}, True),
        ("sweep", {MADE: "0+0x420", SUCCEEDED: "1800+0x420"}, True),
        ("sweep", {MADE: "0+0x420", SUCCEEDED: "18000+0x420"}, False),
        ("agent", {AGENTS: "1+0x400 0+0x20"}, True),
        ("agent", {AGENTS: "1+0x415 0+0x5"}, False),
    ],
)
def test_the_prometheus_rule_fires_for_a_lasting_failure_and_not_for_a_short_one(tmp_path, mode, series, fires):
    rules = render(tmp_path, mode, prometheusRule={"enabled": True})["PrometheusRule"]["spec"]
    (tmp_path / "rules.yaml").write_text(json.dumps(rules))
    check = {"expr": 'count(ALERTS{alertstate="firing"}) or vector(0)', "eval_time": "7h"}
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [check | {"exp_samples": [{"labels": "{}", "value": int(fires)}]}],
    }
    (tmp_path / "test.yaml").write_text(json.dumps({"rule_files": ["rules.yaml"], "tests": [case]}))
    assert "SUCCESS" in run([program("promtool"), "test", "rules", "test.yaml"], safe_env(), cwd=tmp_path).stdout


@pytest.fixture(scope="module")
def api(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Kubernetes]:
    with kubernetes(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster


def install(api: Kubernetes, dist: Path, mode: str) -> str:
    """From the release's package, into a namespace of the mode's name that admits only restricted pods."""
    api.kubectl("create", "namespace", mode)
    api.kubectl("label", "namespace", mode, "pod-security.kubernetes.io/enforce=restricted")
    words = ["install", "reaper", dist / f"scratch-reaper-{VERSION}.tgz", "--namespace", mode]
    return helm(*words, "--values", CHART / f"ci/{mode}-values.yaml", env=api.env).stdout


def test_the_agents_pod_is_admitted_as_restricted_and_has_no_right_on_the_api(api, dist):
    install(api, dist, "agent")
    [pod] = wait_for("the agent's pod", lambda: api.items("pods", "agent"))
    assert pod["spec"]["containers"][0]["image"].endswith(f":{VERSION}")
    assert not any("projected" in volume for volume in pod["spec"]["volumes"])
    account = f"system:serviceaccount:agent:{pod['spec']['serviceAccountName']}"
    assert api.kubectl("auth", "can-i", "list", "pods", "--as", account, "--namespace", "agent", status=1) == "no\n"


def test_a_job_outlasts_an_incomplete_run_and_fails_at_once_for_wrong_settings(api, dist):
    [create] = re.findall("kubectl (create job .*)", install(api, dist, "sweep"))
    assert api.items("cronjobs", "sweep")[0]["spec"]["concurrencyPolicy"] == "Forbid"
    api.kubectl(*create.split())
    job = create.split()[2]

    def end_pod(code: int) -> None:
        """As the node would report it."""

        def waiting() -> list[str]:
            pods = (pod for pod in api.items("pods", "sweep") if pod["status"]["phase"] == "Pending")
            return [pod["metadata"]["name"] for pod in pods if pod["metadata"]["labels"]["job-name"] == job]

        [name] = wait_for("the job's pod", waiting)
        container = {"name": "scratch-reaper", "state": {"terminated": {"exitCode": code}}}
        patch = json.dumps({"status": {"phase": "Failed", "containerStatuses": [container]}})
        api.kubectl("patch", "pod", name, "--namespace", "sweep", "--subresource", "status", "--patch", patch)

    def failures() -> list[str]:
        [status] = (each["status"] for each in api.items("jobs", "sweep") if each["metadata"]["name"] == job)
        return [each["reason"] for each in status.get("conditions", []) if each["type"] == "Failed"]

    end_pod(3)
    end_pod(2)
    assert wait_for("the job to fail", failures) == ["PodFailurePolicy"]
