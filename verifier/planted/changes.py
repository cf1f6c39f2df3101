"""The shared ways of altering a simulated kernel."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from opgauge.planted.catalogue import Change
from opgauge.planted.simulation import Outputs, Simulation, Word, require_size
from opgauge.planted.traits import SUMS
from opgauge.reference.ir.primitive import Step
from opgauge.spec.formats import Array, Shape
from opgauge.spec.tiles import as_matrix


def words(**implementations: Word) -> Change:
    return lambda kernel: kernel.using(**implementations).outputs


def sums(add_up: Word) -> Change:
    return words(row_sum=add_up)


def terms(taken: Callable[[Array], Array], past: int = 0) -> Change:
    """Each sum of over `past` terms takes in only some, picked from an array of their places."""

    def change(kernel: Simulation) -> Outputs:
        lengths = (s.primitive.terms(s) for s in kernel.graph.steps if s.primitive.name in SUMS)
        require_size(max(lengths) > past)
        return kernel.using(terms=lambda n: taken(np.arange(n)) if n > past else np.r_[:n]).outputs

    return change


def with_steps(kernel: Simulation, edited: Iterable[Step]) -> Simulation:
    steps = list(kernel.graph.steps)
    for step in edited:
        steps[step.number] = step
    return replace(kernel, graph=replace(kernel.graph, steps=tuple(steps)))


def reading(kernel: Simulation, misread: Mapping[str, Array]) -> Simulation:
    """With these values for some inputs. If they are no different, nothing is computed again."""
    given = kernel.inputs
    edited = {name: np.asarray(values, given[name].dtype) for name, values in misread.items()}
    if not any(differ(values, given[name]) for name, values in edited.items()):
        return kernel
    return replace(kernel, inputs={**given, **edited})


def inputs(roles: str, edit: Word) -> Change:
    """Misread the inputs with these roles."""

    def change(kernel: Simulation) -> Outputs:
        names = {tensor.name for tensor in kernel.call.op.inputs if tensor.role in roles.split()}
        return reading(kernel, {n: edit(x) for n, x in kernel.inputs.items() if n in names}).outputs

    return change


def output(edit: Callable[[Array], None], reaches: Callable[[Shape], object]) -> Change:
    """Alter the first output in place, if its shape reaches the size where that starts."""

    def change(kernel: Simulation) -> Outputs:
        name, tensor = next(iter(kernel.call.outputs.items()))
        require_size(reaches(tensor.shape))
        edit(altered := kernel.outputs[name].copy())
        return kernel.outputs | {name: altered}

    return change


def columns(edit: Callable[[Array], None], past: int = 0) -> Change:
    """Alter the first output as one matrix, if it has over `past` elements along its last axis."""
    return output(lambda y: edit(as_matrix(y)), lambda shape: (1, *shape)[-1] > past)


def rows(edit: Callable[[Array], None], past: int = 0) -> Change:
    """Likewise for rows. An output with one axis holds one result for each."""
    return output(
        lambda y: edit(as_matrix(y) if y.ndim > 1 else y.reshape(-1, 1)),
        lambda shape: np.prod(shape[:-1] or shape) > past,
    )


def differ(first: Array, second: Array) -> bool:
    return first is not second and first.tobytes() != second.tobytes()
