"""`survey` on real stores, under its own IAM policy, and on a terminal."""

import json
import os
import pty
import subprocess
import termios
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from support.listing import listed
from support.process import program, run, wait_for
from support.stack import infra_policy
from test_stores import BODY, Bucket, minio, seaweedfs, serving

SPILL = f"a+b c/impala-scratch/host/{1:016x}_{2:016x}_{3:016x}_{4:016x}/"


def found(reaper, url: str, env: dict[str, str], *flags: str) -> dict[str, tuple[str, int]]:
    report = json.loads(run([reaper, "survey", url, "--json", *flags], env).stdout)
    assert report["warnings"] == []
    return {root["kind"]: (root["url"].split("/", 3)[3], root["bytes"] // len(BODY)) for root in report["roots"]}


@pytest.mark.parametrize("server", [minio, seaweedfs])
def test_roots_versions_and_uploads_are_counted_on_a_real_store(server, tmp_path, reaper):
    with serving(server, tmp_path, reaper) as endpoint:
        bucket, other = Bucket(endpoint, reaper), Bucket(endpoint, reaper)
        bucket.enable_versioning()
        bucket.put(*(f"{n:06x}.20260105_090000_00001_s3s2k.external-exchange-1.0/0/committed" for n in range(20)))
        bucket.put(SPILL + "a", "t/day=1/part-0.parquet", "t/_temporary/0/part-0.parquet")
        bucket.put(SPILL + "a")
        for key in (SPILL + "b", "t/day=1/part-1.parquet"):
            bucket.begin_upload(key)
        other.begin_upload(SPILL + "c")
        impala = {"impala": ("a+b c/impala-scratch/", 3)}
        rest = {"trino": ("", 20), "write-staging": ("t/_temporary/", 1), "uploads": ("", 1)}
        for flags in ((), ("--deep",)):
            assert found(reaper, f"s3://{bucket.name}", bucket.env, *flags) == impala | rest
        assert found(reaper, f"s3://{bucket.name}/a+b c", bucket.env) == impala


def put_aged(bucket: Bucket, key: str, days: int) -> None:
    """MinIO takes an object's date from the header with which it replicates."""

    def backdate(request, **_) -> None:
        request.headers["x-minio-source-mtime"] = f"{datetime.now(UTC) - timedelta(days):%Y-%m-%dT%H:%M:%SZ}"

    bucket.s3.meta.events.register("before-sign.s3.PutObject", backdate)
    bucket.s3.put_object(Bucket=bucket.name, Key=key, Body=BODY)
    bucket.s3.meta.events.unregister("before-sign.s3.PutObject", backdate)


def test_on_minio_the_drafted_rules_expire_old_scratch_and_nothing_else(tmp_path, reaper):
    def scanning_fast(folder, port):
        command, env = minio(folder, port)
        return command, env | {"MINIO_SCANNER_SPEED": "fastest"}

    def survey(*flags: str) -> subprocess.CompletedProcess[str]:
        return run([reaper, "survey", f"s3://{bucket.name}", "--json", *flags], bucket.env, cwd=tmp_path)

    def coverage() -> dict[str, str]:
        return {root["url"].split("/", 3)[3]: root["lifecycle"] for root in json.loads(survey().stdout)["roots"]}

    def rules() -> list[dict]:
        return bucket.s3.get_bucket_lifecycle_configuration(Bucket=bucket.name)["Rules"]

    spool = "0a1b2c.20260105_090000_00001_s3s2k.external-exchange-1.0/0/"
    expiring = {SPILL + "old": 20, f"spool/{spool}old": 110, SPILL + "rewritten": 9}
    staying = {SPILL + "young": 12, f"spool/{spool}young": 99, f"mixed/{spool}old": 400, SPILL + "rewritten": 5}
    staying |= dict.fromkeys(["mixed/t/day=1/0.parq", "a+b c/t/0.parq", "spool2/t/0.parq", "logs/untagged"], 400)
    tagged = {"And": {"Prefix": "logs/", "Tags": [{"Key": "k", "Value": "v"}]}}
    theirs = [
        {"ID": "logs", "Status": "Enabled", "Filter": tagged, "Expiration": {"Days": 1}},
        {"ID": "off", "Status": "Disabled", "Filter": {"Prefix": ""}, "Expiration": {"Days": 1}},
    ]
    with serving(scanning_fast, tmp_path, reaper) as endpoint:
        bucket = Bucket(endpoint, reaper)
        bucket.enable_versioning()
        for key, days in [*expiring.items(), *staying.items()]:
            put_aged(bucket, key, days)
        bucket.s3.put_bucket_lifecycle_configuration(Bucket=bucket.name, LifecycleConfiguration={"Rules": theirs})
        before = rules()
        assert set(coverage().values()) == {"none"}

        command = survey("--write-lifecycle", "rules.json").stderr.split(": aws ")[1].split()
        assert rules() == before
        run([program("aws"), *command], bucket.env, cwd=tmp_path)
        assert rules()[:2] == before and len(rules()) == 4
        wait_for("the scratch to expire", lambda: bucket.keys() == set(staying), 120)
        wait_for("the old version to go", lambda: bucket.versions().count(SPILL + "rewritten") == 1, 120)
        assert coverage() == {"a+b c/impala-scratch/": "covered", "spool/": "covered", "mixed/": "none"}
        assert "nothing to apply" in survey("--write-lifecycle", "again.json").stderr
        assert bucket.keys() == set(staying)


def test_on_minio_scratch_is_found_behind_a_tables_files(tmp_path, reaper):
    with serving(minio, tmp_path, reaper) as endpoint:
        for is_versioned in (False, True):
            bucket = Bucket(endpoint, reaper)
            if is_versioned:
                bucket.enable_versioning()
            bucket.put(*(f"t/{n:06}_0" for n in range(1001)), f"t/{SPILL}a", "t/env=prod/_temporary/a")
            report = json.loads(run([reaper, "survey", f"s3://{bucket.name}", "--json"], bucket.env).stdout)
            assert ([root["kind"] for root in report["roots"]], report["complete"]) == (
                ["impala", "write-staging"],
                False,
            )


def test_the_policy_is_enough(aws, reaper):
    s3, bucket = aws.client("s3"), aws.bucket(eventbridge=False)
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    s3.put_object(Bucket=bucket, Key=SPILL + "a", Body=BODY)
    upload = s3.create_multipart_upload(Bucket=bucket, Key="t/part-0")["UploadId"]
    s3.upload_part(Bucket=bucket, Key="t/part-0", UploadId=upload, PartNumber=1, Body=BODY)
    user = aws.user(infra_policy("survey", BUCKET=bucket))
    assert found(reaper, f"s3://{bucket}", user.env) == {"impala": ("a+b c/impala-scratch/", 1), "uploads": ("", 1)}
    assert "which no rule frees" in run([reaper, "survey", f"s3://{bucket}"], user.env).stdout


def test_a_terminal_shows_progress_and_standard_output_has_none(reaper):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    command, shown = [reaper, "survey", "s3://lake", "--json"], b""
    with (
        listed({SPILL + "a": (1, 1)}) as env,
        subprocess.Popen(command, env=env | {"TERM": "xterm"}, stdout=subprocess.PIPE, stderr=terminal) as child,
    ):
        os.close(terminal)
        # Linux reports a terminal whose program has ended as an error.
        with suppress(OSError), open(screen, "rb", buffering=0) as reader:
            while more := reader.read(4096):
                shown += more
        report = json.load(child.stdout)
    assert b"Surveying" in shown and b"requests" in shown and report["complete"]


def test_a_store_that_cannot_begin_after_a_key_is_not_read_in_a_circle(reaper):
    with listed({f"t/part-{n:04}": (1, 1) for n in range(1500)} | {"t/" + SPILL + "a": (1, 1)}) as env:
        report = json.loads(run([reaper, "survey", "s3://lake", "--json"], env).stdout)
    assert ([root["bytes"] for root in report["roots"]], report["complete"]) == ([1], False) and report["requests"] < 20
