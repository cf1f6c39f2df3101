"""The four operations, and their near relatives."""

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

from opgauge.reference.ir.expr import Expr, apply
from opgauge.reference.ir.primitive import ATOM, Step, Text
from opgauge.reference.numerics.ball import Ball, Radius
from opgauge.reference.numerics.bounded import Bounded
from opgauge.reference.numerics.exact import each, larger, quotient
from opgauge.reference.numerics.member import CLOSE, Member
from opgauge.reference.numerics.profiles import Accuracy, Profile
from opgauge.reference.primitives.elementwise import Elementwise, Rounded, unified
from opgauge.spec.arrays import Namespace
from opgauge.spec.formats import FORMATS, Array, Format

__all__ = [
    "add", "add_up", "divide", "maximum", "minimum", "multiply", "negative", "square", "subtract",
]  # fmt: skip

SUM, PRODUCT = 6, 7
"""Precedences, which are Python's own in order."""


class _Additive(Rounded):
    floating = False

    def moved(self, rules: Bounded, value: Array, a: Ball, b: Ball) -> Radius:
        return a.radius + b.radius

    def past_overflow(
        self, rules: Bounded, ball: Ball, operands: Sequence[Ball], *rest: Any
    ) -> Ball:
        """A mask of minus infinity is common, and needs none of the general rule's work."""
        if ball.floor is None and all(x.bounded for x in operands):
            radius = rules.xp.where(ball.size == math.inf, 0.0, ball.radius)
            if (masked := Ball(ball.value, radius, known_size=ball.size)).bounded:
                masked.before_rounding = rules.xp.minimum(ball.unrounded, radius)
                return masked
        return super().past_overflow(rules, ball, operands, *rest)


class Add(_Additive):
    name, symbol = "add", ("+", SUM)

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return a + b

    def limit(self, rules: Bounded, result: Ball, a: Ball, b: Ball) -> None:
        if a.floor is not None or b.floor is not None:  # So a variance plus epsilon stays positive.
            low = a.low + b.low
            floor = low - abs(low) * rules.profile.working.ulp - rules.profile.underflow
            result.floor = rules.xp.where(low >= 0, rules.xp.maximum(floor, 0.0), floor)


class Subtract(_Additive):
    name, symbol = "subtract", ("-", SUM)

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return a - b


class AddUp(Rounded):
    name, symbol = "add_up", ("+", SUM)

    def compute(self, xp: Namespace, *terms: Array, to: Format) -> Array:
        return reduce(operator.add, terms)

    def moved(self, rules: Bounded, value: Array, *terms: Ball, to: Format) -> Radius:
        moved = reduce(operator.add, (term.radius for term in terms))
        if len(terms) < 3:
            return moved
        # Every addition but the last rounds a partial sum, which is no larger than this.
        size = reduce(operator.add, (term.reach for term in terms))
        narrow = min(to, rules.profile.working, key=lambda format: format.precision)
        error = rules.profile.rounding * narrow.ulp * size + narrow.tiny
        return moved + (len(terms) - 2) * rules.xp.where(size > narrow.max, math.inf, error)

    def noise(self, member: Member, *terms: Array, to: Format) -> Array:
        total, *rest = (terms[each] for each in member.order(len(terms)))
        for added, term in enumerate(rest):
            held = member.perhaps_rounded(total, to.endless) if added else total
            total = member.rounded(held + term)
        return total

    def is_monotone(self, profile: Profile, *terms: Ball) -> Array | bool:
        """The ends say nothing of what a partial sum loses, unless a term is infinite."""
        return len(terms) < 3 or reduce(operator.or_, (x.xp.isinf(x.value) for x in terms))


class Multiply(Rounded):
    name, symbol, floating = "multiply", ("*", PRODUCT), False

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return a * b

    def moved(self, rules: Bounded, value: Array, a: Ball, b: Ball) -> Radius:
        moved = 0.0 if a.exact else a.radius * b.reach
        if not b.exact:
            moved = b.radius * a.size if a.exact else moved + b.radius * a.size
        return moved

    def limit(self, rules: Bounded, result: Ball, a: Ball, b: Ball) -> None:
        result.floor = 0.0 if a.nonnegative and b.nonnegative else None


class Square(Rounded):
    name, floating = "square", False

    def compute(self, xp: Namespace, x: Array) -> Array:
        return x * x

    def moved(self, rules: Bounded, value: Array, x: Ball) -> Radius:
        return 0.0 if x.exact else x.radius * (x.reach + x.size)

    def limit(self, rules: Bounded, result: Ball, x: Ball) -> None:
        result.floor = 0.0

    def is_monotone(self, profile: Profile, x: Ball) -> Array:
        return not x.discrete and (x.low >= 0) | (x.high <= 0)

    def text(self, step: Step, x: Text) -> Text:
        return Text(f"{x.within(ATOM)}^2")


