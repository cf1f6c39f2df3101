"""Choosing tiles of the outputs that take little memory and repeat little work."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from opgauge.reference.ir.evaluation import Evaluation, Tile
from opgauge.reference.ir.graph import Graph
from opgauge.reference.ir.regions import Region, volume, whole
from opgauge.reference.numerics.plain import Plain
from opgauge.spec.formats import Array, Shape
from opgauge.spec.tiles import TILE_ELEMENTS, tile_extents

_USUAL_PEAK = 2 * TILE_ELEMENTS
"""An input may well be twice its output, as a gated activation's is."""
_HIGHEST_PEAK = 1 << 20
"""With its radius and temporaries, a step of this size takes about 150 MB in each thread."""
_ROOM_ON_A_GPU = 16
"""Tiles there are this many times as large, since each operation takes a launch."""
_WORTHWHILE = 0.97
"""A tile outgrows the cache only for as long as doubling it cuts the work to this share."""
_TERMS_PER_PASS = 64
"""A matrix product adds this many terms in the time of one elementwise operation."""


class _Cost(NamedTuple):
    work: float
    """For each element of the tile."""
    peak: int
    """The elements in its largest intermediate."""


def tiles(graph: Graph, inputs: Mapping[str, Array]) -> list[Tile]:
    """Tiles that cover every output that has elements. Outputs of one shape share theirs."""
    shapes = {name: shape for name in graph.outputs if 0 not in (shape := graph.shape_of(name))}
    room = 1 if Plain.beside(inputs).xp.is_on_host else _ROOM_ON_A_GPU
    if max(math.prod(step.shape) for step in graph.steps) <= room * TILE_ELEMENTS:
        return [{name: whole(shape) for name, shape in shapes.items()}] if shapes else []
    alike = defaultdict(list)
    for name, shape in shapes.items():
        alike[shape].append(name)
    return [
        dict.fromkeys(names, region)
        for shape, names in alike.items()
        for region in _grid(shape, _best_extents(shape, _costing(graph, inputs, names), room))
    ]


def _grid(shape: Shape, extents: Shape) -> list[Region]:
    cuts = (
        [range(start, min(start + step, extent)) for start in range(0, extent, step)]
        for extent, step in zip(shape, extents, strict=True)
    )
    return list(product(*cuts))


def _costing(
    graph: Graph, inputs: Mapping[str, Array], names: list[str]
) -> Callable[[Shape], _Cost]:
    shape = graph.shape_of(names[0])

    def cost_at(extents: Shape, place: float) -> _Cost:
        starts = (
            int(place * (full // own - 1)) * own for full, own in zip(shape, extents, strict=True)
        )
        region = tuple(
            range(start, start + own) for start, own in zip(starts, extents, strict=True)
        )
        with np.errstate(all="ignore"):
            evaluation = Evaluation(graph, Plain.beside(inputs), inputs)
            tasks = evaluation.plan((graph.outputs[name], region) for name in names)
        work = sum(
            volume(task.region) * (1 + task.step.primitive.terms(task.step) / _TERMS_PER_PASS)
            for task in tasks
        )
        return _Cost(work / volume(region), max(volume(task.region) for task in tasks))

    def cost(extents: Shape) -> _Cost:
        # Tiles differ where tensors are joined or padded, so try both ends and the middle.
        works, peaks = zip(*(cost_at(extents, place) for place in (0, 0.5, 1)), strict=True)
        return _Cost(max(works), max(peaks))

    return cost


def _best_extents(shape: Shape, cost: Callable[[Shape], _Cost], room: int) -> Shape:
    """Whole rows if they will do. Otherwise grow one element along the axes that save most."""
    if cost(rows := tile_extents(shape, size=room * TILE_ELEMENTS)).peak <= room * _USUAL_PEAK:
        return rows
    extents = (1,) * len(shape)
    current = cost(extents)
    while True:
        grown = [
            (*extents[:axis], min(2 * extents[axis], shape[axis]), *extents[axis + 1 :])
            for axis in reversed(range(len(shape)))
            if extents[axis] < shape[axis]
        ]
        costs = {each: cost(each) for each in grown}
        fitting = [
            each
            for each, new in costs.items()
            if new.peak <= max(room * TILE_ELEMENTS, current.peak)
            or (new.peak <= room * _HIGHEST_PEAK and new.work <= _WORTHWHILE * current.work)
        ]
        if not fitting:
            return extents
        extents = min(fitting, key=lambda each: costs[each].work)
        current = costs[extents]
