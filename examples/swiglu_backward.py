"""The two gradients of Y = silu(A) * B.

verify --plugin examples/swiglu_backward.py --op SwiGLUBackward \\
    --backend examples/swiglu_backward.py:in_numpy
"""

import numpy as np

from opgauge.define import Dims, Signature, Tensor, define
from opgauge.define import vocabulary as v

ROWS = Dims("... C")
SIGNATURE = Signature(
    "example.SwiGLUBackward",
    inputs=(Tensor("A", ROWS, "gate"), Tensor("B", ROWS), Tensor("dY", ROWS, "scale")),
    outputs=(Tensor("dA", ROWS), Tensor("dB", ROWS)),
)


@define(SIGNATURE)
def swiglu_backward(a, b, dy):
    s = v.sigmoid(a)
    return dy * b * s * (1 + a * (1 - s)), dy * a * s


def in_numpy(a, b, dy):
    dtype, (a, b, dy) = a.dtype, (each.astype("float32") for each in (a, b, dy))
    with np.errstate(over="ignore"):
        s = 1 / (1 + np.exp(-a))
    return (dy * b * s * (1 + a * (1 - s))).astype(dtype), (dy * a * s).astype(dtype)
