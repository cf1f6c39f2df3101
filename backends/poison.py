"""Bit patterns that betray a kernel which touches memory it should not.

Each is 16 bits. It is repeated to fill a wider element, and a narrower one takes its high byte,
so that it means the same in every floating-point format.
"""

import numpy as np

from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.signature import Call

NAN_POISON = 0x7FC5
FINITE_POISON = 0x42F7
"""For kernels that hide NaN, as `max` does. Small enough that adding to it changes it."""

INPUT_GUARD = 0x7FD3
"""NaN, so that a value read past the end spoils the result."""
OUTPUT_GUARD = 0xC6A9
"""Finite, or an overrun would copy the inputs' guard and leave no trace."""

GUARD_BYTES = 1 << 14


def bits(array: Array) -> Array:
    """A view as signed integers, which every array library can hold, copy and compare."""
    return array.view(f"i{array.itemsize}")


def raw_bytes(array: Array) -> Array:
    """A flat view of a contiguous array."""
    return array.reshape(-1).view(np.uint8)


def repeated(pattern: int, dtype: str) -> Array:
    """The `bits` of one element that holds the pattern."""
    if (size := np.dtype(dtype).itemsize) == 1:
        return np.uint8(pattern >> 8).view(np.int8)
    return np.full(size // 2, pattern, np.uint16).view(f"i{size}")[0]


def poison_for(dtype: str, poison: int) -> Array:
    """What an output starts as. An integer can equal one poison by chance, but not both."""
    # Both patterns would read as true, and a bool that is neither 0 nor 1 is undefined.
    return np.int8(poison == NAN_POISON) if dtype == "bool" else repeated(poison, dtype)


def guard_for(call: Call, name: str, array: Array, other: bool) -> Array:
    """What surrounds an input, and fills the gaps of a view.

    No value shows in every kernel: `max` drops a NaN, and adding to one in place leaves it as it
    was. So there is an `other` value, for a second run.
    """
    dtype, tensor = array.dtype.name, next(each for each in call.op.inputs if each.name == name)
    if dtype in FORMATS:
        return repeated(FINITE_POISON if other else INPUT_GUARD, dtype)
    if dtype == "bool":
        return np.int8(not other)
    if (tensor.role == "index" or tensor.within) and array.size:
        # A wild index would make the kernel raise, which on a view counts as refusing it.
        return bits(array.min() if other else array.max())
    return ~repeated(INPUT_GUARD, dtype) if other else repeated(INPUT_GUARD, dtype)


def overrun_message(name: str, offsets: Array, itemsize: int) -> str:
    """`offsets` are those of the changed elements, in bytes from the end of the tensor."""
    last = offsets[-1] + itemsize - 1
    return f"write past the end of {name}: bytes {offsets[0]:,} to {last:,} after it"
