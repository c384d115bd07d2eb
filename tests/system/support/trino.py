"""A real one-node Trino with fault-tolerant execution, which spools to a bucket."""

import base64
import hashlib
import json
import os
import signal
import subprocess
import urllib.request
from contextlib import ExitStack
from pathlib import Path

from support.process import REGION, free_port, program, safe_env, started, wait_for

# The reaper's user sees the queries of `seen`, and of nobody else.
RULES = {
    "queries": [
        {"user": "scratch-reaper", "queryOwner": "seen", "allow": ["view"]},
        {"allow": ["execute"]},
    ]
}
PASSWORD = "open sesame"
ENDED = ("FINISHED", "FAILED")


class Trino:
    def __init__(
        self, folder: Path, s3_endpoint: str, spool: str, retry_policy: str = "TASK", *, has_passwords: bool = False
    ) -> None:
        """With passwords it is set up as behind an ingress that ends TLS, and every user's is `PASSWORD`."""
        self.has_passwords = has_passwords
        self._home = program("trino-server").parents[1]
        self._installed = self._home / "opt/trino-server"
        self._folder = folder
        self._port = free_port()
        self._running = ExitStack()
        self._process: subprocess.Popen[bytes] | None = None
        self.url = f"http://127.0.0.1:{self._port}"
        self._configure(s3_endpoint, spool, retry_policy)

    def _configure(self, s3_endpoint: str, spool: str, retry_policy: str) -> None:
        for directory in ("etc/catalog", "plugin"):
            (self._folder / directory).mkdir(parents=True)
        for plugin in ("exchange-filesystem", "tpch", "password-authenticators"):
            (self._folder / "plugin" / plugin).symlink_to(self._installed / "plugin" / plugin)
        (self._folder / "etc/rules.json").write_text(json.dumps(RULES))
        files = {
            "config": {
                "coordinator": "true",
                "node.environment": "test",
                "node.bind-ip": "127.0.0.1",
                "node.internal-address": "127.0.0.1",
                "http-server.http.port": self._port,
                "http-server.log.enabled": "false",
                "discovery.uri": self.url,
                "plugin.dir": self._folder / "plugin",
                "retry-policy": retry_policy,
                # With QUERY, only a result that is larger than this is spooled.
                "exchange.deduplication-buffer-size": "1MB",
                "query.client.timeout": "1h",
                "fault-tolerant-execution-task-memory": "64MB",
                "fault-tolerant-execution-coordinator-task-memory": "64MB",
                "fault-tolerant-execution-max-partition-count": 4,
                "fault-tolerant-execution-max-task-split-count": 1,
            },
            "exchange-manager": {
                "exchange-manager.name": "filesystem",
                "exchange.base-directories": spool,
                "exchange.s3.endpoint": s3_endpoint,
                "exchange.s3.region": REGION,
                "exchange.s3.aws-access-key": "test",
                "exchange.s3.aws-secret-key": "test",
                # With little read ahead, a result of some megabytes stays in the bucket until its client asks.
                "exchange.max-page-storage-size": "2MB",
                "exchange.source-concurrent-readers": 1,
            },
            "access-control": {"access-control.name": "file", "security.config-file": "etc/rules.json"},
            "catalog/tpch": {"connector.name": "tpch", "tpch.splits-per-node": 2},
        }
        if self.has_passwords:
            files["config"] |= {
                "http-server.authentication.type": "PASSWORD",
                "http-server.process-forwarded": "true",
                "internal-communication.shared-secret": "not-a-secret",
            }
            files["password-authenticator"] = {
                "password-authenticator.name": "file",
                "file.password-file": "etc/passwords",
            }
            digest = hashlib.pbkdf2_hmac("sha1", PASSWORD.encode(), b"salt", 1000).hex()
            users = ("scratch-reaper", "seen", "hidden-by-access-control")
            (self._folder / "etc/passwords").write_text("".join(f"{u}:1000:{b'salt'.hex()}:{digest}\n" for u in users))
        for name, settings in files.items():
            lines = "".join(f"{key}={value}\n" for key, value in settings.items())
            (self._folder / f"etc/{name}.properties").write_text(lines)

    def start(self) -> None:
        options = ["-Xmx1G", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true"]
        command = [self._home / "bin/java", *options, "-Dconfig=etc/config.properties"]
        command += ["-cp", self._installed / "lib/*", "io.trino.server.TrinoServer"]
        log = self._folder / "trino.log"
        log.write_text("")
        process = self._process = self._running.enter_context(started(command, log, safe_env()))
        wait_for(f"Trino (see {log})", lambda: process.poll() is not None or "SERVER STARTED" in log.read_text(), 600)
        assert process.poll() is None, log.read_text()[-4000:]

    def has_a_node(self) -> bool:
        """It counts itself some seconds after its start. With `retry-policy=QUERY`, a query fails until then."""
        try:
            return bool(Query(self, "seen", "SELECT regionkey, count(*) FROM tpch.tiny.nation GROUP BY 1").rows())
        except (AssertionError, RuntimeError) as error:
            if "nodes" not in str(error).lower():
                raise
            return False

    def ended_query(self) -> str:
        """The id of a query that has just ended, and that the reaper's user sees in the list."""
        query = Query(self, "seen", "SELECT 1")
        query.rows()
        return query.id

    def kill(self) -> None:
        """As a crash does: Trino has no chance to clean up."""
        if self._process is not None and self._process.poll() is None:
            os.kill(self._process.pid, signal.SIGKILL)
        self._running.close()


class Query:
    """A query whose client stops asking once it has begun, and so keeps it running until `rows` is called."""

    def __init__(self, trino: Trino, user: str, sql: str) -> None:
        self._trino = trino
        self._user = user
        self._page = self._request(f"{trino.url}/v1/statement", sql.encode())
        self.id = self._page["id"]
        # The id of its coordinator's process.
        self.coordinator = self.id.rpartition("_")[2]
        while "/queued/" in self._page.get("nextUri", ""):
            self._page = self._request(self._page["nextUri"])
        assert "error" not in self._page, self._page["error"]

    def _request(self, url: str, body: bytes | None = None) -> dict:
        headers = {"X-Trino-User": self._user}
        if self._trino.has_passwords:
            login = base64.b64encode(f"{self._user}:{PASSWORD}".encode()).decode()
            headers |= {"Authorization": f"Basic {login}", "X-Forwarded-Proto": "https"}
        request = urllib.request.Request(url.replace("https://", "http://"), body, headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=300) as reply:
            return json.load(reply)

    def waits_for_its_client(self) -> bool:
        info = self._request(f"{self._trino.url}/v1/query/{self.id}")
        assert info["state"] not in ENDED, info.get("failureInfo", info["state"])
        return info["state"] == "FINISHING"

    def await_first_rows(self) -> None:
        """With `retry-policy=QUERY`, the coordinator spools the result only once its client asks for it."""
        while not self._page.get("data"):
            assert "nextUri" in self._page, self._page.get("error")
            self._page = self._request(self._page["nextUri"])

    def rows(self) -> list[list]:
        rows = list(self._page.get("data", []))
        while "nextUri" in self._page:
            self._page = self._request(self._page["nextUri"])
            rows += self._page.get("data", [])
        if "error" in self._page:
            raise RuntimeError(self._page["error"]["message"])
        return rows
