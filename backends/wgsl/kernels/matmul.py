"""The plan for a tiled matrix product."""

import math
from dataclasses import replace

import numpy as np

from opgauge.backends.interface import Device
from opgauge.backends.wgsl.kernels.families import strides_of
from opgauge.backends.wgsl.kernels.layout import Layout
from opgauge.backends.wgsl.kernels.shader import Shader
from opgauge.backends.wgsl.plan import Plan
from opgauge.spec.shapes import ceil_div
from opgauge.spec.signature import Call

_LARGE = 1 << 21
"""Outputs from which tiles of 128 by 128 still fill a large GPU."""


def matmul(call: Call, device: Device) -> Plan:
    a, b = call.inputs["A"].shape, call.inputs["B"].shape
    rows, depth, columns = (1, *a)[-2], a[-1], b[-1] if len(b) > 1 else 1
    batch = np.broadcast_shapes(a[:-2], b[:-2])
    # The layout walks the batch alone, so a position is the number of a matrix.
    layout = Layout.of(
        batch, (), strides_of(call, len(batch), A=a[:-2], B=b[:-2], Y=batch), most_width=1
    )
    width = 4 if depth % 4 == 0 == columns % 4 else 1
    layout = replace(layout, width=width, widths=dict.fromkeys(call.tensors, width))
    # Each of side x side invocations computes `quads` x `quads` blocks of 4 x 4 outputs.
    side = 4 if device.is_software else 16
    quads = (
        2
        if not device.is_software and call.outputs["Y"].size >= _LARGE and min(rows, columns) > 64
        else 1
    )
    down, across = (ceil_div(extent, 4 * quads * side) for extent in (rows, columns))
    params = {"rows": rows, "depth": depth, "columns": columns, "down": down, "across": across}
    tiles = math.prod(batch) * down * across
    shader = Shader(call, device, layout, side * side)
    return Plan(
        (shader.render("matmul.wgsl", tiles, {**params, "tiles": tiles}, side=side, quads=quads),)
    )
