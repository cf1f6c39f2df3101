"""Judging a kernel's outputs against the reference, tile by tile."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Lock
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from opgauge.backends.parallel import in_parallel
from opgauge.cases.case import Declared
from opgauge.judge.compare import against_tolerance
from opgauge.judge.pinned import Pinned, pinned_values
from opgauge.judge.sampling import sampled_tiles
from opgauge.judge.screen import Screen
from opgauge.judge.second_chances import reconsidered
from opgauge.judge.sweep import Sweep
from opgauge.judge.tile_reference import Assessment, TileReference
from opgauge.judge.tile_result import TileResult, TileSummary, merged, worst_tile
from opgauge.judge.well_rounded import is_well_rounded
from opgauge.reference.eager import with_eager_roundings
from opgauge.reference.ir.evaluation import Tile
from opgauge.reference.ir.graph import Graph
from opgauge.reference.ir.tiling import tiles
from opgauge.reference.numerics.bounded import Expected
from opgauge.reference.numerics.plain import Plain
from opgauge.reference.numerics.profiles import PORTABLE, Profile
from opgauge.reference.ops.op import graph_of, only_moves, op_of
from opgauge.results import OutputResult
from opgauge.spec.arrays import Namespace
from opgauge.spec.dtypes import widest
from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import Array
from opgauge.spec.signature import Call

Item = TypeVar("Item")
Found = TypeVar("Found")
ByTile: TypeAlias = dict[str, list[TileSummary]]

_AS_TIGHT = 0.5
"""If the noise test allows this share of the bound, a large output is spared its cost."""
_BUFFER = 512
"""NumPy copies a broadcast operand if its rows are shorter than this many elements. With its own
8,192, most rows take twice as long."""


@dataclass(frozen=True)
class Rules:
    profile: Profile = PORTABLE
    tolerance: Literal["both", "derived", "declared"] = "both"

    @property
    def is_wider_than_default(self) -> bool:
        return self.profile.exceeds_portable


@dataclass
class Judge:
    """Knows what one call on one set of inputs should give."""

    call: Call
    inputs: Mapping[str, Array]
    declared: Mapping[str, Declared] = field(default_factory=dict)
    rules: Rules = field(default_factory=Rules)
    admits_rivals: bool = False
    """Whether an attribute's default may also be that of another definition of the op."""
    overflow: int | None = None
    """For a huge case, where an offset overflows. Only a sample of its tiles is judged."""
    only: Tile | None = None
    """One tile to judge, in place of them all."""
    rounds_everywhere: bool = False
    _lock: Lock = field(default_factory=Lock, init=False, repr=False, compare=False)

    @cached_property
    def graph(self) -> Graph:
        return graph_of(self.call)

    @cached_property
    def model(self) -> Graph:
        """The graph, with a step for each rounding that a kernel in half precision may add."""
        dtypes = {name: tensor.dtype for name, tensor in self.call.outputs.items()}
        return with_eager_roundings(self.graph, dtypes, self.rounds_everywhere)

    @property
    def xp(self) -> Namespace:
        """The reference is computed where the inputs are."""
        return Plain.beside(self.inputs).xp

    def reference(self, tile: Tile) -> TileReference:
        kept = (each for each in self._samples.values() if each.tile is tile)
        return next(kept, None) or self._new_reference(tile)

    def expected(self, noise: bool = True) -> dict[str, Expected]:
        """Every element's value and allowance, as whole arrays on the host.

        Without `noise` the allowance is the bound alone, which is far quicker to find.
        """
        whole = {}
        for name, tensor in self.call.outputs.items():
            try:
                values = np.empty(tensor.shape, widest(tensor.dtype))
                whole[name] = Expected(values, np.empty(tensor.shape))
            except MemoryError:
                raise InvalidInput(f"{name} is {tensor}, too large for the memory here") from None

        def fill_tile(tile: Tile) -> None:
            reference = self.reference(tile)
            for name in tile:
                expected = reference.bounded[name]
                if noise and (shares.get(name, 0.0) < _AS_TIGHT or expected.undecided is not None):
                    expected = reference.expected(name)
                reference.part(name, whole[name].value)[...] = self.xp.on_host(expected.value)
                reference.part(name, whole[name].bound)[...] = self.xp.on_host(expected.bound)

        shares = self._clear_below if noise else {}
        self._on_tiles(fill_tile, self.tiles)
        return whole

    def samples(self) -> dict[str, TileReference]:
        """The first tile of each output that has elements. It always gets the noise test."""
        return {name: self._samples[name] for name in self.call.outputs if name in self._samples}

    def judge(self, outputs: Mapping[str, Array]) -> list[OutputResult]:
        """One result for each output given, whose shape and dtype must be right."""
        outputs = self.arranged(outputs)
        return self.concluded(outputs, self.by_tile(outputs))

    def concluded(self, outputs: Mapping[str, Array], by_tile: ByTile) -> list[OutputResult]:
        """The results, once a failure has had its second chances."""
        results = reconsidered(self, outputs, [merged(name, by_tile[name]) for name in outputs])
        for result in (each for each in results if each.worst):
            reference = self.reference(worst_tile(by_tile[name := result.name]).tile)
            with np.errstate(all="ignore"):
                result.worst_case_rejects = reference.worst_case_rejects(name, outputs[name])
        caveats = (step.primitive.caveat(step) for step in self.graph.steps)
        for result in results[:1]:
            result.notes += dict.fromkeys(filter(None, caveats))
        return results

    def arranged(self, outputs: Mapping[str, Array]) -> Mapping[str, Array]:
        """In the formula's order, if the op lets a kernel choose another."""
        arrange = op_of(self.call).arrange
        return arrange(self.call, self.inputs, outputs) if arrange and outputs else outputs

    def by_tile(
        self,
        outputs: Mapping[str, Array],
        native: Mapping[str, Array] | None = None,
        until_failure: bool = False,
    ) -> ByTile:
        """Of arranged outputs. `native` is what the user's own reference gave."""

        def shaped(arrays: Mapping[str, Array]) -> dict[str, Array]:
            """Reshaping copies an array that is not contiguous, so it is done only once."""
            filled = (name for name in outputs if self.call.outputs[name].size)
            return {name: arrays[name].reshape(self.graph.shape_of(name)) for name in filled}

        self.check_pinned()
        if native:
            _ = self._clear_below  # Judging it runs more members on the samples.
        parts = Sweep(self, shaped(outputs), shaped(native) if native else {}, until_failure).run()
        return {name: [part[name] for part in parts if name in part] for name in outputs}

    def not_failing(
        self, outputs: Mapping[str, Array], native: Mapping[str, Array] | None = None
    ) -> list[OutputResult]:
        """The results of those outputs that do not fail, with no second chance."""
        by_tile = self.by_tile(outputs, native, until_failure=True)
        return [each for name in outputs if not (each := merged(name, by_tile[name])).failed]

    def excess(self, name: str, output: Array) -> Array:
        """Each element's error over what it is allowed, by the stricter test. NaN if undecided."""
        whole = np.full(output.shape, np.nan, np.float32)

        def fill_tile(tile: Tile) -> None:
            reference = self.reference(tile)
            excess = self.compare(reference, name, output).excess
            reference.part(name, whole)[...] = self.xp.on_host(excess)

        self._on_tiles(fill_tile, [tile for tile in self.tiles if name in tile])
        return whole

    def clear_unspecified(self, outputs: Mapping[str, Array]) -> list[str]:
        """Set to 0 the elements that may hold anything, and name the outputs that have some."""
        names = [] if self.call.is_empty else [n for n in self.graph.unspecified if n in outputs]
        for name in names:
            for tile in (each for each in self._every_tile if name in each):
                reference = TileReference(self.call, self.graph, self.inputs, tile, PORTABLE)
                free = self.xp.on_host(reference.unspecified(name))
                reference.part(name, outputs[name])[free] = 0
        return names

    def check_pinned(self) -> list[str]:
        """Notes on pinned values that miss the reference narrowly. Raises `Contradiction`."""
        return self._pinned.notes()

    def share_allowed(self, name: str) -> float:
        """Of the bound, by the noise test on this output's sample."""
        with self._lock:
            return self._clear_below.get(name, 0.0)

    def apart(self, tiles: Sequence[Tile]) -> tuple[list[Tile], list[Tile]]:
        """The samples, which must go first since the others consult them, and the others."""
        samples = {id(each.tile) for each in self._samples.values()}
        return [t for t in tiles if id(t) in samples], [t for t in tiles if id(t) not in samples]

    def on_each(self, work: Callable[[Item], Found], items: Sequence[Item]) -> list[Found]:
        """In parallel, on the host."""

        def tuned(item: Item) -> Found:
            with np.errstate(all="ignore"):  # Leaving it restores the size of the buffers too.
                np.setbufsize(_BUFFER)
                return work(item)

        return in_parallel(tuned, items) if self.xp.is_on_host else [*map(tuned, items)]

    @cached_property
    def screen(self) -> Screen | None:
        if self.rules.tolerance == "declared" or self._pinned.values:
            return None
        is_declared = self.rules.tolerance != "derived"
        declared = {n: self._declared(n) if is_declared else Declared() for n in self.call.outputs}
        return Screen.of(self.model, declared)

    @cached_property
    def tiles(self) -> list[Tile]:
        if self.only:
            return [self.only]
        if self.overflow is None:
            return self._every_tile
        return sampled_tiles(self._every_tile, self.call, self.graph, self.inputs, self.overflow)

    @cached_property
    def _every_tile(self) -> list[Tile]:
        return [] if self.call.is_empty else tiles(self.graph, self.inputs)

    @cached_property
    def _pinned(self) -> Pinned:
        values = pinned_values(self.call, self.declared)
        self.clear_unspecified(values)
        pinned = Pinned(self.arranged(values), self.declared)
        tiles = self.tiles if values else []
        self.on_each(lambda tile: pinned.check(self._new_reference(tile, PORTABLE)), tiles)
        return pinned

    @cached_property
    def _samples(self) -> dict[str, TileReference]:
        samples: dict[str, TileReference] = {}
        for tile in self.tiles:
            if tile.keys() - samples:
                samples |= dict.fromkeys(tile, self._new_reference(tile))
        return samples

    @cached_property
    def _clear_below(self) -> dict[str, float]:
        """The share of the bound that the noise test allows on each output's sample.

        Another tile whose errors all stay below that share would most likely pass it too.
        """
        if len(self.tiles) == len({id(each) for each in self._samples.values()}):
            return {}
        with np.errstate(all="ignore"):
            return {name: sample.share_allowed(name) for name, sample in self._samples.items()}

    @cached_property
    def _computes(self) -> bool:
        return not only_moves(self.call)

    def _new_reference(self, tile: Tile, profile: Profile | None = None) -> TileReference:
        profile = replace(profile or self.rules.profile, computes=self._computes)
        return TileReference(self.call, self.model, self.inputs, tile, profile)

    def _declared(self, name: str) -> Declared:
        declared = self.declared.get(name, Declared())
        if declared.regenerated and self.rules.is_wider_than_default:
            return replace(declared, tolerance=None, rel_tolerance=None)
        return declared

    def _on_tiles(self, work: Callable[[Tile], None], tiles: Sequence[Tile]) -> None:
        samples, rest = self.apart(tiles)
        for some in (*([tile] for tile in samples), rest):
            self.on_each(work, some)

    def _assess(
        self, reference: TileReference, name: str, got: Array, too_noisy: bool, in_haste: bool
    ) -> Assessment:
        """With no more of the noise test than the verdict needs, unless this is the sample."""
        first, is_sample = reference.by_bound(name, got), reference is self._samples[name]
        is_enough = first.all_decided or in_haste or not is_sample
        if (first.fails and is_enough) or not reference.has_noise_test(name):
            return Assessment(first)
        share = self.share_allowed(name)  # On a sample too, before more members are run there.
        if not is_sample and (cleared := reference.cleared(name, got, first, share)):
            return Assessment(cleared)
        if too_noisy:
            return Assessment(first.only_mismatches(), basis="left out")
        if not is_sample and first.all_decided and is_well_rounded(reference, name, got):
            return Assessment(first)
        return reference.assess(name, got, first)

    def compare(
        self,
        reference: TileReference,
        name: str,
        output: Array,
        native: Array | None = None,
        too_noisy: bool = False,
        in_haste: bool = False,
    ) -> TileResult:
        found = TileResult(reference, name, got := reference.values(name, output))
        declared = self._declared(name)
        is_settled = declared.has_tolerance or all(
            s.primitive.settles_nan for s in self.graph.steps
        )
        nan_binds = (declared.allow_nan and is_settled) or name in self._pinned.values
        if self.rules.tolerance != "declared":
            found.derived = self._assess(reference, name, got, too_noisy, in_haste)
            if native is not None and found.derived.fails:
                theirs = reference.values(name, native)
                if reference.assess(name, theirs).fails:
                    found.derived = reference.assess_beside(name, got, theirs)
        if self.rules.tolerance != "derived" and (declared.has_tolerance or nan_binds):
            wants = self._pinned.wants(reference, name)
            found.declared = against_tolerance(got, wants, declared, nan_binds)
        return found
