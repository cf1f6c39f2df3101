"""Running random cases until one fails, and shrinking that one by running the kernel again."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from random import Random
from typing import Any

import numpy as np

from opgauge.cases.case import Case
from opgauge.cases.random_cases import random_recipe
from opgauge.cases.recipe import Recipe
from opgauge.reference.ops.op import Op
from opgauge.results import Result
from opgauge.spec.errors import BadDefinition, InvalidInput
from opgauge.spec.formats import Array
from opgauge.spec.generators import Cycle
from opgauge.spec.writing import spelt_values

Run = Callable[[Case], Result]


@dataclass(frozen=True)
class Sample:
    """A recipe with its values drawn, so that they stay while its shape shrinks."""

    recipe: Recipe
    inputs: dict[str, Array]
    name: str

    def case(self) -> Case:
        sources = {name: Cycle(a.astype(np.float64).ravel()) for name, a in self.inputs.items()}
        return Case(self.name, self.recipe.call(self.name), dict(sources))

    def as_fixture(self) -> dict[str, Any]:
        call = self.recipe.call()
        inputs = {
            name: {
                "dtype": array.dtype.name,
                "shape": list(array.shape),
                "data": {"kind": "values", "values": spelt_values(array)},
            }
            for name, array in self.inputs.items()
        }
        outputs = {n: {"dtype": t.dtype, "shape": list(t.shape)} for n, t in call.outputs.items()}
        case = {"name": self.name, "attrs": call.attrs, "inputs": inputs, "outputs": outputs}
        return {"op": call.op.id, "cases": [case]}


def samples(op: Op, seed: int) -> Iterator[Sample]:
    for number in count():
        try:
            recipe = random_recipe(op, Random(f"{op.id} {seed} {number}"))
            yield Sample(recipe, recipe.case("").make_inputs(), f"fuzz_{op.name}_{seed}_{number}")
        except BadDefinition:
            raise
        except InvalidInput:  # The op's shape rules forbid it.
            continue


def shrink(sample: Sample, result: Result, run: Run, seconds: float) -> tuple[Sample, Result]:
    """The simplest sample that was found to end in the same status."""
    deadline = time.monotonic() + seconds
    while True:
        for candidate in _simpler(sample):
            if time.monotonic() > deadline:
                return sample, result
            if (attempt := run(candidate.case())).status == result.status:
                sample, result = candidate, attempt
                break
        else:
            return sample, result


def _simpler(sample: Sample) -> Iterator[Sample]:
    for recipe in _smaller(sample.recipe):
        with suppress(InvalidInput):
            wanted = recipe.call().inputs
            for from_end in (False, True):
                inputs = {n: _crop(sample.inputs[n], t.shape, from_end) for n, t in wanted.items()}
                yield replace(sample, recipe=recipe, inputs=inputs)
    for name, array in sample.inputs.items():
        # Each step removes digits and none brings any back, so shrinking ends.
        for plainer in (np.ones_like(array), np.round(array), _few_bits(array)):
            if np.array_equal(plainer, array, equal_nan=True):
                break
            yield replace(sample, inputs=sample.inputs | {name: plainer})


def _smaller(recipe: Recipe) -> Iterator[Recipe]:
    for axis, extent in enumerate(leading := recipe.leading):
        for fewer in [[n] for n in _towards_one(extent)] or [[]]:
            yield replace(recipe, leading=(*leading[:axis], *fewer, *leading[axis + 1 :]))
    yield from (replace(recipe, width=width) for width in _towards_one(recipe.width))
    yield from (replace(recipe, groups=groups) for groups in _towards_one(recipe.groups))
    for name in recipe.attrs:
        yield replace(
            recipe, attrs={key: value for key, value in recipe.attrs.items() if key != name}
        )
    for name in filter(recipe.call().tensors.__contains__, recipe.op.optional):
        yield replace(recipe, left_out=(recipe.left_out or frozenset()) | {name})


def _towards_one(extent: int) -> list[int]:
    steps = {extent - (extent >> shift) for shift in range(1, extent.bit_length())}
    return sorted(n for n in {1, 2, 3, 4, 5, extent - 4, extent - 1, *steps} if 0 < n < extent)


def _crop(array: Array, shape: tuple[int, ...], from_end: bool) -> Array:
    if array.ndim != len(shape) or any(map(int.__lt__, array.shape, shape)):
        return np.resize(array, shape)
    index: Any = (..., *(slice(-n, None) if from_end else slice(n) for n in shape))
    return np.array(array[index])


def _few_bits(array: Array) -> Array:

    mantissa, exponent = np.frexp(array)
    return np.asarray(np.ldexp(np.trunc(mantissa * 32) / 32, exponent), array.dtype)
