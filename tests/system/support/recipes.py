"""The commands and scripts that the manual shows, as they stand there."""

import re
import subprocess
from dataclasses import dataclass

from support.process import REPO, program, run

FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
# The page below docs/ that shows each script.
SCRIPTS = {"heartbeat.sh": "reference/heartbeat-record.md"}


@dataclass
class Command:
    line: str
    # The output that the page shows for it.
    sample: list[str]


def commands(text: str) -> list[Command]:
    """The `scratch-reaper` commands of the fenced blocks in order, and each `sam deploy` between them."""
    found = []
    for language, block in FENCED.findall(text):
        lines = [line.strip() for line in re.sub(r"\\\n *", "", block).splitlines()]
        if language == "console":
            for typed in ("\n" + "\n".join(lines)).split("\n$ ")[1:]:
                line, *sample = typed.splitlines()
                found.append(Command(line, sample))
        else:
            found += [Command(re.sub(" +# .*", "", line), []) for line in lines]
    return [each for each in found if re.search(r"(^|[|&;] )(scratch-reaper |sam deploy)", each.line)]


def script(name: str) -> str:
    blocks = FENCED.findall((REPO / "docs" / SCRIPTS[name]).read_text())
    [text] = (block for _, block in blocks if block.startswith("#!/bin/sh\n"))
    return text


def run_script(name: str, env: dict[str, str], *arguments: str) -> subprocess.CompletedProcess[str]:
    path = ":".join([*(str(program(each).parent) for each in ("aws", "jq", "curl")), env["PATH"]])
    return run(["sh", "-c", script(name), name, *arguments], env | {"PATH": path}, status=None)
