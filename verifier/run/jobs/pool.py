"""The runner does tasks itself, and starts jobs beside it once there is enough for them to do."""

import threading
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import islice
from typing import Any, Self

from opgauge.reports.text import why_stopped
from opgauge.run.jobs import starting
from opgauge.run.jobs.backlog import Backlog, Ticket
from opgauge.run.jobs.job import Brief, Job, Trouble
from opgauge.run.jobs.parcels import Parcels
from opgauge.run.jobs.tasks import Context, crowding, perform

_POLL_SECONDS = 0.1
"""On Windows, Ctrl-C does not end a wait for a lock."""


class Pool:
    def __init__(
        self,
        context: Context,
        brief: Brief,
        limit: int,
        start_seconds: float,
        warn: Callable[[str], None],
    ) -> None:
        """`limit` counts the runner. A job is worth starting for `start_seconds` of work."""
        self.limit = limit
        self._context, self._brief, self._warn = context, brief, warn
        self._start_seconds = start_seconds
        self._parcels, self._backlog = Parcels(context.selection), Backlog(limit)
        self._lock = threading.RLock()
        self._offered, self._finished = (threading.Condition(self._lock) for _ in range(2))
        self._threads: list[threading.Thread] = []
        self._busy: set[Job] = set()
        self._is_alone = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._dismiss()
        self._join()

    def submit(self, tickets: Iterable[Ticket]) -> None:
        with self._lock:
            for ticket in tickets:
                self._backlog.add(ticket)
                self._offered.notify()

    def grow(self) -> None:
        with self._lock:
            worth = min(self.limit, int(self._backlog.seconds / self._start_seconds))
        while len(self._threads) + 1 < worth and not self._is_alone:
            thread = threading.Thread(target=self._attend, args=(self._defaults,), daemon=True)
            self._threads.append(thread)
            thread.start()

    def outputs(self, ticket: Ticket) -> list[Any]:
        """Works until they are all there. An error is raised only in its turn."""
        while not ticket.is_done:
            self.grow()
            with self._lock:
                own = ticket if self._backlog.claim(ticket) else None
                if not (own or ticket.is_done or (own := self._backlog.next())):
                    self._finished.wait(_POLL_SECONDS)
            if own:
                self._do(own)
        if ticket.error:
            raise ticket.error
        return ticket.outputs

    @cached_property
    def _defaults(self) -> dict[str, str]:
        request = self._brief.request
        return starting.prepare(request.targets.names, request.jobs)

    def _do(self, ticket: Ticket) -> None:
        if is_alone := self._is_alone:
            self._join()
        is_alone, start = is_alone or not self._threads, time.perf_counter()
        try:
            for output in islice(perform(ticket.task, self._context), len(ticket.outputs), None):
                self._record(ticket, [output], is_alone)
                self.grow()
        except Exception as error:
            if not is_alone:
                return self._give_up([ticket], error)
            ticket.error = error
        # A fault that comes again with no other job about is reported in the usual way.
        if ticket.trouble and not ticket.error and not any(map(crowding, ticket.outputs)):
            self._warn(f"going on with -j 1 after this: {ticket.trouble}")
        return self._finish(ticket, time.perf_counter() - start)

    def _attend(self, defaults: dict[str, str]) -> None:
        """The thread of one job."""
        job, batch = None, list[Ticket]()
        try:
            job = Job(self._brief, self._parcels, defaults)
            with self._lock:
                if self._is_alone:
                    return
                self._busy.add(job)
            job.wait_until_started()
            while batch := self._batch_for(job):
                job.send([ticket.task for ticket in batch])
                while batch:
                    outputs, seconds = job.reply()
                    self._record(batch[0], outputs, is_alone=False)
                    if seconds is not None:
                        self._finish(batch.pop(0), seconds)
        except Exception as error:
            self._give_up(batch, error)
        finally:
            if job:
                job.child.stop()

    def _batch_for(self, job: Job) -> list[Ticket]:
        """Waits for one. There is none once the jobs are dismissed."""
        with self._lock:
            self._busy.discard(job)
            while not self._is_alone:
                if batch := self._backlog.batch(len(self._threads) + 1):
                    self._busy.add(job)
                    self._offered.notify()  # There may be more.
                    return batch
                self._offered.wait()
        return []

    def _record(self, ticket: Ticket, outputs: list[Any], is_alone: bool) -> None:
        for output in outputs:
            if not is_alone and (reason := crowding(output)):
                raise Trouble(reason)
            if ticket.on_output:
                ticket.on_output(len(ticket.outputs), output)
            ticket.outputs.append(output)

    def _finish(self, ticket: Ticket, seconds: float) -> None:
        with self._lock:
            self._backlog.finish(ticket, seconds)
            self._finished.notify()
            self._offered.notify()

    def _give_up(self, tickets: list[Ticket], error: Exception) -> None:
        """Whatever goes wrong beside other jobs, the runner tries again without them."""
        why = str(error) if isinstance(error, Trouble) else why_stopped(error)
        with self._lock:
            if not self._is_alone and tickets:
                tickets[0].trouble = why
            elif not self._is_alone:
                self._warn(f"going on with -j 1, since a job did not start: {why}")
            for ticket in tickets:
                self._backlog.give_back(ticket)
            self._dismiss()
            self._finished.notify()

    def _dismiss(self) -> None:
        with self._lock:
            self._is_alone = True
            for job in self._busy:
                job.child.kill()
            self._offered.notify_all()

    def _join(self) -> None:
        for thread in self._threads:
            thread.join()
