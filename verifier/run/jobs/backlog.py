"""Which task is done next, so that the earliest come first and the large ones do not pile up."""

import heapq
import statistics
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from opgauge.run.jobs.tasks import LONE_BYTES, Task

SMALL_BYTES = 4 << 20
"""A task up to this size takes less memory than the processes that do it."""
_BYTES_FOR_EACH_JOB = 64 << 20
_BATCH_SECONDS = 0.04
"""Quick tasks are handed over together, since the runner may take milliseconds to hear a job."""
_RECENT = 7


@dataclass(order=True)
class Ticket:
    rank: tuple[int, ...]
    task: Task = field(compare=False)
    on_output: Callable[[int, Any], object] | None = field(default=None, compare=False)
    """Is told each output and its number as soon as there is one, in any thread."""
    outputs: list[Any] = field(default_factory=list, compare=False)
    is_taken: bool = field(default=False, compare=False)
    is_done: bool = field(default=False, compare=False)
    error: Exception | None = field(default=None, compare=False)
    trouble: str | None = field(default=None, compare=False)
    """What went wrong when it was first tried, beside other jobs."""


class Backlog:
    def __init__(self, jobs: int) -> None:
        self._room = max(LONE_BYTES, jobs * _BYTES_FOR_EACH_JOB)
        self._small: list[Ticket] = []
        self._large: list[Ticket] = []
        self._held, self._is_reserved = 0, False
        self._count, self._guess = 0, 0.0
        self._overruns = deque([0.0] * _RECENT, _RECENT)

    @property
    def seconds(self) -> float:
        """Of the work that waits, and that jobs could share."""
        return self._guess + self._count * self._overrun

    def add(self, ticket: Ticket) -> None:
        if not ticket.task.is_lone:
            heapq.heappush(self._large if self._share(ticket) else self._small, ticket)
            self._count, self._guess = self._count + 1, self._guess + ticket.task.seconds

    def claim(self, ticket: Ticket) -> bool:
        """For the runner, out of turn. If there is no room yet, it gets the next that there is."""
        if ticket.is_taken:
            return False
        self._is_reserved = not self._fits(ticket)
        if not self._is_reserved:
            self._take(ticket)
        return ticket.is_taken

    def batch(self, jobs: int) -> list[Ticket]:
        """The next few that can start now, leaving as many for each other job."""
        batch: list[Ticket] = []
        most, seconds = max(1, self._count // jobs), 0.0
        while len(batch) < most and seconds < _BATCH_SECONDS and (ticket := self.next()):
            batch.append(ticket)
            seconds += ticket.task.seconds + self._overrun
        return batch

    def next(self) -> Ticket | None:
        for heap in (self._small, self._large):
            while heap and heap[0].is_taken:
                heapq.heappop(heap)
        large = (each for each in self._large[:1] if self._fits(each) and not self._is_reserved)
        if ticket := min([*self._small[:1], *large], default=None):
            self._take(ticket)
        return ticket

    def finish(self, ticket: Ticket, seconds: float) -> None:
        ticket.is_done = True
        self._held -= self._share(ticket)
        self._overruns.append(seconds - ticket.task.seconds)

    def give_back(self, ticket: Ticket) -> None:
        ticket.is_taken = False
        self._held -= self._share(ticket)
        self.add(ticket)

    @property
    def _overrun(self) -> float:
        """A slow kernel makes every task longer than its guess."""
        return max(0.0, statistics.median(self._overruns))

    def _share(self, ticket: Ticket) -> int:
        nbytes = ticket.task.nbytes
        return self._room if ticket.task.is_lone else 0 if nbytes <= SMALL_BYTES else nbytes

    def _fits(self, ticket: Ticket) -> bool:
        return self._held + self._share(ticket) <= self._room

    def _take(self, ticket: Ticket) -> None:
        ticket.is_taken = True
        self._held += self._share(ticket)
        if not ticket.task.is_lone:
            self._count, self._guess = self._count - 1, self._guess - ticket.task.seconds
