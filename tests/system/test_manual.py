"""Each `scratch-reaper` command that the manual shows is run, and each of its links leads somewhere."""

import json
import re
import shlex
import threading
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support.clock import MovingClock
from support.guards import apache, certificate, realm, tls
from support.impala import Cluster, unique_id
from support.process import REPO, free_port, run, safe_env, started, wait_for
from support.recipes import FENCED, Command, commands
from support.stack import Stack, ministack

USERS_PAGES = [REPO / "README.md", *sorted(REPO.glob("docs/*.md"))]
ALL_PAGES = [REPO / "README.md", REPO / "CHANGELOG.md", *sorted(REPO.glob("docs/**/*.md"))]

# Addresses that nothing here can stand in for, and why. A command with one is sent to a closed port. It must get as
# far as connecting, which shows that it parses.
ONLY_PARSED = {"knox.corp.example:8443": "the only stand-in for Knox is in tests/integration"}
# At a terminal these ask before they act.
ASKING = ("scratch-reaper events", "scratch-reaper sites apply")
TRINO_QUERY = "20260105_090000_00001_s3s2k"


class OtherEngines(BaseHTTPRequestHandler):
    """The pages of an idle Trino, Doris and StarRocks, all at one address."""

    def do_GET(self) -> None:
        host, port = self.server.server_address

        def doris(columns: list[str], rows: list[list[str]]) -> dict:
            return {"code": 0, "data": {"columnNames": columns, "rows": rows}}

        pages = {
            "/v1/info": {"coordinator": True, "starting": False},
            "/v1/query": [{"queryId": TRINO_QUERY, "state": "FINISHED"}],
            "/rest/v2/manager/node/frontends": doris(["Host", "HttpPort"], [[host, str(port)]]),
            "/rest/v2/manager/query/current_queries": doris(["QueryId"], []),
            "/api/show_proc": [{"IP": host, "HttpPort": port}] if self.path.endswith("frontends") else [],
        }
        body = json.dumps(pages[urlsplit(self.path).path]).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class Reader:
    """Someone who types one page's commands, in an account that has the buckets which the manual names."""

    def __init__(self, page: Path, folder: Path, reaper: Path, bootstrap: Path, running: ExitStack) -> None:
        self.page, self.folder, self.bootstrap, self.running = page, folder, bootstrap, running
        (folder / "ministack").mkdir()
        self.clock = MovingClock(folder)
        self.aws = running.enter_context(ministack(folder / "ministack", self.clock))
        self.env = self.aws.env | {"PATH": f"{reaper.parent}:{self.aws.env['PATH']}", "HOME": str(folder)}
        for bucket in ("my-bucket", "dw-bucket", "trino-spool"):
            self.aws.client("s3").create_bucket(Bucket=bucket)
        self.stack: Stack | None = None
        # What stands in for each of the manual's addresses and words in capitals.
        self.names = {address: f"127.0.0.1:{free_port()}" for address in ONLY_PARSED}
        # What must happen just before a command that starts so.
        self.before: dict[str, Callable[[], None]] = {}
        # The keys of running queries, which no command may delete.
        self.needed: list[tuple[str, str]] = []

    def put(self, bucket: str, key: str) -> tuple[str, str]:
        self.aws.client("s3").put_object(Bucket=bucket, Key=key, Body=bytes(4096))
        return bucket, key

    def impala(self, bucket: str, path: str, *addresses: str) -> Cluster:
        """A cluster with the scratch of a running query, of an ended one and of the dead host `worker-7`."""
        cluster = Cluster(f"s3a://{bucket}/{path}")
        self.running.callback(cluster.stop)
        coordinator = cluster.add("impala-1", coordinator=True)
        living, dead = cluster.add("worker-1"), cluster.add("worker-7")
        running, ended = coordinator.begin_query(), coordinator.begin_query()
        root = f"{path}/impala-scratch/"
        self.needed.append(self.put(bucket, root + living.spill_key(running)))
        self.put(bucket, root + living.spill_key(ended))
        self.put(bucket, root + dead.spill_key(unique_id()))
        coordinator.end_query(ended)
        dead.crash()
        self.names |= dict.fromkeys(addresses, coordinator.url) | {"QUERY": ended}
        return cluster

    def other_engines(self) -> None:
        server = ThreadingHTTPServer(("127.0.0.1", 0), OtherEngines)
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        self.running.callback(server.server_close)
        self.running.callback(server.shutdown)
        addresses = ("https://trino.corp.example:8443", "http://fe-1:8030")
        self.names |= dict.fromkeys(addresses, f"http://127.0.0.1:{server.server_port}")

    def deploy(self, name: str, parameters: dict[str, str]) -> None:
        self.aws.upload(self.bootstrap)
        self.stack = Stack.create(self.aws, parameters, name)
        self.stack.stop_schedules()
        self.stack.minutes(self.clock, 2)
        self.names["TABLE"] = self.stack.table

    def deploy_what_init_wrote(self) -> None:
        """In place of `sam deploy`, which test_documented_way.py runs."""
        config = tomllib.loads((self.folder / "samconfig.toml").read_text())["default"]
        overrides = config["deploy"]["parameters"]["parameter_overrides"]
        parameters = dict(shlex.split(each)[0].split("=", 1) for each in overrides)
        if self.stack is None:
            self.deploy(config["global"]["parameters"]["stack_name"], parameters)

    def deploy_prod(self, **parameters: str) -> None:
        self.deploy("prod", {"Events": "notification"} | parameters)
        (self.folder / "samconfig.toml").write_text('version = 0.1\n[default.global.parameters]\nstack_name = "prod"\n')

    def localized(self, text: str) -> str:
        """With the stand-ins' names. No address of the manual's may be left, since it would really be asked."""
        for example in sorted(self.names, key=len, reverse=True):
            text = re.sub(rf"(?<![\w=-]){re.escape(example)}(?![\w.-])", self.names[example], text)
        given = re.findall(r"--(?:coordinator|daemon)[ =]'?(\S+)", text) + re.findall(r"https?://\S+", text)
        for address in given:
            assert re.match(r"https?://(127\.0\.0\.1|localhost):", address), f"nothing stands in for {address}"
        for path in re.findall(r"file://(\S+)", text.replace(",", " ")):
            assert Path(path).is_relative_to(self.folder), f"nothing stands in for {path}"
        return text

    def type(self, command: Command) -> None:
        for start, prepare in self.before.items():
            if command.line.startswith(start):
                prepare()
        if "sam deploy" in command.line:
            self.deploy_what_init_wrote()
            return
        line = self.localized(command.line) + (" --yes" if command.line.startswith(ASKING) else "")
        if "--every" in line or line.startswith("scratch-reaper heartbeat"):
            self.watch_first_round(line)
        elif any(address in command.line for address in ONLY_PARSED):
            assert "refused the connection" in run(["sh", "-c", line], self.env, 3, self.folder).stderr
        else:
            assert_is_like(run(["sh", "-c", line], self.env, 0, self.folder).stdout, command.sample)

    def watch_first_round(self, line: str) -> None:
        """For a command that runs until it is stopped."""
        log = self.folder / "rounds.log"
        log.write_text("")
        with started(["sh", "-c", f"exec {line}"], log, self.env) as process:
            done = re.compile("sweeping every|reported|error")
            wait_for(f"a round of `{line}`", lambda: process.poll() is not None or done.search(log.read_text()), 60)
        assert (process.returncode, "error" in log.read_text()) == (0, False), log.read_text()


