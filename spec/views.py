"""How an input may lie in memory other than contiguously.

A view only says how a backend that takes views presents an input. The values are the same
logical tensor, and other backends get it contiguous.
"""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from opgauge.spec.formats import Shape

Layout: TypeAlias = Literal["transposed", "padded", "strided", "offset", "broadcast"]
LAYOUTS: tuple[Layout, ...] = get_args(Layout)


@dataclass(frozen=True)
class View:
    """Element `i` lies at `offset + sum(i * strides)` of a flat buffer, counted in elements."""

    strides: tuple[int, ...]
    offset: int = 0

    def span(self, shape: Shape) -> int:
        """How many elements the buffer needs."""
        reach = sum((extent - 1) * step for extent, step in zip(shape, self.strides, strict=True))
        return 0 if 0 in shape else self.offset + reach + 1


def contiguous_strides(shape: Shape) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def view_of(layout: Layout, shape: Shape, position: int = 0) -> View | None:
    """None where the layout would be the contiguous one.

    Gaps grow with an input's position in its call, so that no two inputs share them.
    """
    strides, gap = list(contiguous_strides(shape)), position + 1
    long = [axis for axis, extent in enumerate(shape) if extent > 1]
    if 0 in shape or len(long) < {"offset": 0, "transposed": 2, "padded": 2}.get(layout, 1):
        return None
    match layout:
        case "transposed":
            first, last = long[-2:]
            strides[first], strides[last] = 1, shape[first]
        case "padded":
            strides[: long[-1]] = contiguous_strides((*shape[: long[-1]], shape[long[-1]] + gap))[
                :-1
            ]
        case "strided":
            strides = [stride * (gap + 1) for stride in strides]
        case "offset":
            return View(tuple(strides), 2 * gap - 1)  # Odd, so that no vector load is aligned.
        case "broadcast":
            axis = long[-2:][0]
            strides = list(contiguous_strides((*shape[:axis], 1, *shape[axis + 1 :])))
            strides[axis] = 0
    return View(tuple(strides))
