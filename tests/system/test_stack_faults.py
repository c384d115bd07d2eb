"""Deployments that cannot work, and stacks that share a bucket, as the operator's commands tell of them."""

import io
import json
import zipfile

from support.process import run
from support.stack import CODE, Stack


def start_check(reaper, stack: Stack) -> dict:
    env = stack.aws.user(stack.operator_policy()).env
    checks = json.loads(run([reaper, "doctor", "--json", "--table", stack.table], env, status=3).stdout)["checks"]
    (check,) = (each for each in checks if each["name"] == "start")
    assert check["outcome"] == "fail"
    return check


def test_doctor_shows_the_setting_that_stops_a_function(deploy, reaper):
    check = start_check(reaper, deploy(ScratchPath="spill", Layout="(?<query>["))
    assert "bad setting Layout" in check["found"]


def test_doctor_tells_a_deployment_without_a_build(aws, deploy, reaper):
    with zipfile.ZipFile(source := io.BytesIO(), "w") as archive:
        archive.writestr("Cargo.toml", "")
    aws.client("s3").put_object(**CODE, Body=source.getvalue())
    assert "run `sam build`" in start_check(reaper, deploy())["fix"]


def test_events_stay_on_for_another_stack_or_rule_which_is_named(aws, deploy, reaper):
    bucket = aws.bucket(eventbridge=False)
    first, second = (deploy(ScratchBucket=bucket, ScratchPath=path) for path in "ab")
    first.stop_schedules()
    first.invoke("sweep")
    env = aws.user(first.operator_policy()).env | {"SCRATCH_REAPER_TABLE": first.table}

    def is_on() -> bool:
        return "EventBridgeConfiguration" in aws.client("s3").get_bucket_notification_configuration(Bucket=bucket)

    run([reaper, "events", "enable", "--yes"], env)
    assert second.name in run([reaper, "events", "disable", "--yes"], env).stdout and is_on()
    second.update(Events="none")
    # A rule that its owner has paused.
    aws.client("events").put_rule(Name="loader", EventPattern='{"source": ["aws.s3"]}', State="DISABLED")
    assert "loader" in run([reaper, "events", "disable", "--yes"], env).stdout and is_on()
    aws.client("events").delete_rule(Name="loader")
    run([reaper, "events", "disable", "--yes"], env)
    assert not is_on()
