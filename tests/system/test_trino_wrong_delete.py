"""A delete that is wrong and broken off, beside a real Trino: the query fails or is right."""

import itertools
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import closing

import pytest

from support.clock import MovingClock
from support.gateway import Gateway
from support.process import wait_for
from support.trino import Query, Trino

# Its first stage has two tasks, each of which writes several files.
SQL = "SELECT partkey, count(*) FROM tpch.tiny.lineitem GROUP BY partkey"
# The rows of TPC-H's lineitem at scale 0.01.
RIGHT = 60_175


class Bench:
    def __init__(self, aws, bucket: str, proxy: Gateway, trino: Trino) -> None:
        self.s3, self.bucket, self.proxy, self.trino = aws.client("s3"), bucket, proxy, trino
        self.queries: list[str] = []

    def keys(self, query: str) -> list[str]:
        listed = self.s3.list_objects_v2(Bucket=self.bucket).get("Contents", [])
        return [entry["Key"] for entry in listed if query in entry["Key"]]

    def result_after(self, harm: Callable[[str], None]) -> int | None:
        """Does `harm` to a query whose first stage has committed, just before the coordinator lists that stage's files.

        Returns the rows that the query counts, or None if it fails.
        """
        has_come, may_go_on = threading.Event(), threading.Event()
        earlier = list(self.queries)

        def hold_listings(method: str, path: str) -> bool:
            if method == "GET" and "list-type" in path and not any(query in path for query in earlier):
                has_come.set()
                may_go_on.wait(120)
            return True

        self.proxy.lets_through = hold_listings
        query = Query(self.trino, "seen", SQL)
        self.queries.append(query.id)
        try:
            wait_for("the first stage to end", has_come.is_set)
            assert any(key.endswith("/committed") for key in self.keys(query.id))
            harm(query.id)
        finally:
            may_go_on.set()
        try:
            return sum(count for _, count in query.rows())
        except (RuntimeError, OSError):
            return None
        finally:
            for key in self.keys(query.id):
                self.s3.delete_object(Bucket=self.bucket, Key=key)


@pytest.fixture(scope="module")
def clock(tmp_path_factory: pytest.TempPathFactory) -> MovingClock:
    """The bucket's and the reaper's. Trino keeps the real one."""
    return MovingClock(tmp_path_factory.mktemp("clock"))


@pytest.fixture(scope="module")
def bench(aws, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Bench]:
    bucket = aws.bucket()
    with closing(Gateway(lambda: aws.url)) as proxy:
        trino = Trino(tmp_path_factory.mktemp("trino"), proxy.url, f"s3://{bucket}/spool")
        try:
            trino.start()
            yield Bench(aws, bucket, proxy, trino)
        finally:
            trino.kill()


def test_data_that_is_missing_beside_its_marker_gives_wrong_rows_with_no_error(bench):
    def delete_one_file(query: str) -> None:
        bench.s3.delete_object(Bucket=bench.bucket, Key=next(key for key in bench.keys(query) if key.endswith(".data")))

    assert bench.result_after(lambda query: None) == RIGHT
    assert bench.result_after(delete_one_file) in range(RIGHT)


def test_a_sweep_on_a_false_word_that_is_killed_after_any_batch_changes_no_result(reaper, aws, bench, clock):
    results, statuses = [], []

    def sweep(batches: int) -> None:
        clock.advance(minutes=6)  # The query grace, within which --cluster-stopped is refused.
        sent = itertools.count(1)

        def kill_at_the_next_batch(method: str, path: str) -> bool:
            is_too_many = method == "POST" and "delete" in path and next(sent) > batches
            if is_too_many:
                process.kill()
            return not is_too_many

        with closing(Gateway(lambda: aws.url)) as proxy:
            proxy.lets_through = kill_at_the_next_batch
            command = [reaper, "sweep", f"s3://{bench.bucket}/spool", "--engine", "trino", "--cluster-stopped"]
            # At this rate a batch has one key.
            command += ["--max-delete-rate", "3", "--delete"]
            process = subprocess.Popen(command, env=aws.env | {"AWS_ENDPOINT_URL_S3": proxy.url})
            statuses.append(process.wait(120))

    while not statuses or statuses[-1] < 0:
        results.append(bench.result_after(lambda query: sweep(len(statuses))))
    assert statuses[-1] == 0
    assert len(results) > 4, "the spool is too small to be deleted in part"
    assert results == [RIGHT] + [None] * (len(results) - 1)
