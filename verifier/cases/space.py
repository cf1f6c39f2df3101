"""The points of an op that its kernel takes, and how to find them.

Neither an op's formula nor a kernel's `when` can be solved, so both are searched: first for one
point, the anchor, and from there for a way to reach each value of each factor.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from random import Random
from typing import Any

from opgauge.cases.factors import OUTER, RANK, Factor, Factors, Levels, T, Values
from opgauge.cases.limits import Limits, elements
from opgauge.cases.point import Point
from opgauge.cases.steering import Steering
from opgauge.reference.ops.op import Op
from opgauge.spec.errors import BadDefinition, InvalidInput, Unsupported
from opgauge.spec.signature import MAX_RANK

PAIR_BUDGET = 1 << 18
"""The cost of the largest case that is run for the sake of one pair of values."""
_ROOM_ABOVE_THE_LEAST = 16
"""Where a kernel takes only large calls, the budget is this many times the smallest."""
_LARGEST_ANCHOR = 1 << 30
_ANCHOR_TRIES = 2000
_RANDOM_TRIES = 12
_MULTIPLES = (2, 3, 5, 8, 11, 43)
"""Of a size that a condition names: even and odd counts of it, from a few to many."""
_MOST_LEVELS = 24
_LONG = 4096


class NoPoint(InvalidInput):
    """The op has valid calls, but none was found that the kernel and the options allow."""


class Space:
    def __init__(self, op: Op, steering: Steering | None = None) -> None:
        self.op, self.factors = op, Factors(op)
        self.limits = Limits(self.factors, steering or Steering())
        self._literals = [x for each in self.limits.steering.conditions for x in each.literals]
        self._literals += [x for each in self.limits.steering.attrs.values() for x in each]
        self._own = self.factors.levels | self.limits.only
        self._offered = {factor: self._offers(factor) for factor in self._own}
        self.levels: Levels = {f: (*self._own[f], *self._offered[f]) for f in self._own}
        self.anchor = self._smallest(self._find_anchor())
        self.budget = max(PAIR_BUDGET, _ROOM_ABOVE_THE_LEAST * self.limits.cost(self.anchor))
        self._ways: dict[tuple[Factor, Any], Values] = {}
        """For each value of each factor, the changes to the anchor that let it occur."""
        self._takes: dict[tuple[Factor, int], bool] = {}
        self._find_ways()

    def admits(self, point: Point, having: Iterable[Factor] = (), budget: float = 0) -> bool:
        budget = budget or self.budget
        return (
            elements(point) <= budget
            and point.active.issuperset(having)
            and self.limits.admits(point, budget)
        )

    def can_take(self, dim: Factor, size: int) -> bool:
        """Whether a dimension can have this size, if cost is no object."""
        if size not in self.limits.only.get(dim, (size,)):
            return False  # At once, since a recipe may be slow at a size that is never meant.
        if (dim, size) not in self._takes:
            self._takes[dim, size] = any(self.having({dim: size}, Random(0), _LARGEST_ANCHOR))
        return self._takes[dim, size]

    def is_only_a_limit(self, factor: Factor, value: Any) -> bool:
        """Whether a condition names this long extent, and does there as at an ordinary one."""
        if factor.kind != "dim" or value not in self._offered[factor] or value <= _LONG:
            return False
        ordinary = (size for size in self.levels[factor] if size in self._own[factor])
        here, *others = (self._routes_at(factor, size) for size in (value, *ordinary))
        return here in others

    def having(self, pinned: Values, random: Random, budget: float = 0) -> Iterator[Point]:
        """Some points with these values, the plainest first."""
        ways = [self._way(*each) for each in pinned.items()]
        together = [dict(chain(*(way.items() for way in order))) for order in (ways, ways[::-1])]
        seen = []
        for changes in chain(together, self._variations(together[0], pinned, random)):
            point = self.anchor.but({**changes, **pinned})
            for each in (point, self._least(point, pinned)):
                if each.values not in seen:
                    seen.append(each.values)
                    if self.admits(each, pinned, budget):
                        yield each
                        break

    def nearest(self, wish: Point, budget: float, random: Random | None = None) -> Point:
        """As much of `wish` as can be had, going from the anchor one factor at a time."""
        wish = Point(self.factors, {**self.anchor.values, **wish.values}, wish.seed)
        if self.limits.admits(wish, budget):
            return wish
        way = self._way(T, wish.values[T])
        point = wish.but({**self.anchor.values, **way})
        # Dimensions come last. The last of all takes what budget is left, so it is the largest.
        dims = sorted(self.factors.dims, key=wish.values.__getitem__)
        others = [factor for factor in wish.values if factor.kind != "dim"]
        for factor in [*others, *(random.sample(dims, len(dims)) if random else dims), *others]:
            for value in self._towards(point, factor, wish.values[factor], budget):
                if value == point.values[factor]:
                    break
                if self.limits.admits(trial := point.but({factor: value}), budget):
                    point = trial
                    break
        return point

    def _towards(self, point: Point, factor: Factor, wanted: Any, budget: float) -> list[Any]:
        if factor.kind not in ("dim", "rank"):
            return [wanted]
        levels = sorted(self.levels[factor], key=lambda n: abs(math.log((n + 1) / (wanted + 1))))
        fitting = int(point.values[factor] * budget // max(1, self.limits.cost(point)))
        return [wanted, *[fitting] * (factor.kind == "dim" and fitting < wanted), *levels]

    def _routes_at(self, factor: Factor, value: Any) -> object:
        return self.limits.routes(self.anchor.but(self._ways.get((factor, value), {})))

    def _way(self, factor: Factor, value: Any) -> Values:
        """For a size that is no level, that of the largest level."""
        if (factor, value) not in self._ways and factor.kind == "dim":
            value = max(self.levels[factor])
        return self._ways.get((factor, value), {})

    def _variations(self, base: Values, pinned: Values, random: Random) -> Iterator[Values]:
        free = [f for f, levels in self.levels.items() if f not in pinned and len(levels) > 1]
        free = [factor for factor in free if factor.kind not in ("values", "layout")]
        if RANK in free:
            yield from ({**base, RANK: rank} for rank in self.levels[RANK])
        # Some values are legal only beside extents of 1, as a stretched axis that must be whole is.
        least = {f: min(self.levels[f]) for f in free if f.kind == "dim"}
        ranks = [{RANK: rank} for rank in self.levels[RANK]] if RANK in free else [{}]
        yield from ({**base, **least, **rank} for rank in ranks)
        sizes = [value for factor, value in pinned.items() if factor.kind == "dim"]
        # Dimensions that must be equal, or one a multiple of the other.
        yield from ({**base, f: size} for f in free if f.kind == "dim" for size in sizes)
        for _ in range(_RANDOM_TRIES if free else 0):
            chosen = random.sample(free, random.randint(1, min(3, len(free))))
            yield {**base, **{factor: random.choice(self.levels[factor]) for factor in chosen}}

    def _least(self, point: Point, pinned: Values) -> Point:
        if elements(point) < PAIR_BUDGET // _MOST_LEVELS**2:
            return point  # Its size is not what is wrong with it.
        dims = [dim for dim in self.factors.dims if dim not in pinned]
        return point.but({dim: min(self.levels[dim]) for dim in dims})

    def _offers(self, factor: Factor) -> tuple[Any, ...]:
        """Further values for a factor, from the literals in the conditions."""
        numbers = [int(x) for x in self._literals if type(x) in (int, float) and 1 < x < 1 << 31]
        offers: list[Any] = []
        if factor in self.limits.only:
            pass
        elif factor.kind == "dim":
            # A dimension may be only a part of the extent that a condition speaks of.
            offers = numbers + [n + step for n in numbers for step in (1, -1)]
            offers += [n // part for n in numbers for part in (2, 3, 4, 8) if n % part == 0]
            offers += [n * count for count in _MULTIPLES for n in numbers]
        elif factor.kind == "rank":
            offers = [n + step for n in numbers for step in (0, 1) if n + step <= MAX_RANK]
        for attr in self.op.attrs:
            for literal in self._literals * (factor == ("attr", attr.name) not in self.limits.only):
                with suppress(InvalidInput, Unsupported):
                    parsed = attr.parse(literal, MAX_RANK)
                    offers.append(float(literal) if isinstance(parsed, float) else parsed)
        return tuple(
            value for value in dict.fromkeys(offers) if value not in (*self._own[factor], None)
        )

    def _find_anchor(self) -> Point:
        """Climb from the usual values, keeping any change that fails no more conditions."""
        random, limits = Random(0), self.limits
        point = Point(self.factors, {factor: levels[0] for factor, levels in self.levels.items()})
        free = [f for f, levels in self.levels.items() if f.kind not in ("values", "layout")]
        singles = ({factor: value} for factor in free for value in self.levels[factor])

        def jump() -> Values:
            chosen = random.sample(free, min(len(free), random.choice([1, 2, 2, 3, len(free)])))
            # The first offers are the literals themselves.
            choices = {f: random.choice([self._offered[f][:4], self.levels[f]]) for f in chosen}
            return {f: random.choice(each or self.levels[f]) for f, each in choices.items()}

        unmet = limits.unmet(point)
        jumps = ((jump(), True) for _ in range(_ANCHOR_TRIES))
        for changes, may_wander in chain(((each, False) for each in singles), jumps):
            if unmet == 0:
                return point
            trial = point.but(changes)
            now = limits.unmet(trial) if elements(trial) <= _LARGEST_ANCHOR else math.inf
            if now < unmet or (may_wander and now == unmet < math.inf):
                point, unmet = trial, now
        if limits.steering == Steering():
            raise BadDefinition(f"no valid call of {self.op.name} was found: {limits.refusal}")
        Space(self.op)  # If the op itself is at fault, say that.
        texts = [condition.text for condition in limits.steering.conditions]
        reason = limits.refusal if math.isinf(unmet) else " and ".join(texts)
        raise NoPoint(
            f"no case of {self.op.name} was found that fits the kernel and the options"
            + f": {reason}" * bool(reason)
        )

    def _smallest(self, point: Point) -> Point:
        """With usual values wherever they will do, and otherwise with small sizes other than 1."""
        for factor, levels in self.levels.items():
            sizes = sorted(set(levels) - {1}) if factor.kind == "dim" else []
            for value in [levels[0], *sizes]:
                if value == point.values[factor]:
                    break
                if self.limits.admits(trial := point.but({factor: value})):
                    point = trial
                    break
        return point

    def _find_ways(self) -> None:
        """Keep the levels that can occur, and the offers that some condition cares about."""
        random = Random(0)
        for factor in self.levels:
            if not self._offered[factor] or not self._changes_route(factor):
                self.levels[factor] = self._own[factor]
        for factor, levels in self.levels.items():
            found: list[Any] = []
            for value in levels:
                if len(found) < _MOST_LEVELS or factor in self.limits.only:
                    found += [value] * self._find_way(factor, value, random)
            self.levels[factor] = tuple(found) or (self.anchor.values[factor],)

    def _find_way(self, factor: Factor, value: Any, random: Random) -> bool:
        anchor, pinned = self.anchor, {factor: value}
        budget = _LARGEST_ANCHOR if factor in self.limits.only else self.budget
        # Nearly every level needs no more than another form, rank or optional tensor.
        enabling = (w for (f, _), w in self._ways.items() if f.kind in ("form", "rank", "given"))
        # A dtype may need an attribute to agree with it, and the other way round.
        partners = [f for f in self.levels if {f.kind, factor.kind} == {"T", "attr"}]
        agreeing = ({f: each} for f in partners for each in self.levels[f])
        trials = (anchor.but({**way, **pinned}) for way in chain([{}], enabling, agreeing))
        admitted = (trial for trial in trials if self.admits(trial, pinned, budget))
        if point := next(chain(admitted, self.having(pinned, random, budget)), None):
            values = point.values.items()
            way = {f: each for f, each in values if f != OUTER and anchor.values[f] != each}
            self._ways[factor, value] = way
            if factor in self.limits.only and factor.kind == "dim":
                self.budget = max(self.budget, self.limits.cost(point))
        return point is not None

    def _changes_route(self, factor: Factor) -> bool:
        bases = [self.anchor]
        if factor in self.factors.rest:
            bases.append(self.anchor.but({RANK: self.factors.named_axes + len(self.factors.rest)}))
        return any(
            len({self.limits.routes(base.but({factor: x})) for x in self.levels[factor]} - {None})
            > 1
            for base in bases
        )
