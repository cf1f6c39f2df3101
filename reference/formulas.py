"""Each op's formula, written once.

A formula takes its inputs in signature order, and any attributes that it names. `axes`
holds the axes that the op reduces.
"""

from collections.abc import Callable
from typing import TypeAlias

from opgauge.reference.vocabulary import (
    Axis,
    Expr,
    gelu,
    may_round_to,
    mean,
    round_to,
    rsqrt,
    sigmoid,
    silu,
    sqrt,
    square,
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
    biased = may_round_to(x + bias, x.dtype)
    return biased[..., :half] * gelu(biased[..., half:])


def mean_variance_normalization(x: Expr, *, axes: Axis, epsilon: float) -> Expr:
    std_dev = sqrt(variance(x, axes))
    return (x - mean(x, axes)) / (std_dev + epsilon if epsilon else std_dev)


def layer_normalization(
    x: Expr, scale: Expr, b: Expr | None = None, *, axes: Axis, epsilon: float
) -> tuple[Expr, Expr, Expr]:
    centre = mean(x, axes)
    inv_std_dev = rsqrt(variance(x, axes) + epsilon)
    y = may_round_to((x - centre) * inv_std_dev, x.dtype, written=True) * scale
    if b is not None:
        y = may_round_to(y, x.dtype, written=True) + b
    return y, centre, inv_std_dev


FORMULAS: dict[str, Formula] = {
    "com.microsoft.GatedRMSNorm": gated_rms_norm,
    "com.microsoft.GatedAdd": gated_add,
    "com.microsoft.BiasSplitGelu": bias_split_gelu,
    "ai.onnx.MeanVarianceNormalization": mean_variance_normalization,
    "ai.onnx.LayerNormalization": layer_normalization,
}
