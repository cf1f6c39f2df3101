"""Each op's formula, written once.

A formula takes its inputs in signature order, and any attributes that it names. `axes`
holds the axes that the op reduces.
"""

from collections.abc import Callable
from typing import TypeAlias

from opgauge.reference.vocabulary import (
    Axis,
    Expr,
    add_up,
    exp,
    gelu,
    join,
    log,
    matmul,
    max,
    may_round_to,
    mean,
    round_to,
    rsqrt,
    sigmoid,
    silu,
    sqrt,
    square,
    sum,
    take,
    tanh,
    tanh_gelu,
    variance,
)

Formula: TypeAlias = Callable[..., Expr | tuple[Expr, ...]]


def gated_rms_norm(x: Expr, scale: Expr, gate: Expr, *, epsilon: float, activation: str) -> Expr:
    groups, gate = x.reshape(-1, scale.size), gate.reshape(-1, scale.size)
    normalized = groups * rsqrt(mean(square(groups), axis=-1) + epsilon)
    activate = sigmoid if activation == "sigmoid" else silu
    return (normalized * scale.reshape(-1) * activate(gate)).reshape(*x.shape)


def gated_add(x: Expr, y: Expr, gate: Expr) -> Expr:
    return x + round_to(y * gate, x.dtype)


def bias_split_gelu(x: Expr, bias: Expr) -> Expr:
    half = x.shape[-1] // 2
    biased = _biased(x, bias)
    return biased[..., :half] * gelu(biased[..., half:])


def mean_variance_normalization(x: Expr, *, axes: Axis, epsilon: float) -> Expr:
    std_dev = sqrt(variance(x, axes))
    return (x - mean(x, axes)) / (std_dev + epsilon if epsilon else std_dev)


def layer_normalization(
    x: Expr, scale: Expr, b: Expr | None = None, *, axes: Axis, epsilon: float
) -> tuple[Expr, Expr, Expr]:
    normalized, centre, inv_std_dev = _standardize(x, axes, epsilon)
    return _affine(normalized, scale, b, x.dtype, staged=True), centre, inv_std_dev


def rms_normalization(x: Expr, scale: Expr, *, axes: Axis, epsilon: float) -> Expr:
    return _affine(x * rsqrt(mean(square(x), axes) + epsilon), scale, None, x.dtype, staged=True)


def simplified_layer_normalization(
    x: Expr, scale: Expr, *, axes: Axis, epsilon: float
) -> tuple[Expr, Expr]:
    inv_rms = rsqrt(mean(square(x), axes) + epsilon)
    return _affine(x * inv_rms, scale, None, x.dtype), inv_rms


def skip_layer_normalization(
    x: Expr,
    skip: Expr,
    gamma: Expr,
    beta: Expr | None = None,
    bias: Expr | None = None,
    *,
    epsilon: float,
) -> tuple[Expr, ...]:
    total = add_up(x, skip, bias, dtype=x.dtype)
    normalized, centre, inv_std_dev = _standardize(may_round_to(total, x.dtype), -1, epsilon)
    return _affine(normalized, gamma, beta, x.dtype), centre, inv_std_dev, total


def skip_simplified_layer_normalization(
    x: Expr, skip: Expr, gamma: Expr, bias: Expr | None = None, *, epsilon: float
) -> tuple[Expr, ...]:
    total = add_up(x, skip, bias, dtype=x.dtype)
    row = may_round_to(total, x.dtype)
    inv_rms = rsqrt(mean(square(row), -1) + epsilon)
    return _affine(row * inv_rms, gamma, None, x.dtype), 0 * inv_rms, inv_rms, total


