"""A few cases out of many, for a quick run. Nothing here knows how they were made."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import islice

from opgauge.cases.case import Case

_FOR_EACH_DTYPE = 3
_LARGEST_BYTES = 1 << 20
"""Larger cases take most of a suite's time."""


def sample(cases: Iterable[Case], is_fit: Callable[[Case], bool]) -> list[Case]:
    """The same few small cases of each op and dtype every time. `is_fit` may be slow."""
    kinds: dict[tuple[str, str], list[Case]] = defaultdict(list)
    for case in cases:
        if case.call.nbytes <= _LARGEST_BYTES and not case.call.is_empty:
            kinds[case.op_id, case.call.dtype].append(case)
    shuffled = (sorted(kind, key=_scrambled) for kind in kinds.values())
    return [case for kind in shuffled for case in islice(filter(is_fit, kind), _FOR_EACH_DTYPE)]


def _scrambled(case: Case) -> int:
    return zlib.crc32(f"{case.op_id}/{case.name}".encode())
