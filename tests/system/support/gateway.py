"""One address in front of several servers, as a load balancer or Trino Gateway gives them."""

import threading
from collections.abc import Callable
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Gateway:
    """Sends each GET to the URL that `route` returns for it. A test may replace `route` at any time."""

    def __init__(self, route: Callable[[], str]) -> None:
        self.route = route
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Forwarder)
        self._server.gateway = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Forwarder(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        behind = HTTPConnection(urlsplit(self.server.gateway.route()).netloc, timeout=60)
        try:
            behind.request("GET", self.path, headers=dict(self.headers))
            reply = behind.getresponse()
            body = reply.read()
        except OSError:
            self.send_error(502)
            return
        finally:
            behind.close()
        self.send_response(reply.status)
        for name in ("Content-Type", "Content-Encoding"):
            if name in reply.headers:
                self.send_header(name, reply.headers[name])
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """Requests are not logged."""
