"""The signature of every op."""

from opgauge.spec.attributes import Axes, Choice, FirstAxis, Float
from opgauge.spec.errors import InvalidInput, unknown
from opgauge.spec.shapes import BroadcastsTo, Dims, Elements, Reduced
from opgauge.spec.signature import Signature, Tensor

_ALL = (
    Signature(
        "com.microsoft.GatedRMSNorm",
        inputs=(
            Tensor("X", Dims("... G*C")),
            Tensor("scale", Elements("C"), "scale"),
            Tensor("gate", Dims("... G*C"), "gate"),
        ),
        outputs=(Tensor("Y", Dims("... G*C")),),
        attrs=(
            Float("epsilon", 1e-5, minimum=0),
            Choice("activation", ("silu", "swish", "sigmoid")),
        ),
        nonzero=("C",),
    ),
    Signature(
        "com.microsoft.GatedAdd",
        inputs=(
            Tensor("X", Dims("... C")),
            Tensor("Y", Dims("... C")),
            Tensor("gate", Dims("... 1"), "scale"),
        ),
        outputs=(Tensor("output", Dims("... C")),),
        nonzero=("C",),
        unsupported_inputs=("gate_weight", "gateWeight", "gateWeightT"),
    ),
    Signature(
        "com.microsoft.BiasSplitGelu",
        inputs=(Tensor("X", Dims("N S 2*H"), "gate"), Tensor("bias", Dims("2*H"), "bias")),
        outputs=(Tensor("Y", Dims("N S H")),),
    ),
    Signature(
        "ai.onnx.MeanVarianceNormalization",
        inputs=(Tensor("X", Dims("...")),),
        outputs=(Tensor("Y", Dims("...")),),
        attrs=(Axes("axes", (0, 2, 3)), Float("epsilon", 0, minimum=0)),
    ),
    Signature(
        "ai.onnx.LayerNormalization",
        inputs=(
            Tensor("X", Dims("...")),
            Tensor("Scale", BroadcastsTo("X"), "scale"),
            Tensor("B", BroadcastsTo("X"), "bias", optional=True, also=("bias",)),
        ),
        outputs=(
            Tensor("Y", Dims("...")),
            Tensor("Mean", Reduced("X"), "statistic", optional=True, dtype="float32"),
            Tensor("InvStdDev", Reduced("X"), "statistic", optional=True, dtype="float32"),
        ),
        attrs=(
            FirstAxis("axis", -1),
            Float("epsilon", 1e-5, minimum=0),
            Choice("stash_type", (1,)),
        ),
    ),
)

OPS = {op.id: op for op in _ALL}


def lookup(name: str) -> Signature | None:
    """The op with this id or bare name, in any letter case."""
    matches = (op for op in OPS.values() if name.lower() in (op.id.lower(), op.name.lower()))
    return next(matches, None)


def find(name: str) -> Signature:
    if op := lookup(name):
        return op
    raise InvalidInput(unknown("op", name.rpartition(".")[2], [op.name for op in OPS.values()]))
