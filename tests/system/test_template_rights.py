"""What each role and policy of the stack may do, tried against ministack's IAM."""

from collections.abc import Callable

import pytest
from botocore.exceptions import ClientError

from support.process import run, wait_for
from support.stack import Aws, Stack, infra_policy

PARTITIONS = {"prefixes#3", "heartbeats", "watch", "journal", "condemned", "controls", "lease", "audit"}
# Only earlier releases wrote `writers`.
PARTITIONS |= {"earlier#condemned", "changes", "alerts", "writers"}


def allowed(call: Callable, **request: object) -> bool:
    try:
        call(**request)
    except ClientError as error:
        if error.response["Error"]["Code"] not in ("AccessDenied", "AccessDeniedException", "AuthorizationError"):
            raise
        return False
    return True


def table_rights(who: Aws, stack: Stack) -> tuple[set[str], set[str]]:
    """The partitions that can be read, and those that can be written, in any way."""
    db, table = who.client("dynamodb"), stack.table
    assert not allowed(db.scan, TableName=table)
    read, written = set(), set()
    for partition in PARTITIONS:
        key = {"pk": {"S": f"default#{partition}"}, "sk": {"S": "probe"}}
        query = {"KeyConditionExpression": "pk = :pk", "ExpressionAttributeValues": {":pk": key["pk"]}}
        if (
            allowed(db.get_item, TableName=table, Key=key)
            or allowed(db.query, TableName=table, **query)
            or allowed(db.batch_get_item, RequestItems={table: {"Keys": [key]}})
        ):
            read.add(partition)
        if (
            allowed(db.put_item, TableName=table, Item=key)
            or allowed(db.update_item, TableName=table, Key=key, UpdateExpression="REMOVE probe")
            or allowed(db.delete_item, TableName=table, Key=key)
            or allowed(db.batch_write_item, RequestItems={table: [{"PutRequest": {"Item": key}}]})
        ):
            written.add(partition)
    return read, written


def bucket_rights(who: Aws, stack: Stack, key: str) -> set[str]:
    s3, where = who.client("s3"), {"Bucket": stack.bucket, "Key": key}
    version = stack.aws.client("s3").put_object(**where, Body=b"spill")["VersionId"]
    upload = stack.aws.client("s3").create_multipart_upload(**where)["UploadId"]
    tried = {
        "list": allowed(s3.list_objects_v2, Bucket=stack.bucket, Prefix=key),
        "read": allowed(s3.get_object, **where),
        "write": allowed(s3.put_object, **where, Body=b""),
        "abort": allowed(s3.abort_multipart_upload, **where, UploadId=upload),
        "delete": allowed(s3.delete_object, **where)
        or allowed(s3.delete_objects, Bucket=stack.bucket, Delete={"Objects": [{"Key": key}]}),
        "delete version": allowed(s3.delete_object, **where, VersionId=version),
    }
    return {right for right, granted in tried.items() if granted}


@pytest.fixture
def versioned(aws, deploy) -> Callable[..., Stack]:
    def create(**parameters: str) -> Stack:
        bucket = aws.bucket(eventbridge=False)
        aws.client("s3").put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
        stack = deploy(**{"ScratchBucket": bucket, "ScratchPath": "scratch"} | parameters)
        stack.stop_schedules()
        return stack

    return create


@pytest.mark.parametrize(
    ("parameters", "rights"),
    [
        ({}, {"list"}),
        ({"Mode": "delete"}, {"list", "abort", "delete", "delete version"}),
        ({"Mode": "delete", "KeepVersions": "true"}, {"list", "abort", "delete"}),
    ],
)
def test_the_sweeper_can_delete_only_in_delete_mode_and_only_under_the_root(versioned, parameters, rights):
    stack = versioned(**parameters)
    sweeper = stack.role("sweep")
    assert bucket_rights(sweeper, stack, "scratch/impala-scratch/host/file") == rights
    for outside in ("warehouse/table", "scratch/file", "scratch/impala-scratch-old/file", "impala-scratch/file"):
        assert bucket_rights(sweeper, stack, outside) == set()


QUERY, UUID = "20260105_090000_00001_8q6c4", "0a1b2c3d-0000-4000-8000-000000000001"


@pytest.mark.parametrize(
    ("engine", "scratch", "others"),
    [
        (
            "trino",
            [f"0a1b2c.{QUERY}.{kind}/0/0_0.data" for kind in ("external-exchange-1.0", f"direct-exchange-{QUERY}-1.0")],
            [f"tables/0a1b2c.{QUERY}.external-exchange-1.0/0", f"0a1b2c.{QUERY}.csv"],
        ),
        ("starrocks", [f"{UUID}/{UUID}-hash-1-0"], [f"{UUID}/db1/2/data/{UUID}.dat", f"{UUID}.csv"]),
    ],
)
def test_at_the_top_of_a_bucket_only_keys_of_the_engines_shape_can_be_deleted(versioned, engine, scratch, others):
    stack = versioned(Mode="delete", Engine=engine, ScratchPath="")
    sweeper = stack.role("sweep")
    for key in scratch:
        assert bucket_rights(sweeper, stack, key) == {"list", "abort", "delete", "delete version"}
    for key in ["warehouse/t/0.parq", *others]:
        assert bucket_rights(sweeper, stack, key) == {"list"}


