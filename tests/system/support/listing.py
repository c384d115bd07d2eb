"""A bucket that can only be listed, for tests that need more keys, or older ones, than can be put into a real store."""

import threading
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from .process import safe_env

PAGE = 1000


@contextmanager
def listed(objects: dict[str, tuple[int, float]]) -> Iterator[dict[str, str]]:
    """Serves keys, each with its bytes and its age in days, under any bucket's name. Yields the environment for it."""
    keys, now = sorted(objects), datetime.now(UTC)

    def page(prefix: str, delimiter: str, start: str) -> str:
        rows, at = [], bisect_left(keys, max(prefix, start))
        while at < len(keys) and (key := keys[at]).startswith(prefix):
            if len(rows) == PAGE:
                rows.append(f"<NextContinuationToken>{quote(key)}</NextContinuationToken>")
                break
            if delimiter and (end := key.find(delimiter, len(prefix)) + 1):
                rows.append(f"<CommonPrefixes><Prefix>{quote(key[:end])}</Prefix></CommonPrefixes>")
                at = bisect_left(keys, key[:end] + chr(0x10FFFF))
            else:
                size, days = objects[key]
                written = f"<LastModified>{now - timedelta(days):%Y-%m-%dT%H:%M:%SZ}</LastModified>"
                rows.append(f"<Contents><Key>{quote(key)}</Key><Size>{size}</Size>{written}</Contents>")
                at += 1
        return f"<ListBucketResult><EncodingType>url</EncodingType>{''.join(rows)}</ListBucketResult>"

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            asked = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
            if "list-type" in asked:
                start = unquote(asked.get("continuation-token", ""))
                body = page(asked.get("prefix", ""), asked.get("delimiter", ""), start)
            else:
                body = "<ListMultipartUploadsResult/>" if "uploads" in asked else "<VersioningConfiguration/>"
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield safe_env(AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()
