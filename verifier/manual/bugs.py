"""The bugs that an op's page lists."""

from collections.abc import Iterator
from random import Random

import numpy as np

from opgauge.cases.factors import DATA, T, Values
from opgauge.planted.catalogue import Planted
from opgauge.planted.scores import score
from opgauge.planted.survey import bugs_for, space_of
from opgauge.reference.ops.op import Op

_SIZES = (17, 33, 257)
"""Just past a subgroup or a tile, and still quick to judge."""


def caught_on_small_cases(op: Op) -> list[Planted]:
    """A bug may fit an op's traits and change nothing, as a misread view does in Size."""
    space, random = space_of(op), Random(0)
    points = (next(space.having(way, random), None) for way in _ways(op))
    with np.errstate(all="ignore"):
        caught = score(bugs := bugs_for(op), [point.case() for point in points if point]).caught
    return [bug for bug in bugs if bug in caught]


def _ways(op: Op) -> Iterator[Values]:
    """Each value of each factor alone, and small data in float16, which has subnormals there."""
    levels = space_of(op).levels
    for factor, values in levels.items():
        yield from ({factor: each} for each in values if factor.kind != "dim" or each in _SIZES)
    if "float16" in levels[T]:
        yield from ({T: "float16", DATA: each} for each in levels.get(DATA, ()) if each == "small")
