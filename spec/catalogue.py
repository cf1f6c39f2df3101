"""The signature of every bundled op."""

from opgauge.spec.attributes import Attribute, Axes, Axis, Choice, FirstAxis, Float, Int
from opgauge.spec.irregular import matmul_example, matmul_shape, rotary_example, rotary_shape
from opgauge.spec.shapes import (
    BroadcastsTo,
    Dims,
    Elements,
    InputRule,
    Irregular,
    OutputRule,
    Reduced,
)
from opgauge.spec.signature import Signature, Tensor

_ANY = Dims("...")
_ANGLES = Irregular("(B, S, R/2), or (positions, R/2) with position_ids")
_EPSILON = Float("epsilon", 1e-5, minimum=0)
_STASH_TYPE = Choice("stash_type", (1,))


def _activation(id: str, *attrs: Attribute) -> Signature:
    x: Tensor[InputRule] = Tensor("X", _ANY, "gate", also=("input",))
    return Signature(id, inputs=(x,), outputs=(Tensor("Y", _ANY, also=("output",)),), attrs=attrs)


def _reduction(id: str) -> Signature:
    return Signature(
        id,
        inputs=(Tensor("data", _ANY, also=("X", "x")),),
        outputs=(Tensor("reduced", Reduced("data"), also=("Y", "y")),),
        attrs=(
            Axes("axes", ()),
            Choice("keepdims", (1, 0)),
            Choice("noop_with_empty_axes", (0, 1)),
        ),
    )


def _rms_normalization(
    id: str, *outputs: Tensor[OutputRule], attrs: tuple[Attribute, ...] = ()
) -> Signature:
    return Signature(
        id,
        inputs=(Tensor("X", _ANY), Tensor("scale", BroadcastsTo("X"), "scale", dtype="scale")),
        outputs=(Tensor("Y", _ANY, dtype="scale"), *outputs),
        attrs=(FirstAxis("axis", -1), _EPSILON, _STASH_TYPE, *attrs),
    )


def _skip_normalization(id: str, *beta: Tensor[InputRule]) -> Signature:
    row, one = Dims("... H"), Dims("... 1")
    return Signature(
        id,
        inputs=(
            Tensor("input", row),
            Tensor("skip", BroadcastsTo("input", whole=2)),
            Tensor("gamma", Dims("H"), "scale"),
            *beta,
            Tensor("bias", Dims("H"), "bias", optional=True),
        ),
        outputs=(
            Tensor("output", row),
            Tensor("mean", one, "statistic", optional=True, dtype="float32"),
            Tensor(
                "inv_std_var", one, "statistic", optional=True, dtype="float32", also=("invStdT",)
            ),
            Tensor("input_skip_bias_sum", row, optional=True, also=("residualT",)),
        ),
        attrs=(Float("epsilon", 1e-12, minimum=0),),
    )


