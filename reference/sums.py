"""How far a floating-point sum can be from the true one. docs/bounds.md gives the reasoning."""

import math
from collections.abc import Iterator

import numpy as np

from opgauge.reference.profiles import Profile
from opgauge.spec.formats import Array, Format

Axes = tuple[int, ...]

# The same terms round differently once they are scaled, as they are if divided by n first.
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
    serial = _drift_error(as_rows(sizes, axes), profile.working).reshape(size.shape)
    return np.asarray(np.minimum(np.maximum(random_walk * size, serial), any_order * size))


def welford_mean_error(x: Array, mean: Array, axes: Axes, working: Format) -> Array:
    """The error of a running mean on smooth rows, where its roundings all lean one way."""
    rows = as_rows(x, axes)
    # Step k rounds a mean of prefix / k, and k / n of that error lasts. A run may start
    # anywhere, so the prefix can be as large as the sum of any stretch of the row.
    prefixes = np.cumsum(rows, 1)
    stretch = prefixes.max(1, initial=0) - prefixes.min(1, initial=0)
    error = np.minimum(stretch, rows.shape[1] / 2 * np.abs(rows).max(1, initial=0))
    return np.where(_is_smooth(rows, mean), working.ulp / 2 * error, 0).reshape(mean.shape)


def welford_variance_error(x: Array, mean: Array, axes: Axes, working: Format) -> Array:
    """What the roundings of a running mean do to the variance that is updated beside it.

    Rounding step k shifts the first k elements, which moves the sum of squares by twice that
    shift times the sum of their deviations. That sum is large where a row has a trend.
    """
    rows, means = as_rows(x, axes), mean.reshape(-1, 1)
    n = rows.shape[1]
    deviations = np.abs(np.cumsum(rows - means, 1))[:, :-1]
    from_nearer_end = np.minimum(np.arange(1, n), np.arange(n - 1, 0, -1))
    running_means = np.abs(means) + deviations / from_nearer_end
    most = working.ulp * running_means * deviations
    leaning, six_sigma = most.sum(1), 6 * np.sqrt(np.square(most).sum(1) / 3)
    error = np.where(_is_smooth(rows, mean), leaning, np.minimum(leaning, six_sigma))
    return np.asarray(error / n).reshape(mean.shape)


def _is_smooth(rows: Array, mean: Array) -> Array:
    squared_steps = np.square(np.diff(rows)).sum(1)
    return np.asarray(squared_steps < np.square(rows - mean.reshape(-1, 1)).sum(1) / 4)


def as_rows(terms: Array, axes: Axes) -> Array:
    moved = np.moveaxis(terms, axes, range(-len(axes), 0))
    return moved.reshape(math.prod(moved.shape[: moved.ndim - len(axes)]), count(terms, axes))


def running_errors(rows: Array, working: Format) -> Iterator[Array]:
    """The error after each step of a serial sum, tried at several scales."""
    prefixes = np.cumsum(rows, 1)
    for prescale in (*_PRESCALES, 1 / rows.shape[1]):
        running = np.cumsum((rows * prescale).astype(working.name), 1)
        yield running / np.float64(prescale) - prefixes


def _drift_error(rows: Array, working: Format) -> Array:
    """A serial sum's full error where its roundings are seen not to cancel, and 0 elsewhere."""
    n, size = rows.shape[1], rows.sum(1)
    forwards = (rows * np.arange(n, 0, -1)).sum(1)  # The sum of all prefix sums.
    serial = working.ulp / 2 * np.maximum(forwards, (n + 1) * size - forwards)
    runs = (run for order in (rows, rows[:, ::-1]) for run in running_errors(order, working))
    drift = np.max([np.abs(run).max(1) for run in runs], 0)
    return np.where(drift > math.sqrt(n) * working.ulp / 2 * size, serial, 0)
