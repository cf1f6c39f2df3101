"""What a rule for an ATen op is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from opgauge.reference.ir.expr import Expr

Stored: TypeAlias = Callable[[Expr], Expr]
"""The rounding of a result that one kernel hands to the next."""


@dataclass(frozen=True)
class Rule:
    steps: Callable[..., Any]
    """Takes the op's arguments, with an `Expr` for each tensor. It may give `NotImplemented`."""
    exact: bool = False
    """Whether each result is one of the operands' elements, and so is never rounded."""
    converts: Sequence[int] = ()
    """The arguments that PyTorch first converts to the type in which the op works."""
    stages: bool = False
    """Whether PyTorch runs several kernels. `steps` then gets `stored`, to round between them."""


def table(rules: Mapping[str, Callable[..., Any]], **traits: Any) -> dict[str, Rule]:
    """A key is one or more names. A name without an overload means all, and # means 1, 2 or 3."""
    return {
        name.replace("#", rank): Rule(steps, **traits)
        for names, steps in rules.items()
        for name in names.split()
        for rank in "123"
    }


def at_least_1d(x: Expr) -> Expr:
    """PyTorch lets axis 0 or -1 name the one element of a scalar."""
    return x if x.ndim else x[None]


def per_axis(values: int | Sequence[int], rank: int) -> list[int]:
    """One value stands for all the axes."""
    values = [values] if isinstance(values, int) else list(values)
    return values * rank if len(values) == 1 else values
