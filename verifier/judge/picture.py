"""Condensing an output's errors into a heat map and a histogram."""

import math
from typing import NamedTuple

import numpy as np

from opgauge.results import Picture
from opgauge.spec.arrays import namespace
from opgauge.spec.formats import FLOAT32, Array
from opgauge.spec.shapes import ceil_div
from opgauge.spec.tiles import as_matrix

LEVELS = (
    "undecided",
    "up to 0.01",
    "up to 0.1",
    "up to 1",
    "1 to 10",
    "10 to 100",
    "100 to 1,000",
    "over 1,000",
    "NaN or ∞",
)
"""Of error over allowance."""
WRONG = LEVELS.index("1 to 10")
"""The lowest level of a mismatch."""
_EDGES = (-math.inf, 0.01, 0.1, 1, 10, 100, 1000, FLOAT32.max)
_MOST_ROWS, _MOST_COLUMNS = 32, 96
"""Of cells."""


class Grades(NamedTuple):
    """One tile's part in the picture."""

    histogram: Array
    levels: Array
    """Of each element, or else only the highest."""

    @classmethod
    def of(cls, excess: Array, peak: float, in_detail: bool) -> "Grades":
        xp = namespace(excess)
        above = [excess > edge for edge in _EDGES if peak > edge]
        counts = [math.prod(excess.shape), *(int(xp.count_nonzero(each)) for each in above)]
        histogram = -np.diff(counts + [0] * (len(LEVELS) + 1 - len(counts)))
        if in_detail:
            return cls(histogram, xp.on_host(sum(xp.view(each, "uint8") for each in above)))
        return cls(histogram, np.count_nonzero(counts) - 1)


def picture(levels: Array, histogram: Array, got: Array) -> Picture:
    if histogram[-1]:  # Any error is infinitely many times an allowance of zero.
        is_finite = (levels == len(LEVELS) - 1) & np.isfinite(got)
        levels, moved = levels - is_finite, np.count_nonzero(is_finite)
        histogram = np.append(histogram[:-2], histogram[-2:] + np.array([moved, -moved]))
    matrix = as_matrix(levels)
    rows, columns = matrix.shape
    cell = _cell_extent(rows, _MOST_ROWS), _cell_extent(columns, _MOST_COLUMNS)
    wrong = [] if cell == (1, 1) else _pooled(matrix >= WRONG, cell, np.add).tolist()
    return Picture(
        rows=rows,
        columns=columns,
        cells=["".join(map(str, row)) for row in _pooled(matrix, cell, np.maximum).tolist()],
        histogram=histogram.tolist(),
        shape=list(levels.shape),
        cell=cell,
        wrong=[" ".join(map(str, row)) for row in wrong],
    )


def _cell_extent(extent: int, most_cells: int) -> int:
    """A power of two, so that the edges of a kernel's tiles are those of cells."""
    return 1 << (ceil_div(extent, most_cells) - 1).bit_length()


def _pooled(matrix: Array, cell: tuple[int, int], combine: np.ufunc) -> Array:
    """The axis that shrinks more goes first, which keeps the array of counts small."""
    for extent, axis in sorted(zip(cell, (0, 1), strict=True), reverse=True):
        if extent > 1:
            bands = np.split(matrix, range(extent, matrix.shape[axis], extent), axis)
            matrix = np.stack([combine.reduce(band, axis) for band in bands], axis)
    return matrix
