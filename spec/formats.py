"""Floating-point formats, and rounding to them from float64 in one step."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from opgauge.spec.arrays import namespace

Array: TypeAlias = Any
"""From NumPy or, in the reference, from any library that follows the array API."""
Shape: TypeAlias = tuple[int, ...]

_EXPONENT_BITS = 0x7FF << 52
_WIDEST_BINADE = 2.0**1000
"""Stands in for that of infinity, so that snapping leaves infinity as it is."""


@dataclass(frozen=True)
class Format:
    name: str
    precision: int
    tiny: float
    """The smallest normal number."""
    max: float

    @classmethod
    def of(cls, name: str) -> "Format":
        info = ml_dtypes.finfo(name)  # type: ignore[no-untyped-call]
        return cls(name, info.nmant + 1, float(info.smallest_normal), float(info.max))

    @property
    def ulp(self) -> float:
        """The gap above 1, which no gap between normal numbers exceeds in relative terms."""
        return 2.0 ** (1 - self.precision)

    @property
    def overflow(self) -> float:
        """Halfway from the largest number to the one that would follow it."""
        return self.max + math.ldexp(self.ulp / 4, math.frexp(self.max)[1])

    @property
    def vanishing(self) -> float:
        """The largest number that rounds to zero."""
        return self.tiny * self.ulp / 2

    @property
    def endless(self) -> "Format":
        """With the same grid, continued as far as float32 reaches."""
        return replace(self, max=FLOAT32.max)

    def holds(self, other: "Format") -> bool:
        """Whether every number of `other` is one of this format too."""
        return self.precision >= other.precision and self.max >= other.max

    @property
    def may_saturate(self) -> bool:
        """Conversions to an 8-bit format differ on overflow: some give its largest number."""
        return self.name.startswith("float8")

    @property
    def has_infinity(self) -> bool:
        return bool(np.isinf(np.float32(np.inf).astype(self.name)))

    def binade(self, values: Array) -> Array:
        """The power of two at or below each float64's magnitude, or else `tiny`."""
        xp = namespace(values)
        binade = (xp.array(values).view(xp.int64) & _EXPONENT_BITS).view(xp.float64)
        return xp.clip_in_place(binade, self.tiny, _WIDEST_BINADE)

    def gap(self, values: Array) -> Array:
        """Between this format's numbers around each value, continued past its largest."""
        gap = self.binade(values)
        gap *= self.ulp
        return gap

    def snap(self, values: Array, to_integer: Callable[[Array], Array]) -> Array:
        """Move float64 values onto that grid."""
        gap = self.gap(values)
        gap *= to_integer(values / gap)
        return gap

    def round(self, values: Array) -> Array:
        """Round to nearest even, keeping subnormals. The result is still float64."""
        xp = namespace(values)
        with np.errstate(all="ignore"):
            if self.name == "float32":
                return xp.array(xp.array(values, self.name))
            nearest = self.snap(values, xp.round)
            if not xp.largest_size(nearest) <= self.max:
                nearest = xp.where(abs(nearest) > self.max, nearest * math.inf, nearest)
            return nearest

    def cast(self, values: Array) -> Array:
        """Round float64 values once, into an array of this format."""
        if np.dtype(self.name).type.__module__ == "ml_dtypes":  # It rounds through float32.
            values = self.snap(values, np.rint)
        return np.asarray(values).astype(self.name)


@dataclass(frozen=True)
class Conversions:
    """What a device is known to do with formats narrower than float32. By default, nothing."""

    to_nearest: bool = False
    keep_subnormals: bool = False

    @classmethod
    def ieee(cls) -> "Conversions":
        return cls(to_nearest=True, keep_subnormals=True)

    def __str__(self) -> str:
        direction = "to nearest" if self.to_nearest else "to either neighbour"
        return f"{direction}, {'keeping' if self.keep_subnormals else 'maybe flushing'} subnormals"


FLOAT32, FLOAT16, BFLOAT16, FLOAT8_E4M3, FLOAT8_E5M2 = map(
    Format.of, ("float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
)
FORMATS = {each.name: each for each in (FLOAT32, FLOAT16, BFLOAT16, FLOAT8_E4M3, FLOAT8_E5M2)}
