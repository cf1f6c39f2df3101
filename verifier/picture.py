"""Condensing an output's errors into a heat map and a histogram."""

import numpy as np

from opgauge.results import Picture
from opgauge.spec.blocks import as_matrix, blocks, cut
from opgauge.spec.formats import Array

LEVELS = ("undecided", "≤ 0.01", "≤ 0.1", "≤ 1", "≤ 10", "≤ 100", "≤ 1,000", "> 1,000", "NaN or ∞")
"""Of error over allowance."""
_EDGES = np.array([0.01, 0.1, 1, 10, 100, 1000, np.finfo(np.float32).max], np.float32)
_MOST_CELLS = (32, 96)


def picture(excess: Array) -> Picture:
    matrix = as_matrix(excess)
    levels, histogram = np.zeros(matrix.shape, np.uint8), np.zeros(len(LEVELS), int)
    for block in blocks(matrix.shape):
        part, level = cut(matrix, block), cut(levels, block)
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
