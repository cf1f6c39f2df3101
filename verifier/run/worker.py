"""The runner's side of a worker process, which it replaces after a crash or a hang."""

import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any, Self, cast

from opgauge.backends.interface import BackendSpec, Device
from opgauge.backends.timing import Timing
from opgauge.run.arena import Arena
from opgauge.run.serve import KernelError, Ran, serve
from opgauge.spec.errors import Unavailable
from opgauge.spec.signature import Call

SETUP_TIMEOUT = 600.0
"""Seconds allowed for starting a backend or compiling, which `--timeout` does not cover."""


class Worker:
    def __init__(self, spec: BackendSpec) -> None:
        self.spec = spec
        self._process: BaseProcess | None = None

    def __enter__(self) -> Self:
        self._spawn()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def wait_until_started(self) -> None:
        try:
            self.device: Device = self._receive(SETUP_TIMEOUT)
        except (KernelError, Unavailable) as error:
            raise Unavailable(f"cannot start the backend {self.spec.name}: {error}") from None

    def prepare(self, call: Call) -> None:
        self._request(SETUP_TIMEOUT, "prepare", call)

    def run(self, arena: Arena, poison: int, timeout: float) -> Ran:
        return cast(Ran, self._request(timeout, "run", arena, poison))

    def time(self, arena: Arena) -> Timing:
        return cast(Timing, self._request(SETUP_TIMEOUT, "time", arena))

    def time_copy(self, nbytes: int) -> tuple[int, Timing] | None:
        return cast(tuple[int, Timing] | None, self._request(SETUP_TIMEOUT, "time_copy", nbytes))

    @property
    def description(self) -> str:
        kernel = f", running {self.spec.kernel}" if self.spec.kernel else ""
        return self.device.name + kernel

    def advise(self, reduction: int) -> str | None:
        return cast(str | None, self._request(SETUP_TIMEOUT, "advise", reduction))

    def _request(self, timeout: float, method: str, *args: object) -> Any:
        if self._process is None:
            self._spawn()
            self._receive(SETUP_TIMEOUT)
        with suppress(BrokenPipeError):  # The missing reply will say how it died.
            self._connection.send((method, args))
        return self._receive(timeout)

    def _spawn(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        process = context.Process(target=serve, args=(theirs,))
        process.start()
        self._process, self._busy = process, True
        theirs.close()
        self._connection.send(("start", (self.spec,)))

    def _receive(self, timeout: float) -> Any:
        assert self._process is not None
        self._busy = True
        if not wait([self._connection, self._process.sentinel], timeout):
            self._stop()
            raise KernelError(f"timed out: the kernel hung for {timeout:g} s (see --timeout)")
        try:
            reply = self._connection.recv()
        except (EOFError, ConnectionResetError):
            self._busy = False
            raise KernelError(f"the kernel's process crashed: {_ending(self._stop())}") from None
        self._busy = False
        if isinstance(reply, KernelError) and reply.spoils_worker:
            self._stop()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _stop(self) -> int:
        """End the process and all that it started. Returns its exit code."""
        process, self._process = self._process, None
        if process is None or process.pid is None:
            return 0
        self._connection.close()
        if not self._busy:
            process.join(2)
        if sys.platform != "win32":
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
        process.kill()
        process.join()
        return process.exitcode or 0


def _ending(code: int) -> str:
    if code >= 0:
        return f"exit status {code}"
    return f"{signal.Signals(-code).name}, {signal.strsignal(-code)}"
