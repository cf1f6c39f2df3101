"""Cases for an op whose shapes are fixed, and hard data that keeps to its author's examples."""

from collections.abc import Mapping

import numpy as np

from opgauge.reference.importers.imported import Imported
from opgauge.reference.ops.op import Op
from opgauge.spec.formats import Array

_FEW_VALUES, _LOOKED_AT = 4, 1024
"""An example with no more distinct values, all among its first so many, holds labels or a mask."""
_MANY_ZEROS = 0.2
_ROUNDING = 0.02
"""How far from 1 a row of probabilities may add up to, in bfloat16."""


def has_fixed_shapes(op: Op) -> bool:
    return isinstance(op, Imported) and op.examples is not None


def examples_of(op: Op) -> Mapping[str, Array]:
    return op.examples() if isinstance(op, Imported) and op.examples else {}


def like(example: Array, drawn: Array) -> Array:
    """`drawn`, with any structure of the example that a kernel might fairly rely on."""
    if example.ndim == 0:
        return example
    levels = np.unique(example.flat[:_LOOKED_AT].astype(float))
    if len(levels) <= _FEW_VALUES < example.size // 4 and np.isin(example, levels).all():
        return example
    square = example.ndim > 1 and example.shape[-1] == example.shape[-2]
    if square and np.array_equal(example, example.swapaxes(-1, -2)):
        drawn = np.triu(drawn) + np.triu(drawn, 1).swapaxes(-1, -2)
    if (zeros := example == 0).mean() > _MANY_ZEROS:  # A triangle, or padding.
        drawn = np.where(zeros, 0, drawn)
    if example.min() >= 0 and np.allclose(example.sum(-1, dtype=float), 1, _ROUNDING):
        with np.errstate(all="ignore"):
            drawn = abs(drawn) / abs(drawn).sum(-1, keepdims=True)
    return drawn
