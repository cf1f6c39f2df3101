"""The cross-entropy of each row of logits against an integer label.

verify --plugin examples/cross_entropy.py --op CrossEntropy \\
    --backend examples/cross_entropy.py:in_numpy
"""

import numpy as np

from opgauge.define import Dims, Signature, Tensor, define
from opgauge.define import vocabulary as v

SIGNATURE = Signature(
    "example.CrossEntropy",
    inputs=(Tensor("logits", Dims("N C"), "gate"), Tensor("labels", Dims("N"), "index")),
    outputs=(Tensor("loss", Dims("N"), dtype="float32"),),
)


@define(SIGNATURE)
def cross_entropy(logits, labels):
    shifted = logits - v.max(logits, -1)
    return v.log(v.sum(v.exp(shifted), -1)) - v.take_along_axis(shifted, labels[:, None], -1)


def in_numpy(logits, labels):
    shifted = logits.astype("float32") - logits.max(-1, keepdims=True).astype("float32")
    return np.log(np.exp(shifted).sum(-1)) - shifted[np.arange(len(labels)), labels]
