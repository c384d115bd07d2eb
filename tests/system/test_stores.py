"""`sweep` on real MinIO, SeaweedFS and rclone servers. Nothing can be backdated, so the query grace is a second."""

import json
import shutil
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from support.guards import certificate, key_of
from support.impala import Cluster, unique_id
from support.process import REGION, free_port, program, run, safe_env, started, wait_for
from support.stack import infra_policy

KEY, SECRET = "test-key", "test-secret"
ROOT = "scratch/impala-scratch/"
BODY = b"spill"


def minio(folder: Path, port: int) -> tuple[list[object], dict[str, str]]:
    command = [program("minio"), "server", "--address", f"127.0.0.1:{port}", "--certs-dir", folder, folder / "data"]
    quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    return command, {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, **quiet}


def seaweedfs(folder: Path, port: int) -> tuple[list[object], dict[str, str]]:
    ports = ["s3.port.grpc", *(f"{part}.port{rpc}" for part in ("master", "volume", "filer") for rpc in ("", ".grpc"))]
    command = [
        *(program("weed"), "server", f"-dir={folder / 'data'}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-volume.max=500", "-volume.minFreeSpace=0"),
        *("-volume.preStopSeconds=0", "-s3", f"-s3.port={port}", "-s3.port.iceberg=0"),
        *(f"-{name}={free_port()}" for name in ports),
    ]
    return command, {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}


def rclone(folder: Path, port: int) -> tuple[list[object], dict[str, str]]:
    command = [program("rclone"), "serve", "s3", folder / "data", "--addr", f"127.0.0.1:{port}"]
    return [*command, "--auth-key", f"{KEY},{SECRET}"], {}


class Bucket:
    def __init__(self, endpoint: str, reaper: Path) -> None:
        self.name = f"lake-{uuid.uuid4().hex[:8]}"
        self.reaper = reaper
        self.env = safe_env(AWS_ENDPOINT_URL=endpoint, AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET)
        config = Config(s3={"addressing_style": "path"}, proxies={}, request_checksum_calculation="when_required")
        self.s3 = boto3.Session(KEY, SECRET, region_name=REGION).client("s3", endpoint_url=endpoint, config=config)
        self.s3.create_bucket(Bucket=self.name)

    def enable_versioning(self) -> None:
        self.s3.put_bucket_versioning(Bucket=self.name, VersioningConfiguration={"Status": "Enabled"})

    def put(self, *keys: str) -> set[str]:
        def put_one(key: str) -> None:
            self.s3.put_object(Bucket=self.name, Key=key, Body=b"" if key.endswith("/") else BODY)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(put_one, keys))
        return set(keys)

    def begin_upload(self, key: str) -> dict[str, str]:
        upload = {"Bucket": self.name, "Key": key}
        upload["UploadId"] = self.s3.create_multipart_upload(**upload)["UploadId"]
        self.s3.upload_part(**upload, PartNumber=1, Body=BODY)
        return upload

    def is_open(self, upload: dict[str, str]) -> bool:
        listed = self.s3.list_multipart_uploads(Bucket=self.name, Prefix=upload["Key"]).get("Uploads", [])
        return upload["UploadId"] in [other["UploadId"] for other in listed]

    def keys(self) -> set[str]:
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return {entry["Key"] for page in pages for entry in page.get("Contents", [])}

    def versions(self) -> list[str]:
        """The key of each version and delete marker."""
        pages = self.s3.get_paginator("list_object_versions").paginate(Bucket=self.name)
        return sorted(v["Key"] for page in pages for v in page.get("Versions", []) + page.get("DeleteMarkers", []))

    def sweep_command(self, *flags: str) -> list[object]:
        return [self.reaper, "sweep", f"s3a://{self.name}/scratch", "--query-grace", "1s", "--json", *flags]

    def sweep(self, *flags: str) -> dict:
        report = json.loads(run(self.sweep_command(*flags), self.env).stdout)
        assert not report["errors"]
        return report

    def plan_then_delete(self, *flags: str, may_warn: tuple[str, ...] = ()) -> dict:
        """Waits out the query grace, and checks that the delete frees what the dry run said."""

        def settled() -> dict | None:
            plan = self.sweep(*flags)
            reasons = [entry["reason"] for entry in plan["prefixes"] + plan["host_markers"]]
            return None if "recently-written" in reasons else plan

        plan = wait_for("the query grace to pass", settled, limit=60)
        done = self.sweep(*flags, "--delete")
        assert done["freed_bytes"] == plan["freed_bytes"]
        assert [warning for warning in done["warnings"] if not warning.startswith(may_warn)] == []
        return done


