"""The deployed stack at work: events arrive, heartbeats are heard, and the sweep deletes what the rules allow."""

import json
import re
from collections.abc import Callable
from functools import partial

import pytest

from support.impala import Cluster
from support.process import run, wait_for
from support.recipes import run_script
from support.stack import Stack

# How a test's heartbeats reach the table: the stack's parameters, and one report from each daemon that runs.
Heartbeats = tuple[dict[str, str], Callable[[Stack], None]]

QUICK = {"ScratchPath": "scratch/impala-test", "QueryGrace": "1s", "HostTimeout": "10s"}


def sweep_until(stack: Stack, what: str, done: Callable[[], bool], report: Callable[[Stack], None]) -> None:
    def once_more() -> bool:
        report(stack)
        stack.invoke("sweep")
        return done()

    wait_for(what, once_more)


def poll(stack: Stack) -> None:
    stack.invoke("poll")


def reasons(stack: Stack) -> set[str]:
    return set(re.findall("query-ended|host-dead|orphaned|cluster-gone", str(stack.items("audit"))))


@pytest.fixture(params=["polled", "agent", "script"])
def heartbeats(request, aws, reaper, cluster: Cluster) -> Heartbeats:
    """Starts a cluster of two coordinators and two executors."""
    given = cluster.add("coordinator1", coordinator=True)
    cluster.add("coordinator2", coordinator=True)
    cluster.add("host1")
    cluster.add("host10")
    if request.param == "polled":
        return {"Coordinators": given.url}, poll

    def push(stack: Stack) -> None:
        env = aws.user(stack.outputs["HeartbeatPolicyArn"]).env
        for daemon in cluster.daemons:
            if request.param == "agent":
                command = [reaper, "heartbeat", "--table", stack.table, "--daemon", daemon.url, "--once"]
                status = run(command, env, status=None).returncode
            else:
                status = run_script("heartbeat.sh", env | {"TABLE": stack.table, "URL": daemon.url}).returncode
            assert (status == 0) == (daemon.status == 200), f"the push for {daemon.host} exited with {status}"

    return {}, push


def test_an_ended_query_goes_and_so_does_a_dead_host_while_no_census_is_complete(deploy, cluster, heartbeats):
    parameters, report = heartbeats
    coordinator, other_coordinator, host1, host10 = cluster.daemons
    stack = deploy(Mode="delete", **QUICK, **parameters)
    stack.stop_schedules()
    running, ending = coordinator.begin_query(), other_coordinator.begin_query()
    report(stack)
    # The first sweep's scan finds nothing, so the rows below come from events.
    stack.invoke("sweep")

    ended = {stack.put(host1.spill_key(ending)), stack.put(host10.spill_key(ending, with_host=False))}
    needed = {stack.put(host1.spill_key(running)), stack.put(host10.spill_key(running, with_host=False))}
    foreign = {stack.put("README.txt"), stack.put("host1/notes.txt")}
    wait_for("a row for each prefix", lambda: all(map(stack.tracks, ended | needed)))
    assert len(stack.items("prefixes")) == 4

    report(stack)
    stack.invoke("sweep")
    other_coordinator.end_query(ending)
    sweep_until(stack, "the ended query to go", lambda: not ended & stack.keys(), report)
    assert stack.keys() == needed | foreign
    assert reasons(stack) == {"query-ended"}

    # Nobody hears of this query, and nothing can show that it has ended.
    other_coordinator.status = 503
    unseen = other_coordinator.begin_query()
    on_host1, on_host10 = stack.put(host1.spill_key(unseen)), stack.put(host10.spill_key(unseen))
    wait_for("two more rows", lambda: stack.tracks(on_host1) and stack.tracks(on_host10))
    host1.crash()
    sweep_until(stack, "the dead host's scratch to go", lambda: on_host1 not in stack.keys(), report)
    assert stack.keys() == needed | foreign | {on_host10}
    assert reasons(stack) == {"query-ended", "host-dead"}
    assert sum(stack.metric("sweep", "FreedBytes")) == 3 * 1024
    assert not [line for name in ("ingest", "poll", "sweep") for line in stack.log(name) if "AccessDenied" in line]


