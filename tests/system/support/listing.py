"""A bucket that never changes, for tests that need more keys, or older ones, than can be put into a real store."""

import re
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
    """Serves keys, each with its bytes and its age in days, under any bucket's name. Yields the environment for it.

    It denies listing a directory `secret/`, and deleting a key with `locked` in it. Other deletes pass for done.
    Like some stores, it ignores `start-after`.
    """
    keys, now = sorted(objects), datetime.now(UTC)

    def page(prefix: str, delimiter: str, start: str, most: int) -> str:
        rows, at = [], bisect_left(keys, max(prefix, start))
        while at < len(keys) and (key := keys[at]).startswith(prefix):
            if len(rows) == most:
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
            if "lifecycle" in asked:
                self.answer(404, "<Error><Code>NoSuchLifecycleConfiguration</Code></Error>")
            elif asked.get("prefix", "").endswith("secret/"):
                self.answer(403, "<Error><Code>AccessDenied</Code></Error>")
            elif "list-type" in asked:
                start = unquote(asked.get("continuation-token", ""))
                self.answer(
                    200,
                    page(asked.get("prefix", ""), asked.get("delimiter", ""), start, int(asked.get("max-keys", PAGE))),
                )
            else:
                self.answer(
                    200, "<ListMultipartUploadsResult/>" if "uploads" in asked else "<VersioningConfiguration/>"
                )

        def do_POST(self) -> None:
            asked = self.rfile.read(int(self.headers["Content-Length"])).decode()
            locked = re.findall("<Key>[^<]*locked[^<]*</Key>", asked)
            errors = "".join(f"<Error>{key}<Code>AccessDenied</Code></Error>" for key in locked)
            self.answer(200, f"<DeleteResult>{errors}</DeleteResult>")

        def answer(self, status: int, body: str) -> None:
            self.send_response(status)
            self.send_header("Content-Length", str(len(body.encode())))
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
