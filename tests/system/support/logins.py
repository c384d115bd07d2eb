"""A password in front of a cluster, and a stack that logs in to it."""

import json
from pathlib import Path

from support.guards import login
from support.impala import Cluster
from support.process import program, run, safe_env, wait_for
from support.stack import Aws, Stack, unique

PASSWORD = "pa55 wörd:#@"


def basic(folder: Path, password: str = PASSWORD) -> str:
    run([program("htpasswd"), "-bc", folder / "htpasswd", "reaper", password], safe_env())
    (folder / "htpasswd").chmod(0o644)
    return login("AuthType Basic", f"AuthUserFile {folder}/htpasswd")


def reaps_an_ended_query(stack: Stack, cluster: Cluster) -> None:
    """That takes two complete censuses."""
    second = cluster.daemons[1]
    running = stack.put(second.spill_key(second.begin_query()))
    ended = stack.put(second.spill_key("0123456789abcdef:0123456789abcdef"))
    wait_for("the ended query's scratch to go", lambda: stack.round() or stack.keys().isdisjoint({ended}))
    assert stack.keys() >= {running}


def deployed(deploy, aws: Aws, url: str, secret: dict[str, str]) -> Stack:
    arn = aws.client("secretsmanager").create_secret(Name=unique("login"), SecretString=json.dumps(secret))["ARN"]
    stack = deploy(Coordinators=url, CoordinatorSecret=arn, Mode="delete", QueryGrace="1s")
    stack.stop_schedules()
    return stack
