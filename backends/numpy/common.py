"""What the NumPy kernels share."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from opgauge.backends.interface import Tensors
from opgauge.backends.parallel import in_parallel
from opgauge.spec.formats import Array
from opgauge.spec.signature import Call
from opgauge.spec.tiles import Slices, cut, tiles, widen

Axes = tuple[int, ...]
NumpyKernel = Callable[[Call, Tensors, Tensors], None]


def tilewise(
    compute: Callable[..., Sequence[Array]],
    inputs: Sequence[Array],
    outputs: Sequence[Array | None],
    whole: Axes = (),
) -> None:
    """Apply `compute` to float32 tiles of the inputs, and round its results into the outputs."""

    def run(tile: Slices) -> None:
        results = compute(*(widen(cut(each, tile), np.float32) for each in inputs))
        for output, result in zip(outputs, results, strict=True):
            if output is not None:
                cut(output, tile)[...] = result

    in_parallel(run, tiles(inputs[0].shape, whole))


def rounded(x: Array, dtype: str) -> Array:
    return x.astype(dtype, copy=False).astype(np.float32, copy=False)


def mean_of(x: Array, axes: Axes) -> Array:
    return sum_of(x, axes) / np.float32(math.prod(x.shape[axis] for axis in axes))


def sum_of(x: Array, axes: Axes) -> Array:
    """Halve each long axis in turn: NumPy itself adds pairwise only along contiguous memory."""
    for axis in axes:
        x = x.swapaxes(axis, 0)
        while len(x) > 64 and x.strides[0] != x.itemsize:
            half = len(x) // 2
            folded = x[:half] + x[half : 2 * half]
            folded[:1] += x[2 * half :].sum(0, keepdims=True)
            x = folded
        x = x.sum(0, keepdims=True).swapaxes(0, axis)
    return x


def unit_of(x: Array, axes: Axes, least: float) -> Array:
    """A power of two near each group's largest element. Squares measured in it stay in range."""
    largest = np.abs(x).max(axes, keepdims=True, initial=least)
    return np.asarray(np.ldexp(np.float32(0.5), np.frexp(largest)[1]))


def centre(x: Array, axes: Axes, least_unit: float) -> tuple[Array, Array, Array, Array]:
    """The mean, a unit, and the deviations and variance measured in that unit."""
    rough = mean_of(x, axes)
    deviations = x - rough
    correction = mean_of(deviations, axes)  # What the first mean was off by.
    deviations -= correction
    unit = unit_of(deviations, axes, least_unit)
    deviations /= unit
    return rough + correction, unit, deviations, mean_of(deviations * deviations, axes)
