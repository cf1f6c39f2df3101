"""A covering array: points among which every pair of factor values occurs.

Each point starts from a pair that is still missing. Its other factors take, one by one, the value
that adds the most missing pairs, and then the most pairs that are missing in this dtype.
"""

from collections.abc import Callable, Iterator
from itertools import chain, islice, product
from random import Random
from typing import Any

import numpy as np

from opgauge.cases.factors import DATA, Factor, T
from opgauge.cases.limits import elements
from opgauge.cases.patterns import NAMED, Masked
from opgauge.cases.point import Point
from opgauge.cases.space import Space
from opgauge.spec.formats import Array

_TRIES = 6
"""For a pair whose cases cannot be decided."""
_LAST_STARTS = 3
_FILLED_SHARE = 16
"""Other factors enlarge a point only up to this part of the budget."""
_TOTAL_COST = 1 << 30
"""Reached only for a kernel that takes nothing but very large calls."""
# What a value is worth, next to a missing pair.
_NEW_IN_THIS_DTYPE, _NOISE, _RULED_OUT = 0.15, 0.1, -10.0
_FIRST_KINDS = ("T", "form", "rank", "given")
"""These decide which other factors matter."""


def is_aside(space: Space, factor: Factor, value: Any) -> bool:
    """Whether a value hides bugs, or takes a kernel off its main route.

    Pairs of other values do not count as covered beside it.
    """
    reduction = space.factors.reduction
    if reduction and factor == ("attr", reduction.name):
        return value not in (space.factors.usual[factor], reduction.default)
    if factor.kind in ("layout", "shaped"):
        return bool(value != space.factors.usual[factor])
    return (factor.kind, value) in (("dim", 1), ("values", "constant"))


