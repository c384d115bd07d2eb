"""One deployed stack with many sites."""

import base64
import json
from contextlib import ExitStack
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from support.impala import Cluster, unique_id
from support.process import REGION, REPO, run, wait_for
from support.stack import Aws, Stack, infra_policy, unique
from support.trino import Query, Trino
from test_template_rights import allowed
from test_trino import SQL, check_result


def apply(reaper: Path, stack: Stack, text: str, who: Aws | None = None, status: int = 0) -> str:
    done = run(
        [reaper, "sites", "apply", "-", "--yes", "--stack", stack.name], (who or stack.aws).env, status, typed=text
    )
    return done.stdout + done.stderr


def status_of(reaper: Path, stack: Stack, *flags: str) -> dict:
    return json.loads(run([reaper, "status", "--json", *flags], stack.env).stdout)


def keys(aws: Aws, *buckets: str) -> set[tuple[str, str]]:
    pages = aws.client("s3").get_paginator("list_objects_v2")
    return {(b, key) for b in buckets for key in pages.paginate(Bucket=b).search("Contents[].Key") if key}


def put(aws: Aws, bucket: str, key: str) -> tuple[str, str]:
    aws.client("s3").put_object(Bucket=bucket, Key=key, Body=b"spill")
    return bucket, key


def work_off(stack: Stack) -> None:
    """Starts a minute's work, and waits until both queues are empty."""
    stack.invoke("sweep")

    def is_empty(queue: str) -> bool:
        counts = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        found = stack.aws.client("sqs").get_queue_attributes(QueueUrl=stack.resources[queue], AttributeNames=counts)
        return all(found["Attributes"][count] == "0" for count in counts)

    wait_for("the sites' rounds", lambda: is_empty("PollQueue") and is_empty("SweepQueue"))


def test_twelve_look_alike_warehouses_and_a_trino_share_one_stack(reaper, aws, deploy, tmp_path):
    buckets = [aws.bucket(eventbridge=False) for _ in range(3)]
    *warehouses, spool = buckets
    bound = ",".join([*(f"{bucket}/*/impala-scratch/" for bucket in warehouses), f"{spool}/"])
    stack = deploy(ScratchBucket="", ScratchRoots=bound, Mode="delete", QueryGrace="1s")
    stack.stop_schedules()
    directories = [f"s3://{spool}/one", f"s3://{spool}/two"]
    trino = Trino(tmp_path, aws.url, ",".join(directories))
    with ExitStack() as running:
        running.callback(trino.kill)
        trino.start()
        ended, query = trino.ended_query(), Query(trino, "seen", SQL)
        text = '[defaults]\nmode = "delete"\n'
        text += f'[site.trino]\nengine = "trino"\nroots = {json.dumps(directories)}\ncoordinators = ["{trino.url}"]\n'
        needed, leaked = [(warehouses[0], "dw0/sales/0.parquet")], []
        for number in range(12):
            bucket, path = warehouses[number % 2], f"dw{number // 2}"
            cluster = Cluster(f"s3a://{bucket}/{path}")
            running.callback(cluster.stop)
            coordinator, executor = cluster.add("coordinator-0", coordinator=True), cluster.add("executor-0")
            text += f'[site.w{number}]\nroots = ["{cluster.scratch_dirs}"]\ncoordinators = ["{coordinator.url}"]\n'
            needed.append((bucket, f"{path}/impala-scratch/{executor.spill_key(coordinator.begin_query())}"))
            leaked.append((bucket, f"{path}/impala-scratch/{executor.spill_key(unique_id())}"))
        leaked += [(spool, f"{path}/0a1b2c.{ended}.external-exchange-1.0/0/0_0.data") for path in ("one", "two")]

        assert "Applied 13 sites" in apply(reaper, stack, text)
        run([reaper, "events", "enable", "--yes"], stack.env)
        # The first scans come before the writes, so only events can tell of those.
        work_off(stack)
        for place in needed + leaked:
            put(aws, *place)
        wait_for("the query to spool its result", query.waits_for_its_client, 600)
        wait_for("every leak to go", lambda: work_off(stack) or keys(aws, *buckets).isdisjoint(leaked))

        assert keys(aws, *warehouses) == set(needed)
        assert [site["state"] for site in status_of(reaper, stack)["sites"]] == ["ok"] * 13
        check_result(query)


@pytest.mark.parametrize("mode", ["delete", "dry-run"])
def test_the_sweeper_lists_and_deletes_only_inside_scratch_roots(aws, deploy, mode):
    # An ordinary name may end in -s3.
    a, b, whole, outside = aws.bucket(), unique("data") + "-s3", aws.bucket(), aws.bucket()
    aws.client("s3").create_bucket(Bucket=b)
    bound = f"{a}/*/impala-scratch/,{whole}/,{b}/1/2/3/4/,{b}/trino-*/,{a}/fifth/,{b}/sixth/x/"
    stack = deploy(ScratchBucket="", ScratchRoots=bound, Mode=mode)
    stack.stop_schedules()
    s3 = stack.role("sweep").client("s3")
    inside = [(a, "e/impala-scratch/"), (whole, ""), (b, "1/2/3/4/"), (b, "trino-1/"), (a, "fifth/"), (b, "sixth/x/")]
    beyond = [(a, ""), (a, "e/"), (a, "e/impala-scratch-old/"), (b, "1/2/3/"), (b, "sixth/"), (outside, "")]
    for bucket, path in [*inside, *beyond, (b, "e/impala-scratch/"), (a, "trino-1/")]:
        is_inside = (bucket, path) in inside
        assert allowed(s3.list_objects_v2, Bucket=bucket, Prefix=path) == is_inside, (bucket, path)
        assert allowed(s3.delete_object, Bucket=bucket, Key=f"{path}f") == (is_inside and mode == "delete"), path


