"""A process of ours, which cannot outlive its parent, and nor can anything that it starts."""

import faulthandler
import multiprocessing
import os
import pkgutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import wait
from multiprocessing.util import register_after_fork
from typing import Any

from opgauge.run import watchdog

WORKER = "opgauge.run.serve:serve"
_SAFE_PATH = "PYTHONSAFEPATH"
_MARK = "opgauge"
_CLOSING_SECONDS = 2.0
_ENVIRONMENT = threading.Lock()
"""No thread may start a program while another changes the environment."""


def process_class(method: str) -> Any:
    return multiprocessing.get_context(method).Process  # type: ignore[attr-defined]


class Child:
    def __init__(
        self, serve: str, method: str = "spawn", defaults: Mapping[str, str] | None = None
    ) -> None:
        """It calls `module:function` with the other end of `connection`.

        `defaults` are for its environment, if it is spawned.
        """
        self.connection, theirs = multiprocessing.Pipe()
        register_after_fork(self.connection, _close)
        self._process = process_class(method)(target=_live, args=(serve, theirs))
        # A fork server's copies have its environment, and may take long to come.
        with theirs, environment(defaults or {}) if method == "spawn" else nullcontext():
            self._process.start()
        with _ENVIRONMENT:
            self._watchdog = subprocess.Popen(
                [sys.executable, "-I", "-S", watchdog.__file__, str(self._process.pid)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,  # Out of reach of a signal to the runner's whole group.
            )
        register_after_fork(self._watchdog.stdin, _close)
        self._is_busy = True

    def receive(self, timeout: float | None = None) -> Any:
        """Raises `TimeoutError`, or `EOFError` if the process has ended."""
        self._is_busy = True
        if not wait([self.connection, self._process.sentinel], timeout):
            raise TimeoutError
        try:
            reply = self.connection.recv()
        except (EOFError, ConnectionError):
            self._is_busy = False
            raise EOFError from None
        self._is_busy = False
        return reply

    def kill(self) -> None:
        """Any thread may call it, at any time."""
        assert self._watchdog.stdin is not None
        with suppress(OSError, ValueError):
            self._watchdog.stdin.write(b".")

    def stop(self) -> str:
        """End the process and all that it started, and say how it ended."""
        if self.connection.closed:
            return ending(self._process.exitcode or 0)
        self.connection.close()
        if not self._is_busy:
            self._process.join(_CLOSING_SECONDS)
        with self._watchdog:
            self.kill()
            self._process.join(_CLOSING_SECONDS)
            self._process.kill()
            self._process.join()
        return ending(self._process.exitcode or 0)


def ending(code: int) -> str:
    if code > 0xFF:  # Windows has no signals, and reports a crash as a status like 0xC0000005.
        return f"exit status 0x{code:X}"
    if code >= 0:
        return f"exit status {code}"
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    hint = ", perhaps for lack of memory" if name == "SIGKILL" else ""
    return f"{name}, {signal.strsignal(-code)}{hint}"


def _live(serve: str, connection: Any) -> None:
    if sys.platform != "win32":
        os.setsid()  # The watchdog ends this group, with whatever a kernel has started in it.
    if os.environ.get(_SAFE_PATH) == _MARK:  # It must not reach the processes that users start.
        del os.environ[_SAFE_PATH]
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.enable()
    register_after_fork(connection, _close)
    pkgutil.resolve_name(serve)(connection)


def _close(pipe: Any) -> None:
    """A forked process that kept its parent's pipes open would hide the parent's end."""
    pipe.close()


@contextmanager
def environment(defaults: Mapping[str, str]) -> Iterator[None]:
    """`multiprocessing` gives a new process this one's environment, and takes no other."""
    # Python would start with the working folder on its path, where a user's `select.py` or
    # `random.py` hides the standard library's.
    defaults = {_SAFE_PATH: _MARK, **defaults}
    with _ENVIRONMENT:
        added = {name: value for name, value in defaults.items() if name not in os.environ}
        os.environ.update(added)
        try:
            with _deaf():
                yield
        finally:
            for name in added:
                del os.environ[name]


@contextmanager
def _deaf() -> Iterator[None]:
    """A new process inherits this, so Ctrl-C as it starts up does not print a traceback."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # Starting it would lift the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
