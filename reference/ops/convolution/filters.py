"""Convolutions."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from opgauge.reference import vocabulary as v
from opgauge.reference.ops.convolution import sliding
from opgauge.reference.ops.convolution.grids import sampled
from opgauge.reference.ops.convolution.sliding import (
    BIAS,
    CONVOLUTION,
    CONVOLUTION_SIZES,
    by_channel,
    convolution_forms,
    convolved,
    filter_slides,
    kernel_of,
)
from opgauge.reference.ops.products.epilogues import ACTIVATIONS, activated
from opgauge.reference.ops.registry import define
from opgauge.reference.primitives.movement import named
from opgauge.reference.vocabulary import Expr
from opgauge.spec.attributes import Int, Setting
from opgauge.spec.formats import Array, Shape
from opgauge.spec.forms import Form
from opgauge.spec.shapes import Irregular, OutputRule
from opgauge.spec.signature import Signature
from opgauge.spec.tensors import Tensor
from opgauge.spec.windows import slides

_X = Tensor("X", Irregular("(N, C, ...)"))
_W = Tensor("W", Irregular("(M, C/group, ...)"), "scale")
_Y: Tensor[OutputRule] = Tensor("Y", Irregular("(N, M, ...), with one element for each window"))
_PARAMETERS = {
    "LeakyRelu": (0.1,), "HardSigmoid": (0.125, 0.4), "Clip": (-1.5, 6.0), "Elu": (0.5,),
    "QuickGelu": (1.0,), "ThresholdedRelu": (0.25,),
}  # fmt: skip
"""Of the activations in generated cases."""


def _one_for_each_filter(shapes: Mapping[str, Shape]) -> Shape:
    return shapes["W"][:1]


def _result(
    shapes: Mapping[str, Shape], strides: Any, pads: Any, dilations: Any, auto_pad: str
) -> Shape:
    window = {"strides": strides, "pads": pads, "dilations": dilations, "auto_pad": auto_pad}
    (batch, _, *extents), (filters, _, *size) = shapes["X"], shapes["W"]
    return batch, filters, *(each.count for each in slides(extents, size, window))


@define(
    Signature("ai.onnx.Conv", inputs=(_X, _W, BIAS), outputs=(_Y,), attrs=CONVOLUTION),
    forms=convolution_forms(B=_one_for_each_filter),
    sizes=CONVOLUTION_SIZES,
)
def conv(x: Expr, w: Expr, b: Expr | None = None, **window: Any) -> Expr:
    """Slides each filter over the zero-padded input, without flipping it, and adds a bias. Its sums
    are float32, in any usual order, and may start from the bias.

    ---
    - The bound is that of a direct sum, so a kernel that transforms its tiles must be as accurate.
      On 3x3 filters in float32, Winograd's F(2, 3) is. F(4, 3) is not, and an FFT often is not,
      since a large element spoils results whose windows do not hold it. With float16 tensors and
      float32 transforms, those two fail only on such spikes.
    - ONNX does not fix the accumulator's type. TF32 operands need `--accumulate tf32`.
    """
    return convolved(x, w, window, b)


@define(
    Signature(
        "com.microsoft.FusedConv",
        inputs=(
            _X,
            _W,
            BIAS,
            Tensor("Z", Irregular("as Y"), "bias", optional=True, also=("zResidual",)),
        ),
        outputs=(_Y,),
        attrs=(
            *CONVOLUTION,
            Setting(
                "activation", str, f"none, or one of: {', '.join(ACTIVATIONS)}", tries=ACTIVATIONS
            ),
            Setting("activation_params", list[float], "its attributes, in ONNX's order"),
        ),
    ),
    forms=[
        replace(
            form,
            attrs={
                **form.attrs,
                "activation_params": lambda activation: _PARAMETERS.get(activation),
            },
        )
        for form in convolution_forms(B=_one_for_each_filter, Z=_result)
    ],
    sizes=CONVOLUTION_SIZES | {"W": (8, 1, 3, 17, 64, 130, 259)},
)
def fused_conv(
    x: Expr, w: Expr, b: Expr | None = None, z: Expr | None = None, **attrs: Any
) -> Expr:
    """`Conv`, plus a residual `Z`, and then an activation.

    ---
    - The parameters of `Clip` are its limits. That of `Gelu` picks the tanh form unless it is 0.
    - ONNX Runtime's CPU provider has the activations up to `Clip`. The rest are from its WebGPU
      provider.
    """
    y = convolved(x, w, attrs, b)
    if z:
        v.require(z.shape == y.shape, f"Z {list(z.shape)} should be {list(y.shape)}")
    return activated(y + z if z else y, attrs["activation"], attrs["activation_params"] or ())


def _for_each_tap(coordinates: int) -> Any:
    def shape(
        shapes: Mapping[str, Shape], offset_group: int, strides: Any, pads: Any, dilations: Any
    ) -> Shape:
        batch, _, *places = _result(shapes, strides, pads, dilations, "NOTSET")
        return batch, offset_group * math.prod(shapes["W"][2:]) * coordinates, *places

    return shape


def _offsets(shape: Shape, random: Any) -> Array:
    """Up to a few elements, and a quarter of them whole."""
    offsets = random.normal(0, 1.5, shape)
    return offsets - offsets % 1 * (random.randint(4, size=shape) == 0)


def _deformed(name: str, x: str, w: Any, **attrs: Any) -> Form:
    others = {"offset": _for_each_tap(2), "B": _one_for_each_filter, "mask": _for_each_tap(1)}
    return Form(name, {"X": x, "W": w, **others}, attrs, values={"offset": _offsets})


def _filters(M: int, C: int, kernel_shape: Any) -> Shape:
    return M, C, *kernel_of(kernel_shape)


@define(
    Signature(
        "ai.onnx.DeformConv",
        inputs=(
            _X,
            _W,
            Tensor("offset", Irregular("(N, offset_group * taps * axes, the places of Y)"), "bias"),
            BIAS,
            Tensor(
                "mask",
                Irregular("(N, offset_group * taps, the places of Y)"),
                "probability",
                optional=True,
            ),
        ),
        outputs=(_Y,),
        attrs=(
            *(attr for attr in CONVOLUTION if attr is not sliding.AUTO_PAD),
            Int("offset_group", 1, "how many groups of channels have offsets of their own"),
        ),
    ),
    forms=[
        _deformed("plain", "N C H W", _filters, group=1, offset_group=1),
        _deformed(
            "grouped",
            "N 6*C H W",
            lambda M, C, kernel_shape: _filters(2 * M, 3 * C, kernel_shape),
            group=2,
            offset_group=3,
        ),
    ],
    sizes={
        "N": (2, 1),
        "C": (3, 1, 4, 17),
        "M": (5, 1, 4, 66),
        "H": (7, 1, 3),
        "W": (8, 1, 3, 17, 67),
    },
)
def deform_conv(
    x: Expr, w: Expr, offset: Expr, b: Expr | None = None, mask: Expr | None = None, **window: Any
) -> Expr:
    """`Conv`, in which each tap of each window is moved by an offset of its own, read between the
    elements of the zero-padded input, and scaled by `mask`.

    ---
    - Offsets name the first spatial axis first, the other way round from `GridSample`.
    """
    axes, sets, groups = filter_slides(x, w, window), window["offset_group"], window["group"]
    (batch, channels, *extents), (filters, _, *size) = x.shape, w.shape
    rank, taps, places = len(axes), math.prod(size), [each.count for each in axes]
    v.require(sets > 0 and channels % sets == 0, f"{channels} channels are not {sets} groups")
    v.require(0 not in extents, "X has no elements to sample")
    for name, tensor, each_tap in (("offset", offset, rank), ("mask", mask, 1)):
        due = (batch, sets * taps * each_tap, *places)
        v.require(not tensor or tensor.shape == due, f"{name} should be {list(due)}")

    count = math.prod(places)
    moves = offset.astype("float32").reshape(batch * sets, taps, rank, count)
    tap, place, coordinates = v.arange(taps)[:, None], v.arange(count), []
    for axis, each in enumerate(axes):
        own_tap = tap // math.prod(size[axis + 1 :]) % each.size
        own_place = place // math.prod(places[axis + 1 :]) % max(1, each.count)
        usual = own_place * each.stride + own_tap * each.dilation - each.before
        coordinates.append(v.clip(moves[:, :, axis] + usual, -2, each.extent + 1))
    images = x.reshape(batch * sets, channels // sets, *extents)
    columns = named("sample_linear", sampled(images, coordinates, v.LINEAR, "zeros"), x, offset)
    columns = columns * mask.reshape(batch * sets, 1, taps, count) if mask else columns
    rows, bias = w.reshape(groups, filters // groups, w.shape[1] * taps), by_channel(b, filters, x)
    seed = b and b.reshape(*rows.shape[:2], 1)
    y = v.matmul(rows, columns.reshape(batch, groups, rows.shape[-1], count), seed)
    y = y.reshape(batch, filters, *places)
    return y + bias if bias else y
