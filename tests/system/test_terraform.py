"""The Terraform module of a release, with the real OpenTofu and AWS provider, on ministack."""

import json
import re
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from release.reference import snake_case
from support.process import REPO, TOOLS, program, run
from support.release import unpack, without_rust
from support.stack import Stack, template

MODULE = REPO / "infra/terraform"


def test_the_module_has_an_output_for_each_of_the_templates():
    pattern = r'output "(\w+)" {\n.*\n +value += (lookup\()?aws_cloudformation_stack.this.outputs(?:\[|, )"(\w+)"'
    outputs = [
        (name, bool(optional), key) for name, optional, key in re.findall(pattern, (MODULE / "outputs.tf").read_text())
    ]
    expected = template()["Outputs"].items()
    assert outputs == [(snake_case(name), "Condition" in output, name) for name, output in expected]


class NoTags(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200 if "/v20180820/tags/" in self.path else 403)
        self.end_headers()
        self.wfile.write(b"<ListTagsForResourceResult><Tags/></ListTagsForResourceResult>")


@pytest.fixture
def proxy():
    """The provider asks for a bucket's tags at ACCOUNT.127.0.0.1. That comes here, so no such name is looked up."""
    with ThreadingHTTPServer(("127.0.0.1", 0), NoTags) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Tofu:
    """In one of a release's examples."""

    def __init__(self, aws, proxy: str, archive: Path, home: Path, example: str) -> None:
        self.program = program("tofu")
        [provider] = TOOLS.glob("conda/terraform-provider-aws/plugins/**/terraform-provider-aws*")
        (home / "tofurc").write_text(
            f'provider_installation {{\n dev_overrides {{\n"hashicorp/aws" = "{provider.parent}"\n}}\n}}'
        )
        self.release = unpack(archive, home / "release")
        self.env = without_rust(aws.env, home, self.release)
        self.env |= {"TF_CLI_CONFIG_FILE": str(home / "tofurc"), "CHECKPOINT_DISABLE": "1"}
        self.folder = self.release / "infra/terraform/examples" / example
        settings = f's3_use_path_style = true\n http_proxy = "{proxy}"\n https_proxy = "{proxy}"'
        (self.folder / "provider.tf").write_text(f'provider "aws" {{\n {settings}\n}}')
        self("get")

    def __call__(self, command: str, *words: str, status: int = 0) -> str:
        done = run([self.program, command, "-no-color", *words], self.env, status, cwd=self.folder)
        return done.stdout + done.stderr

    def reaper(self, *words: str) -> dict:
        return json.loads(run(["scratch-reaper", *words, "--json"], self.env).stdout)


def test_the_module_deploys_updates_and_destroys_a_stack_beside_another_notification(
    aws, cluster, proxy, archive, tmp_path
):
    s3, bucket, loader = aws.client("s3"), aws.bucket(eventbridge=False), aws.queue("loader")
    cluster.scratch_dirs = f"s3a://{bucket}/scratch"
    urls = [cluster.add(name, coordinator=True).url for name in ("c1", "c2")]
    tofu = Tofu(aws, proxy, archive, tmp_path, "notification")
    variables = {"bucket": bucket, "loader_queue_arn": loader, "coordinators": urls}
    (tofu.folder / "terraform.tfvars.json").write_text(json.dumps(variables))

    (tofu.release / "functions.zip").rename(tmp_path / "functions.zip")
    assert "Set release_dir" in " ".join(tofu("plan", status=1).split())
    (tmp_path / "functions.zip").rename(tofu.release / "functions.zip")

    # What the example's resource lacks is shown as a removal, and not hidden in a creation.
    audit = {"Id": "audit", "QueueArn": aws.queue("audit"), "Events": ["s3:ObjectRemoved:*"]}
    theirs = {"QueueConfigurations": [audit], "EventBridgeConfiguration": {}}
    s3.put_bucket_notification_configuration(Bucket=bucket, NotificationConfiguration=theirs)
    plan = " ".join(tofu("plan").split())
    assert '"audit" ->' in plan and "eventbridge = true -> false" in plan
    s3.put_bucket_notification_configuration(Bucket=bucket, NotificationConfiguration={})

    tofu("apply", "-auto-approve")
    stack = Stack(aws, "scratch-reaper")
    assert (stack.parameters["Mode"], stack.parameters["Coordinators"]) == ("dry-run", ",".join(urls))
    notified = s3.get_bucket_notification_configuration(Bucket=bucket)["QueueConfigurations"]
    assert [each["QueueArn"] for each in notified] == [loader, stack.outputs["QueueArn"]]
    assert "No changes" in tofu("plan")

    tofu("apply", "-auto-approve", "-var=mode=delete")
    stack.round()
    checks = tofu.reaper("doctor", "--canary", "--stack", stack.name)["checks"]
    assert [check["outcome"] for check in checks if check["name"].startswith("canary")] == ["ok"] * 5

    kept = stack.put("notes.txt")
    tofu("destroy", "-auto-approve")
    assert stack.keys() == {kept} and stack.table in aws.client("dynamodb").list_tables()["TableNames"]
    assert [each["Name"] for each in s3.list_buckets()["Buckets"]] == [bucket]
    assert not aws.client("lambda").list_functions()["Functions"]


def test_the_sites_example_stores_its_file_and_takes_a_new_release_from_elsewhere(aws, proxy, archive, tmp_path):
    aws.client("s3").create_bucket(Bucket="dw-a")
    tofu = Tofu(aws, proxy, archive, tmp_path, "sites")
    sites = tofu.folder / "sites.toml"
    # The example's coordinator must not be asked.
    sites.write_text(re.sub(r"coordinators = .*\n", "", sites.read_text()))
    tofu("apply", "-auto-approve")
    stack = Stack(aws, "scratch-reaper-fleet")
    assert run([tofu.release / "scratch-reaper", "sites", "show"], stack.env).stdout == sites.read_text()

    newer = shutil.copytree(tofu.release, tmp_path / "newer", ignore=shutil.ignore_patterns("infra"))
    with zipfile.ZipFile(newer / "functions.zip", "a") as package:
        package.writestr("newer", "")
    settings = {"release_dir": str(newer), "code_bucket": {"name": "dw-a", "prefix": "code/"}}
    (tofu.folder / "override.tf.json").write_text(json.dumps({"module": {"reaper": settings}}))
    tofu("apply", "-auto-approve")
    s3 = aws.client("s3")
    uploaded = [entry["Key"] for entry in s3.list_objects_v2(Bucket="dw-a", Prefix="code/")["Contents"]]
    [_template, key] = sorted(uploaded, key=lambda each: each.endswith(".zip"))
    assert s3.get_object(Bucket="dw-a", Key=key)["Body"].read() == (newer / "functions.zip").read_bytes()
    assert key in json.dumps(aws.client("cloudformation").get_template(StackName=stack.name)["TemplateBody"])
    tofu("destroy", "-auto-approve")
    aws.client("s3").delete_bucket(Bucket="dw-a")
