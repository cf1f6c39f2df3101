"""The reference for one tile of a case, in as much detail as its comparison needs."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from opgauge.judge.compare import Comparison, against_bound, without_repeats
from opgauge.judge.decided import NEAR, SHORTEST_ROW, leeway, size_of, too_wide
from opgauge.judge.ensemble import Ensemble
from opgauge.judge.fused import fused_gain
from opgauge.judge.noise import BESIDE_NATIVE, MEMBERS, Finding, Spread
from opgauge.judge.roundings import rounding_variants
from opgauge.reference.ir.evaluation import Evaluation, Tile, evaluate
from opgauge.reference.ir.graph import Graph
from opgauge.reference.ir.regions import cut, extents, indices
from opgauge.reference.numerics.bounded import Bounded, Expected
from opgauge.reference.numerics.member import FIRST_FEW
from opgauge.reference.numerics.plain import Plain
from opgauge.reference.numerics.profiles import Profile
from opgauge.reference.primitives.ordering import distinct_axis
from opgauge.spec.arrays import Namespace
from opgauge.spec.dtypes import nearest, widest
from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.signature import Call
from opgauge.spec.tiles import widen

Basis: TypeAlias = Literal["bound", "noise", "left out"]
"""What decided a tile. One is left out if it needs the noise test, and the output has failed it."""

_STAGES = (FIRST_FEW, 8, MEMBERS)
_ROOM = 3
"""All the members may give this many times the allowance that the first few lead one to expect."""
_MOST_EXCUSED = 0.01
"""The relative error of a user's reference, up to which a kernel may err in the same way."""
_RELATED = 0.25
"""The share of a kernel's error that its roundings may turn into a gain, chance apart."""
_SINGULAR = 1000
"""An allowance of this many times the answer comes from an overflow, or a divisor near zero."""
_LOST_IN_FLOAT64 = 2.0**-29
"""A sum that cancels to this share of its allowance is zero, but for the reference's own error."""


@dataclass(frozen=True)
class Assessment:
    elements: Comparison
    findings: list[Finding] = field(default_factory=list)
    resolution: float = math.inf
    """Of the noise test."""
    basis: Basis = "bound"

    @property
    def fails(self) -> bool:
        return self.elements.fails or any(each.excess > 1 for each in self.findings)


