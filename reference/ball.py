"""A float64 value with a radius that holds every result a correct kernel can give."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from opgauge.spec.formats import Array

Radius: TypeAlias = Any
"""An array that broadcasts against the value, or a float. Infinite where there is no bound."""


@dataclass(slots=True)
class Ball:
    value: Array
    size: Array
    """abs(value), which nearly every rule needs."""
    radius: Radius = 0.0
    unrounded: Radius = 0.0
    """The radius before the last operation rounded its result."""
    floor: Radius = None
    """A lower limit above value - radius, where one is known: a variance is never negative."""

    @property
    def exact(self) -> bool:
        return isinstance(self.radius, float) and self.radius == 0

    @property
    def reach(self) -> Array:
        """The largest magnitude inside."""
        return self.size if self.exact else self.size + self.radius

    @property
    def low(self) -> Array:
        low: Array = self.value - self.radius
        return low if self.floor is None else np.maximum(low, self.floor)


def rearranged(move: Callable[..., Array], *balls: Ball) -> Ball:
    """Apply a function that moves elements about, and computes nothing, to each part."""

    def moved(part: str) -> Array:
        return move(*(np.broadcast_to(getattr(b, part), np.shape(b.value)) for b in balls))

    if all(ball.exact for ball in balls):
        return Ball(moved("value"), moved("size"))
    return Ball(moved("value"), moved("size"), moved("radius"), moved("unrounded"))


def joined(*parts: Array, interleave: bool) -> Array:
    if interleave:
        return np.stack(parts, -1).reshape(*parts[0].shape[:-1], -1)
    return np.concatenate(parts, -1)


def below_diagonal(x: Array) -> Array:
    return np.tri(*x.shape[-2:], dtype=bool)


def radius_to(value: Array, low: Array, high: Array) -> Array:
    """The radius about `value` that reaches both `low` and `high`."""
    return np.asarray(np.maximum(np.abs(value - low), np.abs(high - value)))
