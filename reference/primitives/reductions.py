"""Steps that combine the elements along some axes, which stay unless `keepdims` is false."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from opgauge.reference.ir.expr import Expr, apply, axis_of
from opgauge.reference.ir.primitive import Need, Primitive, Step, Surroundings
from opgauge.reference.ir.regions import Region, with_whole
from opgauge.reference.numerics import drift
from opgauge.reference.numerics.ball import Ball, Radius
from opgauge.reference.numerics.bounded import Bounded
from opgauge.reference.numerics.exact import each, larger, mp, quotient
from opgauge.reference.numerics.member import Member
from opgauge.reference.numerics.sums import (
    Axes,
    as_rows,
    count,
    growth,
    least_sum,
    sum_error,
    total,
    welford_error,
)
from opgauge.reference.primitives.arithmetic import divide, square, subtract
from opgauge.reference.primitives.elementwise import unified
from opgauge.reference.primitives.leaves import constant
from opgauge.reference.primitives.movement import broadcast_to, permute
from opgauge.spec.arrays import Namespace, numpy_namespace
from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.tensors import TensorType

__all__ = ["AxisList", "cumsum", "max", "mean", "min", "sum", "variance"]

AxisList: TypeAlias = int | Sequence[int] | None
"""One axis, several, or None for all."""


class Reduction(Primitive):
    """`axes` count from the end, so that one has the same number in every broadcast operand."""

    def infer(self, x: Expr, *more: Expr, axes: Axes) -> TensorType:
        shape = tuple(1 if axis - x.ndim in axes else n for axis, n in enumerate(x.shape))
        return TensorType(x.dtype, shape)

    def needs(self, step: Step, region: Region, around: Surroundings) -> Need:
        axes = step.params["axes"]
        return Need([with_whole(region, each.shape, axes) for each in step.operands], step.params)

    def undecided(self, xp: Namespace, x: Ball, *more: Ball, axes: Axes, **params: Any) -> Array:
        return xp.any(x.doubts, axis=axes, keepdims=True)

    def terms(self, step: Step) -> int:
        return count(step.operands[0], step.params["axes"])

    def over(self, x: Expr, axis: AxisList, keepdims: bool, *more: Expr) -> Expr:
        given = range(x.ndim) if axis is None else [axis] if isinstance(axis, int) else axis
        axes = tuple(sorted(axis_of(x, each) - x.ndim for each in given))
        if len(set(axes)) < len(axes):
            raise ValueError(f"{list(given)} names an axis twice")
        kept = [extent for number, extent in enumerate(x.shape) if number - x.ndim not in axes]
        result = apply(self, x, *more, axes=axes)
        return result if keepdims else result.reshape(*kept)


class RowWise(Primitive):
    """Each result depends on one whole row, along the last axis."""

    def infer(self, x: Expr) -> TensorType:
        return TensorType(x.dtype, x.shape)

    def whole_axes(self, step: Step) -> Sequence[int]:
        return (-1,)

    def needs(self, step: Step, region: Region, around: Surroundings) -> Need:
        return Need([with_whole(region, step.operands[0].shape, (-1,))], step.params)

    def exact(self, x: Array, **params: Any) -> Array:
        return self.compute(numpy_namespace(), x, **params)

    def undecided(self, xp: Namespace, x: Ball, **params: Any) -> Array:
        return xp.any(x.doubts, axis=-1, keepdims=True)

    def span(self, step: Step) -> int:
        return step.operands[0].shape[-1]

    def along(self, x: Expr, axis: int) -> Expr:
        order = list(range(x.ndim))
        order[axis_of(x, axis)], order[-1] = order[-1], axis_of(x, axis)
        return permute(apply(self, permute(x, order)), order)


class Sum(Reduction):
    name = "sum"

    def compute(self, xp: Namespace, x: Array, *, axes: Axes) -> Array:
        return xp.sum(x, axis=axes, keepdims=True, dtype=x.dtype)

    def exact(self, x: Array, *, axes: Axes) -> Array:
        zero = mp().zero if x.dtype == object else 0
        return np.add.reduce(x, axes, x.dtype, keepdims=True, initial=zero)

    def bound(self, rules: Bounded, x: Ball, *, axes: Axes) -> Ball:
        value = self.compute(rules.xp, x.value, axes=axes)
        if x.discrete:
            ends = (self.compute(rules.xp, end, axes=axes) for end in (x.low, x.high))
            return Ball(value) if x.exact else Ball.between(value, *ends)
        ball = rules.result(value, self.radius(rules, x, axes)[0], 0)
        if not x.nonnegative:
            return ball
        return ball.keep_positive(lambda: least_sum(x.low, axes, rules.profile))

    def noise(
        self, member: Member, x: Array, *, axes: Axes, averages: bool = False, shifts: bool = False
    ) -> Array:
        xp, value = member.xp, self.compute(member.xp, x, axes=axes)
        if x.dtype != xp.float64:
            return value
        error = drift.of_sum(member, as_rows(x, axes), averages, shifts)
        return member.rounded(value + xp.reshape(error, value.shape))

    def radius(self, rules: Bounded, x: Ball, axes: Axes) -> tuple[Array, Array]:
        """The radius of the sum of `x`, and the sum of its magnitudes."""
        reach, profile = x.reach, rules.profile
        size = total(reach, axes)
        radius = sum_error(size, n := count(reach, axes), profile) + n * profile.underflow
        if not x.exact:
            radius = radius + total(x.full(x.radius), axes)
        return rules.xp.where(size + radius > profile.working.max, math.inf, radius), size


class Mean(Reduction):
    """With `welford`, it may come from the same running update as a variance."""

    name = "mean"

    def compute(self, xp: Namespace, x: Array, *, axes: Axes, welford: bool = False) -> Array:
        return total(x, axes) / count(x, axes)

    def exact(self, x: Array, *, axes: Axes, welford: bool = False) -> Array:
        return each(quotient, SUM.exact(x, axes=axes), count(x, axes))

    def bound(self, rules: Bounded, x: Ball, *, axes: Axes, welford: bool = False) -> Ball:
        xp, profile, n = rules.xp, rules.profile, count(x.value, axes)
        value = self.compute(xp, x.value, axes=axes)
        moved, size = SUM.radius(rules, x, axes)
        # A kernel may scale each term by 1 / n, so one rounding of the division falls on them all.
        moved = (moved + profile.rounding * profile.working.ulp * size) / n
        ulps = divide.accuracy(profile).ulps
        ball = rules.result(value, moved, ulps - profile.rounding)
        if x.nonnegative or (x.floor is not None and xp.all(x.full(x.floor) >= 0)):
            share = (1 - ulps * profile.working.ulp) / (n or 1)
            ball.keep_positive(lambda: least_sum(x.low * share, axes, profile))
        return ball

    def noise(self, member: Member, x: Array, *, axes: Axes, welford: bool = False) -> Array:
        xp, added = member.xp, SUM.noise(member, x, axes=axes, averages=True, shifts=welford)
        mean = divide.noise(member, added, xp.array(count(x, axes)))
        if not welford:
            return mean
        running = drift.of_running_mean(member, as_rows(x, axes), in_variance=False)
        return mean + xp.reshape(running, mean.shape)


class Variance(Reduction):
    """Bounded as the two-pass and Welford algorithms behave, so one pass is not excused."""

    name = "variance"
    marks = {1: {"welford": True}}

    def compute(self, xp: Namespace, x: Array, mean: Array, *, axes: Axes) -> Array:
        return MEAN.compute(xp, xp.square(x - mean), axes=axes)

    def exact(self, x: Array, mean: Array, *, axes: Axes) -> Array:
        return MEAN.exact(np.asarray((x - mean) ** 2), axes=axes)

    def bound(self, rules: Bounded, x: Ball, mean: Ball, *, axes: Axes) -> Ball:
        xp, working = rules.xp, rules.profile.working
        deviation = rules.result(x.value - mean.value, 0.0, rules.profile.rounding)
        about_true_mean = MEAN.bound(rules, square.bound(rules, deviation), axes=axes)
        value = about_true_mean.value
        # A running mean's error enters the variance in the first order.
        std_dev = xp.sqrt(value)
        running = 2 * std_dev * working.ulp * mean.size
        if rules.rounds:
            running = xp.maximum(running, welford_error(x.value, mean.value, axes, working))
        noise: Radius = 0.0
        if not x.exact:  # A standard deviation moves by no more than the RMS of the changes.
            noise = xp.sqrt(MEAN.compute(xp, xp.square(x.full(x.radius)), axes=axes))
        either_way = running + noise * (2 * std_dev + noise)
        # Deviations from a wrong mean have a larger mean square, never a smaller one.
        ball = rules.result(value, about_true_mean.radius + either_way + xp.square(mean.radius), 0)
        return ball.keep_above(xp.maximum(about_true_mean.low - either_way, 0.0))

    def noise(self, member: Member, x: Array, mean: Array, *, axes: Axes) -> Array:
        xp, squares = member.xp, square.noise(member, subtract.noise(member, x, mean))
        variance = MEAN.noise(member, squares, axes=axes)
        running = drift.of_running_mean(member, as_rows(x, axes), in_variance=True)
        return xp.maximum(variance + xp.reshape(running, variance.shape), 0.0)

    def shown(self, step: Step) -> Sequence[int]:
        """The mean is an operand only for the sake of its error."""
        return (0,)


class Extremum(Reduction):
    def __init__(self, name: str, of_nothing: float) -> None:
        self.name, self._of_nothing = name, of_nothing

    def __call__(self, x: Expr, axis: AxisList = None, keepdims: bool = True) -> Expr:
        result = self.over(x, axis, keepdims)
        if x.size or not result.size:
            return result
        return broadcast_to(constant(self.identity(x.dtype), x.dtype), result.shape)

    def identity(self, dtype: str) -> float:
        """What every element of this type beats or equals, and so the result for none."""
        if dtype in FORMATS:
            return self._of_nothing
        if dtype == "bool":
            return self._of_nothing > 0
        return int(np.iinfo(dtype).max if self._of_nothing > 0 else np.iinfo(dtype).min)

    def compute(self, xp: Namespace, x: Array, *, axes: Axes) -> Array:
        return getattr(xp, self.name)(x, axis=axes, keepdims=True)

    def exact(self, x: Array, *, axes: Axes) -> Array:
        if x.dtype != object:
            return getattr(np, self.name)(x, axes, keepdims=True)
        sign = -int(math.copysign(1, self._of_nothing))
        greatest = np.frompyfunc(larger, 2, 1, identity=-mp().inf)
        return sign * np.asarray(greatest.reduce(sign * x, axes, keepdims=True), object)

    def bound(self, rules: Bounded, x: Ball, *, axes: Axes) -> Ball:
        xp = rules.xp
        value = self.compute(xp, x.value, axes=axes)
        if x.exact:
            return Ball.selected(value)
        ball = Ball.between(value, *(self.compute(xp, end, axes=axes) for end in (x.low, x.high)))
        if x.discrete or x.bounded:
            return ball
        return ball.forget(xp.any(x.unknown, axis=axes, keepdims=True))

    def noise(self, member: Member, x: Array, *, axes: Axes) -> Array:
        return member.shared(lambda: self.compute(member.xp, x, axes=axes), x)


class _SumOfExponentials(Sum):
    def noise(self, member: Member, x: Array, *, axes: Axes, **others: bool) -> Array:
        added = super().noise(member, x, axes=axes)
        if count(x, axes) < 2:
            return added
        return added + member.xp.reshape(drift.of_rescaling(member, as_rows(x, axes)), added.shape)


SUM, MEAN, _VARIANCE, _OF_EXPONENTIALS = Sum(), Mean(), Variance(), _SumOfExponentials()
max, min = Extremum("max", -math.inf), Extremum("min", math.inf)


def widened(x: Expr) -> Expr:
    """As in NumPy, integers and booleans are added up in 64 bits."""
    if x.dtype in FORMATS:
        return x
    return x.astype("uint64" if x.dtype.startswith("u") else "int64")


def sum(x: Expr, axis: AxisList = None, keepdims: bool = True) -> Expr:
    return (_OF_EXPONENTIALS if x.primitive.name == "exp" else SUM).over(widened(x), axis, keepdims)


def mean(x: Expr, axis: AxisList = None, keepdims: bool = True) -> Expr:
    return MEAN.over(unified(x, floating=True)[0], axis, keepdims)


def variance(x: Expr, axis: AxisList = None, keepdims: bool = True) -> Expr:
    """The mean squared deviation. Spelt out, it would count the error of the mean twice."""
    [x] = unified(x, floating=True)
    return _VARIANCE.over(x, axis, keepdims, mean(x, axis))


class CumulativeSum(RowWise):
    """Each result is bounded as a sum of its own terms, so a scan in any usual order passes."""

    name = "cumsum"

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.cumulative_sum(x, axis=-1, dtype=x.dtype)

    def bound(self, rules: Bounded, x: Ball) -> Ball:
        xp, profile, value = rules.xp, rules.profile, self.compute(rules.xp, x.value)
        if x.discrete:
            ends = (self.compute(xp, end) for end in (x.low, x.high))
            return Ball(value) if x.exact else Ball.between(value, *ends)
        terms, size = xp.array(np.arange(1, value.shape[-1] + 1)), self.compute(xp, x.reach)
        moved = growth(terms, profile) * size + terms * profile.underflow
        moved = moved + self.compute(xp, x.full(x.radius))
        return rules.result(value, xp.where(size > profile.working.max, math.inf, moved), 0)

    def noise(self, member: Member, x: Array) -> Array:
        value = self.compute(member.xp, x)
        if x.dtype != member.xp.float64:
            return value
        return member.rounded(value + drift.of_scan(member, x))


_CUMSUM = CumulativeSum()


def cumsum(x: Expr, axis: int = -1) -> Expr:
    return _CUMSUM.along(widened(x), axis)