@dataclass
class TileReference:
    call: Call
    graph: Graph
    inputs: Mapping[str, Array]
    tile: Tile
    profile: Profile
    # Not cached_property, whose lock in Python 3.11 would let one tile run at a time.
    _bounded: dict[str, Expected] = field(default_factory=dict, init=False)
    _ensemble: Ensemble | None = field(default=None, init=False)

    @property
    def xp(self) -> Namespace:
        return Plain.beside(self.inputs).xp

    @property
    def bounded(self) -> dict[str, Expected]:
        """By the bound alone."""
        if not self._bounded:
            for name, expected in self._evaluate(self.graph).items():
                self._bounded[name] = self._marked(name, expected)
        return self._bounded

    def expected(self, name: str) -> Expected:
        """With the tighter of the bound and the noise test's allowance."""
        spread = self.spread(name, MEMBERS)
        return self._narrowed(name, spread)[0] if spread else self.bounded[name]

    def estimated(self, name: str, margin: float = 1.0) -> Expected:
        """About what `expected` would give, for a quarter of the work."""
        if (spread := self.spread(name, _STAGES[0])) is None:
            return self.bounded[name]
        return self._narrowed(name, spread, margin / spread.share**0.5)[0]

    def share_allowed(self, name: str) -> float:
        """The noise test's allowance over the bound, on average."""
        xp, bound = self.xp, self.bounded[name].bound
        shares = xp.where(bound > 0, self.estimated(name).bound / bound, 1.0)
        return float(xp.mean(xp.where(bound < math.inf, shares, 0.0)))

    def rounded(self, name: str) -> Iterator[Array]:
        """The output rounded to its dtype: as written, then with other permitted roundings."""
        dtype = self.call.outputs[name].dtype
        yield nearest(self.bounded[name].value, dtype)
        for graph in rounding_variants(self.graph, self.profile):
            yield nearest(self._evaluate(graph)[name].value, dtype)

    def by_bound(self, name: str, got: Array) -> Comparison:
        found = against_bound(got, self.bounded[name], self.call.outputs[name].dtype)
        axis = distinct_axis(self.graph, self.graph.outputs[name])
        return found if axis is None else without_repeats(found, got, axis)

    def has_noise_test(self, name: str) -> bool:
        return not self.profile.any_order and self.call.outputs[name].dtype in FORMATS

    def cleared(self, name: str, got: Array, first: Comparison, share: float) -> Comparison | None:
        """A comparison that spares the noise test, which allows about this share of the bound."""
        bounded = self.bounded[name]
        if first.all_decided:
            return first if first.peak < share else None
        if first.peak < share and bounded.undecided is not None:
            usual = self._marked(name, Expected(bounded.value, bounded.bound * share))
            likely = against_bound(got, usual, self.call.outputs[name].dtype)
            return likely if likely.all_decided and not likely.fails else None
        return None

    def assess(self, name: str, got: Array, first: Comparison | None = None) -> Assessment:
        """By the bound, which gave `first`, and then by the noise test."""
        first, dtype = first or self.by_bound(name, got), self.call.outputs[name].dtype
        if first.all_decided and (first.fails or not self.xp.largest(self.bounded[name].bound)):
            return Assessment(first)
        for members in _STAGES:
            if (spread := self.spread(name, members)) is None:
                return Assessment(first)
            if spread.share < 1 and not first.all_decided and not self._has_room(name, spread):
                continue
            expected, counted = self._narrowed(name, spread)
            found = Assessment(against_bound(got, expected, dtype), basis="noise")
            if not found.fails:
                found = replace(found, findings=spread.findings(got, counted))
            if not found.fails:
                assert self._ensemble
                fused = fused_gain(self._ensemble, name, spread, got, counted)
                return replace(found, findings=fused, resolution=spread.resolution())
            if spread.share == 1:
                break
        return found

    def assess_beside(self, name: str, got: Array, native: Array) -> Assessment:
        """With each limit raised as far as the user's own reference needs, and as much again."""
        if (spread := self.spread(name, MEMBERS)) is None:
            return self.assess(name, got)
        xp, dtype = self.xp, self.call.outputs[name].dtype
        expected, counted = self._narrowed(name, spread)
        if spread.scatter(native) > _MOST_EXCUSED or not xp.all(xp.isfinite(native) | ~counted):
            return self._assess_against(name, got, native, spread)
        if against_bound(native, expected, dtype).fails:
            wider = xp.maximum(expected.bound, spread.allowance_beside(native))
            expected = self._marked(name, Expected(expected.value, wider, expected.undecided))
        assert self._ensemble
        theirs = spread.findings(native, counted)
        leeways = [max(1.0, BESIDE_NATIVE * each.excess) for each in theirs]
        findings = [
            own._replace(allowed=own.allowed * more)
            for own, more in zip(spread.findings(got, counted), leeways, strict=True)
        ]
        findings += [
            own._replace(allowed=max(own.allowed, BESIDE_NATIVE * abs(spread.gain(native))))
            for own in fused_gain(self._ensemble, name, spread, got, counted)
        ]
        resolution = spread.resolution() * max(leeways[:2])
        return Assessment(against_bound(got, expected, dtype), findings, resolution)

    def worst_case_rejects(self, name: str, output: Array) -> bool:
        widest = replace(self, profile=self.profile.worst_case())
        return widest.by_bound(name, self.values(name, output)).fails

    def is_scattered(self, name: str, output: Array) -> bool:
        """Whether its errors are mostly unrelated to the answer, as those of roundings are."""
        got, spread = self.values(name, output), self.spread(name, _STAGES[0])
        if spread is None or (elements := math.prod(got.shape)) < SHORTEST_ROW:
            return False
        return abs(spread.gain(got)) <= (_RELATED + 2 / math.sqrt(elements)) * spread.scatter(got)

    def values(self, name: str, output: Array) -> Array:
        """This tile of a whole output, in the type that it is compared in."""
        part, dtype = self.part(name, output), widest(self.call.outputs[name].dtype)
        wide = widen(part, dtype) if isinstance(part, np.ndarray) else self.xp.array(part, dtype)
        free = self.unspecified(name)
        return wide if free is None else self.xp.where(free, self.xp.zeros_like(wide), wide)

    def unspecified(self, name: str) -> Array | None:
        """Where this tile of an output may hold anything. There it counts as 0."""
        if (number := self.graph.unspecified.get(name)) is None:
            return None
        evaluation = Evaluation(self.graph, Plain(xp=self.xp), self.inputs)
        return evaluation.values([(number, self.tile[name])])[0]

    def part(self, name: str, output: Array) -> Array:
        """A view of this tile of a whole output."""
        return cut(output.reshape(self.graph.shape_of(name)), self.tile[name])

    def index(self, name: str, local: int) -> list[int]:
        """Where this tile's element number `local` lies in the whole output."""
        region = self.tile[name]
        within = np.unravel_index(local, extents(region))
        place = [indices(span)[i] for span, i in zip(region, within, strict=True)]
        flat = np.ravel_multi_index(place, self.graph.shape_of(name)) if region else 0
        return [int(i) for i in np.unravel_index(flat, self.call.outputs[name].shape)]

    def _assess_against(self, name: str, got: Array, native: Array, spread: Spread) -> Assessment:
        """A reference that is far off excuses only a kernel that gives what it gives."""
        xp, allowance = self.xp, spread.allowance()
        overflows = ~(xp.isfinite(native) | xp.isfinite(got))
        expected = self._marked(name, Expected(native, xp.where(overflows, math.inf, allowance)))
        comparison = against_bound(got, expected, self.call.outputs[name].dtype)
        return Assessment(comparison, resolution=spread.scatter(native))

    def _evaluate(self, graph: Graph) -> dict[str, Expected]:
        arithmetic, types = Bounded(self.profile, self.xp), self.call.outputs
        balls = evaluate(graph, arithmetic, self.inputs, self.tile)
        return {name: arithmetic.store(ball, types[name].dtype) for name, ball in balls.items()}

    def spread(self, name: str, members: int) -> Spread | None:
        if not self.has_noise_test(name):
            return None
        if self._ensemble is None:
            rules = Bounded(self.profile, self.xp)
            self._ensemble = Ensemble(self.call, self.graph, self.inputs, self.tile, rules)
        return self._ensemble.spread(name, members)

    def _too_wide(self, name: str, allowance: Array) -> Array | None:
        format = FORMATS.get(self.call.outputs[name].dtype)
        return format and too_wide(self.bounded[name].value, allowance, format)

    def _marked(self, name: str, expected: Expected) -> Expected:
        """With the elements whose bound is too wide as undecided."""
        format = FORMATS.get(self.call.outputs[name].dtype)
        if format is None or (wide := too_wide(expected.value, leeway(expected), format)) is None:
            return expected
        doubted = wide if expected.undecided is None else wide | expected.undecided
        return replace(expected, undecided=doubted)

    def _has_room(self, name: str, spread: Spread) -> bool:
        return self._too_wide(name, spread.allowance() * (_ROOM / spread.share**0.5)) is None

    def _narrowed(self, name: str, spread: Spread, factor: float = 1.0) -> tuple[Expected, Array]:
        """Also gives the elements on which the noise test has a say."""
        xp, bounded, allowance = self.xp, self.bounded[name], spread.allowance()
        allowance *= factor
        # The value has the roundings that its op is written with, and the centre has none.
        allowance += abs(spread.centre - (value := bounded.value))
        counted = allowance < math.inf
        if (wide := self._too_wide(name, allowance)) is not None:
            cancels = counted & (abs(value) <= _LOST_IN_FLOAT64 * allowance)
            if self.graph.reduction > 1 and xp.all(cancels):
                value, wide = xp.zeros_like(value), None
            else:
                counted = counted & ~wide
        bound = xp.minimum(bounded.bound, allowance)
        bound = bound if xp.all(counted) else xp.where(counted, bound, bounded.bound)
        doubted = None if bounded.undecided is None else bounded.undecided & ~counted
        undecided = doubted if doubted is not None and xp.any(doubted) else None
        near = None
        if wide is not None:
            format = FORMATS[self.call.outputs[name].dtype]
            size, is_zero = size_of(value, format), abs(value) <= format.vanishing
            regular = allowance < xp.where(is_zero, math.inf, _SINGULAR * size)
            near = xp.where(regular & (size < math.inf), NEAR * size, 0.0)
        return replace(bounded, value=value, bound=bound, undecided=undecided, near=near), counted
