"""The buffers behind a plan: what each holds at the start, and the guard after its end."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from opgauge.backends.interface import Buffers, Device
from opgauge.backends.poison import (
    GUARD_BYTES,
    OUTPUT_GUARD,
    guard_for,
    poison_for,
    raw_bytes,
    repeated,
)
from opgauge.backends.strided import spread
from opgauge.backends.wgsl.plan import Plan, Storage
from opgauge.spec.errors import Unsupported
from opgauge.spec.formats import Array
from opgauge.spec.shapes import ceil_div
from opgauge.spec.signature import Call

_PIECE = 1 << 23  # Each transfer is staged in a buffer of its own size.
_SCRATCH_TYPE = "float16"
"""Scratch has no type of its own, and this one takes a pattern as it is."""


@dataclass(frozen=True)
class Contents:
    """What a buffer holds before a run."""

    data: Array
    """Its elements, or one that fills it."""
    guard: Array
    """The bits of the element that follows them."""


@dataclass(frozen=True)
class Region:
    """One buffer, measured in bytes."""

    name: str
    length: int
    guard: int
    writable: bool

    @property
    def guard_start(self) -> int:
        """Storage comes in 32-bit words, so a narrow tensor may have padding that is its own."""
        return self.length + -self.length % 4

    @property
    def total(self) -> int:
        """Even an empty tensor needs room for one element to be bound."""
        return self.guard_start + self.guard or 16

    def pieces(self) -> Iterator[slice]:
        for start in range(0, self.total, _PIECE):
            yield slice(start, min(start + _PIECE, self.total))

    def initial(self, piece: slice, contents: Contents) -> Array:
        """What one piece holds before the run."""
        size, data = piece.stop - piece.start, contents.data
        held = _filled(size, contents.guard)
        held[: max(0, self.guard_start - piece.start)] = 0
        own = held[: max(0, self.length - piece.start)]
        own[:] = raw_bytes(data)[piece] if isinstance(data, np.ndarray) else _filled(own.size, data)
        return held

    def overrun(self, piece: slice, held: Array, guard: Array) -> Array:
        """The bytes past the end, in this piece, at which an element of the guard has changed."""
        skipped = max(0, self.guard_start - piece.start)
        changed = np.flatnonzero(held[skipped:].view(guard.dtype) != guard) * guard.itemsize
        return np.asarray(changed + skipped + piece.start - self.length)


def _filled(size: int, element: Array) -> Array:
    return raw_bytes(np.full(size // element.itemsize + 1, element))[:size]


def check_sizes(sizes: Mapping[str, int], device: Device) -> int:
    """Raise `Unsupported` unless the device can bind each size. Returns the most that it can."""
    limit = device.largest_binding
    for name, size in sizes.items():
        if size > limit:
            raise Unsupported(f"{name} takes {size:,} bytes and the device binds at most {limit:,}")
    return limit


def regions(call: Call, plan: Plan, device: Device) -> list[Region]:
    """The buffers that `plan` binds. Raises `Unsupported` if the device cannot hold one."""
    sizes = call.tensor_bytes | plan.scratch
    for name, view in call.views.items():
        sizes[name] = (
            view.span(call.inputs[name].shape) * np.dtype(call.inputs[name].dtype).itemsize
        )
    limit = check_sizes(sizes, device)
    found = []
    for name in dict.fromkeys(binding.buffer for binding in plan.storage):
        size = sizes[name]
        uses = [binding for binding in plan.storage if binding.buffer == name]
        room = 0 if any(use.measured for use in uses) else (limit - size) // 8 * 8
        writable = any(use.writable for use in uses)
        found.append(_with_room(Region(name, size, min(GUARD_BYTES, room), writable), uses, device))
    return found


def _with_room(region: Region, uses: list[Storage], device: Device) -> Region:
    """A variable's type may be larger than its buffer. The guard then reaches to its end."""
    if (least := max(use.least for use in uses)) <= region.total:
        return region
    if any(use.measured and use.least < least for use in uses):
        raise Unsupported(
            f"one variable needs {least:,} bytes of {region.name}, which has {region.length:,}, "
            "and a shader asks another for its length"
        )
    region = replace(region, guard=8 * ceil_div(least, 8) - region.guard_start)
    check_sizes({f"the variable that holds {region.name}": region.total}, device)
    return region


def contents(name: str, call: Call, plan: Plan, buffers: Buffers) -> Contents:
    dtype = call.tensors[name].dtype if name in call.tensors else _SCRATCH_TYPE
    if (array := buffers.inputs.get(name)) is None:
        start = np.uint8(0) if name in plan.zeroed else poison_for(dtype, buffers.poison)
        return Contents(start, repeated(OUTPUT_GUARD, dtype))
    if name in plan.in_place:
        return Contents(array, repeated(OUTPUT_GUARD, dtype))
    guard = guard_for(call, name, array, buffers.other_guards)
    return Contents(spread(array, call.views[name], guard) if name in call.views else array, guard)


def destination(name: str, plan: Plan, buffers: Buffers) -> Array | None:
    """Where a writable buffer is read back to. An input goes back too, so that changes show."""
    name = plan.in_place.get(name, name)
    return buffers.outputs.get(name, buffers.inputs.get(name))