@contextmanager
def serving(server, folder: Path, reaper: Path) -> Iterator[str]:
    port = free_port()
    (folder / "data").mkdir()
    command, env = server(folder, port)
    url = f"http://127.0.0.1:{port}"

    def takes_writes() -> bool:
        try:
            return bool(Bucket(url, reaper).put("ready"))
        except (BotoCoreError, ClientError):
            return False

    with started(command, folder / "server.log", safe_env(HOME=str(folder), **env), port):
        wait_for("the store to take writes", takes_writes)
        yield url
    shutil.rmtree(folder / "data", ignore_errors=True)


@pytest.fixture(scope="module", params=[minio, seaweedfs], ids=lambda server: server.__name__)
def endpoint(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory, reaper: Path) -> Iterator[str]:
    with serving(request.param, tmp_path_factory.mktemp("store"), reaper) as url:
        yield url


@pytest.fixture
def bucket(endpoint: str, reaper: Path) -> Bucket:
    return Bucket(endpoint, reaper)


class Scratch:
    """A coordinator, and the directories of a running and an ended query on one executor."""

    def __init__(self, cluster: Cluster) -> None:
        coordinator, self.executor = cluster.add("coordinator-1", coordinator=True), cluster.add("executor-1")
        self.evidence = ("--coordinator", coordinator.url)
        self.live, self.dead = self.prefix(coordinator.begin_query()), self.prefix(unique_id())

    def prefix(self, query: str, *, with_host: bool = True) -> str:
        return ROOT + self.executor.spill_key(query, with_host=with_host).rpartition("/")[0] + "/"


@pytest.fixture
def scratch(cluster: Cluster) -> Scratch:
    return Scratch(cluster)


def test_an_ended_query_goes_and_live_and_foreign_data_stay(bucket: Bucket, scratch: Scratch) -> None:
    stays = bucket.put(scratch.live + "a", ROOT + "README", ROOT + "backup/x/dump", "scratch/impala-scratch-2/a")
    bucket.put(scratch.dead + "a", scratch.dead + "deep/b", scratch.prefix(unique_id(), with_host=False) + "c")
    done = bucket.plan_then_delete(*scratch.evidence)
    assert (bucket.keys(), done["freed_bytes"]) == (stays, 3 * len(BODY))
    assert bucket.sweep(*scratch.evidence, "--delete")["freed_objects"] == 0


def test_every_version_and_delete_marker_goes(bucket: Bucket, scratch: Scratch) -> None:
    bucket.put(scratch.dead + "from-before-versioning")
    bucket.enable_versioning()
    for _ in range(2):
        bucket.put(scratch.live + "a", scratch.dead + "a", scratch.dead + "removed")
    bucket.s3.delete_object(Bucket=bucket.name, Key=scratch.dead + "removed")
    done = bucket.plan_then_delete(*scratch.evidence)
    assert (bucket.versions(), done["freed_bytes"]) == ([scratch.live + "a"] * 2, 5 * len(BODY))


def test_keep_versions_leaves_each_version_behind_a_marker(bucket: Bucket, scratch: Scratch) -> None:
    bucket.enable_versioning()
    bucket.put(scratch.dead + "a")
    bucket.plan_then_delete(*scratch.evidence, "--keep-versions")
    assert (bucket.keys(), bucket.versions()) == (set(), [scratch.dead + "a"] * 2)


