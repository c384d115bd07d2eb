"""Builds a release, or packs the binaries of one."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from . import crates, packages, stack
from .binary import LAMBDA, RED_HAT_8, Binary, linux_target
from .build import build
from .project import NAME, SOURCE, VERSION, Refusal, run


def pack(command: Binary, code: Path, work: Path, out: Path) -> None:
    folder = work / f"{NAME}-{VERSION}-{command.target}"
    folder.mkdir()
    command.copy(folder / NAME)
    stack.write(code, folder)
    linked = crates.linked({command.target, *map(linux_target, stack.processors_of(code))})
    for file in (folder / "sbom.cdx.json", out / f"{folder.name}.cdx.json"):
        file.write_text(crates.sbom(linked))
    (folder / packages.THIRD_PARTY).write_text(crates.licences(linked))
    packages.copy_manual(folder)
    packages.archive(folder, out)
    packages.chart(folder, out)
    packages.wheel(folder, command.wheel_platform, out)


def release(built: Path | None, code: Path | None, out: Path) -> None:
    directories = [built] if built else build(Path(os.environ.get("TOOLS") or SOURCE / ".tools"))
    commands = [Binary.read(directory / NAME) for directory in directories]
    functions = [] if code else [Binary.read(directory / f"{NAME}-lambda") for directory in directories]
    if built and (said := run([built / NAME, "--version"]).strip()) != f"{NAME} {VERSION}":
        raise Refusal(f"{built / NAME} says `{said}`, and the source is of {VERSION}: build it again")
    too_new = [each.too_new_for("Red Hat 8", RED_HAT_8) for each in commands]
    for problem in filter(None, too_new + [each.too_new_for("Lambda", LAMBDA) for each in functions]):
        if not built:
            raise Refusal(f"{problem}: see that Zig has linked it")
        print(f"warning: {problem}. `make dist` without FROM builds for it.", file=sys.stderr)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        code = code or stack.zip_functions(functions, Path(work))
        for command in commands:
            pack(command, code, Path(work), out)
    print(f"In {out}:\n{packages.checksums(out)}", end="")


def optional_path(text: str) -> Path | None:
    return Path(text).expanduser().resolve() if text else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="release", description=__doc__)
    parser.add_argument("--from", dest="built", type=optional_path, help="pack this machine's binaries from here")
    parser.add_argument("--functions", type=optional_path, help="the functions.zip of a Linux archive")
    parser.add_argument("--out", type=optional_path)
    args = parser.parse_args()
    try:
        release(args.built, args.functions, args.out or SOURCE / "dist")
    except (Refusal, OSError) as error:
        sys.exit(f"error: {error}")
