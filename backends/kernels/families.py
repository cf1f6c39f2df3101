"""The two families of kernel, and the route that each takes for a shape and a device."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from opgauge.backends.interface import Device
from opgauge.backends.kernels.layout import Layout, broadcast_strides
from opgauge.backends.kernels.shader import TUNABLES, Shader, Tuning
from opgauge.backends.webgpu.plan import Pass, Plan
from opgauge.spec.errors import Unsupported
from opgauge.spec.formats import Shape
from opgauge.spec.shapes import ceil_div, next_pow2
from opgauge.spec.signature import Call

_HELD_ELEMENTS = 32
"""The most that one invocation keeps in registers."""
_COLUMNS = 32
"""Neighbouring groups that a workgroup reads side by side, so that its loads coalesce."""
_BUSY_WORKGROUPS = 256
"""With fewer than this, a large GPU is partly idle."""
_SHORT_LOOP = 32
"""A loop of this length takes less time than the extra passes of a split."""
_LONGEST_LOOP = 1024
"""Mesa silently ends a shader's loops after 65,535 iterations in all."""
_SMALLEST_CHUNK = 64
"""In words. It keeps the moments of all chunks much smaller than the data."""


def strides_of(call: Call, rank: int, **shapes: Shape) -> dict[str, Shape]:
    """Broadcast strides for every tensor, seen in the given shape if there is one."""
    return {
        name: broadcast_strides(shapes.get(name, tensor.shape), rank)
        for name, tensor in call.tensors.items()
    }


def elementwise(
    template: str,
    call: Call,
    device: Device,
    shape: Shape,
    strides: Mapping[str, Shape],
    **params: int | float,
) -> Plan:
    layout = Layout.of(shape, range(len(shape)), strides)
    tuning = Tuning.of(call, device, lane_words=1)
    workgroups = ceil_div(layout.words, tuning.workgroup_size * tuning.lane_words)
    only = Shader(call, device, layout, tuning).render(
        template, workgroups, {"words": layout.words, **params}, lane_words=tuning.lane_words
    )
    return Plan((only,), tunables=TUNABLES)


@dataclass(frozen=True)
class Route:
    """A team of `lanes` invocations takes each chunk of each group."""

    lanes: int
    held: int
    """Words that each lane keeps in registers. With 0 it streams them from memory."""
    chunk_words: int

    @classmethod
    def of(cls, layout: Layout, tuning: Tuning) -> "Route":
        lanes = _lanes(layout, tuning, layout.words)
        holdable = max(tuning.lane_words, _HELD_ELEMENTS // layout.width)
        steps = ceil_div(layout.words, lanes)
        busy = layout.groups * lanes >= _BUSY_WORKGROUPS * tuning.workgroup_size
        if steps > (_LONGEST_LOOP if busy or tuning.few_variants else _SHORT_LOOP):
            # A second loop, over the chunks, has to stay short as well.
            shortest = ceil_div(layout.words, 16 * _LONGEST_LOOP * lanes * lanes)
            steps = min(steps, max(holdable, ceil_div(_SMALLEST_CHUNK, lanes), shortest))
        held = steps if steps <= holdable else 0
        if tuning.few_variants:
            held = tuning.lane_words if lanes == 1 and steps <= tuning.lane_words else 0
        return cls(lanes, held, steps * lanes)


def normalization(
    template: str,
    call: Call,
    device: Device,
    shape: Shape,
    axes: Collection[int],
    strides: Mapping[str, Shape],
    least_unit: float = 0.0,
) -> Plan:
    """One pass where a team can take a whole group; else measure chunks, merge, and apply."""
    if 0 in shape:
        raise Unsupported("the statistics of an empty group are undefined")
    layout = Layout.of(shape, axes, strides)
    tuning = Tuning.of(call, device, lane_words=4)
    route = Route.of(layout, tuning)
    chunks = ceil_div(layout.words, route.chunk_words)
    params = {
        "groups": layout.groups,
        "words": layout.words,
        "chunks": chunks,
        "chunk_words": route.chunk_words,
        "epsilon": float(call.attrs["epsilon"]),
        "least_unit": float(least_unit),
    }

    def render(name: str, teams: int, lanes: int, **context: Any) -> Pass:
        workgroups = ceil_div(teams * lanes, tuning.workgroup_size)
        return Shader(call, device, layout, tuning).render(
            name, workgroups, params, lanes=lanes, by_column=layout.by_column, **context
        )

    teams = layout.groups * chunks
    if chunks == 1:
        whole = render(template, teams, route.lanes, stage="whole", held=route.held)
        return Plan((whole,), tunables=TUNABLES)
    scratch = {"chunk_moments": True, "group_moments": True}
    merging_lanes = _lanes(layout, tuning, chunks)
    passes = (
        render(template, teams, route.lanes, stage="measure", held=route.held, scratch=scratch),
        render("merge.wgsl", layout.groups, merging_lanes, stage="merge", scratch=scratch),
        render(template, teams, route.lanes, stage="apply", held=route.held, scratch=scratch),
    )
    moments_bytes = 16 * (layout.width if layout.by_column else 1)
    sizes = {"chunk_moments": teams * moments_bytes, "group_moments": layout.groups * moments_bytes}
    return Plan(passes, sizes, TUNABLES)


def _lanes(layout: Layout, tuning: Tuning, items: int) -> int:
    """A power of two that divides the workgroup, and leaves each lane its share of `items`."""
    most = tuning.workgroup_size & -tuning.workgroup_size
    if layout.by_column:
        most = max(1, most // min(_COLUMNS, next_pow2(layout.groups)))
    wanted = next_pow2(ceil_div(items, tuning.lane_words))
    if tuning.few_variants and wanted > 1:
        wanted = 16
    return min(most, wanted)
