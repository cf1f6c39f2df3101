"""The expressions in launch files, `--when` and benchmark metrics: Python's syntax, restricted."""

import ast
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from simpleeval import EvalWithCompoundTypes, InvalidExpression

from opgauge.spec.errors import InvalidInput, unknown
from opgauge.spec.shapes import ceil_div, next_pow2
from opgauge.spec.signature import Call, Signature

_MISTAKES = (InvalidExpression, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class Names:
    """A mapping that is read with a dot, and that explains a miss."""

    def __init__(self, kind: str, values: Mapping[str, Any]) -> None:
        self._kind, self._values = kind, values

    def __getattr__(self, name: str) -> Any:
        if name not in self._values:
            raise InvalidInput(unknown(self._kind, name, self._values))
        return self._values[name]

    __getitem__ = __getattr__


@dataclass(frozen=True)
class BufferName:
    """What a tensor's name stands for in an expression."""

    name: str
    present: bool = True


def _range(*limits: int) -> range:
    if len(numbers := range(*limits)) > 10_000:
        raise InvalidInput("a range may hold 10,000 numbers at most")
    return numbers


def _integer(low: int, high: int) -> Callable[[Any], int]:
    def convert(value: Any) -> int:
        if not low <= value <= high:
            raise InvalidInput(f"{value} is outside {low} to {high}")
        return int(value)

    return convert


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "numel": math.prod,
    "ceil_div": ceil_div,
    "next_pow2": next_pow2,
    "u32": _integer(0, 2**32 - 1),
    "i32": _integer(-(2**31), 2**31 - 1),
    "f32": float,
    "range": _range,
    **{each.__name__: each for each in (min, max, abs, len, sum, all, any, int)},
    **{each.__name__: each for each in (math.sqrt, math.log2, math.ceil, math.floor)},
}


def names_for(op: Signature) -> list[str]:
    """The names that `names_of` defines for any call of `op`."""
    return [*op.spellings, "has", "shapes", "dtypes", "dtype", "attrs", "axes", *FUNCTIONS]


def names_of(call: Call) -> dict[str, Any]:
    """What an expression can say about a call. Tensors answer to all their spellings."""
    spelt = call.op.spellings
    given = {
        spelling: call.tensors[name] for spelling, name in spelt.items() if name in call.tensors
    }
    return {
        **{spelling: BufferName(name, spelling in given) for spelling, name in spelt.items()},
        "has": lambda tensor: (tensor if isinstance(tensor, str) else tensor.name) in given,
        "shapes": Names("tensor", {name: list(each.shape) for name, each in given.items()}),
        "dtypes": Names("tensor", {name: each.dtype for name, each in given.items()}),
        "dtype": call.dtype,
        "attrs": Names("attribute", {k: _listed(value) for k, value in call.attrs.items()}),
        "axes": list(call.axes),
        **FUNCTIONS,
    }


def evaluate(expression: Any, names: Mapping[str, Any]) -> Any:
    """A string is evaluated, a list or table is evaluated throughout, and the rest is itself."""
    if isinstance(expression, list):
        return [evaluate(each, names) for each in expression]
    if isinstance(expression, dict):
        return {key: evaluate(each, names) for key, each in expression.items()}
    if not isinstance(expression, str):
        return expression
    tree = parse(expression)
    called = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    functions = {f.id: names[f.id] for f in called if isinstance(f, ast.Name) and f.id in names}
    try:
        # Names are looked up only when they are reached, so `names` may compute them lazily.
        evaluator = EvalWithCompoundTypes(functions=functions, names=lambda node: names[node.id])
        return evaluator.eval(expression, tree)
    except _MISTAKES as error:
        check_names(expression, names)
        raise InvalidInput(f"in {expression!r}: {error}") from None


@cache
def parse(expression: str) -> ast.expr:
    try:
        return ast.parse(f"({expression}\n)", mode="eval").body
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise InvalidInput(f"in {expression!r}: {getattr(error, 'msg', 'too deep')}") from None


def free_names(expression: str) -> set[str]:
    found = [node for node in ast.walk(parse(expression)) if isinstance(node, ast.Name)]
    return {node.id for node in found} - {n.id for n in found if isinstance(n.ctx, ast.Store)}


def check_names(expression: str, known: Iterable[str]) -> None:
    for name in sorted(free_names(expression).difference(known)):
        raise InvalidInput(f"in {expression!r}: {unknown('name', name, known)}")


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
