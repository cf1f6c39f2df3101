"""Running the command, in a process of its own or, a second sooner, in the test's."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, chdir, contextmanager

import psutil
import pytest

from opgauge import cli
from opgauge.reference.ops import registry
from opgauge.run import plugins

STREAMS = {"stdout": 1, "stderr": 2}


def run_apart(args, folder, env=os.environ, **options):
    return subprocess.run(
        [sys.executable, "-m", "opgauge", *args],
        cwd=folder,
        env={"PYTHONIOENCODING": "utf-8", **env},
        capture_output=True,
        encoding="utf-8",
        **options,
    )


def run_here(args, folder):
    """Like `run_apart`, in this process. The user's ops and modules are forgotten afterwards."""
    registry.discover()
    with pytest.MonkeyPatch.context() as patch, chdir(folder), _captured(patch) as files:
        patch.setattr(sys, "argv", ["opgauge", *args])
        patch.setattr(cli, "interrupt_on_termination", lambda: None)
        patch.setattr(registry, "_OPS", dict(registry._OPS))
        patch.setattr(plugins, "LOADED", [])
        patch.setattr(sys, "path", list(sys.path))
        known = set(sys.modules)
        with pytest.raises(SystemExit) as ending:
            cli.main()
        for name in sys.modules.keys() - known:
            if str(vars(sys.modules[name]).get("__file__")).startswith(str(folder)):
                del sys.modules[name]
        for file in files:
            file.seek(0)
        return subprocess.CompletedProcess(args, ending.value.code, *(f.read() for f in files))


@contextmanager
def _captured(patch):
    """Files that take the standard streams, of workers too."""
    with ExitStack() as stack:
        files = []
        for name, number in STREAMS.items():
            file = stack.enter_context(
                tempfile.TemporaryFile("a+", encoding="utf-8", errors="backslashreplace")
            )
            stack.callback(os.close, original := os.dup(number))
            stack.callback(os.dup2, original, number)
            os.dup2(file.fileno(), number)
            patch.setattr(sys, name, file)
            files.append(file)
        yield files


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def heed_interrupts():
    signal.signal(signal.SIGINT, signal.SIG_DFL)
