"""The values and tolerances that regen writes for one output."""

import math

import numpy as np

from opgauge.backends.parallel import in_parallel
from opgauge.reference.numerics.bounded import Expected
from opgauge.reference.numerics.exact import correctly_rounded
from opgauge.spec.dtypes import nearest
from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.tiles import TILE_ELEMENTS

_RELATIVE: list[float] = [
    0,
    *(float(f"{digit}e{power}") for power in range(-8, 0) for digit in (1, 2, 5)),
]


def pinned_values(exact: Array, dtype: str) -> Array:
    if dtype not in FORMATS:
        return exact.ravel().astype(dtype)
    rounded = [float(correctly_rounded(each, FORMATS[dtype])) for each in exact.flat]
    return np.array(rounded).astype(dtype)


def covering_tolerances(expected: Expected, dtype: str) -> tuple[float, float] | None:
    """The tightest round (tolerance, relTolerance) that admits all that the bound admits.

    None if some finite element has no bound, since a tolerance would make one up.
    """
    value, bound = expected.value.astype(float, copy=False).ravel(), expected.bound.ravel()

    overflow = FORMATS[dtype].overflow if dtype in FORMATS else math.inf

    def measure(start: int) -> list[float]:
        part = slice(start, start + TILE_ELEMENTS)
        finite = np.isfinite(value[part])
        true, radius = value[part][finite], bound[part][finite]
        if not np.all(np.abs(true) + radius < overflow):
            return [math.inf] * (len(_RELATIVE) + 1)
        want = nearest(true, dtype)
        size, needed = np.abs(want), radius + np.abs(want - true)
        return [size.sum(), *(np.max(needed - share * size, initial=0) for share in _RELATIVE)]

    measured = np.array(in_parallel(measure, range(0, max(1, value.size), TILE_ELEMENTS)))
    if not np.isfinite(measured).all():
        return None
    mean_size = measured[:, 0].sum() / max(1, value.size)
    pairs = zip(map(_round_up, measured[:, 1:].max(0)), _RELATIVE, strict=True)
    return min(pairs, key=lambda pair: pair[0] + pair[1] * mean_size)


def _round_up(number: float) -> float:
    """The least of 0, and 1, 2 or 5 times a power of ten, that is no smaller."""
    if number <= 0:
        return 0
    power = math.floor(math.log10(number))
    return next(each for d in (1, 2, 5, 10, 20) if (each := float(f"{d}e{power}")) >= number)
