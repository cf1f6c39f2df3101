"""A float64 value with a radius that holds every result a correct kernel can give."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from opgauge.spec.formats import Array, Shape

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

    def rearranged(self, index: Any = ..., shape: Shape | None = None) -> "Ball":
        """The same elements, sliced or reshaped."""

        def move(part: Radius) -> Any:
            if part is None or isinstance(part, float):
                return part
            moved = np.broadcast_to(part, np.shape(self.value))[index]
            return moved if shape is None else moved.reshape(shape)

        return Ball(*map(move, (self.value, self.size, self.radius, self.unrounded, self.floor)))
