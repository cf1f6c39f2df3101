"""The runner's side of a worker process, which it replaces after a crash or a hang."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import Any, Self, cast

from opgauge.backends.interface import BackendSpec, Device, Variant
from opgauge.backends.timing import Timing
from opgauge.run.arena import Arena
from opgauge.run.child import WORKER, Child
from opgauge.run.serve import KernelError, Ran
from opgauge.spec.errors import Unavailable
from opgauge.spec.signature import Call
from opgauge.spec.views import View

SETUP_TIMEOUT = 600.0
"""Seconds allowed for starting a backend or compiling, which `--timeout` does not cover."""


class Worker:
    def __init__(self, spec: BackendSpec, child: Child) -> None:
        """`child` is its first process. Any other is spawned."""
        self.spec = spec
        self._child: Child | None = None
        self._start(child)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def wait_until_started(self) -> None:
        if hasattr(self, "device"):
            return
        try:
            self.device: Device = self._receive(SETUP_TIMEOUT)
        except (KernelError, Unavailable) as error:
            raise Unavailable(f"cannot start the backend {self.spec.name}: {error}") from None

    def views_for(self, call: Call) -> dict[str, View]:
        return cast(dict[str, View], self._request(SETUP_TIMEOUT, "views_for", call))

    def prepare(self, call: Call) -> None:
        self._request(SETUP_TIMEOUT, "prepare", call)

    def route(self, call: Call) -> str | None:
        return cast(str | None, self._request(SETUP_TIMEOUT, "route", call))

    def run(self, arena: Arena, poison: int, other_guards: bool, timeout: float) -> Ran:
        return cast(Ran, self._request(timeout, "run", arena, poison, other_guards))

    def choose(self, variant: Variant) -> None:
        self._request(SETUP_TIMEOUT, "choose", variant)

    def time(self, arena: Arena) -> Timing:
        return cast(Timing, self._request(SETUP_TIMEOUT, "time", arena))

    def time_copy(self, nbytes: int) -> tuple[int, Timing] | None:
        return cast(tuple[int, Timing] | None, self._request(SETUP_TIMEOUT, "time_copy", nbytes))

    @property
    def description(self) -> str:
        kernel = f", running {self.spec.kernel}" if self.spec.kernel else ""
        return self.device.name + kernel

    def excuse(self, arena: Arena) -> str | None:
        return cast(str | None, self._request(SETUP_TIMEOUT, "excuse", arena))

    def _request(self, timeout: float, method: str, *args: object) -> Any:
        if self._child is None:
            self._start(Child(WORKER))
            self._receive(SETUP_TIMEOUT)
        self._send(method, *args)
        return self._receive(timeout)

    def _start(self, child: Child) -> None:
        self._child = child
        self._send("start", self.spec)

    def _send(self, method: str, *args: object) -> None:
        assert self._child is not None
        # The missing reply will say how it died. On macOS, `lend` notices with a RuntimeError.
        with suppress(ConnectionError, RuntimeError):
            self._child.connection.send((method, args))
            for arena in (each for each in args if isinstance(each, Arena)):
                arena.lend(self._child.connection)

    def _receive(self, timeout: float) -> Any:
        assert self._child is not None
        try:
            reply = self._child.receive(timeout)
        except TimeoutError:
            self._stop()
            raise KernelError(
                f"timed out: the kernel hung for {timeout:g} s (see --timeout)"
            ) from None
        except EOFError:
            raise KernelError(f"the kernel's process crashed: {self._stop()}") from None
        if isinstance(reply, KernelError) and reply.spoils_worker:
            self._stop()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _stop(self) -> str | None:
        child, self._child = self._child, None
        return child.stop() if child else None


class Workers(ExitStack):
    """One for each backend that this process uses."""

    def __init__(self, spare: Child | None = None) -> None:
        """The first takes over `spare`, a process that has been importing meanwhile."""
        super().__init__()
        self._spare = spare
        self._all: dict[BackendSpec, Worker] = {}

    def start(self, specs: Iterable[BackendSpec], method: str = "spawn") -> None:
        """Without waiting for them."""
        for spec in specs:
            if spec not in self._all:
                child, self._spare = self._spare or Child(WORKER, method), None
                self._all[spec] = self.enter_context(Worker(spec, child))

    def get(self, spec: BackendSpec) -> Worker:
        """Raises `Unavailable` if it cannot start."""
        self.start([spec])
        worker = self._all.pop(spec)  # So that one which fails is started anew next time.
        worker.wait_until_started()
        return self._all.setdefault(spec, worker)
