"""The shape rules of the two ops that patterns cannot describe."""

from collections.abc import Mapping
from typing import Any

from opgauge.spec.formats import Shape

Shapes = Mapping[str, Shape]


def matmul_example(leading: Shape, width: int, groups: int, attrs: dict[str, Any]) -> Shapes:
    """`width` is the length of the sum. The columns vary with it, and leave tiles partly full."""
    columns = (
        (1, 7, 68, 3, 130)[(width + groups) % 5]
        if width < 600 and max(leading, default=0) < 999
        else 4
    )
    columns = 1028 if groups == 5 else columns
    return {"A": (*leading, width), "B": (*leading[:-1][groups - 1 :], width, columns)}


def rotary_example(leading: Shape, width: int, groups: int, attrs: dict[str, Any]) -> Shapes:
    """`width` is the number of pairs in a head. With `num_heads`, X has rank 3."""
    batch, tokens = (1, 1, *leading)[-2:]
    heads, pairs = attrs.get("num_heads"), attrs.get("rotary_embedding_dim", 0) // 2 or width
    x = (batch, tokens, heads * 2 * width) if heads else (batch, groups + 1, tokens, 2 * width)
    table = (
        (batch, tokens, pairs) if "position_ids" in attrs["left_out"] else (max(16, tokens), pairs)
    )
    return {"X": x, "cos_cache": table, "sin_cache": table, "position_ids": (batch, tokens)}
