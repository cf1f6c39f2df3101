"""Pooling with fixed and with adaptive windows, and its gradients."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from opgauge.reference import vocabulary as v
from opgauge.reference.importers.pytorch.rules.rule import per_axis, table
from opgauge.reference.ir.expr import Expr
from opgauge.spec.formats import Array


@dataclass(frozen=True)
class _Windows:
    """The windows along one axis, without their padding."""

    extent: int
    starts: Array
    lengths: Array
    gap: int = 1
    padded_lengths: Array = None

    @classmethod
    def fixed(
        cls, extent: int, size: int, stride: int, padding: int, gap: int, ceil_mode: bool
    ) -> "_Windows":
        room = extent + 2 * padding - (size - 1) * gap - 1
        starts = np.arange(0, room + (stride if ceil_mode else 1), stride) - padding
        places = starts[starts < extent, None] + gap * np.arange(size)
        inside = (places >= 0) & (places < extent)
        first = places[:, 0] + gap * inside.argmax(1)
        return cls(extent, first, inside.sum(1), gap, (places < extent + padding).sum(1))

    @classmethod
    def adaptive(cls, extent: int, count: int) -> "_Windows":
        edges = np.arange(count + 1) * extent
        starts = edges[:-1] // count
        return cls(extent, starts, -(-edges[1:] // count) - starts)

    @property
    def members(self) -> Array:
        """For each window, its places. Those of a short one are filled up with `extent`."""
        offsets = np.arange(max(1, self.lengths.max()))
        places = self.starts[:, None] + self.gap * offsets
        return np.where(offsets < self.lengths[:, None], places, self.extent)

    @property
    def covering(self) -> Array:
        """For each place, the windows that hold it, filled up with the number of windows."""
        members = self.members
        windows, offsets = np.nonzero(members < self.extent)
        order = np.argsort(places := members[windows, offsets], stable=True)
        places = places[order]
        ranks = np.arange(len(places)) - np.searchsorted(places, places)
        found = np.full((self.extent, ranks.max(initial=0) + 1), len(members))
        found[places, ranks] = windows[order]
        return found


def _fixed(x: Expr, rank: int, size: Any, stride: Any, *more: Any, ceil: bool) -> list[_Windows]:
    lists = [per_axis(each, rank) for each in (size, stride or size, *more)]
    return [
        _Windows.fixed(n, taps, step, padding, gap, ceil)
        for n, taps, step, padding, gap in zip(x.shape[-rank:], *lists, strict=True)
    ]


def _adaptive(x: Expr, counts: Sequence[int]) -> list[_Windows]:
    return [_Windows.adaptive(*each) for each in zip(x.shape[-len(counts) :], counts, strict=True)]


def _gathered(x: Expr, tables: Sequence[Array], fill: float) -> Expr:
    """Each of the last axes becomes its table's rows, and one more axis holds all their columns."""
    first = x.ndim - len(tables)
    ends = zip(tables, x.shape[first:], strict=True)
    x = v.pad(x, [(0, int(each.max() == extent)) for each, extent in ends], value=fill)
    for number, each in enumerate(tables):
        x = v.take(x, v.constant(each), first + 2 * number)
    x = v.permute(x, [*range(first), *range(first, x.ndim, 2), *range(first + 1, x.ndim, 2)])
    return x.reshape(*x.shape[: first + len(tables)], -1)


def _on_axis(values: Array, axis: int, rank: int) -> Expr:
    return v.constant(values).reshape(-1, *[1] * (rank - axis - 1))


def _maxima(x: Expr, axes: Sequence[_Windows]) -> tuple[Expr, Expr]:
    """Indices are worked out and not looked up, so that a close call has just two outcomes."""
    tables = [each.members for each in axes]
    patches = _gathered(x, tables, -np.inf if x.dtype == "float32" else np.iinfo(x.dtype).min)
    winner, inner, index = v.argmax(patches, keepdims=False), patches.shape[-1], v.constant(0)
    for axis, (windows, members) in enumerate(zip(axes, tables, strict=True)):
        inner //= members.shape[1]
        offset = winner // inner % members.shape[1] * windows.gap
        index = index * windows.extent + _on_axis(windows.starts, axis, len(axes)) + offset
    return v.max(patches, -1), index


