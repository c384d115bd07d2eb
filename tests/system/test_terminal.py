"""What `sweep` shows on a terminal. That a pipe gets none of it is tested in tests/integration."""

import os
import pty
import subprocess
import termios
from contextlib import suppress

from support.process import run, wait_for


def test_a_slow_delete_shows_a_progress_bar_and_keeps_it_off_standard_output(aws, reaper, cluster):
    s3, bucket = aws.client("s3"), aws.bucket(eventbridge=False)
    daemon = cluster.add("coordinator", coordinator=True)
    query = daemon.begin_query()
    for _ in range(12):
        s3.put_object(Bucket=bucket, Key=f"impala-scratch/{daemon.spill_key(query)}", Body=b"spill")
    daemon.end_query(query)
    sweep = [reaper, "sweep", f"s3a://{bucket}", "--coordinator", daemon.url, "--query-grace", "1s"]
    wait_for("the query grace to pass", lambda: "query-ended" in run(sweep, aws.env).stdout)

    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    command, shown = [*sweep, "--delete", "--max-delete-rate", "4"], b""
    with subprocess.Popen(command, env=aws.env | {"TERM": "xterm"}, stdout=subprocess.PIPE, stderr=terminal) as child:
        os.close(terminal)
        # Linux reports a terminal whose program has ended as an error.
        with suppress(OSError), open(screen, "rb", buffering=0) as reader:
            while more := reader.read(4096):
                shown += more
        report = child.stdout.read()
    assert child.returncode == 0
    assert b"Deleting" in shown and b"/12 objects" in shown
    assert b"12 objects" in report and b"\x1b" not in report
