"""What a backend that watches a shader run can say about it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal, TypeAlias

Weight: TypeAlias = Literal["fault", "note", "limit", "clue", "quirk"]
"""A fault fails the case. A note may give wrong results elsewhere, and a limit keep the shader from
running there. A clue may explain a wrong result, and a quirk a compiler's mistake."""
Statement: TypeAlias = tuple[str, int]
"""Its `file:line`, and its number among the statements there."""


@dataclass(frozen=True)
class Finding:
    weight: Weight
    kind: str
    places: tuple[str, ...]
    """Each is a `file:line`."""
    detail: str

    def __str__(self) -> str:
        return f"{self.title}: {self.detail}"

    @property
    def title(self) -> str:
        if not self.places:
            return self.kind
        first, *others = dict.fromkeys(self.places)
        return " and ".join([f"{self.kind} at {first}", *(PurePath(p).name for p in others)])


@dataclass(frozen=True)
class ShaderFile:
    """What the `file` of a `file:line` held when it was read, before preprocessing."""

    path: str
    text: str
    printed_by: str | None = None
    """The command, if the file holds one's output."""


@dataclass(frozen=True)
class Inspection:
    findings: tuple[Finding, ...]
    statements: Mapping[Statement, frozenset[int]]
    """Each with the integers in the conditions that lead to it."""
    reached: frozenset[Statement]
    sizes: frozenset[int]
    """Of the workgroups, and whatever else the shader compares or divides its indices by."""
    uses_subgroups: bool
    steps: int
    """The work that the run took."""
    shaders: str
    """As in a `Report`."""
    unfinished: str | None = None
    """Why, if it ran out of steps."""
    files: tuple[ShaderFile, ...] = ()
