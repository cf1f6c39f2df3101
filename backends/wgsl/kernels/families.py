"""The two families of kernel, and the route that each takes for a shape and a device."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from opgauge.backends.interface import Device
from opgauge.backends.wgsl.kernels.layout import Layout, broadcast_strides
from opgauge.backends.wgsl.kernels.shader import TUNABLES, Shader, Tuning
from opgauge.backends.wgsl.plan import Pass, Plan
from opgauge.spec.errors import Unsupported
from opgauge.spec.formats import Shape
from opgauge.spec.shapes import ceil_div, next_pow2
from opgauge.spec.signature import Call

WORKGROUP_ELEMENTS = 1 << 15
"""The most that a workgroup keeps in registers. They fill half of a multiprocessor's."""
_LANE_ELEMENTS = 32
"""As many as one invocation usually keeps."""
_LINE_BYTES = 64
_COLUMNS = 32
"""Neighbouring groups that a workgroup reads side by side, so that its loads coalesce."""
_BUSY_LANES = 1 << 17
"""With fewer invocations than this, a large GPU is partly idle."""
_CACHED_BYTES = 1 << 22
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
    most_width: int = 4,
    context: Mapping[str, Any] | None = None,
    **params: int,
) -> Plan:
    layout, tuning = (
        Layout.of(shape, range(len(shape)), strides, most_width),
        Tuning.of(call, device),
    )
    size = tuning.workgroup_size or tuning.usual_size
    # Enough loads in flight to cover the memory's latency: 16 bytes of each tensor.
    enough = 16 // (layout.width * call.itemsize) if layout.words > _BUSY_LANES else 1
    lane_words = tuning.lane_words or (1 if tuning.few_variants else enough)
    only = Shader.over(call, device, layout, size).render(
        template,
        ceil_div(layout.words, size * lane_words),
        {"words": layout.words, **params},
        lane_words=lane_words,
        **(context or {}),
    )
    return Plan((only,), tunables=TUNABLES)


