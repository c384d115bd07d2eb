"""What `make dist` makes, used on a machine without Rust."""

import json
import platform
import re
import shutil
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from samtranslator.yaml_helper import yaml_parse

from release import crates
from release import stack as released
from release.binary import Binary
from release.project import VERSION
from support.process import REPO, program, run, safe_env, wait_for
from support.release import make_dist, unpack, without_rust
from support.stack import Stack, template


def from_archive(archive: Path, home: Path) -> Path:
    return unpack(archive, home / "my releases")


def from_wheel(archive: Path, home: Path) -> Path:
    [wheel] = archive.parent.glob(f"*manylinux*_{platform.machine()}.whl")
    env = without_rust(safe_env(PIP_DISABLE_PIP_VERSION_CHECK="1"), home)
    run([sys.executable, "-m", "venv", home / "venv"], env)
    run([home / "venv/bin/pip", "install", "--no-index", wheel], env)
    return home / "venv/bin"


@pytest.mark.parametrize("install", [from_archive, from_wheel])
def test_without_rust_a_release_runs_the_demo_and_deploys_to_a_first_delete(aws, cluster, archive, tmp_path, install):
    env, work = without_rust(aws.env, tmp_path, install(archive, tmp_path)), tmp_path / "work"
    assert not shutil.which("cargo", path=env["PATH"])
    # What another project has left there must not be deployed.
    (work / ".aws-sam/build").mkdir(parents=True)
    (work / ".aws-sam/build/template.yaml").write_text("Resources: {Topic: {Type: AWS::SNS::Topic}}")

    def reaper(*words: str, status: int = 0) -> str:
        return run(["scratch-reaper", *words], env, status, cwd=work).stdout

    assert "The bucket holds exactly what it should." in reaper("demo")
    cluster.scratch_dirs = f"s3a://{aws.bucket(eventbridge=False)}/scratch"
    coordinator = cluster.add("coordinator", coordinator=True)
    written = json.loads(reaper("init", "--coordinator", coordinator.url, "--json"))
    assert written["next"][0] == "sam deploy"
    config = work / "samconfig.toml"
    config.write_text(config.read_text().replace('"Mode=dry-run",', '"Mode=delete", "QueryGrace=1s",'))
    run([program("sam"), "deploy"], env, cwd=work)

    stack = Stack(aws, written["stack_name"])
    stack.round()
    reaper("events", "enable", "--yes")
    checks = json.loads(reaper("doctor", "--canary", "--json"))["checks"]
    assert [check["outcome"] for check in checks if check["name"].startswith("canary")] == ["ok"] * 5
    running, ended = coordinator.begin_query(), coordinator.begin_query()
    needed, _ = (stack.put(coordinator.spill_key(query)) for query in (running, ended))
    coordinator.end_query(ended)
    wait_for("the delete", lambda: stack.round() or stack.keys() == {needed})
    assert [record["query"] for record in json.loads(reaper("history", "--json"))["records"]] == [ended]
    stack.delete()


def test_the_checksums_cover_every_file(dist):
    checked = run([program("sha256sum"), "--check", "--strict", "SHA256SUMS"], safe_env(), cwd=dist).stdout
    assert set(re.findall(r"(.*): OK", checked)) == {file.name for file in dist.iterdir()} - {"SHA256SUMS"}


@pytest.fixture(scope="module")
def folder(archive, tmp_path_factory):
    return unpack(archive, tmp_path_factory.mktemp("unpacked"))


def test_the_released_template_differs_only_in_its_code_and_processors(folder, archive):
    assert f"{folder.name}.tar.gz" == archive.name
    ours, source = json.loads((folder / "template.json").read_text()), template()
    assert ours == json.loads(json.dumps(yaml_parse((folder / "template.yaml").read_text())))
    run([program("cfn-lint"), folder / "template.yaml"], safe_env())
    offered, _ = (each["Parameters"].pop("Architecture") for each in (ours, source))
    has_code = [released.ARCHITECTURES[each] for each in released.processors_of(folder / "functions.zip")]
    assert offered["AllowedValues"] == has_code and offered["Default"] == has_code[0]
    for resource in source["Resources"].values():
        if resource["Type"] == "AWS::Serverless::Function":
            resource["Properties"]["CodeUri"] = "functions.zip"
            del resource["Metadata"]
    assert ours == source


