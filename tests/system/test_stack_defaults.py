"""How long a leak lasts in a deployed stack whose timeouts are left empty, on a clock that the tests move."""

import json
from datetime import datetime, timedelta

import pytest

from support.clock import MovingClock
from support.impala import Cluster, unique_id
from support.process import run, wait_for
from support.stack import Stack, template

DEFAULTS = {"QueryGrace": "5m", "HostTimeout": "15m", "OrphanAge": "24h", "ClusterTimeout": "7d"}


@pytest.fixture(scope="module")
def clock(tmp_path_factory: pytest.TempPathFactory) -> MovingClock:
    return MovingClock(tmp_path_factory.mktemp("clock"))


@pytest.fixture
def stack(deploy, cluster: Cluster) -> Stack:
    """It polls a cluster of one coordinator and three executors. Its first scan is over, so rows come from events."""
    coordinator = cluster.add("coordinator", coordinator=True)
    for number in range(3):
        cluster.add(f"host{number}")
    stack = deploy(Mode="delete", Coordinators=coordinator.url)
    assert [stack.parameters[name] for name in DEFAULTS] == [""] * 4
    stack.stop_schedules()
    stack.round()
    return stack


def spill(stack: Stack, key: str) -> datetime:
    """Returns the time of the write."""
    stack.put(key)
    wait_for("a row", lambda: stack.tracks(key))
    return stack.aws.client("s3").head_object(Bucket=stack.bucket, Key=stack.root + key)["LastModified"]


def first_delete(reaper, stack: Stack, clock: MovingClock) -> tuple[str, datetime]:
    """Lets the minutes pass until something goes, and returns the reason and the time that the history gives."""
    before = stack.keys()
    for _ in range(30):
        stack.minutes(clock, 1)
        if stack.keys() != before:
            break
    [record] = json.loads(run([reaper, "history", "--json"], stack.env).stdout)["records"]
    return record["reason"], datetime.fromisoformat(record["at"])


def test_empty_timeouts_are_those_that_the_template_describes(reaper, stack):
    checks = json.loads(run([reaper, "doctor", "--json"], stack.env, status=None).stdout)["checks"]
    [check] = (each for each in checks if each["name"] == "timeouts")
    assert check["outcome"] == "ok"
    assert check["found"].startswith("QueryGrace 5m, HostTimeout 15m, OrphanAge 1d, ClusterTimeout 7d,")
    for name, value in DEFAULTS.items():
        assert template()["Parameters"][name]["Description"].endswith(f"Empty is {value}.")


@pytest.mark.parametrize("is_listed", [True, False], ids=["once listed", "never listed"])
def test_an_ended_query_goes_within_eight_minutes(reaper, stack, cluster, clock, is_listed):
    coordinator, executor, *_ = cluster.daemons
    needed = executor.spill_key(coordinator.begin_query())
    spill(stack, needed)
    query = coordinator.begin_query() if is_listed else unique_id()
    stack.minutes(clock, 2)

    # The slowest case: it writes as it ends.
    ended_at = spill(stack, executor.spill_key(query))
    if is_listed:
        coordinator.end_query(query)
    reason, freed_at = first_delete(reaper, stack, clock)
    print(f"freed after {freed_at - ended_at}")
    assert (reason, stack.keys()) == ("query-ended", {needed})
    assert timedelta(minutes=5) <= freed_at - ended_at <= timedelta(minutes=8)


def test_a_dead_host_goes_within_twenty_minutes(reaper, stack, cluster, clock):
    _, survivor, doomed, _ = cluster.daemons
    # Nobody hears of this query, and while its coordinator refuses us nothing can show that it has ended.
    other = cluster.add("coordinator2", coordinator=True)
    other.status = 503
    query = other.begin_query()
    needed = survivor.spill_key(query)
    spill(stack, needed)
    stack.minutes(clock, 2)

    died_at = spill(stack, doomed.spill_key(query))
    doomed.crash()
    reason, freed_at = first_delete(reaper, stack, clock)
    print(f"freed after {freed_at - died_at}")
    assert (reason, stack.keys()) == ("host-dead", {needed})
    assert timedelta(minutes=15) <= freed_at - died_at <= timedelta(minutes=20)


def test_a_finding_and_its_end_reach_the_topics_subscriber_with_the_roles_own_rights(
    reaper, aws, stack, cluster, clock
):
    sns, sqs, key = aws.client("sns"), aws.client("sqs"), aws.client("kms").create_key()["KeyMetadata"]["Arn"]
    topic = sns.create_topic(Name="on-call", Attributes={"KmsMasterKeyId": key})["TopicArn"]
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=aws.queue("pager"))
    stack.update(AlarmTopic=topic, MaxDeleteBytes="1")
    stack.stop_schedules()

    def received() -> list[dict]:
        url = sqs.get_queue_url(QueueName="pager")["QueueUrl"]
        messages = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages", [])
        sqs.purge_queue(QueueUrl=url)
        return [json.loads(message["Body"]) for message in messages]

    spill(stack, cluster.daemons[1].spill_key(unique_id()))
    stack.minutes(clock, 10)
    [opened] = received()
    assert opened["Subject"] == f"default: delete-limit ({stack.name})" and "Fix: " in opened["Message"]
    assert stack.metric("sweep", "NewFindings") == [1]
    run([reaper, *opened["Message"].rpartition("run: scratch-reaper ")[2].split()], aws.env, 3)

    run([reaper, "resume"], stack.env)
    stack.minutes(clock, 3)
    assert [message["Subject"] for message in received()] == [f"default: delete-limit has ended ({stack.name})"]
    assert not [line for name in ("ingest", "poll", "sweep") for line in stack.log(name) if "AccessDenied" in line]
