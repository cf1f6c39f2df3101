"""The shape rules of the two ops that patterns cannot describe."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import Shape

Shapes = Mapping[str, Shape]


def matmul_shape(shapes: Shapes, attrs: Mapping[str, Any]) -> Shape:
    a, b = shapes["A"], shapes["B"]
    try:
        batch = np.broadcast_shapes(a[:-2], b[:-2])
        if a[-1] == b[-2:][0]:
            return (*batch, *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))
    except (ValueError, IndexError):
        pass
    raise InvalidInput(f"A {list(a)} and B {list(b)} cannot be multiplied")


def matmul_example(leading: Shape, width: int, groups: int, attrs: dict[str, Any]) -> Shapes:
    """`width` is the length of the sum. The columns vary with it, and leave tiles partly full."""
    columns = (
        (1, 7, 68, 3, 130)[(width + groups) % 5]
        if width < 600 and max(leading, default=0) < 999
        else 4
    )
    columns = 1028 if groups == 5 else columns
    return {"A": (*leading, width), "B": (*leading[:-1][groups - 1 :], width, columns)}


def rotary_shape(shapes: Shapes, attrs: Mapping[str, Any]) -> Shape:
    x, heads, rotated = shapes["X"], attrs["num_heads"], attrs["rotary_embedding_dim"]
    if len(x) == 4:
        tokens, head_size = (x[0], x[2]), x[3]
    elif len(x) == 3 and heads and x[2] % heads == 0:
        tokens, head_size = x[:2], x[2] // heads
    else:
        raise InvalidInput(f"X {list(x)} needs rank 4, or rank 3 and a num_heads that divides it")
    if (rotated := rotated or head_size) > head_size or rotated % 2:
        raise InvalidInput(f"cannot rotate {rotated} elements of a head of {head_size} in pairs")
    rows = shapes["cos_cache"][:1] if "position_ids" in shapes else tokens
    wanted = dict.fromkeys(("cos_cache", "sin_cache"), (*rows, rotated // 2)) | {
        "position_ids": tokens
    }
    for name, shape in wanted.items():
        if shapes.get(name, shape) != shape:
            raise InvalidInput(f"{name} should have shape {list(shape)}, not {list(shapes[name])}")
    return x


def rotary_example(leading: Shape, width: int, groups: int, attrs: dict[str, Any]) -> Shapes:
    """`width` is the number of pairs in a head. With `num_heads`, X has rank 3."""
    batch, tokens = (1, 1, *leading)[-2:]
    heads, pairs = attrs.get("num_heads"), attrs.get("rotary_embedding_dim", 0) // 2 or width
    x = (batch, tokens, heads * 2 * width) if heads else (batch, groups + 1, tokens, 2 * width)
    table = (
        (batch, tokens, pairs) if "position_ids" in attrs["left_out"] else (max(16, tokens), pairs)
    )
    return {"X": x, "cos_cache": table, "sin_cache": table, "position_ids": (batch, tokens)}
