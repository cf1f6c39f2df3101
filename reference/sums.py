"""How far a floating-point sum can be from the true one. docs/bounds.md gives the reasoning."""

import math

import numpy as np

from opgauge.reference.profiles import Profile
from opgauge.spec.formats import Array, Format

Axes = tuple[int, ...]

# The same terms round differently in another binade, as when they are divided by n first.
_PRESCALES = [2 ** (quarter / 4) for quarter in range(4)]


def count(terms: Array, axes: Axes) -> int:
    return math.prod(terms.shape[axis] for axis in axes)


def total(terms: Array, axes: Axes) -> Array:
    return np.asarray(np.add.reduce(terms, axes, keepdims=True))


def sum_error(sizes: Array, size: Array, axes: Axes, profile: Profile, thorough: bool) -> Array:
    """The rounding error of adding terms of magnitudes `sizes`, which add up to `size`.

    Without `thorough` the result may be too small, never too large.
    """
    n, ulp = count(sizes, axes), profile.working.ulp
    # Only worst-case lets the additions of a sum round to the farther neighbour.
    each_addition = ulp if profile.any_order else ulp / 2
    any_order = np.expm1(max(0, n - 1) * math.log1p(each_addition))
    random_walk = 2 * math.sqrt(n) * ulp
    if profile.any_order or any_order <= random_walk:
        return np.asarray(any_order * size)
    if not thorough:
        return random_walk * size
    drift = _drift_error(_as_rows(sizes, axes), profile.working).reshape(size.shape)
    return np.asarray(np.minimum(np.maximum(random_walk * size, drift), any_order * size))


def welford_error(x: Array, mean: Array, axes: Axes, working: Format) -> Array:
    """The error of a running mean, whose roundings all lean one way where the row is smooth."""
    rows = _as_rows(x, axes)
    n = rows.shape[1]
    if n < 2:
        return np.zeros_like(mean)
    variance = np.square(rows - mean.reshape(-1, 1)).mean(1)
    smooth = np.square(np.diff(rows)).mean(1) < variance / 4
    # Step k rounds a mean of prefix / k, and k / n of that error lasts. A run may start
    # anywhere, so the prefix can be as large as the sum of any stretch of the row.
    prefixes = np.cumsum(rows, 1)
    stretch = prefixes.max(1, initial=0) - prefixes.min(1, initial=0)
    error = working.ulp / 2 * np.minimum(stretch, n / 2 * np.abs(rows).max(1))
    return np.where(smooth, error, 0).reshape(mean.shape)


def _as_rows(terms: Array, axes: Axes) -> Array:
    moved = np.moveaxis(terms, axes, range(-len(axes), 0))
    return moved.reshape(math.prod(moved.shape[: moved.ndim - len(axes)]), count(terms, axes))


def _drift_error(rows: Array, working: Format) -> Array:
    """A serial sum's full error where its roundings are seen not to cancel, and 0 elsewhere."""
    half_ulp = working.ulp / 2
    drift, serial = np.zeros(len(rows)), np.zeros(len(rows))
    for ordered in (rows, rows[:, ::-1]):
        prefixes = np.cumsum(ordered, 1)
        serial = np.maximum(serial, half_ulp * prefixes.sum(1))
        for prescale in _PRESCALES:
            running = np.cumsum((ordered * prescale).astype(working.name), 1)
            drift = np.maximum(drift, np.abs(running / np.float64(prescale) - prefixes).max(1))
    return np.where(drift > math.sqrt(rows.shape[1]) * half_ulp * rows.sum(1), serial, 0)
