"""Running planted bugs on cases: which are caught, and why the others are not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from opgauge.cases.case import Case
from opgauge.judge.judge import Judge, Rules
from opgauge.judge.tile_reference import TileReference
from opgauge.judge.verdict import verdict
from opgauge.planted.catalogue import Planted
from opgauge.planted.changes import differ
from opgauge.planted.simulation import DoesNotApply, Outputs, Simulation, TooSmall
from opgauge.reference.ir.evaluation import Tile
from opgauge.reference.numerics.profiles import PLATFORM, Profile
from opgauge.spec.formats import Array


@dataclass
class Survival:
    """What was seen of a bug on the cases that did not catch it."""

    too_small: bool = False
    planted: bool = False
    changed: bool = False
    closest: float = np.nan
    """The largest error of an element that it changed, as a share of what is allowed."""

    @property
    def reason(self) -> str:
        if self.changed and np.isnan(self.closest):
            return "changes only elements that have no bound"
        if self.changed:
            return f"its largest error is {self.closest:.0%} of the bound"
        if self.planted:
            return "changes no output"
        return "needs a larger case" if self.too_small else "no case has what it acts on"


@dataclass
class Score:
    caught: dict[Planted, str] = field(default_factory=dict)
    """By the smallest case that catches it."""
    survivors: dict[Planted, Survival] = field(default_factory=dict)


class Trial:
    """One case, whose inputs, right outputs and reference are each made once, if at all."""

    def __init__(self, case: Case, profile: Profile = PLATFORM) -> None:
        self.case, self._rules = case, Rules(profile)
        self.right = Simulation.of(case.call, _Inputs(case))

    @cached_property
    def judge(self) -> "_Remembering":
        case, inputs = self.case, dict(self.right.inputs)
        is_generated = case.spec is None
        return _Remembering(
            case.call, inputs, case.declared, self._rules, is_generated, case.overflow
        )

    def rejects(self, outputs: Outputs) -> bool:
        return verdict(self.judge.judge(outputs))[0] == "fail"

    def _rejects_a_change(self, changed: Outputs) -> bool:
        """A case that rejects only what a right kernel gives too has not caught the bug."""
        for tile in self.judge.tiles:
            part = self.judge.reference(tile).part
            touched = {
                name: wrong
                for name, wrong in changed.items()
                if name in tile and differ(part(name, wrong), part(name, self.right.outputs[name]))
            }
            if touched and verdict(self.judge.of_tile(tile).judge(touched))[0] == "fail":
                return True
        return False

    def catches(self, bug: Planted, seen: Survival) -> bool:
        try:
            outputs = bug.run(self.right)
        except DoesNotApply as refusal:
            seen.too_small |= isinstance(refusal, TooSmall)
            return False
        seen.planted = True
        changed = {name: y for name, y in outputs.items() if differ(y, self.right.outputs[name])}
        if changed and self._rejects_a_change(changed):
            return True
        for name, wrong in changed.items():
            excess = self.judge.excess(name, wrong)[wrong != self.right.outputs[name]]
            seen.changed |= bool(excess.size)
            seen.closest = float(np.fmax.reduce(excess, initial=seen.closest))
        return False


def score(bugs: Sequence[Planted], cases: Iterable[Case]) -> Score:
    found = Score(survivors={bug: Survival() for bug in bugs})
    for case in sorted(cases, key=lambda case: case.call.nbytes):
        if found.survivors and not case.call.is_empty:
            trial = Trial(case)
            for bug, seen in list(found.survivors.items()):
                if trial.catches(bug, seen):
                    found.caught[bug] = case.name
                    del found.survivors[bug]
    return found


def by_dtype(cases: Iterable[Case]) -> dict[str, list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[case.call.dtype].append(case)
    return dict(groups)


@dataclass
class _Remembering(Judge):
    """Keeps each tile's reference, which a judge of one kernel drops to save memory."""

    _references: dict[int, TileReference] = field(default_factory=dict)

    def reference(self, tile: Tile) -> TileReference:
        return self._references.setdefault(id(tile), super().reference(tile))

    def of_tile(self, tile: Tile) -> Judge:
        self.check_pinned()  # On every tile, since a copy keeps what that finds.
        narrowed = copy(self)
        narrowed.tiles = [tile]
        return narrowed


class _Inputs(Mapping[str, Array]):
    """Made when first read, since most bugs that are left need only a shape to pass a case by."""

    def __init__(self, case: Case) -> None:
        self._case = case

    @cached_property
    def _made(self) -> dict[str, Array]:
        return self._case.make_inputs()

    def __getitem__(self, name: str) -> Array:
        return self._made[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._case.call.inputs)

    def __len__(self) -> int:
        return len(self._case.call.inputs)
