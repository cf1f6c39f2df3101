"""A float32 kernel whose every word can be swapped for another implementation."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opgauge.planted.traits import traits_of
from opgauge.reference.ir.evaluation import Tile, evaluate
from opgauge.reference.ir.graph import Graph
from opgauge.reference.ir.primitive import Step
from opgauge.reference.ir.regions import cut
from opgauge.reference.numerics.plain import Plain
from opgauge.reference.numerics.sums import Axes, as_rows
from opgauge.reference.ops.op import graph_of
from opgauge.reference.primitives.products import MatMul
from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.signature import Call

Word: TypeAlias = Callable[..., Array]
Outputs: TypeAlias = dict[str, Array]
f32 = np.float32
_MOST_TERMS = 1 << 24
"""To add up a product in an order of one's own, all its terms are held at once."""


class DoesNotApply(Exception):
    """The change cannot be made to this call."""


class TooSmall(DoesNotApply):
    """The change starts at a size that this call does not reach."""


def require_size(is_reached: object) -> None:
    if not is_reached:
        raise TooSmall


def rounded(x: Array, dtype: str) -> Array:
    return x.astype(dtype).astype(x.dtype)


class Glance(NamedTuple):
    """The only tile that is wanted of the altered forms of a right kernel."""

    right: "Simulation"
    tile: Tile


@dataclass(frozen=True)
class Simulation:
    call: Call
    inputs: Mapping[str, Array]
    graph: Graph
    words: Mapping[str, Word] = field(default_factory=dict)
    overrides: Mapping[int, Word] = field(default_factory=dict)
    """For single steps, by number."""
    glance: "Glance | None" = None

    @classmethod
    def of(cls, call: Call, inputs: Mapping[str, Array]) -> "Simulation":
        return cls(call, inputs, graph_of(call))

    def using(self, **words: Word) -> "Simulation":
        return replace(self, words={**self.words, **words})

    def mistaking(self, **fields: Any) -> "Simulation":
        """With the formula of a call that differs in these fields, and the same outputs to fill."""
        call = replace(self.call, **fields)
        try:
            return replace(self, call=call, graph=graph_of(call))
        except InvalidInput as refusal:
            raise DoesNotApply(str(refusal)) from None

    @cached_property
    def traits(self) -> frozenset[str]:
        return traits_of(self.call, self.graph)

    @cached_property
    def outputs(self) -> Outputs:
        """With a `glance`, they may be zeros outside its tile."""
        if self.glance and self._is_unchanged(self.glance.right):
            return self.glance.right.outputs
        arithmetic = _Arithmetic("float32", words=self.words, overrides=self.overrides)
        outputs = {name: np.zeros(t.shape, t.dtype) for name, t in self.call.outputs.items()}
        with np.errstate(all="ignore"):
            tile = self.glance.tile if self.glance and self._is_local(self.glance.right) else None
            for name, result in evaluate(self.graph, arithmetic, self.inputs, tile).items():
                if tile:
                    part = cut(outputs[name].reshape(self.graph.shape_of(name)), tile[name])
                    part[...] = arithmetic.store(np.asarray(result), part.dtype.name)
                    continue
                # A kernel that mistakes its call may have too many results, or too few.
                flat = outputs[name].reshape(-1)
                stored = arithmetic.store(np.ravel(result)[: flat.size], flat.dtype.name)
                flat[: stored.size] = stored
        return outputs

    def _is_unchanged(self, right: "Simulation") -> bool:
        is_same = self.graph is right.graph and self.inputs is right.inputs
        return is_same and not (self.words or self.overrides)

    def _is_local(self, right: "Simulation") -> bool:
        """An override, a product or a sum may depend on where an element lies in its operands."""
        shapes = ([step.shape for step in each.graph.steps] for each in (self, right))
        is_placed = self.overrides or self.words.keys() & {"matmul", "row_sum"}
        return not is_placed and operator.eq(*shapes)


