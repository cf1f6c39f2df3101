"""The passes that add fresh keys and values to attention's caches."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest

from opgauge.backends.wgsl.kernels.heads import Heads, Passes
from opgauge.backends.wgsl.kernels.shader import Operand, Tuning
from opgauge.spec.shapes import ceil_div


@dataclass(frozen=True)
class Fill:
    kind: str
    cache: Heads
    past: Heads | None
    fresh: Heads
    drops: bool = False

    @property
    def in_place(self) -> bool:
        return self.cache is self.past


def cached(
    passes: Passes, k: Heads, v: Heads, lengths: Mapping[str, Operand]
) -> tuple[Heads, Heads]:
    """Writes the present keys and values if they are wanted, and gives those to attend to."""
    (keys, of_keys), (values, of_values) = _needed(passes, "key", k), _needed(passes, "value", v)
    for pair in zip_longest(of_keys, of_values):
        _add(passes, [fill for fill in pair if fill], lengths)
    return keys, values


def _needed(passes: Passes, kind: str, fresh: Heads) -> tuple[Heads, list[Fill]]:
    call, slides = passes.call, "slack" in passes.counts
    past, present = Heads.if_given(call, f"past_{kind}"), Heads.if_given(call, f"present_{kind}")
    exact = "float32" if call.is_mixed else call.dtype
    is_whole = present and not slides and present.dtype in ("float32", exact)
    has_room = past and present and (past.shape, past.dtype) == (present.shape, present.dtype)
    # With nothing to append, no pass would write the past, and so it would not be read back.
    if past and present and is_whole and has_room and fresh.shape[2]:
        passes.in_place[past.buffer] = present.buffer
        return past, [Fill(kind, past, past, fresh)]
    fills = [Fill(kind, present, past, fresh, slides)] if present else []
    if not past:
        return fresh, fills
    if present and is_whole:
        return present, fills
    # The present is not wanted, or is narrower, or has dropped tokens that a query still sees.
    batch, groups, tokens, size = fresh.shape
    whole = passes.room(f"all_{kind}s", exact, (batch, groups, past.shape[2] + tokens, size))
    return whole, [*fills, Fill(kind, whole, past, fresh)]


def _add(passes: Passes, fills: list[Fill], lengths: Mapping[str, Operand]) -> None:
    """One pass for them all, since a small pass takes as long as its launch."""
    operands, params, quads, busy = dict(lengths), dict[str, int](), 0, {}
    for fill in fills:
        batch, groups, rows, size = (fill.fresh if fill.in_place else fill.cache).shape
        if not (lines := batch * groups * rows) * size:
            continue
        busy[kind := fill.kind], quads = fill, max(quads, lines * ceil_div(size, 4))
        params |= {f"{kind}_size": size, f"{kind}_rows": rows, f"{kind}_lines": lines}
        params["groups"], past = groups, None if fill.in_place else fill.past
        for role, heads in (("fresh", fill.fresh), ("past", past), ("cache", fill.cache)):
            if heads:
                operands[f"{role}_{kind}"] = heads.operand(output=role == "cache")
                params |= heads.params(f"{role}_{kind}")
    lanes = Tuning.of(passes.call, passes.device).usual_size
    workgroups = len(busy) * ceil_div(quads, lanes)
    passes.add("cache.wgsl", operands, lanes, workgroups, params, fills=busy)
