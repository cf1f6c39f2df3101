"""Fuzzing one op, up to its first failure."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from opgauge.cases.fuzz import Sample, search, shrink
from opgauge.cases.space import Space
from opgauge.results import Result
from opgauge.run.runner import Settings, run_case
from opgauge.run.sanitizing import Sanitizing
from opgauge.run.worker import Worker

BATCH = 200
"""The sanitizer chooses among this many samples at a time."""
_SHRINK_SECONDS = 60


@dataclass
class Fuzzing:
    worker: Worker
    sanitizer: Worker | None
    settings: Settings
    results: list[Result] = field(default_factory=list)
    """With the sanitizer's failure, if it has one."""

    def __post_init__(self) -> None:
        self.sanitizing = self._sanitizing()

    def first_failure(
        self, space: Space, seed: int, count: int | None, seconds: float
    ) -> tuple[Sample, Result, Worker] | None:
        """Shrunk, and with the worker that it fails on."""
        tried = self._tried(space, seed, count, time.monotonic() + seconds)
        while batch := list(islice(tried, BATCH if self.sanitizer else 1)):
            self.results += (results := [result for _, result in batch])
            if results[-1].is_bad:
                sample, result = self._shrunk(*batch[-1], self.worker)
                if explaining := self._sanitizing():
                    list(explaining.results([sample.case()], [result]))
                return sample, result, self.worker
            if self.sanitizing:
                samples, worker = {each.name: each for each, _ in batch}, self.sanitizing.worker
                for found in self.sanitizing.results([s.case() for s in samples.values()], results):
                    self.results.append(found)
                    return *self._shrunk(samples[found.case], found, worker), worker
        return None

    def _tried(
        self, space: Space, seed: int, count: int | None, deadline: float
    ) -> Iterator[tuple[Sample, Result]]:
        run = partial(run_case, worker=self.worker, settings=self.settings)
        for sample, result in islice(search(space, seed, run, self.worker.spec.is_function), count):
            yield sample, result
            if result.is_bad or time.monotonic() > deadline:
                return

    def _shrunk(self, sample: Sample, result: Result, worker: Worker) -> tuple[Sample, Result]:
        run = partial(run_case, worker=worker, settings=self.settings)
        return shrink(sample, result, run, _SHRINK_SECONDS)

    def _sanitizing(self) -> Sanitizing | None:
        return Sanitizing(self.sanitizer, True, None, self.settings) if self.sanitizer else None
