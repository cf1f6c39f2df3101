"""Declarative shape rules. Each can check a tensor, infer one and describe itself."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import Shape


@dataclass
class Scope:
    """What the tensors seen so far have fixed."""

    shapes: dict[str, Shape]
    dims: dict[str, int] = field(default_factory=dict)
    rest: Shape | None = None
    """What `...` stands for."""
    attrs: dict[str, Any] = field(default_factory=dict)
    axes: tuple[int, ...] = ()


@dataclass(frozen=True)
class Dims:
    """A pattern such as `... G*C`: `...` for any run of axes, and a term for each other one.

    A term is a product of integers and names. `...` and each name mean the same
    throughout a signature.
    """

    pattern: str

    @property
    def open(self) -> bool:
        return "..." in self.pattern

    @property
    def terms(self) -> list[list[str]]:
        return [term.split("*") for term in self.pattern.replace("...", "").split()]

    @property
    def named_first(self) -> int:
        """How many terms come before `...`."""
        return len(self.pattern.partition("...")[0].split())

    def check(self, shape: Shape, scope: Scope) -> None:
        known = self._known(scope)
        if not self._bind(shape, scope):
            raise InvalidInput(f"{list(shape)} does not fit {self}{known}")

    def infer(self, scope: Scope) -> Shape:
        named, split = tuple(_product(term, scope) for term in self.terms), self.named_first
        return named[:split] + ((scope.rest or ()) if self.open else ()) + named[split:]

    def _bind(self, shape: Shape, scope: Scope) -> bool:
        spare = len(shape) - len(self.terms)
        if spare < 0 or (spare and not self.open):
            return False
        split = self.named_first
        if self.open and scope.rest is None:
            scope.rest = shape[split : split + spare]
        for term, extent in zip(self.terms, shape[:split] + shape[split + spare :], strict=True):
            for name in term:
                if not name.isdigit() and name not in scope.dims:
                    scope.dims[name] = 1
                    scope.dims[name] = extent // max(1, _product(term, scope))
        return self.infer(scope) == shape

    def _known(self, scope: Scope) -> str:
        names = dict.fromkeys(name for term in self.terms for name in term if name in scope.dims)
        facts = [f"{name} = {scope.dims[name]}" for name in names]
        if self.open and scope.rest is not None:
            facts.insert(0, f"... = {list(scope.rest)}")
        return f" with {', '.join(facts)}" if facts else ""

    def __str__(self) -> str:
        return f"({', '.join(self.pattern.split())})"


@dataclass(frozen=True)
class Elements:
    """Any shape at all. Its element count defines the dimension `name`."""

    name: str

    def check(self, shape: Shape, scope: Scope) -> None:
        scope.dims[self.name] = math.prod(shape)

    def __str__(self) -> str:
        return f"any shape of {self.name} elements"


@dataclass(frozen=True)
class BroadcastsTo:
    """A shape that stretches to another tensor's, aligned on the right."""

    tensor: str
    whole: int = 0
    """How many of the last axes may not be stretched."""

    def check(self, shape: Shape, scope: Scope) -> None:
        target = scope.shapes[self.tensor]
        if self.whole and shape[-self.whole :] != target[-self.whole :]:
            raise InvalidInput(f"{list(shape)} should end in {list(target[-self.whole :])}")
        pairs = zip(reversed(shape), reversed(target), strict=False)
        if len(shape) > len(target) or any(mine not in (1, theirs) for mine, theirs in pairs):
            raise InvalidInput(f"{list(shape)} does not broadcast to {self.tensor} {list(target)}")

    def __str__(self) -> str:
        return f"broadcasts to {self.tensor}" + f", its last {self.whole} axes whole" * bool(
            self.whole
        )


@dataclass(frozen=True)
class Reduced:
    """Another tensor's shape, with 1 on the reduced axes, or without them if `keepdims` is 0."""

    tensor: str

    def infer(self, scope: Scope) -> Shape:
        shape = scope.shapes[self.tensor]
        if scope.attrs.get("keepdims") == 0:
            return tuple(extent for axis, extent in enumerate(shape) if axis not in scope.axes)
        return tuple(1 if axis in scope.axes else extent for axis, extent in enumerate(shape))

    def __str__(self) -> str:
        return f"{self.tensor} with 1 on the reduced axes"


@dataclass(frozen=True)
class Irregular:
    """A rule in words. On an output, `function` checks all the inputs and gives its shape."""

    words: str
    function: Callable[[Mapping[str, Shape], Mapping[str, Any]], Shape] | None = None

    def check(self, shape: Shape, scope: Scope) -> None:
        """Left to the output's function."""

    def infer(self, scope: Scope) -> Shape:
        assert self.function is not None
        return self.function(scope.shapes, scope.attrs)

    def __str__(self) -> str:
        return self.words


InputRule: TypeAlias = Dims | Elements | BroadcastsTo | Irregular
OutputRule: TypeAlias = Dims | Reduced | Irregular


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def next_pow2(at_least: int) -> int:
    return 1 << max(0, at_least - 1).bit_length()


def _product(term: list[str], scope: Scope) -> int:
    return math.prod(int(factor) if factor.isdigit() else scope.dims[factor] for factor in term)
