"""What every step needs: the source, its version, and a way to run a program or to give up."""

import os
import shutil
import subprocess
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
PACKAGE = tomllib.loads((SOURCE / "Cargo.toml").read_text())["package"]
NAME: str = PACKAGE["name"]
VERSION: str = PACKAGE["version"]


class Refusal(Exception):
    """Its message names the cause and the fix."""


def rust_tool(name: str) -> str:
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    found = shutil.which(name) or shutil.which(name, path=home / "bin")
    if found is None:
        raise Refusal(f"{name} is not installed, and a release needs it even to list its crates: install Rust")
    return found


def run(command: Sequence[object], env: Mapping[str, str] | None = None) -> str:
    """Returns the output. Errors and progress go to the terminal."""
    words = [str(word) for word in command]
    try:
        return subprocess.run(words, cwd=SOURCE, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout
    except subprocess.CalledProcessError as error:
        raise Refusal(f"`{' '.join(words)}` exited with {error.returncode}: see its message above") from error
    except OSError as error:
        raise Refusal(f"cannot run {words[0]} ({error.strerror}): install it, or build it for this machine") from error