@dataclass(frozen=True)
class Route:
    """A team of `lanes` invocations takes each chunk of each group."""

    workgroup_size: int
    lanes: int
    steps: int
    """The words that each lane takes."""
    held: int
    """As many, if it keeps them in registers. With 0 it streams them from memory."""
    interleaved: bool
    """Neighbouring invocations take neighbouring groups, and not neighbouring words."""
    sure: int = 0
    """How many of its steps lie within a whole chunk for every lane."""

    @classmethod
    def of(cls, layout: Layout, tuning: Tuning, itemsize: int) -> "Route":
        words, word_bytes = layout.words, layout.width * itemsize
        interleaved = layout.by_column or (layout.run * word_bytes < 32 and layout.run < words)
        if tuning.few_variants:
            lanes = 1 if words <= 4 else 16
            steps = ceil_div(words, lanes) if words <= lanes * _LONGEST_LOOP else _SHORT_LOOP
            return cls(tuning.usual_size, lanes, steps, 4 if lanes == 1 else 0, interleaved)

        # The workgroup grows if that lets it hold whole groups, which are then read only once.
        holdable = tuning.lane_words or _holdable(layout, interleaved, tuning)
        fewest = next_pow2(ceil_div(words, holdable))
        columns = 1
        if interleaved:
            columns = max(tuning.usual_size // fewest, _LINE_BYTES // word_bytes)
            columns = min(columns, _COLUMNS, next_pow2(layout.groups))
        fits = columns * words * layout.width <= WORKGROUP_ELEMENTS
        if not (fits := fits and columns * fewest <= tuning.largest_size):
            holdable = min(_LANE_ELEMENTS, _LANE_ELEMENTS * (1 + interleaved) // layout.width)
            columns, fewest = min(_COLUMNS, next_pow2(layout.groups)) if interleaved else 1, 1
        holdable = max(holdable, tuning.lane_words or 0, _LANE_ELEMENTS // layout.width)

        share = ceil_div(layout.groups * words, _BUSY_LANES)
        is_halved = fits and share >= 4 and not interleaved
        if interleaved:  # No shuffles help with their sums, so each lane takes all that it can.
            share = min(share, holdable)
        elif word_bytes < 16:  # A team's sums cost as much as many narrow words.
            share = min(share, holdable, next_pow2(math.ceil(2 * words ** (1 / 3))))
        else:
            share = min(share, 4)
        lanes = next_pow2(ceil_div(words, tuning.lane_words or share))
        if share <= 4 and not (tuning.lane_words or interleaved):  # Read whole cache lines.
            lanes = max(lanes, min(next_pow2(words + 1) // 4, 128 // word_bytes))
        usual = tuning.usual_size // 2 if is_halved else tuning.usual_size
        size = tuning.workgroup_size or max(columns * fewest, usual)
        lanes = min(lanes, max(1, (size & -size) // columns))
        steps = ceil_div(words, lanes)
        # Streaming reads a group three times, which only pays while it stays in the cache.
        cached = layout.groups * words * word_bytes <= _CACHED_BYTES
        if steps > holdable and not (cached and steps <= _SHORT_LOOP):
            shortest = ceil_div(words, 16 * _LONGEST_LOOP * lanes * tuning.largest_size)
            steps = min(steps, max(holdable, ceil_div(_SMALLEST_CHUNK, lanes), shortest))
        return cls(size, lanes, steps, steps if steps <= holdable else 0, interleaved, steps - 1)


def _holdable(layout: Layout, interleaved: bool, tuning: Tuning) -> int:
    """The words that a lane may keep in registers, where that saves reading a group twice."""
    if interleaved:
        return min(2 * _LANE_ELEMENTS, 3 * _LANE_ELEMENTS // layout.width)
    usual = _LANE_ELEMENTS // layout.width
    # One huge workgroup would fill a multiprocessor, which would idle while it takes its sums.
    return 2 * usual if layout.words > usual * tuning.usual_size else usual


def reduction(
    template: str,
    statistic: str,
    call: Call,
    device: Device,
    shape: Shape,
    axes: Collection[int],
    strides: Mapping[str, Shape],
    epsilon_power: float = 0.5,
    reduces: bool = False,
    **context: Any,
) -> Plan:
    """One pass where a team can take a whole group; else measure chunks, merge, and apply.

    Epsilon to the power `epsilon_power` is on the scale of the data. A kernel that `reduces` stores
    one number for each group.
    """
    if 0 in shape:
        raise Unsupported("the statistics of an empty group are undefined")
    layout, tuning = Layout.of(shape, axes, strides), Tuning.of(call, device)
    route = Route.of(layout, tuning, call.itemsize)
    chunks = ceil_div(layout.words, route.lanes * route.steps)
    params = {
        "groups": layout.groups,
        "words": layout.words,
        "chunks": chunks,
        "chunk_words": route.lanes * route.steps,
        "least_unit": float(call.attrs.get("epsilon", 0) ** epsilon_power),
    }

    def render(name: str, stage: str, teams: int, route: Route, **more: Any) -> Pass:
        workgroups = ceil_div(teams * route.lanes, route.workgroup_size)
        shader = Shader.over(call, device, layout, route.workgroup_size)
        return shader.render(
            name,
            workgroups,
            params,
            stage=stage,
            route=route,
            statistic=statistic,
            reduces=reduces,
            **context,
            **more,
        )

    teams = layout.groups * chunks
    if chunks == 1:
        return Plan((render(template, "whole", teams, route),), tunables=TUNABLES)
    moments_bytes = 16 * (layout.width if layout.by_column else 1)
    scratch = {
        "chunk_moments": teams * moments_bytes,
        "group_moments": layout.groups * moments_bytes,
    }
    lanes = min(tuning.largest_size, next_pow2(ceil_div(chunks, 2)))
    merging = replace(
        route, workgroup_size=max(lanes, tuning.usual_size), lanes=lanes, interleaved=False
    )
    passes = (
        render(template, "measure", teams, route, scratch=scratch),
        render("merge.wgsl", "merge", layout.groups, merging, scratch=scratch),
    )
    if reduces:  # Only the totals are left to store.
        params["chunks"], teams, route = 1, layout.groups, replace(route, lanes=1, held=0)
    return Plan(
        (*passes, render(template, "apply", teams, route, scratch=scratch)), scratch, TUNABLES
    )
