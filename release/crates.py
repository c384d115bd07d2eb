"""What is linked into the programs: the bill of materials, and the licences."""

import json
import re
import tomllib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from .project import NAME, PACKAGE, SOURCE, VERSION, Refusal, run, rust_tool

# None asks for more than a notice.
PERMITTED = {
    *("0BSD", "Apache-2.0", "Apache-2.0 WITH LLVM-exception", "BSD-2-Clause", "BSD-3-Clause", "BSL-1.0", "CC0-1.0"),
    *("ISC", "MIT", "MIT-0", "Unicode-3.0", "Unlicense", "Zlib"),
}
NOTICE = re.compile(r"(licen[cs]e|copying|copyright|notice|unlicense).*", re.IGNORECASE)
BESIDES = """\
Besides the crates below, the programs hold:
- Rust's standard library (MIT OR Apache-2.0), and the compiler's runtime libraries (MIT, or Apache-2.0 WITH
  LLVM-exception);
- through libsqlite3-sys, SQLite, which is in the public domain;
- through psl, data from the Public Suffix List (MPL-2.0), whose source is at https://publicsuffix.org/list/.
"""

Key = tuple[str, str]


@dataclass
class Crate:
    name: str
    version: str
    licence: str
    authors: list[str]
    directory: Path
    checksum: str | None
    needs: set[Key] = field(default_factory=set)

    def notices(self) -> list[str]:
        """Those of the C libraries that it bundles lie one level down."""
        places = ["*", "*/*"] if self.name.endswith("-sys") else ["*"]
        files = sorted(path for place in places for path in self.directory.glob(place) if NOTICE.fullmatch(path.name))
        return [path.read_text(errors="replace").strip() for path in files if path.is_file()]


def linked(targets: set[str]) -> dict[Key, Crate]:
    """Macros and build scripts only run in the compiler, and are left out."""
    cargo, crates = rust_tool("cargo"), dict[Key, Crate]()
    lock = tomllib.loads((SOURCE / "Cargo.lock").read_text())["package"]
    checksums = {(each["name"], each["version"]): each.get("checksum") for each in lock}
    for target in sorted(targets):
        metadata = json.loads(run([cargo, "metadata", "--locked", "--format-version=1", "--filter-platform", target]))
        packages = {(each["name"], each["version"]): each for each in metadata["packages"]}
        tree = run([cargo, "tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=depth", "--target", target])
        parents: list[Crate] = []
        for depth, name, version in re.findall(r"^(\d+)(\S+) v(\S+)", tree, re.MULTILINE):
            key, package = (name, version), packages[name, version]
            licence = re.sub(r" ?/ ?", " OR ", package["license"] or "")
            if not is_permitted(licence):
                raise Refusal(f"{name} {version} is licensed `{licence}`: replace it, or review that and permit it")
            directory = Path(package["manifest_path"]).parent
            crate = crates.setdefault(key, Crate(name, version, licence, package["authors"], directory, checksums[key]))
            parents[int(depth) :] = [crate]
            for parent in parents[-2:-1]:
                parent.needs.add(key)
    return dict(sorted(crates.items()))


def is_permitted(expression: str) -> bool:
    """For choices joined by AND, which is all that crates write. Anything else is left to a person."""
    parts = [part.removeprefix("(").removesuffix(")").split(" OR ") for part in expression.split(" AND ")]
    return all(any(choice in PERMITTED for choice in choices) for choices in parts)


def purl(key: Key) -> str:
    return f"pkg:cargo/{key[0]}@{key[1].replace('+', '%2B')}"


def sbom(crates: dict[Key, Crate]) -> str:
    """As CycloneDX."""
    components = {
        key: {
            "type": "application" if crate.name == NAME else "library",
            "bom-ref": purl(key),
            "name": crate.name,
            "version": crate.version,
            "purl": purl(key),
            "licenses": [{"expression": crate.licence}],
            "hashes": [{"alg": "SHA-256", "content": crate.checksum}] if crate.checksum else [],
        }
        for key, crate in crates.items()
    }
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {"component": components.pop((NAME, VERSION)) | {"description": PACKAGE["description"]}},
        "components": list(components.values()),
        "dependencies": [
            {"ref": purl(key), "dependsOn": sorted(map(purl, each.needs))} for key, each in crates.items()
        ],
    }
    return json.dumps(document, indent=1) + "\n"


def licences(crates: dict[Key, Crate]) -> str:
    """Each text once, under the crates that have it."""
    holders: dict[str, list[str]] = defaultdict(list)
    for crate in (crate for crate in crates.values() if crate.name != NAME):
        by = f", by {', '.join(crate.authors)}" if crate.authors else ""
        standard = f"It ships no licence file. The standard text of its licence applies, as given for other crates{by}."
        for text in dict.fromkeys(crate.notices() or [standard]):
            holders[text].append(f"{crate.name} {crate.version} ({crate.licence})")
    parts = ("\n".join(["=" * 80, *names, "-" * 80, text]) for text, names in holders.items())
    return "\n\n".join([f"Licences of what is linked into {NAME} {VERSION}\n\n{BESIDES}", *parts]) + "\n"
