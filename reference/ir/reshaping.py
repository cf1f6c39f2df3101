"""Which region of a tensor holds a region of its reshaping."""

import math
from collections.abc import Iterator

import numpy as np

from opgauge.reference.ir.regions import Picks, Region, Span, extents, indices, volume, whole
from opgauge.spec.formats import Shape

_MOST_WASTE = 4
"""Whole rows are quicker to get than single elements, unless they are this many times as much."""


def reshaped_from(source: Shape, target: Shape, region: Region) -> tuple[Region, Shape, Region]:
    """The region of `source` to evaluate, and what to keep of it.

    Seen in the shape that comes second, its part that comes third holds the elements of
    `region`, in their order.
    """
    needed: list[Span] = []
    grouped, kept = [], []
    for sources, targets in _groups(source, target):
        flat = _flattened(target[targets], region[targets])
        spans, positions = _holding(source[sources], flat)
        needed += spans
        grouped.append(volume(spans))
        kept.append(positions)
    return tuple(needed), tuple(grouped), tuple(kept)


def _groups(source: Shape, target: Shape) -> Iterator[tuple[slice, slice]]:
    """The shortest runs of axes on each side that hold equally many elements."""
    i = j = 0
    while i < len(source) or j < len(target):
        stop_i, stop_j = min(i + 1, len(source)), min(j + 1, len(target))
        while (ours := math.prod(source[i:stop_i])) != (theirs := math.prod(target[j:stop_j])):
            stop_i, stop_j = stop_i + (ours < theirs), stop_j + (theirs < ours)
        yield slice(i, stop_i), slice(j, stop_j)
        i, j = stop_i, stop_j


def _flattened(shape: Shape, region: Region) -> Span:
    """The flat indices of a region's elements."""
    flat: Span = range(1)
    for extent, span in zip(shape, region, strict=True):
        if isinstance(flat, range) and isinstance(span, range) and len(flat) == 1:
            offset = flat.start * extent
            flat = range(offset + span.start, offset + span.stop, span.step)
        elif isinstance(flat, range) and flat.step == 1 and span == range(extent):
            flat = range(flat.start * extent, flat.stop * extent)
        else:
            flat = Picks(indices(flat)[:, None] * extent + indices(span))
    return flat


def _holding(shape: Shape, flat: Span) -> tuple[Region, Span]:
    """A region that holds these flat indices, and their flat positions inside it."""
    if len(shape) < 2:
        return (flat,) * len(shape), range(len(flat))
    if isinstance(flat, range) and flat.step == 1:
        inner = math.prod(shape[1:])
        rows = range(flat.start // inner, -(-flat.stop // inner))
        inside = range(flat.start - rows.start * inner, flat.stop - rows.start * inner)
        if len(rows) == 1:
            spans, positions = _holding(shape[1:], inside)
            return (rows, *spans), positions
        if len(rows) * inner <= _MOST_WASTE * len(flat):
            return (rows, *whole(shape[1:])), inside
    found = [
        np.unique(axis, return_inverse=True) for axis in np.unravel_index(indices(flat), shape)
    ]
    region = tuple(Picks(distinct) for distinct, _ in found)
    return region, Picks(np.ravel_multi_index([local for _, local in found], extents(region)))
