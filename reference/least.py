"""The arithmetic that finds a part of each bound, for far less work than the whole.

It follows the usual rules, and leaves out the roundings that only scale what is computed from
them. Those add a few ULPs of the result. A rounding that a difference, a decision or a singular
function could magnify stays in, so a bound that is narrow here is not boundless in truth.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from opgauge.reference.eager import SELECTING
from opgauge.reference.ir.graph import Graph
from opgauge.reference.ir.primitive import Step
from opgauge.reference.numerics.ball import Ball
from opgauge.reference.numerics.bounded import Bounded
from opgauge.reference.primitives import arithmetic, functions
from opgauge.reference.primitives.conversions import HOLD, WEIGH, Round
from opgauge.reference.primitives.leaves import Constant
from opgauge.reference.primitives.movement import Movement
from opgauge.reference.primitives.products import MatMul
from opgauge.reference.primitives.reductions import Mean, Sum, Variance
from opgauge.spec.formats import FORMATS, Format

_SCALING = (
    arithmetic.multiply, arithmetic.square, arithmetic.divide, functions.exp,
    functions.sigmoid, functions.tanh, functions.erf, functions.erfc,
)  # fmt: skip
"""A relative error in an operand gives at most a few hundred times that in the result."""
_ADDITIVE = (arithmetic.add, arithmetic.subtract)
_SUMS = (Sum, Mean, MatMul)
_LONG_SUM = 64
"""From this many terms, the error of adding them stands for that of rounding each."""


def spared_steps(graph: Graph) -> frozenset[int]:
    """Those whose own roundings can be left out."""
    needed, spared = set(graph.outputs.values()), set()
    for step in reversed(graph.steps):
        primitive, number = step.primitive, step.number
        scales = primitive in _SCALING or _is_optional(step)
        if step.dtype not in FORMATS:
            scales = False
        elif isinstance(primitive, (*_SUMS, Variance)):
            spared.add(number)
            scales = isinstance(primitive, _SUMS) and primitive.terms(step) >= _LONG_SUM
        elif isinstance(primitive, Round) and scales:  # The hold before it is as coarse.
            spared.add(number)
            scales = number not in needed
        elif number not in needed:
            if scales or primitive in _ADDITIVE or isinstance(primitive, Constant):
                spared.add(number)
            scales = scales or primitive is WEIGH or isinstance(primitive, SELECTING)
        if not scales:
            needed.update(step.args)
        elif primitive is arithmetic.divide:  # A divisor may be rounded to zero.
            needed.add(step.args[1])
    return frozenset(spared)


def can_follow(graph: Graph) -> bool:
    """Leaving out a rounding that the expected value has moves the centre of a ball. Only the
    simplest rules keep a ball that is off centre inside a wider one.
    """
    moved: set[int] = set()
    for step in graph.steps:
        if is_after := not moved.isdisjoint(step.args):
            is_simple = step.primitive in (*_ADDITIVE, arithmetic.multiply)
            if not (is_simple or _is_optional(step) or isinstance(step.primitive, Movement)):
                return False
        if is_after or (_is_optional(step) and step.params.get("applied")):
            moved.add(step.number)
    return True


def _is_optional(step: Step) -> bool:
    """A rounding that a kernel may leave out, of the value itself."""
    if step.primitive is HOLD:
        return not step.params["about"]
    return isinstance(step.primitive, Round) and not step.params["required"]


@dataclass(frozen=True)
class Least(Bounded):
    spared: frozenset[int] = field(default_factory=frozenset)

    def apply(self, step: Step, operands: list[Ball], params: Mapping[str, Any]) -> Ball:
        if step.number not in self.spared:
            return super().apply(step, operands, params)
        if not _is_optional(step):
            ball = Bounded(self.profile, self.xp, rounds=False).apply(step, operands, params)
            is_usual = _is_well_inside(ball, self.profile.working)
            return ball if is_usual else super().apply(step, operands, params)
        [x] = operands
        if _is_well_inside(x, params["to"]) and not _outgrows_its_range(x):
            return x
        ball = super().apply(step, operands, params)
        # If it has rounded the value, that is no longer the centre of the noise test.
        return ball.doubt(ball.size >= 0) if params.get("applied") else ball


def _outgrows_its_range(x: Ball) -> bool:
    """A rounding would then narrow it."""
    if x.floor is None or x.ceiling is None:
        return False
    return bool(x.xp.any(x.full(2 * x.radius) > x.ceiling - x.floor))


def _is_well_inside(ball: Ball, format: Format) -> bool:
    """Near an overflow, or where a whole row underflows, a rounding does more than scale."""
    least, most = ball.peaks
    return format.tiny <= least and most <= format.max / 2
