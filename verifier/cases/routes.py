"""Points of the sizes that models have, for the routes that a kernel picks between.

A kernel takes a route when several things hold at once: one row, a long sum, whole tiles and
half precision, say. Pairs do not reach such a route, so sizes are sorted into a few kinds here,
and each point is chosen to meet as many new triples of factor values as it can.
"""

import math
from collections.abc import Callable, Iterator
from itertools import combinations
from random import Random
from typing import Any, NamedTuple

from opgauge.cases.covering import is_aside
from opgauge.cases.factors import DATA, FORM, RANK, Factor, T
from opgauge.cases.limits import elements
from opgauge.cases.point import Point
from opgauge.cases.space import Space

_THIN = ((1,), (2, 4, 7, 8, 12, 16))
"""One row or a few, as in decoding."""
_KINDS_OF_SIZE = (
    *_THIN,
    (64, 128, 192, 256),  # Whole tiles.
    (96, 160, 224),  # An odd number of tiles of 32.
    (70, 130, 203),
    (640, 896, 1536),  # Long enough for another kernel, and aligned, though not to 256.
    (2560, 4096, 4608, 8192),
    (1001, 2500, 4099, 6001),
)
_LEAST_OF_A_LONG_AXIS = 256
"""A dimension whose own levels stop short of this is a batch, and stays small."""
_FEW = 8
_DATA = ("usual", "normal", "offset")
_USUAL_SHARE = 0.8
"""Of the points whose form, rank or reduced axes are the usual ones, which have most routes."""
_CANDIDATES = 16
_LARGEST = 1 << 19
_TERMS_FOR_EACH_ELEMENT = 32
"""A product of all dimensions may be this much larger than a tensor, as a matrix product's is."""
_OVERHEAD = 1 << 16
"""Running any case takes about as long as judging this many elements."""
_TOTAL_COST = 3 << 23
_LEAST_GAIN = 2
"""The search ends when even the best candidate would add fewer triples."""


class _Candidate(NamedTuple):
    point: Point
    triples: set[frozenset[tuple[Factor, Any]]]
    cost: float


def route_points(space: Space, keep: Callable[[Point], Point | None]) -> Iterator[Point]:
    """`keep` gives a point its seed, or returns None if its case cannot be decided."""
    random, options = Random(space.op.id), _options(space)
    budget, spent = max(_LARGEST, space.budget), 0.0
    met: set[frozenset[tuple[Factor, Any]]] = set()
    while spent < _TOTAL_COST:
        candidates = [_candidate(space, options, random, budget) for _ in range(_CANDIDATES)]
        if max(len(each.triples - met) for each in candidates) < _LEAST_GAIN:
            return
        best = max(candidates, key=lambda each: len(each.triples - met) / (each.cost + _OVERHEAD))
        met |= best.triples
        point = space.nearest(best.point, budget, random)
        spent += space.limits.cost(point) + _OVERHEAD
        if kept := keep(point):
            yield kept


def _options(space: Space) -> dict[Factor, list[Any]]:
    """For each factor that routes depend on, its values. A dimension's are kinds of size."""
    options: dict[Factor, list[Any]] = {}
    for factor, levels in space.levels.items():
        if factor.kind == "dim" and max(levels) >= _LEAST_OF_A_LONG_AXIS:
            options[factor] = list(_KINDS_OF_SIZE)
        elif factor.kind == "dim":
            options[factor] = [(n,) for n in levels if n <= _FEW] or [(n,) for n in levels]
        elif factor == DATA:
            options[factor] = [each for each in levels if each in _DATA] or list(levels)
        elif factor.kind in ("T", "form", "rank", "attr", "given", "dtype"):
            options[factor] = list(levels)
    return options


def _usual(space: Space, factor: Factor, values: list[Any]) -> list[Any]:
    if factor == RANK:  # Kernels are written for matrices, or for one batch of them.
        return [rank for rank in values if 2 <= rank <= max(2, values[0])] or values
    if factor == FORM:
        return values[:2]
    return [each for each in values if not is_aside(space, factor, each)] or values


def _candidate(
    space: Space, options: dict[Factor, list[Any]], random: Random, budget: float
) -> _Candidate:
    """A random point that is small enough."""
    choices = {
        factor: random.choice(
            _usual(space, factor, values) if random.random() < _USUAL_SHARE else values
        )
        for factor, values in options.items()
    }
    dims = [factor for factor in choices if factor.kind == "dim"]
    point = space.anchor.but(choices | {dim: random.choice(choices[dim]) for dim in dims})
    for dim in random.sample(dims, len(dims)):
        if _rough_cost(point) > budget:
            choices[dim] = random.choice(options[dim][: len(_THIN)])
            point = point.but({dim: random.choice(choices[dim])})
    long = [(f, choices[f]) for f in dims if f in point.active and options[f] == [*_KINDS_OF_SIZE]]
    others = [(f, value) for f, value in choices.items() if f.kind not in ("dim", "form", "rank")]
    # Every triple has a size in it, and three sizes count anew in each dtype and rank.
    triples: list[Any] = [each for each in combinations(long + others, 3) if each[0] in long]
    for each in combinations(long, 3):
        if sum(kind in _THIN for _, kind in each) < 2:  # Otherwise it has only one real size.
            triples += [(*each, (T, choices[T])), (*each, (RANK, choices.get(RANK)))]
    return _Candidate(point, set(map(frozenset, triples)), min(budget, _rough_cost(point)))


def _rough_cost(point: Point) -> float:
    """Without tracing the formula, which would be slow for so many candidates."""
    terms = math.prod(point.values[dim] for dim in point.factors.dims if dim in point.active)
    return float(max(elements(point), terms / _TERMS_FOR_EACH_ELEMENT))
