"""Where PyTorch rounds. Every floating-point step is float32, and a narrower type is a rounding."""

import torch

from opgauge.reference.ir.expr import Expr
from opgauge.reference.primitives.conversions import HOLD, may_store_as
from opgauge.reference.primitives.leaves import constant
from opgauge.spec.dtypes import DTYPES
from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import FORMATS

HALVES = (torch.float16, torch.bfloat16)


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def step_type(dtype: torch.dtype) -> str:
    """The type of the steps that stand for a tensor of `dtype`."""
    if (name := name_of(dtype)) not in (*DTYPES, "float64"):
        raise InvalidInput(f"it computes with {name}, which is not supported")
    return "float32" if dtype.is_floating_point else name


def working(x: Expr) -> Expr:
    return x.astype("float32", rounds=False) if x.dtype in FORMATS else x


def stored(x: Expr, dtype: torch.dtype) -> Expr:
    """`x` once it is written to a tensor of `dtype`."""
    x = x.astype(step_type(dtype), rounds=False)
    if dtype in HALVES:
        return may_store_as(x, name_of(dtype))
    # An 8-bit float is a quantisation, which no kernel may skip.
    return working(x.astype(name_of(dtype))) if _is_quantised(dtype) else x


def converted(x: Expr, source: torch.dtype, to: torch.dtype) -> Expr:
    """`x`, which a tensor of the type `source` holds, in one of the type `to`."""
    exact = source in (to, torch.bool) or (_is_quantised(source) and to in HALVES)
    return x.astype(step_type(to), rounds=False) if exact else stored(x, to)


def number_as(number: float, dtype: torch.dtype) -> Expr:
    """A Python number in a tensor of `dtype`."""
    if not dtype.is_floating_point:
        return constant(number).astype(step_type(dtype))
    x, narrow = constant(number, "float32"), FORMATS.get(name_of(dtype))
    return x if narrow is None or narrow.round(float(number)) == number else stored(x, dtype)


def as_result(x: Expr, dtype: torch.dtype) -> Expr:
    """`x` in the type of the output. Storing that is itself the last rounding."""
    if x.primitive.name == "reshape":  # The judge looks through one that comes last.
        return as_result(x.args[0], dtype).reshape(x.shape)
    is_held = x.primitive is HOLD and x.params["to"].name == name_of(dtype)
    if is_held or (_is_quantised(dtype) and x.primitive.name == "convert"):
        [x] = x.args
    return x.astype(name_of(dtype), rounds=False)


def _is_quantised(dtype: torch.dtype) -> bool:
    return name_of(dtype).startswith("float8")
