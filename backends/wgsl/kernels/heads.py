"""What the passes of an attention op share: tensors seen by heads, and the sequences' lengths."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opgauge.backends.interface import Device
from opgauge.backends.wgsl.kernels.layout import broadcast_strides
from opgauge.backends.wgsl.kernels.shader import Operand, Shader
from opgauge.backends.wgsl.plan import Pass, Plan
from opgauge.spec.formats import Shape
from opgauge.spec.signature import Call


@dataclass(frozen=True)
class Heads:
    """A buffer seen as (batch, head, token, element). Its strides count elements."""

    buffer: str
    dtype: str
    shape: Shape
    strides: Shape
    start: int = 0

    @classmethod
    def of(cls, call: Call, name: str, count: int = 0) -> "Heads":
        """With a `count` of heads, a tensor of rank 3 is (batch, token, head * element)."""
        dtype, shape = call.tensors[name].dtype, call.tensors[name].shape
        if count and len(shape) == 3:
            batch, tokens, hidden = shape
            size = hidden // count
            return cls(name, dtype, (batch, count, tokens, size), (tokens * hidden, size, hidden))
        return cls(name, dtype, shape, broadcast_strides(shape, 4)[:3])

    @classmethod
    def if_given(cls, call: Call, name: str) -> "Heads | None":
        return cls.of(call, name) if name in call.tensors else None

    def some(self, first: int, count: int) -> "Heads":
        batch, _, *rest = self.shape
        return replace(self, shape=(batch, count, *rest), start=first * self.strides[1])

    def operand(self, output: bool = False, by_quads: bool = True) -> Operand:
        width = 4 if by_quads and self.shape[-1] % 4 == 0 else 1
        return Operand(self.buffer, self.dtype, width, output)

    def params(self, name: str) -> dict[str, int]:
        """The uniforms from which heads.wgsl makes `NAME_row`."""
        fields = ("start", "batch", "head", "token")
        return {f"{name}_{f}": n for f, n in zip(fields, (self.start, *self.strides), strict=True)}


@dataclass
class Passes:
    """The plan of one call, as it grows."""

    call: Call
    device: Device
    counts: dict[str, int]
    """The uniforms of `span_of`: the rows of `past`, `fresh` and `queries`, and any `slack`."""
    steps: list[Pass] = field(default_factory=list)
    scratch: dict[str, int] = field(default_factory=dict)
    in_place: dict[str, str] = field(default_factory=dict)

    def given(self, *names: str) -> dict[str, Operand]:
        """Those of these inputs that the call has."""
        return {name: Operand.of(self.call, name) for name in names if name in self.call.inputs}

    def room(self, name: str, dtype: str, shape: Shape) -> Heads:
        """In a new scratch buffer."""
        self.scratch[name] = math.prod(shape) * np.dtype(dtype).itemsize
        return Heads(name, dtype, shape, broadcast_strides(shape, 4)[:3])

    def add(
        self,
        template: str,
        operands: Mapping[str, Operand],
        workgroup_size: int,
        workgroups: int,
        params: Mapping[str, int | float],
        **context: Any,
    ) -> None:
        if workgroups:
            shader = Shader(self.call, self.device, operands, workgroup_size)
            params = {**self.counts, **params}
            self.steps.append(shader.render(template, workgroups, params, **context))

    @property
    def plan(self) -> Plan:
        return Plan(tuple(self.steps), self.scratch, in_place=self.in_place)