def assert_is_like(output: str, sample: list[str]) -> None:
    """Each line of the sample is in the output, in order, as far as its first number or ellipsis."""
    rest = " ".join(output.split())
    for line in sample:
        words = re.split(r" [<$]?\d|\.\.\.|…", " ".join(line.split()))[0].strip()
        assert words in rest, f"the page shows `{line}`, and the command prints:\n{output}"
        rest = rest[rest.index(words) + len(words) :]


def with_a_cluster(reader: Reader, bucket: str = "my-bucket", path: str = "scratch") -> Cluster:
    cluster = reader.impala(bucket, path, "impala-1", "http://impala-1:25000", "http://localhost:25000")
    reader.clock.advance(hours=2)
    return cluster


def with_a_stack(reader: Reader) -> Cluster:
    cluster = with_a_cluster(reader)
    reader.deploy_prod(ScratchBucket="my-bucket", ScratchPath="scratch", Coordinators=cluster.daemons[0].url)
    return cluster


def for_the_readme(reader: Reader) -> None:
    with_a_cluster(reader, "dw-bucket", "clusters/etl")


def for_install(reader: Reader) -> None:
    (reader.folder / ".local/share/bash-completion/completions").mkdir(parents=True)


def for_clean_up(reader: Reader) -> None:
    [running] = with_a_cluster(reader).daemons[0].queries
    (reader.folder / "ids.txt").write_text(running)
    reader.before["scratch-reaper sweep s3a://my-bucket/scratch --cluster-stopped"] = reader.needed.clear


