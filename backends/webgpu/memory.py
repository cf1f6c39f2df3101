"""The buffers behind a plan: what each holds at the start, and the guard after its end."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from opgauge.backends.interface import Buffers, Device
from opgauge.backends.poison import GUARD_BYTES, INPUT_GUARD, OUTPUT_GUARD, halfwords
from opgauge.backends.wgsl.plan import Plan
from opgauge.spec.errors import Unsupported
from opgauge.spec.formats import Array
from opgauge.spec.shapes import ceil_div
from opgauge.spec.signature import Call

_PIECE = 1 << 22  # In halfwords. Each transfer is staged in a buffer of its own size.


@dataclass(frozen=True)
class Region:
    """One buffer, measured in 16-bit halfwords."""

    name: str
    length: int
    guard: int
    guard_pattern: int
    writable: bool

    @property
    def guard_start(self) -> int:
        """Storage comes in 32-bit words, so an odd float16 tensor has padding that is its own."""
        return 2 * ceil_div(self.length, 2)

    @property
    def total(self) -> int:
        """Even an empty tensor needs room for one element to be bound."""
        return self.guard_start + self.guard or 8

    def pieces(self) -> Iterator[slice]:
        for start in range(0, self.total, _PIECE):
            yield slice(start, min(start + _PIECE, self.total))

    def initial(self, piece: slice, contents: Array | int) -> Array:
        """What one piece holds before the run. `contents` is a tensor or a pattern."""
        bits = np.full(piece.stop - piece.start, self.guard_pattern, np.uint16)
        bits[: max(0, self.guard_start - piece.start)] = 0
        own = bits[: max(0, self.length - piece.start)]
        own[:] = contents if isinstance(contents, int) else halfwords(contents)[piece]
        return bits

    def overrun(self, piece: slice, bits: Array) -> Array:
        """The bytes past the end, in this piece, at which the guard was overwritten."""
        skipped = max(0, self.guard_start - piece.start)
        changed = np.flatnonzero(bits[skipped:] != self.guard_pattern)
        return np.asarray(2 * (changed + skipped + piece.start - self.length))


def check_sizes(sizes: Mapping[str, int], device: Device) -> int:
    """Raise `Unsupported` unless the device can bind each size. Returns the most that it can."""
    limit = min(device.limits["maxStorageBufferBindingSize"], device.limits["maxBufferSize"])
    for name, size in sizes.items():
        if size > limit:
            raise Unsupported(f"{name} takes {size:,} bytes and the device binds at most {limit:,}")
    return limit


def regions(call: Call, plan: Plan, device: Device) -> list[Region]:
    """The buffers that `plan` binds. Raises `Unsupported` if the device cannot hold one."""
    sizes = call.tensor_bytes | plan.scratch
    limit = check_sizes(sizes, device)
    found = []
    for name in dict.fromkeys(binding.buffer for binding in plan.storage):
        size = sizes[name]
        uses = [binding for binding in plan.storage if binding.buffer == name]
        room = 0 if any(use.measured for use in uses) else (limit - size) // 4 * 4
        only_read = name in call.inputs and name not in plan.in_place
        found.append(
            Region(
                name,
                length=ceil_div(size, 2),
                guard=min(GUARD_BYTES, room) // 2,
                guard_pattern=INPUT_GUARD if only_read else OUTPUT_GUARD,
                writable=any(use.writable for use in uses),
            )
        )
    return found


def contents(name: str, plan: Plan, buffers: Buffers) -> Array | int:
    if name in buffers.inputs:
        return buffers.inputs[name]
    return 0 if name in plan.zeroed else buffers.poison


def destination(name: str, plan: Plan, buffers: Buffers) -> Array | None:
    """Where a writable buffer is read back to. An input goes back too, so that changes show."""
    name = plan.in_place.get(name, name)
    return buffers.outputs.get(name, buffers.inputs.get(name))
