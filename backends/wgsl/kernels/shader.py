"""Rendering a template into a pass: its source, bindings and uniforms."""

import struct
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from opgauge.backends.interface import Device
from opgauge.backends.wgsl.kernels.layout import Layout, Term
from opgauge.backends.wgsl.plan import Pass, Storage, Uniform, fold
from opgauge.spec.dtypes import INDEX_TYPES
from opgauge.spec.errors import Unsupported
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

BITS = "bits"
"""In place of a dtype: 32-bit words, which the template takes apart itself."""
_READABLE = ("float32", "float16", *INDEX_TYPES, "uint8", "bool", BITS)

TUNABLES = frozenset({"WORKGROUP_SIZE", "LANE_WORDS"})
_MAX_LANE_WORDS = 64
_BAKED_BYTES = 1 << 20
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
class Operand:
    """A buffer, as one pass sees it."""

    buffer: str
    dtype: str
    """A tensor's type, or `BITS`."""
    width: int = 1
    """Elements in one load or store."""
    output: bool = False
    terms: Sequence[Term] = ()
    """What adds up to a position in it."""

    @classmethod
    def of(cls, call: Call, name: str, row: int = 1) -> "Operand":
        """A tensor whose rows have this length. It moves by fours if they divide that."""
        return cls(name, call.tensors[name].dtype, 1 if row % 4 else 4, name in call.outputs)


@dataclass(frozen=True)
class Shader:
    """What a template is rendered with. It knows each operand by its key."""

    call: Call
    device: Device
    operands: Mapping[str, Operand]
    workgroup_size: int
    width: int = 4
    by_column: bool = False

    @classmethod
    def over(cls, call: Call, device: Device, layout: Layout, workgroup_size: int) -> "Shader":
        """With every tensor of the call, under its own name."""
        operands = {
            name: replace(
                Operand.of(call, name), width=layout.widths[name], terms=layout.terms[name]
            )
            for name in call.tensors
        }
        return cls(call, device, operands, workgroup_size, layout.width, layout.by_column)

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
            name: value
            for name, value in self.call.attrs.items()
            if isinstance(value, float) and name not in params
        }
        uniforms = {"zero": 0, **floats, **params}
        tensors = [_described(name, each, uniforms) for name, each in self.operands.items()]
        source = _TEMPLATES.get_template(template).render(
            tensors=tensors,
            op=self.call.op.name,
            outputs=list(self.call.outputs),
            roles={
                role: [t.name for t in self.call.op.inputs if t.role == role]
                for role in ("scale", "bias")
            },
            has=self.operands,
            attrs=self.call.attrs,
            half=self.call.dtype == "float16",
            features=self.device.features,
            width=self.width,
            workgroup_size=self.workgroup_size,
            uniforms=uniforms,
            baked=is_baked(self.call, self.device),
            by_column=self.by_column,
            **context,
        )
        codes = "".join("f" if isinstance(value, float) else "I" for value in uniforms.values())
        packed = struct.pack(f"<{codes}{-4 * len(codes) % 16}x", *uniforms.values())
        bindings: list[Storage | Uniform] = [
            Uniform(packed),
            *(Storage(each.buffer, each.output) for each in self.operands.values()),
            *(Storage(name, writable=True) for name in scratch),
        ]
        return Pass(source, {(0, n): each for n, each in enumerate(bindings)}, fold(workgroups))


def is_baked(call: Call, device: Device) -> bool:
    return call.nbytes > _BAKED_BYTES and not device.is_software


def _described(name: str, operand: Operand, uniforms: dict[str, int | float]) -> dict[str, Any]:
    """What tensor.wgsl needs to know. Adds the uniforms that a position in the operand takes."""
    if operand.dtype not in _READABLE:
        raise Unsupported(f"WGSL has no {operand.dtype}")
    parts = []
    for number, term in enumerate(operand.terms):
        text = term.counter
        for operator, field in (("/", "divisor"), ("%", "extent"), ("*", "stride")):
            if (size := getattr(term, field)) is not None:
                uniforms[f"{name}_{field}{number}"] = size
                text += f" {operator} params.{name}_{field}{number}"
        parts.append(text)
    return {
        "name": name,
        "dtype": operand.dtype,
        "half": operand.dtype == "float16",
        "width": operand.width,
        "output": operand.output,
        "position": " + ".join(parts) or "0u",
    }


def _tunable(call: Call, name: str, most: int) -> int | None:
    value = call.tunables.get(name)
    if value is not None and not (isinstance(value, int) and 1 <= value <= most):
        raise Unsupported(f"{name} = {value!r} is not a whole number from 1 to {most}")
    return value