def for_connect(reader: Reader) -> None:
    """The server speaks TLS and asks for no login; test_logins.py tries those. The files are real, and are read."""
    folder = reader.folder
    ca = certificate(folder, "ca")
    certificate(folder, "reaper", ca=ca)
    with realm("CORP.EXAMPLE") as kerberos:
        (folder / "reaper.keytab").write_bytes(kerberos.keytab("reaper").read_bytes())
    with_a_stack(reader)
    behind_tls = reader.impala("my-bucket", "scratch")
    guarded = apache(behind_tls, tls(certificate(folder, "server", ca=ca)))
    reader.names["https://impala-1.corp.example:25000"] = reader.running.enter_context(guarded)
    (folder / "samconfig.toml").unlink()


def for_engines(reader: Reader) -> None:
    reader.other_engines()
    uuid = "0a1b2c3d-0000-4000-8000-000000000001"
    reader.put("my-bucket", f"trino-exchange/0a1b2c.{TRINO_QUERY}.external-exchange-1.0/0/0_0.data")
    reader.put("my-bucket", f"volume/{uuid}/{uuid}-hash-1-0")
    reader.put("my-bucket", "vault/spill/a1-b2/c3-d4/sort-1/0")
    reader.put("my-bucket", f"spill/worker-7/{'a' * 32}/run-12")
    for disk in ("disk1", "disk2"):
        (reader.folder / disk / "spill/c3-d4").mkdir(parents=True)
        reader.names[f"file:///{disk}"] = f"file://{reader.folder / disk}"
    reader.clock.advance(hours=2)


def for_operate(reader: Reader) -> None:
    cluster = with_a_stack(reader)
    run(["scratch-reaper", "events", "enable", "--yes"], reader.env, cwd=reader.folder)

    def lose_a_coordinator() -> None:
        second = cluster.add("impala-2", coordinator=True)
        reader.stack.minutes(reader.clock, 1)
        second.crash()
        reader.stack.minutes(reader.clock, 1)

    reader.before["scratch-reaper retire"] = lose_a_coordinator


