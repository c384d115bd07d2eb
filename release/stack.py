"""The functions' code, and the template that deploys it with no build."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import yaml

from .binary import Binary
from .project import SOURCE, VERSION, Refusal

CODE = "functions.zip"
# A local CodeUri cannot depend on a parameter. With this, one package serves either Architecture.
CHOOSER = '#!/bin/sh\nexec "${0%/*}/bootstrap-$(uname -m)"\n'
ARCHITECTURES = {"aarch64": "arm64", "x86_64": "x86_64"}


def zip_functions(binaries: list[Binary], work: Path) -> Path:
    files = {} if len(binaries) == 1 else {"bootstrap": CHOOSER.encode()}
    for binary in binaries:
        if binary.glibc is None:
            raise Refusal(f"Lambda cannot run {binary.path}: set FUNCTIONS to the {CODE} of a Linux archive")
        binary.copy(work / "bootstrap")
        files["bootstrap" if len(binaries) == 1 else f"bootstrap-{binary.processor}"] = (
            work / "bootstrap"
        ).read_bytes()
    with zipfile.ZipFile(work / CODE, "w") as package:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100755 << 16
            package.writestr(entry, content, zipfile.ZIP_DEFLATED)
        package.comment = " ".join([VERSION, *sorted(binary.processor for binary in binaries)]).encode()
    return work / CODE


def processors_of(code: Path) -> list[str]:
    words = []
    if zipfile.is_zipfile(code):
        with zipfile.ZipFile(code) as package:
            words = package.comment.decode(errors="replace").split()
    if words[:1] != [VERSION]:
        raise Refusal(f"{code} is not the {CODE} of release {VERSION}: take it from that release's Linux archive")
    return words[1:]


def write(code: Path, folder: Path) -> None:
    """template.json is the same template, for Terraform: CloudFormation itself takes no YAML aliases."""
    text = released_template([ARCHITECTURES[processor] for processor in processors_of(code)])
    (folder / "template.yaml").write_text(text)
    (folder / "template.json").write_text(json.dumps(yaml.load(text, Loader), separators=(",", ":")) + "\n")
    shutil.copyfile(code, folder / CODE)


def released_template(architectures: list[str]) -> str:
    text = (SOURCE / "template.yaml").read_text()
    functions = text.count("Type: AWS::Serverless::Function")
    parameter = (
        f"    Default: {architectures[0]}\n"
        "    Description: The functions' processor, of those that this release has code for.\n"
        f"    AllowedValues: [{', '.join(architectures)}]\n"
    )
    for pattern, replacement, times in [
        (r"    Metadata:\n(      Build\w+: .*\n)+", "", functions),
        (r"CodeUri: \.\n", f"CodeUri: {CODE}\n", functions),
        (r"(?<=  Architecture:\n    Type: String\n)(    .*\n)+", parameter, 1),
    ]:
        text, count = re.subn(pattern, replacement, text)
        if count != times:
            raise Refusal(f"template.yaml has `{pattern}` {count} times, not {times}: adapt {Path(__file__).name}")
    return text


class Loader(yaml.SafeLoader):
    """Spells out CloudFormation's short forms."""


def intrinsic(loader: Loader, name: str, node: yaml.Node) -> dict[str, object]:
    value: object
    if isinstance(node, yaml.ScalarNode):
        value = node.value.split(".", 1) if name == "GetAtt" else node.value
    elif isinstance(node, yaml.SequenceNode):
        value = loader.construct_sequence(node, deep=True)
    else:
        raise Refusal(f"template.yaml has !{name} on a mapping: write Fn::{name}")
    return {name if name in ("Ref", "Condition") else f"Fn::{name}": value}


yaml.add_multi_constructor("!", intrinsic, Loader)