def _to_winners(grad: Expr, indices: Expr, axes: Sequence[_Windows]) -> Expr:
    tables, extents = [each.covering for each in axes], [each.extent for each in axes]
    own = v.arange(int(np.prod(extents))).reshape(*extents, 1)
    return v.sum(v.where(_gathered(indices, tables, -1) == own, _gathered(grad, tables, 0), 0), -1)


def _divisors(axes: Sequence[_Windows], padded: bool = False, override: int | None = None) -> Any:
    lengths = [each.padded_lengths if padded else each.lengths for each in axes]
    counts = (_on_axis(each, axis, len(axes)) for axis, each in enumerate(lengths))
    return override or reduce(operator.mul, counts)


def _means(x: Expr, axes: Sequence[_Windows], *divisor: Any) -> Expr:
    total = v.sum(_gathered(x, [each.members for each in axes], 0), -1, keepdims=False)
    return v.divide(total, _divisors(axes, *divisor))


def _shared_out(grad: Expr, axes: Sequence[_Windows], *divisor: Any) -> Expr:
    shares = grad / _divisors(axes, *divisor)
    return v.sum(_gathered(shares, [each.covering for each in axes], 0), -1)


def _max_pool(
    rank: int,
    x: Expr,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> tuple[Expr, Expr]:
    return _maxima(x, _fixed(x, rank, size, stride, padding, dilation, ceil=ceil_mode))


def _max_pool_gradient(rank: int, grad: Expr, x: Expr, *options: Any) -> Expr:
    *lists, ceil_mode, indices = options
    return _to_winners(grad, indices, _fixed(x, rank, *lists, ceil=ceil_mode))


def _avg_pool(
    rank: int,
    x: Expr,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    padded: bool = True,
    divisor: int | None = None,
) -> Expr:
    return _means(x, _fixed(x, rank, size, stride, padding, 1, ceil=ceil_mode), padded, divisor)


def _avg_pool_gradient(rank: int, grad: Expr, x: Expr, *options: Any) -> Expr:
    size, stride, padding, ceil_mode, *divisor = options
    return _shared_out(grad, _fixed(x, rank, size, stride, padding, 1, ceil=ceil_mode), *divisor)


def _adaptive_avg_pool_gradient(rank: int, grad: Expr, x: Expr) -> Expr:
    return _shared_out(grad, _adaptive(x, grad.shape[-rank:]))


def _adaptive_max_pool_gradient(rank: int, grad: Expr, x: Expr, indices: Expr) -> Expr:
    return _to_winners(grad, indices, _adaptive(x, grad.shape[-rank:]))


_BY_RANK: dict[str, Any] = {
    "max_pool#d_with_indices_backward": _max_pool_gradient,
    "avg_pool#d": _avg_pool,
    "avg_pool#d_backward": _avg_pool_gradient,
    "_adaptive_avg_pool#d_backward": _adaptive_avg_pool_gradient,
    "adaptive_max_pool#d_backward": _adaptive_max_pool_gradient,
}

RULES = {
    **table(
        {
            name.replace("#", str(rank)): partial(steps, rank)
            for name, steps in _BY_RANK.items()
            for rank in (2, 3)
        }
    ),
    **table({"_adaptive_avg_pool#d": lambda x, counts: _means(x, _adaptive(x, counts))}),
    **table(
        {
            "max_pool2d_with_indices": partial(_max_pool, 2),
            "max_pool3d_with_indices": partial(_max_pool, 3),
            "adaptive_max_pool#d": lambda x, counts: _maxima(x, _adaptive(x, counts)),
        },
        exact=True,
    ),
}
