"""One element's exact value, and what its bound is made of."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from opgauge.judge.judge import Judge
from opgauge.reference.ball import Ball
from opgauge.reference.bounded import Bounded
from opgauge.reference.exact import Exact, correctly_rounded
from opgauge.reference.printer import formula_lines, step_texts
from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import FORMATS, Array, Shape


@dataclass
class _ExactUntil:
    """The bounded arithmetic, with the results of the first `steps` steps taken as exact."""

    bounded: Bounded
    steps: int

    def input(self, values: Array) -> Ball:
        return self.__getattr__("input")(values)

    def __getattr__(self, word: str) -> Callable[..., Ball]:
        def step(*args: Any, **params: Any) -> Ball:
            ball: Ball = getattr(self.bounded, word)(*args, **params)
            self.steps -= 1
            return Ball(ball.value, ball.size) if self.steps >= 0 else ball

        return step


def flat_index(text: str, shape: Shape) -> int:
    """Reads `19`, or `1,1,3` with or without the brackets that a failure prints."""
    try:
        numbers = [int(part) for part in text.strip("[]() ").split(",")]
        return int(np.ravel_multi_index(numbers, shape if numbers[1:] else (math.prod(shape),)))
    except (ValueError, TypeError):
        raise InvalidInput(f"--index {text} is not an element of shape {list(shape)}") from None


def explain_element(judge: Judge, output: str, flat: int) -> Iterator[str]:
    graph, tensor, profile = judge.graph, judge.call.outputs[output], judge.rules.profile
    tile, within = graph.tile_around(output, flat)

    def bound(exact_steps: int) -> float:
        bounded = Bounded(profile)
        ball = graph.evaluate(_ExactUntil(bounded, exact_steps), judge.inputs, tile)[output]
        return float(bounded.store(ball, tensor.dtype).bound[within])

    with np.errstate(all="ignore"):
        exact = graph.evaluate(Exact(), judge.inputs, tile)[output][within]
        bounds = [bound(steps) for steps in range(len(graph.steps) + 1)]
    nearest = np.dtype(tensor.dtype).type(float(correctly_rounded(exact, FORMATS[tensor.dtype])))
    symbols = {v: k for k, v in judge.call.attrs.items() if isinstance(v, float) and v % 0.5}
    yield from formula_lines(graph, symbols)
    yield ""
    yield f"{output}{[int(i) for i in np.unravel_index(flat, tensor.shape)]}"
    yield f"  exact value   {exact.context.nstr(exact, 25)}"
    yield f"  in {tensor.dtype}    {nearest!s}"
    if not np.isfinite(bounds[0]):
        yield f"  no bound under {profile.name}: a divisor may be zero, or an intermediate overflow"
        return
    yield f"  bound         {bounds[0]:.3g} under {profile.name}, from the errors of:"
    parts = [*zip((-np.diff(bounds)).tolist(), step_texts(graph, symbols), strict=True)]
    parts.append((bounds[-1], f"rounding the result to {tensor.dtype}"))
    for share, text in sorted(parts, key=lambda part: -part[0]):
        if share > bounds[0] / 200:
            yield f"    {share:9.2e}  {share / bounds[0]:4.0%}  {text}"
