"""`make dist`, and a machine on which what it made is used."""

import json
import os
import shutil
import time
from pathlib import Path

from support.process import REPO, TOOLS, run


def make_dist(status: int = 0, **variables: object) -> str:
    """Returns what it wrote to standard error."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    words = [f"{name}={value}" for name, value in variables.items()]
    return run(["make", "dist", f"TOOLS={TOOLS}", *words], env, status, cwd=REPO).stderr


def unpack(archive: Path, into: Path) -> Path:
    into.mkdir(exist_ok=True)
    shutil.unpack_archive(archive, into, filter="data")
    [folder] = into.iterdir()
    return folder


def without_rust(env: dict[str, str], home: Path, *programs: Path) -> dict[str, str]:
    """With these directories first on the path. Told that it has just looked for a newer release, sam does not."""
    path = [each for each in env["PATH"].split(os.pathsep) if not shutil.which("cargo", path=each)]
    (home / "metadata.json").write_text(json.dumps({"lastVersionCheck": time.time()}))
    return env | {
        "PATH": os.pathsep.join(map(str, [*programs, *path])),
        "HOME": str(home),
        "__SAM_CLI_APP_DIR": str(home),
    }
