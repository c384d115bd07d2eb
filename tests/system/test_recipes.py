"""The heartbeat script of the docs."""

import json
import socket
from collections.abc import Callable

import pytest

from support.impala import unique_id
from support.process import program, run
from support.recipes import run_script, script
from support.stack import unique


class Heartbeats:
    """A table, and the script that pushes to it."""

    def __init__(self, aws) -> None:
        self.aws, self.table = aws, unique("table")
        aws.client("dynamodb").create_table(
            TableName=self.table,
            BillingMode="PAY_PER_REQUEST",
            AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in ("pk", "sk")],
            KeySchema=[{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
        )

    def push(self, url: str, *arguments: str, **settings: str):
        return run_script("heartbeat.sh", self.aws.env | {"TABLE": self.table, "URL": url} | settings, *arguments)

    def items(self) -> list[dict]:
        return self.aws.client("dynamodb").scan(TableName=self.table)["Items"]

    def assert_nothing_is_pushed(self, url: str, *arguments: str) -> None:
        done = self.push(url, *arguments)
        assert (done.returncode != 0, bool(done.stderr), self.items()) == (True, True, [])


@pytest.fixture
def heartbeats(aws) -> Heartbeats:
    return Heartbeats(aws)


@pytest.fixture
def busy(cluster):
    """A coordinator that runs a query."""
    coordinator = cluster.add("coordinator", coordinator=True)
    cluster.add("host1")
    coordinator.begin_query()
    return coordinator


def test_the_heartbeat_script_pushes_a_coordinators_queries_and_view(heartbeats, cluster, busy):
    cluster.scratch_dirs = "s3a://lake/scratch:100G, /tmp/it's"
    busy.end_query(ended := busy.begin_query())
    done = heartbeats.push(busy.url, SITE="etl")
    assert done.returncode == 0, done.stderr
    [item] = heartbeats.items()
    assert (item["pk"]["S"], item["host"]["S"], item["daemon"]["S"]) == ("etl#heartbeats", "coordinator", busy.id)
    assert item["queries"]["L"] == [{"S": query} for query in busy.queries]
    assert (item["completed_queries"]["L"], item["scratch_dirs"]["S"]) == ([{"S": ended}], cluster.scratch_dirs)
    view = [(each["M"]["host"]["S"], each["M"]["daemon"]["S"], each["M"]["coordinator"]) for each in item["view"]["L"]]
    assert view == [(daemon.host, daemon.id, {"BOOL": daemon.coordinator}) for daemon in cluster.daemons]


def test_the_heartbeat_script_pushes_an_idle_coordinators_empty_list_and_none_for_an_executor(heartbeats, cluster):
    for daemon in (cluster.add("coordinator", coordinator=True), cluster.add("host1")):
        assert heartbeats.push(daemon.url).returncode == 0
    lists = {item["host"]["S"]: item.get("queries") for item in heartbeats.items()}
    assert lists == {"coordinator": {"L": []}, "host1": None}


def test_the_heartbeat_script_pushes_nothing_for_a_daemon_that_is_dead_or_hangs(heartbeats):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{port.getsockname()[1]}"
        heartbeats.assert_nothing_is_pushed(url)
        port.listen()
        heartbeats.assert_nothing_is_pushed(url, "--max-time", "1")


@pytest.mark.parametrize("status", [302, 401, 503])
def test_the_heartbeat_script_pushes_nothing_after_a_refusal(heartbeats, busy, status):
    busy.status = status
    heartbeats.assert_nothing_is_pushed(busy.url)


def test_the_heartbeat_script_sends_no_login_unasked(heartbeats, busy):
    assert heartbeats.push(busy.url, "--user", "reaper:secret").returncode == 0
    assert [path for path, headers in busy.requests if "authorization" in headers] == []


def changed(**fields: object) -> Callable[[dict], str]:
    return lambda page: json.dumps(page | fields)


def without(field: str) -> Callable[[dict], str]:
    return lambda page: json.dumps({name: value for name, value in page.items() if name != field})


def with_executor(**fields: object) -> Callable[[dict], str]:
    return lambda page: json.dumps(page | {"backends": [page["backends"][0], page["backends"][1] | fields]})


FLAWS_OF_ANY_PAGE = {
    "empty": lambda page: "",
    "login page": lambda page: "<html><form>Sign in</form></html>",
    "cut off": lambda page: json.dumps(page)[:-1],
    "twice": lambda page: json.dumps(page) * 2,
    "null": lambda page: "null",
    "an error": lambda page: json.dumps({"error": "try again", "__common__": page["__common__"]}),
    "nameless": without("__common__"),
    "another daemon's": changed(__common__={"hostname": "other", "port": 25000}),
}
FLAWS = {f"{path} {name}": flaw for path in ("/backends", "/queries") for name, flaw in FLAWS_OF_ANY_PAGE.items()} | {
    "/queries without the list": without("in_flight_queries"),
    "/queries with a null list": changed(in_flight_queries=None, num_in_flight_queries=0),
    "/queries with an object as its list": changed(in_flight_queries={}, num_in_flight_queries=0),
    "/queries with fewer than it counts": changed(in_flight_queries=[]),
    "/queries without an id": changed(in_flight_queries=[{"state": "RUNNING"}]),
    "/queries with a cut-off id": changed(in_flight_queries=[{"query_id": unique_id()[:20], "state": "RUNNING"}]),
    "/backends with fewer than it counts": changed(num_active_backends=3),
    "/backends without its writer": lambda page: json.dumps(page | {"backends": page["backends"][1:]}),
    "/backends without a member's role": with_executor(is_coordinator=None),
    "/backends without a member's port": with_executor(address="host1"),
    "/backends without a member's id": with_executor(backend_id=""),
    "/varz cut off": FLAWS_OF_ANY_PAGE["cut off"],
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_the_heartbeat_script_pushes_nothing_from_a_page_that_is_not_whole(heartbeats, busy, flaw):
    busy.spoiled[flaw.split()[0]] = FLAWS[flaw]
    heartbeats.assert_nothing_is_pushed(busy.url)


def test_it_passes_shellcheck(aws):
    run([program("shellcheck"), "-"], aws.env, typed=script("heartbeat.sh"))
