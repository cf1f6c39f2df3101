"""Steps without operands: inputs, constants and counters."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from opgauge.reference.ir.expr import Expr, apply
from opgauge.reference.ir.primitive import Need, Primitive, Step, Surroundings, Text
from opgauge.reference.ir.regions import Region, cut, indices, within
from opgauge.reference.numerics.ball import Ball
from opgauge.reference.numerics.bounded import Bounded
from opgauge.reference.numerics.exact import real
from opgauge.reference.numerics.member import Member
from opgauge.spec.arrays import Namespace, namespace, numpy_namespace
from opgauge.spec.dtypes import DTYPES
from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.shapes import ceil_div
from opgauge.spec.tensors import TensorType

__all__ = ["arange", "constant"]

_SPELLINGS = {-math.sqrt(0.5): "-sqrt(1/2)", math.sqrt(2 / math.pi): "sqrt(2/pi)"}


class Leaf(Primitive):
    def exact(self, *none: Any, **params: Any) -> Array:
        values = self.compute(numpy_namespace(), **params)
        return values if values.dtype.kind in "biu" else real(values)

    def bound(self, rules: Bounded, *none: Any, **params: Any) -> Ball:
        return rules.load(self.compute(rules.xp, **params))

    def noise(self, member: Member, *none: Any, **params: Any) -> Array:
        """A number that the working format cannot hold is rounded, and a subnormal one flushed."""
        ball = member.recall(lambda: self.bound(member.rules, **params))
        value = ball.value
        if ball.exact:
            return member.shared(lambda: value)
        if not member.errs:
            return value
        if member.sign() > 0:
            return value - member.xp.sign(value) * member.xp.minimum(ball.radius, ball.size)
        return member.profile.working.round(value)

    def undecided(self, xp: Namespace, *none: Any, **params: Any) -> Array:
        return xp.array(False, "bool")


class Input(Leaf):
    name = "input"

    def infer(self, *, name: str, tensor: TensorType, as_bits: bool = False) -> TensorType:
        return tensor

    def needs(self, step: Step, region: Region, around: Surroundings) -> Need:
        stored = around.inputs[step.params["name"]]
        if step.params.get("as_bits"):
            stored = namespace(stored).view(stored, step.dtype)
        return Need((), {"stored": stored, "region": region})

    def compute(self, xp: Namespace, *, stored: Array, region: Region) -> Array:
        return cut(stored, region)

    def text(self, step: Step) -> Text:
        name = step.params["name"]
        return Text(f"bitcast<{step.dtype}>({name})" if step.params.get("as_bits") else name)


@dataclass(frozen=True, eq=False)
class _Table:
    """Lets an array stand where a number could, among a step's parameters."""

    values: Array


class Constant(Leaf):
    """A kernel holds it in its working format, so it may be rounded."""

    name = "constant"

    def infer(self, *, value: float | _Table, dtype: str) -> TensorType:
        return TensorType(dtype, value.values.shape if isinstance(value, _Table) else ())

    def needs(self, step: Step, region: Region, around: Surroundings) -> Need:
        value = step.params["value"]
        part = cut(value.values, region) if isinstance(value, _Table) else value
        return Need((), {"value": part, "dtype": step.dtype})

    def compute(self, xp: Namespace, *, value: Array, dtype: str) -> Array:
        return xp.array(value, "float64" if dtype in FORMATS else dtype)

    def bound(self, rules: Bounded, *, value: Array, dtype: str) -> Ball:
        xp, working = rules.xp, rules.profile.working
        ball = Ball(self.compute(xp, value=value, dtype=dtype))
        if ball.discrete or not rules.rounds:
            return ball
        flushed = (ball.size > 0) & (ball.size < working.tiny) & rules.profile.computes
        if xp.all(held := (working.round(ball.value) == ball.value) & ~flushed):
            return ball
        rounded = rules.result(ball.value, 0.0, rules.profile.rounding)
        return Ball(ball.value, xp.where(held, 0.0, rounded.radius))

    def text(self, step: Step) -> Text:
        value = step.params["value"]
        return Text("table" if isinstance(value, _Table) else _SPELLINGS.get(value, f"{value:g}"))


class Arange(Leaf):
    name = "arange"

    def infer(self, *, span: range) -> TensorType:
        # `len` would overflow before the limit on a tensor's size could be named.
        return TensorType("int64", (max(0, ceil_div(span.stop - span.start, span.step)),))

    def needs(self, step: Step, region: Region, around: Surroundings) -> Need:
        return Need((), {"span": within(step.params["span"], region[0])})

    def compute(self, xp: Namespace, *, span: range) -> Array:
        return xp.array(indices(span), "int64")

    def text(self, step: Step) -> Text:
        span = step.params["span"]
        limits = (span.stop,) if span == range(span.stop) else (span.start, span.stop, span.step)
        return Text(f"arange({', '.join(map(str, limits))})")


_INPUT, _CONSTANT, _ARANGE = Input(), Constant(), Arange()


def placeholder(name: str, tensor: TensorType) -> Expr:
    """Stands for one of an op's inputs."""
    return apply(_INPUT, name=name, tensor=tensor)


def constant(value: Any, dtype: str | None = None) -> Expr:
    """A number, or a table of them. By default it is bool, int64 or float32, as its values are."""
    array = np.array(value)
    dtype = dtype or {"b": "bool", "i": "int64", "u": "uint64"}.get(array.dtype.kind, "float32")
    if dtype not in DTYPES:
        raise ValueError(f"a constant cannot be {dtype}")
    if dtype not in FORMATS and not np.array_equal(array, array.astype(dtype)):
        raise ValueError(f"{value} does not fit in {dtype}")
    if array.ndim:
        return apply(_CONSTANT, value=_Table(array), dtype=dtype)
    number = array.item()
    is_float = dtype in FORMATS or not isinstance(number, Integral)
    return apply(_CONSTANT, value=float(number) if is_float else number, dtype=dtype)


def arange(*limits: int) -> Expr:
    """The int64 numbers of `range(*limits)`."""
    return apply(_ARANGE, span=range(*limits))
