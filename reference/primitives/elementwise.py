"""The rules that all elementwise primitives share."""

import math
import operator
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial, reduce
from itertools import product
from numbers import Integral
from typing import Any

from opgauge.reference.ir.expr import Expr, Operand, apply
from opgauge.reference.ir.primitive import Need, Primitive, Step, Surroundings, Text
from opgauge.reference.ir.regions import Region, broadcast_from
from opgauge.reference.numerics.ball import Ball, Radius, radius_to
from opgauge.reference.numerics.bounded import Bounded
from opgauge.reference.numerics.member import Member
from opgauge.reference.numerics.profiles import Accuracy, Profile
from opgauge.reference.primitives.leaves import constant
from opgauge.spec.arrays import Namespace, numpy_namespace
from opgauge.spec.dtypes import promoted
from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.shapes import broadcast_shapes
from opgauge.spec.tensors import TensorType

_NEGLIGIBLE_UNDERFLOWS = 4
_LARGEST_ARGUMENT = 1000.0
"""Past this an exponential is 0 or unbounded in any case, and infinity times 0 is NaN."""


def unified(*operands: Operand, floating: bool = False) -> tuple[Expr, ...]:
    """All floating-point, or all of one other type. As in NumPy, a number takes a tensor's."""
    numbers = [each for each in operands if not isinstance(each, Expr)]
    dtypes = [each.dtype for each in operands if isinstance(each, Expr)]
    floats = [dtype for dtype in dtypes if dtype in FORMATS]
    dtype = reduce(promoted, floats or dtypes, (floats or dtypes or ["bool"])[0])
    if not floats and (floating or not all(isinstance(each, Integral) for each in numbers)):
        dtype = "float32"
    elif dtype == "bool" and not all(isinstance(each, bool) for each in numbers):
        dtype = "int64"

    def converted(x: Operand) -> Expr:
        if not isinstance(x, Expr):
            return constant(x, dtype)
        return x if x.dtype in (dtype, *floats) else x.astype(dtype, rounds=False)

    return tuple(map(converted, operands))


class Elementwise(Primitive):
    """Each result depends on the elements at its own place in the broadcast operands."""

    symbol: tuple[str, int] | None = None
    """An operator to print between the operands, and its precedence."""

    def __call__(self, *operands: Operand) -> Expr:
        return apply(self, *unified(*operands))

    def infer(self, *operands: Expr, **params: Any) -> TensorType:
        shapes = {each.shape for each in operands} - {()}
        shape = broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
        return TensorType(self.dtype(*(each.dtype for each in operands), **params), shape)

    def dtype(self, *dtypes: Any, **params: Any) -> str:
        return str(reduce(promoted, dtypes))

    def needs(self, step: Step, region: Region, around: Surroundings) -> Need:
        shapes = (operand.shape for operand in step.operands)
        parts = [region if s == step.shape else broadcast_from(s, region) for s in shapes]
        return Need(parts, step.params)

    def exact(self, *operands: Any, **params: Any) -> Array:
        """Python's operators, which most primitives compute with, work on mpmath's numbers."""
        return self.compute(numpy_namespace(), *operands, **params)

    def noise(self, member: Member, *operands: Any, **params: Any) -> Array:
        value = self.compute(member.xp, *operands, **params)
        return member.within_bound(partial(self.bound, **params), value, *operands)

    def undecided(self, xp: Namespace, *operands: Any, **params: Any) -> Array:
        return reduce(operator.or_, (x.doubts for x in operands))

    def text(self, step: Step, *shown: Any, **unused: Any) -> Text:
        if self.symbol is None:
            return super().text(step, *shown)
        (sign, precedence), (first, *rest) = self.symbol, shown
        parts = [first.within(precedence), *(each.within(precedence + 1) for each in rest)]
        return Text(f" {sign} ".join(parts), precedence)

    def is_monotone(self, profile: Profile, *operands: Any, **unused: Any) -> Array | bool:
        """Where it only rises or only falls with each operand, over that operand's whole ball."""
        return True

    def corners(
        self, xp: Namespace, operands: Sequence[Ball], **params: Any
    ) -> tuple[Array, Array]:
        """The least and greatest result with each operand at one of its ends."""
        ends = [(x.value,) if x.exact else (x.low, x.high) for x in operands]
        results = [self.compute(xp, *corner, **params) for corner in product(*ends)]
        return reduce(xp.minimum, results), reduce(xp.maximum, results)

    def outcomes(self, rules: Bounded, *operands: Ball, **params: Any) -> Ball:
        """The bound of a step that adds no error. A close call may come out either way."""
        xp = rules.xp
        value = self.compute(xp, *(x.value for x in operands), **params)
        if all(x.exact for x in operands):
            return Ball(value)
        low, high = self.corners(xp, operands, **params)
        differ = low != high
        ball = Ball.between(value, low, high) if xp.any(differ) else Ball(value)
        for x in (x for x in operands if not x.exact):
            # The corners are all that an integer with two outcomes can be, whatever the function.
            if x.discrete and not self.is_monotone(rules.profile, *operands):
                ball = ball.forget(ball.full(xp.array(x.high) - xp.array(x.low) > 1))
            elif not (x.discrete or x.bounded):
                ball = ball.forget(ball.full((x.radius == math.inf) & (differ | x.unknown)))
        return ball


