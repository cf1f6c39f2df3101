"""The reference for one tile of a case, in as much detail as its comparison needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from opgauge.judge.compare import Comparison, against_bound
from opgauge.reference.bias import Bias, find_bias
from opgauge.reference.bounded import Bounded, Expected
from opgauge.reference.graph import Graph
from opgauge.reference.profiles import Profile
from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.signature import Call
from opgauge.spec.tiles import Tile, cut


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
        dtype = FORMATS[self.call.outputs[name].dtype]
        yield dtype.round(self.quick[name].value)
        for graph in self.graph.rounding_variants(self.profile.insists):
            yield dtype.round(self._evaluate(graph, Bounded(self.profile, False))[name].value)

    def against_bound(self, name: str, got: Array) -> Comparison:
        dtype = FORMATS[self.call.outputs[name].dtype]
        comparison = against_bound(got, self.quick[name], dtype)
        return against_bound(got, self.full[name], dtype) if comparison.fails else comparison

    def bias(self, name: str, got: Array, derived: Comparison) -> Bias | None:
        if self.call.outputs[name].dtype != "float32":
            return None
        return find_bias(
            self.graph, self.inputs, self.tile, name, got, derived.excess, self.profile
        )

    def part(self, name: str, output: Array) -> Array:
        """A view of this tile of a whole output."""
        return cut(output.reshape(self.graph.shape_of(name)), self.tile)

    def index(self, name: str, local: int) -> list[int]:
        """Where this tile's element number `local` lies in the whole output."""
        frame = self.graph.shape_of(name)
        within = np.unravel_index(local, self.quick[name].value.shape)
        starts = [part.start for part in self.tile[len(self.tile) - len(frame) :]]
        flat = np.ravel_multi_index(tuple(np.add(within, starts)), frame) if frame else 0
        return [int(i) for i in np.unravel_index(flat, self.call.outputs[name].shape)]

    def _under(self, profile: Profile, thorough: bool) -> dict[str, Expected]:
        if (key := (profile, thorough)) not in self._known:
            self._known[key] = self._evaluate(self.graph, Bounded(profile, thorough))
        return self._known[key]

    def _evaluate(self, graph: Graph, arithmetic: Bounded) -> dict[str, Expected]:
        balls = graph.evaluate(arithmetic, self.inputs, self.tile)
        types = self.call.outputs
        return {name: arithmetic.store(ball, types[name].dtype) for name, ball in balls.items()}
