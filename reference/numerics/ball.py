"""A value, with all that a correct kernel could have in its place."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from opgauge.spec.arrays import Namespace, namespace
from opgauge.spec.formats import FLOAT16, Array

Radius: TypeAlias = Any
"""An array that broadcasts against the value, or a float. Infinite where there is no bound."""


@dataclass(slots=True)
class Ball:
    value: Array
    """In float64, or else in the step's own integer or boolean type."""
    radius: Radius = 0.0
    before_rounding: Radius = None
    """The radius before the last operation rounded its result, where that is smaller."""
    floor: Radius = None
    """A lower limit that may lie above value - radius: a variance is never negative."""
    ceiling: Radius = None
    """Likewise an upper one: a sum that may overflow to minus infinity is still very negative."""
    gap: tuple[Array, Array] | None = None
    """After a close call, the result does not lie strictly between these two."""
    undecided: Array | None = None
    """Where the radius is so wide that being inside it shows nothing."""
    known_size: Array | None = None
    known_bounded: bool | None = None
    known_nonnegative: bool = False
    known_peaks: tuple[float, float] | None = None

    @classmethod
    def between(cls, value: Array, low: Array, high: Array) -> "Ball":
        """NaN, in the value or in a limit, means that there is no bound."""
        xp = namespace(value)
        radius = radius_to(*(xp.array(each) for each in (value, low, high)))
        if not xp.largest(radius) < math.inf:
            radius = xp.where(low == high, 0.0, xp.where(xp.isnan(radius), math.inf, radius))
        return cls(value, radius, floor=low, ceiling=high)

    @classmethod
    def selected(cls, value: Array) -> "Ball":
        """The least or greatest of exact numbers. Kernels differ on whether NaN wins."""
        xp = namespace(value)
        has_nan = value.dtype == xp.float64 and math.isnan(xp.largest(value))
        return cls(value, xp.where(xp.isnan(value), math.inf, 0.0) if has_nan else 0.0)

    @property
    def xp(self) -> Namespace:
        return namespace(self.value)

    @property
    def discrete(self) -> bool:
        return bool(self.value.dtype != self.xp.float64)

    @property
    def exact(self) -> bool:
        return isinstance(self.radius, float) and self.radius == 0

    @property
    def bounded(self) -> bool:
        """Whether every radius is finite."""
        if self.known_bounded is None:
            self.known_bounded = self.xp.largest(self.radius) < math.inf
        return self.known_bounded

    @property
    def nonnegative(self) -> bool:
        return self.known_nonnegative or (isinstance(self.floor, float) and self.floor >= 0)

    @property
    def unrounded(self) -> Radius:
        return self.radius if self.before_rounding is None else self.before_rounding

    @property
    def size(self) -> Array:
        """abs(value), which nearly every rule needs."""
        if self.known_size is None:
            self.known_size = self.value if self.nonnegative else abs(self.value)
        return self.known_size

    @property
    def peaks(self) -> tuple[float, float]:
        """Limits on the largest magnitude of each row, other than a row of zeros."""
        if self.known_peaks is None:
            xp, rows = self.xp, self.value if self.value.ndim else self.value[None]
            # The first column mostly shows that no row is near any format's underflow.
            if (least := float(xp.min(abs(rows[..., 0])))) < FLOAT16.tiny:
                peaks = xp.max(rows, axis=-1)
                if not self.nonnegative:
                    peaks = xp.maximum(peaks, -xp.min(rows, axis=-1))
                least = float(xp.min(xp.where(peaks > 0, peaks, math.inf)))
                self.known_peaks = least, xp.largest(peaks)
            else:
                self.known_peaks = least, xp.largest_size(rows)
        return self.known_peaks

    @property
    def reach(self) -> Array:
        """The largest magnitude inside."""
        return self.size if self.exact else self.size + self.radius

    @property
    def low(self) -> Array:
        return self._end(-1, self.radius, self.floor)

    @property
    def high(self) -> Array:
        return self._end(1, self.radius, self.ceiling)

    @property
    def unrounded_ends(self) -> tuple[Array, Array]:
        return self._end(-1, self.unrounded, self.floor), self._end(1, self.unrounded, self.ceiling)

    @property
    def unknown(self) -> Array:
        """Where a floating-point value has neither limit, and so may even be NaN."""
        return ~((self.low > -math.inf) | (self.high < math.inf)) | self.xp.isnan(self.value)

    @property
    def doubts(self) -> Array:
        """`undecided`, with the shape of the value."""
        return self.full(self.xp.array(False, "bool") if self.undecided is None else self.undecided)

    def full(self, part: Radius) -> Array:
        """A radius, limit or mask with the shape of the value."""
        xp = self.xp
        return xp.broadcast_to(
            xp.array(part) if isinstance(part, float) else part, self.value.shape
        )

    def keep_above(self, floor: Radius) -> "Ball":
        """A floor rules out NaN, so it is not set where there is no bound."""
        self.floor = (
            floor if self.bounded else self.xp.where(self.radius < math.inf, floor, -math.inf)
        )
        return self

    def keep_positive(self, least: Callable[[], Array]) -> "Ball":
        """It is not negative, nor below `least`, which is worth finding if the radius is wide."""
        xp, self.known_nonnegative = self.xp, self.bounded
        wide = (self.radius > self.size / 2) & (self.size > 0)
        return self.keep_above(xp.where(wide, least(), 0.0) if xp.any(wide) else 0.0)

    def doubt(self, mask: Array) -> "Ball":
        """Mark more elements as undecided."""
        if self.xp.any(mask):
            self.undecided = mask if self.undecided is None else self.undecided | mask
        return self

    def forget(self, mask: Array) -> "Ball":
        """Give up all that is known of some elements."""
        xp = self.xp
        if not xp.any(mask):
            return self
        radius = xp.where(mask, math.inf, self.radius)
        if self.discrete:  # Its limits cannot be infinite, so the mark alone tells later steps.
            low, high = self.low, self.high
        else:
            low, high = xp.where(mask, -math.inf, self.low), xp.where(mask, math.inf, self.high)
        ball = Ball(self.value, radius, None, low, high, self.gap, self.undecided)
        return ball.doubt(mask) if self.discrete else ball

    def _end(self, sign: int, radius: Radius, limit: Radius) -> Array:
        if self.exact:
            return self.value
        if self.discrete:
            return limit
        xp, end = self.xp, self.value + radius if sign > 0 else self.value - radius
        if not self.bounded:  # Infinity minus infinity is NaN, and stands for no limit.
            end = xp.where(radius < math.inf, end, sign * math.inf)
        return end if limit is None else (xp.minimum if sign > 0 else xp.maximum)(end, limit)


def rearranged(move: Callable[..., Array], *balls: Ball) -> Ball:
    """Apply a function that moves elements about, and computes nothing, to each part."""

    def moved(part: Callable[[Ball], Radius]) -> Array:
        return move(*(ball.full(part(ball)) for ball in balls))

    result = Ball(move(*(ball.value for ball in balls)))
    if all(ball.exact for ball in balls):
        return result
    result.radius = moved(lambda ball: ball.radius)
    if any(ball.before_rounding is not None for ball in balls):
        result.before_rounding = moved(lambda ball: ball.unrounded)
    if all(ball.nonnegative for ball in balls):
        result.floor = 0.0
    elif any(ball.floor is not None for ball in balls):
        result.floor = moved(lambda ball: ball.low)
    if any(ball.ceiling is not None for ball in balls):
        result.ceiling = moved(lambda ball: ball.high)
    if any(ball.gap is not None for ball in balls):
        starts, ends = zip(*(ball.gap or (ball.value, ball.value) for ball in balls), strict=True)
        result.gap = move(*starts), move(*ends)
    return result


def radius_to(value: Array, low: Array, high: Array) -> Array:
    """The radius about `value` that reaches both `low` and `high`."""
    return namespace(value).maximum(abs(value - low), abs(high - value))
