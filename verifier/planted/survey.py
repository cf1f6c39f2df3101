"""Which bugs and controls an op can have, over all the ways of calling it."""

import math
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import product
from random import Random

from opgauge.cases.factors import FORM, Factor, Values
from opgauge.cases.space import Space
from opgauge.cases.steering import Steering
from opgauge.planted.bugs import BUGS
from opgauge.planted.catalogue import Planted
from opgauge.planted.controls import CONTROLS
from opgauge.planted.traits import traits_of
from opgauge.reference.ops.op import Op, graph_of
from opgauge.spec.attributes import Choice

_MOST_VARIANTS = 32


def bugs_for(op: Op) -> list[Planted]:
    return [bug for bug in BUGS if bug.fits(_traits(op))]


def controls_for(op: Op) -> list[Planted]:
    return [control for control in CONTROLS if control.fits(_traits(op))]


@lru_cache(1)
def space_of(op: Op) -> Space:
    return Space(op, Steering())


@cache
def _traits(op: Op) -> frozenset[str]:
    space, random = space_of(op), Random(0)
    points = (next(space.having(way, random, space.budget), None) for way in _ways(op, space))
    calls = [point.call for point in points if point]
    return frozenset().union(*(traits_of(call, graph_of(call)) for call in calls))


def _ways(op: Op, space: Space) -> Iterator[Values]:
    """Each form with each set of choices, if those are few, and each value alone."""
    choices = (Factor("attr", attr.name) for attr in op.attrs if isinstance(attr, Choice))
    variants = [factor for factor in (FORM, *choices) if factor in space.levels]
    if math.prod(len(space.levels[factor]) for factor in variants) <= _MOST_VARIANTS:
        for values in product(*(space.levels[factor] for factor in variants)):
            yield dict(zip(variants, values, strict=True))
    for factor, levels in space.levels.items():
        if factor.kind in ("T", "form", "dtype", "rank", "given", "attr"):
            yield from ({factor: level} for level in levels)
