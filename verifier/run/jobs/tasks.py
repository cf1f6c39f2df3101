"""The pieces of work in a run. Each gives the same outputs in whichever process does it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from opgauge.backends.interface import BackendSpec
from opgauge.backends.parallel import blas_threads
from opgauge.cases.case import Case, UnsupportedCase
from opgauge.cases.selection import Part, Selection
from opgauge.cases.space import NoPoint
from opgauge.reference.ops.op import graph_of
from opgauge.results import Result
from opgauge.run import session
from opgauge.run.runner import NO_ROOM, Settings
from opgauge.run.waivers import Waivers
from opgauge.run.worker import Workers
from opgauge.spec.errors import InvalidInput, Unsupported

LONE_BYTES = 256 << 20
_LONE_WORK = 1 << 33
"""In terms of products, which BLAS spreads over the cores better than jobs would."""
_TRACED_BYTES = 16 << 20
"""A smaller case has far fewer terms, so its formula is not asked."""
_CASE_SECONDS = 0.005
_BYTES_PER_SECOND = 500e6
_MOST_SECONDS = 0.1
"""Threads share a larger case already, so a few of them are no reason to start a job."""
_DEVICE_LOST = re.compile(r"device.{0,9}lost", re.IGNORECASE)


@dataclass(frozen=True)
class Context:
    """Each process has its own."""

    selection: Selection
    settings: Settings
    waivers: Waivers
    workers: Workers


class Task(Protocol):
    @property
    def seconds(self) -> float:
        """A rough guess at the work that it is, or leads to."""

    @property
    def nbytes(self) -> int:
        """Of the tensors that it holds."""

    @property
    def is_lone(self) -> bool:
        """Whether the runner must do it, on all its threads, with only small ones beside it."""

    def outputs(self, context: Context) -> Iterator[Any]: ...


def perform(task: Task, context: Context) -> Iterator[Any]:
    """BLAS rounds by its number of threads, so a task that any job may do gets one."""
    with blas_threads(None if task.is_lone else 1):
        yield from task.outputs(context)


@dataclass(frozen=True)
class Generate:
    part: Part
    nbytes: int = 0
    is_lone: bool = False

    @property
    def seconds(self) -> float:
        return self.part.seconds

    def outputs(self, context: Context) -> Iterator[Case | UnsupportedCase | NoPoint]:
        return context.selection.generate(self.part)


@dataclass(frozen=True)
class Run:
    case: Case | UnsupportedCase
    backend: BackendSpec

    @property
    def seconds(self) -> float:
        return min(_CASE_SECONDS + self.nbytes / _BYTES_PER_SECOND, _MOST_SECONDS)

    @cached_property
    def nbytes(self) -> int:
        return self.case.call.nbytes if isinstance(self.case, Case) else 0

    @cached_property
    def is_lone(self) -> bool:
        if isinstance(self.case, Case) and _TRACED_BYTES < self.nbytes <= LONE_BYTES:
            with suppress(InvalidInput, Unsupported):  # Running it will report that.
                return graph_of(self.case.call).work > _LONE_WORK
        return self.nbytes > LONE_BYTES

    def outputs(self, context: Context) -> Iterator[Result]:
        worker = context.workers.get(self.backend)
        return session.run([self.case], [worker], context.settings, context.waivers)


def crowding(output: object) -> str | None:
    """If another job may be to blame for a result, by taking the memory or resetting the GPU."""
    if not isinstance(output, Result) or output.status not in ("error", "inapplicable"):
        return None
    is_short = NO_ROOM.search(output.reason) or _DEVICE_LOST.search(output.reason)
    return f"{output.title}: {output.reason}" if is_short else None