def test_suspending_and_scaling_in_feed_no_alert_but_writing_unheard_does(deploy, cluster):
    coordinator, executors = cluster.add("coordinator", coordinator=True), [cluster.add(f"host{n}") for n in range(4)]
    stack = deploy(Mode="delete", Coordinators=coordinator.url, **QUICK)
    stack.stop_schedules()
    stack.round()

    coordinator.status = 503
    sweep_until(stack, "an incomplete census", lambda: stack.metric("sweep", "CensusComplete")[-1] == 0, poll)
    coordinator.status = 200
    stack.round()

    query = coordinator.begin_query()
    for key in [stack.put(executor.spill_key(query)) for executor in executors]:
        wait_for("a row", partial(stack.tracks, key))
    coordinator.end_query(query)
    for executor in executors:
        executor.crash()
    sweep_until(stack, "the scratch to go", lambda: not stack.keys(), poll)
    alarming = (
        "BlindWhileWriting",
        "UnknownActiveWriters",
        "PausedByContradiction",
        "FailedDeletes",
        "UnreadableItems",
    )
    assert {name: set(stack.metric("sweep", name)) for name in alarming} == dict.fromkeys(alarming, {0})

    coordinator.status = 401
    stack.put(coordinator.spill_key(coordinator.begin_query()))
    sweep_until(stack, "the alarm's metric", lambda: stack.metric("sweep", "BlindWhileWriting")[-1] == 1, poll)


def test_the_schedules_fire_by_themselves(deploy, cluster):
    coordinator = cluster.add("coordinator", coordinator=True)
    stack = deploy(Coordinators=coordinator.url)
    wait_for("a poll and a sweep", lambda: stack.metric("poll", "Polls") and stack.metric("sweep", "Sweeps"), limit=300)
    assert coordinator.requests


def test_a_dry_run_records_each_prefix_once_and_deletes_nothing(deploy, cluster):
    coordinator = cluster.add("coordinator", coordinator=True)
    stack = deploy(Coordinators=coordinator.url, **QUICK)
    query = coordinator.begin_query()
    key = stack.put(coordinator.spill_key(query))
    coordinator.end_query(query)
    sweep_until(stack, "a verdict", lambda: bool(stack.items("audit")), poll)
    stack.round()
    stack.round()
    assert (stack.keys(), len(stack.items("audit"))) == ({key}, 1)
    assert (sum(stack.metric("sweep", "WouldFreeBytes")), sum(stack.metric("sweep", "FreedBytes"))) == (1024, 0)


def test_scanning_alone_frees_versions_and_unfinished_uploads(aws, deploy, cluster):
    s3, coordinator = aws.client("s3"), cluster.add("coordinator", coordinator=True)
    stack = deploy(Mode="delete", Events="none", ScanInterval="1s", Coordinators=coordinator.url, **QUICK)
    s3.put_bucket_versioning(Bucket=stack.bucket, VersioningConfiguration={"Status": "Enabled"})
    query = coordinator.begin_query()
    stack.round()
    key = stack.put(stack.put(coordinator.spill_key(query)))
    s3.delete_object(Bucket=stack.bucket, Key=stack.root + key)
    s3.create_multipart_upload(Bucket=stack.bucket, Key=stack.root + coordinator.spill_key(query))

    def left() -> set[str]:
        listed = s3.list_object_versions(Bucket=stack.bucket) | s3.list_multipart_uploads(Bucket=stack.bucket)
        return {kind for kind in ("Versions", "DeleteMarkers", "Uploads") if listed.get(kind)}

    assert left() == {"Versions", "DeleteMarkers", "Uploads"}
    coordinator.end_query(query)
    sweep_until(stack, "the bucket to be empty", lambda: not left(), poll)
    assert not aws.client("lambda").list_event_source_mappings(FunctionName=stack.function("ingest"))[
        "EventSourceMappings"
    ]


