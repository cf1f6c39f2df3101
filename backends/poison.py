"""Bit patterns that betray a kernel which touches memory it should not.

Each is 16 bits and is repeated, so that it means the same in every floating-point format.
"""

import numpy as np

from opgauge.spec.formats import Array

NAN_POISON = 0x7FC5
FINITE_POISON = 0x42F7
"""For kernels that hide NaN, as `max` does. Small enough that adding to it changes it."""

INPUT_GUARD = 0x7FD3
"""NaN, so that a value read past the end spoils the result."""
OUTPUT_GUARD = 0xC6A9
"""Finite, or an overrun would copy the inputs' guard and leave no trace."""

GUARD_BYTES = 1 << 14


def halfwords(array: Array) -> Array:
    """A flat view of a contiguous array's bits."""
    return array.reshape(-1).view(np.uint16)


def overrun_message(name: str, offsets: Array) -> str:
    """`offsets` are those of the changed halfwords, in bytes from the end of the tensor."""
    return f"write past the end of {name}: bytes {offsets[0]:,} to {offsets[-1] + 1:,} after it"


def holds(array: Array, pattern: int) -> Array:
    """For each element, whether its bits are the pattern's."""
    unsigned = np.dtype(f"u{array.itemsize}")
    repeated = np.full(array.itemsize // 2, pattern, np.uint16).view(unsigned)
    return np.asarray(array.view(unsigned) == repeated[0])
