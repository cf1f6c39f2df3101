"""The mpmath arithmetic: slow, and the ground truth for the float64 one."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from opgauge.reference.ir.primitive import Step
from opgauge.spec.formats import FORMATS, Array, Format


@cache
def mp() -> Any:
    """Imported when it is first needed, which judging never does."""
    import mpmath

    context = mpmath.mp.clone()
    context.prec = 384  # Float32 spans 277 bits, so sums of inputs are exact.
    return context


def each(function: Callable[..., Any], *operands: Array) -> Array:
    """`function` of each element, as an array of objects."""
    return np.asarray(np.frompyfunc(function, len(operands), 1)(*operands), object)


def real(values: Array) -> Array:
    """Stored numbers of any type, as mpmath's."""
    integral = values.dtype.kind in "biu"
    return each(lambda number: mp().mpf(int(number) if integral else float(number)), values)


def quotient(a: Any, b: Any) -> Any:
    return a / b if b != 0 else a * mp().inf


def larger(a: Any, b: Any) -> Any:
    """NaN wins."""
    return a if a != a or a > b else b


def correctly_rounded(number: Any, to: Format) -> Any:
    """Round an mpmath number to nearest even, keeping subnormals."""
    if not mp().isfinite(number):
        return number
    _, exponent = mp().frexp(max(abs(number), mp().mpf(to.tiny)))
    gap = mp().ldexp(1, exponent - to.precision)
    nearest = mp().nint(number / gap) * gap
    return nearest if abs(nearest) <= to.max else nearest * mp().inf


class Exact:
    def apply(self, step: Step, operands: list[Array], params: Mapping[str, Any]) -> Array:
        result = step.primitive.exact(*operands, **params)
        return np.asarray(result, object if step.dtype in FORMATS else step.dtype)

    def load(self, stored: Array) -> Array:
        return real(stored) if stored.dtype.name in FORMATS else stored

    def move(self, movement: Callable[[Array], Array], value: Array) -> Array:
        return movement(value)

    def plain(self, value: Array) -> Array:
        return value
