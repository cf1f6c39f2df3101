"""The two tests that an element can be put to. Pure functions of arrays."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from opgauge.cases.case import Declared
from opgauge.reference.numerics.bounded import Expected
from opgauge.spec.formats import FORMATS, Array

_JUST_OUTSIDE = np.nextafter(np.float32(1), np.float32(2))


@dataclass(frozen=True)
class Comparison:
    wanted: Array
    allowed: Array
    excess: Array
    """The error over what is allowed: above 1 is a mismatch, and NaN is undecided."""
    peak: float
    """The largest excess among decided elements."""
    all_decided: bool

    @classmethod
    def of(cls, wanted: Array, allowed: Array, excess: Array) -> "Comparison":
        peak = float(np.fmax.reduce(excess, None, initial=0))
        return cls(wanted, allowed, excess, peak, all_decided=not np.isnan(excess).any())

    @property
    def fails(self) -> bool:
        return self.peak > 1


def against_bound(got: Array, expected: Expected, dtype: str) -> Comparison:
    """`got` is float64, or else of the integer or boolean `dtype`."""
    value, bound = expected.value, expected.bound
    if dtype not in FORMATS:
        return _against_outcomes(got, expected)
    excess = np.abs(got - value)
    excess /= bound
    peak = float(np.max(excess, initial=0))
    if (outside := _out_of_range(got, expected)) is not None and outside.any():
        # The op's range is the tighter limit on that side.
        floor = -np.inf if expected.floor is None else expected.floor
        limit = np.where(
            got < floor, floor, value if expected.ceiling is None else expected.ceiling
        )
        barred = outside & (excess <= 1) & (bound < np.inf)
        bound = np.where(barred, np.where(_in_gap(got, expected), 0, np.abs(value - limit)), bound)
        excess = np.where(barred, np.fmax(np.abs(got - value) / bound, _JUST_OUTSIDE), excess)
    elif peak < np.inf and np.max(bound, initial=0) < np.inf and expected.undecided is None:
        return Comparison(value, bound, excess, peak, all_decided=True)
    may_overflow = np.isinf(got) & (np.sign(got) * value + bound >= FORMATS[dtype].overflow)
    same = (got == value) | (np.isnan(got) & np.isnan(value))
    return _decided(expected, bound, np.where(same | may_overflow, 0, np.fmin(excess, np.inf)))


def _against_outcomes(got: Array, expected: Expected) -> Comparison:
    """An integer is right or wrong, though after a close call more than one may be right."""
    outside = _out_of_range(got, expected)
    wrong = got != expected.value if outside is None else outside
    return _decided(expected, expected.bound, np.where(wrong, np.inf, 0))


def _decided(expected: Expected, allowed: Array, excess: Array) -> Comparison:
    decided = np.isfinite(expected.bound)
    if expected.undecided is not None:
        decided = decided & (~expected.undecided | (excess > 1))
    return Comparison.of(expected.value, allowed, np.where(decided, excess, np.nan))


def _out_of_range(got: Array, expected: Expected) -> Array | None:
    tests = [] if expected.floor is None else [got < expected.floor]
    tests += [] if expected.ceiling is None else [got > expected.ceiling]
    tests += [] if expected.gap is None else [_in_gap(got, expected)]
    return reduce(np.logical_or, tests) if tests else None


def _in_gap(got: Array, expected: Expected) -> Array:
    return False if expected.gap is None else (expected.gap[0] < got) & (got < expected.gap[1])


def against_tolerance(
    got: Array, wants: Iterable[Array], declared: Declared, nan_binds: bool
) -> Comparison:
    """An element may match any of `wants`. The later ones are computed only if they are needed.

    With `nan_binds`, a wanted NaN must be given. Otherwise it decides nothing.
    """
    comparisons = (_against_want(got, want, declared, nan_binds) for want in wants)
    best = next(comparisons)
    while best.fails and (other := next(comparisons, None)):
        excess = np.where(other.excess < best.excess, other.excess, best.excess)
        best = Comparison.of(best.wanted, best.allowed, excess)
    return best


def _against_want(got: Array, want: Array, declared: Declared, nan_binds: bool) -> Comparison:
    allowed = np.asarray(declared.tolerance or 0.0)
    if declared.rel_tolerance:
        allowed = allowed + declared.rel_tolerance * np.abs(want)
    excess = np.abs(np.asarray(got, np.float64) - np.asarray(want, np.float64))
    if got.dtype.kind != "f":  # Two large integers may be one number in float64.
        excess = np.maximum(excess, got != want)
    excess /= allowed
    peak = float(np.max(excess, initial=0))
    if declared.has_tolerance and peak < np.inf:
        return Comparison(want, allowed, excess, peak, all_decided=True)
    if declared.has_tolerance:
        excess = np.where(got == want, 0, np.fmin(excess, np.inf))
    else:
        excess = np.where(np.isnan(got) & nan_binds, np.inf, np.nan)
    where_nan = np.where(np.isnan(got), 0, np.inf) if nan_binds else np.nan
    return Comparison.of(want, allowed, np.where(np.isnan(want), where_nan, excess))
