"""Changing members of a JSON text, and no other byte of it."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from opgauge.spec.writing import layout

_ROOM = 100
_DECODER = json.JSONDecoder()
_SEPARATORS = re.compile(r"[\s,:]*")


@dataclass(frozen=True)
class _Item:
    key: str | int
    start: int
    value_start: int
    end: int
    value: Any


class _Lines:
    """What new text must know of the old, found once so that each edit costs only its own size."""

    def __init__(self, text: str) -> None:
        margins = list(re.finditer(r"^[ \t]*", text, re.M))
        self._starts = [found.start() for found in margins]
        self._margins = [found[0] for found in margins]
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self.several = "\n" in text.strip()

    def laid_out(self, near: int, value: Any, used: int) -> str:
        """New JSON, indented like the line at `near`, with the file's line endings."""
        margin = self._margins[bisect_right(self._starts, near) - 1]
        return layout(value, used=len(margin) + used).replace("\n", self._newline + margin)


def edited(text: str, new: Any) -> str:
    """`text` with the least rewriting that makes it mean `new`."""
    start = _skip(text, 0)
    old, end = _DECODER.raw_decode(text, start)
    whole = _Item("", start, start, end, old)
    return text[:start] + _rewritten(text, _Lines(text), whole, new) + text[end:]


def _rewritten(text: str, lines: _Lines, item: _Item, new: Any) -> str:
    if item.value == new or json.dumps(item.value) == json.dumps(new):  # NaN is not itself.
        return text[item.value_start : item.end]
    same_shape = (
        isinstance(new, list) and isinstance(item.value, list) and len(new) == len(item.value)
    )
    if not (
        item.value and (same_shape or (isinstance(new, dict) and isinstance(item.value, dict)))
    ):
        return lines.laid_out(item.start, new, item.value_start - item.start)
    members = list(_members(text, item.value_start))
    opening, closing = text[item.value_start : members[0].start], text[members[-1].end : item.end]
    gap = text[members[-2].end : members[-1].start] if members[1:] else f",{opening[1:] or ' '}"
    pieces: list[str] = []
    for number, member in enumerate(members):
        if same_shape or member.key in new:
            pieces.append(text[members[number - 1].end : member.start] if pieces else "")
            pieces.append(text[member.start : member.value_start])
            pieces.append(_rewritten(text, lines, member, new[member.key]))
    for key in [] if same_shape else [key for key in new if key not in item.value]:
        value = lines.laid_out(members[-1].start, new[key], len(key) + 4)
        pieces += [gap if pieces else "", f"{json.dumps(key)}: {value}"]
    rewritten = opening + "".join(pieces) + closing
    # An object that has outgrown its one line is spread out, unless the file is a single line.
    outgrown = "\n" not in text[item.start : item.end] and len(rewritten) > _ROOM
    if outgrown and lines.several:
        return lines.laid_out(item.start, new, item.value_start - item.start)
    return rewritten


def _members(text: str, start: int) -> Iterator[_Item]:
    position, index = _skip(text, start + 1), 0
    while text[position] not in "]}":
        key, value_start = index, position
        if text[start] == "{":
            key, after = _DECODER.raw_decode(text, position)
            value_start = _skip(text, after)
        value, end = _DECODER.raw_decode(text, value_start)
        yield _Item(key, position, value_start, end, value)
        position, index = _skip(text, end), index + 1


def _skip(text: str, position: int) -> int:
    found = _SEPARATORS.match(text, position)
    return found.end() if found else position
