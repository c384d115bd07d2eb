"""The files in infra/, as far as they can be tried without Kubernetes, systemd or a container engine."""

import json
import re
import shlex

import pytest
import yaml

from support.process import REPO, run, wait_for
from support.stack import infra_policy


def sidecar_arguments() -> list[str]:
    patch = yaml.safe_load((REPO / "infra/heartbeat-sidecar.yaml").read_text())
    return patch["spec"]["template"]["spec"]["initContainers"][0]["args"]


def unit_arguments() -> list[str]:
    unit = (REPO / "infra/scratch-reaper-heartbeat.service").read_text()
    return shlex.split(re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1])[1:]


@pytest.mark.parametrize("arguments", [sidecar_arguments, unit_arguments])
def test_the_sidecars_and_the_units_command_push_a_heartbeat(aws, deploy, reaper, cluster, arguments):
    stack, daemon = deploy(), cluster.add("coordinator", coordinator=True)
    env = aws.user(stack.outputs["HeartbeatPolicyArn"]).env | {"SCRATCH_REAPER_TABLE": stack.table}
    run([reaper, *(word.replace("http://localhost:25000", daemon.url) for word in arguments()), "--once"], env)
    assert [item["host"]["S"] for item in stack.items("heartbeats")] == ["coordinator"]


def test_the_one_shot_policy_is_enough_for_a_sweep(aws, reaper, cluster):
    s3, bucket, daemon = aws.client("s3"), aws.bucket(), cluster.add("coordinator", coordinator=True)
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    query = daemon.begin_query()
    key = f"scratch/impala-scratch/{daemon.spill_key(query)}"
    s3.put_object(Bucket=bucket, Key=key, Body=b"spill")
    s3.create_multipart_upload(Bucket=bucket, Key=key)
    daemon.end_query(query)

    env = aws.user(infra_policy("one-shot", BUCKET=bucket, ROOT="scratch/impala-scratch")).env
    sweep = [reaper, "sweep", f"s3a://{bucket}/scratch", "--coordinator", daemon.url, "--query-grace", "1s"]
    wait_for("a delete", lambda: json.loads(run([*sweep, "--delete", "--json"], env).stdout)["freed_bytes"])
    assert not s3.list_object_versions(Bucket=bucket).get("Versions")
    assert not s3.list_multipart_uploads(Bucket=bucket).get("Uploads")


@pytest.mark.parametrize("policy", sorted((REPO / "infra").glob("*-policy.json")), ids=lambda path: path.name)
def test_a_policy_fits_any_partition(policy):
    assert set(re.findall('"arn:([^:]*):', policy.read_text())) == {"*"}
