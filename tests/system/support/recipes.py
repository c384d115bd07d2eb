"""The scripts that the docs show, run as they stand there."""

import re
import subprocess

from support.process import REPO, program, run


def run_script(page: str, env: dict[str, str], *arguments: str) -> subprocess.CompletedProcess[str]:
    [script] = re.findall(r"```sh\n(#!/bin/sh\n.*?)```", (REPO / "docs" / page).read_text(), re.DOTALL)
    path = ":".join([*(str(program(name).parent) for name in ("aws", "jq", "curl")), env["PATH"]])
    return run(["sh", "-c", script, page, *arguments], env | {"PATH": path}, status=None)
