"""Matrix products."""

from opgauge.reference import vocabulary as v
from opgauge.reference.ops.registry import define
from opgauge.reference.vocabulary import Expr
from opgauge.spec.dtypes import WIDE_NUMBERS
from opgauge.spec.forms import Form
from opgauge.spec.shapes import (
    Irregular,
)
from opgauge.spec.signature import Signature
from opgauge.spec.tensors import Tensor


@define(
    Signature(
        "ai.onnx.MatMul",
        inputs=(
            Tensor("A", Irregular("(..., M, K) or (K)")),
            Tensor("B", Irregular("(..., K, N) or (K)"), "scale"),
        ),
        outputs=(Tensor("Y", Irregular("(..., M, N), as in NumPy")),),
        dtypes=WIDE_NUMBERS,
    ),
    forms=[
        Form("batched", {"A": "... M K", "B": "... K N"}),
        Form("one_B", {"A": "... M K", "B": "K N"}),
        Form("one_A", {"A": "M K", "B": "... K N"}),
        Form("stretched_A", {"A": "... 1 M K", "B": "H K N"}),
        Form("stretched_B", {"A": "... H M K", "B": "... 1 K N"}),
        Form("vector_A", {"A": "K", "B": "... K N"}),
        Form("vector_B", {"A": "... M K", "B": "K"}),
        Form("vectors", {"A": "K", "B": "K"}),
    ],
)
def mat_mul(a: Expr, b: Expr) -> Expr:
    """The matrix product, with NumPy's rules for batches and vectors. Its sums are float32, in any
    usual order. Integers wrap around in their own type.

    ---
    - ONNX does not fix the accumulator's type. TF32 operands need `--accumulate tf32`.
    """
    v.require(
        bool(a.shape and b.shape)
        and a.shape[-1] == b.shape[-2:][0]
        and all(
            1 in pair or pair[0] == pair[1]
            for pair in zip(a.shape[-3::-1], b.shape[-3::-1], strict=False)
        ),
        f"A {list(a.shape)} and B {list(b.shape)} cannot be multiplied",
    )
    return a @ b
