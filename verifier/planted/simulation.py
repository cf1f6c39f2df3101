"""A float32 kernel whose every word can be swapped for another implementation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from opgauge.reference.ball import below_diagonal, joined
from opgauge.reference.graph import Graph
from opgauge.reference.ops.op import graph_of
from opgauge.reference.sums import Axes, as_rows
from opgauge.spec.formats import Array
from opgauge.spec.signature import Call

Word: TypeAlias = Callable[..., Array]
f32 = np.float32


def _special(name: str) -> Word:
    def word(x: Array) -> Array:
        import scipy.special

        return np.asarray(getattr(scipy.special, name)(x))

    return word


def rounded(x: Array, dtype: str) -> Array:
    return x.astype(dtype).astype(x.dtype)


_PLAIN: dict[str, Word] = {
    "input": lambda values: values.astype(f32),
    "constant": lambda value: np.asarray(value, f32),
    "reshape": lambda x, shape: x.reshape(shape),
    "slice": lambda x, span, axes: x[..., slice(*span)],
    "neg": np.negative,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "square": np.square,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "transpose": lambda x, axes: x.swapaxes(-1, -2),
    "join": lambda *parts, axes, interleave: joined(*parts, interleave=interleave),
    "causal": lambda x, axes: np.where(below_diagonal(x), x, -np.inf),
    "add_up_terms": lambda *terms, to: reduce(np.add, terms),
    "erf": _special("erf"),
    "erfc": _special("erfc"),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "round": lambda x, to, required, applied: rounded(x, to.name) if applied else x,
    "max": lambda x, axes: x.max(axes, keepdims=True),
    "store": lambda x, dtype: x.astype(dtype),
    # The parts of the reductions, which work on a matrix with one group in each row.
    "add_up": lambda rows: rows.sum(1),
    "average": lambda total, n: total / f32(n),
}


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
        arithmetic = _Arithmetic({**_PLAIN, **self.words})
        with np.errstate(all="ignore"):
            results = self.rewrite(graph_of(self.call)).evaluate(arithmetic, self.inputs)
            outputs = {
                name: np.array(arithmetic.store(results[name], each.dtype), order="C").reshape(
                    each.shape
                )
                for name, each in self.call.outputs.items()
            }
            self.finish(outputs)
        return outputs


class _Arithmetic:
    """`row_mean(rows)` and `row_variance(rows, means)` may replace a whole reduction."""

    def __init__(self, words: Mapping[str, Word]) -> None:
        self._words: dict[str, Word] = {
            "row_mean": self._row_mean,
            "row_variance": self._row_variance,
            **words,
        }

    def __getattr__(self, name: str) -> Word:
        return self._words[name]

    def input(self, values: Array) -> Array:
        return self._words["input"](values)

    def sum(self, x: Array, axes: Axes) -> Array:
        return _by_row(self.add_up, x, axes)

    def matmul(self, a: Array, b: Array, axes: Axes) -> Array:
        if a.size * b.shape[-1] > 1 << 24:  # Too many terms to hold.
            return np.asarray(a @ b)
        return self.sum(a[..., :, None, :] * b.swapaxes(-1, -2)[..., None, :, :], (-1,))[..., 0]

    def mean(self, x: Array, axes: Axes, welford: bool = False) -> Array:
        return _by_row(self.row_mean, x, axes)

    def variance(self, x: Array, mean: Array, axes: Axes) -> Array:
        return _by_row(self.row_variance, x, axes, mean.reshape(-1, 1))

    def _row_mean(self, rows: Array) -> Array:
        return self.average(self.add_up(rows), rows.shape[1])

    def _row_variance(self, rows: Array, means: Array) -> Array:
        return self._row_mean(self.square(rows - means))


def _by_row(reduce: Word, x: Array, axes: Axes, *more: Any) -> Array:
    shape = [1 if axis - x.ndim in axes else extent for axis, extent in enumerate(x.shape)]
    return reduce(np.ascontiguousarray(as_rows(x, axes)), *more).reshape(shape)


def in_lanes(rows: Array, lanes: int) -> Array:
    """Zero-padded to [row, step, lane], as `lanes` invocations would stride through a row."""
    return np.pad(rows, [(0, 0), (0, -rows.shape[1] % lanes)]).reshape(len(rows), -1, lanes)


def serial(rows: Array) -> Array:
    return np.asarray(np.cumsum(rows, 1)[:, -1])
