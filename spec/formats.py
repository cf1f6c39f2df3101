"""Floating-point formats, and rounding to them from float64 in one step."""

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
    max_exponent: int

    @property
    def ulp(self) -> float:
        """The gap above 1, which no gap between normal numbers exceeds in relative terms."""
        return 2.0 ** (1 - self.precision)

    @property
    def tiny(self) -> float:
        """The smallest normal number."""
        return 2.0 ** (1 - self.max_exponent)

    @property
    def max(self) -> float:
        return (2 - self.ulp) * 2.0**self.max_exponent

    @property
    def overflow(self) -> float:
        """The smallest magnitude that rounds to infinity."""
        return (2 - self.ulp / 2) * 2.0**self.max_exponent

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
        if self.name == "bfloat16":  # ml_dtypes would round to float32 on the way.
            return np.asarray(self.snap(values, np.rint)).astype(ml_dtypes.bfloat16)
        return np.asarray(values).astype(self.name)


FLOAT16 = Format("float16", precision=11, max_exponent=15)
FLOAT32 = Format("float32", precision=24, max_exponent=127)
BFLOAT16 = Format("bfloat16", precision=8, max_exponent=127)
FORMATS = {each.name: each for each in (FLOAT32, FLOAT16, BFLOAT16)}
INDEX_TYPES = ("int64", "int32", "uint32")
