"""What a failing output's picture keeps of its errors."""

import numpy as np
import pytest
from builders import normal

from opgauge import check
from opgauge.judge.picture import WRONG, picture


@pytest.mark.parametrize(
    "shape", [(), (7,), (1000,), (32, 96), (33, 97), (5000, 1), (3, 5, 7, 130), (1, 70_000)]
)
def test_each_cell_has_its_highest_level_and_its_mismatches(shape):
    levels = np.random.default_rng(0).choice(9, shape, p=[0.245] * 4 + [0.004] * 5).astype("uint8")
    found = picture(levels, np.bincount(levels.ravel(), minlength=9), np.full(shape, np.nan))
    matrix, (height, width) = levels.reshape(found.rows, found.columns), found.cell
    blocks = [
        [matrix[y : y + height, x : x + width] for x in range(0, found.columns, width)]
        for y in range(0, found.rows, height)
    ]
    assert found.shape == list(shape) and len(blocks) <= 32 and len(blocks[0]) <= 96
    assert found.cells == ["".join(str(each.max()) for each in row) for row in blocks]
    counts = [" ".join(str((each >= WRONG).sum()) for each in row) for row in blocks]
    assert found.wrong == (counts if height * width > 1 else [])


def test_one_wrong_element_is_in_the_cell_of_the_worst():
    y = np.maximum(x := normal(4, 50, 1000), 0)
    y[2, 7, 999] += 1
    [output] = check("Relu", x, y).outputs
    counts = np.array([row.split() for row in output.picture.wrong], int)
    assert (output.worst.index, output.picture.cell) == ([2, 7, 999], (8, 16))
    assert (counts.sum(), counts[107 // 8, 999 // 16]) == (1, 1)


def test_a_finite_error_in_an_exact_op_is_not_drawn_as_nan():
    [output] = check("Relu", np.ones(3, "float32"), np.float32([1, 2, np.nan])).outputs
    assert (output.picture.cells, output.picture.histogram[7:]) == (["178"], [1, 1])
