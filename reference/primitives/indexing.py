"""Looking elements up by index, and writing them by index."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from opgauge.reference.ir.expr import Expr, Operand, apply, axis_of
from opgauge.reference.ir.primitive import ATOM, Need, Primitive, Step, Surroundings, Text
from opgauge.reference.ir.regions import Picks, Region, Span, broadcast_from, with_whole
from opgauge.reference.numerics.ball import Ball, rearranged
from opgauge.reference.numerics.bounded import Bounded
from opgauge.reference.numerics.member import Member
from opgauge.reference.numerics.sums import growth
from opgauge.reference.primitives.elementwise import unified
from opgauge.reference.primitives.movement import Movement, broadcast_to, permute
from opgauge.spec.arrays import Namespace, numpy_namespace
from opgauge.spec.dtypes import INTEGERS, promoted
from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import Array
from opgauge.spec.signature import TensorType

__all__ = ["scatter", "take", "take_along_axis"]

_DENSE = 2
"""Indices that are spread over at most this many times their number are fetched as a range."""


def _looked_up(step: Step, region: Region, around: Surroundings, extent: int) -> Array:
    """Part of a step's second operand, once it is known to index an axis of this extent."""
    found = around.peek(step.args[1], region).astype(np.int64)
    if found.size and not 0 <= found.min() <= found.max() < extent:
        stray = found.min() if found.min() < 0 else found.max()
        raise InvalidInput(
            f"an index is {stray}, and must lie among the {extent} that it picks from"
        )
    return found


def _check_indices(indices: Expr) -> None:
    if indices.dtype not in INTEGERS:
        raise ValueError(f"indices must be integers, not {indices.dtype}")


class Gather(Movement):
    """The indices are read beforehand, to fetch no more of the table than they name."""

    @abstractmethod
    def pick(self, xp: Namespace, table: Array, *, axis: int, local: Array) -> Array: ...

    @abstractmethod
    def align(self, xp: Namespace, of_indices: Array, table: Array, axis: int) -> Array:
        """A mask over the indices, shaped to broadcast against the result."""

    def compute(self, xp: Namespace, table: Array, indices: Array, **params: Any) -> Array:
        return self.pick(xp, table, **params)

    def bound(self, rules: Bounded, table: Ball, indices: Ball, **params: Any) -> Ball:
        ball = rearranged(partial(self.pick, rules.xp, **params), table)
        if indices.exact:
            return ball
        unsure = indices.full(indices.radius) > 0
        return ball.forget(ball.full(self.align(rules.xp, unsure, table.value, params["axis"])))

    def noise(self, member: Member, table: Array, indices: Array, **params: Any) -> Array:
        """What another index would name was not fetched, so it is unknown."""
        xp, picked = member.xp, member.shared(partial(self.pick, member.xp, table, **params), table)
        if not xp.any(others := indices != member.recall(lambda: indices)):
            return picked
        if picked.dtype != xp.float64:
            member.facts.undefined = True
            return picked
        return xp.where(self.align(xp, others, table, params["axis"]), math.nan, picked)

    def undecided(self, xp: Namespace, table: Ball, indices: Ball, **params: Any) -> Array:
        through_indices = self.align(xp, indices.doubts, table.value, params["axis"])
        return self.pick(xp, table.doubts, **params) | through_indices

    def copies(self, step: Step) -> Sequence[int]:
        return (0,)

    def index_limits(self, step: Step) -> Mapping[int, int]:
        return {1: step.operands[0].shape[step.params["axis"]]}


class Take(Gather):
    name = "take"

    def infer(self, table: Expr, indices: Expr, *, axis: int) -> TensorType:
        _check_indices(indices)
        return TensorType(table.dtype, table.shape[:axis] + indices.shape + table.shape[axis + 1 :])

    def needs(self, step: Step, region: Region, around: Surroundings) -> Need:
        axis, after = step.params["axis"], step.params["axis"] + len(step.operands[1].shape)
        found = _looked_up(step, region[axis:after], around, step.operands[0].shape[axis])
        span: Span = range(first := int(found.min()), int(found.max()) + 1)
        local = found - first
        if len(span) > _DENSE * found.size:
            span, local = Picks(found), np.arange(found.size).reshape(found.shape)
        parts = [(*region[:axis], span, *region[after:]), region[axis:after]]
        return Need(parts, {"axis": axis, "local": local})

    def pick(self, xp: Namespace, table: Array, *, axis: int, local: Array) -> Array:
        picked = xp.take(table, xp.array(np.reshape(local, -1), "int64"), axis=axis)
        return xp.reshape(picked, (*table.shape[:axis], *local.shape, *table.shape[axis + 1 :]))

    def align(self, xp: Namespace, of_indices: Array, table: Array, axis: int) -> Array:
        return xp.reshape(of_indices, (*of_indices.shape, *[1] * (table.ndim - axis - 1)))

    def text(self, step: Step, table: Text, indices: Text) -> Text:
        return Text(f"{table.within(ATOM)}[{':, ' * step.params['axis']}{indices.text}]")


class TakeAlongAxis(Gather):
    name = "take_along_axis"

    def infer(self, table: Expr, indices: Expr, *, axis: int) -> TensorType:
        _check_indices(indices)
        if table.ndim != indices.ndim:
            raise ValueError(f"indices {list(indices.shape)} need the rank of {list(table.shape)}")
        others = (*table.shape[:axis], 1, *table.shape[axis + 1 :])
        return TensorType(table.dtype, np.broadcast_shapes(others, indices.shape))

    def needs(self, step: Step, region: Region, around: Surroundings) -> Need:
        axis, (table, indices) = step.params["axis"], step.operands
        rows, part = broadcast_from(table.shape, region), broadcast_from(indices.shape, region)
        found = _looked_up(step, part, around, table.shape[axis])
        span = range(int(found.min()), int(found.max()) + 1)
        parts = [(*rows[:axis], span, *rows[axis + 1 :]), part]
        return Need(parts, {"axis": axis, "local": found - span.start})

    def pick(self, xp: Namespace, table: Array, *, axis: int, local: Array) -> Array:
        return xp.take_along_axis(table, xp.array(local, "int64"), axis=axis)

    def align(self, xp: Namespace, of_indices: Array, table: Array, axis: int) -> Array:
        return of_indices


