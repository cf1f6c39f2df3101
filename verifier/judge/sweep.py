"""One pass over the tiles of some outputs, in which each gets only the tests that it needs."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from opgauge.judge.screen import Screened
from opgauge.judge.tile_reference import Basis
from opgauge.judge.tile_result import TileSummary
from opgauge.reference.ir.evaluation import Tile
from opgauge.spec.formats import Array

if TYPE_CHECKING:
    from opgauge.judge.judge import Judge

Found: TypeAlias = dict[str, TileSummary]
"""For the outputs that one tile holds."""


@dataclass
class Sweep:
    judge: "Judge"
    outputs: Mapping[str, Array]
    native: Mapping[str, Array]
    until_failure: bool
    _stopped: set[str] = field(default_factory=set)
    _too_noisy: set[str] = field(default_factory=set)
    _of_samples: list[Found] = field(default_factory=list)
    _screened: dict[int, dict[str, Screened] | None] = field(default_factory=dict)

    def run(self) -> list[Found]:
        judge = self.judge
        samples, rest = judge.apart([tile for tile in judge.tiles if tile.keys() & self.outputs])
        jobs = [lambda: self._of_samples.extend(map(self._in_full, samples))]
        if samples and rest and judge.screen:
            # One tile shows whether the screen suits this kernel. The rest run beside the members.
            judge.on_each(self._screen, rest[:1])
            if self._screened.get(id(rest[0])):
                jobs += [partial(self._screen, tile) for tile in rest[1:]]
        judge.on_each(operator.call, jobs)
        return self._of_samples + judge.on_each(self._settle, rest)

    def _screen(self, tile: Tile) -> None:
        if self.judge.screen and (tile.keys() & self.outputs) - self._stopped:
            self._screened[id(tile)] = self.judge.screen(self.judge.reference(tile), self.outputs)

    def _settle(self, tile: Tile) -> Found:
        found = {}
        for name, screened in (self._screened.get(id(tile)) or {}).items():
            if (basis := self._basis(name, screened)) is None:
                return self._in_full(tile)
            found[name] = TileSummary.of_screened(name, tile, screened.peak, basis)
        return found or self._in_full(tile)

    def _basis(self, name: str, screened: Screened) -> Basis | None:
        """A screened tile has no resolution, so it is of use only if the sample has one."""
        sample = next((each[name].result for each in self._of_samples if name in each), None)
        if sample is None or not (sample.failed or (sample.resolution or 1) < 1):
            return None
        if screened.is_well_rounded or screened.peak < self.judge.share_allowed(name):
            return "bound"
        return "left out" if name in self._too_noisy else None

    def _in_full(self, tile: Tile) -> Found:
        reference, found = self.judge.reference(tile), {}
        for name in (each for each in self.outputs if each in tile and each not in self._stopped):
            compared = self.judge.compare(
                reference,
                name,
                self.outputs[name],
                self.native.get(name),
                name in self._too_noisy,
                self.until_failure,
            )
            found[name] = compared.summary()
            if self.until_failure and found[name].result.failed:
                self._stopped.add(name)
            if compared.fails_noise_test and reference is self.judge.samples()[name]:
                self._too_noisy.add(name)
        return found
