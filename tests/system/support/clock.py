"""Clocks that are set wrong, or that a test moves, with libfaketime."""

from datetime import timedelta
from pathlib import Path

from support.process import program


def _library() -> str:
    """The path that the `faketime` command preloads, in which the loader expands `$LIB`.

    That command is never run. A killed program leaves a semaphore behind that is named for its process id, and the
    command fails if it later gets the same id. The library by itself does not.
    """
    return f"{program('faketime').resolve().parents[1]}/$LIB/faketime/libfaketimeMT.so.1"


def shifted(when: str) -> list[object]:
    """What to put before a command so that its clock is off by `when`, such as `-1h`."""
    return ["env", f"LD_PRELOAD={_library()}", f"FAKETIME={when}"] if when else []


class MovingClock:
    """The wall clock of each program that has `env`. It runs by itself too, and `advance` makes it jump."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "offset"
        self._offset = timedelta()
        self.advance()
        self.env = {
            "LD_PRELOAD": _library(),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            # With that fix, a timed wait on a condition ends at once, and Python's threads spin for the GIL.
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }

    def advance(self, **span: float) -> None:
        """Takes the arguments of `timedelta`."""
        self._offset += timedelta(**span)
        # Nobody may read a file that is half written.
        draft = self._file.with_suffix(".new")
        draft.write_text(f"+{self._offset.total_seconds():.0f}\n")
        draft.replace(self._file)
