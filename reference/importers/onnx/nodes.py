"""The commonest nodes that are no op of ours, in the words of formulas.

Each takes a node's inputs by position and its attributes by keyword. What was an attribute in
one opset and is an input in another, such as `axes`, may come either way.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from opgauge.reference import vocabulary as v
from opgauge.reference.ir.evaluation import evaluate
from opgauge.reference.ir.expr import Expr
from opgauge.reference.ir.graph import Graph
from opgauge.reference.numerics.plain import Plain
from opgauge.reference.primitives.conversions import may_store_as
from opgauge.spec.dtypes import DTYPES
from opgauge.spec.errors import InvalidInput, Unsupported
from opgauge.spec.formats import FORMATS
from opgauge.spec.shapes import ceil_div


def dtype_of(code: int) -> str:
    name = helper.tensor_dtype_to_np_dtype(code).name if code else "not a tensor"
    if name not in DTYPES:
        raise InvalidInput(f"it is {name}, and the types are {', '.join(DTYPES)}")
    return name


def _step_type(code: int) -> str:
    """Inside a model, a double is a real number like any other float."""
    return "float32" if code == TensorProto.DOUBLE else dtype_of(code)


def tensor_of(stored: TensorProto) -> Expr:
    values, dtype = numpy_helper.to_array(stored), _step_type(stored.data_type)
    return v.constant(values.astype("float32") if values.dtype.name in FORMATS else values, dtype)


def known(value: Any) -> Any:
    """A shape, an axis or the like, as Python's numbers. It may follow from other shapes."""
    if not isinstance(value, Expr):
        return value
    graph = Graph.trace({"value": value})
    for step in graph.steps:
        if step.primitive.name == "input":
            raise Unsupported(
                f"a shape or a setting depends on the values of {step.params['name']}"
            )
    return evaluate(graph, Plain(), {})["value"].tolist()


def _cast(x: Expr, *, to: int, saturate: int = 1, round_mode: str = "up") -> Expr:
    """Runtimes drop a cast to a narrower float where they can, so it need not round."""
    if (dtype := _step_type(to)) in FORMATS and FORMATS[dtype].may_saturate:
        return v.astype(
            v.clip(x, -FORMATS[dtype].max, FORMATS[dtype].max) if saturate else x, dtype
        )
    return v.astype(x, dtype, rounds=False)


def _cast_like(x: Expr, like: Expr, **options: Any) -> Expr:
    return _cast(x, to=helper.np_dtype_to_tensor_dtype(np.dtype(like.dtype)), **options)


def _constant(**given: Any) -> Expr:
    [value] = given.values()
    return value if isinstance(value, Expr) else v.constant(value)


def _filled(shape: Expr, *, value: Expr | None = None) -> Expr:
    return v.broadcast_to(v.constant(0.0) if value is None else value.reshape(()), known(shape))


