"""The words that formulas are written in. Using them builds an expression and computes nothing.

Reductions keep their axes, so every result broadcasts against its operands.
"""

import builtins
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np

from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import FLOAT32, FORMATS, Shape

Operand: TypeAlias = "Expr | float"
AxisList: TypeAlias = int | Sequence[int]


@dataclass(frozen=True, eq=False)
class Expr:
    """A tensor-valued expression. Only inputs have a `dtype`; the rest are real numbers."""

    op: str
    args: tuple["Expr", ...]
    shape: Shape
    params: dict[str, Any] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> str:
        return str(self.params["dtype"])

    def reshape(self, *shape: int) -> "Expr":
        if -1 in shape:
            rest = self.size // (-math.prod(shape) or 1)
            shape = tuple(rest if extent == -1 else extent for extent in shape)
        if math.prod(shape) != self.size:
            raise ValueError(f"cannot reshape {list(self.shape)} to {list(shape)}")
        if self.op == "input":
            return replace(self, shape=shape)
        return Expr("reshape", (self,), shape, {"shape": shape})

    def __getitem__(self, index: tuple[EllipsisType, slice]) -> "Expr":
        """A slice of the last axis: `x[..., start:stop]`."""
        kept = range(self.shape[-1])[index[1]]
        params = {"span": (index[1].start, index[1].stop, index[1].step), "axes": (-1,)}
        return Expr("slice", (self,), (*self.shape[:-1], len(kept)), params)

    def __neg__(self) -> "Expr":
        return _elementwise("neg", self)

    def __add__(self, other: Operand) -> "Expr":
        return _elementwise("add", self, other)

    def __radd__(self, other: float) -> "Expr":
        return _elementwise("add", other, self)

    def __sub__(self, other: Operand) -> "Expr":
        return _elementwise("sub", self, other)

    def __rsub__(self, other: float) -> "Expr":
        return _elementwise("sub", other, self)

    def __mul__(self, other: Operand) -> "Expr":
        return _elementwise("mul", self, other)

    def __rmul__(self, other: float) -> "Expr":
        return _elementwise("mul", other, self)

    def __truediv__(self, other: Operand) -> "Expr":
        return _elementwise("div", self, other)

    def __rtruediv__(self, other: float) -> "Expr":
        return _elementwise("div", other, self)


def _elementwise(op: str, *operands: Operand, **params: Any) -> Expr:
    args = tuple(
        each if isinstance(each, Expr) else Expr("constant", (), (), {"value": float(each)})
        for each in operands
    )
    return Expr(op, args, np.broadcast_shapes(*(arg.shape for arg in args)), params)


def _reduction(op: str, axis: AxisList, x: Expr, *more: Expr) -> Expr:
    rank = len(x.shape)
    # Counted from the right, an axis has one number in every operand of a broadcast.
    axes = tuple(sorted(each % rank - rank for each in ([axis] if isinstance(axis, int) else axis)))
    shape = tuple(1 if each - rank in axes else extent for each, extent in enumerate(x.shape))
    return Expr(op, (x, *more), shape, {"axes": axes})


def require(condition: bool, message: str) -> None:
    """Forbid a call that the signature's patterns cannot rule out."""
    if not condition:
        raise InvalidInput(message)


def square(x: Expr) -> Expr:
    return _elementwise("square", x)


def sqrt(x: Expr) -> Expr:
    return _elementwise("sqrt", x)


def rsqrt(x: Expr) -> Expr:
    return _elementwise("rsqrt", x)


def exp(x: Expr) -> Expr:
    return _elementwise("exp", x)


def erf(x: Expr) -> Expr:
    return _elementwise("erf", x)


def erfc(x: Expr) -> Expr:
    return _elementwise("erfc", x)


def sigmoid(x: Expr) -> Expr:
    return _elementwise("sigmoid", x)


def log(x: Expr) -> Expr:
    return _elementwise("log", x)


def tanh(x: Expr) -> Expr:
    return _elementwise("tanh", x)


def tanh_gelu(x: Expr) -> Expr:
    return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * square(x))))


def add_up(*terms: Expr | None, dtype: str = "float32") -> Expr:
    """A few tensors added in any order, with partial sums that may be rounded to `dtype`."""
    return _elementwise("add_up_terms", *filter(None, terms), to=FORMATS[dtype])


def matmul(a: Expr, b: Expr) -> Expr:
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"cannot multiply {list(a.shape)} by {list(b.shape)}")
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    return Expr("matmul", (a, b), shape, {"axes": (-2, -1)})


def transpose(x: Expr) -> Expr:
    """Swaps the last two axes."""
    return Expr("transpose", (x,), (*x.shape[:-2], x.shape[-1], x.shape[-2]), {"axes": (-2, -1)})


def causal(x: Expr) -> Expr:
    """Minus infinity above the diagonal of the last two axes."""
    return Expr("causal", (x,), x.shape, {"axes": (-2, -1)})


def join(*parts: Expr, interleave: bool = False) -> Expr:
    """Along the last axis: end to end, or else taking an element from each in turn."""
    shape = (*parts[0].shape[:-1], builtins.sum(part.shape[-1] for part in parts))
    return Expr("join", parts, shape, {"axes": (-1,), "interleave": interleave})


def take(table: Expr, rows: Expr) -> Expr:
    """Rows of one input, chosen by another."""
    params = table.params | {"rows": rows.params["name"]}
    return Expr("input", (), rows.shape + table.shape[1:], params)


def silu(x: Expr) -> Expr:
    return x * sigmoid(x)


def gelu(x: Expr) -> Expr:
    """The erf form. erfc(-t) equals 1 + erf(t) and keeps its digits in the negative tail."""
    return 0.5 * x * erfc(x * -math.sqrt(0.5))


def sum(x: Expr, axis: AxisList) -> Expr:
    return _reduction("sum", axis, x)


def max(x: Expr, axis: AxisList) -> Expr:
    return _reduction("max", axis, x)


def mean(x: Expr, axis: AxisList) -> Expr:
    return _reduction("mean", axis, x)


def variance(x: Expr, axis: AxisList) -> Expr:
    """The mean squared deviation. Spelt out, it would count the error of the mean twice."""
    return _reduction("variance", axis, x, mean(x, axis))


def round_to(x: Expr, dtype: str) -> Expr:
    """A required rounding: the operation that gives `x` is rounded to nearest even in `dtype`."""
    return _elementwise("round", x, to=FORMATS[dtype], required=True, applied=True)


def may_round_to(x: Expr, dtype: str, *, written: bool = False) -> Expr:
    """A rounding that a kernel may do or leave out. The expected value has it if `written`."""
    if FORMATS[dtype] is FLOAT32:
        return x  # Every operation may round to float32 anyway.
    return _elementwise("round", x, to=FORMATS[dtype], required=False, applied=written)
