"""A stand-in for an Impala cluster: each daemon's web UI on a loopback port, and the keys that it would spill."""

import base64
import json
import threading
import uuid
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


def unique_id() -> str:
    digits = uuid.uuid4().hex
    return f"{digits[:16]}:{digits[16:]}"


class Cluster:
    def __init__(self, scratch_dirs: str = "") -> None:
        self.scratch_dirs = scratch_dirs
        # `user:password`, if its web UIs want one.
        self.login = ""
        self.daemons: list[Impalad] = []

    def add(self, host: str, *, coordinator: bool = False) -> "Impalad":
        self.daemons.append(Impalad(self, host, coordinator))
        return self.daemons[-1]

    def stop(self) -> None:
        for daemon in list(self.daemons):
            daemon.crash()


class Impalad:
    def __init__(self, cluster: Cluster, host: str, coordinator: bool) -> None:
        self.cluster = cluster
        self.host = host
        self.coordinator = coordinator
        self.id = unique_id()
        self.queries: set[str] = set()
        self.completed: list[str] = []
        # Any other status is sent in place of every page, while the daemon stays a member.
        self.status = 200
        # For a path: what is sent in place of its page, with status 200.
        self.spoiled: dict[str, Callable[[dict], str]] = {}
        # The path and headers of each request.
        self.requests: list[tuple[str, dict[str, str]]] = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _WebUi)
        self._server.impalad = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        # What the daemon calls its own web UI. Change it to that of a proxy in front.
        self.public_url = self.url
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def begin_query(self) -> str:
        query = unique_id()
        self.queries.add(query)
        return query

    def end_query(self, query: str) -> None:
        self.queries.remove(query)
        self.completed.append(query)

    def crash(self) -> None:
        """Closes the port and leaves every view."""
        self.cluster.daemons.remove(self)
        self._server.shutdown()
        self._server.server_close()

    def spill_key(self, query: str, *, with_host: bool = True) -> str:
        """A new scratch file's key below the root. Impala 4.0 to 4.5 leave the host out."""
        directory = f"{self.id}_{query}".replace(":", "_")
        return (f"{self.host}/" if with_host else "") + f"{directory}/impala-scratch-{uuid.uuid4()}"

    def page(self, path: str) -> dict | None:
        match path:
            case "/backends":
                return {"backends": [member._as_backend() for member in list(self.cluster.daemons)]}
            case "/queries":
                rows = [{"query_id": query, "state": "RUNNING", "stmt": "select 1"} for query in sorted(self.queries)]
                ended = [{"query_id": query, "state": "FINISHED", "stmt": "select 1"} for query in self.completed]
                return {"in_flight_queries": rows, "num_in_flight_queries": len(rows), "completed_queries": ended}
            case "/varz":
                flags = [
                    ("hostname", self.host),
                    ("krpc_port", 27000),
                    ("webserver_port", urlsplit(self.public_url).port),
                    ("is_coordinator", json.dumps(self.coordinator)),
                    ("scratch_dirs", self.cluster.scratch_dirs),
                ]
                return {"flags": [{"name": name, "current": str(current)} for name, current in flags]}
        return None

    def _as_backend(self) -> dict:
        return {
            "address": f"{self.host}:27000",
            "backend_id": self.id,
            "webserver_url": self.public_url,
            "is_coordinator": self.coordinator,
            "is_executor": not self.coordinator,
            "is_quiescing": False,
            "is_blacklisted": False,
        }


class _WebUi(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        daemon: Impalad = self.server.impalad
        daemon.requests.append((self.path, {name.lower(): value for name, value in self.headers.items()}))
        login = daemon.cluster.login
        if login and self.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}":
            self.send_error(401)
            return
        asked = urlsplit(self.path)
        page = daemon.page(asked.path)
        if daemon.status != 200 or page is None:
            self.send_error(404 if daemon.status == 200 else daemon.status)
            return
        page["__common__"] = {"process-name": "impalad"}
        if "x-forwarded-context" in self.headers:
            public = urlsplit(daemon.public_url)
            page["__common__"].update(scheme=public.scheme, hostname=public.hostname, port=public.port)
        wants_json = "json" in [argument.partition("=")[0] for argument in asked.query.split("&")]
        body = (daemon.spoiled.get(asked.path, json.dumps)(page) if wants_json else "<html></html>").encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json" if wants_json else "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """Requests are in `Impalad.requests`."""
