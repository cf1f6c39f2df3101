"""An op: a signature, with the formula that gives it a meaning."""

import inspect
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache, partial
from typing import TypeAlias

import numpy as np

from opgauge.reference.ir.evaluation import evaluate
from opgauge.reference.ir.expr import Expr
from opgauge.reference.ir.graph import Graph
from opgauge.reference.numerics.exact import Exact
from opgauge.reference.primitives.conversions import as_stored
from opgauge.reference.primitives.leaves import placeholder
from opgauge.spec.dtypes import USUAL_FLOATS
from opgauge.spec.errors import BadDefinition, InvalidInput
from opgauge.spec.formats import FORMATS, Array, Shape
from opgauge.spec.forms import Form
from opgauge.spec.shapes import Irregular, OutputRule
from opgauge.spec.signature import Call, Signature, Tensor, TensorType

Formula: TypeAlias = Callable[..., Expr | tuple[Expr, ...]]
"""Takes the inputs in signature order, any attributes that it names, and the reduced `axes`."""

RECENT = 2048
"""How many traces are kept: a case is traced to be generated, sifted and judged."""


@dataclass(frozen=True, kw_only=True)
class Op(Signature):
    formula: Formula
    forms: tuple[Form, ...] = field(default=(), hash=False)
    """The ways in which generated cases call it, if the signature's rules do not say."""
    sizes: Mapping[str, tuple[int, ...]] = field(default_factory=dict, hash=False)
    """The only values that generated cases give to these dimensions."""
    native: Callable[[Call, Mapping[str, Array]], Mapping[str, Array]] | None = None
    """Runs the function that the formula was traced from, at its own types."""

    @property
    def notes(self) -> str:
        """The formula's docstring: a summary and then, after `---`, where sources disagree."""
        return inspect.getdoc(self.formula) or ""

    def bind(
        self,
        inputs: Mapping[str, TensorType],
        attrs: Mapping[str, object],
        outputs: Mapping[str, str | None] | None = None,
    ) -> Call:
        """Check the inputs and attributes, fill in defaults and infer the outputs.

        `outputs` asks for optional outputs. A dtype beside a name is taken if the op allows it.
        """
        call, scope = self.check(inputs, attrs)
        asked = outputs or {}
        wanted = [each for each in self.outputs if not each.optional or each.name in asked]
        ruled = {t.name: t.shape.infer(scope) for t in wanted if not isinstance(t.shape, Irregular)}
        results: Mapping[str, Expr] = {}
        # A formula need not cope with calls whose outputs are known to be empty.
        empty = len(ruled) == len(wanted) and all(0 in shape for shape in ruled.values())
        with suppress(*[BadDefinition] * empty):
            results = _traced(Tracing.of(call))
        types = {}
        for tensor in wanted:
            name, result = tensor.name, results.get(tensor.name)
            shape = ruled[name] if name in ruled else results[name].shape
            if result is not None and _squeezed(result.shape) != _squeezed(shape):
                raise BadDefinition(
                    f"the formula of {self.name} gives {name} the shape {list(result.shape)}, "
                    f"and its signature says {tensor.shape}, which is {list(shape)}"
                )
            dtype, *others = _output_dtypes(tensor, call, result)
            types[name] = TensorType(
                next((t for t in others if t == asked.get(name)), dtype), shape
            )
        return replace(call, outputs=types)

    def results(self, call: Call) -> dict[str, Expr]:
        """The formula's expression for every output, wanted or not."""
        inputs = {name: placeholder(name, tensor) for name, tensor in call.inputs.items()}
        try:
            returned = call.partial(self.formula, inputs, axes=call.axes)()
        except InvalidInput:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            line = f" (at {frames[0].filename}:{frames[0].lineno})" if frames else ""
            given = ", ".join(f"{name} {tensor}" for name, tensor in call.inputs.items())
            cause = f"{type(error).__name__}: {error}{line}"
            raise BadDefinition(f"the formula of {self.name} fails on {given}: {cause}") from None
        results = returned if isinstance(returned, tuple | list) else (returned,)
        if len(results) != len(self.outputs) or not all(isinstance(r, Expr) for r in results):
            names = ", ".join(tensor.name for tensor in self.outputs)
            raise BadDefinition(f"the formula of {self.name} should return a tensor for {names}")
        return {tensor.name: result for tensor, result in zip(self.outputs, results, strict=True)}

    def graph(self, call: Call) -> Graph:
        return _graph(Tracing.of(call), tuple(call.outputs.items()))

    def __reduce__(self) -> tuple[Callable[[], Signature], tuple[()]]:
        """A backend's process gets the signature alone, and never sees the formula."""
        return partial(Signature, **{f.name: getattr(self, f.name) for f in fields(Signature)}), ()


@dataclass(frozen=True)
class Tracing:
    """A call, which equals any other that would give the same trace."""

    key: tuple[object, ...]
    call: Call = field(compare=False)

    @classmethod
    def of(cls, call: Call) -> "Tracing":
        op, given = op_of(call), (*call.inputs.items(), *call.attrs.items())
        return cls((op.id, op.formula, call.axes, *given), call)


@lru_cache(RECENT)
def _traced(tracing: Tracing) -> dict[str, Expr]:
    return op_of(tracing.call).results(tracing.call)


def op_of(call: Call) -> Op:
    assert isinstance(call.op, Op), "a call loses its formula when it is sent to a backend"
    return call.op


def graph_of(call: Call) -> Graph:
    return op_of(call).graph(call)


@lru_cache(RECENT)
def _graph(tracing: Tracing, outputs: tuple[tuple[str, TensorType], ...]) -> Graph:
    return graph_from(_traced(tracing), outputs)


def graph_from(results: Mapping[str, Expr], outputs: Iterable[tuple[str, TensorType]]) -> Graph:
    roots = {}
    for name, tensor in outputs:
        # A closing reshape moves no element, so the output is compared in the shape before it.
        result = results[name]
        unshaped = result.args[0] if result.primitive.name == "reshape" else result
        roots[name] = as_stored(unshaped, tensor.dtype)
    return Graph.trace(roots)


def exact_outputs(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Each output before its last rounding, as an array of mpmath numbers or of integers."""
    with np.errstate(all="ignore"):
        outputs = evaluate(graph_of(call), Exact(), inputs)
    return {name: values.reshape(call.outputs[name].shape) for name, values in outputs.items()}


def _output_dtypes(tensor: Tensor[OutputRule], call: Call, result: Expr | None) -> tuple[str, ...]:
    """The type that an output has, and then any that it may be asked for in."""
    if tensor.fixed_dtypes:
        return tensor.fixed_dtypes
    own = call.inputs[tensor.dtype].dtype if tensor.dtype in call.inputs else call.dtype
    # Floating-point results are stored as T, unless the formula ends in a conversion.
    is_float = result is None or (result.dtype in FORMATS and own in USUAL_FLOATS)
    if result is not None and not tensor.dtype and (not is_float or result.params.get("required")):
        own = result.dtype
    return (own, call.dtype, "float32") if {own, call.dtype} <= {*USUAL_FLOATS} else (own,)


def _squeezed(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)
