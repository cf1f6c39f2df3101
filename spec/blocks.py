"""Working through large tensors in blocks, on all cores."""

import math
import os
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from opgauge.spec.formats import Array, Shape

Block: TypeAlias = tuple[slice, ...]
Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_ELEMENTS = 1 << 18
"""Smaller blocks leave threads waiting for the interpreter, and larger ones leave the cache."""
_MAX_THREADS = 4  # NumPy holds the interpreter lock between calls, so more only queue up.
_NARROW = 32


def blocks(shape: Shape, whole: Collection[int] = (), size: int = BLOCK_ELEMENTS) -> list[Block]:
    """Tile `shape` with blocks of about `size` elements that never cut the `whole` axes."""
    uncut = {axis % len(shape) for axis in whole}
    room = size // max(1, math.prod(shape[axis] for axis in uncut))
    cuts = []
    for axis, extent in reversed(list(enumerate(shape))):
        if axis in uncut:
            cuts.append([slice(0, None)])
            continue
        step = max(1, min(extent, room))
        room //= step
        cuts.append([slice(start, start + step) for start in range(0, extent, step)])
    return list(product(*reversed(cuts)))


def cut(array: Array, block: Block) -> Array:
    """A view of the part of `array` that broadcasts against `block`."""
    aligned = zip(array.shape, block[len(block) - array.ndim :], strict=True)
    index: Any = (..., *(slice(None) if extent == 1 else part for extent, part in aligned))
    return np.asarray(array[index])


def as_matrix(tensor: Array) -> Array:
    """A view whose rows are the last axis."""
    return tensor.reshape(-1, tensor.shape[-1] if tensor.ndim else 1)


def widen(array: Array, dtype: DTypeLike) -> Array:
    """Convert a block, storing narrow rows by column so that NumPy's inner loops are long."""
    extents = [extent for extent in array.shape if extent > 1]
    narrow = len(extents) > 1 and extents[-1] < min(_NARROW, extents[0])
    with np.errstate(invalid="ignore"):
        return np.asarray(array, dtype, order="F" if narrow else "C")


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map `work` over `items`. Overflow and NaN are data here, so NumPy does not warn of them."""

    def quietly(item: Item) -> Result:
        with np.errstate(all="ignore"):
            return work(item)

    if len(items) < 2:
        return [quietly(item) for item in items]
    # Once glibc has freed something this large, it stops handing the memory of each block's
    # temporaries back to the system. Faulting those pages in again would double the time.
    np.empty(30 << 20, np.uint8)
    with ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
        return list(pool.map(quietly, items))
