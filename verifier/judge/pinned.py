"""Holding a fixture's pinned values against the reference."""

from collections.abc import Iterator, Mapping

import numpy as np

from opgauge.cases.case import Declared, fill
from opgauge.judge.compare import against_bound, against_tolerance
from opgauge.judge.tile_reference import TileReference
from opgauge.judge.tile_result import element
from opgauge.reports.text import spelt
from opgauge.spec.dtypes import nearest, widest
from opgauge.spec.formats import Array
from opgauge.spec.signature import Call


class Contradiction(Exception):
    """A fixture pins values that no correct kernel can give."""


def pinned_values(call: Call, declared: Mapping[str, Declared]) -> dict[str, Array]:
    values = {}
    for name, each in declared.items():
        if each.pinned is not None:
            values[name] = np.empty(call.outputs[name].shape, widest(call.outputs[name].dtype))
            fill(values[name], each.pinned)
    return values


class Pinned:
    def __init__(self, values: Mapping[str, Array], declared: Mapping[str, Declared]) -> None:
        self.values, self._declared = values, declared
        self._disputed = {name: np.zeros(each.shape, bool) for name, each in values.items()}

    def check(self, reference: TileReference) -> None:
        """Find the disputed values of one tile. Raises `Contradiction`."""
        for name in self.values.keys() & reference.tile:
            reference.part(name, self._disputed[name])[...] = _disputed_in(
                reference, name, self.values[name], self._declared[name]
            )

    def notes(self) -> list[str]:
        return [
            f"{np.count_nonzero(disputed)} pinned value(s) of {name}, from index "
            f"{np.argwhere(disputed)[0].tolist()}, miss the reference by more than their own "
            "tolerance but are inside the derived bound, so matching either passes"
            for name, disputed in self._disputed.items()
            if disputed.any()
        ]

    def wants(self, reference: TileReference, name: str) -> Iterator[Array]:
        """What a declared tolerance may be measured from."""
        if name not in self.values:
            yield from reference.rounded(name)
            return
        pinned = reference.part(name, self.values[name])
        yield nearest(pinned, reference.call.outputs[name].dtype)
        yield pinned
        for value in reference.rounded(name):
            yield np.where(reference.part(name, self._disputed[name]), value, pinned)


def _disputed_in(reference: TileReference, name: str, whole: Array, declared: Declared) -> Array:
    """Where this tile of them misses it by more than their own tolerance, inside the bound."""
    dtype = reference.call.outputs[name].dtype
    pinned = nearest(reference.part(name, whole), dtype)
    own = against_tolerance(pinned, reference.rounded(name), declared, True)
    if own.all_decided and not own.fails:
        return False
    derived = against_bound(pinned, reference.expected(name), dtype)
    if (wrong := ~(own.excess <= 1) & (derived.excess > 1)).any():
        at = element(reference, name, pinned, derived, "derived", int(wrong.argmax()))
        raise Contradiction(
            f"the fixture contradicts the spec: {name}{at.index} is pinned at "
            f"{spelt(at.got)}, but the reference is {spelt(at.wanted)} +/- {at.allowed:.2g}"
        )
    return own.excess > 1
