"""The archive, the wheel, the Helm chart and their checksums. The same files always give the same bytes."""

import gzip
import hashlib
import os
import shutil
import sys
import tarfile
from pathlib import Path

from .project import NAME, PACKAGE, SOURCE, VERSION, run

CHART = f"infra/helm/{NAME}"
# Named one by one, so that nobody's Terraform state gets in.
MANUAL = (
    *("README.md", "CHANGELOG.md", "LICENSE", "docs/**/*.md", "docs/*.png"),
    *("infra/*.json", "infra/*.service"),
    *(f"{CHART}/{name}" for name in ("Chart.yaml", "values.yaml", "values.schema.json", "templates/*")),
    *("infra/Containerfile", "infra/terraform/*.tf", "infra/terraform/examples/*/*.tf"),
    "infra/terraform/examples/*/sites.toml",
)
THIRD_PARTY = "THIRD-PARTY-LICENSES.txt"
# The first day that a zip file can hold.
DATE = int(os.environ.get("SOURCE_DATE_EPOCH") or 315532800)
WHEEL_NAME = NAME.replace("-", "_")


def copy_manual(folder: Path) -> None:
    for file in (file for pattern in MANUAL for file in SOURCE.glob(pattern)):
        to = folder / file.relative_to(SOURCE)
        to.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, to)


def archive(folder: Path, out: Path) -> None:
    write_tar(folder, out / f"{folder.name}.tar.gz")


def chart(folder: Path, out: Path) -> None:
    """As `helm package` names and lays it out."""
    write_tar(folder / CHART, out / f"{NAME}-{VERSION}.tgz")


def write_tar(folder: Path, file: Path) -> None:
    def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", DATE
        entry.mode = 0o755 if entry.mode & 0o100 else 0o644
        return entry

    with (
        gzip.GzipFile(file, "wb", compresslevel=6, mtime=DATE) as packed,
        tarfile.open(fileobj=packed, mode="w") as tar,
    ):
        tar.add(folder, folder.name, filter=anonymous)


def wheel(folder: Path, platform: str, out: Path) -> None:
    """pip puts the command into bin/, and the rest of the archive into share/scratch-reaper/, where `init` looks."""
    top = folder.with_name(f"{folder.name}-wheel")
    data, info = (top / f"{WHEEL_NAME}-{VERSION}.{kind}" for kind in ("data", "dist-info"))
    shared = shutil.copytree(folder, data / "data/share" / NAME)
    (data / "scripts").mkdir()
    (shared / NAME).rename(data / "scripts" / NAME)
    (info / "licenses").mkdir(parents=True)
    for name in ("LICENSE", THIRD_PARTY):
        shutil.copyfile(folder / name, info / "licenses" / name)
    (info / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: {NAME}\nRoot-Is-Purelib: false\nTag: py3-none-{platform}\n"
    )
    readme = (folder / "README.md").read_text()
    (info / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: {NAME}\nVersion: {VERSION}\nSummary: {PACKAGE['description']}\n"
        f"License: {PACKAGE['license']}\nDescription-Content-Type: text/markdown\n\n{readme}"
    )
    run([sys.executable, "-m", "wheel", "pack", top, "--dest-dir", out], os.environ | {"SOURCE_DATE_EPOCH": str(DATE)})


def checksums(out: Path) -> str:
    files = sorted(out.glob(f"scratch[-_]reaper-{VERSION}[-.]*"))
    lines = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files if file.is_file()]
    (out / "SHA256SUMS").write_text("".join(lines))
    return "".join(lines)
