"""A float32 kernel whose every word can be swapped for another implementation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from opgauge.reference.ir.evaluation import evaluate
from opgauge.reference.ir.graph import Graph
from opgauge.reference.ir.primitive import Step
from opgauge.reference.numerics.plain import Plain
from opgauge.reference.numerics.sums import Axes, as_rows
from opgauge.reference.ops.op import graph_of
from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.signature import Call

Word: TypeAlias = Callable[..., Array]
f32 = np.float32
_MOST_TERMS = 1 << 24
"""A larger product is left to BLAS, and so is not changed by a word for sums."""


def rounded(x: Array, dtype: str) -> Array:
    return x.astype(dtype).astype(x.dtype)


@dataclass(frozen=True)
class Simulation:
    call: Call
    inputs: Mapping[str, Array]
    words: Mapping[str, Word] = field(default_factory=dict)
    rewrite: Callable[[Graph], Graph] = lambda graph: graph
    finish: Callable[[dict[str, Array]], None] = lambda outputs: None
    """Alters the outputs in place."""

    def using(self, **words: Word) -> "Simulation":
        return replace(self, words={**self.words, **words})

    def run(self) -> dict[str, Array]:
        arithmetic = _Arithmetic("float32", words=self.words)
        with np.errstate(all="ignore"):
            results = evaluate(self.rewrite(graph_of(self.call)), arithmetic, self.inputs)
            outputs = {
                name: np.array(arithmetic.store(results[name], each.dtype), order="C").reshape(
                    each.shape
                )
                for name, each in self.call.outputs.items()
            }
            self.finish(outputs)
        return outputs


@dataclass(frozen=True)
class _Arithmetic(Plain):
    """A word replaces the floating-point primitive of its name, or one of the parts below.

    The parts of a reduction work on a matrix with one group in each row.
    """

    words: Mapping[str, Word] = field(default_factory=dict)

    def apply(self, step: Step, operands: list[Array], params: Mapping[str, Any]) -> Array:
        name = step.primitive.name
        if step.dtype not in FORMATS or name in ("constant", "convert"):
            return super().apply(step, operands, params)
        if name == "input":
            return self._word("input", lambda x: x.astype(f32))(
                step.primitive.compute(self.xp, **params)
            )
        if name in ("sum", "mean", "variance"):
            x, *mean = operands
            reduce: dict[str, Word] = {
                "sum": self._add_up,
                "mean": self._row_mean,
                "variance": self._row_variance,
            }
            return _by_row(reduce[name], x, params["axes"], *(m.reshape(-1, 1) for m in mean))
        if name == "matmul" and operands[0].size * operands[1].shape[-1] <= _MOST_TERMS:
            a, b = operands
            return _by_row(self._add_up, a[..., :, None, :] * b.mT[..., None, :, :], (-1,))[..., 0]
        if name in self.words:
            return self.words[name](*operands, **params)
        result = step.primitive.compute(self.xp, *operands, **params)
        return np.asarray(result, np.result_type(*(x for x in operands if x.dtype.kind == "f")))

    def store(self, x: Array, dtype: str) -> Array:
        if dtype in FORMATS and "store" in self.words:
            return self.words["store"](x, dtype)
        return x.astype(dtype)

    def _word(self, name: str, usual: Word) -> Word:
        return self.words.get(name, usual)

    def _add_up(self, rows: Array) -> Array:
        return self._word("row_sum", lambda rows: rows.sum(1))(rows)

    def _row_mean(self, rows: Array) -> Array:
        if "row_mean" in self.words:
            return self.words["row_mean"](rows)
        average = self._word("average", lambda total, n: total / f32(n))
        return average(self._add_up(rows), rows.shape[1])

    def _row_variance(self, rows: Array, means: Array) -> Array:
        if "row_variance" in self.words:
            return self.words["row_variance"](rows, means)
        return self._row_mean(self._word("square", np.square)(rows - means))


def _by_row(reduce: Word, x: Array, axes: Axes, *more: Any) -> Array:
    shape = [1 if axis - x.ndim in axes else extent for axis, extent in enumerate(x.shape)]
    return reduce(np.ascontiguousarray(as_rows(x, axes)), *more).reshape(shape)


def in_lanes(rows: Array, lanes: int) -> Array:
    """Zero-padded to [row, step, lane], as `lanes` invocations would stride through a row."""
    return np.pad(rows, [(0, 0), (0, -rows.shape[1] % lanes)]).reshape(len(rows), -1, lanes)


def serial(rows: Array) -> Array:
    return np.asarray(np.cumsum(rows, 1)[:, -1])
