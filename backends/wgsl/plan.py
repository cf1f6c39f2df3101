"""A plan: all that a WebGPU device must do for one call, as plain data."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from xxhash import xxh3_64_hexdigest

from opgauge.backends.inspection import ShaderFile
from opgauge.spec.shapes import ceil_div

Grid: TypeAlias = tuple[int, int, int]
Slot: TypeAlias = tuple[int, int]
"""A group and a binding."""

MAX_WORKGROUPS = 65535
"""Along one dimension of a dispatch, on every device."""


@dataclass(frozen=True)
class Storage:
    """A binding of an input, an output or a scratch buffer, by name."""

    buffer: str
    writable: bool
    measured: bool = False
    """The shader asks for its length, so nothing may be bound after its end."""
    least: int = 0
    """The bytes that the variable's type takes, which may be more than the buffer's own."""
    is_uniform: bool = False

    @property
    def bound_size(self) -> int | None:
        """None for the whole buffer, which with its guard may be too large for a uniform."""
        return self.least if self.is_uniform and self.least else None

    @property
    def kind(self) -> str:
        if self.is_uniform:
            return "uniform"
        return "storage" if self.writable else "read-only-storage"


@dataclass(frozen=True)
class Uniform:
    """Parameters, which a shader may also declare as a small storage buffer."""

    data: bytes
    kind: str = "uniform"


@dataclass(frozen=True)
class Pass:
    source: str
    bindings: dict[Slot, Storage | Uniform]
    grid: Grid
    entry: str = "main"
    constants: dict[str, float] = field(default_factory=dict)
    """Values for the shader's `override` declarations."""
    origins: tuple[str, ...] = ()
    """The `file:line` that each line of the source came from, for compile errors."""
    immediates: bytes = b""
    """The data of a `var<immediate>`."""
    files: tuple[ShaderFile, ...] = field(default=(), compare=False, repr=False)
    """Those that `origins` name."""

    @cached_property
    def groups(self) -> list[dict[int, Storage | Uniform]]:
        """Each by binding number. One that is skipped is empty."""
        count = 1 + max((group for group, _ in self.bindings), default=0)
        return [
            {number: each for (group, number), each in self.bindings.items() if group == wanted}
            for wanted in range(count)
        ]

    def origin(self, line: int) -> str:
        return self.origins[line - 1] if 0 < line <= len(self.origins) else f"wgsl:{line}"

    @cached_property
    def pipeline_key(self) -> str:
        """Equal for passes that can share a compiled pipeline."""
        layout = {slot: binding.kind for slot, binding in self.bindings.items()}
        return f"{self.entry} {layout} {self.constants} {self.source}"


@dataclass(frozen=True)
class Plan:
    passes: tuple[Pass, ...]
    scratch: dict[str, int] = field(default_factory=dict)
    """Sizes in bytes."""
    tunables: frozenset[str] = frozenset()
    in_place: dict[str, str] = field(default_factory=dict)
    """Outputs that are written over an input, by the input's name."""
    zeroed: frozenset[str] = frozenset()
    """Buffers that the host clears before the first pass."""

    @property
    def digest(self) -> str:
        """Equal for plans that run the same pipelines."""
        return xxh3_64_hexdigest("".join(step.pipeline_key for step in self.passes).encode())

    @property
    def storage(self) -> list[Storage]:
        bindings = (binding for step in self.passes for binding in step.bindings.values())
        return [binding for binding in bindings if isinstance(binding, Storage)]


def fold(workgroups: int) -> Grid:
    """A grid with room for `workgroups`, numbered x + y * width. Its last row may overshoot."""
    height = max(1, ceil_div(workgroups, MAX_WORKGROUPS))
    return ceil_div(workgroups, height), height, 1
