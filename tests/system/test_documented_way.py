"""A new user follows docs/deploy.md, command by command, with the real SAM CLI and the operator's policy."""

import json
import os
import re
import shlex
import shutil
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.impala import Cluster, unique_id
from support.process import REGION, REPO, program, run, wait_for
from support.recipes import commands
from support.release import unpack, without_rust
from support.stack import Stack
from test_fleet import keys, put, work_off


class Reader:
    """Types the page's commands in order, with this test's names in place of the examples."""

    def __init__(self, folder: Path, programs: dict[str, Path], env: dict[str, str], names: dict[str, str]) -> None:
        steps = (REPO / "docs/deploy.md").read_text().partition("## Steps")[2].partition("\n## ")[0]
        self.left = [command.line for command in commands(steps)]
        self.folder, self.programs, self.env, self.names = folder, programs, env, names

    def next_line(self, start: str) -> str:
        line = self.left.pop(0)
        assert line.startswith(start), f"the page goes on with `{line}`, not `{start}`"
        return line

    def type(self, start: str, *more: str, env: dict[str, str] | None = None) -> str:
        line = self.next_line(start)
        for example, name in self.names.items():
            line = line.replace(example, name)
        command, *arguments = shlex.split(line)
        return run([self.programs[command], *arguments, *more], env or self.env, cwd=self.folder).stdout


@pytest.fixture
def admin(aws, tmp_path):
    return without_rust(aws.env, tmp_path)


@pytest.fixture
def project(tmp_path, bootstrap):
    """`make package` runs the real build. Here sam packages the binary that is already built."""
    folder = tmp_path / "project"
    folder.mkdir()
    for file in (REPO / "template.yaml", bootstrap):
        shutil.copy(file, folder)
    return folder


def test_a_guided_deploy_needs_only_a_name_and_the_bucket(aws, admin, project):
    bucket = aws.bucket()
    answers = f"guided\n{REGION}\n{bucket}\n" + "\n" * 50
    run([program("sam"), "deploy", "--guided"], admin, cwd=project, typed=answers)
    stack = Stack(aws, "guided")
    assert (stack.outputs["Root"], stack.parameters["Mode"]) == (f"s3://{bucket}/impala-scratch/", "dry-run")
    stack.stop_schedules()
    assert stack.invoke("sweep")["Sweeps"] == 1
    # What it saved, empty values and all, must deploy again.
    config = project / "samconfig.toml"
    config.write_text(config.read_text().replace("dry-run", "delete"))
    run([program("sam"), "deploy"], admin, cwd=project)
    assert Stack(aws, "guided").parameters == stack.parameters | {"Mode": "delete"}
    stack.delete()


def test_the_line_that_doctor_prints_ends_an_earlier_releases_timeouts_and_keeps_the_rest(
    aws, admin, project, deploy, reaper
):
    stack = deploy(OrphanAge="6h", ClusterTimeout="24h", HostTimeout="20m", Mode="delete", ScratchPath="scratch")
    (project / "samconfig.toml").write_text(
        f'version = 0.1\n[default.deploy.parameters]\nstack_name = "{stack.name}"\n'
        'capabilities = "CAPABILITY_IAM"\nresolve_s3 = true\nparameter_overrides = ["Mode=delete"]\n'
    )

    def timeouts_check() -> dict:
        stack.stop_schedules()
        stack.invoke("sweep")
        checks = json.loads(run([reaper, "doctor", "--json"], stack.env, status=None).stdout)["checks"]
        [check] = (each for each in checks if each["name"] == "timeouts")
        return check

    before = timeouts_check()
    assert before["outcome"] == "warn"
    [arguments] = re.findall("`sam (deploy .*?)`", before["fix"])
    run([program("sam"), *shlex.split(arguments)], admin, cwd=project)
    assert Stack(aws, stack.name).parameters == stack.parameters | {"OrphanAge": "", "ClusterTimeout": ""}
    assert timeouts_check()["outcome"] == "ok"


