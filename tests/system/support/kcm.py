"""A stand-in for the daemon behind `KCM:` ticket caches, which are Red Hat's default. It keeps one cache in memory."""

import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

INITIALIZE, STORE, GET_PRINCIPAL, GET_DEFAULT_CACHE, SET_DEFAULT_CACHE, SET_KDC_OFFSET = 4, 6, 8, 20, 21, 23
GET_CACHE_UUID_LIST, GET_CRED_LIST = 18, 13001
NO_CACHE, UNSUPPORTED = -1765328189, -1765328188


class Cache:
    def __init__(self) -> None:
        self.owner = b""
        self.tickets: list[bytes] = []

    def answer(self, operation: int, argument: bytes) -> tuple[int, bytes]:
        if operation == INITIALIZE:
            self.owner, self.tickets = argument, []
        elif operation == STORE:
            self.tickets.append(argument)
        elif operation == GET_PRINCIPAL:
            return (0 if self.owner else NO_CACHE), self.owner
        elif operation == GET_DEFAULT_CACHE:
            return 0, b"only\0"
        elif operation == GET_CRED_LIST:
            tickets = b"".join(struct.pack(">I", len(ticket)) + ticket for ticket in self.tickets)
            return 0, struct.pack(">I", len(self.tickets)) + tickets
        elif operation not in (SET_DEFAULT_CACHE, SET_KDC_OFFSET, GET_CACHE_UUID_LIST):
            return UNSUPPORTED, b""
        return 0, b""


@contextmanager
def kcm(socket: Path) -> Iterator[Cache]:
    cache = Cache()

    class Handler(StreamRequestHandler):
        def handle(self) -> None:
            while length := self.rfile.read(4):
                # The protocol's version, the operation, the cache's name, and the argument.
                request = self.rfile.read(int.from_bytes(length))
                code, body = cache.answer(int.from_bytes(request[2:4]), request[4:].partition(b"\0")[2])
                self.wfile.write(struct.pack(">Iii", 4 + len(body), 0, code) + body)

    with ThreadingUnixStreamServer(str(socket), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield cache
        finally:
            server.shutdown()
