"""The storage behind a view: a flat buffer, with poison wherever no element lies."""

import numpy as np

from opgauge.backends.interface import Fault
from opgauge.backends.poison import bits
from opgauge.spec.formats import Array, Shape
from opgauge.spec.views import View


def spread(array: Array, view: View, gap: Array) -> Array:
    """The `bits` of the storage that holds `array`."""
    storage = np.full(view.span(array.shape), gap)
    _elements(storage, view, array.shape)[...] = bits(array)
    return storage


def gather(name: str, storage: Array, view: View, gap: Array, array: Array) -> None:
    """Copy the elements back into `array`. Raises `Fault` if a gap has changed."""
    bits(array)[...] = _elements(storage, view, array.shape)
    if (changed := np.flatnonzero(storage != spread(array, view, gap))).size:
        raise Fault(
            f"write between the elements of {name}: {changed.size:,} places in its storage, "
            f"from {changed[0]:,}"
        )


def _elements(storage: Array, view: View, shape: Shape) -> Array:
    strides = [stride * storage.itemsize for stride in view.strides]
    return np.ndarray(shape, storage.dtype, storage, view.offset * storage.itemsize, strides)
