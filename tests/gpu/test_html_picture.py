"""The picture of a failing output, as a browser draws it."""

import numpy as np
import pytest
from runs import run_of, spoilt, write_page

# The share of the plot's area that patches of the wrong levels cover.
WRONG_AREA = """(plot) => {
    const { width, height } = plot.querySelector("svg").viewBox.baseVal;
    const paths = [...plot.querySelectorAll(".area")].filter((each) => each.dataset.level >= 4);
    const outline = paths.map((each) => each.getAttribute("d")).join("");
    const boxes = [...outline.matchAll(/h([^v]+)v([^h]+)h[^z]+z/g)];
    return boxes.reduce((sum, [, w, h]) => sum + w * h, 0) / (width * height);
}"""


@pytest.fixture
def draw(cli, tmp_path, visit):
    def run(failure, **options):
        write_page(cli, tmp_path, run_of(failure))
        return visit(**options).locator(".cause .picture:has(.plot)")

    return run


@pytest.mark.parametrize(
    ("shape", "index", "place", "down", "across"),
    [
        ((), (), "Y[]: ", [], []),
        ((1000,), (999,), "Y[992:1000]: 1 of 8 wrong (13%)", [], range(0, 1000, 128)),
        ((2, 3, 5), (1, 0, 3), "Y[1, 0, 3]: ", [f"{i},{j}" for i, j in np.ndindex(2, 3)], range(5)),
        (
            (2, 3, 100, 200),
            (0, 1, 2, 77),
            "Y[0, 0, 96, 76:80] to Y[0, 1, 27, 76:80]: 1 of 128 wrong (0.78%)",
            [f"{i},{j},0" for i, j in np.ndindex(2, 3)],
            range(0, 192, 32),
        ),
        (
            (64, 2, 2, 1),
            (9, 1, 0, 0),
            "Y[8:10, 0:2, 0:2, 0]: 1 of 8",
            [f"{i},0,0" for i in range(0, 64, 8)],
            [0],
        ),
    ],
)
def test_axes_and_the_mark_are_in_the_tensors_indices(draw, shape, index, place, down, across):
    picture = draw(spoilt(shape, index))
    plot, readout = picture.locator(".plot"), picture.locator(".readout")
    plot.focus()
    plot.press("Home")
    plot.press("PageUp")
    ring = picture.locator(".plot .ring").bounding_box()
    picture.page.mouse.move(ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2)
    assert readout.inner_text().startswith(place) and "the worst" in readout.inner_text()
    assert picture.locator(".down span").all_inner_texts() == [f"[{each},:]" for each in down]
    assert picture.locator(".across span").all_inner_texts() == [*map(str, across)]


def test_two_percent_wrong_covers_two_percent(draw):
    mask = np.random.default_rng(0).random((320, 2048)) < 0.02
    picture = draw(spoilt(mask.shape, mask))
    assert picture.locator(".plot").evaluate(WRONG_AREA) == pytest.approx(mask.mean())
    assert f"{mask.sum():,} of 655,360 wrong (2%)" in picture.inner_text()
    assert f"over 1,000\n{mask.sum():,}" in picture.locator(".legend").inner_text()


def test_a_lone_wrong_element_can_be_seen_and_tapped_on_a_phone(draw):
    picture = draw(spoilt((512, 2048), ([0, 300], [0, 1000])), width=390, has_touch=True)
    plot = picture.locator(".plot")
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    x, y = box["x"] + box["width"] * 1008 / 2048, box["y"] + box["height"] * 296 / 512
    level_at = "([x, y]) => document.elementFromPoint(x, y).dataset.level"
    assert [picture.page.evaluate(level_at, [x, y + down]) for down in (-2, 2, 8)] == [
        "7",
        "7",
        "1",
    ]
    picture.page.touchscreen.tap(x, y)
    assert picture.locator(".readout").inner_text().startswith("Y[288:304, 992:1024]: 1 of 512")


def test_a_wrong_tail_of_one_column_is_a_whole_cell_wide(draw):
    picture = draw(spoilt((8, 4097), np.s_[:, -1]))
    tail = picture.locator(".area[data-level='7']").bounding_box()
    assert tail["width"] == pytest.approx(
        picture.locator(".plot").bounding_box()["width"] / 65, 0.01
    )


def test_merged_cells_of_the_first_release_claim_no_share(draw):
    failure = spoilt((2, 3, 4), (1, 2, 3))
    old = {"rows": 48, "columns": 4, "cells": ["1111"] * 31 + ["1117"], "histogram": [0] * 9}
    failure.outputs[0].picture = type(failure.outputs[0].picture)(**old)
    picture = draw(failure)
    for key in ("End", "PageDown"):
        picture.locator(".plot").press(key)
    assert picture.locator(".readout").inner_text().startswith("row 46:48, column 3: some of 2")
    assert picture.locator(".ring").count() == 0  # Its row cannot be told without the shape.
