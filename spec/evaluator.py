"""simpleeval, with limits on size and work so that every expression ends quickly."""

import ast
import operator
import re
from collections.abc import Callable, Iterable
from functools import reduce
from itertools import chain
from typing import Any

from simpleeval import EvalWithCompoundTypes

from opgauge.spec.errors import InvalidInput

MAX_BITS = 1024
"""Of an integer. No float is larger."""
MAX_ITEMS = 100_000
"""In a list or string, with all that it contains."""
MAX_STEPS = 1_000_000
"""Each part of an expression costs one step for every item of its value."""

# The others can build a value of any size at once, or change one that is shared.
_METHODS = re.compile(
    r"(starts|ends)with|lower|upper|title|capitalize|[lr]?strip|remove(pre|suf)fix|replace|join"
    r"|r?(split|partition|find|index)|count|get|keys|values|items|bit_(length|count)|is\w+"
)
_CONTAINERS = {list, tuple, set, dict}
_SIZED = {*_CONTAINERS, str, bytes, range}
_WIDE_FIELD = re.compile(r"\d{4}|\*")


class Evaluator(EvalWithCompoundTypes):  # type: ignore[misc]
    def __init__(self, functions: dict[str, Any], names: Callable[[ast.Name], Any]) -> None:
        super().__init__(functions=functions, names=names)
        self._steps = 0
        self.operators |= {
            ast.Mult: _multiply,
            ast.Pow: _power,
            ast.LShift: _shift,
            ast.Mod: _modulo,
        }

    def _eval(self, node: ast.AST) -> Any:
        value = super()._eval(node)
        self._steps += _size(value)
        if self._steps > MAX_STEPS:
            raise InvalidInput(f"an expression may take {MAX_STEPS:,} steps at most")
        return value

    def _eval_attribute(self, node: ast.Attribute) -> Any:
        found = super()._eval_attribute(node)
        if not callable(found):
            return found
        if not _METHODS.fullmatch(node.attr):
            raise InvalidInput(f"the method {node.attr} is not available")
        owner = getattr(found, "__self__", None)

        def method(*args: Any, **keywords: Any) -> Any:
            if node.attr in ("replace", "join"):
                _check_items(_size(owner) * _size(args))
            return found(*args, **keywords)

        return method

    def _eval_formattedvalue(self, node: ast.FormattedValue) -> Any:
        spec = self._eval(node.format_spec) if node.format_spec else ""
        _check_width(spec)
        return format(self._eval(node.value), spec)


def product(factors: Iterable[Any]) -> Any:
    return reduce(_multiply, factors, 1)


def total(terms: Iterable[Any], start: Any = 0) -> Any:
    """`sum`, which would take quadratic time over lists."""
    return (
        type(start)(chain(start, *terms)) if isinstance(start, list | tuple) else sum(terms, start)
    )


def _size(value: Any) -> int:
    """How many items `value` holds in all. Raises if it is past a limit."""
    count, pending = 1, [value]
    while pending:
        each = pending.pop()
        if (kind := type(each)) is int:
            _check_bits(each.bit_length())
        elif kind in _SIZED:
            _check_items((count := count + len(each)) - 1)
            if kind in _CONTAINERS:
                pending += each.items() if kind is dict else each
    return count


def _check_bits(bits: int) -> None:
    if bits > MAX_BITS:
        raise InvalidInput(f"an integer may have {MAX_BITS:,} bits at most")


def _check_items(count: int) -> None:
    if count > MAX_ITEMS:
        raise InvalidInput(f"a list or string may hold {MAX_ITEMS:,} items at most")


def _check_width(spec: str) -> None:
    if _WIDE_FIELD.search(spec):
        raise InvalidInput("a formatted field may be 999 characters wide at most")


def _multiply(a: Any, b: Any) -> Any:
    for items, times in ((a, b), (b, a)):
        if type(items) in _SIZED and isinstance(times, int):
            _check_items((_size(items) - 1) * times)
    _size(result := a * b)
    return result


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and base:
        _check_bits((base.bit_length() - 1) * exponent)
    return base**exponent


def _shift(number: Any, places: Any) -> Any:
    _check_bits(operator.index(places))
    return number << places


def _modulo(a: Any, b: Any) -> Any:
    if isinstance(a, str | bytes):
        for spec in re.findall(r"%(?:\(.*?\))?([^a-zA-Z%]*)", str(a)):
            _check_width(spec)
        _check_items(str(a).count("%") * _size(b))
    return a % b
