"""The worker process's side: hosts one backend and answers the runner's requests."""

import sys
import traceback
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_intdigest

from opgauge.backends.interface import (
    Backend,
    BackendSpec,
    CompileError,
    Device,
    Fault,
    Kernel,
    Report,
    Tensors,
    Variant,
)
from opgauge.backends.poison import bits, poison_for, raw_bytes
from opgauge.backends.timing import Timing
from opgauge.run.arena import Arena
from opgauge.spec.errors import InvalidInput, Unavailable, Unsupported
from opgauge.spec.signature import Call
from opgauge.spec.views import View

_EXPECTED = (Unsupported, Unavailable, InvalidInput, CompileError, Fault)
# Slips in Python code leave a process usable. Others, like a CUDA error, may outlast the case.
_HARMLESS = (ValueError, TypeError, AssertionError, LookupError, NameError, AttributeError)


class KernelError(Exception):
    """A kernel raised, crashed or hung."""

    def __init__(self, message: str, spoils_worker: bool = True) -> None:
        super().__init__(message)
        self.spoils_worker = spoils_worker


@dataclass(frozen=True)
class Ran:
    report: Report
    digests: dict[str, int]
    """Of the outputs, to tell whether two runs agree."""


class Host:
    """Each method is one request."""

    backend: Backend
    kernel: Kernel

    def answer(self, method: str, *args: object) -> object:
        """The result of a request, or the exception that the runner should raise."""
        try:
            return getattr(self, method)(*args)
        except _EXPECTED as error:
            # A kernel's own subclass might not unpickle in the runner.
            return next(kind for kind in _EXPECTED if isinstance(error, kind))(_text(error))
        except MemoryError as error:
            return Unavailable(f"the backend ran out of memory: {_describe(error)}")
        except Exception as error:
            return KernelError(_describe(error), not isinstance(error, _HARMLESS))

    def start(self, spec: BackendSpec) -> Device:
        self.backend = spec.start()
        return self.backend.device

    def views_for(self, call: Call) -> dict[str, View]:
        return self.backend.views_for(call)

    def prepare(self, call: Call) -> None:
        self.kernel = self.backend.prepare(call)

    def route(self, call: Call) -> str | None:
        return self.backend.route(call)

    def run(self, arena: Arena, poison: int, other_guards: bool) -> Ran:
        buffers = arena.buffers(poison, other_guards)
        inputs, outputs = buffers.inputs, buffers.outputs
        for output in outputs.values():
            bits(output)[...] = poison_for(output.dtype.name, poison)
        before = digests_of(inputs)
        report = self.kernel(buffers) or Report()
        after = digests_of({n: each for n, each in inputs.items() if n not in report.overwritten})
        if changed := [name for name in after if after[name] != before[name]]:
            raise Fault(f"input modified: the kernel wrote to {', '.join(changed)}")
        given = {name: output for name, output in outputs.items() if name not in report.omitted}
        return Ran(report, digests_of(given))

    def choose(self, variant: Variant) -> None:
        self.backend.choose(variant)

    def time(self, arena: Arena) -> Timing:
        return self.backend.time(arena.call, arena.buffers())

    def time_copy(self, nbytes: int) -> tuple[int, Timing] | None:
        return self.backend.time_copy(nbytes)

    def excuse(self, arena: Arena) -> str | None:
        return self.backend.excuse(arena.call, arena.buffers())

    def close(self) -> None:
        if hasattr(self, "backend"):
            self.backend.close()


def serve(connection: Any) -> None:
    host = Host()
    with suppress(EOFError, ConnectionError):
        while True:
            method, args = connection.recv()
            with ExitStack() as stack:
                args = [
                    stack.enter_context(arg.borrowed(connection)) if isinstance(arg, Arena) else arg
                    for arg in args
                ]
                reply = host.answer(method, *args)
            with suppress(OSError, ValueError):  # Nobody may be reading what the kernel prints.
                sys.stdout.flush()
            connection.send(reply)
    host.close()


def digests_of(tensors: Tensors) -> dict[str, int]:
    return {name: xxh3_64_intdigest(raw_bytes(array).data) for name, array in tensors.items()}


def _describe(error: Exception) -> str:
    """The exception, and the last line that it passed through outside installed packages."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if "site-packages" not in Path(frame.filename).parts]
    last = (own or frames)[-1]
    return _text(f"{type(error).__name__}: {_text(error)} (at {last.filename}:{last.lineno})")


def _text(message: object) -> str:
    """Bytes that were not UTF-8 reach Python as lone surrogates, which no report could hold."""
    return str(message).strip().encode("utf-8", "backslashreplace").decode()