@pytest.mark.parametrize("route", ["straight", "through SNS"])
def test_a_bucket_notification_fills_the_table(aws, deploy, cluster, route):
    bucket = aws.bucket(eventbridge=False)
    stack = deploy(ScratchBucket=bucket, ScratchPath="my scratch+1", Events="notification")
    stack.stop_schedules()
    created = {"Events": ["s3:ObjectCreated:*"]}
    settings = {"QueueConfigurations": [created | {"QueueArn": stack.outputs["QueueArn"]}]}
    if route == "through SNS":
        publish = {"Effect": "Allow", "Principal": {"Service": "s3.amazonaws.com"}, "Action": "sns:Publish"}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [publish | {"Resource": "*"}]})
        topic = aws.client("sns").create_topic(Name=bucket, Attributes={"Policy": policy})["TopicArn"]
        aws.client("sns").subscribe(TopicArn=topic, Protocol="sqs", Endpoint=stack.outputs["QueueArn"])
        settings = {"TopicConfigurations": [created | {"TopicArn": topic}]}
    aws.client("s3").put_bucket_notification_configuration(Bucket=bucket, NotificationConfiguration=settings)

    daemon = cluster.add("host1")
    aws.client("s3").put_object(Bucket=bucket, Key=f"elsewhere/{daemon.spill_key(daemon.begin_query())}", Body=b"")
    key = stack.put(daemon.spill_key(daemon.begin_query()))
    wait_for("both events", lambda: stack.tracks(key) and sum(stack.metric("ingest", "EventsIgnored")))
    assert len(stack.items("prefixes")) == 1
    assert sum(stack.metric("ingest", "UnreadableMessages")) == 0


def test_an_unreadable_message_alone_ends_in_the_dead_letter_queue(aws, deploy, cluster):
    sqs, daemon = aws.client("sqs"), cluster.add("host1")
    stack = deploy()
    stack.stop_schedules()
    sqs.set_queue_attributes(QueueUrl=stack.resources["Queue"], Attributes={"VisibilityTimeout": "1"})
    sqs.send_message(QueueUrl=stack.resources["Queue"], MessageBody="not an event")
    key = stack.put(daemon.spill_key(daemon.begin_query()))

    def dead_letters() -> list[dict]:
        return sqs.receive_message(QueueUrl=stack.outputs["DeadLetterQueueUrl"], MaxNumberOfMessages=10).get("Messages")

    assert [letter["Body"] for letter in wait_for("a dead letter", dead_letters)] == ["not an event"]
    assert stack.tracks(key)


@pytest.mark.parametrize(
    ("function", "parameter", "value"),
    [
        ("sweep", "QueryGrace", "99999999999999999999d"),
        ("ingest", "Layout", "(?<host>[^/]+)/"),
        ("poll", "Coordinators", "ftp://127.0.0.1"),
    ],
)
def test_a_bad_setting_stops_a_function_at_start_and_is_named(aws, deploy, function, parameter, value):
    stack = deploy(ScratchPath="scratch", **{parameter: value})
    reply = aws.client("lambda").invoke(FunctionName=stack.function(function), Payload="{}")
    assert "FunctionError" in reply
    assert parameter in reply["Payload"].read().decode() + "\n".join(stack.log(function))


def test_the_poller_logs_in_with_the_secret_and_never_logs_it(aws, deploy, cluster):
    coordinator = cluster.add("coordinator", coordinator=True)
    secret = aws.client("secretsmanager").create_secret(Name="login", SecretString='{"token": "open-sesame"}')["ARN"]
    stack = deploy(Coordinators=coordinator.url, CoordinatorSecret=secret)
    stack.round()
    coordinator.status = 401
    stack.round()
    assert "Bearer open-sesame" in {headers.get("authorization") for _, headers in coordinator.requests}
    assert "open-sesame" not in str(
        [stack.log("poll"), stack.log("sweep"), stack.items("watch"), stack.items("journal")]
    )
