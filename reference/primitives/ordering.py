"""Steps that rank the elements along one axis. Of equal elements, the earlier comes first."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opgauge.reference.ir.expr import Expr, apply, axis_of
from opgauge.reference.ir.primitive import Need, Primitive, Step, Surroundings
from opgauge.reference.ir.regions import Region, whole, with_whole
from opgauge.reference.numerics.ball import Ball
from opgauge.reference.numerics.bounded import Bounded
from opgauge.reference.primitives.movement import named, permute, sliced
from opgauge.spec.arrays import Namespace, numpy_namespace
from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.signature import TensorType

__all__ = ["argmax", "argmin", "argsort", "sort", "top_k"]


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

    def terms(self, step: Step) -> int:
        return step.operands[0].shape[-1]

    def along(self, x: Expr, axis: int) -> Expr:
        order = list(range(x.ndim))
        order[axis_of(x, axis)], order[-1] = order[-1], axis_of(x, axis)
        return permute(apply(self, permute(x, order)), order)


def _unranked(x: Ball) -> Array:
    """The rows that may hold a NaN, which kernels rank as they please."""
    xp = x.xp
    unknown = x.full(x.radius) == math.inf if x.discrete else x.unknown
    return xp.any(unknown, axis=-1, keepdims=True)


def _either(value: Array, other: Array) -> Ball:
    xp = Ball(value).xp
    ball = Ball.between(value, low := xp.minimum(value, other), high := xp.maximum(value, other))
    ball.gap = low, high
    return ball


class Sort(RowWise):
    name = "sort"

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.sort(x, axis=-1)

    def bound(self, rules: Bounded, x: Ball) -> Ball:
        value = self.compute(rules.xp, x.value)
        ends = (self.compute(rules.xp, end) for end in (x.low, x.high))
        ball = Ball(value) if x.exact else Ball.between(value, *ends)
        return ball.forget(ball.full(_unranked(x)))


class ArgSort(RowWise):
    name = "argsort"

    def infer(self, x: Expr) -> TensorType:
        return TensorType("int64", x.shape)

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.argsort(x, axis=-1, stable=True)

    def bound(self, rules: Bounded, x: Ball) -> Ball:
        """Two neighbours that are too close to call may swap. More than two are undecided."""
        xp, order = rules.xp, self.compute(rules.xp, x.value)
        ball = Ball(order)
        if not x.exact:
            low, high = xp.sort(x.low, axis=-1), xp.sort(x.high, axis=-1)
            exact = xp.take_along_axis(x.low == x.high, order, axis=-1) & (low == high)
            close = (high[..., :-1] >= low[..., 1:]) & ~(exact[..., :-1] & exact[..., 1:])
            # Exact elements that are equal keep their order, but give way together.
            tied = high[..., :-1] >= low[..., 1:]
            none = xp.zeros_like(exact[..., :1])
            with_next, with_last = (
                xp.concat([close, none], axis=-1),
                xp.concat([none, close], axis=-1),
            )
            other = xp.where(with_next, xp.roll(order, -1, axis=-1), order)
            other = xp.where(with_last, xp.roll(order, 1, axis=-1), other)
            run = xp.cumulative_sum(xp.array(xp.concat([none, ~tied], axis=-1), "int64"), axis=-1)
            sizes, unsure = (
                xp.take_along_axis(
                    xp.scatter(0 * run, run, xp.array(each, "int64"), "add"), run, axis=-1
                )
                for each in (~xp.zeros_like(exact), with_next)
            )
            ball = _either(order, other).forget((sizes > 2) & (unsure > 0))
        return ball.forget(ball.full(_unranked(x)))


class ArgMax(RowWise):
    name = "argmax"

    def infer(self, x: Expr) -> TensorType:
        if not x.shape[-1]:
            raise ValueError("an axis of length 0 has no greatest element")
        return TensorType("int64", (*x.shape[:-1], 1))

    def compute(self, xp: Namespace, x: Array) -> Array:
        return xp.argmax(x, axis=-1, keepdims=True)

    def bound(self, rules: Bounded, x: Ball) -> Ball:
        """Of two that are too close to call, either may win. More than two are undecided."""
        xp, ball = rules.xp, Ball(self.compute(rules.xp, x.value))
        if not x.exact:
            low, places = x.low, xp.array(np.arange(x.value.shape[-1]), "int64")
            to_beat, holder = xp.max(low, axis=-1, keepdims=True), self.compute(xp, low)
            may_win = (x.high > to_beat) | ((x.high == to_beat) & (places <= holder))
            rivals = may_win & (places != ball.value)
            count = xp.sum(xp.array(rivals, "int64"), axis=-1, keepdims=True)
            rival = xp.where(count > 0, self.compute(xp, xp.array(rivals, "int8")), ball.value)
            ball = _either(ball.value, rival).forget(count > 1)
        return ball.forget(_unranked(x))


_SORT, _ARGSORT, _ARGMAX = Sort(), ArgSort(), ArgMax()


def _reversed(x: Expr) -> Expr:
    """A tensor whose order is the opposite of `x`'s, and that `_reversed` turns back into it."""
    return -x if x.dtype in FORMATS else ~x


def sort(x: Expr, axis: int = -1, descending: bool = False) -> Expr:
    return _reversed(_SORT.along(_reversed(x), axis)) if descending else _SORT.along(x, axis)


def argsort(x: Expr, axis: int = -1, descending: bool = False) -> Expr:
    return _ARGSORT.along(_reversed(x) if descending else x, axis)


def argmax(x: Expr, axis: int = -1, keepdims: bool = True) -> Expr:
    found = _ARGMAX.along(x.astype("int8") if x.dtype == "bool" else x, axis)
    axis = axis_of(x, axis)
    return found if keepdims else found.reshape(*x.shape[:axis], *x.shape[axis + 1 :])


def argmin(x: Expr, axis: int = -1, keepdims: bool = True) -> Expr:
    return named("argmin", argmax(_reversed(x), axis, keepdims), x)


def top_k(x: Expr, k: int, axis: int = -1, largest: bool = True) -> tuple[Expr, Expr]:
    """The `k` largest or smallest elements in order, and their indices."""
    if not 0 <= k <= x.shape[axis := axis_of(x, axis)]:
        raise ValueError(f"cannot pick {k} of {x.shape[axis]} elements")
    spans: Any = (*whole(x.shape[:axis]), range(k), *whole(x.shape[axis + 1 :]))
    values, indices = (sliced(rank(x, axis, largest), spans) for rank in (sort, argsort))
    return named("top_k", values, x), named("top_k_indices", indices, x)
