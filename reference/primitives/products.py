"""The matrix product."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from opgauge.reference.ir.expr import Expr, apply
from opgauge.reference.ir.primitive import Need, Primitive, Step, Surroundings
from opgauge.reference.ir.regions import Region, broadcast_from
from opgauge.reference.numerics import drift
from opgauge.reference.numerics.ball import Ball
from opgauge.reference.numerics.bounded import Bounded
from opgauge.reference.numerics.exact import mp
from opgauge.reference.numerics.member import Member
from opgauge.reference.numerics.rounding import as_operand
from opgauge.reference.numerics.sums import sum_error
from opgauge.reference.primitives.elementwise import unified
from opgauge.spec.arrays import Namespace, namespace, numpy_namespace
from opgauge.spec.dtypes import promoted
from opgauge.spec.formats import FORMATS, Array, Shape
from opgauge.spec.generators import EXACT_INTEGERS
from opgauge.spec.shapes import broadcast_shapes
from opgauge.spec.tensors import TensorType

__all__ = ["matmul"]

Rule: TypeAlias = Callable[..., Array]

_MOST_IN_FLOAT32, _SURE_IN_FLOAT32 = 1 << 16, 0.98
"""A part of a radius needs few digits. With up to so many terms, the true product is at least this
share of one in float32, even from a GPU that rounds its operands to bfloat16."""


class MatMul(Primitive):
    """A third operand, the seed, changes no value. A kernel may start its sums from it."""

    name, holds = "matmul", (None,)

    def infer(self, a: Expr, b: Expr, *seed: Expr, **layout: Any) -> TensorType:
        if a.shape[-1] != b.shape[-2]:
            raise ValueError(f"cannot multiply {list(a.shape)} by {list(b.shape)}")
        batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return TensorType(promoted(a.dtype, b.dtype), (*batch, a.shape[-2], b.shape[-1]))

    def needs(self, step: Step, region: Region, around: Surroundings) -> Need:
        (a, b, *seed), depth = (each.shape for each in step.operands), range(self.terms(step))
        batch, (rows, columns) = region[:-2], region[-2:]
        parts = (
            (*broadcast_from(a[:-2], batch), rows, depth),
            (*broadcast_from(b[:-2], batch), depth, columns),
            *(broadcast_from(each, region) for each in seed),
        )
        return Need(parts, {})

    def as_matrices(self, xp: Namespace, rule: Rule, *operands: Array, **layout: Any) -> Array:
        """`rule` of the two factors, and of any arrays that broadcast against their product."""
        return rule(*operands)

    def sides(self, step: Step) -> Shape:
        """The rows and columns of each matrix of results."""
        return step.shape[-2:]

    def compute(self, xp: Namespace, a: Array, b: Array, *seed: Array, **layout: Any) -> Array:
        return self.as_matrices(xp, _times, a, b, **layout)

    def exact(self, a: Array, b: Array, *seed: Array, **layout: Any) -> Array:
        zero = mp().zero if a.dtype == object else 0
        return self.compute(numpy_namespace(), a, b, **layout) + zero

    def bound(self, rules: Bounded, a: Ball, b: Ball, *seed: Ball, **layout: Any) -> Ball:
        xp, profile, terms = rules.xp, rules.profile, a.value.shape[-1]
        times = partial(self.as_matrices, xp, _times, **layout)
        value = times(a.value, b.value)
        if a.discrete:
            if a.exact and b.exact:
                return Ball(value)
            unsure = (each.full(each.radius) > 0 for each in (a, b))
            return Ball(value).forget(self.as_matrices(xp, _touched, *unsure, **layout))
        a, b = as_operand(a, profile), as_operand(b, profile)
        share = sum_error(1.0, terms, profile) + profile.rounding * profile.working.ulp
        sizes = a.size if a.exact else a.reach + a.radius / share, b.reach
        if rules.rounds or terms > _MOST_IN_FLOAT32:
            moved = times(*sizes)
        else:
            moved = xp.array(times(*(xp.array(each, "float32") for each in sizes)))
            share *= _SURE_IN_FLOAT32
        # That is at least the sum of the terms' magnitudes, which so seldom needs a product too.
        if not xp.largest(moved) <= profile.working.max:
            moved = xp.where(times(a.reach, b.reach) > profile.working.max, math.inf, moved)
        moved *= share
        if not b.exact:
            moved += times(a.size, xp.zeros_like(b.value) + b.radius)
        moved += 2 * terms * profile.underflow
        for start in seed:
            moved = moved + sum_error(_finite(start.size), terms + 1, profile)
        return rules.result(value, moved, 0)

    def noise(self, member: Member, a: Array, b: Array, *seed: Array, **layout: Any) -> Array:
        as_matrices: Rule = partial(self.as_matrices, member.xp, **layout)
        if a.dtype != member.xp.float64 or not a.shape[-1]:
            return as_matrices(_times, a, b)
        a, b = _as_read(member, a), _as_read(member, b)
        y = member.shared(lambda: as_matrices(_times, a, b), a, b)
        errors = drift.of_product(member, a, b, y, *map(_finite, seed), by=as_matrices)
        return member.rounded(y + errors)

    def undecided(self, xp: Namespace, a: Ball, b: Ball, *seed: Ball, **layout: Any) -> Array:
        return self.as_matrices(xp, _touched, a.doubts, b.doubts, **layout)

    def terms(self, step: Step) -> int:
        return step.operands[0].shape[-1]

    def shown(self, step: Step) -> Sequence[int]:
        return range(2)


def _times(a: Array, b: Array) -> Array:
    """Integers go through float64 where that is exact, since only floats have fast products."""
    xp = namespace(a)
    if a.dtype == object or a.dtype != b.dtype or not xp.isdtype(a.dtype, "integral"):
        return a @ b
    first, second = xp.array(a), xp.array(b)
    if xp.largest(abs(first)) * xp.largest(abs(second)) * a.shape[-1] >= EXACT_INTEGERS:
        return a @ b
    return xp.astype(xp.astype(first @ second, xp.int64), a.dtype)


def _finite(seed: Array) -> Array:
    """A sum that starts from an infinity or a NaN stays there, and has no error."""
    xp = namespace(seed)
    return xp.where(xp.isfinite(seed), seed, 0.0)


def _touched(in_a: Array, in_b: Array) -> Array:
    xp = namespace(in_a)
    return xp.any(in_a, axis=-1, keepdims=True) | xp.any(in_b, axis=-2, keepdims=True)


def _as_read(member: Member, x: Array) -> Array:
    """Tensor cores truncate their operands, unless the kernel rounds them first."""
    xp, to = member.xp, member.profile.operands
    if to is None or not member.errs:
        return x if to is None else x + 0.0  # A copy, since the members will not share it.
    scale = member.scale()
    return to.snap(x * scale, xp.round if member.rounds_really else xp.trunc) / scale


_MATMUL = MatMul()


def matmul(a: Expr, b: Expr, seed: Expr | None = None) -> Expr:
    """With NumPy's rules for batches and vectors. Integers wrap around in their own type.

    A kernel may start its sums from a bias, so that each addition rounds at the bias's size. Pass
    that as the `seed`, and add it to the result as well.
    """
    a, b = unified(a, b)
    if not (a.ndim and b.ndim) or a.dtype == "bool":
        raise ValueError(f"cannot multiply {a.dtype}{list(a.shape)} by {b.dtype}{list(b.shape)}")
    seeds = [seed if b.ndim > 1 else seed[..., None]] if seed and seed.dtype in FORMATS else []
    y = apply(_MATMUL, a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None], *seeds)
    return y.reshape(*y.shape[:-2], *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ()))
