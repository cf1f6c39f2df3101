"""How far a floating-point sum can be from the true one. docs/bounds.md gives the reasoning."""

import math
from collections.abc import Iterator

import numpy as np

from opgauge.reference.numerics.profiles import Profile
from opgauge.spec.arrays import namespace
from opgauge.spec.formats import Array, Format

Axes = tuple[int, ...]

# The same terms round differently once they are scaled, as they are if divided by n first.
_PRESCALES = [2 ** (quarter / 4) for quarter in range(4)]


def count(terms: Array, axes: Axes) -> int:
    return math.prod(terms.shape[axis] for axis in axes)


def total(terms: Array, axes: Axes) -> Array:
    return namespace(terms).sum(terms, axis=axes, keepdims=True)


def as_rows(terms: Array, axes: Axes) -> Array:
    xp = namespace(terms)
    moved = xp.moveaxis(terms, axes, tuple(range(-len(axes), 0)))
    return xp.reshape(moved, (math.prod(moved.shape[: moved.ndim - len(axes)]), count(terms, axes)))


def growth(n: Array, profile: Profile) -> tuple[Array, Array]:
    """A sum's error over that of its `n` magnitudes: in any order, and if roundings cancel."""
    xp, ulp = namespace(n), profile.working.ulp
    # Only worst-case lets the additions of a sum round to the farther neighbour.
    each_addition = ulp if profile.any_order else ulp / 2
    any_order = xp.expm1(xp.maximum(n - 1, 0.0) * math.log1p(each_addition))
    return any_order, any_order if profile.any_order else xp.minimum(
        any_order, 2 * xp.sqrt(n) * ulp
    )


def sum_error(sizes: Array, size: Array, axes: Axes, profile: Profile, thorough: bool) -> Array:
    """The rounding error of adding terms of magnitudes `sizes`, which add up to `size`.

    Without `thorough` the result may be too small, never too large.
    """
    xp = namespace(size)
    any_order, random_walk = map(float, growth(float(count(sizes, axes)), profile))
    if not thorough or any_order <= random_walk:
        return random_walk * size
    serial = xp.reshape(drift_error(as_rows(sizes, axes), profile.working), size.shape)
    return xp.minimum(xp.maximum(random_walk * size, serial), any_order * size)


def drift_error(rows: Array, working: Format) -> Array:
    """A serial sum's full error where its roundings are seen not to cancel, and 0 elsewhere."""
    xp, n = namespace(rows), rows.shape[1]
    size = xp.sum(rows, axis=1)
    forwards = xp.sum(rows * xp.array(np.arange(n, 0, -1)), axis=1)  # The sum of all prefix sums.
    serial = working.ulp / 2 * xp.maximum(forwards, (n + 1) * size - forwards)
    host = xp.on_host(rows)
    runs = (run for order in (host, host[:, ::-1]) for run in running_errors(order, working))
    drift = xp.array(np.max([np.abs(run).max(1) for run in runs], 0))
    return xp.where(drift > math.sqrt(n) * working.ulp / 2 * size, serial, 0.0)


def running_errors(rows: Array, working: Format) -> Iterator[Array]:
    """The error after each step of a serial sum, tried at several scales.

    This is for NumPy alone, since other libraries do not add in order.
    """
    prefixes = np.cumsum(rows, 1)
    for prescale in (*_PRESCALES, 1 / rows.shape[1]):
        running = np.cumsum((rows * prescale).astype(working.name), 1)
        yield running / np.float64(prescale) - prefixes


def welford_mean_error(x: Array, mean: Array, axes: Axes, working: Format) -> Array:
    """The error of a running mean on smooth rows, where its roundings all lean one way."""
    xp, rows = namespace(x), as_rows(x, axes)
    # Step k rounds a mean of prefix / k, and k / n of that error lasts. A run may start
    # anywhere, so the prefix can be as large as the sum of any stretch of the row.
    prefixes = xp.cumulative_sum(rows, axis=1, include_initial=True)
    stretch = xp.max(prefixes, axis=1) - xp.min(prefixes, axis=1)
    error = xp.minimum(stretch, rows.shape[1] / 2 * xp.max(abs(rows), axis=1))
    return xp.reshape(xp.where(_is_smooth(rows, mean), working.ulp / 2 * error, 0.0), mean.shape)


def welford_variance_error(x: Array, mean: Array, axes: Axes, working: Format) -> Array:
    """What the roundings of a running mean do to the variance that is updated beside it.

    Rounding step k shifts the first k elements, which moves the sum of squares by twice that
    shift times the sum of their deviations. That sum is large where a row has a trend.
    """
    xp, rows = namespace(x), as_rows(x, axes)
    n, means = rows.shape[1], xp.reshape(mean, (-1, 1))
    deviations = abs(xp.cumulative_sum(rows - means, axis=1))[:, :-1]
    from_nearer_end = xp.array(np.minimum(np.arange(1, n), np.arange(n - 1, 0, -1)))
    running_means = abs(means) + deviations / from_nearer_end
    most = working.ulp * running_means * deviations
    leaning, six_sigma = xp.sum(most, axis=1), 6 * xp.sqrt(xp.sum(most * most, axis=1) / 3)
    error = xp.where(_is_smooth(rows, mean), leaning, xp.minimum(leaning, six_sigma))
    return xp.reshape(error / n, mean.shape)


def _is_smooth(rows: Array, mean: Array) -> Array:
    xp = namespace(rows)
    squared_steps = xp.sum(xp.square(rows[:, 1:] - rows[:, :-1]), axis=1)
    return squared_steps < xp.sum(xp.square(rows - xp.reshape(mean, (-1, 1))), axis=1) / 4
