"""A stack whose password is changed while it runs, on a clock that the test moves."""

import json

import pytest

from support.clock import MovingClock
from support.guards import apache, open_folder
from support.impala import Cluster
from support.logins import basic, deployed, reaps_an_ended_query
from support.process import wait_for
from support.stack import Aws


@pytest.fixture(scope="module")
def clock(tmp_path_factory: pytest.TempPathFactory) -> MovingClock:
    return MovingClock(tmp_path_factory.mktemp("clock"))


def test_the_poller_picks_up_a_rotated_password(deploy, aws: Aws, pair: Cluster, clock: MovingClock):
    with open_folder() as folder, apache(pair, basic(folder, "old-password")) as url:
        stack = deployed(deploy, aws, url, {"username": "reaper", "password": "old-password"})
        reaps_an_ended_query(stack, pair)
        basic(folder, "new-password")
        rotated = json.dumps({"username": "reaper", "password": "new-password"})
        aws.client("secretsmanager").put_secret_value(
            SecretId=stack.parameters["CoordinatorSecret"], SecretString=rotated
        )
        wait_for("a poll with the new password", lambda: stack.invoke("poll")["CoordinatorFailures"] == 0, limit=60)
        # The old one got a 401, and no roll call passes for 3 minutes after a nameless answer.
        stack.minutes(clock, 3)
        reaps_an_ended_query(stack, pair)
        assert not [line for line in stack.log("poll") if "-password" in line]
