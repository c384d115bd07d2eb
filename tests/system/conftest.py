"""Fixtures for the tests that need real programs. `make system-test` installs those and builds the binaries."""

import os
import platform
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from support.clock import MovingClock
from support.impala import Cluster
from support.process import REPO, built, program, run, safe_env
from support.release import make_dist
from support.stack import Aws, Stack, ministack


@pytest.fixture(scope="session")
def reaper() -> Path:
    return built("scratch-reaper")


@pytest.fixture(scope="session")
def bootstrap(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The Lambda binary, stripped to fit a function's package."""
    path = tmp_path_factory.mktemp("lambda") / "bootstrap"
    run([program("strip"), "-o", path, built("scratch-reaper-lambda")], safe_env())
    return path


@pytest.fixture(scope="session")
def dist(reaper: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The release in $DIST, such as that of a full `make dist`; else one that is packed from the binaries at hand."""
    if "DIST" in os.environ:
        return REPO / os.environ["DIST"]
    out = tmp_path_factory.mktemp("dist")
    make_dist(FROM=reaper.parent, OUT=out)
    return out


@pytest.fixture(scope="session")
def archive(dist: Path) -> Path:
    [path] = dist.glob(f"scratch-reaper-*-{platform.machine()}-unknown-linux-gnu.tar.gz")
    return path


@pytest.fixture
def cluster() -> Iterator[Cluster]:
    stand_in = Cluster()
    yield stand_in
    stand_in.stop()


@pytest.fixture
def pair(cluster: Cluster) -> Cluster:
    for name in ("coordinator-0", "coordinator-1"):
        cluster.add(name, coordinator=True)
    return cluster


@pytest.fixture(scope="module")
def clock() -> MovingClock | None:
    """The real one. A file whose tests move time overrides this."""
    return None


@pytest.fixture(scope="module")
def aws(tmp_path_factory: pytest.TempPathFactory, clock: MovingClock | None) -> Iterator[Aws]:
    """A ministack for the tests of one file."""
    folder = tmp_path_factory.mktemp("ministack")
    with ministack(folder, clock) as account:
        yield account
    for unpacked in filter(Path.is_dir, folder.iterdir()):
        shutil.rmtree(unpacked, ignore_errors=True)


@pytest.fixture
def deploy(aws: Aws, bootstrap: Path) -> Iterator[Callable[..., Stack]]:
    """Deploys the template with the given parameters; without ScratchBucket, on a new bucket with EventBridge on."""
    aws.upload(bootstrap)
    stacks: list[Stack] = []

    def create(**parameters: str) -> Stack:
        if "ScratchBucket" not in parameters:
            parameters["ScratchBucket"] = aws.bucket()
        stacks.append(Stack.create(aws, parameters))
        return stacks[-1]

    yield create
    for stack in stacks:
        stack.delete()