def test_only_an_ended_querys_uploads_are_aborted(bucket: Bucket, scratch: Scratch, endpoint: str) -> None:
    neighbour = Bucket(endpoint, bucket.reaper)
    uploads = [bucket.begin_upload(key) for key in (scratch.dead + "a b+é", scratch.live + "a", "warehouse/a")]
    same_key_elsewhere = neighbour.begin_upload(scratch.dead + "other")
    done = bucket.plan_then_delete(*scratch.evidence)
    assert [bucket.is_open(upload) for upload in uploads] == [False, True, True]
    assert neighbour.is_open(same_key_elsewhere)
    assert done["freed_bytes"] == len(BODY)


@pytest.mark.parametrize("versioned", [False, True], ids=["plain", "versioned"])
def test_a_dead_hosts_markers_go_and_the_roots_stays(bucket: Bucket, scratch: Scratch, versioned: bool) -> None:
    if versioned:
        bucket.enable_versioning()
    gone = scratch.dead.replace("executor-1", "executor")
    for key in (ROOT, f"{ROOT}executor/", gone, gone + "empty/", gone + "full/", gone + "full/a", scratch.live + "a"):
        bucket.put(key)
    dry_run = bucket.sweep_command("--dead-host", "executor")
    wait_for("its last write to be old enough", lambda: "is not dead" not in run(dry_run, bucket.env, None).stderr)
    bucket.plan_then_delete("--dead-host", "executor")
    assert [key for key in [*bucket.keys(), *bucket.versions()] if key.startswith(f"{ROOT}executor/")] == []
    for key in (ROOT, scratch.live + "a"):
        bucket.s3.head_object(Bucket=bucket.name, Key=key)


@pytest.mark.parametrize("versioned", [False, True], ids=["plain", "versioned"])
def test_keys_with_any_characters_go(bucket: Bucket, scratch: Scratch, versioned: bool) -> None:
    if versioned:
        bucket.enable_versioning()
    names = [
        "a b",
        "a+b",
        "a%3Ab",
        "a%",
        "é<&>\"'",
        " padded ",
        "tab\there",
        "line\nbreak",
        "control\x10",
        "?#=;",
        "😀",
    ]
    stays = bucket.put(scratch.live + "a+b", scratch.live + "a b")
    bucket.put(*(scratch.dead + name for name in names))
    done = bucket.plan_then_delete(*scratch.evidence)
    assert (bucket.keys(), done["freed_bytes"]) == (stays, len(names) * len(BODY))
    assert len(bucket.versions()) == len(stays)


@pytest.mark.parametrize("versioned", [False, True], ids=["plain", "versioned"])
def test_listings_of_more_than_a_page_are_followed(bucket: Bucket, scratch: Scratch, versioned: bool) -> None:
    if versioned:
        bucket.enable_versioning()
    stays = bucket.put(*(f"{scratch.live}{n}" for n in range(20)))
    small = [scratch.prefix(unique_id(), with_host=n % 2 == 0) + "a" for n in range(150)]
    gone = bucket.put(*(f"{scratch.dead}a+b {n}" for n in range(1100)), *small)
    done = bucket.plan_then_delete(*scratch.evidence)
    assert (bucket.keys(), done["freed_bytes"]) == (stays, len(gone) * len(BODY))
    assert len(bucket.versions()) == len(stays)


def test_a_version_that_the_store_cannot_name_is_freed_or_warned_of(bucket: Bucket, scratch: Scratch) -> None:
    bucket.enable_versioning()
    [key] = bucket.put(scratch.dead + "control\x10")
    bucket.s3.delete_object(Bucket=bucket.name, Key=key)
    done = wait_for("a delete", lambda: (r := bucket.sweep(*scratch.evidence, "--delete"))["freed_objects"] and r)
    assert bool(bucket.versions()) == any("garbles" in warning for warning in done["warnings"])


def test_a_missing_bucket_and_a_wrong_secret_each_get_a_one_line_cause(bucket: Bucket) -> None:
    for name, secret, cause in [("missing", SECRET, "does not exist"), (bucket.name, "wrong", "were refused")]:
        command = [bucket.reaper, "sweep", f"s3a://{name}/scratch", "--cluster-stopped"]
        [line] = run(command, {**bucket.env, "AWS_SECRET_ACCESS_KEY": secret}, status=1).stderr.splitlines()
        assert cause in line


