"""The files in infra/ but for the chart, as far as they can be tried without systemd or a container engine."""

import json
import re
import shlex

import pytest

from support.process import REPO, run, wait_for
from support.stack import Stack, infra_policy, unique
from test_template_rights import QUERY, UUID, allowed


def test_the_units_command_pushes_a_heartbeat(aws, deploy, reaper, cluster):
    unit = (REPO / "infra/scratch-reaper-heartbeat.service").read_text()
    arguments = shlex.split(re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1])[1:]
    stack, daemon = deploy(), cluster.add("coordinator", coordinator=True)
    env = aws.user(stack.outputs["HeartbeatPolicyArn"]).env | {"SCRATCH_REAPER_TABLE": stack.table}
    run([reaper, *(word.replace("http://localhost:25000", daemon.url) for word in arguments), "--once"], env)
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


IMPALA = "_".join(["a" * 16] * 4)
SCRATCH = [
    f"{IMPALA}/impala-scratch-{UUID}",
    f"host1/{IMPALA}/impala-scratch-{UUID}",
    "host1/",
    f"0a1b2c.{QUERY}.external-exchange-1.0/0/committed",
    f"{UUID}/",
    f"{UUID}/{UUID}-hash-1-0",
]
TABLES = [
    "warehouse/t/0.parq",
    "orders.csv",
    f"t/_impala_insert_staging/{IMPALA[:33]}/{IMPALA[:16]}-{IMPALA[:16]}_1_data.0.parq",
    f"tables/0a1b2c.{QUERY}.external-exchange-1.0/0",
    f"{UUID}/db1/2/3/data/{UUID}.dat",
]


@pytest.mark.parametrize("root", ["", "volume/"])
def test_under_any_root_the_one_shot_policy_deletes_scratch_and_no_table(aws, root):
    s3, bucket = aws.client("s3"), aws.bucket()
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    user = aws.user(infra_policy("one-shot", BUCKET=bucket, ROOT=root.rstrip("/"))).client("s3")

    def rights(key: str) -> set[bool]:
        where = {"Bucket": bucket, "Key": key}
        version, upload = s3.put_object(**where)["VersionId"], s3.create_multipart_upload(**where)["UploadId"]
        tried = {
            allowed(user.delete_objects, Bucket=bucket, Delete={"Objects": [entry]})
            for entry in ({"Key": key}, {"Key": key, "VersionId": version})
        }
        # Outside a batch, ministack's IAM drops a key's last slash.
        return tried if key.endswith("/") else tried | {allowed(user.abort_multipart_upload, **where, UploadId=upload)}

    assert [key for key in SCRATCH if rights(root + key) != {True}] == []
    assert [key for key in TABLES if rights(root + key) != {False}] == []
    if root:
        assert [key for key in SCRATCH if rights(key) | rights(f"volume-old/{key}") != {False}] == []


def test_the_one_shot_policy_is_enough_for_a_sweep_at_the_top_of_a_bucket(aws, reaper):
    s3, bucket = aws.client("s3"), aws.bucket()
    for key in (SCRATCH[3], TABLES[0]):
        s3.put_object(Bucket=bucket, Key=key, Body=b"data")
    user = aws.user(infra_policy("one-shot", BUCKET=bucket, ROOT=""))
    sweep = [reaper, "sweep", f"s3://{bucket}", "--engine", "trino", "--cluster-stopped", "--query-grace", "1s"]
    wait_for("a sweep", lambda: run([*sweep, "--delete"], user.env, None).returncode == 0, limit=30)
    assert [entry["Key"] for entry in s3.list_objects_v2(Bucket=bucket)["Contents"]] == [TABLES[0]]


def rights_on(who, stack: Stack) -> set[bool]:
    """Whether each of the stack's resources may be used as the commands use it."""
    sqs, check = who.client("sqs"), json.dumps({"check": True})
    key = {"pk": {"S": "default#controls"}, "sk": {"S": "probe"}}
    return {
        *(
            allowed(who.client("lambda").invoke, FunctionName=stack.function(name), Payload=check)
            for name in ("ingest", "poll", "sweep")
        ),
        *(allowed(sqs.get_queue_attributes, QueueUrl=stack.resources[name]) for name in ("Queue", "DeadLetterQueue")),
        allowed(who.client("cloudformation").describe_stacks, StackName=stack.name),
        allowed(who.client("dynamodb").get_item, TableName=stack.table, Key=key),
        allowed(who.client("dynamodb").delete_item, TableName=stack.table, Key=key),
    }


def test_the_operators_policy_reaches_its_own_stack_and_none_whose_name_begins_like_it(aws, bootstrap):
    aws.upload(bootstrap)
    name, parameters = unique("reaper"), {"ScratchBucket": aws.bucket()}
    # The last has the longest name that a stack can have.
    names = [name, f"{name}-prod", f"{name}-Queue", f"{name}-sweep".ljust(57, "x")]
    stacks = [Stack.create(aws, parameters, each) for each in names]
    for own in stacks:
        own.stop_schedules()
    for own in (stacks[0], stacks[-1]):
        operator = aws.user(own.operator_policy())
        assert [rights_on(operator, stack) for stack in stacks] == [{stack is own} for stack in stacks]
    for stack in stacks:
        stack.delete()


@pytest.mark.parametrize("policy", sorted((REPO / "infra").glob("*-policy.json")), ids=lambda path: path.name)
def test_a_policy_fits_any_partition_unless_minio_must_take_it(policy):
    is_for_any_store = policy.name in ("one-shot-policy.json", "survey-policy.json")
    assert set(re.findall('"arn:([^:]*):', policy.read_text())) == {"aws" if is_for_any_store else "*"}
