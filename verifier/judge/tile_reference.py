"""The reference for one tile of a case, in as much detail as its comparison needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from opgauge.judge.bias import Bias, find_bias
from opgauge.judge.compare import Comparison, against_bound
from opgauge.reference.ir.evaluation import Tile, evaluate
from opgauge.reference.ir.graph import Graph
from opgauge.reference.ir.regions import cut, extents, indices
from opgauge.reference.numerics.bounded import Bounded, Expected
from opgauge.reference.numerics.profiles import Profile
from opgauge.spec.dtypes import nearest
from opgauge.spec.formats import Array
from opgauge.spec.signature import Call


@dataclass
class TileReference:
    """Most tiles pass the quick bound and need nothing else."""

    call: Call
    graph: Graph
    inputs: Mapping[str, Array]
    tile: Tile
    profile: Profile
    thorough: bool = False
    # Not cached_property, whose lock in Python 3.11 would let one tile run at a time.
    _known: dict[tuple[Profile, bool], dict[str, Expected]] = field(default_factory=dict)

    @property
    def quick(self) -> dict[str, Expected]:
        return self._under(self.profile, self.thorough)

    @property
    def full(self) -> dict[str, Expected]:
        return self._under(self.profile, thorough=True)

    @property
    def worst_case(self) -> dict[str, Expected]:
        return self._under(self.profile.worst_case(), thorough=True)

    def rounded(self, name: str) -> Iterator[Array]:
        """The output rounded to its dtype: as written, then with other permitted roundings."""
        dtype = self.call.outputs[name].dtype
        yield nearest(self.quick[name].value, dtype)
        for graph in _rounding_variants(self.graph, self.profile):
            yield nearest(self._evaluate(graph, Bounded(self.profile, False))[name].value, dtype)

    def against_bound(self, name: str, got: Array) -> Comparison:
        dtype = self.call.outputs[name].dtype
        comparison = against_bound(got, self.quick[name], dtype)
        return against_bound(got, self.full[name], dtype) if comparison.fails else comparison

    def bias(self, name: str, got: Array, derived: Comparison) -> Bias | None:
        if self.call.outputs[name].dtype != "float32":
            return None
        part = self.graph.outputs[name], self.tile[name]
        return find_bias(self.graph, self.inputs, part, got, derived.excess, self.profile)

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

    def _under(self, profile: Profile, thorough: bool) -> dict[str, Expected]:
        if (key := (profile, thorough)) not in self._known:
            self._known[key] = self._evaluate(self.graph, Bounded(profile, thorough))
        return self._known[key]

    def _evaluate(self, graph: Graph, arithmetic: Bounded) -> dict[str, Expected]:
        balls = evaluate(graph, arithmetic, self.inputs, self.tile)
        types = self.call.outputs
        return {name: arithmetic.store(ball, types[name].dtype) for name, ball in balls.items()}


def _rounding_variants(graph: Graph, profile: Profile) -> Iterator[Graph]:
    """The graph with every other choice of the roundings that a kernel may leave out."""
    free = [
        step
        for step in graph.steps
        if step.primitive.name == "round"
        and not (step.params["required"] and profile.insists(step.params["to"]))
    ]
    for choice in product((False, True), repeat=len(free)):
        steps = list(graph.steps)
        for step, applied in zip(free, choice, strict=True):
            steps[step.number] = step.with_params(applied=applied)
        if tuple(steps) != graph.steps:
            yield replace(graph, steps=tuple(steps))
