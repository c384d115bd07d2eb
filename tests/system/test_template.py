"""What the template creates from its parameters, and what it refuses."""

import json
import re

import pytest
from botocore.exceptions import ClientError
from ministack.services.cloudformation import engine

from support.stack import Stack, template

FUNCTIONS = ("ingest", "poll", "sweep")
VPC = {"SubnetIds": "subnet-0a1,subnet-0b2", "SecurityGroupIds": "sg-0c3"}


def configuration(stack: Stack, function: str) -> dict:
    return stack.aws.client("lambda").get_function_configuration(FunctionName=stack.function(function))


def declared(stack: Stack, name: str) -> dict[str, object]:
    """A property of each resource that has it, after SAM's transform and the conditions.

    This is for the properties that ministack accepts and then forgets.
    """
    body = stack.aws.client("cloudformation").get_template(StackName=stack.name, TemplateStage="Processed")
    processed = body["TemplateBody"]
    parameters = {key: {"Value": value} for key, value in stack.parameters.items()}
    conditions = engine._evaluate_conditions(processed, parameters)
    found = {
        logical: processed["Resources"][logical]["Properties"].get(name, {"Ref": "AWS::NoValue"})
        for logical in stack.resources
    }
    return engine._resolve_refs(found, {}, parameters, conditions, {}, stack.name, "")


def resources(kind: str) -> list[dict]:
    return [each["Properties"] for each in template()["Resources"].values() if each["Type"] == kind]


def alarms(stack: Stack) -> list[dict]:
    return stack.aws.client("cloudwatch").describe_alarms(AlarmNamePrefix=stack.name)["MetricAlarms"]


@pytest.mark.parametrize(
    ("parameters", "root"),
    [
        ({}, "impala-scratch/"),
        ({"ScratchPath": "/"}, "impala-scratch/"),
        ({"ScratchPath": "/scratch/impala-test/"}, "scratch/impala-test/impala-scratch/"),
        ({"ScratchPath": "my scratch/a+b=é"}, "my scratch/a+b=é/impala-scratch/"),
        ({"ScratchPath": "spool", "Engine": "trino"}, "spool/"),
        ({"Engine": "trino"}, ""),
        ({"ScratchPath": "/spill/", "Layout": "(?<query>[^/]+)/", "Files": "block-[0-9]+"}, "spill/"),
    ],
)
def test_the_template_and_the_binary_agree_on_the_root(deploy, parameters, root):
    stack = deploy(**parameters)
    assert stack.root == root
    rule = stack.aws.client("events").describe_rule(Name=stack.resources["ObjectCreatedRule"])
    encoded = root.replace("+", "%2B").replace(" ", "+").replace("=", "%3D")
    assert json.loads(rule["EventPattern"])["detail"]["object"]["key"] == [{"prefix": root}, {"prefix": encoded}]
    # The first sweep lists the root, which its role may do only if both mean the same one.
    stack.stop_schedules()
    assert stack.invoke("sweep")["FailedDeletes"] == 0


def test_a_sweeper_pointed_outside_its_root_is_refused_and_reports_it(aws, deploy):
    stack = deploy(ScratchPath="ours")
    stack.stop_schedules()
    variables = configuration(stack, "sweep")["Environment"]["Variables"] | {"SCRATCH_REAPER_PATH": "theirs"}
    aws.client("lambda").update_function_configuration(
        FunctionName=stack.function("sweep"), Environment={"Variables": variables}
    )
    assert stack.invoke("sweep")["FailedDeletes"] > 0
    assert [line for line in stack.log("sweep") if "AccessDenied" in line]