class Covering:
    def __init__(self, space: Space, keep: Callable[[Point], Point | None]) -> None:
        """`keep` gives a point its seed, or returns None if its case cannot be decided."""
        self._space, self._keep, self._random = space, keep, Random(space.op.id)
        self._levels = [(f, value) for f, values in space.levels.items() for value in values]
        self._number = {level: number for number, level in enumerate(self._levels)}
        self._numbers = {
            factor: np.array([self._number[factor, value] for value in values])
            for factor, values in space.levels.items()
        }
        self._aside = np.array([is_aside(space, *level) for level in self._levels])
        self._missing = np.ones((len(self._levels),) * 2)
        for numbers in self._numbers.values():
            self._missing[np.ix_(numbers, numbers)] = 0
            self._aside[numbers] &= not self._aside[numbers].all()
        for number, level in enumerate(self._levels):
            if space.is_only_a_limit(*level):  # It is slow, so one case in each dtype must do.
                self._missing[number] = self._missing[:, number] = 0
                self._missing[number, self._numbers[T]] = self._missing[
                    self._numbers[T], number
                ] = 1
        self._unseen = {dtype: self._missing.copy() for dtype in space.levels[T]}

    def __iter__(self) -> Iterator[Point]:
        spent = 0.0
        for pair in self._pairs():
            if self._missing[pair] > 0 and spent < _TOTAL_COST:
                if point := self._cover(pair):
                    spent += self._space.limits.cost(point)
                    yield point
                else:
                    self._rule_out(pair)

    def _pairs(self) -> list[tuple[int, int]]:
        """A dtype with a pattern first, since that is where most cases turn out undecidable.

        Then the factors with the most levels, whose points have room for all the other pairs.
        """

        def order(pair: tuple[int, int]) -> tuple[Any, ...]:
            first, second = (self._levels[number][0] for number in pair)
            size = len(self._numbers[first]) * len(self._numbers[second])
            settles = {first.kind, second.kind} == {"T", "values"}
            return not settles, self._aside[pair[0]] or self._aside[pair[1]], -size

        pairs = [(a, b) for a, b in np.argwhere(np.triu(self._missing)).tolist()]
        self._random.shuffle(pairs)
        return sorted(pairs, key=order)

    def _cover(self, pair: tuple[int, int]) -> Point | None:
        pinned = dict(self._levels[number] for number in pair)
        aside = bool(self._aside[list(pair)].any())
        attempts = islice(self._attempts(pinned, aside), _TRIES)
        for point in chain(attempts, self._last_resorts(pinned)):
            if kept := self._keep(point):
                self._record(kept, aside)
                return kept
        return None

    def _attempts(self, pinned: dict[Factor, Any], aside: bool) -> Iterator[Point]:
        """The most useful point first, and then plainer and other ones."""
        space = self._space
        for number, start in enumerate(space.having(pinned, self._random)):
            if number == 0:
                yield (filled := self._filled(start, pinned, aside))
                usual = {f: space.levels[f][0] for f in space.levels if f.kind == "values"}
                if (plain := filled.but(usual | pinned)).values != filled.values:
                    yield plain
            elif not aside and self._aside[self._numbers_at(start)].any():
                continue  # A mask on a row of 1, say, would pass for a mask.
            dtypes = [pinned[T]] if T in pinned else space.levels[T]
            worth = self._missing[[self._number[level] for level in pinned.items()]].min(0)
            for dtype in dtypes:
                trial = start.but({T: dtype})
                if worth[self._number[T, dtype]] >= 0 and space.admits(trial, pinned):
                    yield trial

    def _last_resorts(self, pinned: dict[Factor, Any]) -> Iterator[Point]:
        """The smallest points, which have the fewest elements that could be undecided."""
        space = self._space
        dims = [dim for dim in space.factors.dims if dim not in pinned]
        # A row of 1 has no room for a mask, which would then pass for covered.
        masks = isinstance(NAMED["data"].get(pinned.get(DATA, "")), Masked)
        sizes = (2,) if masks and T in pinned else (2, 1)
        for start in islice(space.having(pinned, Random(0)), _LAST_STARTS):
            for size, dtype in product(sizes, space.levels[T]):
                small = {dim: size for dim in dims if size in space.levels[dim]}
                if pinned.get(T, dtype) == dtype and space.admits(
                    trial := start.but({**small, T: dtype}), pinned
                ):
                    yield trial

    def _filled(self, start: Point, pinned: dict[Factor, Any], aside: bool) -> Point:
        """Checking a point is slow, so the op is asked at every step only if it objects."""
        budget = max(self._space.budget / _FILLED_SHARE, self._space.limits.cost(start))

        def has_room(point: Point) -> bool:
            return elements(point) <= budget and point.active.issuperset(pinned)

        def is_admitted(point: Point) -> bool:
            return self._space.admits(point, pinned, budget)

        point = self._fill(start, pinned, aside, has_room)
        if self._space.admits(point, pinned, min(4 * budget, self._space.budget)):
            return point
        return self._fill(start, pinned, aside, is_admitted)

    def _fill(
        self, point: Point, pinned: dict[Factor, Any], aside: bool, allows: Callable[[Point], bool]
    ) -> Point:
        chosen = [self._number[level] for level in pinned.items()]
        free = [f for f, levels in self._space.levels.items() if f not in pinned]
        self._random.shuffle(free)
        free.sort(key=lambda f: (*_FIRST_KINDS, f.kind).index(f.kind))
        for factor in free:
            if factor not in point.active:
                continue
            numbers = self._numbers[factor]
            worth = self._worth(numbers, chosen, point.values[T], aside)
            for number in numbers[np.argsort(-worth, kind="stable")].tolist():
                value = self._levels[number][1]
                if self._aside[number] and not aside:
                    continue
                trial = point if value == point.values[factor] else point.but({factor: value})
                if trial is point or factor.kind == "values" or allows(trial):
                    point = trial
                    chosen.append(number)
                    break
        return point

    def _worth(self, numbers: Array, chosen: list[int], dtype: str, aside: bool) -> Array:
        missing = self._missing[chosen][:, numbers]
        if numbers is self._numbers[T]:  # The dtype in which the chosen values have met least.
            counts = np.stack([table[chosen].sum(1) for table in self._unseen.values()], 1)
            unseen = counts == counts.max(1, keepdims=True)
        else:
            unseen = self._unseen[dtype][chosen][:, numbers]
        gains = missing + _NEW_IN_THIS_DTYPE * unseen
        if aside:
            counts = self._aside[chosen][:, None] | self._aside[numbers]
            gains = np.where(counts | (missing < 0), gains, 0)
        noise = [_NOISE * self._random.random() for _ in numbers]
        # Nothing steps aside without covering a pair by it.
        return np.asarray(gains.sum(0) + noise - 0.9 * self._aside[numbers])

    def _numbers_at(self, point: Point) -> list[int]:
        levels = ((factor, point.values[factor]) for factor in point.active)
        return [self._number[level] for level in levels if level in self._number]

    def _record(self, point: Point, aside: bool) -> None:
        numbers = self._numbers_at(point)
        counted = [number for number in numbers if self._aside[number] or not aside]
        for table in (self._missing, self._unseen[point.values[T]]):
            table[np.ix_(counted, numbers)] = table[np.ix_(numbers, counted)] = 0

    def _rule_out(self, pair: tuple[int, int]) -> None:
        self._missing[pair] = self._missing[pair[::-1]] = _RULED_OUT
        for number in pair:  # What goes with no dtype goes with nothing.
            if np.all(self._missing[number, self._numbers[T]] < 0):
                self._missing[number] = self._missing[:, number] = _RULED_OUT
