"""The real template.yaml with the real binary, deployed on ministack with IAM enforced."""

import io
import json
import re
import sys
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import boto3
from botocore.config import Config
from samtranslator.yaml_helper import yaml_parse

from support.clock import MovingClock
from support.process import REGION, REPO, free_port, safe_env, started, wait_for

CODE = {"Bucket": "reaper-code", "Key": "bootstrap.zip"}


def unique(stem: str) -> str:
    return f"{stem}-{uuid.uuid4().hex[:8]}"


def template() -> dict:
    """template.yaml, with its aliases expanded."""
    return json.loads(json.dumps(yaml_parse((REPO / "template.yaml").read_text())))


def infra_policy(name: str, **words: str) -> dict:
    """A policy from infra/, with its words in capitals filled in. An empty ROOT is the top of a bucket."""
    text = (REPO / f"infra/{name}-policy.json").read_text()
    if words.get("ROOT") == "":
        text = text.replace("ROOT/", "")
    return json.loads(re.sub(r"\b[A-Z_]{4,}\b", lambda word: words[word[0]], text))


@cache
def package(binary: Path) -> bytes:
    entry = zipfile.ZipInfo("bootstrap")
    entry.external_attr = 0o100755 << 16
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr(entry, binary.read_bytes())
    return archive.getvalue()


class Aws:
    """An account on ministack, seen with the given keys; by default its root user's."""

    def __init__(self, url: str, **keys: str) -> None:
        self.url = url
        self.env = safe_env(AWS_ENDPOINT_URL=url, **keys)
        self._clients: dict = {}

    def client(self, service: str):
        if service not in self._clients:
            self._clients[service] = boto3.client(
                service,
                endpoint_url=self.url,
                region_name=REGION,
                aws_access_key_id=self.env["AWS_ACCESS_KEY_ID"],
                aws_secret_access_key=self.env["AWS_SECRET_ACCESS_KEY"],
                aws_session_token=self.env.get("AWS_SESSION_TOKEN"),
                config=Config(read_timeout=240, proxies={}, s3={"addressing_style": "path"}),
            )
        return self._clients[service]

    def bucket(self, *, eventbridge: bool = True) -> str:
        name = unique("scratch")
        self.client("s3").create_bucket(Bucket=name)
        if eventbridge:
            self.client("s3").put_bucket_notification_configuration(
                Bucket=name, NotificationConfiguration={"EventBridgeConfiguration": {}}
            )
        return name

    def queue(self, name: str) -> str:
        """The ARN of a new queue that takes anyone's messages."""
        sqs = self.client("sqs")
        anyone = {"Statement": [{"Effect": "Allow", "Principal": "*", "Action": "sqs:SendMessage", "Resource": "*"}]}
        url = sqs.create_queue(QueueName=name, Attributes={"Policy": json.dumps(anyone)})["QueueUrl"]
        return sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]

    def upload(self, binary: Path) -> None:
        """Makes `binary` the code of every stack that is deployed from now on."""
        self.client("s3").create_bucket(Bucket=CODE["Bucket"])
        self.client("s3").put_object(**CODE, Body=package(binary))

    def user(self, policy: str | dict, tags: dict[str, str] | None = None) -> "Aws":
        """A new user with one policy, given as an ARN or as a document."""
        iam, name = self.client("iam"), unique("user")
        iam.create_user(UserName=name, Tags=[{"Key": key, "Value": value} for key, value in (tags or {}).items()])
        if isinstance(policy, dict):
            policy = iam.create_policy(PolicyName=name, PolicyDocument=json.dumps(policy))["Policy"]["Arn"]
        iam.attach_user_policy(UserName=name, PolicyArn=policy)
        key = iam.create_access_key(UserName=name)["AccessKey"]
        return Aws(self.url, AWS_ACCESS_KEY_ID=key["AccessKeyId"], AWS_SECRET_ACCESS_KEY=key["SecretAccessKey"])


@contextmanager
def ministack(folder: Path, clock: MovingClock | None = None) -> Iterator[Aws]:
    """The server, its functions and the commands that are run with the account's `env` all go by `clock`."""
    port, on_clock = free_port(), clock.env if clock else {}
    url = f"http://127.0.0.1:{port}"
    # The functions inherit this environment, and with it the endpoint.
    env = safe_env(
        AWS_ENDPOINT_URL=url,
        AUTH="true",
        BIND_HOST="127.0.0.1",
        MINISTACK_HOST="127.0.0.1",
        GATEWAY_PORT=str(port),
        SFTP_ENABLED="0",
        IOT_MTLS_ENABLED="0",
        TMPDIR=str(folder),
        **on_clock,
    )
    with started([sys.executable, Path(__file__).with_name("serve_ministack.py")], folder / "ministack.log", env, port):
        yield Aws(url, **on_clock)


