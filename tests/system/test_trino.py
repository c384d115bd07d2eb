"""The reaper beside a real Trino that spools to S3."""

import json
import random
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from support.clock import MovingClock
from support.gateway import Gateway
from support.process import run, wait_for
from support.stack import Aws, Stack
from support.trino import PASSWORD, Query, Trino

PATH = "trino-exchange"
# Two stages, and about 15 MB of result.
SQL = """
    SELECT orderkey, count(*), rpad(cast(orderkey AS varchar), 1000, '.')
    FROM tpch.tiny.lineitem GROUP BY orderkey
"""


class Spool:
    def __init__(self, aws: Aws, path: str = PATH) -> None:
        self.aws = aws
        self.bucket = aws.bucket()
        self.url = f"s3://{self.bucket}/{path}".rstrip("/")

    def keys(self, query: str) -> set[str]:
        pages = self.aws.client("s3").get_paginator("list_objects_v2").paginate(Bucket=self.bucket)
        return {entry["Key"] for page in pages for entry in page.get("Contents", []) if query in entry["Key"]}

    def leak_beside(self, query: Query) -> str:
        """Leaves a file as an earlier query of the same coordinator would have, and returns that query's id."""
        return self.leak(f"20200101_000000_{query.id.split('_', 2)[2]}")

    def leak(self, ended: str) -> str:
        key = f"{PATH}/0a1b2c.{ended}.external-exchange-1.0/0/0_0.data"
        self.aws.client("s3").put_object(Bucket=self.bucket, Key=key, Body=b"left")
        return ended

    def sweep(self, reaper: Path, *evidence: object, status: int | None = 0) -> dict[str, set[str]]:
        """Deletes with the shortest waits there are, and returns the reasons for each query."""
        waits = ["--query-grace", "1s", "--orphan-age", "1s"]
        command = [reaper, "sweep", self.url, "--engine", "trino", "--delete", "--json", *waits, *evidence]
        reasons: dict[str, set[str]] = {}
        for prefix in json.loads(run(command, self.aws.env, status).stdout)["prefixes"]:
            reasons.setdefault(prefix["query"], set()).add(prefix["reason"])
        return reasons

    def stack(self, deploy, address: str) -> Stack:
        """It deletes, at the default timeouts."""
        stack = deploy(ScratchBucket=self.bucket, ScratchPath=PATH, Engine="trino", Coordinators=address, Mode="delete")
        stack.stop_schedules()
        return stack


@pytest.fixture(scope="module")
def clock(tmp_path_factory: pytest.TempPathFactory) -> MovingClock:
    """The bucket's and the reaper's. Trino keeps the real one."""
    return MovingClock(tmp_path_factory.mktemp("clock"))


@pytest.fixture(scope="module")
def spool(aws: Aws) -> Spool:
    return Spool(aws)


@pytest.fixture(scope="module")
def trino(spool: Spool, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Trino]:
    server = Trino(tmp_path_factory.mktemp("trino"), spool.aws.url, spool.url)
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture
def second_trino(spool: Spool, tmp_path: Path) -> Iterator[Trino]:
    server = Trino(tmp_path, spool.aws.url, spool.url)
    try:
        server.start()
        yield server
    finally:
        server.kill()


def waiting_query(trino: Trino, user: str = "seen") -> Query:
    query = Query(trino, user, SQL)
    wait_for("the query to spool its result", query.waits_for_its_client, 600)
    return query


def check_result(query: Query) -> None:
    rows = query.rows()
    # The sizes of TPC-H's orders and lineitem at scale 0.01.
    assert len(rows) == len({key for key, _, _ in rows}) == 15_000
    assert sum(count for _, count, _ in rows) == 60_175
    assert all(text == str(key).ljust(1000, ".") for key, _, text in rows)


def test_the_spool_of_query_retries_at_the_top_of_a_bucket_goes_only_after_a_crash(reaper, aws, clock, tmp_path):
    spool, s3 = Spool(aws, ""), aws.client("s3")
    s3.put_object(Bucket=spool.bucket, Key="data/sales/0.parquet", Body=b"a table")
    trino = Trino(tmp_path, aws.url, spool.url, "QUERY")

    def spooled() -> Query:
        query = Query(trino, "seen", SQL)
        query.await_first_rows()
        assert spool.keys(query.id)
        return query

    try:
        trino.start()
        wait_for("Trino to count itself as a node", trino.has_a_node, 120)
        read, crashed = spooled(), spooled()
        reasons = spool.sweep(reaper, "--coordinator", trino.url)
        assert reasons == {read.id: {"query-running"}, crashed.id: {"query-running"}}
        check_result(read)
    finally:
        trino.kill()
    left = spool.keys(crashed.id)
    assert left
    assert all(f".query-results-exchange-{crashed.id}." in key for key in left)
    clock.advance(seconds=2)  # The query grace, within which --cluster-stopped is refused.
    spool.sweep(reaper, "--cluster-stopped")
    assert spool.keys("") == {"data/sales/0.parquet"}


@pytest.mark.parametrize(
    ("user", "reason", "status"), [("seen", "query-running", 0), ("hidden-by-access-control", "no-evidence", 3)]
)
def test_a_running_query_survives_sweep_after_sweep(reaper, spool, trino, user, reason, status):
    query = Query(trino, user, SQL)

    def sweep() -> dict[str, set[str]]:
        reasons = spool.sweep(reaper, "--coordinator", trino.url, status=None)
        assert reasons.get(query.id, set()) <= {reason}
        return reasons

    wait_for("the query to spool its result", lambda: sweep().get(query.id) and query.waits_for_its_client(), 600)
    # Once this younger file has gone, no grace protects the query's own.
    leaked = spool.leak_beside(query)
    wait_for("the ended query's file to go", lambda: sweep() and not spool.keys(leaked))
    assert spool.sweep(reaper, "--coordinator", trino.url, status=status)[query.id] == {reason}
    check_result(query)


