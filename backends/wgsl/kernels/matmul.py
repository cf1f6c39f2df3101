"""The plan for a tiled matrix product, and the ops that are plainly one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opgauge.backends.interface import Device
from opgauge.backends.wgsl.kernels.layout import Layout, broadcast_strides
from opgauge.backends.wgsl.kernels.shader import Operand, Shader, Tuning
from opgauge.backends.wgsl.kernels.tiles import LARGEST, Tiling
from opgauge.backends.wgsl.plan import Pass, Plan
from opgauge.spec.errors import Unsupported
from opgauge.spec.formats import FORMATS, Shape
from opgauge.spec.shapes import ceil_div
from opgauge.spec.signature import Call

_TILING = ("down", "across", "tiles", "splits", "share")


@dataclass(frozen=True)
class Product:
    """Y = A B + C, for each place in a batch. Templates know the operands by those names."""

    batch: Shape
    rows: int
    depth: int
    columns: int
    operands: Mapping[str, Operand]
    params: Mapping[str, int] = field(default_factory=dict)

    @property
    def sizes(self) -> dict[str, int]:
        row_quads = ceil_div(self.columns, 4)
        return {
            "rows": self.rows,
            "depth": self.depth,
            "columns": self.columns,
            "row_quads": row_quads,
            "quads": math.prod(self.batch) * self.rows * row_quads,
            **self.params,
        }

    def placed(self, name: str, operand: Operand, strides: Shape) -> "Product":
        """With one more operand, which has these strides along the batch."""
        terms = Layout.of(self.batch, (), {name: strides}, most_width=1).terms[name]
        return replace(self, operands={**self.operands, name: replace(operand, terms=terms)})

    def plus(self, operand: Operand, shape: Shape) -> "Product":
        """With a C of this shape, which broadcasts to the batch, the rows and the columns."""
        *batch, row, column = broadcast_strides(shape, len(self.batch) + 2)
        params = {**self.params, "C_row_stride": row, "C_column_stride": column}
        return replace(self, params=params).placed("C", operand, tuple(batch))

    def tiled(self, template: str, call: Call, device: Device, **context: Any) -> Plan:
        """If it splits the terms among workgroups, a second pass adds up their sums."""
        tiling = Tiling.of(math.prod(self.batch), self.rows, self.depth, self.columns, device)
        tile, splits = tiling.tile, tiling.splits
        params = self.sizes | {name: getattr(tiling, name) for name in _TILING}
        factors = {name: each for name, each in self.operands.items() if name not in ("C", "Y")}
        is_plain = all((each.dtype, each.width) == ("float32", 4) for each in factors.values())
        whole_steps = is_plain and tile == LARGEST and self.depth % tile.depth == 0 < self.depth
        context = {"a_transposed": False, "b_transposed": False, "tile": tile, **context}

        def multiplying(operands: Mapping[str, Operand]) -> Pass:
            return Shader(call, device, operands, tile.lanes).render(
                template, tiling.tiles * splits, params, whole_steps=whole_steps, **context
            )

        if splits == 1:
            return Plan((multiplying(self.operands),))
        ending = {name: each for name, each in self.operands.items() if name not in factors}
        partials = Operand("partials", "float32", 4)
        adding = replace(self, operands={**ending, "partials": partials})
        passes = (
            multiplying({**factors, "partials": replace(partials, output=True)}),
            adding.by_quads("add_splits.wgsl", call, device, splits=splits),
        )
        return Plan(passes, {"partials": 16 * splits * self.sizes["quads"]})

    def by_quads(self, template: str, call: Call, device: Device, **context: Any) -> Pass:
        lanes = Tuning.of(call, device).usual_size
        shader = Shader(call, device, self.operands, lanes)
        return shader.render(template, ceil_div(self.sizes["quads"], lanes), self.sizes, **context)


def matmul(call: Call, device: Device) -> Plan:
    """MatMul and Gemm."""
    if call.dtype not in FORMATS:
        raise Unsupported(f"the bundled product takes floats, and not {call.dtype}")
    a, b = call.inputs["A"].shape, call.inputs["B"].shape
    a_transposed = bool(call.attrs.get("transA")) and len(a) > 1
    b_transposed = bool(call.attrs.get("transB"))
    a, b = (1, *a) if len(a) == 1 else a, (*b, 1) if len(b) == 1 else b
    rows, depth = a[:-3:-1] if a_transposed else a[-2:]
    columns = b[-2 if b_transposed else -1]
    batch = np.broadcast_shapes(a[:-2], b[:-2])
    product = Product(batch, rows, depth, columns, {"Y": Operand.of(call, "Y", columns)})
    # A position in A or B is the number of a matrix.
    for name, shape, row in (("A", a, a[-1]), ("B", b, b[-1])):
        strides = broadcast_strides(shape[:-2], len(batch))
        product = product.placed(name, Operand.of(call, name, row), strides)
    if "C" in call.inputs and call.attrs["beta"]:
        product = product.plus(Operand.of(call, "C"), call.inputs["C"].shape)
    return product.tiled(
        "matmul.wgsl", call, device, a_transposed=a_transposed, b_transposed=b_transposed
    )
