"""The `numpy` backend: every op in float32, written independently of the reference."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from opgauge.backends.interface import Backend, Device, Kernel, Tensors
from opgauge.spec.blocks import Block, blocks, cut, in_parallel, widen
from opgauge.spec.errors import Unsupported
from opgauge.spec.formats import Array
from opgauge.spec.signature import Call

Axes = tuple[int, ...]


class NumpyBackend(Backend):
    device = Device(f"NumPy {np.__version__}")

    def prepare(self, call: Call) -> Kernel:
        if call.op.id not in _KERNELS:
            raise Unsupported(f"there is no NumPy kernel for {call.op.name}")
        return lambda buffers: _KERNELS[call.op.id](call, buffers.inputs, buffers.outputs)


def _blockwise(
    compute: Callable[..., Sequence[Array]],
    inputs: Sequence[Array],
    outputs: Sequence[Array | None],
    whole: Axes = (),
) -> None:
    """Apply `compute` to float32 blocks of the inputs, and round its results into the outputs."""

    def run(block: Block) -> None:
        results = compute(*(widen(cut(each, block), np.float32) for each in inputs))
        for output, result in zip(outputs, results, strict=True):
            if output is not None:
                cut(output, block)[...] = result

    in_parallel(run, blocks(inputs[0].shape, whole))


def _rounded(x: Array, dtype: str) -> Array:
    return x.astype(dtype, copy=False).astype(np.float32, copy=False)


def _mean(x: Array, axes: Axes) -> Array:
    """Halve each long axis in turn: NumPy itself adds pairwise only along contiguous memory."""
    n = np.float32(math.prod(x.shape[axis] for axis in axes))
    for axis in axes:
        x = x.swapaxes(axis, 0)
        while len(x) > 64 and x.strides[0] != x.itemsize:
            half = len(x) // 2
            folded = x[:half] + x[half : 2 * half]
            folded[:1] += x[2 * half :].sum(0, keepdims=True)
            x = folded
        x = x.sum(0, keepdims=True).swapaxes(0, axis)
    return x / n


def _unit(x: Array, axes: Axes, least: float) -> Array:
    """A power of two near each group's largest element. Squares measured in it stay in range."""
    largest = np.abs(x).max(axes, keepdims=True, initial=least)
    return np.asarray(np.ldexp(np.float32(0.5), np.frexp(largest)[1]))


def _centre(x: Array, axes: Axes, least_unit: float) -> tuple[Array, Array, Array, Array]:
    """The mean, a unit, and the deviations and variance measured in that unit."""
    rough = _mean(x, axes)
    deviations = x - rough
    correction = _mean(deviations, axes)  # What the first mean was off by.
    deviations -= correction
    unit = _unit(deviations, axes, least_unit)
    deviations /= unit
    return rough + correction, unit, deviations, _mean(deviations * deviations, axes)


def _gated_rms_norm(call: Call, inputs: Tensors, outputs: Tensors) -> None:
    def compute(x: Array, gate: Array, scale: Array) -> list[Array]:
        decay = np.exp(-np.abs(gate))
        activation = np.where(gate < 0, decay, 1) / (1 + decay)
        if call.attrs["activation"] != "sigmoid":
            activation *= gate
        unit = _unit(x, (1,), math.sqrt(epsilon))
        x = x / unit
        return [x / np.sqrt(_mean(x * x, (1,)) + epsilon / unit / unit) * scale * activation]

    epsilon = call.attrs["epsilon"]
    width = inputs["scale"].size
    rows = [inputs[name].reshape(-1, width) for name in ("X", "gate", "scale")]
    _blockwise(compute, rows, [outputs["Y"].reshape(-1, width)], whole=(1,))


def _gated_add(call: Call, inputs: Tensors, outputs: Tensors) -> None:
    def compute(x: Array, y: Array, gate: Array) -> list[Array]:
        return [x + _rounded(y * gate, call.dtype)]

    _blockwise(compute, [inputs["X"], inputs["Y"], inputs["gate"]], [outputs["output"]])


def _bias_split_gelu(call: Call, inputs: Tensors, outputs: Tensors) -> None:
    from scipy.special import ndtr  # Slow to import, and no other op needs it.

    def compute(value: Array, gate: Array, value_bias: Array, gate_bias: Array) -> list[Array]:
        gate = gate + gate_bias
        return [(value + value_bias) * (gate * ndtr(gate))]

    halves = [*np.split(inputs["X"], 2, axis=-1), *np.split(inputs["bias"], 2)]
    _blockwise(compute, halves, [outputs["Y"]])


def _mean_variance_normalization(call: Call, inputs: Tensors, outputs: Tensors) -> None:
    def compute(x: Array) -> list[Array]:
        _, unit, deviations, variance = _centre(x, call.axes, epsilon)
        return [deviations / (np.sqrt(variance) + epsilon / unit)]

    epsilon = call.attrs["epsilon"]
    _blockwise(compute, [inputs["X"]], [outputs["Y"]], call.axes)


def _layer_normalization(call: Call, inputs: Tensors, outputs: Tensors) -> None:
    def compute(x: Array, scale: Array, bias: Array | None = None) -> list[Array]:
        mean, unit, deviations, variance = _centre(x, call.axes, math.sqrt(epsilon))
        std_dev = np.sqrt(variance + epsilon / unit / unit)
        y = _rounded(deviations / std_dev, call.dtype) * scale
        if bias is not None:
            y = _rounded(y, call.dtype) + bias
        return [y, mean, 1 / std_dev / unit]

    epsilon = call.attrs["epsilon"]
    wanted = [outputs.get(name) for name in ("Y", "Mean", "InvStdDev")]
    _blockwise(compute, list(inputs.values()), wanted, call.axes)


_KERNELS: dict[str, Callable[[Call, Tensors, Tensors], None]] = {
    "com.microsoft.GatedRMSNorm": _gated_rms_norm,
    "com.microsoft.GatedAdd": _gated_add,
    "com.microsoft.BiasSplitGelu": _bias_split_gelu,
    "ai.onnx.MeanVarianceNormalization": _mean_variance_normalization,
    "ai.onnx.LayerNormalization": _layer_normalization,
}
