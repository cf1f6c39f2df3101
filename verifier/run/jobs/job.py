"""A job: a process that does tasks for the runner, with workers of its own."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from opgauge.backends.interface import BackendSpec
from opgauge.reports.text import why_stopped
from opgauge.run.child import Child
from opgauge.run.jobs import starting
from opgauge.run.jobs.parcels import Parcels
from opgauge.run.jobs.tasks import Context, Task, perform
from opgauge.run.request import Request
from opgauge.run.runner import Settings
from opgauge.run.waivers import Waivers
from opgauge.run.worker import Workers

_REPLY_SECONDS = 0.02


class Trouble(Exception):
    """A task came to nothing, for a reason that may not hold when it is done alone."""


@dataclass(frozen=True)
class Brief:
    request: Request
    settings: Settings
    waivers: Waivers
    backends: Sequence[BackendSpec]
    """Those to start at once."""


class Reply(NamedTuple):
    outputs: list[Any]
    seconds: float | None = None
    """That the task took, if these are its last outputs."""


class Job:
    """The runner's side."""

    def __init__(self, brief: Brief, parcels: Parcels, defaults: Mapping[str, str]) -> None:
        self.child = Child(f"{__name__}:serve", starting.JOB_METHOD, defaults)
        self._brief, self._parcels = brief, parcels

    def wait_until_started(self) -> None:
        self.child.connection.send((self._brief, starting.WORKER_METHOD))
        self._receive()

    def send(self, tasks: Sequence[Task]) -> None:
        self.child.connection.send(self._parcels.pack(tasks))

    def reply(self) -> Reply:
        """About the first of its tasks that is not done."""
        return Reply(*self._parcels.unpack(self._receive()))

    def _receive(self) -> Any:
        try:
            message = self.child.receive()
        except EOFError:
            raise Trouble(f"a job's process ended: {self.child.stop()}") from None
        if isinstance(message, Trouble):
            raise message
        return message


def serve(connection: Any) -> None:
    with Workers() as workers, suppress(EOFError, ConnectionError):
        brief, method = connection.recv()
        try:
            workers.start(brief.backends, method)  # First, while no code of the user's has run.
            context = Context(brief.request.selection(), brief.settings, brief.waivers, workers)
            parcels = Parcels(context.selection)
            connection.send(None)
            while True:
                for task in parcels.unpack(connection.recv()):
                    for reply in _replies(task, context):
                        connection.send(parcels.pack(reply))
        except (Exception, SystemExit) as error:
            connection.send(Trouble(why_stopped(error)))


def _replies(task: Task, context: Context) -> Iterator[Reply]:
    outputs: list[Any] = []
    start = last = time.perf_counter()
    for output in perform(task, context):
        outputs.append(output)
        if (now := time.perf_counter()) - last > _REPLY_SECONDS:
            yield Reply(outputs)
            outputs, last = [], now
    yield Reply(outputs, time.perf_counter() - start)
