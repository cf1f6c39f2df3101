"""Attention in which R query heads share each of G key heads, under an additive mask.

verify --plugin examples/grouped_query_attention.py --op GroupedQueryAttention \\
    --backend examples/grouped_query_attention.py:in_numpy
"""

import numpy as np

from opgauge.define import Dims, Signature, Tensor, define
from opgauge.define import vocabulary as v

QUERIES, KEYS = Dims("B G*R S D"), Dims("B G T D")
SIGNATURE = Signature(
    "example.GroupedQueryAttention",
    inputs=(
        Tensor("Q", QUERIES),
        Tensor("K", KEYS, "scale"),
        Tensor("V", KEYS, "scale"),
        Tensor("mask", Dims("B 1 S T"), "mask", optional=True),
    ),
    outputs=(Tensor("Y", QUERIES),),
)


@define(SIGNATURE)
def grouped_query_attention(q, k, values, mask=None):
    grouped = q.reshape(*k.shape[:2], -1, *q.shape[2:])
    scores = grouped @ k[:, :, None].mT * q.shape[-1] ** -0.5
    scores = scores if mask is None else scores + mask[:, None]
    weights = v.exp(scores - v.max(scores, -1))
    y = weights @ values[:, :, None] / v.sum(weights, -1)
    return y.reshape(q.shape)


def in_numpy(q, k, values, mask=None):
    k, values = (each.astype("float32").repeat(q.shape[1] // k.shape[1], 1) for each in (k, values))
    scores = q.astype("float32") @ k.swapaxes(-1, -2) * np.float32(q.shape[-1] ** -0.5)
    scores += 0 if mask is None else mask.astype("float32")
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights @ values / weights.sum(-1, keepdims=True)).astype(q.dtype)
