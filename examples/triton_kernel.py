"""A Triton kernel, judged against a PyTorch reference.

verify --op examples/triton_kernel.py:reference --backend examples/triton_kernel.py:rms_norm \
    --arrays torch:cuda --dtype bfloat16
"""

import torch
import triton
import triton.language as tl


def reference(x: "... H", w: "H", eps: float = 1e-6):
    scale = torch.rsqrt(x.float().square().mean(-1, keepdim=True) + eps)
    return (x * scale * w).to(x.dtype)


@triton.jit
def one_row(x, w, y, width, eps, block: tl.constexpr):
    at = tl.arange(0, block)
    start, inside = tl.program_id(0).to(tl.int64) * width, at < width
    row = tl.load(x + start + at, inside, 0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / width + eps)
    tl.store(y + start + at, row * scale * tl.load(w + at, inside), inside)


def rms_norm(x, w, eps, out):
    if len(w) > 16384:
        raise NotImplementedError("a row must fit in one block")
    block = triton.next_power_of_2(len(w))
    one_row[(x.numel() // len(w),)](x.contiguous(), w.contiguous(), out, len(w), eps, block)
