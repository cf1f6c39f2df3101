"""When an allowance is too wide to decide anything."""

import math

from opgauge.reference.numerics.bounded import Expected
from opgauge.spec.arrays import namespace
from opgauge.spec.formats import Array, Format

MOST_UNDECIDED = 0.01
"""An output with a larger share of undecided elements does not pass."""
NEAR = 1 / 16
"""However wide its allowance, a result within this share of the answer's size is no stand-in."""
SHORTEST_ROW = 16
_SMALLEST_ROW = 0.1


def as_rows(values: Array) -> Array:
    """A matrix whose rows are the last axis, or as many of the last axes as make a fair row."""
    length = 1
    for extent in reversed(values.shape):
        if length < SHORTEST_ROW:
            length *= extent
    return namespace(values).reshape(values, (-1, length))


def typical(rows: Array) -> Array:
    """The root mean square of each row, as a column."""
    xp = namespace(rows)
    return xp.sqrt(xp.vecdot(rows, rows) / rows.shape[1])[:, None]


def size_of(value: Array, format: Format) -> Array:
    """Of each element of an answer, or infinity if it is all zeros.

    Every output has elements and rows that happen to lie near zero. So an element counts as at
    least as large as is typical of its row, and a row as at least a tenth of the middle one.
    """
    xp, rows = namespace(value), as_rows(value)
    return xp.reshape(xp.maximum(abs(rows), _row_sizes(rows, format)), value.shape)


def leeway(expected: Expected) -> Array:
    """The bound, or after a close call between two results that are not zero, that of either."""
    if expected.gap is None or expected.floor is None or expected.ceiling is None:
        return expected.bound
    xp, (start, end) = namespace(expected.value), expected.gap
    widest = xp.maximum(start - expected.floor, expected.ceiling - end)
    is_either = (start < end) & (widest < xp.minimum(abs(start), abs(end)))
    return xp.where(is_either, widest, expected.bound)


def too_wide(value: Array, allowance: Array, format: Format, share: float = 1.0) -> Array | None:
    """Where it admits zero or twice the answer, unless zero is the answer.

    With `share`, where it reaches that share of such an allowance.
    """
    xp, sizes = namespace(value), _row_sizes(as_rows(value), format)
    if xp.largest(allowance) < share * xp.min(sizes):
        return None
    if xp.all(xp.max(as_rows(allowance), axis=1, keepdims=True) < share * sizes):
        return None
    return wide if xp.any(wide := allowance >= share * size_of(value, format)) else None


def _row_sizes(rows: Array, format: Format) -> Array:
    xp = namespace(rows)
    if not xp.largest(sizes := typical(rows)) < math.inf:
        sizes = typical(rows := xp.where(xp.isfinite(rows), rows, 0.0))
    if not (filled := xp.sort(sizes[sizes > format.vanishing])).shape[0]:
        return sizes if xp.largest(abs(rows)) > format.vanishing else sizes + math.inf
    return xp.maximum(sizes, _SMALLEST_ROW * filled[filled.shape[0] // 2])
