"""Sums along axes, and the softmaxes that are built on them."""

from opgauge.reference import vocabulary as v
from opgauge.reference.ops.registry import define
from opgauge.reference.vocabulary import AxisList, Expr
from opgauge.spec.attributes import Axes, Axis, Choice
from opgauge.spec.shapes import (
    Dims,
    Reduced,
)
from opgauge.spec.signature import Signature, Tensor

_ANY = Dims("...")


def _reduction(id: str) -> Signature:
    return Signature(
        id,
        inputs=(Tensor("data", _ANY, also=("X", "x")),),
        outputs=(Tensor("reduced", Reduced("data", keep="keepdims"), also=("Y", "y")),),
        attrs=(
            Axes("axes", (), none_if="noop_with_empty_axes"),
            Choice("keepdims", (1, 0)),
            Choice("noop_with_empty_axes", (0, 1)),
        ),
    )


def _softmax(id: str) -> Signature:
    return Signature(
        id,
        inputs=(Tensor("X", _ANY, "gate", also=("input",)),),
        outputs=(Tensor("Y", _ANY, also=("output",)),),
        attrs=(Axis("axis", -1),),
    )


@define(_reduction("ai.onnx.ReduceSum"))
def reduce_sum(x: Expr, *, axes: AxisList) -> Expr:
    """Adds along `axes`. With `noop_with_empty_axes`, an empty list means none of them. The sum of
    nothing is 0.

    ---
    - ONNX takes `axes` as an input. The fixtures, and opgauge, take it as an attribute.
    - ONNX's reference can accumulate in float16, so that 4,096 ones give 2,048. That fails without
      `--accumulate float16`.
    """
    return v.sum(x, axes)


@define(_reduction("ai.onnx.ReduceMean"))
def reduce_mean(x: Expr, *, axes: AxisList) -> Expr:
    """Averages along `axes`. With `noop_with_empty_axes`, an empty list means none of them.

    ---
    - ONNX takes `axes` as an input. The fixtures, and opgauge, take it as an attribute.
    - The mean of nothing is 0, as in ONNX Runtime and the fixtures. ONNX's reference gives NaN.
    """
    return v.mean(x, axes) if x.size else v.sum(x, axes)


@define(_softmax("ai.onnx.Softmax"))
def softmax(x: Expr, *, axes: AxisList) -> Expr:
    """Exponentials along one axis, scaled to add up to 1. A row of nothing but minus infinity gives
    NaN.

    ---
    - Before opset 13 the default axis was 1, and every later axis was reduced with it. opgauge
      follows opset 13.
    """
    return v.softmax(x, axes)


@define(_softmax("ai.onnx.LogSoftmax"))
def log_softmax(x: Expr, *, axes: AxisList) -> Expr:
    """The logarithm of Softmax, computed without taking it.

    ---
    - For [0, -20] the first element is -2.06e-9. ONNX's reference keeps those digits, and its
      function body and ONNX Runtime give 0. Both pass.
    """
    return v.log_softmax(x, axes)
