"""Verifying and then timing a case, for each setting of its tunables."""

import statistics
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from opgauge.backends.timing import Timing
from opgauge.bench.results import Measurement
from opgauge.cases.case import Case, UnsupportedCase
from opgauge.run.arena import Arena
from opgauge.run.replay import replay_command
from opgauge.run.runner import Settings, run_case
from opgauge.run.worker import Worker
from opgauge.spec.errors import InvalidInput, located
from opgauge.spec.expressions import Names, evaluate, names_of

# In GPU storage, where the narrow integer types and booleans take a whole word.
_DTYPE_BYTES = {"float16": 2, "bfloat16": 2, "float64": 8, "int64": 8, "uint64": 8}


def is_chosen(case: Case | UnsupportedCase, presets: Collection[str], primary: bool) -> bool:
    if not isinstance(case, Case) or case.spec is None:
        return True
    is_primary = case.spec.bench is not None and case.spec.bench.primary
    return (not presets or case.spec.preset in presets) and (is_primary or not primary)


def work_of(case: Case) -> dict[str, float]:
    """The bytes and operations of one run. By default, each tensor is moved once."""
    work = {"bandwidth": float(case.call.nbytes)}
    if case.spec and case.spec.bench:
        extra = {
            "args": Names("var", case.spec.vars),
            "dtypeBytes": lambda t: _DTYPE_BYTES.get(t, 4),
        }
        for number, metric in enumerate(case.spec.bench.metrics):
            with located(f"{case.path}: case {case.name!r}: bench.metrics[{number}].value"):
                amount = evaluate(metric.value, names_of(case.call) | extra)
                if not isinstance(amount, int | float) or not 0 <= amount < 1e30:
                    raise InvalidInput(f"expected an amount, got {amount!r}")
            work[metric.type] = amount
    return work


@dataclass
class Bench:
    worker: Worker
    settings: Settings
    tune: bool
    copy_rates: dict[int, float | None] = field(default_factory=dict)

    def measure(self, case: Case | UnsupportedCase) -> list[Measurement]:
        first = self._measure(case)
        if first.is_bad:  # `verify` has no way to replay the other settings.
            first.replay = replay_command(case, self.worker.spec, self.settings)
        if not (self.tune and isinstance(case, Case) and case.spec and case.spec.tunable_space):
            return [first]
        space, found, ignored = case.spec.tunable_space, [first], set[str]()
        tried: list[dict[str, Any]] = [case.call.tunables]
        for values in product(*space.values()):
            chosen = {n: v for n, v in zip(space, values, strict=True) if n not in ignored}
            if (tunables := case.call.tunables | chosen) not in tried:
                found.append(
                    self._measure(replace(case, call=replace(case.call, tunables=tunables)))
                )
                ignored |= set(found[-1].ignored_tunables)
                tried += [tunables, {n: v for n, v in tunables.items() if n not in ignored}]
        if timed := [each for each in found if each.microseconds is not None]:
            min(timed, key=lambda each: each.microseconds or 0).best = True
        return found

    def _measure(self, case: Case | UnsupportedCase) -> Measurement:
        figures: dict[str, Any] = {"tunables": case.call.tunables} if isinstance(case, Case) else {}

        def time(arena: Arena) -> None:
            if isinstance(case, Case) and not case.call.is_empty:
                figures.update(self._figures(self.worker.time(arena), work_of(case)))

        result = run_case(case, self.worker, self.settings, after_pass=time)
        return Measurement(**dict(result), **figures)

    def _figures(self, timing: Timing, work: dict[str, float]) -> dict[str, Any]:
        low, median, high = statistics.quantiles(timing.seconds, n=4, method="inclusive")
        rate, copy_rate = work["bandwidth"] / median / 1e9, self._copy_rate(int(work["bandwidth"]))
        return {
            "method": timing.method,
            "microseconds": median * 1e6,
            "spread": (high - low) / median,
            "gigabytes_per_second": rate,
            "gflops": work["gflops"] / median / 1e9 if "gflops" in work else None,
            "copy_gigabytes_per_second": copy_rate,
            "share_of_copy": rate / copy_rate if copy_rate else None,
        }

    def _copy_rate(self, nbytes: int) -> float | None:
        nbytes = min(nbytes, 1 << 30)  # Bandwidth has levelled off long before.
        if nbytes not in self.copy_rates:
            copy = self.worker.time_copy(nbytes)
            self.copy_rates[nbytes] = (
                copy[0] / statistics.median(copy[1].seconds) / 1e9 if copy else None
            )
        return self.copy_rates[nbytes]