class Rounded(Elementwise):
    """A floating-point result moves with its operands, and then has an error of its own."""

    holds: Sequence[float | None] = (None,)
    floating = True
    """Whether integer operands are converted. Otherwise they give an exact integer."""
    divisor: int | None = None
    """An operand that leaves the result undecided if it is no larger than its own error."""

    def __call__(self, *operands: Operand) -> Expr:
        return apply(self, *unified(*operands, floating=self.floating))

    @abstractmethod
    def moved(self, rules: Bounded, value: Array, *operands: Any, **params: Any) -> Radius:
        """How far the operands' radii can move the result."""

    def accuracy(self, profile: Profile) -> Accuracy | None:
        """None for a correct rounding."""
        return None

    def units(self, x: Ball) -> Array:
        """What the accuracy's `per_unit` counts."""
        return x.reach

    def limit(self, rules: Bounded, result: Ball, *operands: Any, **unused: Any) -> None:
        """Set the floor or ceiling that the operation is known to keep to."""

    def bound(self, rules: Bounded, *operands: Ball, **params: Any) -> Ball:
        if operands[0].discrete:
            return self.outcomes(rules, *operands, **params)
        xp, accuracy = rules.xp, self.accuracy(rules.profile)
        value = self.compute(xp, *(x.value for x in operands), **params)
        moved = self.moved(rules, value, *operands, **params)
        ulps, absolute = rules.profile.rounding, 0.0
        if accuracy:
            ulps, absolute = accuracy.ulps, accuracy.absolute
            moved = moved + absolute if absolute else moved
            if accuracy.per_unit and rules.rounds:
                ulps += accuracy.per_unit * xp.minimum(self.units(operands[0]), _LARGEST_ARGUMENT)
        ball = rules.result(value, moved, ulps, rounds_once=accuracy is None)
        self.limit(rules, ball, *operands)
        if not (ball.bounded and all(x.bounded for x in operands)):
            ball = self.past_overflow(rules, ball, operands, ulps, absolute, params)
        if self.divisor is not None and not (x := operands[self.divisor]).exact:
            ball.doubt((x.radius > x.size / 2) & (x.radius < math.inf))
        return ball

    def noise(self, member: Member, *operands: Array, **params: Any) -> Array:
        if self.accuracy(member.profile) or operands[0].dtype != member.xp.float64:
            return super().noise(member, *operands, **params)
        return member.rounded(self.compute(member.xp, *operands, **params))

    def past_overflow(
        self,
        rules: Bounded,
        ball: Ball,
        operands: Sequence[Ball],
        ulps: Radius,
        absolute: float,
        params: dict[str, Any],
    ) -> Ball:
        """Where a radius is infinite, follow each end alone: one of them may still be known."""
        xp, profile, value = rules.xp, rules.profile, ball.value
        most, slack = profile.working.max, absolute + profile.underflow
        usual = reduce(operator.and_, (x.full(x.radius) < math.inf for x in (ball, *operands)))
        low, high = self.corners(xp, operands, **params)
        # An operand with neither limit may be NaN, and so may a result with a NaN corner.
        known = reduce(operator.and_, (~x.unknown for x in operands), low <= high)
        known = known & self.is_monotone(profile, *operands)
        from_infinity = reduce(operator.or_, (xp.isinf(x.value) for x in operands))
        certain = known & from_infinity & xp.isinf(value) & (low == high)

        low, high = xp.minimum(low, most), xp.maximum(high, -most)
        low = low - (abs(low) * (ulps * profile.working.ulp) + slack)
        high = high + (abs(high) * (ulps * profile.working.ulp) + slack)
        low = xp.where(known & (low >= -most), low, -math.inf)
        high = xp.where(known & (high <= most), high, math.inf)
        radius = radius_to(value, low, high)
        narrow = radius <= xp.minimum(ball.size / 2, most) + _NEGLIGIBLE_UNDERFLOWS * slack
        radius = xp.where(certain, 0.0, xp.where(narrow, radius, math.inf))

        result = Ball(value, xp.where(usual, ball.radius, radius), known_size=ball.size)
        result.before_rounding = xp.where(usual, ball.unrounded, radius)
        if result.bounded:
            result.floor = 0.0 if ball.nonnegative else None
        else:
            low = xp.where(known, xp.maximum(low, 0.0), low) if ball.nonnegative else low
            result.floor = xp.where(usual, ball.low, low)
            result.ceiling = xp.where(usual, ball.high, high)
        return result
