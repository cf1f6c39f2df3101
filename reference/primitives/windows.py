"""Convolution and pooling, over tensors shaped (batch, channels, ...).

Each gathers the window of every output and then multiplies or reduces, so it has no rules of
its own. Only one tile's windows exist at a time.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from opgauge.reference.ir.expr import Expr
from opgauge.reference.primitives import reductions
from opgauge.reference.primitives.indexing import take
from opgauge.reference.primitives.layout import pad
from opgauge.reference.primitives.leaves import arange, constant
from opgauge.reference.primitives.movement import broadcast_to, named, permute
from opgauge.spec.dtypes import INTEGERS

__all__ = ["avg_pool", "conv", "max_pool", "windows"]

PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = int | Sequence[int | tuple[int, int]]
"""For all the axes or for each, and there for both ends or for each."""


def windows(
    x: Expr,
    size: Sequence[int],
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    fill: float = 0,
) -> Expr:
    """The last axes of `x` become the places of a window, followed by the places inside it."""
    rank, first = len(size), x.ndim - len(size)
    strides, dilations = ([n] * rank if isinstance(n, int) else n for n in (stride, dilation))
    ends = [padding] * rank if isinstance(padding, int) else padding
    x = pad(x, [(n, n) if isinstance(n, int) else n for n in ends], value=fill)
    for number, (extent, step, gap) in enumerate(zip(size, strides, dilations, strict=True)):
        axis, reach = first + 2 * number, (extent - 1) * gap + 1
        starts = arange(0, max(0, x.shape[axis] - reach + 1), step)
        x = take(x, starts[:, None] + arange(0, reach, gap), axis)
    return permute(x, [*range(first), *range(first, x.ndim, 2), *range(first + 1, x.ndim, 2)])


def conv(
    x: Expr,
    weight: Expr,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Expr:
    """As in ONNX and PyTorch: `weight` is (filters, channels / groups, ...), and is not flipped."""
    filters, channels, *size = weight.shape
    if x.ndim != weight.ndim or x.shape[1] != groups * channels or filters % groups:
        raise ValueError(
            f"cannot convolve {list(x.shape)} with {list(weight.shape)} in {groups} groups"
        )
    patches, rank = windows(x, size, stride, padding, dilation), len(size)
    places, depth = patches.shape[2 : 2 + rank], channels * math.prod(size)
    patches = permute(patches, [0, 1, *range(2 + rank, patches.ndim), *range(2, 2 + rank)])
    columns = patches.reshape(x.shape[0], groups, depth, math.prod(places))
    y = weight.reshape(groups, filters // groups, depth) @ columns
    return named("conv", y.reshape(x.shape[0], filters, *places), x, weight)


def max_pool(
    x: Expr, size: Sequence[int], stride: PerAxis = 1, padding: Padding = 0, dilation: PerAxis = 1
) -> Expr:
    """Padding never wins."""
    lowest = _LOWEST.get(x.dtype, -math.inf)
    patches = windows(x, size, stride, padding, dilation, fill=lowest)
    return named("max_pool", reductions.max(patches, range(-len(size), 0), keepdims=False), x)


def avg_pool(
    x: Expr,
    size: Sequence[int],
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    count_padding: bool = False,
) -> Expr:
    """Padding is zeros, and counts towards the divisor only with `count_padding`."""
    inside, patches = range(-len(size), 0), windows(x, size, stride, padding, dilation)
    if count_padding or not padding:
        return named("avg_pool", reductions.mean(patches, inside, keepdims=False), x)
    present = windows(
        broadcast_to(constant(1), x.shape[-len(size) :]), size, stride, padding, dilation
    )
    total, count = (reductions.sum(each, inside, keepdims=False) for each in (patches, present))
    return named("avg_pool", total / count, x)


_LOWEST = {"bool": 0} | {name: int(np.iinfo(name).min) for name in INTEGERS}
