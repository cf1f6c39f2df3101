"""The roundings that an op has when it is written one operation at a time, as in eager PyTorch.

Any elementwise intermediate may be held in T, and so may the result and the operands of a matrix
product. A statistic may not: that is a reduction, or whatever is computed from those alone.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from opgauge.reference.ir.graph import Graph
from opgauge.reference.ir.primitive import Primitive, Step
from opgauge.reference.primitives.arithmetic import Extreme, Negative, divide, multiply
from opgauge.reference.primitives.conversions import HOLD, WEIGH, Convert, Hold, Round
from opgauge.reference.primitives.functions import exp
from opgauge.reference.primitives.leaves import Constant, Input
from opgauge.reference.primitives.logic import Where
from opgauge.reference.primitives.movement import Movement
from opgauge.reference.primitives.products import MatMul
from opgauge.reference.primitives.reductions import Extremum, Reduction, Sum
from opgauge.spec.formats import BFLOAT16, FLOAT16, FLOAT32, FORMATS, Format
from opgauge.spec.tensors import TensorType

SELECTING = (Movement, Convert, Where, Extreme, Extremum, Negative)
"""Rounding before one of these is the same as rounding after it."""


def with_eager_roundings(
    graph: Graph, output_dtypes: Mapping[str, str], everywhere: bool = False
) -> Graph:
    """T is a type that some output has, so a float32 result must have float32's accuracy.

    What the formula converts to float32 first is left out, unless they are wanted `everywhere`.
    """
    for format in (FLOAT16, BFLOAT16):
        if stored := [name for name, dtype in output_dtypes.items() if dtype == format.name]:
            graph = _Rewriting(format, everywhere).of(graph, stored)
    return graph


def _is_a_sum(graph: Graph, number: int) -> bool:
    """Or a multiple of one."""
    step = graph.steps[number]
    first = graph.steps[step.args[0]] if step.primitive is multiply else step
    return isinstance(first.primitive, Sum)


def _divided_late(graph: Graph) -> set[int]:
    """The divisions by a sum that lead to a product. Flash attention rounds its weights and
    multiplies them first, so what it rounds is not what it sums.
    """
    operands: set[int] = set()
    found = set()
    for step in reversed(graph.steps):
        leads = step.number in operands
        if isinstance(step.primitive, MatMul) or (
            leads and isinstance(step.primitive, (*SELECTING, Hold, Round))
        ):
            operands.update(step.args)
        elif leads and step.primitive is divide and _is_a_sum(graph, step.args[1]):
            found.add(step.number)
    return found


def _exponentials(graph: Graph, late: set[int]) -> set[int]:
    """The steps that hold them, divided late or not. In a product they are attention's weights."""
    found: set[int] = set()
    for step in graph.steps:
        passes_on = step.number in late or isinstance(step.primitive, (*SELECTING, Hold, Round))
        if step.primitive is exp or (passes_on and not found.isdisjoint(step.args)):
            found.add(step.number)
    return found


class _Rewriting:
    def __init__(self, held_in: Format, everywhere: bool) -> None:
        self._format, self._ends = held_in, (Reduction,) if everywhere else (Reduction, Convert)
        self._steps: list[Step] = []
        self._on_grid: set[int] = set()
        """The new steps whose values a product can read without rounding them."""
        self._unheld: dict[int, int] = {}

    def of(self, graph: Graph, stored: Collection[str]) -> Graph:
        data, late = self._data_steps(graph), _divided_late(graph)
        weights = _exponentials(graph, late)
        numbers: list[int] = []
        for step in graph.steps:
            args = [numbers[arg] for arg in step.args]
            if isinstance(step.primitive, MatMul) and step.dtype in FORMATS:
                args = [arg if arg in self._on_grid else self._hold(arg, None) for arg in args]
                if step.args[0] in weights:
                    args[0] = self._applied(WEIGH, args[0])
            holds = step.primitive.holds if step.number in data else ()
            if step.dtype != self._format.name:
                holds = holds[-1:]  # A step that is written in float32 is not spelt out in T.
            elif holds:
                args = [
                    self._hold(arg, 0.0) if self._is_inexact_number(arg) else arg for arg in args
                ]
            if "held_in" in step.params and step.dtype == self._format.name:
                step = step.with_params(held_in=self._format)  # It has steps of its own inside.
            if step.number in late:
                args[0] = self._hold(args[0], 0.0)
            rounds = isinstance(step.primitive, Hold | Round) and not step.params.get("about")
            if rounds and step.params["to"] == self._format:
                if step.params.get("required") is not False:
                    args = [self._before_holding(args[0])]
                elif self._is_held(args[0]):
                    step = step.with_params(held=True)
            number = self._append(replace(step, args=tuple(args)))
            for about in holds:
                number = self._hold(number, about)
            numbers.append(number)
        outputs = {name: numbers[number] for name, number in graph.outputs.items()}
        outputs |= {name: self._before_holding(outputs[name]) for name in stored}
        return Graph(tuple(self._steps), outputs)

    def _data_steps(self, graph: Graph) -> set[int]:
        """Those that depend on an input in T, other than through a reduction or a conversion."""
        data: set[int] = set()
        for step in graph.steps:
            if isinstance(step.primitive, Input):
                is_data = step.dtype == self._format.name
            else:
                stops = isinstance(step.primitive, self._ends) or step.dtype not in FORMATS
                is_data = not (stops or data.isdisjoint(step.args))
            if is_data:
                data.add(step.number)
        return data

    def _is_inexact_number(self, number: int) -> bool:
        """NumPy, JAX and ONNX's function bodies convert a plain number to T before they use it."""
        step = self._steps[number]
        value = step.params["value"] if isinstance(step.primitive, Constant) else None
        return isinstance(value, float) and self._format.round(value) != value

    def _is_held(self, number: int) -> bool:
        """The value itself, and not one at some distance from it."""
        step = self._steps[number]
        is_own = step.primitive is HOLD and not step.params["about"]
        return is_own and step.params["to"] == self._format

    def _before_holding(self, number: int) -> int:
        """A value that is about to be rounded to T gains nothing from being held in T first."""
        return self._unheld.get(number, number)

    def _hold(self, number: int, about: float | None) -> int:
        return self._applied(HOLD, number, about=about)

    def _applied(self, primitive: Primitive, number: int, **params: float | None) -> int:
        held, given = self._steps[number], {"to": self._format, **params}
        types = (TensorType(held.dtype, held.shape),)
        return self._append(Step(0, primitive, (number,), types, held.shape, held.dtype, given))

    def _append(self, step: Step) -> int:
        number, selects = len(self._steps), isinstance(step.primitive, SELECTING)
        self._steps.append(replace(step, number=number))
        if (
            step.dtype not in FORMATS
            or not step.args
            or (isinstance(step.primitive, Hold | Round) and step.params["to"] != FLOAT32)
            or (selects and self._on_grid.issuperset(step.args))
        ):
            self._on_grid.add(number)
        if self._is_held(number):
            self._unheld[number] = step.args[0]
        elif selects and step.dtype in FORMATS and not self._unheld.keys().isdisjoint(step.args):
            args = tuple(map(self._before_holding, step.args))
            self._steps.append(replace(step, number=number + 1, args=args))
            self._unheld[number] = number + 1
        return number
