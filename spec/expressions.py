"""The expressions in launch files, `--when` and benchmark metrics: Python's syntax, restricted."""

import ast
import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from simpleeval import InvalidExpression

from opgauge.spec.errors import InvalidInput, located, unknown
from opgauge.spec.evaluator import Evaluator, product, total
from opgauge.spec.shapes import ceil_div, next_pow2
from opgauge.spec.signature import Call, Signature
from opgauge.spec.tensors import TensorType

_MISTAKES = (InvalidExpression, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_LONGEST_CONTENTS = 64
_LONGEST_CHAIN = 50
"""Of names defined by one another. Each takes a dozen or so of Python's 1,000 frames."""


class Names:
    """A mapping that is read with a dot, and that explains a miss."""

    def __init__(self, kind: str, values: Mapping[str, Any], absent: Container[str] = ()) -> None:
        self._kind, self._values, self._absent = kind, values, absent

    def __getattr__(self, name: str) -> Any:
        if name in self._absent:
            raise InvalidInput(
                f"{name} is optional, and this case has none; test has({name}) first"
            )
        if name not in self._values:
            raise InvalidInput(unknown(self._kind, name, self._values))
        return self._values[name]

    __getitem__ = __getattr__


class Definitions(Mapping[str, Any]):
    """Named expressions, each computed when it is first needed, over names that are `known`."""

    def __init__(self, expressions: Mapping[str, Any], known: Mapping[str, Any], kind: str) -> None:
        self._expressions, self._known, self._kind = expressions, known, kind
        self._pending: list[str] = []
        self._computed: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._expressions:
            return self._known[name]
        if name in self._pending:
            raise InvalidInput(f"{name} depends on itself")
        if name not in self._computed:
            if len(self._pending) == _LONGEST_CHAIN:
                raise InvalidInput(f"a chain of definitions may be {_LONGEST_CHAIN} long at most")
            self._pending.append(name)
            try:
                with located(f"{self._kind}{name}"):
                    self._computed[name] = evaluate(self._expressions[name], self)
            finally:
                self._pending.pop()
        return self._computed[name]

    def __contains__(self, name: object) -> bool:
        return name in self._expressions or name in self._known

    def __iter__(self) -> Iterator[str]:
        return iter({**self._known, **self._expressions})

    def __len__(self) -> int:
        return len({**self._known, **self._expressions})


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
    "numel": product,
    "sum": total,
    "ceil_div": ceil_div,
    "next_pow2": next_pow2,
    "u32": _integer(0, 2**32 - 1),
    "i32": _integer(-(2**31), 2**31 - 1),
    "f32": float,
    "range": _range,
    **{each.__name__: each for each in (min, max, abs, len, all, any, int)},
    **{each.__name__: each for each in (math.sqrt, math.log2, math.ceil, math.floor)},
}


def names_for(op: Signature) -> list[str]:
    """The names that `names_of` defines for any call of `op`."""
    return [
        *op.spellings,
        "has",
        "shapes",
        "contents",
        "dtypes",
        "dtype",
        "attrs",
        "axes",
        *FUNCTIONS,
    ]


def names_of(call: Call) -> dict[str, Any]:
    """What an expression can say about a call. Tensors answer to all their spellings."""
    spelt = call.op.spellings
    given = {
        spelling: call.tensors[name] for spelling, name in spelt.items() if name in call.tensors
    }
    contents = {name: each.values.tolist() for name, each in given.items() if _is_listed(each)}
    absent = spelt.keys() - given.keys()
    return {
        "axes": list(call.axes),
        **{spelling: BufferName(name, spelling in given) for spelling, name in spelt.items()},
        "has": lambda tensor: _name_of(tensor) in given,
        "shapes": Names("tensor", {name: list(each.shape) for name, each in given.items()}, absent),
        "dtypes": Names("tensor", {name: each.dtype for name, each in given.items()}, absent),
        "contents": Names("control input", contents, absent),
        "dtype": call.dtype,
        "attrs": Names("attribute", {k: _listed(value) for k, value in call.attrs.items()}),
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
        evaluator = Evaluator(functions, lambda node: names[node.id])
        return evaluator.eval(expression, tree)
    except _MISTAKES as error:
        check_names(expression, names)
        raise InvalidInput(f"in {_quoted(expression)}: {error}") from None
    except RecursionError:
        raise InvalidInput(f"in {_quoted(expression)}: too deep") from None


@cache
def parse(expression: str) -> ast.expr:
    try:
        return ast.parse(f"({expression}\n)", mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise InvalidInput(f"in {_quoted(expression)}: {getattr(error, 'msg', error)}") from None
    except (RecursionError, MemoryError):
        raise InvalidInput(f"in {_quoted(expression)}: too deep") from None


def free_names(expression: str) -> set[str]:
    found = [node for node in ast.walk(parse(expression)) if isinstance(node, ast.Name)]
    return {node.id for node in found} - {n.id for n in found if isinstance(n.ctx, ast.Store)}


def check_names(expression: str, known: Iterable[str]) -> None:
    for name in sorted(free_names(expression).difference(known)):
        raise InvalidInput(f"in {_quoted(expression)}: {unknown('name', name, known)}")


def _quoted(expression: str) -> str:
    return repr(expression if len(expression) <= 200 else f"{expression[:200]}...")


def _name_of(tensor: Any) -> str:
    """A tensor that is called `min` reads as the function."""
    return tensor if isinstance(tensor, str) else getattr(tensor, "__name__", None) or tensor.name


def _is_listed(tensor: TensorType) -> bool:
    return tensor.contents is not None and tensor.size <= _LONGEST_CONTENTS


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
