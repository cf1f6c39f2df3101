"""What converting a ball to a narrower format can give."""

import math

from opgauge.reference.numerics.ball import Ball, Radius, radius_to
from opgauge.reference.numerics.profiles import TF32, Profile
from opgauge.spec.arrays import Namespace, namespace
from opgauge.spec.formats import Array, Format


def is_binding(to: Format, profile: Profile) -> bool:
    """Whether a kernel can be held to a rounding that its op requires."""
    return profile.insists(to) and to.precision <= profile.working.precision


def required_rounding(x: Ball, to: Format, profile: Profile) -> Ball:
    """To nearest even and nothing else, since an interval would admit the fused result."""
    if not is_binding(to, profile):
        return permitted_rounding(x, to, True, profile)
    xp, value = x.xp, to.round(x.value)
    low, high = map(to.round, x.unrounded_ends)
    radius, size = Ball.between(value, low, high).radius, abs(value)
    if not profile.keeps_subnormals(to):
        radius = xp.where(size - radius < to.tiny, xp.maximum(radius, size), radius)
    ball = Ball(value, radius, floor=0.0 if x.nonnegative else None, known_size=size)
    if to.may_saturate:
        return ball.forget(xp.maximum(high, -low) > to.max)
    if not ball.bounded:
        ball.floor = xp.where(radius < math.inf, -math.inf, xp.minimum(low, to.max))
        ball.ceiling = xp.where(radius < math.inf, math.inf, xp.maximum(high, -to.max))
    return ball


def permitted_rounding(x: Ball, to: Format, applied: bool, profile: Profile) -> Ball:
    """Covers kernels that round and kernels that do not. The value is rounded if `applied`."""
    if not applied and to == profile.working.endless and not profile.ieee:
        return x  # Every operation has rounded to that format already.
    xp, value = x.xp, to.round(x.value) if applied else x.value
    ends = x.unrounded_ends if absorbs_last_rounding(to, profile) else (x.low, x.high)
    low, high = neighbours(*ends, to, profile)
    # The neighbours enclose the unrounded value too, except in these two cases.
    if profile.rounds_to_nearest(to) or to.precision > profile.working.precision:
        low, high = xp.minimum(low, ends[0]), xp.maximum(high, ends[1])
    ball = Ball(value, radius_to(value, low, high), floor=0.0 if x.nonnegative else None)
    if x.bounded and xp.largest(high) <= to.max and xp.largest_size(low) <= to.max:
        return ball
    # An overflow loses one limit and keeps the other. What was infinite already stays so.
    fits = (xp.maximum(high, -low) <= to.max) & (x.full(x.radius) < math.inf)
    inherited = xp.isinf(x.value) & (x.full(x.radius) == 0)
    ball.radius = xp.where(fits, ball.radius, xp.where(inherited, 0.0, math.inf))
    ball.floor = xp.where(low >= -to.max, xp.minimum(low, to.max), -math.inf)
    ball.ceiling = xp.where(high <= to.max, xp.maximum(high, -to.max), math.inf)
    return ball.forget(~fits) if to.may_saturate else ball


def rounding_anywhere(x: Ball, to: Format, profile: Profile) -> Ball:
    """Covers a rounding of any number of the size of `x`, and no overflow."""
    ulps, size = 0.5 if profile.converts_to_nearest else 1.0, x.size
    if not (is_finite := x.xp.largest(size) < math.inf):  # What is infinite stays so, exactly.
        size = x.xp.where(size < math.inf, size, 0.0)
    underflow = to.tiny * (ulps * to.ulp if profile.keeps_subnormals(to) else 1)
    radius = size + x.radius
    radius *= ulps * to.ulp
    radius += x.radius
    radius += underflow
    radius = radius if is_finite else x.xp.where(size == x.size, radius, x.radius)
    return with_limits_of(x, radius, to, profile)


def with_limits_of(x: Ball, radius: Array, to: Format, profile: Profile) -> Ball:
    """A rounding of `x` with this radius. It keeps to the range of `x`, once that is rounded."""
    xp, ball = x.xp, Ball(x.value, radius, known_size=x.known_size)
    if x.nonnegative:
        ball.floor = 0.0
    elif x.floor is not None:
        ball.floor = xp.minimum(x.floor, converted(x.floor, to, profile, xp)[0])
    if x.ceiling is not None:
        ball.ceiling = xp.maximum(x.ceiling, converted(x.ceiling, to, profile, xp)[1])
    return ball


def as_operand(x: Ball, profile: Profile) -> Ball:
    """`x` as a tensor core may read it. A number that TF32 holds loses nothing."""
    if profile.operands is None or x.discrete:
        return x
    xp = x.xp
    held = (TF32.snap(x.value, xp.floor) == x.value) & (x.full(x.radius) == 0)
    return Ball(x.value, x.radius + xp.where(held, 0.0, profile.operands.ulp * x.reach))


def absorbs_last_rounding(target: Format, profile: Profile) -> bool:
    """Rounding twice to either neighbour, on nested grids, goes no further than rounding once."""
    return not profile.rounds_to_nearest(target) and profile.working.holds(target)


def converted(limit: Radius, to: Format, profile: Profile, xp: Namespace) -> tuple[Array, Array]:
    """The lowest and highest values that converting `limit` can give."""
    return neighbours(xp.array(limit), xp.array(limit), to, profile)


def neighbours(low: Array, high: Array, target: Format, profile: Profile) -> tuple[Array, Array]:
    """The lowest and highest values that converting anything from `low` to `high` can give."""
    xp = namespace(low)
    down, up = (xp.round, xp.round) if profile.rounds_to_nearest(target) else (xp.floor, xp.ceil)
    low, high = target.snap(low, down), target.snap(high, up)
    if profile.keeps_subnormals(target):
        return low, high
    return (
        xp.where((low > 0) & (low < target.tiny), 0.0, low),
        xp.where((high < 0) & (high > -target.tiny), 0.0, high),
    )
