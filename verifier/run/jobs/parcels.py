"""Pickling cases. An op goes by its id, since each process has defined it for itself."""

import io
import pickle
from functools import cache
from typing import Any

import cloudpickle

from opgauge.cases.factors import Factors
from opgauge.cases.patterns import USUAL
from opgauge.cases.selection import Selection
from opgauge.reference.ops.op import Op

_ROLES = {id(pattern): role for role, pattern in USUAL.items()}
"""A usual pattern is drawn in its own way, and a copy would not be known for one."""


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """A directed case's values come from closures, which only cloudpickle can send."""

    def persistent_id(self, value: object) -> str | None:
        if isinstance(value, Op):
            return f"op {value.id}"
        if isinstance(value, Factors):
            return f"factors {value.op.id}"
        return f"pattern {_ROLES[id(value)]}" if id(value) in _ROLES else None


class Parcels:
    def __init__(self, selection: Selection) -> None:
        @cache
        def known(key: str) -> object:
            kind, _, name = key.partition(" ")
            if kind == "pattern":
                return USUAL[name]
            return selection.op_with(name) if kind == "op" else Factors(selection.op_with(name))

        class Unpacker(pickle.Unpickler):
            persistent_load = staticmethod(known)

        self._unpacker = Unpacker

    def pack(self, value: object) -> bytes:
        _Packer(file := io.BytesIO()).dump(value)
        return file.getvalue()

    def unpack(self, parcel: bytes) -> Any:
        return self._unpacker(io.BytesIO(parcel)).load()
