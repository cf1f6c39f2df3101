"""When an allowance is too wide to decide anything."""

import math

from opgauge.spec.arrays import namespace
from opgauge.spec.formats import Array, Format

MOST_UNDECIDED = 0.01
"""An output with a larger share of undecided elements does not pass."""
SHORTEST_ROW = 16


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


def too_wide(value: Array, allowance: Array, format: Format) -> Array | None:
    """Where it admits zero or twice the answer, unless zero is the answer.

    Every output has elements that happen to lie near zero. So the answer's size is taken to be at
    least that of its row.
    """
    xp, rows, allowed = namespace(value), as_rows(value), as_rows(allowance)
    if not xp.largest(usual := typical(rows)) < math.inf:
        usual = typical(xp.where(xp.isfinite(rows), rows, 0.0))
    if xp.all(xp.max(allowed, axis=1, keepdims=True) < usual):
        return None
    size = abs(rows)
    wide = (allowed >= xp.maximum(size, usual)) & (size > format.vanishing)
    return xp.reshape(wide, value.shape) if xp.any(wide) else None