class Scatter(Primitive):
    """Along the last axis. Updates that meet in one place may arrive in any order."""

    name = "scatter"

    def infer(self, x: Expr, indices: Expr, updates: Expr, *, combine: str) -> TensorType:
        _check_indices(indices)
        if combine not in ("replace", "add", "maximum", "minimum"):
            raise ValueError(f"cannot combine updates by {combine!r}")
        return TensorType(promoted(x.dtype, updates.dtype), x.shape)

    def whole_axes(self, step: Step) -> Sequence[int]:
        return (-1,)

    def needs(self, step: Step, region: Region, around: Surroundings) -> Need:
        rows = with_whole(region, step.operands[1].shape, (-1,))
        places = _looked_up(step, rows, around, step.shape[-1])
        return Need([region, rows, rows], {**step.params, "places": places})

    def compute(
        self,
        xp: Namespace,
        x: Array,
        indices: Array,
        updates: Array,
        *,
        combine: str,
        places: Array,
    ) -> Array:
        places = xp.array(places, "int64")
        if combine != "replace":
            return xp.scatter(x, places, updates, combine)
        if not places.shape[-1]:
            return x
        order = xp.broadcast_to(xp.array(np.arange(places.shape[-1]), "int64"), places.shape)
        last = xp.scatter(xp.array(np.full(x.shape, -1), "int64"), places, order, "maximum")
        return xp.where(last < 0, x, xp.take_along_axis(updates, xp.maximum(last, 0), axis=-1))

    def exact(self, *operands: Array, **params: Any) -> Array:
        return self.compute(numpy_namespace(), *operands, **params)

    def bound(
        self, rules: Bounded, x: Ball, indices: Ball, updates: Ball, *, combine: str, places: Array
    ) -> Ball:
        xp = rules.xp

        def scattered(into: Array, values: Array, how: str = combine) -> Array:
            parts = x.full(into), indices.value, updates.full(values)
            return self.compute(xp, *parts, combine=how, places=places)

        value = scattered(x.value, updates.value)
        if combine == "add" and not x.discrete:
            terms, size = scattered(1.0, 1.0), scattered(x.reach, updates.reach)
            error = growth(terms, rules.profile) * size + terms * rules.profile.underflow
            moved = xp.where(size > rules.profile.working.max, math.inf, error)
            ball = rules.result(value, scattered(x.radius, updates.radius) + moved, 0)
        else:
            low, high = scattered(x.low, updates.low), scattered(x.high, updates.high)
            if combine == "replace":  # Any one of the updates may be the last to land.
                low = scattered(low, updates.low, "minimum")
                high = scattered(high, updates.high, "maximum")
            ball = Ball.between(value, low, high)
        unsure = xp.any(indices.full(indices.radius) > 0, axis=-1, keepdims=True)
        return ball.forget(ball.full(unsure))

    def noise(
        self, member: Member, x: Array, indices: Array, updates: Array, *, combine: str, **true: Any
    ) -> Array:
        places = member.xp.minimum(member.xp.maximum(indices, 0), x.shape[-1] - 1)
        value = self.compute(member.xp, x, indices, updates, combine=combine, places=places)
        bound = partial(self.bound, combine=combine, **true)
        return member.within_bound(bound, value, x, indices, updates)

    def undecided(
        self, xp: Namespace, x: Ball, indices: Ball, updates: Ball, *, combine: str, places: Array
    ) -> Array:
        marks = xp.array(x.doubts), indices.value, xp.array(updates.doubts)
        reached = self.compute(xp, *marks, combine="maximum", places=places) > 0
        return reached | xp.any(indices.doubts, axis=-1, keepdims=True)

    def index_limits(self, step: Step) -> Mapping[int, int]:
        return {1: step.shape[-1]}


_TAKE, _TAKE_ALONG_AXIS, _SCATTER = Take(), TakeAlongAxis(), Scatter()


def take(table: Expr, indices: Expr, axis: int = 0) -> Expr:
    """Slices of `table` along one axis. An index is never negative."""
    return apply(_TAKE, table, indices, axis=axis_of(table, axis))


def take_along_axis(table: Expr, indices: Expr, axis: int = -1) -> Expr:
    """One element for each index, from that index's own row."""
    return apply(_TAKE_ALONG_AXIS, table, indices, axis=axis_of(table, axis))


def scatter(
    x: Expr, indices: Expr, updates: Operand, axis: int = 0, combine: str = "replace"
) -> Expr:
    """`x` with `updates` written where `take_along_axis` would read them.

    They are combined with what is there by "replace", "add", "maximum" or "minimum".
    """
    axis = axis_of(x, axis)
    x, updates = unified(x, updates)
    if indices.ndim != x.ndim:
        raise ValueError(f"indices {list(indices.shape)} need the rank of {list(x.shape)}")
    shape = (*x.shape[:axis], indices.shape[axis], *x.shape[axis + 1 :])
    order = list(range(x.ndim))
    order[axis], order[-1] = order[-1], order[axis]
    parts = (x, broadcast_to(indices, shape), broadcast_to(updates, shape))
    return permute(
        apply(_SCATTER, *(permute(part, order) for part in parts), combine=combine), order
    )
