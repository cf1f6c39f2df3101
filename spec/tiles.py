"""Cutting large tensors into tiles."""

import math
from collections.abc import Collection
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from opgauge.spec.formats import Array, Shape

Tile: TypeAlias = tuple[slice, ...]

TILE_ELEMENTS = 1 << 18
"""Smaller tiles leave threads waiting for the interpreter, and larger ones leave the cache."""
_NARROW = 32


def tiles(shape: Shape, whole: Collection[int] = (), size: int = TILE_ELEMENTS) -> list[Tile]:
    """Tile `shape` with tiles of about `size` elements that never cut the `whole` axes."""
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


def cut(array: Array, tile: Tile) -> Array:
    """A view of the part of `array` that broadcasts against `tile`."""
    aligned = zip(array.shape, tile[len(tile) - array.ndim :], strict=True)
    index: Any = (..., *(slice(None) if extent == 1 else part for extent, part in aligned))
    return np.asarray(array[index])


def as_matrix(tensor: Array) -> Array:
    """A view whose rows are the last axis."""
    return tensor.reshape(-1, tensor.shape[-1] if tensor.ndim else 1)


def widen(array: Array, dtype: DTypeLike) -> Array:
    """Convert a tile, storing narrow rows by column so that NumPy's inner loops are long."""
    extents = [extent for extent in array.shape if extent > 1]
    narrow = len(extents) > 1 and extents[-1] < min(_NARROW, extents[0])
    with np.errstate(invalid="ignore"):
        return np.asarray(array, dtype, order="F" if narrow else "C")