def _divide(a: Expr, b: Expr) -> Expr:
    """Integers are divided towards zero."""
    return a / b if a.dtype in FORMATS else v.sign(a) * v.sign(b) * (abs(a) // abs(b))


def _power(base: Expr, exponent: Expr) -> Expr:
    is_number = exponent.primitive.name == "constant" and exponent.size == 1 and base.ndim
    result = base ** (known(exponent.reshape(())) if is_number else exponent)
    return v.astype(result, base.dtype, rounds=False)


def _gemm(
    a: Expr,
    b: Expr,
    c: Expr | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Expr:
    y = _scaled(_held((a.T if transA else a) @ (b.T if transB else b)), alpha)
    return y if c is None or not beta else y + _scaled(c, beta)


def _scaled(x: Expr, factor: float) -> Expr:
    return x if factor == 1 else x * factor


def _held(x: Expr) -> Expr:
    """A product may be stored before its bias is added."""
    return may_store_as(x, x.dtype) if x.dtype in FORMATS else x


def _sliding(
    x: Expr,
    size: Sequence[int],
    *,
    auto_pad: str = "NOTSET",
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> dict[str, Any]:
    if ceil_mode:
        raise Unsupported("ceil_mode is not supported")
    rank = len(size)
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    ends = list(zip(pads[:rank], pads[rank:], strict=True)) or [(0, 0)] * rank
    if auto_pad.startswith("SAME"):
        axes = zip(x.shape[2:], size, strides, dilations, strict=True)
        totals = [max(0, (ceil_div(n, s) - 1) * s + (k - 1) * d + 1 - n) for n, k, s, d in axes]
        ends = [(n // 2, n - n // 2)[:: 1 if auto_pad == "SAME_UPPER" else -1] for n in totals]  # type: ignore[misc]
    return {"stride": strides, "padding": ends if any(map(any, ends)) else 0, "dilation": dilations}


def _conv(
    x: Expr,
    weight: Expr,
    bias: Expr | None = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    **options: Any,
) -> Expr:
    y = v.conv(x, weight, groups=group, **_sliding(x, weight.shape[2:], **options))
    return y if bias is None else _held(y) + _by_channel(bias, y)


def _max_pool(x: Expr, *, kernel_shape: Sequence[int], **options: Any) -> Expr:
    return v.max_pool(x, kernel_shape, **_sliding(x, kernel_shape, **options))


def _average_pool(
    x: Expr, *, kernel_shape: Sequence[int], count_include_pad: int = 0, **options: Any
) -> Expr:
    sliding = _sliding(x, kernel_shape, **options)
    return v.avg_pool(x, kernel_shape, count_padding=bool(count_include_pad), **sliding)


def _batch_norm(
    x: Expr, *given: Expr, epsilon: float = 1e-5, momentum: float = 0, training_mode: int = 0
) -> Expr:
    """Runtimes fold it into one factor and one offset, so that is how it is written."""
    if training_mode:
        raise Unsupported("training_mode is not supported")
    scale, bias, mean, variance = (_by_channel(each, x) for each in given)
    factor = scale * v.rsqrt(variance + epsilon)
    return v.astype(x * factor + (bias - mean * factor), x.dtype, rounds=False)


def _by_channel(values: Expr, like: Expr) -> Expr:
    return values.reshape(-1, *[1] * (like.ndim - 2))


def _dropout(x: Expr, ratio: Any = None, training_mode: Any = False, *, seed: int = 0) -> Expr:
    if known(training_mode):
        raise Unsupported("in training mode it is random")
    return x


def _reduce(
    word: Callable[..., Expr],
    x: Expr,
    axes: Any = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Expr:
    axes = known(axes) or None
    return x if noop_with_empty_axes and not axes else word(x, axes, bool(keepdims))


def _reshape(x: Expr, shape: Expr, *, allowzero: int = 0) -> Expr:
    extents = enumerate(known(shape))
    return x.reshape(tuple(n if n or allowzero else x.shape[axis] for axis, n in extents))


def _flatten(x: Expr, *, axis: int = 1) -> Expr:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def _squeeze(x: Expr, axes: Any = None) -> Expr:
    ones = [axis for axis, extent in enumerate(x.shape) if extent == 1]
    gone = [axis % x.ndim for axis in (ones if axes is None else known(axes))]
    return x.reshape(tuple(n for axis, n in enumerate(x.shape) if axis not in gone))


def _unsqueeze(x: Expr, axes: Any) -> Expr:
    added = np.atleast_1d(known(axes)).tolist()
    rank, extents = x.ndim + len(added), iter(x.shape)
    new = {axis % rank for axis in added}
    return x.reshape(tuple(1 if axis in new else next(extents) for axis in range(rank)))


def _slice(x: Expr, starts: Expr, ends: Expr, axes: Any = None, steps: Any = None) -> Expr:
    key = [slice(None)] * x.ndim
    for number, (start, end) in enumerate(zip(known(starts), known(ends), strict=True)):
        axis = number if axes is None else known(axes)[number]
        key[axis] = slice(start, end, 1 if steps is None else known(steps)[number])
    return x[tuple(key)]


def _split(
    x: Expr, split: Any = None, *, parts: int, axis: int = 0, num_outputs: int = 0
) -> list[Expr]:
    sizes = [ceil_div(x.shape[axis], parts)] * parts if split is None else known(split)
    before = [slice(None)] * (axis % x.ndim)
    return [x[(*before, slice(*ends))] for ends in pairwise([0, *accumulate(sizes)])]


def _gather(x: Expr, indices: Expr, *, axis: int = 0) -> Expr:
    return v.take(x, v.where(indices < 0, indices + x.shape[axis], indices), axis)


def _pad(
    x: Expr, pads: Expr, value: Any = None, axes: Any = None, *, mode: str = "constant"
) -> Expr:
    amounts, widths = known(pads), [(0, 0)] * x.ndim
    for number, axis in enumerate(range(x.ndim) if axes is None else known(axes)):
        widths[axis] = (amounts[number], amounts[number + len(amounts) // 2])
    if mode != "constant":
        return v.pad(x, widths, mode)
    added, removed = ([(end(a, 0), end(b, 0)) for a, b in widths] for end in (max, min))
    return v.pad(v.pad(x, added, value=0 if value is None else known(value.reshape(()))), removed)


def _range(*limits: Expr, stash_type: int = 1) -> Expr:
    start, limit, step = (known(each.reshape(())) for each in limits)
    count = v.arange(max(0, math.ceil((limit - start) / step)))
    values: Expr = v.astype(count, limits[0].dtype, rounds=False) * step + start
    return values


def _triangle(x: Expr, k: Any = None, *, upper: int = 1) -> Expr:
    offsets = v.arange(x.shape[-1]) - v.arange(x.shape[-2])[:, None]
    diagonal = 0 if k is None else k
    return v.where(offsets >= diagonal if upper else offsets <= diagonal, x, 0)


def _softplus(x: Expr) -> Expr:
    """ONNX's own body overflows."""
    return v.maximum(x, 0) + v.log1p(v.exp(-abs(x)))


def _folded(word: Callable[..., Expr]) -> Callable[..., Expr]:
    return lambda *operands: reduce(word, operands)


NODES: dict[str, Callable[..., Any]] = {
    "Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Div": _divide, "Pow": _power,
    "Neg": operator.neg, "Abs": v.abs, "Sign": v.sign, "Reciprocal": lambda x: 1 / x,
    "Sum": _folded(operator.add), "Max": _folded(v.maximum), "Min": _folded(v.minimum),
    "Sqrt": v.sqrt, "Exp": v.exp, "Log": v.log, "Erf": v.erf, "Sin": v.sin, "Cos": v.cos,
    "Floor": v.floor, "Ceil": v.ceil, "Round": v.rint, "Clip": v.clip, "Softplus": _softplus,
    "Relu": lambda x: v.maximum(x, 0),
    "Equal": operator.eq, "Less": operator.lt, "LessOrEqual": operator.le, "Greater": operator.gt,
    "GreaterOrEqual": operator.ge, "And": operator.and_, "Or": operator.or_, "Xor": operator.xor,
    "Not": operator.invert, "Where": v.where,
    "MatMul": v.matmul, "Gemm": _gemm, "Conv": _conv, "BatchNormalization": _batch_norm,
    "MaxPool": _max_pool, "AveragePool": _average_pool,
    "GlobalAveragePool": lambda x: v.mean(x, range(2, x.ndim)),
    "ReduceSum": partial(_reduce, v.sum), "ReduceMax": partial(_reduce, v.max),
    "ReduceMin": partial(_reduce, v.min),
    "Identity": lambda x: x, "Dropout": _dropout, "Cast": _cast, "CastLike": _cast_like,
    "Constant": _constant, "ConstantOfShape": _filled, "Range": _range, "Trilu": _triangle,
    "Shape": lambda x, start=0, end=None: v.constant(x.shape[start:end], "int64"),
    "Size": lambda x: v.constant(x.size),
    "Reshape": _reshape, "Flatten": _flatten, "Squeeze": _squeeze, "Unsqueeze": _unsqueeze,
    "Transpose": lambda x, perm=(): v.permute(x, perm) if perm else x.T,
    "Expand": lambda x, shape: v.broadcast_to(x, np.broadcast_shapes(x.shape, known(shape))),
    "Concat": lambda *parts, axis: v.concat(parts, axis), "Slice": _slice, "Split": _split,
    "Gather": _gather, "Pad": _pad,
}  # fmt: skip