@dataclass(frozen=True)
class _Arithmetic(Plain):
    """A word replaces the floating-point primitive of its name, or one of the parts below.

    The parts of a reduction work on a matrix with one group in each row. `terms` gives the places
    of those that a sum of some length takes in.
    """

    words: Mapping[str, Word] = field(default_factory=dict)
    overrides: Mapping[int, Word] = field(default_factory=dict)

    def apply(self, step: Step, operands: list[Array], params: Mapping[str, Any]) -> Array:
        name, is_float = step.primitive.name, step.dtype in FORMATS
        if step.number in self.overrides:
            return self.overrides[step.number](*operands)
        if name == "sum":
            return by_row(self._add_up, operands[0], params["axes"])
        if isinstance(step.primitive, MatMul):
            product = self._word("matmul", self._product)
            return step.primitive.as_matrices(self.xp, product, *operands[:2], **params)
        if not is_float or name in ("constant", "convert"):
            return super().apply(step, operands, params)
        if name == "input":
            stored = step.primitive.compute(self.xp, **params)
            return self._word("input", lambda x: x.astype(f32))(stored)
        if name in ("mean", "variance"):
            x, *mean = operands
            reduce: Word = self._row_variance if mean else self._row_mean
            return by_row(reduce, x, params["axes"], *(m.reshape(-1, 1) for m in mean))
        if name in self.words:
            return self.words[name](*operands, **params)
        result = step.primitive.compute(self.xp, *operands, **params)
        return np.asarray(
            result, np.result_type(f32, *(x for x in operands if x.dtype.kind == "f"))
        )

    def store(self, x: Array, dtype: str) -> Array:
        if dtype in FORMATS and "store" in self.words:
            return self.words["store"](x, dtype)
        return x.astype(dtype)

    def _word(self, name: str, usual: Word) -> Word:
        return self.words.get(name, usual)

    def _product(self, a: Array, b: Array) -> Array:
        if "terms" in self.words:
            taken = self.words["terms"](a.shape[-1])
            return np.asarray(a[..., taken] @ b[..., taken, :])
        if "row_sum" not in self.words:
            return np.asarray(a @ b)
        pairs = a[..., :, None, :], b.mT[..., None, :, :]
        if np.broadcast(*pairs).size > _MOST_TERMS:
            raise DoesNotApply("the product has too many terms to simulate one by one")
        return by_row(self._add_up, np.multiply(*pairs), (-1,))[..., 0]

    def _add_up(self, rows: Array) -> Array:
        if "terms" in self.words:
            rows = np.take(rows, self.words["terms"](rows.shape[1]), 1)
        if "row_sum" in self.words and rows.size and rows.dtype.kind == "f":
            return self.words["row_sum"](rows)
        return np.asarray(rows.sum(1, rows.dtype))

    def _row_mean(self, rows: Array) -> Array:
        if "row_mean" in self.words:
            return self.words["row_mean"](rows)
        average = self._word("average", lambda total, n: total / f32(n))
        return average(self._add_up(rows), rows.shape[1])

    def _row_variance(self, rows: Array, means: Array) -> Array:
        if "row_variance" in self.words:
            return self.words["row_variance"](rows, means)
        return self._row_mean(self._word("square", np.square)(rows - means))


def by_row(reduce: Word, x: Array, axes: Axes, *more: Any) -> Array:
    shape = [1 if axis - x.ndim in axes else extent for axis, extent in enumerate(x.shape)]
    return reduce(np.ascontiguousarray(as_rows(x, axes)), *more).reshape(shape)


def in_lanes(rows: Array, lanes: int, padding: float = 0) -> Array:
    """Padded to [row, step, lane], as `lanes` invocations would stride through a row."""
    spare = np.full((len(rows), -rows.shape[1] % lanes), padding, rows.dtype)
    return np.concatenate([rows, spare], 1).reshape(len(rows), -1, lanes)


def serial(rows: Array) -> Array:
    return np.asarray(np.cumsum(rows, 1, rows.dtype)[:, -1])
