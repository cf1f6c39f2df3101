"""Resizing, one axis at a time.

PyTorch's decompositions round a computed coordinate down, which is a close call wherever it is
whole. Here the neighbours are chosen beforehand, and only the weights are computed.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from opgauge.reference import vocabulary as v
from opgauge.reference.importers.pytorch.rules.indexing import added_at
from opgauge.reference.importers.pytorch.rules.rule import table
from opgauge.reference.ir.expr import Expr
from opgauge.spec.formats import Array

Taps: TypeAlias = tuple[Array, Expr | None]
"""A row of places for each result, and their weights if there are several."""

_SHARPNESS = -0.75
"""The free coefficient of PyTorch's cubic."""


def _nearest(centre: float, extent: int, count: int, scale: float | None) -> Taps:
    """In float32, as the kernels choose."""
    step = np.float32(1 / scale) if scale else np.float32(extent) / np.float32(count)
    places = ((np.arange(count, dtype=np.float32) + np.float32(centre)) * step).astype(np.int64)
    return np.minimum(places, extent - 1)[:, None], None


def _coordinates(extent: int, count: int, corners: bool, scale: float | None) -> tuple[Array, Expr]:
    """The place below each result, and how far past it the result lies."""

    def of(results: Any) -> Any:
        if corners:
            return results * ((extent - 1) / (count - 1) if count > 1 else 0.0)
        return (results + 0.5) * (1 / scale if scale else extent / count) - 0.5

    below = np.floor(of(np.arange(count))).astype(np.int64)[:, None]
    return below, of(v.arange(count))[:, None] - v.constant(below)


def _linear(extent: int, count: int, corners: bool, scale: float | None) -> Taps:
    if extent == count:
        return np.arange(count)[:, None], None
    below, past = _coordinates(extent, count, corners, scale)
    return np.clip(below + np.arange(2), 0, extent - 1), v.join(1 - past, past)


def _cubic(extent: int, count: int, corners: bool, scale: float | None) -> Taps:
    (below, past), a = _coordinates(extent, count, corners, scale), _SHARPNESS
    near = [((a + 2) * t - (a + 3)) * t * t + 1 for t in (past, 1 - past)]
    far = [((a * t - 5 * a) * t + 8 * a) * t - 4 * a for t in (past + 1, 2 - past)]
    return np.clip(below + np.arange(-1, 3), 0, extent - 1), v.join(far[0], *near, far[1])


def _taps(
    kind: Callable[..., Taps], extents: Sequence[int], counts: Sequence[int], options: Sequence[Any]
) -> list[Taps]:
    """`options` are `align_corners`, if the kind has it, and then a scale for some axes."""
    corners = [each for each in options if isinstance(each, bool)]
    scales = [*options[len(corners) :], *[None] * len(counts)]
    return [
        kind(extent, count, *corners, scale)
        for extent, count, scale in zip(extents, counts, scales, strict=False)
    ]


def _resized(kind: Callable[..., Taps], x: Expr, counts: Sequence[int], *options: Any) -> Expr:
    for axis, (places, weights) in enumerate(_taps(kind, x.shape[2:], counts, options), 2):
        if weights is None:
            x = v.take(x, v.constant(places[:, 0]), axis)
        else:
            weights = weights.reshape(*places.shape, *[1] * (x.ndim - axis - 1))
            x = v.sum(v.take(x, v.constant(places), axis) * weights, axis + 1, keepdims=False)
    return x


def _gradient(
    kind: Callable[..., Taps],
    grad: Expr,
    counts: Sequence[int],
    shape: Sequence[int],
    *options: Any,
) -> Expr:
    for axis, (places, weights) in enumerate(_taps(kind, shape[2:], counts, options), 2):
        if weights is not None:
            weights = weights.reshape(places.size, *[1] * (grad.ndim - axis - 1))
            grad = v.repeat(grad, places.shape[1], axis) * weights
        grad = added_at(grad, axis, v.constant(places), shape[axis])
    return grad


_NEAREST: dict[str, Callable[..., Taps]] = {
    "upsample_nearest#d": partial(_nearest, 0.0),
    "_upsample_nearest_exact#d": partial(_nearest, 0.5),
}
_WEIGHTED: dict[str, Callable[..., Taps]] = {
    "upsample_linear1d": _linear,
    "upsample_bilinear2d": _linear,
    "upsample_trilinear3d": _linear,
    "upsample_bicubic2d": _cubic,
}

RULES = {
    **table({name: partial(_resized, kind) for name, kind in _NEAREST.items()}, exact=True),
    **table({name: partial(_resized, kind) for name, kind in _WEIGHTED.items()}),
    **table(
        {
            f"{name}_backward": partial(_gradient, kind)
            for name, kind in (*_NEAREST.items(), *_WEIGHTED.items())
        }
    ),
}
