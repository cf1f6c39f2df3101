"""The shared ways of altering a simulated kernel."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from opgauge.planted.catalogue import Change
from opgauge.planted.simulation import Simulation, Word
from opgauge.reference.ir.graph import Graph
from opgauge.reference.ir.primitive import Step
from opgauge.spec.formats import Array, Shape
from opgauge.spec.tiles import as_matrix


def words(**implementations: Word) -> Change:
    return lambda kernel: kernel.using(**implementations)


def steps(op: str, edit: Callable[[Step, Graph], Step]) -> Change:
    """Rewrite each step of one kind."""

    def rewrite(graph: Graph) -> Graph:
        edited = (edit(step, graph) if step.primitive.name == op else step for step in graph.steps)
        return replace(graph, steps=tuple(edited))

    return lambda kernel: replace(kernel, rewrite=rewrite)


def attributes(**values: Any) -> Change:
    def change(kernel: Simulation) -> Simulation:
        return replace(kernel, call=replace(kernel.call, attrs=kernel.call.attrs | values))

    return change


def inputs(roles: str, edit: Callable[[Array, Shape], Array]) -> Change:
    """Misread the inputs with these roles. `edit` also gets the first input's shape."""

    def change(kernel: Simulation) -> Simulation:
        call, edited = kernel.call, dict(kernel.inputs)
        shape = next(iter(call.inputs.values())).shape
        for tensor in call.op.inputs:
            if tensor.role in roles.split() and tensor.name in edited:
                edited[tensor.name] = np.asarray(
                    edit(edited[tensor.name], shape), edited[tensor.name].dtype
                )
        types = {
            name: replace(each, shape=edited[name].shape) for name, each in call.inputs.items()
        }
        return replace(kernel, call=replace(call, inputs=types), inputs=edited)

    return change


def output(edit: Callable[[Array], None]) -> Change:
    """Alter the first output in place, seen as a matrix whose rows are its last axis."""

    def finish(outputs: dict[str, Array]) -> None:
        edit(as_matrix(next(iter(outputs.values()))))

    return lambda kernel: replace(kernel, finish=finish)