def test_the_documented_way_leads_from_init_through_a_dry_run_to_deleting(aws, archive, cluster, admin, tmp_path):
    reaper, project = unpack(archive, tmp_path / "release") / "scratch-reaper", tmp_path
    s3, bucket, loader_arn = aws.client("s3"), aws.bucket(eventbridge=False), aws.queue("loader")
    landing = {"Key": {"FilterRules": [{"Name": "Prefix", "Value": "landing/"}]}}
    theirs = [{"Id": "loader", "QueueArn": loader_arn, "Events": ["s3:ObjectCreated:*"], "Filter": landing}]
    s3.put_bucket_notification_configuration(Bucket=bucket, NotificationConfiguration={"QueueConfigurations": theirs})
    before = s3.get_bucket_notification_configuration(Bucket=bucket)["QueueConfigurations"]
    cluster.scratch_dirs = f"/data/scratch:100G, s3a://{bucket}/scratch:150G"
    coordinator, executor = cluster.add("coordinator", coordinator=True), cluster.add("host1")

    names = {"my-bucket": bucket, "http://impala-1:25000": coordinator.url}
    user = Reader(project, {"scratch-reaper": reaper, "sam": program("sam")}, admin, names)

    user.type("scratch-reaper doctor")
    user.type("scratch-reaper init")
    config = project / "samconfig.toml"
    config.write_text(config.read_text().replace('"Mode=dry-run",', '"Mode=dry-run", "QueryGrace=1s",'))
    user.type("sam deploy")
    stack = Stack(aws, tomllib.loads(config.read_text())["default"]["global"]["parameters"]["stack_name"])
    assert stack.outputs["Root"] == f"s3://{bucket}/scratch/impala-scratch/"

    operator = aws.user(stack.operator_policy())
    # What is typed finds the stack from samconfig.toml, and the rest from the variable.
    user.env, env = operator.env, operator.env | {"SCRATCH_REAPER_TABLE": stack.table}
    stack.round()
    user.type("scratch-reaper events enable", "--yes")
    after = s3.get_bucket_notification_configuration(Bucket=bucket)
    assert [each["QueueArn"] for each in after["QueueConfigurations"]] == [loader_arn, stack.outputs["QueueArn"]]

    running, ended = coordinator.begin_query(), coordinator.begin_query()
    needed, leaked = stack.put(executor.spill_key(running)), stack.put(executor.spill_key(ended), size=4096)
    wait_for("the events", lambda: stack.tracks(needed) and stack.tracks(leaked))
    stack.round()
    checks = json.loads(user.type("scratch-reaper doctor", "--json"))["checks"]
    assert checks and [check for check in checks if check["outcome"] in ("warn", "fail")] == []

    coordinator.end_query(ended)
    wait_for("a verdict", lambda: stack.round() or stack.items("audit"))
    status = json.loads(user.type("scratch-reaper status", "--json"))
    assert (status["mode"], status["census"]["complete"], status["contradicted"]) == ("dry-run", True, 0)
    assert (status["would_free"]["last_7_days"]["bytes"], status["freed"]["last_7_days"]["bytes"]) == (4096, 0)
    names["QUERY"] = ended
    assert "query-ended" in user.type("scratch-reaper explain")
    assert "query-running" in run([reaper, "explain", running], env).stdout
    assert stack.keys() == {needed, leaked}

    run([reaper, "hold", ended], env)
    config.write_text(config.read_text().replace("Mode=dry-run", "Mode=delete"))
    user.type("sam deploy", env=admin)
    stack.round()
    assert "the sweeper has deleted it" in user.type("scratch-reaper doctor")
    assert stack.keys() == {needed, leaked}
    run([reaper, "release", ended], env)
    wait_for("the delete", lambda: stack.round() or stack.keys() == {needed})
    newest = json.loads(user.type("scratch-reaper history", "--json"))["records"][0]
    assert (newest["query"], newest["host"], newest["reason"]) == (ended, "host1", "query-ended")
    assert user.left == []

    # Removing the stack leaves the bucket as it was, and the audit trail readable.
    run([reaper, "events", "disable", "--yes"], env)
    run([program("sam"), "delete", "--no-prompts"], admin, cwd=project)
    after = s3.get_bucket_notification_configuration(Bucket=bucket)
    assert after["QueueConfigurations"] == before and "EventBridgeConfiguration" not in after
    assert stack.keys() == {needed}
    assert json.loads(run([reaper, "history", "--json"], env).stdout)["records"][0] == newest
    [start] = re.findall(r"give --table and .* (\S+-Table-)", run([reaper, "history"], admin, 1, project).stderr)
    assert stack.table.startswith(start)


def test_inits_commands_alone_lead_from_three_coordinators_to_a_delete_in_each_site(aws, archive, admin, tmp_path):
    release, project = unpack(archive, tmp_path / "release"), tmp_path / "project"
    project.mkdir()
    a, b = aws.bucket(eventbridge=False), aws.bucket(eventbridge=False)
    folders = [release, program("sam").parent, program("aws").parent]
    env = admin | {"PATH": os.pathsep.join([*map(str, folders), admin["PATH"]])}

    def type_each(lines: list[str]) -> None:
        for line in lines:
            # Where a command would ask, and where the reader would wait a minute for the schedules.
            asks = re.search("sites apply|events enable", line)
            if "doctor" in line:
                Stack(aws, written["stack_name"]).stop_schedules()
                work_off(Stack(aws, written["stack_name"]))
                work_off(Stack(aws, written["stack_name"]))
            run(["sh", "-c", line + " --yes" * bool(asks)], env, cwd=project)

    with ExitStack() as running:
        init, needed, leaked = (
            [release / "scratch-reaper", "init", "--json"],
            {put(aws, a, "dw/sales/0.parquet")},
            set(),
        )
        for bucket, path in [(a, "dw/etl"), (a, "dw/bi"), (b, "one/two/three/four/five")]:
            cluster = Cluster(f"/buffer,s3a://{bucket}/{path}")
            cluster.login = "reaper:hunter2"
            running.callback(cluster.stop)
            coordinator, executor = cluster.add("coordinator-0", coordinator=True), cluster.add("executor-0")
            init += ["--coordinator", coordinator.url]
            needed.add(put(aws, bucket, f"{path}/impala-scratch/{executor.spill_key(coordinator.begin_query())}"))
            leaked.add(put(aws, bucket, f"{path}/impala-scratch/{executor.spill_key(unique_id())}"))
        login = {"SCRATCH_REAPER_USER": "reaper", "SCRATCH_REAPER_PASSWORD": "hunter2"}
        written = json.loads(run(init, env | login, cwd=project).stdout)
        # The reader fills in the passwords. The grace is cut only so that the test need not wait five minutes.
        for name, old, new in [
            ("logins.json", '"password": ""', '"password": "hunter2"'),
            ("samconfig.toml", '"Mode=dry-run",', '"Mode=dry-run", "QueryGrace=1s",'),
        ]:
            (project / name).write_text((project / name).read_text().replace(old, new))

        type_each(written["next"])
        stack = Stack(aws, written["stack_name"])
        wait_for("three verdicts", lambda: work_off(stack) or len(stack.items("audit")) >= 3)
        assert keys(aws, a, b) == needed | leaked
        type_each(written["to_delete"])
        wait_for("a delete in each site", lambda: work_off(stack) or keys(aws, a, b) == needed)
        stack.delete()
