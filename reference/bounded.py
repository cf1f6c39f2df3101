"""The float64 arithmetic that gives every element its expected value and its bound.

Each rule computes the true result, then how far the operands' radii can move it, and then
adds the error that the profile allows the operation itself.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np

from opgauge.reference.ball import Ball, Radius, below_diagonal, joined, radius_to, rearranged
from opgauge.reference.products import product_error
from opgauge.reference.profiles import Profile
from opgauge.reference.rounding import neighbours, rounded
from opgauge.reference.sums import (
    Axes,
    count,
    sum_error,
    total,
    welford_mean_error,
    welford_variance_error,
)
from opgauge.spec.formats import FORMATS, Array, Format, Shape
from opgauge.spec.tiles import widen


@dataclass(frozen=True)
class Expected:
    """A correct output lies within `bound` of `value`. An infinite bound decides nothing."""

    value: Array
    bound: Array
    vague: Array | None = None
    """Where the bound is too wide for an element inside it to count as right."""


@dataclass(frozen=True)
class Bounded:
    profile: Profile
    thorough: bool = True
    """Without it, the costly allowances for sums whose errors do not cancel are left out."""
    vague: list[Array] = field(default_factory=list)
    """Masks of the divisors met so far that are no larger than their own error."""

    def input(self, values: Array) -> Ball:
        stored, value = FORMATS[values.dtype.name], widen(values, np.float64)
        ball = Ball(value, np.abs(value))
        if stored.precision > self.profile.working.precision:
            return self._result(value, 0.0, self.profile.rounding, ball)
        if not self.profile.ieee and (subnormal := ball.size < stored.tiny).any():
            ball.radius = ball.unrounded = np.where(subnormal, ball.size, 0)
        return ball

    def constant(self, value: float) -> Ball:
        number, working = np.asarray(value), self.profile.working
        ball = Ball(number, np.abs(number))
        if working.round(number) == value and not 0 < abs(value) < working.tiny:
            return ball
        return self._result(number, 0.0, self.profile.rounding, ball)

    def store(self, x: Ball, dtype: str) -> Expected:
        """The last step of every formula: writing to a tensor of `dtype`."""
        bound, target = x.radius, FORMATS[dtype]
        if target.precision < self.profile.working.precision:
            bound = np.where(
                x.size < np.inf, radius_to(x.value, *neighbours(x, target, self.profile)), bound
            )
        bound = np.fmin(bound, np.inf)  # Turns NaN, from infinity times zero, into no bound.
        shape, vague = np.shape(x.value), None
        for mask in self.vague:
            with suppress(ValueError):  # A divisor of another shape did not go into this output.
                vague = np.broadcast_to(mask if vague is None else mask | vague, shape)
        return Expected(np.asarray(x.value), np.broadcast_to(bound, shape), vague)

    def reshape(self, x: Ball, shape: Shape) -> Ball:
        return rearranged(lambda part: part.reshape(shape), x)

    def slice(self, x: Ball, span: tuple[int | None, ...], axes: Axes) -> Ball:
        return rearranged(lambda part: part[..., span[0] : span[1] : span[2]], x)

    def transpose(self, x: Ball, axes: Axes) -> Ball:
        return rearranged(np.matrix_transpose, x)

    def join(self, *parts: Ball, axes: Axes, interleave: bool) -> Ball:
        return rearranged(partial(joined, interleave=interleave), *parts)

    def causal(self, x: Ball, axes: Axes) -> Ball:
        kept = below_diagonal(x.value)
        value, radius = np.where(kept, x.value, -np.inf), np.where(kept, x.radius, 0)
        return Ball(value, np.abs(value), radius, radius)

    def neg(self, x: Ball) -> Ball:
        return Ball(-x.value, x.size, x.radius, x.unrounded)

    def add(self, a: Ball, b: Ball) -> Ball:
        result = self._basic(a.value + b.value, a.radius + b.radius, a, b)
        if a.floor is not None or b.floor is not None:
            low = a.low + b.low
            result.floor = low - np.abs(low) * self.profile.working.ulp - self.profile.underflow
        return result

    def sub(self, a: Ball, b: Ball) -> Ball:
        return self._basic(a.value - b.value, a.radius + b.radius, a, b)

    def add_up_terms(self, *terms: Ball, to: Format) -> Ball:
        narrow = min(to, self.profile.working, key=lambda each: each.precision)
        value, moved, size = (
            reduce(np.add, [getattr(term, part) for term in terms])
            for part in ("value", "radius", "reach")
        )
        # Every addition but the last rounds a partial sum, which is no larger than this.
        partials = np.where(
            size > narrow.max, np.inf, self.profile.rounding * narrow.ulp * size + narrow.tiny
        )
        if len(terms) > 2:
            moved = moved + (len(terms) - 2) * partials
        return self._basic(value, moved, *terms)

    def matmul(self, a: Ball, b: Ball, axes: Axes) -> Ball:
        size, own = a.reach @ b.reach, self.profile.rounding * self.profile.working.ulp
        moved = product_error(a.reach, b.reach, size, self.profile, self.thorough)
        moved = moved + own * size + 2 * a.size.shape[-1] * self.profile.underflow
        if not (a.exact and b.exact):
            moved = moved + np.maximum(size - a.size @ b.size, 0)
        return self._result(
            a.value @ b.value, np.where(size > self.profile.working.max, np.inf, moved), 0
        )

    def mul(self, a: Ball, b: Ball) -> Ball:
        moved = 0.0 if a.exact else a.radius * b.reach
        if not b.exact:
            moved = b.radius * a.size if a.exact else moved + b.radius * a.size
        return self._basic(a.value * b.value, moved, a, b)

    def square(self, x: Ball) -> Ball:
        result = self.mul(x, x)
        result.floor = 0.0
        return result

    def div(self, a: Ball, b: Ball) -> Ball:
        value, working = a.value / b.value, self.profile.working
        self._note_divisor(b)
        nearest = np.maximum(b.low, b.size - b.radius)
        # WGSL bounds a quotient only where the divisor and its reciprocal are normal.
        usable = nearest > 0 if self.profile.ieee else _between(nearest, b.reach, working.tiny)
        moved = (a.radius + np.abs(value) * b.radius) / np.where(usable, nearest, np.nan)
        return self._result(value, moved, self.profile.div, a, b)

    def sqrt(self, x: Ball) -> Ball:
        value = np.sqrt(x.value)
        low, high = np.sqrt(x.low), np.sqrt(x.reach)
        if x.floor is not None:  # Rounding cannot have made it negative.
            low = np.fmax(low, 0)
        result = self._result(value, radius_to(value, low, high), self.profile.sqrt, x)
        result.floor = low * (1 - self.profile.sqrt * self.profile.working.ulp)
        return result

    def rsqrt(self, x: Ball) -> Ball:
        value = 1 / np.sqrt(x.value)
        moved = radius_to(value, 1 / np.sqrt(x.reach), 1 / np.sqrt(x.low))
        self._note_divisor(x)
        return self._result(
            value, np.where(x.radius < np.inf, moved, np.inf), self.profile.rsqrt, x
        )

    def exp(self, x: Ball) -> Ball:
        value = np.exp(x.value)
        moved = 0.0 if x.exact else np.exp(x.value + x.radius) - value
        # Past 1000 the result is 0 or unbounded in any case, and infinity times 0 is NaN.
        ulps = self.profile.exp + self.profile.exp_per_unit * np.minimum(x.reach, 1000)
        result = self._result(value, moved, ulps, x)
        result.floor = 0.0
        return result

    def log(self, x: Ball) -> Ball:
        value = np.log(x.value)
        moved = radius_to(value, np.log(x.low), np.log(x.reach)) + self.profile.log_absolute
        return self._result(value, moved, self.profile.log, x)

    def tanh(self, x: Ball) -> Ball:
        moved = self.profile.tanh_absolute
        if not x.exact:  # The slope is at most 1, and at most 4 exp(-2|x|).
            moved = x.radius * np.minimum(1, 4 * np.exp(2 * (x.radius - x.size))) + moved
        return self._result(np.tanh(x.value), moved, self.profile.tanh, x)

    def erf(self, x: Ball) -> Ball:
        from scipy.special import erf  # Slow to import, and most ops do without.

        return self._error_function(erf(x.value), x)

    def erfc(self, x: Ball) -> Ball:
        from scipy.special import erfc

        return self._error_function(erfc(x.value), x)

    def sigmoid(self, x: Ball) -> Ball:
        value = 1 / (1 + np.exp(-x.value))
        moved = 0.0
        if not x.exact:  # The slope is at most 1/4, and at most exp(-|x|).
            moved = x.radius * np.minimum(0.25, np.exp(x.radius - x.size))
        # Where exp(-x) overflows the quotient is 0, and the true value is subnormal.
        absolute = self.profile.sigmoid_absolute + self.profile.working.tiny
        return self._result(value, moved + absolute, self.profile.sigmoid, x)

    def max(self, x: Ball, axes: Axes) -> Ball:
        value, low, high = (
            np.max(part, axes, keepdims=True, initial=-np.inf)
            for part in (x.value, x.low, x.value + x.radius)
        )
        radius = 0.0 if x.exact else radius_to(value, low, high)
        return Ball(value, np.abs(value), radius, radius)

    def sum(self, x: Ball, axes: Axes) -> Ball:
        moved, _ = self._sum_radius(x, axes)
        return self._result(total(x.value, axes), moved, 0)

    def mean(self, x: Ball, axes: Axes, welford: bool = False) -> Ball:
        n, working = np.float64(count(x.value, axes)), self.profile.working
        value = total(x.value, axes) / n
        moved, size = self._sum_radius(x, axes)
        # A kernel may scale each term by 1 / n, so one rounding of the division falls on them all.
        per_term = self.profile.rounding * working.ulp
        moved = (moved + per_term * size) / n
        if welford and self.thorough:
            moved = np.maximum(moved, welford_mean_error(x.value, value, axes, working))
        result = self._result(value, moved, self.profile.div - self.profile.rounding)
        if x.floor is not None and np.all(x.floor >= 0):
            result.floor = 0.0
        return result

    def variance(self, x: Ball, mean: Ball, axes: Axes) -> Ball:
        """Bounded as the two-pass and Welford algorithms behave, so one pass is not excused."""
        working, deviation = self.profile.working, self._basic(x.value - mean.value, 0.0)
        about_true_mean = self.mean(self.square(deviation), axes)
        value = about_true_mean.value
        # A running mean's error enters the variance in the first order.
        std_dev = np.sqrt(value)
        running = 2 * std_dev * working.ulp * mean.size
        if self.thorough:
            running = np.maximum(
                running, welford_variance_error(x.value, mean.value, axes, working)
            )
        noise: Radius = 0.0
        if not x.exact:  # A standard deviation moves by no more than the RMS of the changes.
            radii = np.broadcast_to(x.radius, np.shape(x.value))
            noise = np.sqrt(total(np.square(radii), axes) / count(radii, axes))
        either_way = about_true_mean.radius + running + noise * (2 * std_dev + noise)
        # Deviations from a wrong mean have a larger mean square, never a smaller one.
        result = self._result(value, either_way + np.square(mean.radius), 0)
        result.floor = np.maximum(value - either_way, 0)
        return result

    def round(self, x: Ball, to: Format, required: bool, applied: bool) -> Ball:
        return rounded(x, to, required, applied, self.profile)

    def _note_divisor(self, x: Ball) -> None:
        if np.any(mask := (x.radius > x.size / 2) & (x.radius < np.inf)):
            self.vague.append(np.asarray(mask))

    def _sum_radius(self, x: Ball, axes: Axes) -> tuple[Array, Array]:
        """The radius of the sum of `x`, and the sum of its magnitudes."""
        reach, n = x.reach, count(x.value, axes)
        size = total(reach, axes)
        radius = self._sum_error(x, reach, size, axes) + n * self.profile.underflow
        if not x.exact:
            radius = radius + total(np.broadcast_to(x.radius, np.shape(x.value)), axes)
        return np.where(size + radius > self.profile.working.max, np.inf, radius), size

    def _sum_error(self, x: Ball, reach: Array, size: Array, axes: Axes) -> Array:
        return sum_error(reach, size, axes, self.profile, self.thorough)

    def _error_function(self, value: Array, x: Ball) -> Ball:
        moved = self.profile.erf_absolute
        if not x.exact:
            steepest = np.exp(-np.square(np.maximum(x.size - x.radius, 0)))
            moved = 2 / math.sqrt(math.pi) * x.radius * steepest + moved
        return self._result(value, moved, self.profile.erf, x)

    def _basic(self, value: Array, moved: Radius, *operands: Ball) -> Ball:
        """The result of + - or *, whose only error of its own is a correct rounding."""
        return self._result(value, moved, self.profile.rounding, *operands, rounds_once=True)

    def _result(
        self, value: Array, moved: Radius, ulps: Radius, *operands: Ball, rounds_once: bool = False
    ) -> Ball:
        """Add an operation's own error to what its operands `moved` it by."""
        working, size = self.profile.working, np.abs(value)
        radius = size + moved
        in_range = np.max(radius, initial=0) <= working.max
        radius *= ulps * working.ulp
        radius += moved
        radius += self.profile.underflow
        if not in_range:
            beyond = np.where(_inherits_infinity(value, operands), 0, np.inf)
            fits = size + moved <= working.max
            radius, moved = np.where(fits, radius, beyond), np.where(fits, moved, beyond)
        return Ball(value, size, radius, moved if rounds_once else radius)


def _inherits_infinity(value: Array, operands: tuple[Ball, ...]) -> Array:
    """Where a result is infinite for certain, because an operand is and no sign is in doubt."""
    infinite, certain = np.asarray(False), np.isinf(value)
    for operand in operands:
        infinite = infinite | np.isinf(operand.value)
        certain = certain & ((operand.radius < operand.size) | (operand.radius == 0))
    return np.asarray(infinite & certain)


def _between(smallest: Array, largest: Array, tiny: float) -> Array:
    return (smallest >= tiny) & (largest <= 1 / tiny)
