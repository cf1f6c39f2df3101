"""A script that ends a worker, and all that it started, on a byte of input or on none to come.

It has a process of its own because the runner may be killed, and a kernel that hangs may hold
the worker's interpreter lock.
"""

import os
import signal
import sys
import time
from contextlib import suppress

_GRACE_SECONDS = 0.5
"""For a browser's driver to delete its profile. Whatever is still there then is killed."""
_POLL_SECONDS = 0.005


def end(pid: int) -> None:
    if sys.platform == "win32":
        import subprocess

        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        # A worker that has only just started leads no group yet. macOS refuses to signal zombies.
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGTERM)
            deadline = time.monotonic() + _GRACE_SECONDS
            while time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
                os.killpg(pid, 0)
            os.killpg(pid, signal.SIGKILL)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.read(0, 1)
    end(int(sys.argv[1]))
