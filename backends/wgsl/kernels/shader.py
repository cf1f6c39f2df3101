"""Rendering a template into a pass: its source, bindings and uniforms."""

import struct
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from opgauge.backends.interface import Device
from opgauge.backends.wgsl.kernels.layout import Layout
from opgauge.backends.wgsl.plan import Pass, Storage, Uniform, fold
from opgauge.spec.errors import Unsupported
from opgauge.spec.formats import FORMATS
from opgauge.spec.shapes import next_pow2
from opgauge.spec.signature import Call

_TEMPLATES = Environment(
    loader=PackageLoader("opgauge.backends.wgsl.kernels", "templates"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
)

TUNABLES = frozenset({"WORKGROUP_SIZE", "LANE_WORDS"})
_MAX_LANE_WORDS = 64
_BAKED_BYTES = 1 << 22
"""Above this, sizes are compiled in, which turns divisions into multiplications."""


@dataclass(frozen=True)
class Tuning:
    workgroup_size: int | None
    """The tunables, where a case sets them."""
    lane_words: int | None
    usual_size: int
    largest_size: int
    few_variants: bool
    """On a software adapter, compiling a shader takes longer than running most cases."""

    @classmethod
    def of(cls, call: Call, device: Device) -> "Tuning":
        limits = device.limits
        most = min(limits["maxComputeInvocationsPerWorkgroup"], limits["maxComputeWorkgroupSizeX"])
        few_variants = device.is_software and not TUNABLES & call.tunables.keys()
        # A sum through workgroup memory takes up to 32 bytes for each invocation.
        largest = min(most, limits["maxComputeWorkgroupStorageSize"] // 32)
        return cls(
            _tunable(call, "WORKGROUP_SIZE", most),
            _tunable(call, "LANE_WORDS", _MAX_LANE_WORDS),
            min(64 if few_variants else 256, most),
            64 if few_variants else next_pow2(largest + 1) // 2,
            few_variants,
        )


@dataclass(frozen=True)
class Shader:
    """What the passes of one call have in common."""

    call: Call
    device: Device
    layout: Layout
    workgroup_size: int

    def render(
        self,
        template: str,
        workgroups: int,
        params: Mapping[str, int | float],
        scratch: Collection[str] = (),
        **context: Any,
    ) -> Pass:
        """`params` become uniforms, an int as u32 and a float as f32."""
        floats = {
            name: value for name, value in self.call.attrs.items() if isinstance(value, float)
        }
        uniforms = {"zero": 0, **floats, **params}
        tensors = [
            {
                "name": name,
                "half": tensor.dtype == "float16",
                "index_words": np.dtype(tensor.dtype).itemsize // 4 * (tensor.dtype not in FORMATS),
                "width": self.layout.widths[name],
                "output": name in self.call.outputs,
                "position": self._position(name, uniforms),
            }
            for name, tensor in self.call.tensors.items()
        ]
        source = _TEMPLATES.get_template(template).render(
            tensors=tensors,
            op=self.call.op.name,
            outputs=list(self.call.outputs),
            roles={
                role: [t.name for t in self.call.op.inputs if t.role == role]
                for role in ("scale", "bias")
            },
            has=self.call.tensors,
            attrs=self.call.attrs,
            half=self.call.dtype == "float16",
            features=self.device.features,
            width=self.layout.width,
            workgroup_size=self.workgroup_size,
            uniforms=uniforms,
            baked=self.call.nbytes > _BAKED_BYTES and not self.device.is_software,
            by_column=self.layout.by_column,
            **context,
        )
        codes = "".join("f" if isinstance(value, float) else "I" for value in uniforms.values())
        packed = struct.pack(f"<{codes}{-4 * len(codes) % 16}x", *uniforms.values())
        written = {name: name in self.call.outputs for name in self.call.tensors} | dict.fromkeys(
            scratch, True
        )
        bindings: list[Storage | Uniform] = [
            Uniform(packed),
            *map(Storage, written, written.values()),
        ]
        return Pass(source, dict(enumerate(bindings)), fold(workgroups))

    def _position(self, name: str, uniforms: dict[str, int | float]) -> str:
        """The WGSL for a position in a tensor, in terms of uniforms that it adds."""
        parts = []
        for number, term in enumerate(self.layout.terms[name]):
            text = term.counter
            for operator, field in (("/", "divisor"), ("%", "extent"), ("*", "stride")):
                if (size := getattr(term, field)) is not None:
                    uniforms[f"{name}_{field}{number}"] = size
                    text += f" {operator} params.{name}_{field}{number}"
            parts.append(text)
        return " + ".join(parts) or "0u"


def _tunable(call: Call, name: str, most: int) -> int | None:
    value = call.tunables.get(name)
    if value is not None and not (isinstance(value, int) and 1 <= value <= most):
        raise Unsupported(f"{name} = {value!r} is not a whole number from 1 to {most}")
    return value
