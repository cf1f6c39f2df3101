"""The pieces of work in a run. Each gives the same outputs in whichever process does it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from opgauge.backends.interface import BackendSpec
from opgauge.cases.case import Case, UnsupportedCase
from opgauge.cases.selection import Part, Selection
from opgauge.cases.space import NoPoint
from opgauge.results import Result
from opgauge.run import session
from opgauge.run.runner import NO_ROOM, Settings
from opgauge.run.waivers import Waivers
from opgauge.run.worker import Workers

_CASE_SECONDS = 0.005
_BYTES_PER_SECOND = 200e6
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

    def outputs(self, context: Context) -> Iterator[Any]: ...


@dataclass(frozen=True)
class Generate:
    part: Part
    nbytes: int = 0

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
        return _CASE_SECONDS + self.nbytes / _BYTES_PER_SECOND

    @property
    def nbytes(self) -> int:
        return self.case.call.nbytes if isinstance(self.case, Case) else 0

    def outputs(self, context: Context) -> Iterator[Result]:
        worker = context.workers.get(self.backend)
        return session.run([self.case], [worker], context.settings, context.waivers)


def crowding(output: object) -> str | None:
    """If another job may be to blame for a result, by taking the memory or resetting the GPU."""
    if not isinstance(output, Result) or output.status not in ("error", "inapplicable"):
        return None
    is_short = NO_ROOM.search(output.reason) or _DEVICE_LOST.search(output.reason)
    return f"{output.title}: {output.reason}" if is_short else None