BUNDLED_OPS = (
    Signature(
        "com.microsoft.GatedRMSNorm",
        inputs=(
            Tensor("X", Dims("... G*C")),
            Tensor("scale", Elements("C"), "scale"),
            Tensor("gate", Dims("... G*C"), "gate"),
        ),
        outputs=(Tensor("Y", Dims("... G*C")),),
        attrs=(
            _EPSILON,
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
        inputs=(Tensor("X", _ANY),),
        outputs=(Tensor("Y", _ANY),),
        attrs=(Axes("axes", (0, 2, 3)), Float("epsilon", 0, minimum=0)),
    ),
    Signature(
        "ai.onnx.LayerNormalization",
        inputs=(
            Tensor("X", _ANY),
            Tensor("Scale", BroadcastsTo("X"), "scale"),
            Tensor("B", BroadcastsTo("X"), "bias", optional=True, also=("bias",)),
        ),
        outputs=(
            Tensor("Y", _ANY),
            Tensor("Mean", Reduced("X"), "statistic", optional=True, dtype="float32"),
            Tensor("InvStdDev", Reduced("X"), "statistic", optional=True, dtype="float32"),
        ),
        attrs=(
            FirstAxis("axis", -1),
            _EPSILON,
            _STASH_TYPE,
        ),
    ),
    _rms_normalization("ai.onnx.RMSNormalization"),
    _rms_normalization(
        "ai.onnx.SimplifiedLayerNormalization",
        Tensor(
            "inv_std_var",
            Reduced("X"),
            "statistic",
            optional=True,
            dtype="float32",
            also=("invStdVar",),
        ),
        attrs=(Choice("keep_dims", (1,)),),
    ),
    _skip_normalization(
        "com.microsoft.SkipLayerNormalization", Tensor("beta", Dims("H"), "bias", optional=True)
    ),
    _skip_normalization("com.microsoft.SkipSimplifiedLayerNormalization"),
    Signature(
        "ai.onnx.GroupNormalization",
        inputs=(
            Tensor("X", Dims("N num_groups*C ...")),
            Tensor("scale", Dims("num_groups*C"), "scale"),
            Tensor("bias", Dims("num_groups*C"), "bias"),
        ),
        outputs=(Tensor("Y", Dims("N num_groups*C ...")),),
        attrs=(
            Int("num_groups", meaning="how many groups the channels form"),
            _EPSILON,
            _STASH_TYPE,
        ),
    ),
    Signature(
        "ai.onnx.InstanceNormalization",
        inputs=(
            Tensor("input", Dims("N C ...")),
            Tensor("scale", Dims("C"), "scale"),
            Tensor("B", Dims("C"), "bias"),
        ),
        outputs=(Tensor("output", Dims("N C ...")),),
        attrs=(_EPSILON,),
    ),
    _activation("ai.onnx.Gelu", Choice("approximate", ("none", "tanh"))),
    _activation("com.microsoft.QuickGelu", Float("alpha", 1.702)),
    _activation("ai.onnx.Sigmoid"),
    _activation("ai.onnx.Tanh"),
    Signature(
        "com.microsoft.BiasGelu",
        inputs=(Tensor("A", Dims("... H"), "gate"), Tensor("B", Dims("H"), "bias")),
        outputs=(Tensor("C", Dims("... H")),),
    ),
    Signature(
        "com.microsoft.FastGelu",
        inputs=(
            Tensor("X", _ANY, "gate"),
            Tensor("bias", BroadcastsTo("X", whole=1), "bias", optional=True),
        ),
        outputs=(Tensor("Y", _ANY),),
    ),
    Signature(
        "ai.onnx.SwiGLU",
        inputs=(Tensor("A", _ANY, "gate"), Tensor("B", _ANY)),
        outputs=(Tensor("Y", _ANY),),
        attrs=(Float("alpha", 1),),
    ),
    Signature(
        "com.microsoft.BiasAdd",
        inputs=(
            Tensor("X", Dims("N S C")),
            Tensor("bias", Dims("C"), "bias"),
            Tensor("skip", Dims("N S C")),
        ),
        outputs=(Tensor("Y", Dims("N S C")),),
    ),
    _activation("ai.onnx.Softmax", Axis("axis", -1)),
    _activation("ai.onnx.LogSoftmax", Axis("axis", -1)),
    _reduction("ai.onnx.ReduceSum"),
    _reduction("ai.onnx.ReduceMean"),
    Signature(
        "ai.onnx.RotaryEmbedding",
        inputs=(
            Tensor("X", Irregular("(B, heads, S, D) or (B, S, num_heads*D)")),
            Tensor("cos_cache", _ANGLES, "scale", also=("cos",)),
            Tensor("sin_cache", _ANGLES, "scale", also=("sin",)),
            Tensor(
                "position_ids", Irregular("(B, S)"), "index", optional=True, also=("positionIds",)
            ),
        ),
        outputs=(Tensor("Y", Irregular("that of X", rotary_shape)),),
        attrs=(
            Choice("interleaved", (0, 1)),
            Int("num_heads", 0, "needed if X has rank 3"),
            Int(
                "rotary_embedding_dim", 0, "R, the elements of a head that are rotated; 0 means all"
            ),
        ),
        example=rotary_example,
    ),
    Signature(
        "ai.onnx.MatMul",
        inputs=(
            Tensor("A", Irregular("(..., M, K) or (K)")),
            Tensor("B", Irregular("(..., K, N) or (K)"), "scale"),
        ),
        outputs=(Tensor("Y", Irregular("(..., M, N), as in NumPy", matmul_shape)),),
        example=matmul_example,
    ),
)
