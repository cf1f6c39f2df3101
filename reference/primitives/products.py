"""The matrix product."""

import math

import numpy as np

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
from opgauge.spec.arrays import Namespace
from opgauge.spec.dtypes import promoted
from opgauge.spec.formats import Array
from opgauge.spec.signature import TensorType

__all__ = ["matmul"]


class MatMul(Primitive):
    name, holds = "matmul", (None,)

    def infer(self, a: Expr, b: Expr) -> TensorType:
        if a.shape[-1] != b.shape[-2]:
            raise ValueError(f"cannot multiply {list(a.shape)} by {list(b.shape)}")
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return TensorType(promoted(a.dtype, b.dtype), (*batch, a.shape[-2], b.shape[-1]))

    def needs(self, step: Step, region: Region, around: Surroundings) -> Need:
        (a, b), depth = (each.shape[:-2] for each in step.operands), range(self.terms(step))
        batch, (rows, columns) = region[:-2], region[-2:]
        parts = (
            (*broadcast_from(a, batch), rows, depth),
            (*broadcast_from(b, batch), depth, columns),
        )
        return Need(parts, {})

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return a @ b

    def exact(self, a: Array, b: Array) -> Array:
        return a @ b + (mp().zero if a.dtype == object else 0)

    def bound(self, rules: Bounded, a: Ball, b: Ball) -> Ball:
        xp, profile, value = rules.xp, rules.profile, a.value @ b.value
        if a.discrete:
            return Ball(value).forget(_touched(xp, a.full(a.radius) > 0, b.full(b.radius) > 0))
        a, b = as_operand(a, profile), as_operand(b, profile)
        a_reach, b_reach = a.reach, b.reach
        size, own = a_reach @ b_reach, profile.rounding * profile.working.ulp
        moved = sum_error(size, a_reach.shape[-1], profile)
        moved = moved + own * size + 2 * a_reach.shape[-1] * profile.underflow
        if not (a.exact and b.exact):
            moved = moved + xp.maximum(size - a.size @ b.size, 0.0)
        return rules.result(value, xp.where(size > profile.working.max, math.inf, moved), 0)

    def noise(self, member: Member, a: Array, b: Array) -> Array:
        if a.dtype != member.xp.float64 or not a.shape[-1]:
            return a @ b
        a, b = _as_read(member, a), _as_read(member, b)
        product = member.shared(lambda: a @ b, a, b)
        return member.rounded(product + drift.of_product(member, a, b, product))

    def undecided(self, xp: Namespace, a: Ball, b: Ball) -> Array:
        return _touched(xp, a.doubts, b.doubts)

    def terms(self, step: Step) -> int:
        return step.operands[0].shape[-1]


def _touched(xp: Namespace, in_a: Array, in_b: Array) -> Array:
    return xp.any(in_a, axis=-1, keepdims=True) | xp.any(in_b, axis=-2, keepdims=True)


def _as_read(member: Member, x: Array) -> Array:
    """Tensor cores truncate their operands, unless the kernel rounds them first."""
    xp, to = member.xp, member.profile.operands
    if to is None or not member.errs:
        return x if to is None else x + 0.0  # A copy, since the members will not share it.
    scale = member.scale()
    return to.snap(x * scale, xp.round if member.rounds_really else xp.trunc) / scale


_MATMUL = MatMul()


def matmul(a: Expr, b: Expr) -> Expr:
    """With NumPy's rules for batches and vectors. Integers wrap around in their own type."""
    a, b = unified(a, b)
    if not (a.ndim and b.ndim) or a.dtype == "bool":
        raise ValueError(f"cannot multiply {a.dtype}{list(a.shape)} by {b.dtype}{list(b.shape)}")
    y = apply(_MATMUL, a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None])
    return y.reshape(*y.shape[:-2], *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ()))
