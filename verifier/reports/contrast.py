"""What tells a group of failures from the cases that passed, such as a width above 128."""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from opgauge.results import Result

_LEAST_OF_FAILURES = 0.9
_MOST_OF_PASSES = 0.25
_CHANCE = 1e-3
"""That any of the conditions tried would fit as well, if the failures had been drawn by lot."""
_TILES = [1 << power for power in range(1, 9)]


class Traits:
    """How many of some cases have each value of each expression."""

    def __init__(self, results: Sequence[Result], optional: Iterable[str]) -> None:
        self.total = len(results)
        self.values: dict[str, Counter[Any]] = defaultdict(Counter)
        for result in results:
            for expression, value in _traits(result, optional):
                self.values[expression][value] += 1

    def count(self, expression: str, holds: Callable[[Any], bool]) -> int:
        return sum(n for value, n in self.values.get(expression, {}).items() if holds(value))


class Contrast:
    """The judged cases of one op on one backend."""

    def __init__(self, results: Sequence[Result]) -> None:
        given = Counter(name for each in results for name in each.shapes)
        self._optional = [name for name, count in given.items() if count < len(results)]
        passes = [each for each in results if each.status == "pass" and each.is_decided]
        self._passes = Traits(passes, self._optional)

    def of(self, results: Sequence[Result]) -> str | None:
        """The condition that best picks out these failures, in the language of `when`."""
        failures, passes = Traits(results, self._optional), self._passes
        tried, best = 0, (0.0, "")
        for expression, values in failures.values.items():
            for condition, holds in _conditions(expression, values, passes.values[expression]):
                tried += 1
                hits, misses = failures.count(expression, holds), passes.count(expression, holds)
                if hits < _LEAST_OF_FAILURES * failures.total:
                    continue
                chance = (
                    _log_comb(failures.total, hits)
                    + _log_comb(passes.total, misses)
                    - _log_comb(failures.total + passes.total, hits + misses)
                )
                if misses <= _MOST_OF_PASSES * passes.total and chance < best[0]:
                    counts = f"{_share(hits, failures.total)} of these"
                    others = f"{_share(misses, passes.total)} of the {passes.total:,} that pass"
                    best = chance, f"{condition} in {counts}, and in {others}"
        return best[1] if tried and best[0] < math.log(_CHANCE / tried) else None


def _traits(result: Result, optional: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """The plainest come first, since they win a tie."""
    if not result.shapes:
        return
    yield "dtype", result.dtype
    for name in optional:
        yield f"has({name})", name in result.shapes
    for name, value in result.attrs.items():
        if isinstance(value, int | float | str):
            yield f"attrs.{name}", value
    for name, shape in result.shapes.items():
        for axis in range(-1, -1 - min(len(shape), 3), -1):
            yield f"shapes.{name}[{axis}]", shape[axis]
        yield f"len(shapes.{name})", len(shape)
        yield f"numel(shapes.{name}[:-1])", math.prod(shape[:-1])
        yield f"numel(shapes.{name})", math.prod(shape)
    (first, shape), *others = result.shapes.items()
    for spelt, usual in [(f"shapes.{first}", shape), (f"shapes.{first}[-1:]", shape[-1:])]:
        for name, other in others:
            yield f"shapes.{name} != {spelt}", other != usual
        differs = any(other != usual for _, other in others)
        yield f"an input after {first} has a shape other than {spelt}", differs


def _conditions(
    expression: str, failing: Counter[Any], passing: Counter[Any]
) -> Iterator[tuple[str, Callable[[Any], bool]]]:
    values = [*(failing + passing)]
    if all(isinstance(value, bool) for value in values):
        yield expression, bool
        if " " not in expression:
            yield f"not {expression}", operator.not_
        return
    for value, _ in failing.most_common(1):
        yield f"{expression} == {value!r}", partial(operator.eq, value)
    for value, _ in passing.most_common(1):
        yield f"{expression} != {value!r}", partial(operator.ne, value)
    if any(isinstance(value, str | None) for value in values):
        return
    # A limit is a value that passed, so that it names the kernel's own size where it can.
    ordered = sorted(failing.elements())
    strays = int(len(ordered) * (1 - _LEAST_OF_FAILURES))
    for least in dict.fromkeys([ordered[0], ordered[strays]]):
        if below := [value for value in passing if value < least]:
            yield f"{expression} > {max(below)!r}", partial(operator.lt, max(below))
    for most in dict.fromkeys([ordered[-1], ordered[-1 - strays]]):
        if above := [value for value in passing if value > most]:
            yield f"{expression} < {min(above)!r}", partial(operator.gt, min(above))
    if expression.startswith(("shapes.", "numel(")):
        for tile in _TILES:
            yield f"{expression} % {tile} != 0", partial(_leaves_a_tail, tile)


def _leaves_a_tail(tile: int, size: int) -> bool:
    return size % tile != 0


def _log_comb(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _share(count: int, total: int) -> str:
    return "none" if not count else "all" if count == total else f"{count:,}"
