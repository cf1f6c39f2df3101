"""Convolutions of any rank, plain and transposed, and their gradients."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from opgauge.reference import vocabulary as v
from opgauge.reference.importers.pytorch.rules.rule import Stored, per_axis, table
from opgauge.reference.ir.expr import Expr
from opgauge.reference.primitives.movement import named


class _Geometry(NamedTuple):
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int

    @classmethod
    def of(cls, weight: Expr, groups: int, *lists: Sequence[int]) -> "_Geometry":
        stride, padding, dilation = (per_axis(each, weight.ndim - 2) for each in lists)
        return cls(stride, padding, dilation, groups)


def _dilated(weight: Expr, axis: int, gap: int) -> Expr:
    """With zeros between its taps."""
    taps = v.moveaxis(weight, axis, -1)
    spaced = v.pad(taps[..., None], [(0, gap - 1)]).reshape(*taps.shape[:-1], -1)
    return v.moveaxis(spaced[..., : (taps.shape[-1] - 1) * gap + 1], -1, axis)


def _transposed(x: Expr, weight: Expr, geometry: _Geometry, size: Sequence[int]) -> Expr:
    """Outputs that lie a stride apart use the same taps, so each such phase is a plain filter.

    That does the stride to the power of the rank less work than putting zeros between inputs.
    """
    strides, padding, dilation, groups = geometry
    rank, gaps = len(strides), list(dilation)
    for axis, stride in enumerate(strides):
        if stride > 1 and gaps[axis] > 1:
            weight, gaps[axis] = _dilated(weight, 2 + axis, gaps[axis]), 1
    channels, filters, *kernel = weight.shape
    taps = [-(-extent // stride) for extent, stride in zip(kernel, strides, strict=True)]
    weight = v.pad(weight, [(0, -n % stride) for n, stride in zip(kernel, strides, strict=True)])
    by_phase = (n for pair in zip(taps, strides, strict=True) for n in pair)
    weight = weight.reshape(groups, channels // groups, filters, *by_phase)
    weight = v.permute(weight, [0, 2, *range(4, weight.ndim, 2), 1, *range(3, weight.ndim, 2)])
    weight = weight.reshape(-1, channels // groups, *taps)[:, :, *[slice(None, None, -1)] * rank]

    overhang = [(n - 1) * gap for n, gap in zip(taps, gaps, strict=True)]
    phases = v.conv(x, weight, 1, overhang, gaps, groups)
    batch, _, *places = phases.shape
    phases = phases.reshape(batch, groups * filters, *strides, *places)
    interleaved = (axis for each in range(2, 2 + rank) for axis in (each + rank, each))
    full = [n * stride for n, stride in zip(places, strides, strict=True)]
    y = v.permute(phases, [0, 1, *interleaved]).reshape(batch, groups * filters, *full)
    ends = zip(padding, size, full, strict=True)
    return v.pad(y, [(-cut, cut + wanted - had) for cut, wanted, had in ends])


def _weight_gradient(x: Expr, grad: Expr, weight: Expr, geometry: _Geometry) -> Expr:
    """Of the plain convolution that takes `x` to a tensor like `grad`."""
    strides, padding, dilation, groups = geometry
    rank, (batch, _, *places) = len(strides), grad.shape
    patches = v.windows(x, weight.shape[2:], strides, padding, dilation)
    patches = patches[:, :, *map(slice, places)]
    patches = v.permute(patches, [1, *range(2 + rank, patches.ndim), 0, *range(2, 2 + rank)])
    depth = batch * math.prod(places)
    rows = v.swapaxes(grad, 0, 1).reshape(groups, -1, depth)
    return (rows @ patches.reshape(groups, -1, depth).mT).reshape(weight.shape)


def _convolution(
    x: Expr,
    weight: Expr,
    bias: Expr | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    *,
    stored: Stored,
) -> Expr:
    geometry, rank = _Geometry.of(weight, groups, stride, padding, dilation), weight.ndim - 2
    if transposed:
        parts = x.shape[2:], weight.shape[2:], per_axis(output_padding, rank), *geometry[:3]
        size = [
            (n - 1) * step + (taps - 1) * gap + 1 - 2 * cut + extra
            for n, taps, extra, step, cut, gap in zip(*parts, strict=True)
        ]
        y = named("conv_transpose", _transposed(x, weight, geometry, size), x, weight)
    else:
        y = v.conv(x, weight, *geometry)
    # With cuDNN, PyTorch adds the bias in a kernel of its own.
    return y if bias is None else stored(y) + bias.reshape(-1, *[1] * rank)


def _gradients(
    grad: Expr,
    x: Expr,
    weight: Expr,
    bias_shape: Sequence[int] | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Expr, Expr, Expr]:
    geometry = _Geometry.of(weight, groups, stride, padding, dilation)
    of_bias = v.sum(grad, [0, *range(2, grad.ndim)])
    if transposed:
        of_x = v.conv(grad, weight, *geometry)[:, :, *map(slice, x.shape[2:])]
        return of_x, _weight_gradient(grad, x, weight, geometry), of_bias
    of_x = _transposed(grad, weight, geometry, x.shape[2:])
    return of_x, _weight_gradient(x, grad, weight, geometry), of_bias


RULES = {
    **table({"convolution": _convolution}, stages=True),
    **table({"convolution_backward": _gradients}),
}
