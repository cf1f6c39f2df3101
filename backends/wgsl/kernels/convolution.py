"""The plan for Conv: for each image and group, the product of its filters and its patches."""

import math
from typing import Any

from opgauge.backends.interface import Device
from opgauge.backends.wgsl.kernels.matmul import Product
from opgauge.backends.wgsl.kernels.shader import Operand, is_baked
from opgauge.backends.wgsl.plan import Plan
from opgauge.spec.signature import Call
from opgauge.spec.windows import Slide, slides

_FEW_FILTERS = 4
"""With no more in a group, as in a depthwise convolution, a tile would be nearly empty."""
_LONGEST_LOOP = 1 << 12
"""Well within the 65,535 iterations that Mesa allows a shader."""
_MOST_TAPS = 49


def convolution(call: Call, device: Device) -> Plan:
    images, _, *extents = call.inputs["X"].shape
    filters, channels, *size = call.inputs["W"].shape
    groups, axes = call.attrs["group"], slides(extents, size, call.attrs)
    window = math.prod(size)
    rows, depth = filters // groups, channels * window
    columns = math.prod(axis.count for axis in axes)
    is_direct = rows <= _FEW_FILTERS and depth <= _LONGEST_LOOP
    is_pointwise = not is_direct and all(axis == Slide(axis.extent, 1) for axis in axes)
    axes = [Slide(1, 1)] * (2 - len(axes)) + axes  # One axis shares the shaders of two.
    params = {} if is_pointwise else {"channels": channels, "window": window, **_windows(axes)}
    product = (
        Product(
            (images, groups), rows, depth, columns, {"Y": Operand.of(call, "Y", columns)}, params
        )
        .placed("A", Operand.of(call, "W", 1 if is_direct else depth), (0, 1))
        .placed("B", Operand.of(call, "X", columns if is_pointwise else 1), (groups, 1))
    )
    if "B" in call.inputs:
        product = product.plus(Operand.of(call, "B"), (groups, rows, 1))
    if is_pointwise:
        return product.tiled("matmul.wgsl", call, device)
    # These help only a compiler that knows the sizes.
    knows_sizes = is_baked(call, device)
    in_one_row = knows_sizes and axes[-1].count % 4 == 0
    taps = max(n for n in (1, size[-1], window) if n <= _MOST_TAPS) if knows_sizes else 1
    context: dict[str, Any] = {"rank": len(axes), "in_one_row": in_one_row}
    if not is_direct:
        return product.tiled("conv.wgsl", call, device, **context)
    return Plan((product.by_quads("conv_direct.wgsl", call, device, taps=taps, **context),))


def _windows(axes: list[Slide]) -> dict[str, int]:
    return {
        f"{field}{number}": getattr(axis, field)
        for number, axis in enumerate(axes)
        for field in ("extent", "size", "stride", "dilation", "before", "count")
    }
