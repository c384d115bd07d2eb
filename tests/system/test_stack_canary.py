"""`doctor --canary` on a deployed stack, with the operator's policy and the roles' own rights."""

import json

import pytest

from support.process import run

ALL_WELL = dict.fromkeys(["write", "event", "list", "delete", "cleanup"], "ok")


def canary(reaper, stack, *more, env=None):
    checks = json.loads(run([reaper, "doctor", "--canary", "--json", *more], env or stack.env, None).stdout)["checks"]
    assert not stack.aws.client("s3").list_object_versions(Bucket=stack.bucket).get("Versions")
    assert not stack.items("prefixes") and not stack.items("audit")
    return {check["name"].removeprefix("canary-"): check for check in checks if check["name"].startswith("canary-")}


def outcomes(checks):
    return {name: check["outcome"] for name, check in checks.items()}


@pytest.mark.parametrize("engine", ["trino", "starrocks"])
def test_at_the_top_of_a_bucket_the_canary_proves_the_right_that_scratch_needs(reaper, deploy, engine):
    stack = deploy(Engine=engine, Mode="delete")
    stack.stop_schedules()
    stack.invoke("sweep")
    assert outcomes(canary(reaper, stack)) == ALL_WELL


def test_the_operators_policy_is_enough_and_each_broken_link_is_named(aws, reaper, deploy):
    stack = deploy(ScratchPath="scratch", Mode="delete")
    aws.client("s3").put_bucket_versioning(Bucket=stack.bucket, VersioningConfiguration={"Status": "Enabled"})
    stack.stop_schedules()
    stack.invoke("sweep")
    env = aws.user(stack.operator_policy()).env | {"SCRATCH_REAPER_TABLE": stack.table}
    assert outcomes(canary(reaper, stack, env=env)) == ALL_WELL

    deny = {"Statement": [{"Effect": "Deny", "Action": "s3:Delete*", "Resource": "*"}]}
    role = {"RoleName": stack.resources["SweepRole"], "PolicyName": "deny"}
    aws.client("iam").put_role_policy(**role, PolicyDocument=json.dumps(deny))
    aws.client("lambda").update_event_source_mapping(UUID=stack.resources["IngestFromQueue"], Enabled=False)
    checks = canary(reaper, stack, "--canary-wait", "5s", env=env)
    assert outcomes(checks) == ALL_WELL | {"event": "fail", "delete": "fail"}
    assert "the queue holds" in checks["event"]["found"] and "SweepRole" in checks["delete"]["fix"]
    aws.client("iam").delete_role_policy(**role)


def test_each_site_of_a_fleet_has_its_own_canary_and_a_dry_run_site_deletes_none(aws, reaper, deploy, tmp_path):
    bucket = aws.bucket()
    stack = deploy(ScratchBucket="", ScratchRoots=f"{bucket}/*/impala-scratch/", Mode="delete")
    stack.stop_schedules()
    stack.bucket, sites = bucket, tmp_path / "sites.toml"
    sites.write_text(
        f'[site.a]\nroots = ["s3a://{bucket}/a"]\nmode = "delete"\n[site.b]\nroots = ["s3a://{bucket}/b"]\n'
    )
    run([reaper, "sites", "apply", sites, "--yes"], stack.env)
    stack.invoke("sweep")
    assert outcomes(canary(reaper, stack, "--site", "a")) == ALL_WELL
    assert outcomes(canary(reaper, stack, "--site", "b")) == ALL_WELL | {"delete": "unknown"}