def test_each_role_reaches_only_its_own_partitions_and_only_the_sweeper_the_bucket(aws, versioned):
    stack = versioned(Mode="delete")
    assert table_rights(stack.role("sweep"), stack) == (PARTITIONS, PARTITIONS - {"heartbeats", "writers"})
    for who, rights in [
        (stack.role("ingest"), (set(), {"prefixes#3", "changes"})),
        (stack.role("poll"), ({"watch", "controls", "prefixes#3", "changes"}, {"watch"})),
        (aws.user(stack.outputs["HeartbeatPolicyArn"]), (set(), {"heartbeats"})),
    ]:
        assert table_rights(who, stack) == rights
        assert bucket_rights(who, stack, stack.root + "host/file") == set()


def test_the_sweeper_can_ask_an_agent_and_cannot_change_what_it_has_said(versioned):
    stack = versioned()
    item = {"TableName": stack.table, "Key": {"pk": {"S": "default#heartbeats"}, "sk": {"S": "c1"}}}
    update, value = stack.role("sweep").client("dynamodb").update_item, {":v": {"S": "probe"}}
    changed = {
        name
        for name in ("tracked_queries", "beat", "queries", "confirmed_ended", "packed")
        if allowed(update, **item, UpdateExpression=f"SET {name} = :v", ExpressionAttributeValues=value)
    }
    assert changed == {"tracked_queries"}


def test_only_the_poller_reads_the_login_and_no_other_secret(aws, deploy):
    ours, other = (aws.client("secretsmanager").create_secret(Name=name, SecretString="{}")["ARN"] for name in "ab")
    stack = deploy(CoordinatorSecret=ours)
    readable = {
        (function, secret)
        for function in ("ingest", "poll", "sweep")
        for secret in (ours, other)
        if allowed(stack.role(function).client("secretsmanager").get_secret_value, SecretId=secret)
    }
    assert readable == {("poll", ours)}


def test_only_the_sweeper_publishes_and_only_to_the_stacks_topics(aws, deploy):
    ours, other = (aws.client("sns").create_topic(Name=name)["TopicArn"] for name in ("ours", "other"))
    with_topics, without = deploy(AlarmTopic=ours, AlarmEmail="team@example.com"), deploy()
    email = with_topics.resources["EmailTopic"]
    # ministack opens a stack's topic to everyone, where AWS leaves its own account's callers to IAM.
    policy = aws.client("sns").get_topic_attributes(TopicArn=ours)["Attributes"]["Policy"].replace(ours, email)
    aws.client("sns").set_topic_attributes(TopicArn=email, AttributeName="Policy", AttributeValue=policy)
    for stack, expected in [(with_topics, {("sweep", ours), ("sweep", email)}), (without, set())]:
        reached = {
            (function, topic)
            for function in ("ingest", "poll", "sweep")
            for topic in (ours, email, other)
            if allowed(stack.role(function).client("sns").publish, TopicArn=topic, Message="probe")
        }
        assert reached == expected


def test_two_of_the_operators_statements_let_a_sweep_obey_a_stack_and_add_to_its_history(aws, deploy, reaper):
    stack = deploy(QueryGrace="1s")
    stack.stop_schedules()
    stack.invoke("sweep")
    policy = infra_policy("one-shot", BUCKET=stack.bucket, ROOT=stack.root.rstrip("/"))
    operators = stack.operator_policy()["Statement"]
    policy["Statement"] += [each for each in operators if each["Sid"] in ("LookAtTheTable", "RecordSweeps")]
    user = aws.user(policy)

    held, _ = (stack.put(f"{host}/{'_'.join(['a' * 16] * 4)}/spill") for host in ("held", "free"))
    run([reaper, "hold", "--host", "held", "--table", stack.table], aws.env)
    sweep = [reaper, "sweep", f"s3://{stack.bucket}", "--dead-host", "held,free", "--query-grace", "1s", "--delete"]
    sweep += ["--table", stack.table]
    # Until the sweep's query grace and the stack's have passed, the writes belie the word.
    done = wait_for("a sweep", lambda: "is not dead" not in (tried := run(sweep, user.env, None)).stderr and tried)
    assert done.returncode == 0, done.stderr
    assert stack.items("audit")
    assert stack.keys() == {held}
    assert table_rights(user, stack) == (PARTITIONS, {"audit"})
