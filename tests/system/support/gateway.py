"""One address in front of other servers, as a load balancer or Trino Gateway gives it."""

import threading
from collections.abc import Callable
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Gateway:
    """Sends each request to the URL that `route` returns, and drops one whose method and path `lets_through` refuses.

    A test may replace either at any time, and may hold a request up in `lets_through`.
    """

    def __init__(self, route: Callable[[], str]) -> None:
        self.route = route
        self.lets_through: Callable[[str, str], bool] = lambda method, path: True
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Forwarder)
        self._server.gateway = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def _forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.server.gateway.lets_through(self.command, self.path):
            self.close_connection = True
            return
        headers = {name: value for name, value in self.headers.items() if name.lower() != "expect"}
        behind = HTTPConnection(urlsplit(self.server.gateway.route()).netloc, timeout=60)
        try:
            behind.request(self.command, self.path, body or None, headers)
            reply = behind.getresponse()
            answer = reply.read()
        except OSError:
            self.send_error(502)
            return
        finally:
            behind.close()
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", reply.getheader("Content-Length", str(len(answer))))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _forward  # noqa: N815

    def log_message(self, *_: object) -> None:
        """Requests are not logged."""
