"""A case described by a few numbers, from which any op's signature gives the tensors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from opgauge.cases import patterns
from opgauge.cases.case import Case, Declared
from opgauge.cases.patterns import Canvas, Pattern
from opgauge.reference.ops.op import Op
from opgauge.spec.attributes import Axes, Axis, FirstAxis, Int
from opgauge.spec.formats import Array, Shape
from opgauge.spec.generators import STRETCH, Cycle, Source
from opgauge.spec.shapes import BroadcastsTo, Dims, Elements, InputRule, Scope
from opgauge.spec.signature import Call, Tensor, TensorType

_BY_ROLE: dict[str, Pattern] = {
    "data": patterns.unlike_rows,
    "scale": patterns.factors,
    "bias": patterns.normal(),
    "gate": patterns.normal(scale=2),
    "index": lambda canvas: canvas.random.randint(0, 16, (canvas.rows, canvas.width)),
}
_LARGEST_DRAWN = 1 << 19
_POOL = 131_101
"""A larger tensor repeats this many values. It is prime, so rows do not repeat with them."""


@dataclass(frozen=True)
class Recipe:
    op: Op
    dtype: str = "float32"
    leading: Shape = (3,)
    width: int = 32
    """The last dimension that the first input's shape rule names."""
    groups: int = 1
    """Any other dimension of its last axis."""
    attrs: Mapping[str, Any] = field(default_factory=dict)
    """The op reduces its last axis unless these say otherwise."""
    broadcast: Mapping[str, tuple[bool, ...]] = field(default_factory=dict)
    """For an input that may broadcast: its axes, and whether each has the full extent."""
    left_out: frozenset[str] | None = None
    """Optional tensors. By default every input is given, and no optional output is asked for."""
    data: Pattern | None = None
    """For the data inputs, or else the first input."""
    roles: Mapping[str, Pattern] = field(default_factory=dict)
    seed: int = 0

    def case(self, name: str, declared: Declared | None = None) -> Case:
        call = self.call(name)
        sources: dict[str, Source] = {name: _Drawn(self, call, name) for name in call.inputs}
        return Case(name, call, sources, dict.fromkeys(call.outputs, declared) if declared else {})

    def call(self, label: str = "") -> Call:
        left_out = self.left_out
        if left_out is None:
            left_out = frozenset(tensor.name for tensor in self.op.outputs)
        attrs = dict(self.attrs)
        if axis := reduction_attribute(self.op):
            attrs.setdefault(axis.name, [-1] if isinstance(axis, Axes) else -1)
        counts = [
            attr.name for attr in self.op.attrs if isinstance(attr, Int) and attr.default is None
        ]
        attrs |= dict.fromkeys(counts, self.groups + 1)
        given = [t for t in self.op.inputs if not (t.optional and t.name in left_out)]
        if self.op.example:
            shapes = self.op.example(
                self.leading, self.width, self.groups, attrs | {"left_out": left_out}
            )
        else:
            scope = self._scope({name: attrs[name] for name in counts})
            for tensor in given:
                scope.shapes[tensor.name] = self._shape(tensor, scope, attrs)
            shapes = scope.shapes
        types = {
            t.name: TensorType("int64" if t.role == "index" else self.dtype, shapes[t.name])
            for t in given
        }
        outputs = {tensor.name: None for tensor in self.op.outputs if tensor.name not in left_out}
        return replace(self.op.bind(types, attrs, outputs), label=label)

    def _scope(self, counts: dict[str, int]) -> Scope:
        first = self.op.inputs[0].shape
        assert isinstance(first, Dims), "a signature's first input has a pattern"
        if not first.terms:
            return Scope({}, rest=(*self.leading, self.width))
        if first.pattern.endswith("..."):  # Channels come first, and the width is what follows.
            names = [name for term in first.terms for name in term.names]
            dims = dict.fromkeys(names, 2 + self.groups * (self.width % 2)) | counts
            return Scope({}, dims | {names[0]: math.prod(self.leading)}, (self.width,))
        *outer, last = (term.names for term in first.terms)
        dims = dict.fromkeys(last, self.groups) | {last[-1]: self.width}
        # Named axes take the innermost leading extents. Without `...`, the first takes the rest.
        extents = (1,) * (len(outer) - len(self.leading)) + self.leading
        spare, own = (
            extents[: len(extents) - len(outer)],
            list(extents[len(extents) - len(outer) :]),
        )
        if outer and not first.open:
            own[0] *= math.prod(spare)
        for names, extent in zip(outer, own, strict=True):
            dims |= dict.fromkeys(names, self.groups) | {names[-1]: extent}
        return Scope({}, dims, spare)

    def _shape(self, tensor: Tensor[InputRule], scope: Scope, attrs: Mapping[str, Any]) -> Shape:
        name, rule = tensor.name, tensor.shape
        if isinstance(rule, Elements):
            return (scope.dims[rule.name],)
        if isinstance(rule, Dims):
            for missing in {n for term in rule.terms for n in term.names} - scope.dims.keys():
                scope.dims[missing] = 2 + self.groups
            return rule.infer(scope)
        assert isinstance(rule, BroadcastsTo), "irregular shapes need an example"
        target = scope.shapes[rule.tensor]
        if name not in self.broadcast and tensor.role == "data":
            return target
        if name not in self.broadcast:
            axis = reduction_attribute(self.op)
            return target[attrs[axis.name] if isinstance(axis, FirstAxis) else -1 :]
        kept = zip(reversed(target), reversed(self.broadcast[name]), strict=False)
        return tuple(extent if full else 1 for extent, full in kept)[::-1]


def reduction_attribute(op: Op) -> FirstAxis | Axis | Axes | None:
    return next((attr for attr in op.attrs if isinstance(attr, FirstAxis | Axis | Axes)), None)


@dataclass(frozen=True)
class _Drawn:
    """One input of a recipe, drawn when it is needed."""

    recipe: Recipe
    call: Call
    name: str

    def stretch(self, start: int, stop: int, count: int) -> Array:
        values = self._draw() if count <= STRETCH else self._kept
        return values.stretch(start, stop, count)

    @cached_property
    def _kept(self) -> Cycle:
        return self._draw()

    def _draw(self) -> Cycle:
        recipe, shape = self.recipe, self.call.inputs[self.name].shape
        roles = [tensor.role for tensor in recipe.op.inputs]
        position = [tensor.name for tensor in recipe.op.inputs].index(self.name)
        is_data = roles[position] == "data" or (position == 0 and "data" not in roles)
        pattern = (is_data and recipe.data) or {**_BY_ROLE, **recipe.roles}[roles[position]]
        random = np.random.RandomState(np.random.PCG64([recipe.seed, position]))
        if (size := math.prod(shape)) > _LARGEST_DRAWN:
            return Cycle(pattern(Canvas(1, _POOL, random, position)).ravel())
        if not (self.call.axes and position == 0):
            width = recipe.width if size % recipe.width == 0 else size
            return Cycle(pattern(Canvas(size // width, width, random, position)).ravel())
        # Draw group by group, then put the reduced axes back in their places.
        order = sorted(range(len(shape)), key=lambda axis: axis in self.call.axes)
        width = math.prod(shape[axis] for axis in self.call.axes)
        groups = pattern(Canvas(size // width, width, random, position))
        return Cycle(
            groups.reshape([shape[axis] for axis in order]).transpose(np.argsort(order)).ravel()
        )
