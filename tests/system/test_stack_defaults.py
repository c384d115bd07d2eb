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
