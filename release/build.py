"""Compiles both programs for both processors. Zig links them against an old glibc, on any machine."""

import os
import shutil
from pathlib import Path

from .binary import RED_HAT_8, linux_target
from .project import SOURCE, Refusal, run, rust_tool

PROCESSORS = ("x86_64", "aarch64")


def build(tools: Path) -> list[Path]:
    """Returns a directory for each processor."""
    targets = [linux_target(processor) for processor in PROCESSORS]
    # Found first, so that a missing one does not show only after a long build.
    toolchains = [toolchain(target, tools) for target in targets]
    into = SOURCE / os.environ.get("CARGO_TARGET_DIR", "target") / "dist"
    for target, (programs, flags) in zip(targets, toolchains, strict=True):
        path = os.pathsep.join([str(programs), str(tools / "sam/bin"), os.environ["PATH"]])
        for_old_glibc = f"{target}.{RED_HAT_8[0]}.{RED_HAT_8[1]}"
        command = [tools / "sam/bin/cargo-zigbuild", "zigbuild", "--release", "--locked", "--bins", *flags]
        run([*command, "--target", for_old_glibc, "--target-dir", into], os.environ | {"PATH": path})
    return [into / target / "release" for target in targets]


def toolchain(target: str, tools: Path) -> tuple[Path, list[str]]:
    """The directory of a cargo that can build for the target, and the flags that it needs."""
    rustc = Path(rust_tool("rustc"))
    if Path(run([rustc, "--print", "target-libdir", "--target", target]).strip()).is_dir():
        return rustc.parent, []
    if target == linux_target("aarch64") and shutil.which("micromamba"):
        run(["make", "rust-arm64"])
        # conda-forge's may trail rust-version.
        return tools / "rust-arm64/bin", ["--ignore-rust-version"]
    raise Refusal(f"Rust has no standard library for {target}: run `rustup target add {target}`")
