"""What `check` takes on tensors that lie on a CUDA device, in bfloat16.

python benchmarks/judging_on_gpu.py [--profile]
"""

import cProfile
import pstats
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

import opgauge


def rms_norm(x: Tensor, scale: Tensor) -> Tensor:
    return F.rms_norm(x, scale.shape, scale, 1e-5)


def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


WORKLOADS: list[
    tuple[str | Callable[..., Tensor], Callable[..., Tensor], list[tuple[int, ...]]]
] = [
    ("RMSNormalization", rms_norm, [(16384, 4096), (4096,)]),
    ("MatMul", torch.matmul, [(4096, 4096)] * 2),
    (causal_attention, causal_attention, [(1, 8, 4096, 128)] * 3),
]


def seconds(work: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    torch.manual_seed(0)
    for op, kernel, shapes in WORKLOADS:
        inputs = [torch.randn(shape, device="cuda").bfloat16() for shape in shapes]
        check = partial(opgauge.check, op, inputs, kernel(*inputs))
        torch.cuda.reset_peak_memory_stats()
        first, *later = (seconds(check) for _ in range(3))
        print(
            f"{kernel.__name__} {'x'.join(map(str, shapes[0]))}: {check().status} in "
            f"{min(later):.3f} s ({first:.2f} s at first), "
            f"{torch.cuda.max_memory_allocated() / 1e9:.1f} GB",
            flush=True,
        )
        if "--profile" in sys.argv:
            with cProfile.Profile() as profile:
                check()
            pstats.Stats(profile).strip_dirs().sort_stats("cumtime").print_stats(35)