@pytest.mark.parametrize(
    "bound",
    [
        "dw-a",
        "*/",
        "s3://dw-a/",
        "dw-a/,",
        "dw-a/e?l/",
        "dw-a/1/2/3/4/5/",
        "dw-a/," * 6 + "dw-b/",
        "a--az4--x-s3/",
        "ab.mrap/",
    ],
)
def test_scratch_roots_that_iam_would_misread_are_refused(aws, bound):
    with pytest.raises(ClientError, match="ScratchRoots"):
        Stack.create(aws, {"ScratchRoots": bound})


def test_changing_sites_and_each_sites_heartbeats_are_rights_of_their_own(reaper, aws, deploy):
    bucket = aws.bucket()
    stack = deploy(ScratchBucket=bucket, ScratchRoots=f"{bucket}/dw/")
    stack.stop_schedules()
    stack.invoke("sweep")

    def writes(who: Aws, partition: str) -> bool:
        db, table, key = who.client("dynamodb"), stack.table, {"pk": {"S": partition}, "sk": {"S": "probe"}}
        return (
            allowed(db.put_item, TableName=table, Item=key)
            or allowed(db.update_item, TableName=table, Key=key, UpdateExpression="REMOVE probe")
            or allowed(db.delete_item, TableName=table, Key=key)
            or allowed(db.batch_write_item, RequestItems={table: [{"PutRequest": {"Item": key}}]})
        )

    policy, text = stack.operator_policy(), f'[site.etl]\nroots = ["s3a://{bucket}/dw/etl"]\n'
    operator = aws.user(policy)
    assert not any(writes(who, "default#sites") for who in [operator, *map(stack.role, ("ingest", "poll", "sweep"))])
    assert "dynamodb:PutItem" in apply(reaper, stack, text, operator, 1)
    account = stack.outputs["QueueArn"].split(":")[4]
    policy["Statement"] += infra_policy("sites", REGION=REGION, ACCOUNT=account, TABLE=stack.table)["Statement"]
    assert "Applied 1 site" in apply(reaper, stack, text, aws.user(policy))
    run([reaper, "pause", "--site", "etl", "--stack", stack.name], operator.env)

    partitions = ["etl#heartbeats", "bi#heartbeats", "default#heartbeats", "#heartbeats", "etl#controls"]
    for tags, own in [({"scratch-reaper-site": "etl"}, ["etl#heartbeats"]), ({}, [])]:
        pusher = aws.user(stack.outputs["SiteHeartbeatPolicyArn"], tags)
        assert [partition for partition in partitions if writes(pusher, partition)] == own


def test_the_first_releases_table_goes_on_as_default_and_commands_find_the_stack(reaper, aws, deploy, tmp_path):
    aws.client("s3").create_bucket(Bucket="lake")
    stack = deploy(ScratchBucket="lake", ScratchPath="scratch", Mode="delete")
    stack.stop_schedules()
    for line in (REPO / "tests/fixtures/table-0.1.0.jsonl").read_text().splitlines():
        item = {name: binary(value) for name, value in json.loads(line).items() if name != "expires"}
        aws.client("dynamodb").put_item(TableName=stack.table, Item=item)
    stack.update(ScratchRoots="lake/dw/")
    stack.stop_schedules()
    apply(reaper, stack, '[site.etl]\nroots = ["s3a://lake/dw/etl"]\n')
    work_off(stack)

    (tmp_path / "samconfig.toml").write_text(
        f'version = 0.1\n[default.deploy.parameters]\nstack_name = "{stack.name}"\n'
    )
    sites = json.loads(run([reaper, "status", "--json"], aws.env, cwd=tmp_path).stdout)["sites"]
    assert [(site["name"], site["paused"]) for site in sites] == [("default", True), ("etl", False)]
    assert all(site["last_sweep"] > "2026-01-06" for site in sites)
    assert "executor-9" in run([reaper, "status", "--site", "default", "--stack", stack.name], aws.env).stdout
    assert "query-ended" in run([reaper, "history", "--since", "2026-01-05", "--site", "default"], stack.env).stdout
    assert "no-such" in run([reaper, "status", "--stack", "no-such"], aws.env, 1, cwd=tmp_path).stderr


def binary(value: dict) -> dict:
    """boto3 takes bytes where DynamoDB's JSON has Base64."""
    return {"B": base64.b64decode(value["B"])} if "B" in value else value


def test_the_functions_roles_let_them_find_scratch_that_belongs_to_no_site(reaper, aws, deploy, cluster):
    bucket, key = aws.bucket(), cluster.add("executor-0").spill_key(unique_id())
    put(aws, bucket, f"plain/old/impala-scratch/{key}")
    stack = deploy(ScratchBucket="", ScratchRoots=f"{bucket}/dw/*/impala-scratch/,{bucket}/plain/")
    stack.stop_schedules()
    stack.invoke("sweep")
    put(aws, bucket, f"dw/ninth/impala-scratch/{key}")

    def unclaimed() -> list[str]:
        return [finding["cause"].split()[0] for finding in status_of(reaper, stack)["findings"]]

    wait_for("the event", lambda: len(unclaimed()) == 2)
    assert unclaimed() == [f"s3://{bucket}/{path}/impala-scratch/" for path in ("dw/ninth", "plain/old")]
