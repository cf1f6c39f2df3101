"""A region of a tensor: for each axis, the indices that it takes, in order."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from opgauge.spec.arrays import namespace
from opgauge.spec.formats import Array, Shape


class Picks:
    """Indices that no range describes."""

    def __init__(self, indices: Array) -> None:
        self.indices = np.asarray(indices, np.int64).reshape(-1)

    def __len__(self) -> int:
        return len(self.indices)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Picks) and np.array_equal(self.indices, other.indices)

    def __hash__(self) -> int:
        return hash(self.indices.tobytes())


Span: TypeAlias = range | Picks
Region: TypeAlias = tuple[Span, ...]


def whole(shape: Shape) -> Region:
    return tuple(map(range, shape))


def extents(region: Region) -> Shape:
    return tuple(map(len, region))


def volume(region: Region) -> int:
    return math.prod(map(len, region))


def indices(span: Span) -> Array:
    return span.indices if isinstance(span, Picks) else np.arange(span.start, span.stop, span.step)


def within(outer: range, inner: Span) -> Span:
    """The elements of `outer` at the positions `inner`."""
    if isinstance(inner, Picks):
        return Picks(outer.start + outer.step * inner.indices)
    start, step = outer.start + outer.step * inner.start, outer.step * inner.step
    return range(start, start + step * len(inner), step)


def with_whole(region: Region, shape: Shape, axes: Sequence[int]) -> Region:
    spans = list(region)
    for axis in axes:
        spans[axis] = range(shape[axis])
    return tuple(spans)


def broadcast_from(shape: Shape, region: Region) -> Region:
    """The part of a tensor of `shape` that is stretched over `region`."""
    aligned = zip(shape, region[len(region) - len(shape) :], strict=True)
    return tuple(range(1) if extent == 1 else span for extent, span in aligned)


def cut(array: Array, region: Region) -> Array:
    """That region of an array, as a view where the spans allow one."""
    forwards = [isinstance(span, range) and span.step > 0 for span in region]
    slices = (
        slice(span.start, span.stop, span.step)
        if isinstance(span, range) and is_view
        else slice(None)
        for span, is_view in zip(region, forwards, strict=True)
    )
    part = array[(*slices, ...)]
    if all(forwards):
        return part
    # One indexing for all the other axes, so that no more than the region is copied.
    xp, axes = namespace(array), [axis for axis, is_view in enumerate(forwards) if not is_view]
    picks = np.ix_(*(indices(region[axis]) for axis in axes))
    front = tuple(range(len(axes)))
    picked = xp.moveaxis(part, tuple(axes), front)[tuple(xp.array(each, "int64") for each in picks)]
    return xp.moveaxis(picked, front, tuple(axes))
