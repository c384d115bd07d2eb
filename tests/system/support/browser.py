"""Headless Chromium, driven through its DevTools protocol over a pair of pipes."""

import base64
import json
import os
import select
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .process import program, safe_env, wait_for

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--hide-scrollbars", "--remote-debugging-pipe"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


class Tab:
    def __init__(self, orders: int, answers: int) -> None:
        self._orders, self._answers, self._unread, self._sent, self._session = orders, answers, b"", 0, {}
        self.events: list[dict] = []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Network", "Log"):
            self.call(f"{domain}.enable")

    def call(self, method: str, **params: object) -> dict:
        self._sent += 1
        order = {"id": self._sent, "method": method, "params": params, **self._session}
        os.write(self._orders, json.dumps(order).encode() + b"\0")
        while (message := self._read()).get("id") != self._sent:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def _read(self) -> dict:
        while b"\0" not in self._unread:
            assert select.select([self._answers], [], [], 120)[0], "the browser does not answer"
            more = os.read(self._answers, 1 << 20)
            assert more, "the browser has ended"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def value(self, expression: str):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def open(self, page: Path) -> None:
        self.events.clear()
        self.call("Page.navigate", url=page.as_uri())
        loaded = "[location.href, document.readyState]"
        wait_for("the page to load", lambda: self.value(loaded) == [page.as_uri(), "complete"])

    def resize(self, width: int, height: int) -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def save(self, method: str, path: Path) -> Path:
        """`method` is `Page.captureScreenshot` or `Page.printToPDF`."""
        path.write_bytes(base64.b64decode(self.call(method)["data"]))
        return path


@contextmanager
def chromium(folder: Path) -> Iterator[Tab]:
    (their_orders, orders), (answers, their_answers) = os.pipe(), os.pipe()
    # As root it does not start with its sandbox.
    command = [program("chromium"), *FLAGS, f"--user-data-dir={folder}", *["--no-sandbox"] * (os.geteuid() == 0)]
    with (folder / "chromium.log").open("wb") as log:
        process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", *command],
            env=safe_env(HOME=str(folder)),
            stdin=their_orders,
            stdout=their_answers,
            stderr=log,
            start_new_session=True,
        )
    os.close(their_orders)
    os.close(their_answers)
    try:
        yield Tab(orders, answers)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        os.close(orders)
        os.close(answers)
