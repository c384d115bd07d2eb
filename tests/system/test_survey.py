"""`survey` on real stores, under its own IAM policy, and on a terminal."""

import json
import os
import pty
import subprocess
import termios
from contextlib import suppress

import pytest

from support.listing import listed
from support.process import run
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


def test_the_policy_is_enough(aws, reaper):
    s3, bucket = aws.client("s3"), aws.bucket(eventbridge=False)
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    s3.put_object(Bucket=bucket, Key=SPILL + "a", Body=BODY)
    upload = s3.create_multipart_upload(Bucket=bucket, Key="t/part-0")["UploadId"]
    s3.upload_part(Bucket=bucket, Key="t/part-0", UploadId=upload, PartNumber=1, Body=BODY)
    user = aws.user(infra_policy("survey", BUCKET=bucket))
    assert found(reaper, f"s3://{bucket}", user.env) == {"impala": ("a+b c/impala-scratch/", 1), "uploads": ("", 1)}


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
