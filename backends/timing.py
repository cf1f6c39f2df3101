"""Timing a kernel."""

import time
from collections.abc import Callable
from dataclasses import dataclass

SAMPLES = 9
_SAMPLE_SECONDS = 0.004
_LONGEST_SECONDS = 3.0


@dataclass(frozen=True)
class Timing:
    seconds: tuple[float, ...]
    """For one run, from each sample."""
    method: str


def sample(batch: Callable[[int], float], method: str, most_runs: int = 1000) -> Timing:
    """`batch(n)` runs the kernel n times and returns the seconds that took."""
    batch(1)
    once = max(batch(1), 1e-7)
    runs = max(1, min(most_runs, int(4 * _SAMPLE_SECONDS / once)))
    warm = batch(runs) / runs
    runs = max(1, min(most_runs, int(_SAMPLE_SECONDS / max(warm, 1e-7))))
    count = max(3, min(SAMPLES, int(_LONGEST_SECONDS / once)))
    return Timing(tuple(batch(runs) / runs for _ in range(count)), method)


def by_wall_clock(
    work: Callable[[], object], wait: Callable[[object], None] = lambda _: None
) -> Timing:
    """`wait` blocks until the device has finished, given what `work` last returned."""

    def batch(runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            result = work()
        wait(result)
        return time.perf_counter() - start

    return sample(batch, "wall clock")


def one_at_a_time(
    reset: Callable[[], object], work: Callable[[], object], wait: Callable[[object], None]
) -> Timing:
    """For work that spoils its own inputs. `reset` comes before each run, and is not timed."""

    def once() -> float:
        wait(reset())
        start = time.perf_counter()
        wait(work())
        return time.perf_counter() - start

    return sample(lambda runs: sum(once() for _ in range(runs)), "wall clock, one run at a time")
