"""How a reference function is called and what its results are named, which its kernel follows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opgauge.spec.errors import InvalidInput

SEED = 42
"""PyTorch's, whenever a file is loaded or a module is made. It is the one KernelBench uses."""


class Parameter(NamedTuple):
    name: str
    defaults: tuple[Any, ...] = ()
    """Its default, if it has one."""
    is_keyword: bool = False


@dataclass(frozen=True, eq=False)
class Calling:
    parameters: tuple[Parameter, ...]
    """Each is an input, an attribute or one of the `fixed`."""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """Plain values that are the same in every case."""
    constructor: tuple[Any, ...] = ()
    """What a module's class is called with."""
    differentiated: tuple[str, ...] = ()
    """The inputs, and then a module's weights, whose gradients are judged."""


def gradient_of(name: str) -> str:
    return f"grad_{name}"


def is_tensor(value: object) -> bool:
    return hasattr(value, "dtype") and hasattr(value, "shape")


def leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The tensors in nested tuples, lists and dicts, each named for its place."""
    if isinstance(value, Mapping | tuple | list):
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(each, f"{name}_{key}" if name else str(key))
    elif is_tensor(value):
        yield name, value


def named_results(returned: Any, inputs: Collection[str]) -> dict[str, Any]:
    """`output`, `output_0` and so on, or a dict's own keys. None has the name of an input."""
    found = leaves(returned, "" if isinstance(returned, Mapping) else "output")
    return {name + "_" * (name in inputs): each for name, each in found}


def matched_results(returned: Any, inputs: Collection[str], names: Sequence[str]) -> dict[str, Any]:
    """A kernel's results under the reference's `names`: a dict's by key, and others in order."""
    results = named_results(returned, inputs)
    if isinstance(returned, Mapping) and not len(results) == len(names) == 1:
        return results
    if len(results) > len(names):
        raise InvalidInput(f"got {len(results)} outputs, but there are only {', '.join(names)}")
    return dict(zip(names, results.values(), strict=False))


def matched_gradients(
    returned: Any, differentiated: Sequence[str], arguments: Sequence[str]
) -> dict[str, Any]:
    """Gradients by name, in order, or one for each argument as in an `autograd.Function`."""
    if isinstance(returned, Mapping):
        return {gradient_of(n) if n in differentiated else n: each for n, each in returned.items()}
    given = returned if isinstance(returned, tuple | list) else [returned]
    names = differentiated if len(given) <= len(differentiated) else arguments
    if any(each is not None for each in given[len(names) :]):
        raise InvalidInput(
            f"got {len(given)} gradients, and expected those of {', '.join(differentiated)}"
        )
    return {gradient_of(n): g for n, g in zip(names, given, strict=False) if n in differentiated}
