"""Judging a kernel's outputs against the reference, tile by tile."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from opgauge.backends.parallel import in_parallel
from opgauge.cases.case import Declared, fill
from opgauge.judge.compare import Comparison, against_bound, against_tolerance
from opgauge.judge.sampling import sampled_tiles
from opgauge.judge.tile_reference import TileReference
from opgauge.reference.ir.evaluation import Tile
from opgauge.reference.ir.graph import Graph
from opgauge.reference.ir.tiling import tiles
from opgauge.reference.numerics.bounded import Expected
from opgauge.reference.numerics.profiles import PORTABLE, Profile
from opgauge.reference.ops.op import graph_of
from opgauge.reports.text import spelt
from opgauge.results import Element, OutputResult, Test
from opgauge.spec.attributes import Float
from opgauge.spec.dtypes import nearest
from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.signature import Call
from opgauge.spec.tiles import widen

_LOOK_ALIKE = 0.01
"""The relative error within which an output is said to match a value that has no bound."""


class Contradiction(Exception):
    """A fixture pins values that no correct kernel can give."""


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

    @cached_property
    def graph(self) -> Graph:
        return graph_of(self.call)

    def reference(self, tile: Tile, thorough: bool = False) -> TileReference:
        return TileReference(self.call, self.graph, self.inputs, tile, self.rules.profile, thorough)

    def expected(self) -> dict[str, Expected]:
        """Every element's value and bound, as whole arrays."""
        whole = {
            name: Expected(np.empty(tensor.shape, _widest(tensor.dtype)), np.empty(tensor.shape))
            for name, tensor in self.call.outputs.items()
        }

        def fill_tile(tile: Tile) -> None:
            reference = self.reference(tile)
            for name, expected in reference.full.items():
                reference.part(name, whole[name].value)[...] = expected.value
                reference.part(name, whole[name].bound)[...] = expected.bound

        in_parallel(fill_tile, self.tiles)
        return whole

    def sample(self, thorough: bool = True) -> dict[str, Expected]:
        """The first tile of each output that has elements."""
        found: dict[str, Expected] = {}
        with np.errstate(all="ignore"):
            for tile in self.tiles:
                found |= self.reference(tile, thorough).quick if tile.keys() - found else {}
        return {name: found[name] for name in self.call.outputs if name in found}

    def judge(self, outputs: Mapping[str, Array]) -> list[OutputResult]:
        """One result for each output given, whose shape and dtype must be right."""
        self.check_pinned()
        results = self._judge(outputs)
        for attr in self.call.op.attrs if any(each.failed for each in results) else ():
            if (
                isinstance(attr, Float)
                and attr.rival
                and self.call.attrs[attr.name] == attr.default
            ):
                results = self._under_rival(attr, outputs, results)
        return results

    def excess(self, name: str, output: Array) -> Array:
        """Each element's error over what it is allowed, by the stricter test. NaN if undecided."""
        whole = np.full(output.shape, np.nan, np.float32)

        def fill_tile(tile: Tile) -> None:
            reference = self.reference(tile)
            part = reference.part(name, whole)
            for test in self._compare(reference, name, output)[1].values():
                np.fmax(part, test.excess, out=part)

        in_parallel(fill_tile, [tile for tile in self.tiles if name in tile])
        return whole

    def first_mismatch(self, name: str, output: Array) -> int | None:
        """The lowest flat index at which a tile has a wrong element."""

        def search(tile: Tile) -> list[int]:
            reference = self.reference(tile)
            wrong = (test.excess > 1 for test in self._compare(reference, name, output)[1].values())
            places = (reference.index(name, int(each.argmax())) for each in wrong if each.any())
            return [int(np.ravel_multi_index(place, output.shape)) for place in places]

        found = in_parallel(search, [tile for tile in self.tiles if name in tile])
        return min((flat for each in found for flat in each), default=None)

    def check_pinned(self) -> list[str]:
        """Notes on pinned values that miss the reference narrowly. Raises `Contradiction`."""
        return [
            f"{np.count_nonzero(disputed)} pinned value(s) of {name}, from index "
            f"{np.argwhere(disputed)[0].tolist()}, miss the reference by more than their own "
            "tolerance but are inside the derived bound, so matching either passes"
            for name, disputed in self._disputed.items()
            if disputed.any()
        ]

    @cached_property
    def tiles(self) -> list[Tile]:
        every = [] if self.call.is_empty else tiles(self.graph, self.inputs)
        if self.overflow is None:
            return every
        return sampled_tiles(every, self.call, self.graph, self.inputs, self.overflow)

    @cached_property
    def _pinned(self) -> dict[str, Array]:
        pinned = {}
        for name, declared in self.declared.items():
            if declared.pinned is not None:
                pinned[name] = np.empty(
                    self.call.outputs[name].shape, _widest(self.call.outputs[name].dtype)
                )
                fill(pinned[name], declared.pinned)
        return pinned

    @cached_property
    def _disputed(self) -> dict[str, Array]:
        disputed = {name: np.zeros(pinned.shape, bool) for name, pinned in self._pinned.items()}

        def check(tile: Tile) -> None:
            reference = replace(self.reference(tile), profile=PORTABLE)
            for name in self._pinned.keys() & tile:
                pinned = nearest(
                    reference.part(name, self._pinned[name]), self.call.outputs[name].dtype
                )
                own = against_tolerance(pinned, reference.rounded(name), self.declared[name], True)
                derived = reference.against_bound(name, pinned)
                if (wrong := ~(own.excess <= 1) & (derived.excess > 1)).any():
                    at = _element(reference, name, pinned, derived, "derived", int(wrong.argmax()))
                    raise Contradiction(
                        f"the fixture contradicts the spec: {name}{at.index} is pinned at "
                        f"{spelt(at.got)}, but the reference is {spelt(at.wanted)} "
                        f"+/- {at.allowed:.2g}"
                    )
                reference.part(name, disputed[name])[...] = own.excess > 1

        in_parallel(check, self.tiles if self._pinned else [])
        return disputed

    def _wants(self, reference: TileReference, name: str) -> Iterator[Array]:
        if name not in self._pinned:
            yield from reference.rounded(name)
            return
        pinned = reference.part(name, self._pinned[name])
        yield nearest(pinned, self.call.outputs[name].dtype)
        yield pinned
        for value in reference.rounded(name):
            yield np.where(reference.part(name, self._disputed[name]), value, pinned)

    def _judge(self, outputs: Mapping[str, Array]) -> list[OutputResult]:
        wanted = [tile for tile in self.tiles if tile.keys() & outputs]
        # Reshaping copies an array that is not contiguous, so it is done only once.
        shaped = {
            name: a.reshape(self.graph.shape_of(name)) for name, a in outputs.items() if a.size
        }
        parts = in_parallel(partial(self._judge_tile, shaped, False), wanted)
        if len(parts) > 1 and any(each.undecided for part in parts for each in part.values()):
            # Otherwise tiles that pass the quick bound could vouch for like tiles that are
            # wrong, and that the full bound leaves undecided.
            parts = in_parallel(partial(self._judge_tile, shaped, True), wanted)
        return [_merged(name, [part[name] for part in parts if name in part]) for name in outputs]

    def _under_rival(
        self, attr: Float, outputs: Mapping[str, Array], results: list[OutputResult]
    ) -> list[OutputResult]:
        call = replace(self.call, attrs=self.call.attrs | {attr.name: attr.rival})
        rival = Judge(call, self.inputs, rules=Rules(self.rules.profile), overflow=self.overflow)
        theirs = rival._judge(outputs)
        if any(each.failed for each in theirs):
            return results
        if self.admits_rivals and not any(each.undecided for each in theirs):
            return theirs
        if self.overflow:  # What follows needs every element's value.
            return results
        expected = rival.expected()
        for result in results:
            got, value = outputs[result.name].astype(float), expected[result.name].value
            if result.failed and np.allclose(got, value, _LOOK_ALIKE, 0):
                result.diagnosis.append(
                    f"matches {attr.name} = {attr.rival:g}, the default in another definition of "
                    f"this op; this case pins the one with {attr.default:g}"
                )
        return results

    def _judge_tile(
        self, outputs: Mapping[str, Array], thorough: bool, tile: Tile
    ) -> dict[str, OutputResult]:
        reference = self.reference(tile, thorough=thorough)
        return {
            name: self._summarize(reference, name, *self._compare(reference, name, output))
            for name, output in outputs.items()
            if name in tile
        }

    def _compare(
        self, reference: TileReference, name: str, output: Array
    ) -> tuple[Array, dict[Test, Comparison]]:
        got = widen(reference.part(name, output), _widest(output.dtype.name))
        declared = self.declared.get(name, Declared())
        if declared.regenerated and self.rules.is_wider_than_default:
            declared = replace(declared, tolerance=None, rel_tolerance=None)
        nan_binds = declared.allow_nan or name in self._pinned
        tests: dict[Test, Comparison] = {}
        if self.rules.tolerance != "declared":
            tests["derived"] = reference.against_bound(name, got)
        if self.rules.tolerance != "derived" and (declared.has_tolerance or nan_binds):
            wants = self._wants(reference, name)
            tests["declared"] = against_tolerance(got, wants, declared, nan_binds)
        return got, tests

    def _summarize(
        self, reference: TileReference, name: str, got: Array, tests: dict[Test, Comparison]
    ) -> OutputResult:
        result = OutputResult(name=name, elements=got.size)
        if not any(test.all_decided for test in tests.values()):
            undecided = [np.ones(got.shape, bool), *(np.isnan(t.excess) for t in tests.values())]
            result.undecided = int(np.all(undecided, 0).sum())
        result.failed = [kind for kind, test in tests.items() if test.fails]
        if not result.failed:
            if "derived" in tests and (bias := reference.bias(name, got, tests["derived"])):
                result.failed, result.mismatches = ["bias"], bias.elements
                result.bias = (
                    f"they imply a {bias.statistic} that is off by {bias.error:+.2g}, "
                    f"and rounding explains +/-{bias.allowed:.2g}"
                )
            return result
        wrong = np.any([test.excess > 1 for test in tests.values()], 0)
        result.mismatches = int(wrong.sum())
        test = tests[kind := result.failed[0]]
        result.worst = _element(reference, name, got, test, kind, int(np.nanargmax(test.excess)))
        dtype = self.call.outputs[name].dtype
        result.worst_case_rejects = against_bound(got, reference.worst_case[name], dtype).fails
        if kind == "declared":
            inside = reference.against_bound(name, got).excess <= 1
            result.stricter_than_op = bool(np.all(inside | ~wrong))
        return result


