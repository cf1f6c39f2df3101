"""A quick test that clears most tiles of a right output, and leaves the rest to the full rules."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opgauge.cases.case import Declared
from opgauge.judge.compare import against_bound, against_tolerance
from opgauge.judge.decided import NEAR, too_wide
from opgauge.judge.noise import beside_rounded
from opgauge.judge.tile_reference import TileReference
from opgauge.judge.well_rounded import are_far_inside
from opgauge.reference.ir.evaluation import evaluate
from opgauge.reference.ir.graph import Graph
from opgauge.reference.least import Least, can_follow, spared_steps
from opgauge.reference.numerics.ball import Ball, Radius, rearranged
from opgauge.reference.numerics.profiles import Profile
from opgauge.spec.formats import FORMATS, Array, Format

_MOST_DIFFERENT = 1 / 16
"""The share of a tile that may differ from the correctly rounded answer."""
_WIDEST = 2
"""In sizes of the answer. An accurate element is undecided only if it is allowed a thousand, which
leaves room for the roundings that the screen leaves out."""


class Screened(NamedTuple):
    """A tile of an output that is inside its bound and its declared tolerance, and decided."""

    peak: float
    """No error is a larger share of its bound."""
    is_well_rounded: bool = False
    """Whether it would pass the noise test beside any members."""


@dataclass(frozen=True)
class Screen:
    graph: Graph
    spared: frozenset[int]
    declared: Mapping[str, Declared]

    @classmethod
    def of(cls, model: Graph, declared: Mapping[str, Declared]) -> "Screen | None":
        return cls(model, spared_steps(model), declared) if can_follow(model) else None

    def __call__(
        self, reference: TileReference, outputs: Mapping[str, Array]
    ) -> dict[str, Screened] | None:
        """Of each output in this tile, unless one of them needs the full rules."""
        tile = {name: region for name, region in reference.tile.items() if name in outputs}
        if not all(map(reference.has_noise_test, tile)):
            return None
        rules, found = Least(reference.profile, reference.xp, spared=self.spared), {}
        for name, ball in evaluate(self.graph, rules, reference.inputs, tile).items():
            got = reference.values(name, outputs[name])
            if (screened := self._screened(reference, rules, name, ball, got)) is None:
                return None
            found[name] = screened
        return found

    def _screened(
        self, reference: TileReference, rules: Least, name: str, ball: Ball, got: Array
    ) -> Screened | None:
        format = FORMATS[reference.call.outputs[name].dtype]
        if format.may_saturate or ball.undecided is not None or not ball.bounded:
            return None
        declared, wants = self.declared[name], map(format.round, [ball.value])
        if declared.has_tolerance and against_tolerance(got, wants, declared, False).fails:
            return None
        if format.holds(rules.profile.working):
            found = against_bound(got, rules.store(ball, format.name), format.name)
            if found.fails or not found.all_decided:
                return None
            screened = Screened(found.peak)
            radius, widest = ball.radius, NEAR / max(found.peak, NEAR / _WIDEST)
        elif _is_rounded(reference, rules, name, ball, got):
            screened = Screened(1.0, is_well_rounded=True)
            radius, widest = _width_once_stored(ball, format, rules.profile)
        else:
            return None
        is_narrow = too_wide(ball.value, ball.full(radius), format, widest) is None
        return screened if is_narrow else None


def _width_once_stored(ball: Ball, format: Format, profile: Profile) -> tuple[Radius, float]:
    """The radius, and how many sizes of the answer it may reach if a rounded answer is to count.

    Underflow widens the allowance, and may leave even the rounded answer far from the true one.
    Near an overflow the members may have no finite result, and so cannot decide a wide element.
    """
    xp, flushed = ball.xp, 0.0 if profile.keeps_subnormals(format) else format.tiny
    radius = ball.radius + max(flushed, format.vanishing * _WIDEST / NEAR)
    may_overflow = not ball.peaks[1] + xp.largest(radius) <= format.max
    return radius, NEAR if may_overflow else _WIDEST


def _is_rounded(reference: TileReference, rules: Least, name: str, ball: Ball, got: Array) -> bool:
    """The correctly rounded answer cannot fail, so only the elements that differ need a bound."""
    xp, format = rules.xp, FORMATS[reference.call.outputs[name].dtype]
    most = _MOST_DIFFERENT * math.prod(got.shape)
    if (found := beside_rounded(got, ball.value, format, rules.profile, most)) is None:
        return False
    different, strays = found
    places = tuple(xp.array(i, "int64") for i in np.unravel_index(xp.on_host(different), got.shape))
    expected = rules.store(rearranged(lambda part: part[places], ball), format.name)
    compared = against_bound(got[places], expected, format.name)
    if compared.fails or not compared.all_decided:
        return False
    return are_far_inside(reference, name, got, strays)