def test_the_sbom_and_the_licences_name_what_is_linked(folder):
    bom, licences = (
        json.loads((folder / "sbom.cdx.json").read_text()),
        (folder / "THIRD-PARTY-LICENSES.txt").read_text(),
    )
    listed = {(each["name"], each["version"]): each for each in bom["components"]}
    locked = {
        (each["name"], each["version"]): each for each in tomllib.loads((REPO / "Cargo.lock").read_text())["package"]
    }
    # A crate that can panic has its path in the program.
    paths = re.findall(
        rb"/registry/src/[^/]+/([\w-]+?)-(\d+\.\d+\.\d+[^/]*)/", (folder / "scratch-reaper").read_bytes()
    )
    seen = {(name.decode(), version.decode()) for name, version in paths} & locked.keys()
    assert len(seen) > 50 and seen <= listed.keys()
    assert not {"proptest", "serde_derive", "cc"} & {name for name, _ in listed}
    for (name, version), component in listed.items():
        assert component["hashes"][0]["content"] == locked[name, version]["checksum"]
        assert f"\n{name} {version} ({component['licenses'][0]['expression']})\n" in licences
    known = {each["bom-ref"] for each in [*bom["components"], bom["metadata"]["component"]]}
    assert {needed for each in bom["dependencies"] for needed in each["dependsOn"]} == known - {
        f"pkg:cargo/scratch-reaper@{VERSION}"
    }
    assert "Permission is hereby granted" in licences and str(Path.home()) + "/" not in licences + json.dumps(bom)


def test_a_licence_that_asks_for_more_than_a_notice_is_not_permitted():
    permitted = ["MIT", "GPL-3.0 OR MIT", "ISC AND (Apache-2.0 OR ISC)"]
    others = ["", "GPL-3.0", "MIT AND GPL-3.0", "(MIT OR ISC) AND AGPL-3.0"]
    assert [each for each in permitted + others if crates.is_permitted(each)] == permitted


def test_the_manual_in_the_archive_has_no_broken_link(folder):
    assert {page.name for page in folder.glob("*.md")} == {"README.md", "CHANGELOG.md"}
    for page in folder.rglob("*.md"):
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


def test_a_package_for_both_processors_starts_this_machines_program(tmp_path):
    for processor in ("x86_64", "aarch64"):
        (tmp_path / processor).write_text(f"#!/bin/sh\necho {processor}\n")
    code = released.zip_functions([Binary(tmp_path / each, each, (2, 28)) for each in ("x86_64", "aarch64")], tmp_path)
    with zipfile.ZipFile(code) as package:
        for entry in package.infolist():
            Path(package.extract(entry, tmp_path / "task")).chmod(entry.external_attr >> 16)
    assert run([tmp_path / "task/bootstrap"], safe_env()).stdout == f"{platform.machine()}\n"
    released.write(code, tmp_path / "task")
    architecture = json.loads((tmp_path / "task/template.json").read_text())["Parameters"]["Architecture"]
    assert (architecture["Default"], architecture["AllowedValues"]) == ("arm64", ["arm64", "x86_64"])


def test_what_cannot_be_packed_is_refused_with_its_fix(reaper, tmp_path):
    def refusal(**variables: object) -> str:
        return make_dist(2, OUT=tmp_path / "out", **{"FROM": tmp_path} | variables)

    assert "cargo build --release --bins" in refusal()
    (tmp_path / "scratch-reaper").write_text("#!/bin/sh\n")
    assert "is no Linux program" in refusal()
    shutil.copy(program("openssl"), tmp_path / "scratch-reaper")
    assert "libssl" in refusal()
    for name in ("scratch-reaper", "scratch-reaper-lambda"):
        shutil.copy(program("true"), tmp_path / name)
    assert "build it again" in refusal()
    assert "Linux archive" in refusal(FROM=reaper.parent, FUNCTIONS=tmp_path / "scratch-reaper")
    assert not list(tmp_path.glob("out/*"))


def test_a_program_that_needs_a_newer_glibc_is_named(reaper):
    binary = Binary.read(reaper)
    assert binary.glibc > (2, 17) and binary.too_new_for("this", binary.glibc) is None
    assert "and an old one has 2.17" in binary.too_new_for("an old one", (2, 17))
    assert Binary(reaper, "x86_64", (2, 34)).wheel_platform == "manylinux_2_34_x86_64"