def _element(
    reference: TileReference, name: str, got: Array, test: Comparison, kind: Test, local: int
) -> Element:
    got_value, wanted, allowed, excess = (
        np.broadcast_to(each, got.shape).flat[local].item()
        for each in (got, test.wanted, test.allowed, test.excess)
    )
    wanted = type(got_value)(wanted)  # A declared test holds even an integer in float64.
    index = reference.index(name, local)
    return Element(
        index=index, got=got_value, wanted=wanted, allowed=allowed, excess=excess, test=kind
    )


def _widest(dtype: str) -> str:
    return "float64" if dtype in FORMATS else dtype


def _merged(name: str, parts: list[OutputResult]) -> OutputResult:
    failing = [part for part in parts if part.failed]
    worst = (part.worst for part in failing if part.worst)
    return OutputResult(
        name=name,
        elements=sum(part.elements for part in parts),
        undecided=sum(part.undecided for part in parts),
        mismatches=sum(part.mismatches for part in parts),
        failed=sorted({kind for part in failing for kind in part.failed}, reverse=True),
        worst=max(worst, key=lambda at: (at.test == "derived", at.excess), default=None),
        worst_case_rejects=any(part.worst_case_rejects for part in failing),
        bias=next((part.bias for part in failing if part.bias), None),
        stricter_than_op=bool(failing) and all(part.stricter_than_op for part in failing),
    )
