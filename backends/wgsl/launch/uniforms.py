"""Packing a table of values into a shader's own type, by WGSL's layout rules."""

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from opgauge.backends.wgsl.launch.reflection import Member, Module
from opgauge.spec.errors import InvalidInput, located, near_miss
from opgauge.spec.shapes import ceil_div

_SCALARS = {"u32": "<I", "i32": "<i", "f32": "<f", "f16": "<e"}
_SUFFIXES = {"u": "u32", "i": "i32", "f": "f32", "h": "f16"}
_MAX_BYTES = 1 << 24
"""Of a packed table. WebGPU promises only 65,536 for a uniform."""


@dataclass(frozen=True)
class _Packed:
    data: bytes
    align: int


def pack(table: Mapping[str, Any], type: str, module: Module, inline: bool) -> bytes:
    """An `inline` table may also give a struct's fields in order, under other names."""
    values: Any = list(table.values())
    if members := module.structs.get(module.resolve(type)):
        names = [member.name for member in members]
        in_order = all(
            key == name or key not in names for key, name in zip(table, names, strict=False)
        )
        positional = inline and in_order and len(table) <= len(names)
        values = dict(zip(names, values, strict=False)) if positional else table
    elif len(values) == 1:
        [values] = values
    try:
        return _padded(_pack(values, type, module).data, 16)
    except RecursionError:
        raise InvalidInput(f"the type {type} contains itself") from None


def _pack(value: Any, type: str, module: Module) -> _Packed:
    """None packs as zeros, as does a missing field that the shader never reads."""
    type = module.resolve(type)
    if type in _SCALARS:
        return _Packed(data := _scalar(value or 0, type), len(data))
    if type in module.structs:
        return _struct(value, module.structs[type], module)
    if found := re.fullmatch(r"(vec|mat([234])x)([234])\s*(?:([uifh])|<(.+)>)", type):
        scalar = _SUFFIXES.get(found[4]) or found[5]
        if found[2]:
            return _sequence(value, f"vec{found[3]}<{scalar}>", int(found[2]), module)
        vector = _sequence(value, scalar, int(found[3]), module)
        return _Packed(vector.data, vector.align * (2 if found[3] == "2" else 4))
    if found := re.fullmatch(r"array\s*<(\s*\w+\s*(?:<.*>)?)\s*(?:,([^,<>]+))?[\s,]*>", type, re.S):
        count = module.integer(found[2]) if found[2] else max(1, len(_flat(value)))
        return _sequence(value, found[1], count, module)
    raise InvalidInput(f"cannot fill a value of type {type}")


def _scalar(value: Any, type: str) -> bytes:
    try:
        whole = type in ("u32", "i32") and isinstance(value, float) and value.is_integer()
        return struct.pack(_SCALARS[type], int(value) if whole else value)
    except (struct.error, OverflowError):
        raise InvalidInput(f"{value!r} does not fit in {type}") from None


def _sequence(value: Any, element: str, count: int, module: Module) -> _Packed:
    """A short list is filled up with zeros, and a flat one is cut into vectors."""
    if not isinstance(value, list | tuple | None):
        raise InvalidInput(f"expected a list of up to {count} values, got {value!r}")
    items = list(value or [])
    if (vector := re.match(r"vec(\d)", module.resolve(element))) and items == _flat(items):
        width = int(vector[1])
        items = [items[start : start + width] for start in range(0, len(items), width)]
    if len(items) > count:
        raise InvalidInput(f"got {len(items)} values for {count} of {element}")
    blank = _pack(None, element, module)
    stride = len(_padded(blank.data, blank.align))
    data = b"".join(_padded(_pack(item, element, module).data, blank.align) for item in items)
    return _Packed(_filled(data, count * stride), blank.align)


def _struct(table: Any, members: list[Member], module: Module) -> _Packed:
    if not isinstance(table, dict | None):
        raise InvalidInput(f"expected a table, got {table!r}")
    data, align = b"", 1
    for member in members:
        if table is not None and member.name not in table and member.name in module.fields_read:
            spare = table.keys() - {each.name for each in members}
            hint = (
                f"; is {match!r} meant for it?" if (match := near_miss(member.name, spare)) else ""
            )
            raise InvalidInput(f"the shader's field {member.name!r} has no value{hint}")
        with located(member.name):
            packed = _pack((table or {}).get(member.name), member.type, module)
        data = _padded(data, member.align or packed.align) + _filled(packed.data, member.size or 0)
        align = max(align, member.align or packed.align)
    return _Packed(_padded(data, align), align)


def _flat(value: Any) -> list[Any]:
    return (
        [leaf for item in value for leaf in _flat(item)]
        if isinstance(value, list | tuple)
        else [value]
    )


def _padded(data: bytes, multiple: int) -> bytes:
    return _filled(data, multiple * ceil_div(len(data), multiple))


def _filled(data: bytes, size: int) -> bytes:
    if size > _MAX_BYTES:
        raise InvalidInput(f"a table may fill {_MAX_BYTES:,} bytes at most, not {size:,}")
    return data.ljust(size, b"\0")
