"""Spreading NumPy work over the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar, cast

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 4  # NumPy holds the interpreter lock between calls, so more only queue up.


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def blas_threads(count: int | None) -> AbstractContextManager[object]:
    return cast(AbstractContextManager[object], _blas().limit(limits=count))


@cache
def cores() -> int:
    """That this process may use, given its affinity, its cgroup and `LOKY_MAX_CPU_COUNT`."""
    from loky import cpu_count

    return int(cpu_count())


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map `work` over `items`. Overflow and NaN are data here, so NumPy does not warn of them."""

    def quietly(item: Item) -> Result:
        with np.errstate(all="ignore"):
            return work(item)

    if len(items) < 2:
        return [quietly(item) for item in items]
    # Once glibc has freed something this large, it stops handing the memory of each tile's
    # temporaries back to the system. Faulting those pages in again would double the time.
    np.empty(30 << 20, np.uint8)
    threads = min(_MAX_THREADS, cores(), len(items))
    # BLAS's own threads spin as they wait, and would starve ours.
    share = max((each["num_threads"] for each in _blas().info()), default=1) // threads
    with blas_threads(max(1, share)), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(quietly, items))