@pytest.mark.parametrize(
    "parameters",
    [
        *({"ScratchPath": path} for path in ("*", "a/b?", "${aws:username}", "a//b", "s3a://b/p", "p:150G", " a")),
        {"ScratchPath": "/", "Layout": "(?<query>[^/]+)/"},
        {"Engine": "doris", "ScratchPath": "spill"},
        {"Files": "[0-9]+"},
        *({"ScratchBucket": bucket} for bucket in ("", "*", "s3://bucket", "bucket/path", "fast--use1-az4--x-s3")),
        {"ScratchBucket": "spill-hrzrlukc5m36ft7okagglf3gmwluquse1b-s3alias"},
        *({name: "0m 0s"} for name in ("QueryGrace", "HostTimeout", "OrphanAge", "ClusterTimeout", "ScanInterval")),
        {"Coordinators": "https://a:25000,https://user:secret@b:25000"},
        {"Mode": "Delete"},
        {"QueryGrace": "5"},
        {"HostTimeout": "never"},
        {"OrphanAge": " "},
        {"ClusterTimeout": "never 1d"},
        {"MaxDeleteRate": "-1"},
        *({"MaxDeleteBytes": size} for size in ("0", "0.0GB", "lots", "5Gi")),
        {"SubnetIds": "subnet-0a1"},
        {"VpcFunctions": "all"},
        {"CoordinatorSecret": "arn:aws:secretsmanager:us-east-1:000000000000:secret:*"},
        {"KerberosLayer": "arn:aws:lambda:us-east-1:000000000000:layer:krb5"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_refused_by_name_before_anything_is_created(aws, parameters):
    with pytest.raises(ClientError, match=next(iter(parameters))):
        Stack.create(aws, {"ScratchBucket": "scratch"} | parameters)


def test_the_bucket_alone_gives_a_dry_run_on_arm64_with_no_poller_and_no_vpc(deploy):
    stack = deploy()
    functions = [configuration(stack, function) for function in FUNCTIONS]
    assert len({function["Role"] for function in functions}) == 3
    for function in functions:
        assert (function["Runtime"], function["Architectures"]) == ("provided.al2023", ["arm64"])
        assert function["Environment"]["Variables"]["SCRATCH_REAPER_MODE"] == "dry-run"
    for optional in ("VpcConfig", "ManagedPolicyArns", "PermissionsBoundary", "KmsKeyArn", "SSESpecification"):
        assert declared(stack, optional) == {}
    assert declared(stack, "Layers") == {}
    rules = [stack.resources[f"{function}FunctionEachMinute"] for function in ("Poll", "Sweep")]
    assert [stack.aws.client("events").describe_rule(Name=rule)["State"] for rule in rules] == ["DISABLED", "ENABLED"]
    groups = stack.aws.client("logs").describe_log_groups(logGroupNamePrefix=f"/aws/lambda/{stack.name}")["logGroups"]
    assert [int(group["retentionInDays"]) for group in groups] == [30] * 3
    assert [alarm.get("AlarmActions", []) for alarm in alarms(stack)] == [[]] * 4
    assert "Dashboard" not in stack.resources and "DashboardName" not in stack.outputs


def test_the_sweeper_alone_gets_the_memory_that_is_asked_for(deploy):
    stack = deploy(SweepMemory="2048")
    sizes = {function: int(configuration(stack, function)["MemorySize"]) for function in FUNCTIONS}
    assert sizes == {"ingest": 128, "poll": 256, "sweep": 2048}


@pytest.mark.parametrize(("choice", "inside"), [("poller", {"Poll"}), ("all", {"Ingest", "Poll", "Sweep"})])
def test_only_the_functions_in_the_vpc_may_attach_to_it(deploy, choice, inside):
    stack = deploy(VpcFunctions=choice, **VPC)
    vpc = {"SubnetIds": ["subnet-0a1", "subnet-0b2"], "SecurityGroupIds": ["sg-0c3"]}
    assert declared(stack, "VpcConfig") == {f"{function}Function": vpc for function in inside}
    assert declared(stack, "ManagedPolicyArns") == {f"{function}Role": ["NetworkPolicy"] for function in inside}


def test_the_key_encrypts_everything_that_the_stack_stores(aws, deploy):
    key = aws.client("kms").create_key()["KeyMetadata"]["Arn"]
    stack = deploy(KmsKey=key, AlarmEmail="team@example.com")
    assert declared(stack, "SSESpecification")["Table"]["KMSMasterKeyId"] == key
    assert declared(stack, "KmsMasterKeyId") == dict.fromkeys(["Queue", "DeadLetterQueue", "EmailTopic"], key)
    assert declared(stack, "SqsManagedSseEnabled") == {}
    assert declared(stack, "KmsKeyId") == {f"{function.title()}Logs": key for function in FUNCTIONS}
    assert declared(stack, "KmsKeyArn") == {f"{function.title()}Function": key for function in FUNCTIONS}


def test_each_role_may_use_the_keys_that_its_calls_need_and_only_through_those_services(aws, deploy):
    ours, buckets = (aws.client("kms").create_key()["KeyMetadata"]["Arn"] for _ in range(2))
    granted = {
        role: {
            (each["Resource"], service)
            for each in policies[0]["PolicyDocument"]["Statement"]
            if "kms:Decrypt" in each["Action"]
            for service in re.findall(
                r"(\w+)\.[\w-]+\.amazonaws", str(each["Condition"]["StringEquals"]["kms:ViaService"])
            )
        }
        for role, policies in declared(deploy(KmsKey=ours, BucketKmsKey=buckets), "Policies").items()
    }
    common = {(ours, service) for service in ("logs", "dynamodb", "sqs")}
    assert granted == {
        "IngestRole": common,
        "PollRole": common,
        "SweepRole": common | {(buckets, "s3")},
    }


def test_the_sweeper_may_use_any_key_but_only_for_its_own_topics(aws, deploy):
    topic = aws.client("sns").create_topic(Name="encrypted")["TopicArn"]
    stack = deploy(AlarmTopic=topic, AlarmEmail="team@example.com")
    statements = declared(stack, "Policies")["SweepRole"][0]["PolicyDocument"]["Statement"]
    [use] = [each for each in statements if "kms:Decrypt" in each["Action"]]
    assert use["Action"] == ["kms:GenerateDataKey*", "kms:Decrypt"]
    assert use["Condition"] == {
        "StringLike": {"kms:ViaService": "sns.*.amazonaws.com"},
        "StringEquals": {"kms:EncryptionContext:aws:sns:topicArn": [topic, "EmailTopic"]},
    }


def test_ingest_is_capped_and_a_failing_rule_has_an_alarm(deploy):
    stack = deploy()
    assert declared(stack, "ScalingConfig") == {"IngestFromQueue": {"MaximumConcurrency": 2}}
    window = declared(stack, "MaximumBatchingWindowInSeconds")["IngestFromQueue"]
    assert declared(stack, "VisibilityTimeout")["Queue"] >= 6 * declared(stack, "Timeout")["IngestFunction"] + window
    watched = [alarm["Dimensions"] for alarm in alarms(stack) if alarm["MetricName"] == "FailedInvocations"]
    assert watched == [[{"Name": "RuleName", "Value": stack.resources["ObjectCreatedRule"]}]]


@pytest.mark.parametrize(("route", "more"), [("notification", ["dead-letters"]), ("none", [])])
def test_a_route_has_only_its_own_alarms(deploy, route, more):
    stack = deploy(Events=route, Metrics="true")
    names = sorted(alarm["AlarmName"].removeprefix(f"{stack.name}-") for alarm in alarms(stack))
    assert names == [*more, "needs-attention", "no-sweep"]
    body = stack.aws.client("cloudwatch").get_dashboard(DashboardName=stack.outputs["DashboardName"])["DashboardBody"]
    assert len(json.loads(body)["widgets"][0]["properties"]["alarms"]) == len(names)


def test_both_queues_of_sites_get_the_concurrency_that_is_asked_for(deploy):
    scaling = declared(deploy(ScratchRoots="lake/spill/", SiteConcurrency="7"), "ScalingConfig")
    assert [int(scaling[f"{each}FromQueue"]["MaximumConcurrency"]) for each in ("Poll", "Sweep")] == [7, 7]


def test_a_first_creation_that_rolls_back_leaves_no_table(aws, bootstrap):
    aws.upload(bootstrap)
    before = aws.client("dynamodb").list_tables()["TableNames"]
    aws.client("ssm").put_parameter(Name="taken", Type="String", Value="x")
    clash = {"Name": "taken", "Type": "String", "Value": {"Ref": "Table"}}
    body = template()
    body["Resources"]["Clash"] = {"Type": "AWS::SSM::Parameter", "Properties": clash}
    with pytest.raises(AssertionError, match="Clash"):
        Stack.create(aws, {"ScratchBucket": "scratch"}, name="taken", body=body)
    events = aws.client("cloudformation").describe_stack_events(StackName="taken")["StackEvents"]
    assert ("Table", "CREATE_COMPLETE") in {(each["LogicalResourceId"], each["ResourceStatus"]) for each in events}
    assert aws.client("dynamodb").list_tables()["TableNames"] == before


def test_the_poller_alone_gets_the_kerberos_layer(aws, deploy):
    empty_zip = b"PK\x05\x06" + bytes(18)
    layer = aws.client("lambda").publish_layer_version(LayerName="krb5", Content={"ZipFile": empty_zip})
    stack = deploy(KerberosLayer=layer["LayerVersionArn"])
    assert declared(stack, "Layers") == {"PollFunction": [layer["LayerVersionArn"]]}


def test_the_boundary_is_on_every_role(deploy):
    boundary = "arn:aws:iam::000000000000:policy/boundary"
    roles = declared(deploy(PermissionsBoundary=boundary), "PermissionsBoundary")
    assert list(roles.values()) == [boundary] * len(resources("AWS::IAM::Role"))


def test_every_alarm_goes_to_the_topic_and_the_email_and_is_on_the_dashboard(aws, deploy):
    topic = aws.client("sns").create_topic(Name="pager")["TopicArn"]
    stack = deploy(AlarmTopic=topic, AlarmEmail="team@example.com", Metrics="true")
    assert {tuple(alarm["AlarmActions"]) for alarm in alarms(stack)} == {(topic, stack.resources["EmailTopic"])}
    body = aws.client("cloudwatch").get_dashboard(DashboardName=stack.outputs["DashboardName"])["DashboardBody"]
    shown = json.loads(body)["widgets"][0]["properties"]["alarms"]
    assert sorted(shown) == sorted(alarm["AlarmArn"] for alarm in alarms(stack))


def test_deleting_the_stack_leaves_the_bucket_and_the_table(aws, deploy):
    stack = deploy(Mode="delete")
    key = stack.put("left/behind")
    stack.delete()
    assert stack.keys() == {key}
    assert "EventBridgeConfiguration" in aws.client("s3").get_bucket_notification_configuration(Bucket=stack.bucket)
    assert aws.client("dynamodb").describe_table(TableName=stack.table)["Table"]["TableStatus"] == "ACTIVE"
    with pytest.raises(ClientError, match="ResourceNotFound"):
        configuration(stack, "sweep")
