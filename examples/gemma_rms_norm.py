"""Gemma's RMSNorm, whose weight is an offset from 1, and a PyTorch kernel for it.

verify --plugin examples/gemma_rms_norm.py --op GemmaRMSNorm --arrays torch \\
    --backend examples/gemma_rms_norm.py:in_pytorch
"""

from opgauge.define import Dims, Float, Signature, Tensor, define
from opgauge.define import vocabulary as v

SIGNATURE = Signature(
    "example.GemmaRMSNorm",
    inputs=(Tensor("X", Dims("... C")), Tensor("weight", Dims("C"), "scale")),
    outputs=(Tensor("Y", Dims("... C")),),
    attrs=(Float("epsilon", 1e-6, minimum=0),),
)


@define(SIGNATURE)
def gemma_rms_norm(x, weight, *, epsilon):
    return x * v.rsqrt(v.mean(v.square(x), -1) + epsilon) * (1 + weight)


def in_pytorch(x, weight, *, epsilon):
    from torch.nn.functional import rms_norm

    return rms_norm(x.float(), weight.shape, 1 + weight.float(), epsilon).to(x.dtype)
