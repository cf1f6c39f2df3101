"""One element's exact value, and what its bound is made of."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opgauge.judge.judge import Judge
from opgauge.reference.ir.evaluation import evaluate
from opgauge.reference.ir.primitive import Step
from opgauge.reference.ir.printer import formula_lines, step_texts
from opgauge.reference.numerics.ball import Ball
from opgauge.reference.numerics.bounded import Bounded
from opgauge.reference.numerics.exact import Exact, mp
from opgauge.regen.values import pinned_values
from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import Shape


@dataclass(frozen=True)
class _ExactUntil(Bounded):
    """The bounded arithmetic, with the results of the first `steps` steps taken as exact."""

    steps: int = 0

    def apply(self, step: Step, operands: list[Ball], params: Mapping[str, Any]) -> Ball:
        ball = super().apply(step, operands, params)
        return Ball(ball.value) if step.number < self.steps else ball


def flat_index(text: str, shape: Shape) -> int:
    """Reads `19`, or `1,1,3` with or without the brackets that a failure prints."""
    try:
        numbers = [int(part) for part in text.strip("[]() ").split(",")]
        return int(np.ravel_multi_index(numbers, shape if numbers[1:] else (math.prod(shape),)))
    except (ValueError, TypeError):
        raise InvalidInput(f"--index {text} is not an element of shape {list(shape)}") from None


def explain_element(judge: Judge, output: str, flat: int) -> Iterator[str]:
    graph, tensor, profile = judge.model, judge.call.outputs[output], judge.rules.profile
    place = np.unravel_index(flat, graph.shape_of(output))
    tile = {output: tuple(range(i, i + 1) for i in place)}

    def bound(exact_steps: int) -> float:
        arithmetic = _ExactUntil(profile, steps=exact_steps)
        ball = evaluate(graph, arithmetic, judge.inputs, tile)[output]
        return float(arithmetic.store(ball, tensor.dtype).bound.item())

    with np.errstate(all="ignore"):
        exact = evaluate(graph, Exact(), judge.inputs, tile)[output]
        bounds = [bound(steps) for steps in range(len(graph.steps) + 1)]
    [nearest] = pinned_values(exact, tensor.dtype)
    symbols = {v: k for k, v in judge.call.attrs.items() if isinstance(v, float) and v % 0.5}
    yield from formula_lines(judge.graph, symbols)
    yield ""
    yield f"{output}{[int(i) for i in np.unravel_index(flat, tensor.shape)]}"
    yield f"  exact value   {mp().nstr(exact.item(), 25)}"
    yield f"  in {tensor.dtype}    {nearest!s}"
    if not np.isfinite(bounds[0]):
        yield f"  no bound under {profile.name}: a divisor may be zero, or an intermediate overflow"
        return
    yield f"  bound         {bounds[0]:.3g} under {profile.name}" + ", from the errors of:" * (
        bounds[0] > 0
    )
    parts = [*zip((-np.diff(bounds)).tolist(), step_texts(graph, symbols), strict=True)]
    parts.append((bounds[-1], f"rounding the result to {tensor.dtype}"))
    for share, text in sorted(parts, key=lambda part: -part[0]):
        if share > bounds[0] / 200:
            yield f"    {share:9.2e}  {share / bounds[0]:4.0%}  {text}"
