"""The generated suites of an op, and finding one of their cases again by its name."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice, product
from typing import Literal, TypeAlias, TypeVar

from opgauge.cases.case import Case, UnsupportedCase
from opgauge.cases.covering import Covering
from opgauge.cases.directed import Directed, edge_points, extreme_points
from opgauge.cases.examples import has_fixed_shapes
from opgauge.cases.factors import DATA, FORM, Factors, T, Values
from opgauge.cases.huge import Huge, huge_cases
from opgauge.cases.large import Large
from opgauge.cases.limits import Limits, elements
from opgauge.cases.names import Names
from opgauge.cases.point import Point
from opgauge.cases.reaching import points_around
from opgauge.cases.routes import route_points
from opgauge.cases.sample import sample
from opgauge.cases.sifting import can_decide
from opgauge.cases.space import Space
from opgauge.cases.steering import Steering
from opgauge.reference.ops.op import Op
from opgauge.spec.dtypes import INTEGERS

AnyCase = TypeVar("AnyCase", bound=Case | UnsupportedCase)

_DIRECTED = {"edge": edge_points, "extreme": extreme_points}
SUITES = (*_DIRECTED, "huge")
MIXED, LARGE, MOVED = "edge_mix_", "edge_big_", "_but_"
"""How the names of the covering array and of the large cases start, and how a move is marked."""
Section: TypeAlias = Literal["directed", "covering", "large", "routes"]
_STARTS: dict[Section, str] = {"covering": MIXED, "large": LARGE, "routes": LARGE}
USUAL = "edge_example_"
"""At fixed shapes, how the name of the case with the author's own values starts."""
_LARGEST_DIRECTED = 1 << 29
"""In elements. Many rows take far more where a tensor has an element for each pair of them."""
_MOVED_BUDGET = 1 << 20
_MOVED_TO_DTYPES = 2
_LARGEST_SIFTED = 1 << 25
_SAMPLED_MIXES = 3


