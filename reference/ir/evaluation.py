"""Evaluating regions of a graph's steps, and nothing that they do not depend on."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from opgauge.reference.ir.graph import Graph
from opgauge.reference.ir.primitive import Step, Surroundings
from opgauge.reference.ir.regions import Region, cut, extents, volume, whole, with_whole
from opgauge.spec.formats import Array, Shape

Value = TypeVar("Value")
Part: TypeAlias = tuple[int, Region]
"""A region of the step with this number."""
Tile: TypeAlias = Mapping[str, Region]
"""A region of each of some outputs."""


class Arithmetic(Protocol[Value]):
    """A way to compute, which picks one of each primitive's rules."""

    def apply(self, step: Step, operands: list[Value], params: Mapping[str, Any]) -> Value: ...

    def load(self, stored: Array) -> Value: ...

    def move(self, movement: Callable[[Array], Array], value: Value) -> Value: ...

    def plain(self, value: Value) -> Array:
        """An integer result, as a NumPy array."""


class Task(NamedTuple):
    """One evaluation of a step, from which the `wanted` regions are cut."""

    step: Step
    region: Region
    operands: list[Part]
    params: Mapping[str, Any]
    wanted: list[Region]


def evaluate(
    graph: Graph,
    arithmetic: Arithmetic[Value],
    inputs: Mapping[str, Array],
    tile: Tile | None = None,
) -> dict[str, Value]:
    """One tile, or else the whole of every output."""
    tile = tile or {name: whole(graph.shape_of(name)) for name in graph.outputs}
    parts = [(graph.outputs[name], region) for name, region in tile.items()]
    return dict(zip(tile, Evaluation(graph, arithmetic, inputs).values(parts), strict=True))


@dataclass
class Evaluation(Generic[Value]):
    graph: Graph
    arithmetic: Arithmetic[Value]
    inputs: Mapping[str, Array]
    around: Surroundings | None = None
    """Where to look up indices, if not in this evaluation's own results."""
    _peeked: dict[Part, Value] = field(default_factory=dict)

    def values(self, parts: list[Part]) -> list[Value]:
        return self.perform(self.plan(parts), parts)

    def perform(self, tasks: list[Task], parts: list[Part]) -> list[Value]:
        uses = Counter([*parts, *(part for task in tasks for part in task.operands)])
        live = dict(self._peeked)
        for task in tasks:
            result = self._perform(task, [live[part] for part in task.operands])
            for part in task.operands:
                uses[part] -= 1
                if not uses[part]:  # Freeing it now bounds the memory and keeps caches warm.
                    del live[part]
            for region in task.wanted:
                live[task.step.number, region] = self._crop(result, task.region, region)
        return [live[part] for part in parts]

    def plan(self, parts: Iterable[Part]) -> list[Task]:
        """Work back from `parts` to the inputs. The tasks come in the order to perform them."""
        wanted: dict[int, dict[Region, None]] = defaultdict(dict)
        for number, region in parts:
            wanted[number][region] = None
        tasks = []
        for step in reversed(self.graph.steps[: max(wanted) + 1]):
            fresh = [
                each for each in wanted[step.number] if (step.number, each) not in self._peeked
            ]
            for region, served in _shared(step, fresh).items():
                operands, params = [], step.params
                if volume(region):
                    regions, params = step.primitive.needs(step, region, self.around or self)
                    pairs = zip(step.args, regions, strict=True)
                    operands = [(arg, needed) for arg, needed in pairs if needed is not None]
                tasks.append(Task(step, region, operands, params, served))
                for arg, needed in operands:
                    wanted[arg][needed] = None
        return tasks[::-1]

    def peek(self, number: int, region: Region) -> Array:
        if (part := (number, region)) not in self._peeked:
            [self._peeked[part]] = self.values([part])
        return self.arithmetic.plain(self._peeked[part])

    def _perform(self, task: Task, operands: list[Value]) -> Value:
        if not volume(task.region):
            dtype = task.step.dtype if np.dtype(task.step.dtype).kind in "biu" else "float32"
            return self.arithmetic.load(np.zeros(extents(task.region), dtype))
        return self.arithmetic.apply(task.step, operands, task.params)

    def _crop(self, value: Value, held: Region, wanted: Region) -> Value:
        """Wherever the two regions differ, `held` spans the whole axis."""
        if held == wanted:
            return value
        local = tuple(range(len(w)) if w == h else w for h, w in zip(held, wanted, strict=True))
        return self.arithmetic.move(lambda array: cut(array, local), value)


def _shared(step: Step, wanted: list[Region]) -> dict[Region, list[Region]]:
    """The regions to evaluate, each with the wanted ones that it holds."""
    # An axis of one element may be asked for several times over, which no primitive need know.
    axes = [*step.primitive.whole_axes(step), *(a for a, n in enumerate(step.shape) if n == 1)]
    groups: dict[Region, list[Region]] = defaultdict(list)
    for region in wanted:
        groups[with_whole(region, step.shape, axes) if axes and volume(region) else region].append(
            region
        )
    if len(groups) > 1 and volume(hull := _hull(groups, step.shape)) <= sum(map(volume, groups)):
        return {hull: wanted}
    return groups


def _hull(regions: Iterable[Region], shape: Shape) -> Region:
    by_axis = zip(shape, zip(*regions, strict=True), strict=True)
    return tuple(spans[0] if len(set(spans)) == 1 else range(extent) for extent, spans in by_axis)
