"""Changes of type, and roundings to a format or to a whole number."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opgauge.reference.ir.expr import Expr, Operand, apply
from opgauge.reference.ir.primitive import Step, Text
from opgauge.reference.numerics.ball import Ball, rearranged
from opgauge.reference.numerics.bounded import Bounded
from opgauge.reference.numerics.exact import correctly_rounded, each, mp, real
from opgauge.reference.numerics.member import Member
from opgauge.reference.numerics.rounding import (
    is_binding,
    permitted_rounding,
    required_rounding,
    rounding_anywhere,
    with_limits_of,
)
from opgauge.reference.primitives.elementwise import Elementwise, unified
from opgauge.spec.arrays import Namespace, numpy_namespace
from opgauge.spec.dtypes import DTYPES
from opgauge.spec.formats import FLOAT32, FORMATS, Array, Format

__all__ = ["astype", "ceil", "floor", "may_round_to", "rint", "round_to", "trunc"]


class Round(Elementwise):
    """From the type `source` to a narrower format. The expected value is rounded if `applied`."""

    name = "round"

    def __call__(self, *operands: Operand, **params: Any) -> Expr:
        [x] = unified(*operands, floating=True)
        return apply(self, x, source=FORMATS[x.dtype], **params)

    def dtype(self, dtype: str, *, to: Format, required: bool, **others: Any) -> str:
        return to.name if required else dtype

    def compute(
        self, xp: Namespace, x: Array, *, to: Format, applied: bool, **others: Any
    ) -> Array:
        return to.round(xp.array(x)) if applied else x

    def exact(self, x: Array, *, to: Format, applied: bool, **others: Any) -> Array:
        return each(lambda number: correctly_rounded(number, to), x) if applied else x

    def bound(
        self,
        rules: Bounded,
        x: Ball,
        *,
        source: Format,
        to: Format,
        required: bool,
        applied: bool,
        held: bool = False,
    ) -> Ball:
        if not (required and applied):
            return permitted_rounding(x, to, applied, rules.profile)
        # An operation in a wider type rounds to that first, which can land it on a tie.
        once = to.holds(source)
        return required_rounding(x if once else replace(x, before_rounding=None), to, rules.profile)

    def noise(
        self,
        member: Member,
        x: Array,
        *,
        to: Format,
        required: bool,
        held: bool = False,
        **others: Any,
    ) -> Array:
        """It adds nothing to a value that is `held` in that format already."""
        if required and is_binding(to, member.profile):
            return member.flushed(to.round(member.towards_a_tie(x, to.gap(x))), to)
        return x if held else member.perhaps_rounded(x, to)

    def text(self, step: Step, x: Text) -> Text:
        return Text(f"{'round_T' if step.params['required'] else 'round_T?'}({x.text})")


class Roughly(float):
    """An `about` that gives only the size of what is held, and not its digits."""


class Hold(Elementwise):
    """A kernel may keep the value in the format `to`, and is wrong if it overflows there.

    What it rounds is the value less `about`: a kernel holds erf, where a formula has erfc. If
    `about` is None it may be any number of that size, since kernels group their factors freely.
    """

    name = "hold"

    def compute(
        self, xp: Namespace, x: Array, *, to: Format, about: float | None, applied: bool = False
    ) -> Array:
        return to.endless.round(xp.array(x) - (about or 0)) + (about or 0) if applied else x

    def bound(
        self, rules: Bounded, x: Ball, *, to: Format, about: float | None, applied: bool = False
    ) -> Ball:
        if applied:
            return Ball(self.compute(rules.xp, x.value, to=to, about=about, applied=True), x.radius)
        if about is None:
            return rounding_anywhere(x, to, rules.profile)
        held = Ball(x.value - about, x.radius) if about else x
        if isinstance(about, Roughly):
            radius = rounding_anywhere(held, to, rules.profile).radius
        else:
            radius = permitted_rounding(held, to.endless, False, rules.profile).radius
        return with_limits_of(x, radius, to, rules.profile)

    def noise(self, member: Member, x: Array, *, to: Format, about: float | None) -> Array:
        if about:
            saturates = not isinstance(about, Roughly)
            return member.perhaps_rounded(x - about, to.endless, saturates) + about
        return member.perhaps_rounded(x, to.endless, saturates=about is not None)

    def text(self, step: Step, x: Text) -> Text:
        return Text(f"round_T?({x.text})")


class Weigh(Elementwise):
    """Flash attention rounds the weights that it multiplies, and not those that it sums.

    It scales them by a running maximum first, so a tie may fall between any two that are unequal.
    The holds before this step cover that in the bound, but a member's would seldom part them.
    """

    name = "weigh"

    def compute(self, xp: Namespace, x: Array, *, to: Format) -> Array:
        return x

    def bound(self, rules: Bounded, x: Ball, *, to: Format) -> Ball:
        return x

    def noise(self, member: Member, x: Array, *, to: Format) -> Array:
        return member.parted(x, to)

    def text(self, step: Step, x: Text) -> Text:
        return x


class Convert(Elementwise):
    """To another type. A float stays a real number, and goes towards zero to become an integer."""

    name = "convert"

    def dtype(self, dtype: str, *, source: str, to: str) -> str:
        return to

    def compute(self, xp: Namespace, x: Array, *, source: str, to: str) -> Array:
        if to in FORMATS:
            return xp.array(x)
        x = _saturated(xp, x, to) if source in FORMATS else xp.asarray(x)
        return xp.astype(x, getattr(xp, to))

    def exact(self, x: Array, *, source: str, to: str) -> Array:
        if to in FORMATS:
            return x if source in FORMATS else real(x)
        if source in FORMATS:
            x = _saturated(numpy_namespace(), trunc.exact(x).astype(float), to)
        return x.astype(to)

    def bound(self, rules: Bounded, x: Ball, *, source: str, to: str) -> Ball:
        xp, profile = rules.xp, rules.profile
        if source in FORMATS and to in FORMATS:
            return rearranged(lambda part: part, x)
        ball = self.outcomes(rules, x, source=source, to=to)
        if source in FORMATS:  # Languages differ on what is out of range.
            return ball.forget(~(_fits(x.low, to) & _fits(x.high, to)))
        if to in FORMATS and xp.any(large := ball.reach > 2.0**profile.working.precision):
            rounded = rules.result(ball.value, ball.radius, profile.rounding)
            return Ball(ball.value, xp.where(large, rounded.radius, ball.radius))
        if x.gap is not None:
            start, end = (self.compute(xp, edge, source=source, to=to) for edge in x.gap)
            ball.gap = start, end
        return ball

    def noise(self, member: Member, x: Array, *, source: str, to: str) -> Array:
        if source in FORMATS and to in FORMATS:
            return x
        decided = member.towards_a_tie(x, 1.0) if source in FORMATS else x
        return super().noise(member, decided, source=source, to=to)

    def copies(self, step: Step) -> Sequence[int]:
        return (0,)

    def text(self, step: Step, x: Text) -> Text:
        return x if step.dtype in FORMATS else Text(f"{step.dtype}({x.text})")


def _saturated(xp: Namespace, x: Array, integer_type: str) -> Array:
    """What is out of range is undecided, but needs some value. This one is WGSL's and CUDA's."""
    limits = np.iinfo(integer_type)
    below_top = math.nextafter(limits.max + 1, 0)
    return xp.where(xp.isnan(x), 0.0, xp.minimum(xp.maximum(x, float(limits.min)), below_top))


def _fits(x: Any, integer_type: str) -> Any:
    limits = np.iinfo(integer_type)
    return (x > float(limits.min - 1)) & (x < float(limits.max + 1)) | (x == float(limits.min))


@dataclass(frozen=True, eq=False)
class ToWhole(Elementwise):
    """A whole number that stays floating-point."""

    name: str
    on_arrays: str
    on_mpmath: Callable[[Any], Any]

    def __call__(self, *operands: Any) -> Expr:
        [x] = unified(*operands)
        return apply(self, x) if x.dtype in FORMATS else x

    def compute(self, xp: Namespace, x: Array) -> Array:
        return getattr(xp, self.on_arrays)(x)

    def exact(self, x: Array) -> Array:
        return each(lambda number: self.on_mpmath(number) if mp().isfinite(number) else number, x)

    def bound(self, rules: Bounded, x: Ball) -> Ball:
        ball = self.outcomes(rules, x)
        if not ball.exact:
            low = rules.xp.where(ball.full(ball.radius) < math.inf, ball.low, 0.0)
            ball.gap = low, low + 1
        return ball

    def noise(self, member: Member, x: Array) -> Array:
        return self.compute(member.xp, member.towards_a_tie(x, 1.0))


floor = ToWhole("floor", "floor", lambda x: mp().floor(x))
ceil = ToWhole("ceil", "ceil", lambda x: mp().ceil(x))
trunc = ToWhole("trunc", "trunc", lambda x: mp().sign(x) * mp().floor(abs(x)))
rint = ToWhole("rint", "round", lambda x: mp().nint(x))
_ROUND, _CAST, _CONVERT, HOLD, WEIGH = Round(), Round(), Convert(), Hold(), Weigh()


def astype(x: Expr, dtype: Any, *, rounds: bool = True) -> Expr:
    """`x` in another type. To a narrower float than float32 that is a required rounding.

    Without `rounds`, a float only changes its `dtype`.
    """
    if (to := np.dtype(dtype).name) not in DTYPES:
        raise ValueError(f"cannot convert to {to}, only to {', '.join(DTYPES)}")
    if rounds and to in FORMATS and FORMATS[to] is not FLOAT32:
        return _CAST(x, to=FORMATS[to], required=True, applied=True)
    if to == x.dtype:
        return x
    return x != 0 if to == "bool" else apply(_CONVERT, x, source=x.dtype, to=to)


def as_stored(x: Expr, dtype: str) -> Expr:
    """`x` on its way into an output. A closing `astype` to that type is the store itself."""
    if x.primitive is _CAST and x.dtype == dtype:
        [x] = x.args
    return x if x.dtype in FORMATS and dtype in FORMATS else astype(x, dtype, rounds=False)


def round_to(x: Expr, dtype: str) -> Expr:
    """A required rounding: the operation that gives `x` is rounded to nearest even in `dtype`."""
    return _ROUND(x, to=FORMATS[dtype], required=True, applied=True)


def may_round_to(x: Expr, dtype: str, *, written: bool = False) -> Expr:
    """A rounding that a kernel may do or leave out. The expected value has it if `written`."""
    if FORMATS[dtype] is FLOAT32:
        return x  # Every operation may round to float32 anyway.
    return _ROUND(x, to=FORMATS[dtype], required=False, applied=written)


def may_store_as(x: Expr, dtype: str, about: float | None = None) -> Expr:
    """Like `may_round_to`, but an overflow in `dtype` is the kernel's own fault.

    With `about`, what a kernel stores is `x - about`.
    """
    return x if FORMATS[dtype] is FLOAT32 else apply(HOLD, x, to=FORMATS[dtype], about=about)
