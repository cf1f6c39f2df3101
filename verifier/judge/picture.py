"""Condensing an output's errors into a heat map and a histogram."""

import numpy as np

from opgauge.results import Picture
from opgauge.spec.formats import Array
from opgauge.spec.tiles import as_matrix, cut, tiles

LEVELS = ("undecided", "≤ 0.01", "≤ 0.1", "≤ 1", "≤ 10", "≤ 100", "≤ 1,000", "> 1,000", "NaN or ∞")
"""Of error over allowance."""
_EDGES = np.array([0.01, 0.1, 1, 10, 100, 1000, np.finfo(np.float32).max], np.float32)
_MOST_CELLS = (32, 96)


def picture(excess: Array) -> Picture:
    matrix = as_matrix(excess)
    levels, histogram = np.zeros(matrix.shape, np.uint8), np.zeros(len(LEVELS), int)
    for tile in tiles(matrix.shape):
        part, level = cut(matrix, tile), cut(levels, tile)
        level += ~np.isnan(part)
        for edge in _EDGES:
            level += part > edge
        histogram += np.bincount(level.ravel(), minlength=len(LEVELS))
    for axis, (extent, most) in reversed(
        list(enumerate(zip(matrix.shape, _MOST_CELLS, strict=True)))
    ):
        starts = np.linspace(0, extent, min(extent, most), endpoint=False).astype(int)
        levels = np.maximum.reduceat(levels, starts, axis)
    cells = ["".join(map(str, row)) for row in levels]
    return Picture(
        rows=len(matrix), columns=matrix.shape[1], cells=cells, histogram=histogram.tolist()
    )
