"""The kinds of attribute that an op can have."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np

from opgauge.spec.errors import InvalidInput, Unsupported
from opgauge.spec.formats import FLOAT32


@dataclass(frozen=True)
class Float:
    """A number, stored as float32 as ONNX stores it."""

    name: str
    default: float
    minimum: float = -FLOAT32.max
    rival: float | None = None
    """The default in another published definition of the op. Generated cases admit both."""

    @property
    def is_guard(self) -> bool:
        """Whether it looks like an epsilon: a small number that keeps a divisor from zero."""
        return 0 < self.default <= 1e-3 or self.default == 0 == self.minimum

    @property
    def meaning(self) -> str:
        return "a float32" + (f", at least {self.minimum:g}" if self.minimum > -FLOAT32.max else "")

    def parse(self, value: object, rank: int) -> float:
        if isinstance(value, bool) or not isinstance(value, Real):
            raise InvalidInput(f"expected a number, got {value!r}")
        if value < self.minimum or not value <= FLOAT32.max:
            raise InvalidInput(f"expected a finite float32 from {self.minimum:g} up, got {value}")
        return float(np.float32(float(value)))


@dataclass(frozen=True)
class Choice:
    """One of a few values, of which the first is the default."""

    name: str
    values: tuple[str, ...] | tuple[int, ...]

    @property
    def default(self) -> str | int:
        return self.values[0]

    @property
    def meaning(self) -> str:
        return f"one of: {', '.join(map(str, self.values))}"

    def parse(self, value: object, rank: int) -> str | int:
        if isinstance(self.default, bool):  # A function's flag.
            value = value in (1, "True") if value in (0, 1, "True", "False") else str(value)
        elif isinstance(self.default, int):
            value = _integer(value)
        elif not isinstance(value, str):
            raise InvalidInput(f"expected a string, got {value!r}")
        if value not in self.values:
            supported = ", ".join(map(repr, self.values))
            raise Unsupported(f"{self.name} = {value!r} is not supported, only {supported}")
        return value


@dataclass(frozen=True)
class FirstAxis:
    name: str
    default: int
    meaning = "statistics cover this axis and every later one; a negative one counts from the end"

    def parse(self, value: object, rank: int) -> int:
        return _axis(value, rank)

    def reduced(self, value: int, rank: int) -> tuple[int, ...]:
        return tuple(range(value % rank, rank))


@dataclass(frozen=True)
class Axis:
    name: str
    default: int
    meaning = "the one axis that is reduced; a negative one counts from the end"

    def parse(self, value: object, rank: int) -> int:
        return _axis(value, rank)

    def reduced(self, value: int, rank: int) -> tuple[int, ...]:
        return (value % rank,)


@dataclass(frozen=True)
class Int:
    """A count, which shape patterns can name. Without a default it is required."""

    name: str
    default: int | None = None
    meaning: str = "a count"

    def parse(self, value: object, rank: int) -> int:
        if value is None:
            raise InvalidInput("is required")
        if (count := _integer(value)) < (least := 1 if self.default is None else 0):
            raise InvalidInput(f"expected at least {least}, got {count}")
        return count


@dataclass(frozen=True)
class Axes:
    name: str
    default: tuple[int, ...]
    none_if: str | None = None
    """An attribute that makes an empty list mean no axis at all."""
    meaning = "the axes that are reduced, each at most once; an empty list means all"

    def parse(self, value: object, rank: int) -> tuple[int, ...]:
        if not isinstance(value, list | tuple | np.ndarray):
            raise InvalidInput(f"expected a list of axes, got {value!r}")
        axes = tuple(_axis(each, rank) for each in value)
        if len({axis % rank for axis in axes}) < len(axes):
            raise InvalidInput(f"{list(axes)} names an axis twice")
        return axes

    def reduced(self, value: tuple[int, ...], rank: int) -> tuple[int, ...]:
        return tuple(sorted(axis % rank for axis in value) or range(rank))


Attribute: TypeAlias = Float | Choice | Int | FirstAxis | Axis | Axes


def _integer(value: object) -> int:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InvalidInput(f"expected an integer, got {value!r}")
    return int(value)


def _axis(value: object, rank: int) -> int:
    axis = _integer(value)
    if not -rank <= axis < rank:
        raise InvalidInput(f"axis {axis} is out of range for rank {rank}")
    return axis