def group_normalization(
    x: Expr, scale: Expr, bias: Expr, *, num_groups: int, epsilon: float
) -> Expr:
    channels = (num_groups, scale.size // num_groups)
    normalized, _, _ = _standardize(x.reshape(x.shape[0], *channels, -1), (-2, -1), epsilon)
    y = _affine(
        normalized, scale.reshape(*channels, 1), bias.reshape(*channels, 1), x.dtype, staged=True
    )
    return y.reshape(*x.shape)


def instance_normalization(x: Expr, scale: Expr, b: Expr, *, epsilon: float) -> Expr:
    normalized, _, _ = _standardize(x.reshape(*x.shape[:2], -1), -1, epsilon)
    return _affine(normalized, scale.reshape(-1, 1), b.reshape(-1, 1), x.dtype).reshape(*x.shape)


def swiglu(a: Expr, b: Expr, *, alpha: float) -> Expr:
    gate = may_round_to(
        sigmoid(may_round_to(alpha * a, a.dtype, written=True)), a.dtype, written=True
    )
    return may_round_to(a * gate, a.dtype, written=True) * b


def softmax(x: Expr, *, axes: Axis) -> Expr:
    weights = exp(x - max(x, axes))
    return weights / sum(weights, axes)


def log_softmax(x: Expr, *, axes: Axis) -> Expr:
    shifted = x - max(x, axes)
    return shifted - log(sum(exp(shifted), axes))


def rotary_embedding(
    x: Expr,
    cos: Expr,
    sin: Expr,
    positions: Expr | None = None,
    *,
    interleaved: int,
    num_heads: int,
) -> Expr:
    if positions is not None:
        cos, sin = take(cos, positions), take(sin, positions)
    batch, tokens, pairs = cos.shape
    heads = x if len(x.shape) == 4 else x.reshape(batch, tokens, num_heads, x.shape[2] // num_heads)
    spread = (batch, 1, tokens, pairs) if len(x.shape) == 4 else (batch, tokens, 1, pairs)
    cos, sin = cos.reshape(*spread), sin.reshape(*spread)
    if interleaved:
        a, b = heads[..., : 2 * pairs : 2], heads[..., 1 : 2 * pairs : 2]
    else:
        a, b = heads[..., :pairs], heads[..., pairs : 2 * pairs]
    a_cos, b_sin, a_sin, b_cos = (
        may_round_to(p, x.dtype) for p in (a * cos, b * sin, a * sin, b * cos)
    )
    y = join(a_cos - b_sin, a_sin + b_cos, interleave=bool(interleaved))
    return (join(y, heads[..., 2 * pairs :]) if y.shape != heads.shape else y).reshape(*x.shape)


def matrix_product(a: Expr, b: Expr) -> Expr:
    a = a if len(a.shape) > 1 else a.reshape(1, a.size)
    return matmul(a, b if len(b.shape) > 1 else b.reshape(b.size, 1))


def _standardize(x: Expr, axes: Axis, epsilon: float) -> tuple[Expr, Expr, Expr]:
    centre, inv_std_dev = mean(x, axes), rsqrt(variance(x, axes) + epsilon)
    return (x - centre) * inv_std_dev, centre, inv_std_dev


def _affine(x: Expr, scale: Expr, bias: Expr | None, dtype: str, staged: bool = False) -> Expr:
    y = may_round_to(x, dtype, written=staged) * scale
    return y if bias is None else may_round_to(y, dtype, written=staged) + bias


def _biased(x: Expr, bias: Expr | None) -> Expr:
    return x if bias is None else may_round_to(x + bias, x.dtype)


FORMULAS: dict[str, Formula] = {
    "com.microsoft.GatedRMSNorm": gated_rms_norm,
    "com.microsoft.GatedAdd": gated_add,
    "com.microsoft.BiasSplitGelu": bias_split_gelu,
    "ai.onnx.MeanVarianceNormalization": mean_variance_normalization,
    "ai.onnx.LayerNormalization": layer_normalization,
    "ai.onnx.RMSNormalization": rms_normalization,
    "ai.onnx.SimplifiedLayerNormalization": simplified_layer_normalization,
    "com.microsoft.SkipLayerNormalization": skip_layer_normalization,
    "com.microsoft.SkipSimplifiedLayerNormalization": skip_simplified_layer_normalization,
    "ai.onnx.GroupNormalization": group_normalization,
    "ai.onnx.InstanceNormalization": instance_normalization,
    "ai.onnx.Gelu": lambda x, *, approximate: tanh_gelu(x) if approximate == "tanh" else gelu(x),
    "com.microsoft.QuickGelu": lambda x, *, alpha: x * sigmoid(may_round_to(alpha * x, x.dtype)),
    "ai.onnx.Sigmoid": sigmoid,
    "ai.onnx.Tanh": tanh,
    "com.microsoft.BiasGelu": lambda a, b: gelu(_biased(a, b)),
    "com.microsoft.FastGelu": lambda x, bias=None: tanh_gelu(_biased(x, bias)),
    "ai.onnx.SwiGLU": swiglu,
    "com.microsoft.BiasAdd": lambda x, bias, skip: add_up(x, bias, skip, dtype=x.dtype),
    "ai.onnx.Softmax": softmax,
    "ai.onnx.LogSoftmax": log_softmax,
    "ai.onnx.ReduceSum": lambda x, *, axes: sum(x, axes),
    # The mean of nothing is 0, as in ONNX Runtime.
    "ai.onnx.ReduceMean": lambda x, *, axes: mean(x, axes) if x.size else sum(x, axes),
    "ai.onnx.RotaryEmbedding": rotary_embedding,
    "ai.onnx.MatMul": matrix_product,
}