class Divide(Rounded):
    name, symbol, divisor = "divide", ("/", PRODUCT), 1

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return a / b

    def exact(self, a: Array, b: Array) -> Array:
        return each(quotient, a, b)

    def accuracy(self, profile: Profile) -> Accuracy:
        """WGSL's table, or else two roundings, for a multiplication by the reciprocal."""
        return Accuracy(1 if profile.ieee else 2.5)

    def moved(self, rules: Bounded, value: Array, a: Ball, b: Ball) -> Radius:
        nearest, usable = self._divisor(rules.profile, b)
        xp, shift = rules.xp, b.radius
        if not (b.floor is None or isinstance(b.floor, float)):
            # It can fall only to its floor, and rising cannot take away more than the quotient.
            shift = xp.minimum(shift, xp.maximum(b.size - nearest, shift * nearest / b.reach))
        return (a.radius + abs(value) * shift) / xp.where(usable, nearest, math.nan)

    def limit(self, rules: Bounded, result: Ball, a: Ball, b: Ball) -> None:
        result.floor = 0.0 if a.nonnegative and b.nonnegative else None

    def is_monotone(self, profile: Profile, a: Ball, b: Ball) -> Array:
        nearest, usable = self._divisor(profile, b)
        return usable | ((nearest >= profile.working.tiny) & (b.reach == math.inf))

    def _divisor(self, profile: Profile, b: Ball) -> tuple[Array, Array]:
        """Its least magnitude, and whether the quotient has a bound."""
        nearest, tiny = b.xp.maximum(b.low, -b.high), profile.working.tiny
        # WGSL bounds a quotient only where the divisor and its reciprocal are normal.
        return nearest, nearest > 0 if profile.ieee else (nearest >= tiny) & (b.reach <= 1 / tiny)


class Negative(Elementwise):
    name = "negative"

    def compute(self, xp: Namespace, x: Array) -> Array:
        return -x

    def bound(self, rules: Bounded, x: Ball) -> Ball:
        if x.discrete:
            return self.outcomes(rules, x)
        floor, ceiling = (None if limit is None else -limit for limit in (x.ceiling, x.floor))
        return Ball(-x.value, x.radius, x.before_rounding, floor, ceiling)

    def text(self, step: Step, x: Text) -> Text:
        return Text(f"-{x.within(ATOM)}", PRODUCT + 1)


class Extreme(Elementwise):
    """The greater or the lesser of two."""

    def __init__(self, name: str) -> None:
        self.name = name

    def compute(self, xp: Namespace, a: Array, b: Array) -> Array:
        return getattr(xp, self.name)(a, b)

    def exact(self, a: Array, b: Array) -> Array:
        if a.dtype != object:
            return super().exact(a, b)
        return each(larger, a, b) if self.name == "maximum" else -each(larger, -a, -b)

    def bound(self, rules: Bounded, a: Ball, b: Ball) -> Ball:
        xp = rules.xp
        value = self.compute(xp, a.value, b.value)
        if a.exact and b.exact:
            return Ball.selected(value)
        ball = Ball.between(value, self.compute(xp, a.low, b.low), self.compute(xp, a.high, b.high))
        if ball.discrete or (a.bounded and b.bounded):
            return ball
        return ball.forget(a.unknown | b.unknown)

    def noise(self, member: Member, a: Array, b: Array) -> Array:
        """The loser of a close call leaves a trace, since a ReLU's gradient asks which one won."""
        xp, value = member.xp, self.compute(member.xp, a, b)
        if value.dtype != xp.float64:
            return value
        (true, margin), doubt = member.recall(lambda: (value, abs(a - b))), member.doubt(a - b)
        trace = doubt / (CLOSE if self.name == "maximum" else -CLOSE)
        return xp.where((margin < doubt) & (value == true), true + trace, value)


add, subtract, multiply, divide = Add(), Subtract(), Multiply(), Divide()
square, negative = Square(), Negative()
maximum, minimum = Extreme("maximum"), Extreme("minimum")
_ADD_UP = AddUp()


def add_up(*terms: Expr | None, dtype: str = "float32") -> Expr:
    """A few tensors added in any order, with partial sums that may be rounded to `dtype`."""
    given: Any = (term for term in terms if term is not None)
    return apply(_ADD_UP, *unified(*given, floating=True), to=FORMATS[dtype])
