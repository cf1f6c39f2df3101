"""The float64 arithmetic that gives every element its expected value and its bound.

Each primitive's rule computes the true result, then how far the operands' radii can move it,
and then adds the error that the profile allows the operation itself.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from opgauge.reference.ir.primitive import Step
from opgauge.reference.numerics.ball import Ball, Radius, radius_to, rearranged
from opgauge.reference.numerics.profiles import Profile
from opgauge.reference.numerics.rounding import absorbs_last_rounding, converted, neighbours
from opgauge.spec.arrays import Namespace, numpy_namespace
from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.tiles import widen


@dataclass(frozen=True)
class Expected:
    """A correct output lies within `bound` of `value`. An infinite bound decides nothing."""

    value: Array
    """In float64, unless the output is of an integer or boolean type."""
    bound: Array
    undecided: Array | None = None
    """Where the bound is too wide for an element inside it to count as right."""
    floor: Radius = None
    """What the op cannot give, though the bound would admit it: less than this,"""
    ceiling: Radius = None
    """more than this,"""
    gap: tuple[Array, Array] | None = None
    """or anything strictly between these."""
    near: Array | None = None
    """An undecided element counts as right after all if its error is less than this."""


@dataclass(frozen=True)
class Bounded:
    profile: Profile
    xp: Namespace = field(default_factory=numpy_namespace)
    rounds: bool = True
    """Whether an operation adds roundings of its own. Without them a radius is only a part."""

    def apply(self, step: Step, operands: list[Ball], params: Mapping[str, Any]) -> Ball:
        ball = step.primitive.bound(self, *operands, **params)
        if any(each.undecided is not None for each in operands):
            mask = ball.full(step.primitive.undecided(self.xp, *operands, **params))
            lost = any(each.discrete and not each.bounded for each in operands)
            return ball.forget(mask) if lost else ball.doubt(mask)
        return ball

    def load(self, stored: Array) -> Ball:
        xp, dtype = self.xp, self.xp.dtype_of(stored)
        if dtype not in FORMATS:
            return Ball(xp.array(stored, dtype))
        ball = Ball(
            xp.array(widen(stored, "float64") if isinstance(stored, np.ndarray) else stored)
        )
        if FORMATS[dtype].precision > self.profile.working.precision:
            infinite = xp.isinf(ball.value)
            rounded = self.result(ball.value, 0.0, self.profile.rounding)
            return Ball(ball.value, xp.where(infinite, 0.0, rounded.radius))
        tiny = FORMATS[dtype].tiny
        if self.profile.keeps_subnormals(FORMATS[dtype]) or not xp.any(small := ball.size < tiny):
            return ball
        if xp.any(subnormal := small & (ball.size > 0)):
            ball.radius, ball.known_bounded = xp.where(subnormal, ball.size, 0.0), True
        return ball

    def move(self, movement: Callable[[Array], Array], value: Ball) -> Ball:
        ball = rearranged(movement, value)
        return ball if value.undecided is None else ball.doubt(movement(value.doubts))

    def plain(self, value: Ball) -> Array:
        return self.xp.on_host(value.value)

    def store(self, x: Ball, dtype: str) -> Expected:
        """The last step of every formula: writing to a tensor of `dtype`."""
        xp, undecided = self.xp, None if x.undecided is None else x.doubts
        bound, floor, ceiling, gap = x.radius, x.floor, x.ceiling, x.gap
        target = FORMATS.get(dtype)
        if target and not target.holds(self.profile.working):
            radius = x.unrounded if absorbs_last_rounding(target, self.profile) else x.radius
            ends = neighbours(x.value - radius, x.value + radius, target, self.profile)
            bound = xp.where(x.size < math.inf, radius_to(x.value, *ends), bound)
            if target.may_saturate:
                is_held = (x.size == math.inf) & (bound == 0) & target.has_infinity
                bound = xp.where((x.size + bound > target.max) & ~is_held, math.inf, bound)
            ends_of = partial(converted, to=target, profile=self.profile, xp=xp)
            floor = None if floor is None else ends_of(floor)[0]
            ceiling = None if ceiling is None else ends_of(ceiling)[1]
            gap = gap and (ends_of(gap[0])[1], ends_of(gap[1])[0])
            if x.exact:  # The bound alone would admit either side of a tie.
                floor, ceiling = ends
        if not x.bounded:  # NaN, from infinity times zero, means no bound too.
            bound = xp.where(xp.isnan(x.full(bound)), math.inf, bound)
        return Expected(xp.asarray(x.value), x.full(bound), undecided, floor, ceiling, gap)

    def result(self, value: Array, moved: Radius, ulps: Radius, rounds_once: bool = False) -> Ball:
        """Add an operation's own error to what its operands `moved` it by.

        There is no bound where it may overflow. `rounds_once` says that the error is that of one
        correct rounding, so that a later rounding may start from the value before it.
        """
        if not self.rounds:
            return Ball(value, moved)
        xp, working, size = self.xp, self.profile.working, abs(value)
        radius = size + moved
        in_range = xp.largest(radius) <= working.max
        radius *= ulps * working.ulp
        radius += moved
        radius += self.profile.underflow
        if not in_range:
            fits = size + moved <= working.max
            radius, moved = xp.where(fits, radius, math.inf), xp.where(fits, moved, math.inf)
        before = moved if rounds_once else None
        return Ball(value, radius, before, known_size=size, known_bounded=in_range)