class Stack:
    """A deployed stack. Functions are named `ingest`, `poll` and `sweep`; keys are relative to the root."""

    def __init__(self, aws: Aws, name: str) -> None:
        self.aws = aws
        self.name = name
        self._formation = aws.client("cloudformation")
        self._read()

    @classmethod
    def create(cls, aws: Aws, parameters: dict[str, str], name: str | None = None, body: dict | None = None) -> "Stack":
        name = name or unique("reaper")
        aws.client("cloudformation").create_stack(**_request(name, parameters, body))
        return cls(aws, name)

    def update(self, **parameters: str) -> None:
        self._formation.update_stack(**_request(self.name, self.parameters | parameters))
        self._read()

    def delete(self) -> None:
        self._formation.delete_stack(StackName=self.name)
        status = self._settled()["StackStatus"]
        assert status == "DELETE_COMPLETE"

    def _read(self) -> None:
        self._id = self._formation.describe_stacks(StackName=self.name)["Stacks"][0]["StackId"]
        stack = self._settled()
        if stack["StackStatus"] not in ("CREATE_COMPLETE", "UPDATE_COMPLETE"):
            events = self._formation.describe_stack_events(StackName=self._id)["StackEvents"]
            raise AssertionError([event for event in events if "FAILED" in event["ResourceStatus"]])
        self.parameters = {each["ParameterKey"]: each["ParameterValue"] for each in stack["Parameters"]}
        self.outputs = {each["OutputKey"]: each["OutputValue"] for each in stack["Outputs"]}
        resources = self._formation.describe_stack_resources(StackName=self.name)["StackResources"]
        self.resources = {each["LogicalResourceId"]: each["PhysicalResourceId"] for each in resources}
        self.table = self.outputs["TableName"]
        self.bucket, _, self.root = self.outputs.get("Root", "").removeprefix("s3://").partition("/")
        # For `scratch-reaper` commands on this stack.
        self.env = self.aws.env | {"SCRATCH_REAPER_TABLE": self.table}

    def _settled(self) -> dict:
        def settled() -> dict | None:
            stack = self._formation.describe_stacks(StackName=self._id)["Stacks"][0]
            return None if stack["StackStatus"].endswith("IN_PROGRESS") else stack

        return wait_for(f"{self.name} to settle", settled)

    def operator_policy(self) -> dict:
        account, dead_letters = self.outputs["DeadLetterQueueUrl"].split("/")[-2:]
        words = {"REGION": REGION, "ACCOUNT": account, "STACK": self.name, "TABLE": self.table}
        return infra_policy(
            "operator", DEAD_LETTER_QUEUE=dead_letters, BUCKET=self.bucket, ROOT=self.root.rstrip("/"), **words
        )

    def function(self, function: str) -> str:
        return self.outputs[f"{function.title()}Function"]

    def invoke(self, function: str, event: dict | None = None) -> object:
        """Runs a function once and returns its answer. Its failure fails the test."""
        reply = self.aws.client("lambda").invoke(FunctionName=self.function(function), Payload=json.dumps(event or {}))
        answer = reply["Payload"].read().decode()
        assert "FunctionError" not in reply, f"{function} failed: {answer}\n" + "\n".join(self.log(function)[-20:])
        return json.loads(answer or "null")

    def round(self) -> None:
        """What the schedules do in a minute."""
        if self.parameters["Coordinators"]:
            self.invoke("poll")
        self.invoke("sweep")

    def minutes(self, clock: MovingClock, count: int) -> None:
        """What the schedules do in that time."""
        for _ in range(count):
            clock.advance(minutes=1)
            self.round()

    def role(self, function: str) -> Aws:
        """The account as a function's role sees it."""
        arn = self.aws.client("lambda").get_function_configuration(FunctionName=self.function(function))["Role"]
        keys = self.aws.client("sts").assume_role(RoleArn=arn, RoleSessionName="test")["Credentials"]
        return Aws(
            self.aws.url,
            AWS_ACCESS_KEY_ID=keys["AccessKeyId"],
            AWS_SECRET_ACCESS_KEY=keys["SecretAccessKey"],
            AWS_SESSION_TOKEN=keys["SessionToken"],
        )

    def stop_schedules(self) -> None:
        """From now on poll and sweep run only when invoked."""
        for rule in ("PollFunctionEachMinute", "SweepFunctionEachMinute"):
            self.aws.client("events").disable_rule(Name=self.resources[rule])

    def log(self, function: str) -> list[str]:
        pages = self.aws.client("logs").get_paginator("filter_log_events")
        events = pages.paginate(logGroupName=self.resources[f"{function.title()}Logs"]).search("events[].message")
        return [line for message in events for line in message.splitlines()]

    def metric(self, function: str, name: str) -> list[float]:
        """Each value that the function has logged for a metric, oldest first."""
        records = [json.loads(line) for line in self.log(function) if line.startswith("{")]
        return [record[name] for record in records if "Stack" in record and name in record]

    def tracks(self, key: str) -> bool:
        """Whether the key's directory has a row."""
        directory = key.rpartition("/")[0]
        return any(directory in json.dumps(row) for row in self.items("prefixes"))

    def items(self, partition: str) -> list[dict]:
        """The table's items in `prefixes`, `audit` or another partition."""
        pages = self.aws.client("dynamodb").get_paginator("scan").paginate(TableName=self.table, ConsistentRead=True)
        return [item for item in pages.search("Items") if item["pk"]["S"].split("#")[1] == partition]

    def put(self, key: str, size: int = 1024) -> str:
        self.aws.client("s3").put_object(Bucket=self.bucket, Key=self.root + key, Body=bytes(size))
        return key

    def keys(self) -> set[str]:
        pages = self.aws.client("s3").get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=self.root)
        return {entry["Key"].removeprefix(self.root) for page in pages for entry in page.get("Contents", [])}


def _request(name: str, parameters: dict[str, str], body: dict | None = None) -> dict:
    """What `sam deploy` would send: the template with each CodeUri replaced by the uploaded package."""
    body = body or template()
    for resource in body["Resources"].values():
        if resource["Type"] == "AWS::Serverless::Function":
            resource["Properties"]["CodeUri"] = dict(CODE)
    return {
        "StackName": name,
        "TemplateBody": json.dumps(body, separators=(",", ":")),
        "Parameters": [{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
        "Capabilities": ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"],
    }