def test_rclone_is_cleared_though_it_has_no_versions_and_may_refuse_to_list_uploads(
    reaper: Path, scratch: Scratch, tmp_path: Path
) -> None:
    with serving(rclone, tmp_path, reaper) as url:
        bucket = Bucket(url, reaper)
        stays = bucket.put(scratch.live + "a+b", ROOT + "README", "scratch/impala-scratch-2/a")
        names = ["a b", "a+b", "a%3Ab", "é<&>", "deep/a", *map(str, range(1100))]
        bucket.put(*(scratch.dead + name for name in names))
        done = bucket.plan_then_delete(*scratch.evidence, may_warn=("unfinished uploads",))
        assert (bucket.keys(), done["freed_bytes"]) == (stays, len(names) * len(BODY))

        uploads = [bucket.begin_upload(prefix + "part") for prefix in (scratch.dead, scratch.live)]
        bucket.plan_then_delete(*scratch.evidence)
        assert [bucket.is_open(upload) for upload in uploads] == [False, True]


def test_a_private_ca_is_trusted_only_from_the_bundle(reaper: Path, tmp_path: Path) -> None:
    ca, other, port = certificate(tmp_path, "ca"), certificate(tmp_path, "other"), free_port()
    own = certificate(tmp_path, "server", ca=ca)
    (tmp_path / "data/lake").mkdir(parents=True)
    (tmp_path / "config").write_text(f"[default]\nca_bundle = {ca}\n")
    server = [*rclone(tmp_path, port)[0], "--cert", own, "--key", key_of(own)]
    env = safe_env(AWS_ENDPOINT_URL=f"https://localhost:{port}", AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET)
    sweep = [reaper, "sweep", "s3a://lake/scratch", "--cluster-stopped"]
    with started(server, tmp_path / "server.log", safe_env(HOME=str(tmp_path)), port):
        run(sweep, env | {"AWS_CA_BUNDLE": str(ca)})
        run(sweep, env | {"AWS_CONFIG_FILE": str(tmp_path / "config")})
        for settings, cause in [
            ({"SSL_CERT_FILE": str(other)}, "unknown CA; set AWS_CA_BUNDLE"),
            ({"SSL_CERT_FILE": str(ca), "AWS_CA_BUNDLE": str(other)}, "unknown CA"),
            ({"AWS_CA_BUNDLE": str(ca), "AWS_ENDPOINT_URL": f"https://127.0.0.1:{port}"}, "certificate's names"),
        ]:
            assert cause in run(sweep, env | settings, status=1).stderr


def test_minio_takes_the_policies_for_a_survey_and_a_one_shot(tmp_path: Path, reaper: Path, scratch: Scratch) -> None:
    with serving(minio, tmp_path, reaper) as url:
        bucket = Bucket(url, reaper)
        stays = bucket.put(scratch.live + "a")
        bucket.put(scratch.dead + "a")
        sts = boto3.Session(KEY, SECRET, region_name=REGION).client("sts", endpoint_url=url, config=Config(proxies={}))

        def limited_to(name: str) -> dict[str, str]:
            policy = json.dumps(infra_policy(name, BUCKET=bucket.name, ROOT=ROOT.rstrip("/")))
            role = {"RoleArn": "arn:aws:iam::0:role/unused", "RoleSessionName": "test"}
            keys = sts.assume_role(**role, Policy=policy)["Credentials"]
            names = {"AWS_ACCESS_KEY_ID": "AccessKeyId", "AWS_SECRET_ACCESS_KEY": "SecretAccessKey"}
            names["AWS_SESSION_TOKEN"] = "SessionToken"
            return bucket.env | {variable: keys[field] for variable, field in names.items()}

        found = json.loads(run([reaper, "survey", f"s3://{bucket.name}", "--json"], limited_to("survey")).stdout)
        assert len(found["roots"]) == 1
        bucket.env = limited_to("one-shot")
        bucket.plan_then_delete(*scratch.evidence)
        assert bucket.keys() == stays
