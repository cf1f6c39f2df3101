"""Causal scaled dot-product attention, and PyTorch's kernel for it.

verify --plugin examples/causal_attention.py --op CausalAttention --arrays torch \\
    --backend examples/causal_attention.py:in_pytorch --profile portable

On the CPU, PyTorch's kernel has a rough `exp` in half precision, which the default profile rejects.
"""

from opgauge.define import Dims, Signature, Tensor, define
from opgauge.define import vocabulary as v

SIGNATURE = Signature(
    "example.CausalAttention",
    inputs=(
        Tensor("Q", Dims("B H S D")),
        Tensor("K", Dims("B H T D"), "scale"),
        Tensor("V", Dims("B H T D"), "scale"),
    ),
    outputs=(Tensor("Y", Dims("B H S D")),),
)


@define(SIGNATURE)
def causal_attention(q, k, values):
    scores = v.causal(v.matmul(q, v.transpose(k)) * q.shape[-1] ** -0.5)
    # Fused kernels round the weights to T for the second product, and divide afterwards.
    weights = v.exp(scores - v.max(scores, -1))
    return v.matmul(weights, values) / v.sum(weights, -1)


def in_pytorch(q, k, values):
    from torch.nn.functional import scaled_dot_product_attention

    if max(q.shape[0], q.shape[1], q.shape[3]) > 65535:
        raise NotImplementedError("on CUDA, PyTorch cannot launch a grid so large")
    # On CUDA it reads a tensor as if it were aligned, which a copy is and a view may not be.
    return scaled_dot_product_attention(q.clone(), k.clone(), values.clone(), is_causal=True)
