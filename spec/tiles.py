"""Cutting large tensors into tiles."""

import math
from collections.abc import Collection
from itertools import product
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from opgauge.spec.formats import Array, Shape

Slices: TypeAlias = tuple[slice, ...]

TILE_ELEMENTS = 1 << 18
"""Smaller tiles leave threads waiting for the interpreter, and larger ones leave the cache."""
_NARROW = 32


def tile_extents(shape: Shape, whole: Collection[int] = (), size: int = TILE_ELEMENTS) -> Shape:
    """The shape of a tile of about `size` elements that never cuts the `whole` axes."""
    uncut = {axis % len(shape) for axis in whole}
    room = size // max(1, math.prod(shape[axis] for axis in uncut))
    extents = list(shape)
    for axis in reversed(range(len(shape))):
        if axis not in uncut:
            extents[axis] = max(1, min(shape[axis], room))
            room //= extents[axis]
    return tuple(extents)


def tiles(shape: Shape, whole: Collection[int] = (), size: int = TILE_ELEMENTS) -> list[Slices]:
    uncut = {axis % len(shape) for axis in whole}
    cuts = (
        [slice(0, None)]
        if axis in uncut
        else [slice(start, start + step) for start in range(0, shape[axis], step)]
        for axis, step in enumerate(tile_extents(shape, whole, size))
    )
    return list(product(*cuts))


def cut(array: Array, tile: Slices) -> Array:
    """A view of the part of `array` that broadcasts against `tile`."""
    aligned = zip(array.shape, tile[len(tile) - array.ndim :], strict=True)
    index = (..., *(slice(None) if extent == 1 else part for extent, part in aligned))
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
