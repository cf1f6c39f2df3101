"""A fused kernel that writes to `out`, which opgauge poisons and guards.

verify --backend examples/triton_kernel.py:gated_rms_norm --op GatedRMSNorm --arrays torch:cuda
"""

import torch
import triton
import triton.language as tl


@triton.jit
def one_row(x, scale, gate, y, width, epsilon, silu: tl.constexpr, block: tl.constexpr):
    columns = tl.arange(0, block)
    inside = columns < width
    at = tl.program_id(0).to(tl.int64) * width + columns
    row = tl.load(x + at, inside, 0).to(tl.float32)
    z = tl.load(gate + at, inside, 0).to(tl.float32)
    weight = tl.load(scale + columns, inside, 0).to(tl.float32)
    activation = z * tl.sigmoid(z) if silu else tl.sigmoid(z)
    inv_rms = tl.rsqrt(tl.sum(row * row) / width + epsilon)
    tl.store(y + at, row * inv_rms * weight * activation, inside)


def gated_rms_norm(
    x: torch.Tensor,
    scale: torch.Tensor,
    gate: torch.Tensor,
    *,
    epsilon: float,
    activation: str,
    out: torch.Tensor,
) -> None:
    width = scale.numel()
    if width > 16384:
        raise NotImplementedError("a row must fit in one block")
    x, scale, gate = x.contiguous(), scale.contiguous(), gate.contiguous()  # They may be views.
    silu, block = activation != "sigmoid", triton.next_power_of_2(width)
    one_row[(x.numel() // width,)](x, scale, gate, out, width, epsilon, silu, block)
