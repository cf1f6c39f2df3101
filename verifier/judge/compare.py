"""The two tests that an element can be put to. Pure functions of float64 arrays."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from opgauge.cases.case import Declared
from opgauge.reference.bounded import Expected
from opgauge.spec.formats import Array, Format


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


def against_bound(got: Array, expected: Expected, dtype: Format) -> Comparison:
    value, bound = expected.value, expected.bound
    excess = np.abs(got - value)
    excess /= bound
    peak = float(np.max(excess, initial=0))
    if peak < np.inf and np.max(bound, initial=0) < np.inf and expected.vague is None:
        return Comparison(value, bound, excess, peak, all_decided=True)
    may_overflow = np.isinf(got) & (np.sign(got) * value + bound >= dtype.overflow)
    excess = np.where((got == value) | may_overflow, 0, np.fmin(excess, np.inf))
    decided = np.isfinite(bound)
    if expected.vague is not None:
        decided = decided & (~expected.vague | (excess > 1))
    return Comparison.of(value, bound, np.where(decided, excess, np.nan))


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
    excess = np.abs(got - want)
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