def test_the_query_of_these_tests_does_need_its_spool(spool, trino):
    query = waiting_query(trino)
    for key in spool.keys(query.id):
        spool.aws.client("s3").delete_object(Bucket=spool.bucket, Key=key)
    with pytest.raises((RuntimeError, OSError)):
        query.rows()


def test_two_coordinators_behind_one_address_keep_their_spool_until_one_is_declared_dead(
    reaper, deploy, spool, trino, second_trino, clock
):
    first, second, crashed = waiting_query(trino), waiting_query(second_trino), waiting_query(second_trino)
    spooled = {query.id: spool.keys(query.id) for query in (first, second, crashed)}
    assert all(spooled.values())

    def intact() -> set[str]:
        return {query for query, keys in spooled.items() if spool.keys(query) == keys}

    with closing(Gateway(lambda: trino.url)) as gateway:
        sweep = [reaper, "sweep", spool.url, "--engine", "trino", "--coordinator", gateway.url, "--delete"]
        stack = spool.stack(deploy, gateway.url)

        def outlast_the_host_timeout() -> None:
            # That this goes shows that the stack does hear through the gateway, and does delete.
            leaked = spool.leak(second_trino.ended_query())
            stack.minutes(clock, 17)
            assert not spool.keys(leaked)
            for _ in range(3):
                # With 3, it says that its polls did not reach the same process twice.
                assert run(sweep, spool.aws.env, status=None).returncode in (0, 3)
            assert intact() == set(spooled)

        # The address turns from the first to the second, which knows nothing of the first one's query.
        stack.minutes(clock, 2)
        gateway.route = lambda: second_trino.url
        outlast_the_host_timeout()

        # Each request is routed anew.
        dice = random.Random(1)
        gateway.route = lambda: dice.choice([trino.url, second_trino.url])
        outlast_the_host_timeout()
        check_result(second)

        second_trino.kill()
        gateway.route = lambda: trino.url
        clock.advance(minutes=6)
        refusal = run([*sweep, "--dead-host", first.coordinator], spool.aws.env, status=1).stderr
        assert f"{first.coordinator} is not dead" in refusal
        run(sweep, spool.aws.env)
        assert intact() >= {first.id, crashed.id}
        run([*sweep, "--dead-host", crashed.coordinator], spool.aws.env)
        assert not spool.keys(crashed.id)
        check_result(first)


def test_the_stack_frees_what_a_killed_coordinator_left_after_a_day(deploy, spool, trino, clock):
    stack = spool.stack(deploy, trino.url)
    crashed = waiting_query(trino)
    stack.round()
    trino.kill()
    left = spool.keys(crashed.id)
    assert left

    stack.minutes(clock, 3)
    assert spool.keys(crashed.id) == left, "a coordinator's silence is no evidence"

    trino.start()
    hidden = waiting_query(trino, "hidden-by-access-control")
    clock.advance(hours=23)
    stack.minutes(clock, 3)
    assert spool.keys(crashed.id) == left, "another process at its address is no evidence: that may be a gateway's"

    clock.advance(hours=1)
    stack.minutes(clock, 4)
    assert not spool.keys(crashed.id)
    assert "orphaned" in str(stack.items("audit"))
    check_result(hidden)


def test_an_agent_logs_in_at_the_service_and_frees_what_a_killed_coordinator_left(reaper, aws, deploy, clock, tmp_path):
    spool = Spool(aws)
    trino, stack = Trino(tmp_path, aws.url, spool.url, has_passwords=True), spool.stack(deploy, "")
    subject = ["--engine", "trino", "--coordinator", trino.url]
    login = {"user": "scratch-reaper", "password": PASSWORD, "headers": {"X-Forwarded-Proto": "https"}}
    (tmp_path / "logins.json").write_text(json.dumps(login))
    agents_role = aws.user(stack.outputs["HeartbeatPolicyArn"]).env | clock.env

    def minutes(count: int, status: int = 0) -> None:
        """Each round is a new agent's, which remembers nothing."""
        for _ in range(count):
            agent = [reaper, "heartbeat", "--once", "--table", stack.table, "--logins", "logins.json", *subject]
            run(agent, agents_role, status, cwd=tmp_path)
            stack.minutes(clock, 1)

    def doctor(password: str, *flags: str) -> dict[str, dict]:
        env = aws.env | {"SCRATCH_REAPER_USER": "scratch-reaper", "SCRATCH_REAPER_PASSWORD": password}
        checks = json.loads(run([reaper, "doctor", spool.url, "--json", *subject, *flags], env, None).stdout)["checks"]
        return {check["name"]: check for check in checks}

    try:
        trino.start()
        crashed = waiting_query(trino)
        [header] = re.findall("--header '(.*?)'", doctor(PASSWORD)["coordinators"]["fix"])
        assert "refused the login" in doctor("wrong", "--header", header)["coordinators"]["fix"]
        assert doctor(PASSWORD, "--header", header)["view-queries"]["outcome"] == "ok"
        minutes(2)
        trino.kill()
        left = spool.keys(crashed.id)
        minutes(2, status=1)

        trino.start()
        hidden = waiting_query(trino, "hidden-by-access-control")
        view = doctor(PASSWORD, "--header", header)["view-queries"]
        assert view["outcome"] == "fail" and hidden.id in view["found"]
        clock.advance(hours=23)
        minutes(3)
        assert left and spool.keys(crashed.id) == left

        # By now the hidden query has written nothing for more than a day either.
        clock.advance(hours=2)
        minutes(6)
        assert not spool.keys(crashed.id)
        check_result(hidden)
    finally:
        trino.kill()
