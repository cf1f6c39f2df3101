"""The main ops in PyTorch, under the op's name, for `--backend tests/torch_kernels.py:OP`."""

import torch
from torch.nn import functional as F


def _wide(function):
    """Composed ops are computed in float32, since each step would otherwise round to T."""

    def kernel(*inputs, **attrs):
        result = function(*(x if x is None else x.float() for x in inputs), **attrs)
        return result.to(inputs[0].dtype)

    return kernel


def _layer_norm(x, scale, bias=None, *, axis=-1, epsilon, **_):
    return F.layer_norm(x, x.shape[axis:], eps=epsilon) * scale + (0 if bias is None else bias)


def _rms_norm(x, scale, *, axis=-1, epsilon, **_):
    return F.rms_norm(x, x.shape[axis:], eps=epsilon) * scale


def _gated_rms_norm(x, scale, gate, *, epsilon, activation):
    rows = _rms_norm(x.reshape(-1, scale.numel()), scale.flatten(), epsilon=epsilon)
    return rows.view(x.shape) * (torch.sigmoid if activation == "sigmoid" else F.silu)(gate)


def _mvn(x, *, axes, epsilon):
    if not x.numel():
        return x
    std_dev, mean = torch.std_mean(x, axes or None, correction=0, keepdim=True)
    return (x - mean) / (std_dev + epsilon)


def _geglu(x, bias):
    value, gate = (x + bias).chunk(2, -1)
    return value * F.gelu(gate)


def _reduction(function):
    def kernel(x, *, axes, keepdims, noop_with_empty_axes):
        if noop_with_empty_axes and not axes:
            return x.clone()
        return function(x, axes or None, keepdim=bool(keepdims))

    return kernel


def _plus(x, bias):
    return x if bias is None else x + bias


def InstanceNormalization(x, scale, bias, *, epsilon):
    if x.shape[2:].numel() == 1 or not x.numel():
        raise NotImplementedError("PyTorch needs two elements in each channel")
    flat = x.flatten(2)  # cuDNN takes at most five axes.
    return F.instance_norm(flat, weight=scale, bias=bias, eps=epsilon).reshape(x.shape)


def RotaryEmbedding(x, cos, sin, ids=None, *, interleaved, num_heads, rotary_embedding_dim):
    heads = x.transpose(1, 2) if x.ndim == 4 else x.unflatten(2, (num_heads, -1))
    cos, sin = (table[... if ids is None else ids.long()][:, :, None] for table in (cos, sin))
    turned, rest = heads.tensor_split([2 * cos.shape[-1]], -1)
    a, b = (turned[..., ::2], turned[..., 1::2]) if interleaved else turned.chunk(2, -1)
    pairs = torch.stack([a * cos - b * sin, a * sin + b * cos], -1 if interleaved else -2)
    y = torch.cat([pairs.flatten(-2), rest], -1)
    return y.transpose(1, 2) if x.ndim == 4 else y.flatten(2)


LayerNormalization = _wide(_layer_norm)
RMSNormalization = SimplifiedLayerNormalization = _wide(_rms_norm)
GatedRMSNorm = _wide(_gated_rms_norm)
MeanVarianceNormalization = _wide(_mvn)
BiasSplitGelu = _wide(_geglu)
ReduceSum, ReduceMean = _reduction(torch.sum), _reduction(torch.mean)
SkipLayerNormalization = _wide(
    lambda x, skip, gamma, beta=None, bias=None, **attrs: _layer_norm(
        _plus(x + skip, bias), gamma, beta, **attrs
    )
)
SkipSimplifiedLayerNormalization = _wide(
    lambda x, skip, gamma, bias=None, **attrs: _rms_norm(_plus(x + skip, bias), gamma, **attrs)
)
GroupNormalization = lambda x, scale, bias, *, num_groups, epsilon: torch.group_norm(
    x, num_groups, scale, bias, epsilon
)
GatedAdd = lambda x, y, gate: x + y * gate
BiasAdd = lambda x, bias, skip: x + bias + skip
Gelu = lambda x, *, approximate: F.gelu(x, approximate=approximate)
BiasGelu = lambda x, bias: F.gelu(x + bias)
FastGelu = lambda x, bias=None: F.gelu(_plus(x, bias), approximate="tanh")
QuickGelu = _wide(lambda x, *, alpha: x * torch.sigmoid(alpha * x))
SwiGLU = lambda a, b, *, alpha: a * torch.sigmoid(alpha * a) * b
Sigmoid = lambda x: torch.sigmoid(x)
Tanh = lambda x: torch.tanh(x)
Softmax = lambda x, *, axis: x.softmax(axis)
LogSoftmax = lambda x, *, axis: x.log_softmax(axis)
MatMul = lambda a, b: a @ b
Where = lambda condition, x, y: torch.where(condition, x, y)
