"""Floating-point formats, and rounding to them from float64 in one step."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

_EXPONENT_BITS = np.uint64(0x7FF << 52)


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

    def holds(self, other: "Format") -> bool:
        """Whether every number of `other` is one of this format too."""
        return self.precision >= other.precision and self.max >= other.max

    def snap(self, values: Array, to_integer: Callable[[Array], Array]) -> Array:
        """Move float64 values onto this format's grid, continued past its largest number."""
        binade = (np.asarray(values).view(np.uint64) & _EXPONENT_BITS).view(np.float64)
        gap = np.clip(binade, self.tiny, 2.0**1000) * self.ulp
        snapped: Array = to_integer(values / gap) * gap
        return snapped

    def round(self, values: Array) -> Array:
        """Round to nearest even, keeping subnormals. The result is still float64."""
        with np.errstate(all="ignore"):
            return self.cast(values).astype(np.float64)

    def cast(self, values: Array) -> Array:
        """Round float64 values once, into an array of this format."""
        if np.dtype(self.name).type.__module__ == "ml_dtypes":  # It rounds through float32.
            values = self.snap(values, np.rint)
        return np.asarray(values).astype(self.name)


FLOAT32, FLOAT16, BFLOAT16, FLOAT8_E4M3, FLOAT8_E5M2 = map(
    Format.of, ("float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
)
FORMATS = {each.name: each for each in (FLOAT32, FLOAT16, BFLOAT16, FLOAT8_E4M3, FLOAT8_E5M2)}