@dataclass(frozen=True)
class Suites:
    op: Op
    steering: Steering

    def cases(self, suite: str, text: str = "") -> Iterator[Case]:
        """Those with `text` in `op id/name`. Nothing is sifted that cannot lead to one."""
        return distinct(
            case for each in self.sections(suite, text) for case in self.section(suite, each, text)
        )

    def sections(self, suite: str, text: str = "") -> list[Section]:
        """The searches that make up a suite. None depends on another, but two may find one case."""
        if suite != "edge" or has_fixed_shapes(self.op):
            return ["directed"]
        _, slash, tail = text.rpartition("/")

        def may_match(start: str) -> bool:
            is_of_op = text.lower() in f"{self.op.id}/".lower()
            return is_of_op or self._names.may_hold(f"_{tail}" if slash else text, [start])

        return ["directed", *(each for each, start in _STARTS.items() if may_match(start))]

    def section(self, suite: str, section: Section, text: str = "") -> Iterator[Case]:
        def matches(name: str) -> bool:
            return text.lower() in f"{self.op.id}/{name}".lower()

        if suite == "huge":
            return (case for case in huge_cases(self.space) if matches(case.name))
        if suite == "edge" and has_fixed_shapes(self.op):
            return self._at_fixed_shapes(matches)
        if section == "directed":
            return self.directed(suite, matches)
        cases = {"covering": self.covering, "large": self.large, "routes": self.routes}[section]()
        return (case for case in cases if matches(case.name))

    def directed(self, suite: str, wanted: Callable[[str], bool]) -> Iterator[Case]:
        points = _DIRECTED[suite](self._factors)
        if not any(wanted(each.name) or self._may_move(each.point) for each in points):
            return  # Asking the op about every point is what takes time.
        for each in self._steered(suite):
            if wanted(each.name) and (suite != "edge" or can_decide(each.point, wholly=False)):
                yield each.point.case(each.name, each.declared, suite)

    def covering(self) -> Iterator[Case]:
        for point in Covering(self.space, partial(self._kept, MIXED)):
            yield point.case(MIXED + self._names.of(point))

    def large(self) -> Iterator[Case]:
        points = Large(self.space, partial(self._kept, LARGE))
        return distinct(point.case(LARGE + self._names.of(point)) for point in points)

    def routes(self) -> Iterator[Case]:
        points = route_points(self.space, partial(self._kept, LARGE))
        return distinct(point.case(LARGE + self._names.of(point)) for point in points)

    def around(self, sizes: Iterable[int]) -> Iterator[Case]:
        """More cases like those of the covering array, with extents near these."""
        points = () if has_fixed_shapes(self.op) else points_around(self.space, sizes)
        for name, point in {MIXED + self._names.of(each): each for each in points}.items():
            if kept := self._kept(MIXED, point):
                yield kept.case(name)

    def named(self, suite: str, name: str) -> Case | None:
        """The case of this name, however the run that first made it was steered."""
        if suite == "huge":
            return huge.case() if (huge := Huge.named(self._factors, name)) else None
        if suite == "edge" and has_fixed_shapes(self.op):
            return next(self._at_fixed_shapes(name.__eq__), None)
        found = self._read(suite, name)
        if not found or math.isinf(Limits(self._factors, Steering()).cost(found.point)):
            return None
        # A name may spell any size, and one that is too large is refused before it is allocated.
        sifted = suite == "edge" and elements(found.point) <= _LARGEST_SIFTED
        if sifted and not can_decide(found.point, wholly=name.startswith((MIXED, LARGE))):
            return None
        return found.point.case(name, found.declared, suite)

    def sample(self) -> list[Case]:
        """A few small cases of the edge suite, with no more sifted than it takes to find them."""
        points = {each.name: each.point for each in self._steered("edge")}
        cases = (point.case(name) for name, point in points.items())
        few = sample(cases, lambda case: can_decide(points[case.name]))
        return [*few, *islice(self.covering(), _SAMPLED_MIXES)]

    def forms_ruled_out_by_dims(self) -> list[str]:
        if not self.steering.dims or len(self._factors.forms) < 2:
            return []
        without = Space(self.op, replace(self.steering, dims={}))
        return [form for form in without.levels[FORM] if form not in self.space.levels[FORM]]

    @cached_property
    def space(self) -> Space:
        return Space(self.op, self.steering)

    @cached_property
    def _factors(self) -> Factors:
        return Factors(self.op)

    @cached_property
    def _names(self) -> Names:
        return Names(self._factors)

    def _at_fixed_shapes(self, wanted: Callable[[str], bool]) -> Iterator[Case]:
        """In each dtype, the usual values and then each other value of one factor."""
        factors, limits = self._factors, Limits(self._factors, self.steering)
        levels = factors.levels | limits.only
        usual = {factor: values[0] for factor, values in levels.items()}
        changes = [{f: x} for f, values in levels.items() if f != T for x in values[1:]]
        for dtype, change in product(levels[T], [{}, *changes]):
            point = Point(factors, {**usual, **change, T: dtype})
            name = ("edge_" if change else USUAL) + self._names.of(point)
            point = point.seeded(_seed(name))
            if wanted(name) and limits.admits(point) and (not change or can_decide(point)):
                yield point.case(name)

    def _kept(self, start: str, point: Point) -> Point | None:
        data = (point.call.inputs.get(name) for name in self._factors.drawn_as("data"))
        if point.values.get(DATA) == "small" and any(t and t.dtype in INTEGERS for t in data):
            return None  # Its integers would all be zero, and so hide whatever else it covers.
        seeded = point.seeded(_seed(start + self._names.of(point)))
        return seeded if can_decide(seeded) else None

    def _read(self, suite: str, name: str) -> Directed | None:
        for start in (MIXED, LARGE):
            if suite == "edge" and name.startswith(start):
                values = self._names.read(name.removeprefix(start))
                point = Point(self._factors, {**self._factors.usual, **(values or {})}, _seed(name))
                return Directed(name, "", point) if values else None
        for each in _DIRECTED[suite](self._factors):
            if name == each.name:
                return each
            changes = name.removeprefix(each.name + MOVED)
            if changes != name and (values := self._names.read(changes)):
                return replace(each, point=each.point.but(values))
        return None

    def _steered(self, suite: str) -> Iterator[Directed]:
        """The directed points, each moved to where the kernel takes it, unless one is there."""
        space, seen, outside = self.space, set(), []

        def identity(each: Directed) -> object:
            point = each.point
            drawn = any(callable(value) for value in point.values.values())
            values = frozenset((f, point.values[f]) for f in point.active if f.kind != "values")
            return each.aim if drawn else None, values

        for each in _DIRECTED[suite](self._factors):
            if _LARGEST_DIRECTED < elements(each.point) < math.inf:
                continue
            if space.limits.admits(each.point):
                seen.add(identity(each))
                yield each
            else:
                outside.append(each)
        for number, each in enumerate(outside):
            for changes in self._moves(each.point, number):
                name = each.name + MOVED + self._names.spell(changes)
                moved = replace(each, name=name, point=each.point.but(changes))
                if space.limits.admits(moved.point) and identity(moved) not in seen:
                    seen.add(identity(moved))
                    yield moved

    def _may_move(self, point: Point) -> bool:
        """False if only the op itself could forbid the point, which is then left out."""
        is_limited = self.steering != Steering() or bool(self.op.sizes)
        return is_limited or point.values[T] not in self.space.levels[T]

    def _moves(self, point: Point, turn: int) -> Iterator[Values]:
        if not self._may_move(point):
            return
        space, dtypes = self.space, self.space.levels[T]
        if point.values[T] in dtypes:
            dtypes = (point.values[T],)
        # A little more than its own size, which other extents may not divide.
        own = 0 if math.isinf(elements(point)) else 1.05 * elements(point)
        budget = max(_MOVED_BUDGET, space.budget, own)
        for number in range(min(_MOVED_TO_DTYPES, len(dtypes))):
            wish = point.but({T: dtypes[(turn + number) % len(dtypes)]})
            moved = space.nearest(wish, budget)
            changed = (f for f in moved.active if moved.values[f] != point.values.get(f))
            if changes := {factor: moved.values[factor] for factor in changed}:
                yield changes


def distinct(cases: Iterable[AnyCase]) -> Iterator[AnyCase]:
    """The first of each op and name."""
    seen = set()
    for case in cases:
        if (key := (case.op_id, case.name)) not in seen:
            seen.add(key)
            yield case


def _seed(name: str) -> int:
    return zlib.crc32(name.encode())
