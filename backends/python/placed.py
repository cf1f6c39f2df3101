"""A tensor as a Python kernel gets it: on its device, in its layout, between two guards."""

import numpy as np

from opgauge.backends.interface import Fault
from opgauge.backends.poison import GUARD_BYTES, bits, overrun_message
from opgauge.backends.python.arrays import ArrayKind, copy_to_host, shares_memory, to_numpy
from opgauge.backends.strided import gather, spread
from opgauge.spec.formats import Array
from opgauge.spec.views import View, contiguous_strides


class Placed:
    def __init__(
        self,
        name: str,
        array: Array,
        guard: Array,
        kind: ArrayKind,
        view: View | None = None,
        room: Array | None = None,
    ) -> None:
        """`room` is the array's own bytes with a guard's on each side, which saves a copy."""
        self._name, self._array, self._guard, self._view = name, array, guard, view
        layout = view or View(contiguous_strides(array.shape))
        margin = GUARD_BYTES // array.itemsize
        self._own = slice(margin, margin + layout.span(array.shape))
        if view or room is None:
            contents = spread(array, view, guard) if view else bits(array).reshape(-1)
            storage = np.pad(contents, margin)
        else:
            storage = room.view(guard.dtype)
        storage[: self._own.start] = storage[self._own.stop :] = guard
        self._storage = kind.convert(storage)
        start = margin + layout.offset
        self.tensor = kind.strided(self._storage, array, layout.strides, start)

    def holds(self, result: object) -> bool:
        return shares_memory(self._storage, result)

    def read_back(self) -> None:
        """Bring the host's array up to date. Raises `Fault` if anything around it was written."""
        name, array, own = self._name, self._array, self._own
        if np.any(to_numpy(self._storage[: own.start]) != self._guard):
            raise Fault(f"write before the start of {name}")
        if (changed := np.flatnonzero(to_numpy(self._storage[own.stop :]) != self._guard)).size:
            raise Fault(overrun_message(name, changed * array.itemsize, array.itemsize))
        if self._view:
            gather(name, to_numpy(self._storage[own]), self._view, self._guard, array)
        else:
            copy_to_host(self._storage[own], bits(array).reshape(-1))
