"""How far a floating-point sum can be from the true one. docs/bounds.md gives the reasoning."""

import math

import numpy as np

from opgauge.reference.numerics.profiles import Profile
from opgauge.spec.arrays import namespace
from opgauge.spec.formats import Array, Format

Axes = tuple[int, ...]


def count(terms: Array, axes: Axes) -> int:
    return math.prod(terms.shape[axis] for axis in axes)


def total(terms: Array, axes: Axes) -> Array:
    return namespace(terms).sum(terms, axis=axes, keepdims=True)


def as_rows(terms: Array, axes: Axes) -> Array:
    xp = namespace(terms)
    moved = xp.moveaxis(terms, axes, tuple(range(-len(axes), 0)))
    return xp.reshape(moved, (math.prod(moved.shape[: moved.ndim - len(axes)]), count(terms, axes)))


def _each_addition(profile: Profile) -> float:
    """Only worst-case lets the additions of a sum round to the farther neighbour."""
    return profile.working.ulp * (1.0 if profile.any_order else 0.5)


def growth(n: Array, profile: Profile) -> Array:
    """The most that a sum of `n` terms is off by in any order, over the sum of their magnitudes.

    Rounding to nearest never adds more than the smaller operand, so its errors do not compound.
    """
    xp, each = namespace(n), _each_addition(profile)
    additions = xp.maximum(n - 1, 0.0)
    return xp.expm1(additions * math.log1p(each)) if profile.any_order else additions * each


def least_sum(terms: Array, axes: Axes, profile: Profile) -> Array:
    """Of terms that are not negative. No partial sum exceeds the result, so each addition loses
    at most a rounding of that.
    """
    n = count(terms, axes)
    kept = total(terms, axes) - n * profile.underflow
    return namespace(terms).maximum(kept, 0.0) / (1 + max(n - 1, 0) * _each_addition(profile))


def sum_error(size: Array, n: int, profile: Profile) -> Array:
    """For `n` terms whose magnitudes add up to `size`."""
    return size * min(float(growth(float(n), profile)), profile.working.max)


def welford_error(x: Array, mean: Array, axes: Axes, working: Format) -> Array:
    """What the roundings of a running mean do to the variance that is updated beside it.

    Rounding step k shifts the first k elements, which moves the sum of squares by twice that
    shift times the sum of their deviations. That sum is large where a row has a trend.
    """
    xp, rows = namespace(x), as_rows(x, axes)
    n, means = rows.shape[1], xp.reshape(mean, (-1, 1))
    deviations = abs(xp.cumulative_sum(rows - means, axis=1))[:, :-1]
    from_nearer_end = xp.array(np.minimum(np.arange(1, n), np.arange(n - 1, 0, -1)))
    running_means = abs(means) + deviations / from_nearer_end
    return xp.reshape(working.ulp / max(n, 1) * xp.vecdot(running_means, deviations), mean.shape)