def for_sites(reader: Reader) -> None:
    text = reader.page.read_text()
    reader.other_engines()
    for site in ("etl", "adhoc"):
        reader.impala("dw-bucket", f"clusters/{site}", f"https://{site}.corp.example")
    reader.clock.advance(hours=2)
    [sites] = (block for language, block in FENCED.findall(text) if language == "toml")
    [bound] = re.findall("`ScratchRoots=(.+?)`", text)

    def deploy_the_pages_own_file() -> None:
        if reader.stack is None:
            (reader.folder / "sites.toml").write_text(reader.localized(sites))
            reader.deploy_prod(ScratchRoots=bound)

    reader.before["scratch-reaper sites apply"] = deploy_the_pages_own_file

    def sweep_each_site() -> None:
        reader.stack.invoke("sweep")

        def statuses() -> list[dict]:
            return json.loads(run(["scratch-reaper", "status", "--json"], reader.env, 0, reader.folder).stdout)["sites"]

        wait_for("each site's sweep", lambda: all(site["last_sweep"] for site in statuses()))

    reader.before["scratch-reaper status --site"] = sweep_each_site


# Any other page finds a cluster and a stack.
PREPARATIONS: dict[str, Callable[[Reader], object]] = {
    "README.md": for_the_readme,
    "install.md": for_install,
    "clean-up.md": for_clean_up,
    "deploy.md": with_a_cluster,
    "connect.md": for_connect,
    "engines.md": for_engines,
    "operate.md": for_operate,
    "sites.md": for_sites,
}


@pytest.mark.parametrize(
    "page", [page for page in USERS_PAGES if commands(page.read_text())], ids=lambda page: page.name
)
def test_each_command_that_a_page_shows_works(page, tmp_path, reaper, bootstrap):
    with ExitStack() as running:
        reader = Reader(page, tmp_path, reaper, bootstrap, running)
        PREPARATIONS.get(page.name, with_a_stack)(reader)
        for command in commands(page.read_text()):
            reader.type(command)
            for bucket, key in reader.needed:
                reader.aws.client("s3").head_object(Bucket=bucket, Key=key)


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text())


def test_each_flag_that_the_prose_names_exists(reaper):
    def flags(text: str) -> set[str]:
        return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*(?![\w-])", text))

    def help_of(*command: str) -> str:
        return run([reaper, *command, "--help"], safe_env()).stdout

    subcommands = re.findall(r"^  ([a-z]+)  ", help_of().partition("Options:")[0], re.MULTILINE)
    anywhere = flags(run([reaper, "completions", "bash"], safe_env()).stdout)
    for page in USERS_PAGES:
        for span in filter(flags, re.findall("`(.+?)`", prose(page))):
            command = span.removeprefix("scratch-reaper ").partition("--")[0].split()
            if not command:
                assert flags(span) <= anywhere, f"{page.name}: {span}"
            elif command[0] in subcommands:
                assert flags(span) <= flags(help_of(*command)), f"{page.name}: {span}"


def anchors(page: Path) -> Iterator[str]:
    """As GitHub makes them from the headings."""
    seen: list[str] = []
    for heading in re.findall("^#+ (.*)", prose(page), re.MULTILINE):
        anchor = re.sub(r"[^\w -]", "", re.sub(r"\]\(.*?\)", "", heading).lower()).replace(" ", "-")
        yield f"{anchor}-{seen.count(anchor)}" if anchor in seen else anchor
        seen.append(anchor)


def leads_somewhere(link: str, page: Path) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_each_relative_link_and_anchor_leads_somewhere():
    broken = []
    for page in ALL_PAGES:
        text = re.sub("`.+?`", "", prose(page))
        for link in re.findall(r"\]\(([^)\s]+)\)", text) + re.findall(r'src="(.+?)"', text):
            if not urlsplit(link).scheme and not leads_somewhere(link, page):
                broken.append(f"{page.relative_to(REPO)}: {link}")
    assert broken == []


def test_each_page_that_a_tracked_file_names_exists():
    named = run(["git", "grep", "-I", "--only-matching", "-E", r"docs/[a-z/-]+\.md(#[a-z-]+)?"], safe_env(), cwd=REPO)
    readme = REPO / "README.md"
    assert [each for each in named.stdout.splitlines() if not leads_somewhere(each.partition(":")[2], readme)] == []
