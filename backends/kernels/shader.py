"""Rendering a template into a pass: its source, bindings and uniforms."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from opgauge.backends.interface import Device
from opgauge.backends.kernels.layout import Layout
from opgauge.backends.webgpu.plan import Pass, Storage, Uniform, fold
from opgauge.spec.errors import Unsupported
from opgauge.spec.signature import Call

_TEMPLATES = Environment(
    loader=PackageLoader("opgauge.backends.kernels", "wgsl"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
)

TUNABLES = frozenset({"WORKGROUP_SIZE", "LANE_WORDS"})
_MAX_LANE_WORDS = 64


@dataclass(frozen=True)
class Tuning:
    workgroup_size: int
    lane_words: int
    """How many words one invocation should handle."""
    few_variants: bool
    """On a software adapter, compiling a shader takes longer than running most cases."""

    @classmethod
    def of(cls, call: Call, device: Device, lane_words: int) -> "Tuning":
        limits = device.limits
        most = min(limits["maxComputeInvocationsPerWorkgroup"], limits["maxComputeWorkgroupSizeX"])
        few_variants = device.is_software and not TUNABLES & call.tunables.keys()
        return cls(
            _tunable(call, "WORKGROUP_SIZE", min(64 if few_variants else 256, most), most),
            _tunable(call, "LANE_WORDS", lane_words, _MAX_LANE_WORDS),
            few_variants,
        )


@dataclass(frozen=True)
class Shader:
    """What the passes of one call have in common."""

    call: Call
    device: Device
    layout: Layout
    tuning: Tuning

    def render(
        self,
        template: str,
        workgroups: int,
        params: Mapping[str, int | float],
        scratch: Mapping[str, bool] | None = None,
        **context: Any,
    ) -> Pass:
        """`params` become uniforms, an int as u32 and a float as f32. `scratch` says if written."""
        uniforms = dict(params)
        tensors = [
            {
                "name": name,
                "half": tensor.dtype == "float16",
                "width": self.layout.widths[name],
                "output": name in self.call.outputs,
                "position": self._position(name, uniforms),
            }
            for name, tensor in self.call.tensors.items()
        ]
        source = _TEMPLATES.get_template(template).render(
            tensors=tensors,
            has=self.call.tensors,
            attrs=self.call.attrs,
            half=self.call.dtype == "float16",
            features=self.device.features,
            width=self.layout.width,
            workgroup_size=self.tuning.workgroup_size,
            uniforms=uniforms,
            **context,
        )
        codes = "".join("f" if isinstance(value, float) else "I" for value in uniforms.values())
        packed = struct.pack(f"<{codes}{-4 * len(codes) % 16}x", *uniforms.values())
        written = {name: name in self.call.outputs for name in self.call.tensors} | {
            **(scratch or {})
        }
        bindings: list[Storage | Uniform] = [
            Uniform(packed),
            *map(Storage, written, written.values()),
        ]
        return Pass(source, dict(enumerate(bindings)), fold(workgroups))

    def _position(self, name: str, uniforms: dict[str, int | float]) -> str:
        """The WGSL for a position in a tensor. Its sizes are uniforms, so pipelines are reused."""
        parts = []
        for number, term in enumerate(self.layout.terms[name]):
            text = term.counter
            for operator, field in (("/", "divisor"), ("%", "extent"), ("*", "stride")):
                if (size := getattr(term, field)) is not None:
                    uniforms[f"{name}_{field}{number}"] = size
                    text += f" {operator} params.{name}_{field}{number}"
            parts.append(text)
        return " + ".join(parts) or "0u"


def _tunable(call: Call, name: str, default: int, most: int) -> int:
    value = call.tunables.get(name, default)
    if not isinstance(value, int) or not 1 <= value <= most:
        raise Unsupported(f"{name} = {value!r} is not a whole number from 1 to {most}")
    return int(value)
