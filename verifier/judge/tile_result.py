"""What the tests found on one tile of one output, and on all its tiles together."""

import math
import operator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from opgauge.judge.compare import Comparison
from opgauge.judge.picture import Grades
from opgauge.judge.tile_reference import Assessment, Basis, TileReference
from opgauge.judge.verdict import status_of
from opgauge.reference.ir.evaluation import Tile
from opgauge.reference.ir.regions import volume
from opgauge.results import Element, Limit, OutputResult, Test
from opgauge.spec.formats import FORMATS, Array


class TileSummary(NamedTuple):
    """What is kept of a tile, so that a diagnosis need not evaluate it again."""

    tile: Tile
    result: OutputResult
    grades: Grades
    basis: Basis

    @classmethod
    def of_screened(cls, name: str, tile: Tile, peak: float, basis: Basis) -> "TileSummary":
        """Its elements all count as the worst that any of them may be."""
        result = OutputResult(name=name, elements=volume(tile[name]))
        if basis == "left out":
            result.undecided, peak = result.elements, math.nan
        one = Grades.of(np.full(1, peak), peak, in_detail=False)
        return cls(tile, result, one._replace(histogram=one.histogram * result.elements), basis)

    @property
    def severity(self) -> tuple[bool, bool, bool, float]:
        """What fails the bound is worse than what fails only a sharper test."""
        failed, worst = bool(self.result.failed), self.result.worst
        is_derived = not self.result.stricter_than_op
        return failed, is_derived, self.basis == "bound", worst.excess if worst else 0.0


@dataclass
class TileResult:
    reference: TileReference
    name: str
    got: Array
    derived: Assessment | None = None
    declared: Comparison | None = None

    @property
    def tests(self) -> dict[Test, Comparison]:
        """Those that judge single elements."""
        tests: dict[Test, Comparison] = {"derived": self.derived.elements} if self.derived else {}
        return tests | ({"declared": self.declared} if self.declared else {})

    @property
    def excess(self) -> Array:
        """Each element's error over what it is allowed, by the stricter test. NaN if undecided."""
        xp, excesses = self.reference.xp, [test.excess for test in self.tests.values()]
        return reduce(xp.fmax, excesses or [xp.full_like(xp.array(self.got), math.nan)])

    @property
    def fails_noise_test(self) -> bool:
        return self.derived is not None and self.derived.basis == "noise" and self.derived.fails

    def summary(self) -> TileSummary:
        result, peak = self._result(), max((test.peak for test in self.tests.values()), default=0)
        grades = Grades.of(self.excess, peak, in_detail=bool(result.failed))
        basis = self.derived.basis if self.derived else "bound"
        return TileSummary(self.reference.tile, result, grades, basis)

    def _result(self) -> OutputResult:
        xp, tests = self.reference.xp, self.tests
        result = OutputResult(name=self.name, elements=math.prod(self.got.shape))
        if not tests:
            result.undecided = result.elements
        elif not any(test.all_decided for test in tests.values()):
            undecided = reduce(operator.and_, (xp.isnan(test.excess) for test in tests.values()))
            result.undecided = int(xp.count_nonzero(undecided))
        result.failed = [kind for kind, test in tests.items() if test.fails]
        if result.failed:
            self._add_mismatches(result)
        elif self.derived and self.derived.fails:
            failing = [each for each in self.derived.findings if each.excess > 1]
            result.failed, result.mismatches = [failing[0].test], failing[0].elements
            setattr(result, failing[0].test, str(failing[0]))
        elif format := FORMATS.get(self.reference.call.outputs[self.name].dtype):
            by_element = [each for test in tests.values() if (each := test.resolution(format))]
            by_gain = self.derived.resolution if self.derived else math.inf
            result.resolution = min(by_gain, *by_element) if by_element else None
        return result

    def _add_mismatches(self, result: OutputResult) -> None:
        xp, tests = self.reference.xp, self.tests
        wrong = reduce(operator.or_, (test.excess > 1 for test in tests.values()))
        result.mismatches = int(xp.count_nonzero(wrong))
        test = tests[kind := result.failed[0]]
        worst = int(xp.argmax(xp.astype(test.excess == test.peak, xp.uint8)))
        result.worst = element(self.reference, self.name, self.got, test, kind, worst)
        if kind == "derived":
            result.outside = self._limits_exceeded(test)
        else:
            derived = self.derived or self.reference.assess(self.name, self.got)
            result.stricter_than_op = bool(xp.all((derived.elements.excess <= 1) | ~wrong))

    def _limits_exceeded(self, derived: Comparison) -> list[Limit]:
        if not self.fails_noise_test:
            return ["bound"]
        xp, beyond = self.reference.xp, self.reference.by_bound(self.name, self.got).excess > 1
        found: dict[Limit, Array] = {"bound": beyond, "noise": ~beyond}
        return [limit for limit, where in found.items() if xp.any(where & (derived.excess > 1))]


def element(
    reference: TileReference, name: str, got: Array, test: Comparison, kind: Test, local: int
) -> Element:
    xp = reference.xp
    got_value, wanted, allowed, excess = (
        xp.reshape(xp.broadcast_to(each, got.shape), (-1,))[local].item()
        for each in (got, test.wanted, test.allowed, test.excess)
    )
    wanted = type(got_value)(wanted)  # A declared test holds even an integer in float64.
    index = reference.index(name, local)
    return Element(
        index=index, got=got_value, wanted=wanted, allowed=allowed, excess=excess, test=kind
    )


def worst_tile(summaries: list[TileSummary]) -> TileSummary:
    return max(summaries, key=lambda each: each.severity)


def merged(name: str, summaries: list[TileSummary]) -> OutputResult:
    parts = [each.result for each in summaries]
    failing = [part for part in parts if part.failed]
    worst = (part.worst for part in failing if part.worst)
    resolutions = (part.resolution for part in parts if part.resolution and not failing)
    result = OutputResult(
        name=name,
        elements=sum(part.elements for part in parts),
        resolution=min(resolutions, default=None),
        undecided=sum(part.undecided for part in parts),
        mismatches=sum(part.mismatches for part in parts),
        failed=sorted({kind for part in failing for kind in part.failed}, reverse=True),
        outside=sorted({limit for part in failing for limit in part.outside}),
        worst=max(worst, key=lambda at: (at.test == "derived", at.excess), default=None),
        bias=next((part.bias for part in failing if part.bias), None),
        noise=next((part.noise for part in failing if part.noise), None),
        stricter_than_op=bool(failing) and all(part.stricter_than_op for part in failing),
    )
    result.status = status_of(result)
    if result.undecided == result.elements:
        result.resolution = None
    return result
