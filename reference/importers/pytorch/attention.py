"""Attention as the fused kernels compute it: in float32 inside, forward and backward."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _pop_mode_temporarily

from opgauge.spec.errors import InvalidInput


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Stands in for `scaled_dot_product_attention`, whichever backend that would pick."""
    if dropout_p:
        raise InvalidInput(f"it is random: its attention has dropout_p={dropout_p}")
    with _pop_mode_temporarily():  # Unrecorded, for PyTorch's checks and its autocast.
        tensors = (None if x is None else x.detach() for x in (query, key, value, attn_mask))
        dtype = torch.nn.functional.scaled_dot_product_attention(
            *tensors, 0.0, is_causal, scale=scale, enable_gqa=enable_gqa
        ).dtype
    query, key, value = (each.to(dtype) for each in (query, key, value))
    if enable_gqa:
        key, value = _for_each_head(key, query), _for_each_head(value, query)
    with torch.autocast(query.device.type, enabled=False):
        result: Tensor = _Attention.apply(query, key, value, attn_mask, is_causal, scale)
    return result


def _for_each_head(shared: Tensor, query: Tensor) -> Tensor:
    return shared.repeat_interleave(query.shape[-3] // shared.shape[-3], -3)


def _scale(query: Tensor, scale: float | None) -> float:
    return 1 / math.sqrt(query.shape[-1]) if scale is None else scale


def _weights(
    query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: float | None
) -> Tensor:
    scores = query.float() @ key.float().mT * _scale(query, scale)
    if is_causal:
        rows, columns = (torch.arange(extent, device=query.device) for extent in scores.shape[-2:])
        scores = scores.where(columns <= rows[:, None], -math.inf)
    if mask is None:
        return scores.softmax(-1)
    seen = mask if mask.dtype == torch.bool else mask != -math.inf
    scores = scores.where(mask, -math.inf) if mask.dtype == torch.bool else scores + mask
    if is_causal:
        seen = seen & (columns <= rows[:, None])
    return scores.softmax(-1).where(seen.any(-1, keepdim=True), 0.0)  # A hidden row gives zeros.


def _gradients(
    grad: Tensor, query: Tensor, key: Tensor, value: Tensor, output: Tensor, *options: Any
) -> tuple[Tensor, ...]:
    """Of the query, the key, the value and the scores. `output` is the one that was rounded."""
    weights, grad = _weights(query, key, *options), grad.float()
    shared = (grad * output.float()).sum(-1, keepdim=True)
    scores = weights * (grad @ value.float().mT - shared)
    scale = _scale(query, options[-1])
    return (
        scores @ key.float() * scale,
        scores.mT @ query.float() * scale,
        weights.mT @ grad,
        scores,
    )


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *options: Any
    ) -> Tensor:
        output = (_weights(query, key, mask, *options) @ value.float()).to(query.dtype)
        ctx.save_for_backward(query, key, value, output, mask)
        ctx.options = options
        return output

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        """Autograd sums each gradient over what was broadcast, and converts it."""
        *of_tensors, of_mask = _gradients(*grads, *ctx.saved_tensors, *ctx.options)
        return *of_tensors, of_mask if ctx.needs_input_grad[3] else None, None, None


def _fused(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    """The second result is read only by the kernel's gradient, and ours has no use for it."""
    key, value = _for_each_head(key, query), _for_each_head(value, query)
    output = _weights(query, key, attn_mask, is_causal, scale) @ value.float()
    return output, output.new_empty(output.shape[:-1])


def _fused_gradients(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    output: Tensor,
    unused: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    repeated = _for_each_head(key, query), _for_each_head(value, query)
    of_query, *others, _ = _gradients(
        grad, query, repeated[0], repeated[1], output, attn_mask, is_causal, scale
    )
    return of_query, *(each.unflatten(-3, (key.shape[-3], -1)).sum(-3) for each in others)


DECOMPOSITIONS: dict[Any, Any] = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default: _fused,
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default: _fused_gradients,
}
"""For the calls that PyTorch's own functions make, such as that of `nn.MultiheadAttention`."""
