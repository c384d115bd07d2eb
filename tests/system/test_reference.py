"""The look-up pages and Terraform's variables say what the command and the template say."""

import re

from release.reference import generated
from support.process import REPO, run, safe_env
from support.stack import template


def missing_from(page: str, names: list[str]) -> list[str]:
    text = (REPO / "docs/reference" / page).read_text()
    return [name for name in names if f"`{name}`" not in text]


def test_the_generated_files_are_current(reaper):
    stale = [path for path, text in generated(reaper).items() if (REPO / path).read_text() != text]
    assert not stale, f"out of date: {', '.join(stale)}. Run `make reference`, and commit what it changes"


def test_each_alarm_and_each_alert_has_a_heading_that_says_what_to_do():
    resources = template()["Resources"].values()
    alarms = [each["Properties"] for each in resources if each["Type"] == "AWS::CloudWatch::Alarm"]
    names = {alarm["AlarmName"]["Fn::Sub"].partition("}-")[2] for alarm in alarms}
    names |= set(
        re.findall(r"^\| sweep .* `([a-z-]+)` \|$", (REPO / "docs/reference/metrics.md").read_text(), re.MULTILINE)
    )
    assert len(names) == 13
    headings = re.findall(r"^#+ `?([a-z-]+)`?$", (REPO / "docs/operate.md").read_text(), re.MULTILINE)
    assert names - set(headings) == set()


def test_each_metric_that_a_function_answers_with_is_described(deploy, cluster):
    stack = deploy(Coordinators=cluster.add("coordinator", coordinator=True).url, ScratchRoots="lake/spill/")
    stack.stop_schedules()
    assert missing_from("metrics.md", [*stack.invoke("poll"), *stack.invoke("sweep")]) == []


def test_each_key_of_the_sites_file_is_described(reaper, tmp_path):
    (tmp_path / "sites.toml").write_text("[site.etl]\nno_such_setting = 1\n")
    refusal = run([reaper, "sweep", "--sites", "sites.toml"], safe_env(), status=2, cwd=tmp_path).stderr
    [keys] = re.findall(r"use (\w+(?:, \w+)+)", refusal)
    assert missing_from("sites-file.md", keys.split(", ")) == []
