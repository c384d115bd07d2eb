"""Where a built program can run."""

import platform
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection

from .project import Refusal, run

RED_HAT_8 = (2, 28)
LAMBDA = (2, 34)
PROCESSORS = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}
# Every Linux with glibc has these.
USUAL_LIBRARY = re.compile(r"lib(c|m|dl|pthread|rt|util|gcc_s)\.so\.\d+|ld-linux-.*")


@dataclass(frozen=True)
class Binary:
    path: Path
    processor: str
    # The oldest that it runs on. None for macOS.
    glibc: tuple[int, int] | None
    has_symbols: bool = False

    @classmethod
    def read(cls, path: Path) -> "Binary":
        if not path.is_file():
            raise Refusal(f"{path} does not exist: run `cargo build --release --bins`, or leave FROM out")
        with path.open("rb") as file:
            if file.read(4) != b"\x7fELF":
                if sys.platform != "darwin":
                    raise Refusal(f"{path} is no Linux program: give FROM the directory that cargo has built into")
                return cls(path, platform.machine().replace("arm64", "aarch64"), None)
            elf = ELFFile(file)
            if elf["e_machine"] not in PROCESSORS:
                raise Refusal(f"{path} is for {elf['e_machine']}: build it for x86_64 or arm64")
            if others := [name for name in libraries(elf) if not USUAL_LIBRARY.fullmatch(name)]:
                raise Refusal(f"{path} needs {', '.join(others)}, which users may lack: link it statically")
            glibc = max(glibc_versions(elf), default=RED_HAT_8)
            return cls(path, PROCESSORS[elf["e_machine"]], glibc, any(elf.iter_sections("SHT_SYMTAB")))

    @property
    def target(self) -> str:
        return linux_target(self.processor) if self.glibc else f"{self.processor}-apple-darwin"

    @property
    def wheel_platform(self) -> str:
        if self.glibc is None:
            return f"macosx_11_0_{self.processor.replace('aarch64', 'arm64')}"
        major, minor = max(self.glibc, RED_HAT_8)
        return f"manylinux_{major}_{minor}_{self.processor}"

    def too_new_for(self, system: str, glibc: tuple[int, int]) -> str | None:
        if self.glibc is None or self.glibc <= glibc:
            return None
        return f"{self.path} needs glibc {self.glibc[0]}.{self.glibc[1]}, and {system} has {glibc[0]}.{glibc[1]}"

    def copy(self, to: Path) -> None:
        """Without the symbols of a debug build, which are most of its size."""
        if self.has_symbols:
            run(["strip", "-o", to, self.path])
        else:
            shutil.copyfile(self.path, to)
        to.chmod(0o755)


def libraries(elf: ELFFile) -> Iterator[str]:
    for section in elf.iter_sections():
        if isinstance(section, DynamicSection):
            yield from (vars(tag)["needed"] for tag in section.iter_tags("DT_NEEDED"))


def glibc_versions(elf: ELFFile) -> Iterator[tuple[int, int]]:
    for section in elf.iter_sections():
        if isinstance(section, GNUVerNeedSection):
            names = " ".join(version.name for _, versions in section.iter_versions() for version in versions)
            yield from ((int(major), int(minor)) for major, minor in re.findall(r"GLIBC_(\d+)\.(\d+)", names))


def linux_target(processor: str) -> str:
    return f"{processor}-unknown-linux-gnu"
