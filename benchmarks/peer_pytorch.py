"""Timing PyTorch on a call. Needs a CUDA GPU."""

import statistics
from collections.abc import Callable

import torch
from torch.nn import functional

from opgauge.backends.interface import Tensors
from opgauge.spec.signature import Call

ROTATED_BYTES = 1 << 28
torch.backends.cudnn.allow_tf32 = False


def in_pytorch(call: Call) -> Callable[..., torch.Tensor]:
    """The op as a PyTorch user would write it."""
    attrs, axes = call.attrs, call.axes

    def layer_norm(x, scale, bias=None):
        row = x.shape[attrs["axis"] :]
        if scale.shape == row:
            return functional.layer_norm(x, row, scale, bias, attrs["epsilon"])
        y = functional.layer_norm(x, row, eps=attrs["epsilon"]) * scale
        return y if bias is None else y + bias

    def gated_rms_norm(x, scale, gate):
        groups = functional.rms_norm(
            x.view(-1, scale.numel()), scale.shape, scale, attrs["epsilon"]
        )
        return groups.view(x.shape) * functional.silu(gate)

    def bias_split_gelu(x, bias):
        value, gate = (x + bias).chunk(2, -1)
        return value * functional.gelu(gate)

    def mean_variance_normalization(x):
        std_dev, mean = torch.std_mean(x, axes, correction=0, keepdim=True)
        return (x - mean) / std_dev

    def attention(query, key, value, keys, values, *_):
        def heads(x):
            return x.unflatten(-1, (-1, keys.shape[-1])).transpose(1, 2)

        tokens = query.shape[1]
        keys[:, :, -tokens:], values[:, :, -tokens:] = heads(key), heads(value)
        return functional.scaled_dot_product_attention(
            heads(query), keys, values, is_causal=tokens > 1, enable_gqa=True
        )

    def convolution(x, w, bias):
        return functional.conv2d(x, w, bias, attrs["strides"], attrs["pads"][:2], 1, attrs["group"])

    return {
        "GroupQueryAttention": attention,
        "Conv": convolution,
        "MatMulNBits": functional.linear,
        "LayerNormalization": layer_norm,
        "GatedRMSNorm": gated_rms_norm,
        "GatedAdd": lambda x, y, gate: x + y * gate,
        "BiasSplitGelu": bias_split_gelu,
        "MeanVarianceNormalization": mean_variance_normalization,
        "MatMul": torch.matmul,
    }[call.op.name]


def time_pytorch(call: Call, inputs: Tensors, compiled: bool) -> float:
    """Microseconds, from replays of a CUDA graph that goes through copies of the tensors."""
    torch.compiler.reset()
    function = torch.compile(in_pytorch(call), dynamic=False) if compiled else in_pytorch(call)
    if call.op.name == "MatMulNBits":  # It gets weights that are dequantised already.
        codes = torch.from_numpy(inputs["B"])
        weights = (torch.stack([codes & 15, codes >> 4], -1) - 8.0).flatten(2)
        weights *= torch.from_numpy(inputs["scales"])[..., None]
        inputs = {"A": inputs["A"], "B": weights.flatten(1).numpy().astype(call.dtype)}
    copies = min(128, -(-ROTATED_BYTES // call.nbytes))
    sets = [[torch.from_numpy(each).cuda() for each in inputs.values()] for _ in range(copies)]
    for _ in range(3):
        function(*sets[0])
    runs, outputs, graph = max(32, copies), {}, torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for run in range(runs):
            outputs[run % copies] = function(*sets[run % copies])
    samples = []
    for _ in range(12):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        samples.append(1000 * start.elapsed_time(end) / runs)
    return statistics.median(samples[3:])
