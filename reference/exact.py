"""The mpmath arithmetic: slow, and the ground truth for the float64 one."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import mpmath
import numpy as np

from opgauge.reference.ball import below_diagonal, joined
from opgauge.reference.ops.op import graph_of
from opgauge.reference.sums import Axes, count
from opgauge.spec.formats import Array, Format, Shape
from opgauge.spec.signature import Call

_mp = mpmath.mp.clone()
_mp.prec = 384  # Float32 spans 277 bits, so sums of inputs are exact.


def exact_outputs(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Each output before its last rounding, as an array of mpmath numbers."""
    with np.errstate(all="ignore"):
        outputs = graph_of(call).evaluate(Exact(), inputs)
    return {name: values.reshape(call.outputs[name].shape) for name, values in outputs.items()}


def correctly_rounded(number: Any, to: Format) -> Any:
    """Round an mpmath number to nearest even, keeping subnormals."""
    if not _mp.isfinite(number):
        return number
    if abs(number) >= to.overflow:
        return _mp.sign(number) * _mp.inf
    _, exponent = _mp.frexp(max(abs(number), _mp.mpf(to.tiny)))
    gap = _mp.ldexp(1, exponent - to.precision)
    return _mp.nint(number / gap) * gap


def _each(function: Callable[..., Any], arity: int = 1) -> Callable[..., Array]:
    vectorised = np.frompyfunc(function, arity, 1)
    return lambda *operands: np.asarray(vectorised(*operands), object)


def _divide(a: Any, b: Any) -> Any:
    return a / b if b != 0 else a * _mp.inf


def _sqrt(x: Any) -> Any:
    return _mp.sqrt(x) if x >= 0 else _mp.nan


def _larger(a: Any, b: Any) -> Any:
    return a if _mp.isnan(a) or a > b else b


class Exact:
    input = staticmethod(_each(lambda x: _mp.mpf(float(x))))
    neg = staticmethod(_each(lambda x: -x))
    add = staticmethod(_each(lambda a, b: a + b, 2))
    sub = staticmethod(_each(lambda a, b: a - b, 2))
    mul = staticmethod(_each(lambda a, b: a * b, 2))
    div = staticmethod(_each(_divide, 2))
    square = staticmethod(_each(lambda x: x * x))
    sqrt = staticmethod(_each(_sqrt))
    rsqrt = staticmethod(_each(lambda x: _divide(1, _sqrt(x))))
    exp = staticmethod(_each(_mp.exp))
    log = staticmethod(_each(lambda x: _mp.log(x) if x >= 0 else _mp.nan))
    tanh = staticmethod(_each(_mp.tanh))
    erf = staticmethod(_each(_mp.erf))
    erfc = staticmethod(_each(_mp.erfc))
    sigmoid = staticmethod(_each(lambda x: 1 / (1 + _mp.exp(-x))))

    def constant(self, value: float) -> Array:
        return self.input(value)

    def reshape(self, x: Array, shape: Shape) -> Array:
        return x.reshape(shape)

    def slice(self, x: Array, span: tuple[int | None, ...], axes: Axes) -> Array:
        return x[..., span[0] : span[1] : span[2]]

    def transpose(self, x: Array, axes: Axes) -> Array:
        return x.swapaxes(-1, -2)

    def join(self, *parts: Array, axes: Axes, interleave: bool) -> Array:
        return joined(*parts, interleave=interleave)

    def causal(self, x: Array, axes: Axes) -> Array:
        return np.where(below_diagonal(x), x, -_mp.inf)

    def add_up_terms(self, *terms: Array, to: Format) -> Array:
        return reduce(self.add, terms)

    def matmul(self, a: Array, b: Array, axes: Axes) -> Array:
        return self.add(a @ b, _mp.zero)

    def max(self, x: Array, axes: Axes) -> Array:
        larger = np.frompyfunc(_larger, 2, 1, identity=-_mp.inf)
        return np.asarray(larger.reduce(x, axes, keepdims=True), object)

    def sum(self, x: Array, axes: Axes) -> Array:
        return np.asarray(np.add.reduce(x, axes, keepdims=True, initial=_mp.zero), object)

    def mean(self, x: Array, axes: Axes, welford: bool = False) -> Array:
        return self.div(self.sum(x, axes), count(x, axes))

    def variance(self, x: Array, mean: Array, axes: Axes) -> Array:
        return self.mean(self.square(self.sub(x, mean)), axes)

    def round(self, x: Array, to: Format, required: bool, applied: bool) -> Array:
        return _each(lambda number: correctly_rounded(number, to))(x) if applied else x
