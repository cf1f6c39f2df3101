"""Finding the elements of an output that a kernel never wrote."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from opgauge.backends.poison import bits, poison_for
from opgauge.spec.formats import Array

_PIECE = 1 << 22
"""Elements that are searched at a time, so that no mask has the size of a huge output."""


@dataclass(frozen=True)
class Leftovers:
    """The elements that still held the poison after a run, though perhaps by right."""

    masks: dict[int, Array]
    """Packed into bits, by the start of each piece that has any."""

    @classmethod
    def of(cls, output: Array, poison: int) -> "Leftovers":
        return cls(dict(_packed_masks(output, poison)))

    def unwritten(self, name: str, output: Array, other_poison: int) -> str | None:
        """After a second run: no element that was computed can equal both poisons."""
        count, first = 0, None
        for start, mask in _packed_masks(output, other_poison) if self.masks else ():
            if (both := np.unpackbits(mask & self.masks.get(start, 0))).any():
                count += int(np.count_nonzero(both))
                first = start + int(both.argmax()) if first is None else first
        if first is None:
            return None
        index = [int(i) for i in np.unravel_index(first, output.shape)]
        return (
            f"unwritten output: {count:,} of {output.size:,} elements of {name} were never "
            f"written, from index {index}"
        )


def _packed_masks(output: Array, poison: int) -> Iterator[tuple[int, Array]]:
    flat, pattern = bits(output).reshape(-1), poison_for(output.dtype.name, poison)
    for start in range(0, flat.size, _PIECE):
        if (mask := flat[start : start + _PIECE] == pattern).any():
            yield start, np.packbits(mask)
