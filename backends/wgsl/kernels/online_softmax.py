"""The passes that attend: a prefill or a decode, and a merge if they split the keys."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from opgauge.backends.interface import Device
from opgauge.backends.wgsl.kernels.heads import Heads, Passes
from opgauge.backends.wgsl.kernels.shader import Operand
from opgauge.spec.shapes import ceil_div, next_pow2

_FEW_ROWS = 16
"""Up to here, reading the cache again for every four rows beats a tile that is mostly empty."""
_BUSY_LANES = 1 << 16
"""With fewer invocations than this, a large GPU is partly idle."""
_MOST_CHUNKS = 128
"""More would make the merge take longer than the rest."""
_LONGEST_CHUNK = 1 << 10
"""On a software adapter, in keys. Mesa silently ends loops after 65,535 iterations in all."""
_WIDEST_DECODE = 256
_DECODED_ELEMENTS = 1 << 12
"""In a decode's tile of keys. Each of its 128 lanes holds eight quads of them, and of values."""
_ROOMY_BYTES = 24 << 10
"""The larger prefill needs this much workgroup memory."""
_UNLIMITED = 1 << 30


@dataclass(frozen=True)
class Scoring:
    """What becomes of a query's product with a key."""

    scale: float
    before: int
    """How many keys before its own a query sees. A negative number is no limit."""
    after: int
    mask: Heads | None
    lengths: Mapping[str, Operand]
    """The inputs that `span_of` reads."""
    has_zero_sink: bool = False


@dataclass(frozen=True)
class Tiling:
    """What a workgroup takes at once."""

    template: str
    lanes: int
    rows: int
    keys: int
    columns: int
    size: int = 0
    """The elements of a query that a decode has room for."""

    @classmethod
    def of(cls, rows: int, size: int, columns: int, device: Device) -> "Tiling":
        """Values that are wider than a tile are shared among workgroups, which all score."""
        if device.is_software:  # Few shaders serve every head.
            size, columns = max(64, next_pow2(size)), 64
        if rows <= _FEW_ROWS and size <= _WIDEST_DECODE:
            size = 32 * ceil_div(size or 1, 32)
            columns = min(max(next_pow2(columns), 32), _WIDEST_DECODE)
            keys = min(64, _DECODED_ELEMENTS // next_pow2(max(size, columns)))
            keys, held = (16, 4) if device.is_software else (keys, min(4, next_pow2(rows)))
            return cls("decode.wgsl", 128, held, keys, columns, size)
        is_roomy = device.limits["maxComputeWorkgroupStorageSize"] >= _ROOMY_BYTES
        side = 64 if is_roomy and not device.is_software else 32
        return cls("prefill.wgsl", 2 * side, side, side, min(side * ceil_div(columns, side), 128))


def attend(passes: Passes, q: Heads, k: Heads, v: Heads, y: Heads, scoring: Scoring) -> None:
    (batch, heads, queries, size), (_, groups, keys, columns) = q.shape, v.shape
    if 0 in y.shape:
        return
    rows, mask = heads // groups * queries, scoring.mask
    tiling = Tiling.of(rows, size, columns, passes.device)
    down, across = ceil_div(rows, tiling.rows), ceil_div(columns, tiling.columns)
    tiles = batch * groups * down * across
    before, after = (
        n if 0 <= n < _UNLIMITED else _UNLIMITED for n in (scoring.before, scoring.after)
    )
    chunks = _chunks(min(keys, before + queries + after), tiles, tiling, passes.device)
    sizes = {"groups": groups, "sharing": heads // groups, "columns": columns, "chunks": chunks}
    ending = {"Y": y.operand(output=True), **passes.given("head_sink")}
    ending_params = {**y.params("Y"), "zero_sink": int(scoring.has_zero_sink)}

    operands = {"Q": q.operand(), "K": k.operand(), "V": v.operand(), **scoring.lengths}
    params = {
        **sizes,
        **q.params("Q"),
        **k.params("K"),
        **v.params("V"),
        "rows": rows,
        "size": size,
        "down": down,
        "across": across,
        "items": tiles * chunks,
        "most_keys": min(keys, mask.shape[-1]) if mask else keys,
        "before": before,
        "after": after,
        "scale": scoring.scale,
    }
    if mask:
        operands["mask"] = mask.operand(by_quads=False)
        params |= mask.params("mask")
    if chunks == 1:
        operands, params = operands | ending, params | ending_params
    else:
        shape = (batch, heads, queries * chunks, 4 + 4 * ceil_div(columns, 4))
        operands["partials"] = passes.room("partials", "float32", shape).operand(output=True)
    passes.add(tiling.template, operands, tiling.lanes, tiles * chunks, params, tiling=tiling)
    if chunks > 1:
        ending["partials"] = replace(operands["partials"], output=False)
        lanes = 2 if passes.device.is_software else min(16, 2 * next_pow2(ceil_div(chunks, 8)))
        across = ceil_div(columns, 4 * 64 // lanes)
        items = batch * heads * queries * across
        params = {**sizes, **ending_params, "across": across, "items": items}
        passes.add("merge_chunks.wgsl", ending, 64, items, params, lanes=lanes)


def _chunks(keys: int, tiles: int, tiling: Tiling, device: Device) -> int:
    """Into how many the keys are split, so that there are enough workgroups."""
    if device.is_software:
        return max(1, ceil_div(keys, _LONGEST_CHUNK))
    # A chunk's results are as large as `rows` of its keys, and should be much less to move.
    shortest = max(tiling.keys, 4 * tiling.rows)
    wanted = _BUSY_LANES // (tiles * tiling.lanes)
    return max(1, min(wanted, ceil_div(keys, shortest), _MOST_CHUNKS))
