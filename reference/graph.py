"""A formula traced into a list of steps, which any arithmetic can interpret tile by tile."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Protocol, TypeVar

import numpy as np

from opgauge.reference.vocabulary import Expr
from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import Array, Format, Shape
from opgauge.spec.tiles import Tile, cut, tiles

Value = TypeVar("Value", covariant=True)


class Arithmetic(Protocol[Value]):
    """Loads inputs, and has one method named for each other kind of step."""

    def input(self, values: Array) -> Value: ...


@dataclass(frozen=True)
class Step:
    op: str
    args: tuple[int, ...]
    shape: Shape
    params: dict[str, Any]

    def with_params(self, **changes: Any) -> "Step":
        return replace(self, params=self.params | changes)


@dataclass(frozen=True)
class Graph:
    steps: tuple[Step, ...]
    outputs: dict[str, int]

    @classmethod
    def trace(cls, outputs: Mapping[str, Expr]) -> "Graph":
        steps: list[Step] = []
        seen: dict[Expr, int] = {}

        def visit(expr: Expr) -> int:
            if expr not in seen:
                step = Step(expr.op, tuple(map(visit, expr.args)), expr.shape, expr.params)
                if step not in steps:
                    steps.append(step)
                seen[expr] = steps.index(step)
            return seen[expr]

        # A closing reshape moves no element, so outputs are compared in the shape before it.
        roots = {
            name: visit(expr.args[0] if expr.op == "reshape" else expr)
            for name, expr in outputs.items()
        }
        # A kernel that needs a variance may get the mean from the same running update.
        for index in {step.args[1] for step in steps if step.op == "variance"}:
            steps[index] = steps[index].with_params(welford=True)
        return cls(tuple(steps), roots)

    def shape_of(self, output: str) -> Shape:
        """The shape in which `output` is evaluated and cut into tiles."""
        return self.steps[self.outputs[output]].shape

    @property
    def reduction(self) -> int:
        """The most elements that any step reduces to one."""
        lengths = [1]
        for step in self.steps:
            if step.op in ("sum", "mean", "max", "matmul"):
                axes = (-1,) if step.op == "matmul" else step.params["axes"]
                lengths.append(math.prod(self.steps[step.args[0]].shape[axis] for axis in axes))
        return max(lengths)

    def tiles(self) -> list[Tile]:
        """Blocks that can be evaluated apart, since no step mixes elements across them."""
        return tiles(*self._frame)

    def tile_around(self, output: str, flat: int) -> tuple[Tile, tuple[int, ...]]:
        """The smallest tile that holds one element of an output, and its index in there."""
        (frame, whole), shape = self._frame, self.shape_of(output)
        index = [0] * (len(frame) - len(shape)) + [int(i) for i in np.unravel_index(flat, shape)]
        tile = tuple(slice(0, None) if a in whole else slice(i, i + 1) for a, i in enumerate(index))
        within = tuple(i - part.start for i, part in zip(index, tile, strict=True))
        return tile, within[len(frame) - len(shape) :]

    @cached_property
    def _frame(self) -> tuple[Shape, set[int]]:
        """The shape that all steps broadcast to, and the axes of it that cannot be cut."""
        rank = max(len(step.shape) for step in self.steps)
        padded = [(1,) * (rank - len(step.shape)) + step.shape for step in self.steps]
        frame = tuple(max(set(extents) - {1}, default=1) for extents in zip(*padded, strict=True))
        whole = {axis % rank for step in self.steps for axis in step.params.get("axes", ())}
        for index in self.outputs.values():
            whole |= {axis for axis in range(rank) if padded[index][axis] != frame[axis]}
        if any(step.op == "reshape" for step in self.steps):
            whole = set(range(rank))
        return frame, whole

    def evaluate(
        self, arithmetic: Arithmetic[Value], inputs: Mapping[str, Array], tile: Tile | None = None
    ) -> dict[str, Value]:
        live: dict[int, Value] = {}
        for index, step in enumerate(self.steps[: max(self.outputs.values()) + 1]):
            if step.op == "input":
                values = _input(step, inputs)
                live[index] = arithmetic.input(values if tile is None else cut(values, tile))
            else:
                method = getattr(arithmetic, step.op)
                live[index] = method(*(live[arg] for arg in step.args), **step.params)
            for finished in self._finished_after[index]:
                del live[finished]
        return {name: live[index] for name, index in self.outputs.items()}

    def rounding_variants(self, insists: Callable[[Format], bool]) -> Iterator["Graph"]:
        """This graph with every other choice of the roundings that a kernel may leave out."""
        free = [
            index
            for index, step in enumerate(self.steps)
            if step.op == "round" and not (step.params["required"] and insists(step.params["to"]))
        ]
        for choice in product((False, True), repeat=len(free)):
            steps = list(self.steps)
            for index, applied in zip(free, choice, strict=True):
                steps[index] = steps[index].with_params(applied=applied)
            if tuple(steps) != self.steps:
                yield replace(self, steps=tuple(steps))

    @cached_property
    def _finished_after(self) -> list[list[int]]:
        """For each step, the values that it is the last to use. Freeing them keeps caches warm."""
        last_use = {arg: index for index, step in enumerate(self.steps) for arg in step.args}
        finished: list[list[int]] = [[] for _ in self.steps]
        for arg, index in last_use.items():
            if arg not in self.outputs.values():
                finished[index].append(arg)
        return finished


def _input(step: Step, inputs: Mapping[str, Array]) -> Array:
    values = inputs[name := step.params["name"]]
    if rows := step.params.get("rows"):
        if np.any((inputs[rows] < 0) | (inputs[rows] >= len(values))):
            raise InvalidInput(f"{rows} must lie among the {len(values)} rows of {name}")
        values = values[inputs[rows]]
    return values.reshape(step.shape)
