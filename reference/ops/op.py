"""An op: a signature, with the formula that gives it a meaning."""

import inspect
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opgauge.reference.ir.evaluation import evaluate
from opgauge.reference.ir.expr import Expr
from opgauge.reference.ir.graph import Graph
from opgauge.reference.numerics.exact import Exact
from opgauge.reference.primitives.conversions import as_stored
from opgauge.reference.primitives.leaves import placeholder
from opgauge.spec.attributes import Axes, Axis, FirstAxis
from opgauge.spec.dtypes import INTEGERS, USUAL_FLOATS
from opgauge.spec.errors import BadDefinition, InvalidInput, Unsupported
from opgauge.spec.formats import FORMATS, Array, Shape
from opgauge.spec.forms import Form
from opgauge.spec.shapes import Irregular, OutputRule
from opgauge.spec.signature import Call, Signature
from opgauge.spec.tensors import AS_COMPUTED, Tensor, TensorType

Formula: TypeAlias = Callable[..., Expr | Sequence[Expr | None]]
"""Takes the inputs in signature order, any attributes that it names, and the reduced `axes`.

It gives None, or nothing, for an optional output that the call cannot have.
"""

RECENT = 2048
"""How many traces are kept: a case is traced to be generated, sifted and judged."""
LARGEST_CONTROL = 1 << 21
"""In elements. A control input's values are kept with its call."""


class Asked(NamedTuple):
    """What a fixture or a caller says of an output, if anything."""

    dtype: str | None = None
    shape: Shape | None = None


Implied: TypeAlias = Callable[[Mapping[str, Asked], Mapping[str, Any]], Mapping[str, Any]]
"""From the outputs that are asked for and the attributes that are given, defaults for others."""
Arrange: TypeAlias = Callable[[Call, Mapping[str, Array], Mapping[str, Array]], Mapping[str, Array]]
"""From the inputs and some outputs that may come in any order, those in the formula's order."""


@dataclass(frozen=True, kw_only=True)
class Op(Signature):
    formula: Formula
    forms: tuple[Form, ...] = field(default=(), hash=False)
    """The ways in which generated cases call it, if the signature's rules do not say."""
    sizes: Mapping[str, tuple[int, ...]] = field(default_factory=dict, hash=False)
    """The only values that generated cases give to these dimensions."""
    grows: tuple[str, ...] = ()
    """Those of them that large cases and fuzzing may give any other value."""
    patterns: tuple[str, ...] | None = None
    """The only ones that the covering array gives its data, besides the usual one."""
    implied: Implied | None = None
    arrange: Arrange | None = None
    has_peer: bool = True
    """Whether someone else's implementation exists that the formula is held against."""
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
        outputs: Mapping[str, Asked] | None = None,
        read: Callable[[str], Array] | None = None,
    ) -> Call:
        """Check the inputs and attributes, fill in defaults and infer the outputs.

        `outputs` asks for optional outputs. A dtype beside a name is taken if the op allows it.
        `read` gives the values of a control input.
        """
        asked = outputs or {}
        if self.implied:
            attrs = {**self.implied(asked, attrs), **attrs}
        call, scope = self.check(inputs, attrs)
        for name in (each.name for each in self.inputs if each.control):
            if (given := call.inputs.get(name)) and read:
                call.inputs[name] = _with_contents(name, given, read)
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
            if results and result is None:
                raise InvalidInput(f"{self.name} has no output {name} with these inputs")
            shape = ruled[name] if name in ruled else results[name].shape
            if result is not None and _squeezed(result.shape) != _squeezed(shape):
                raise BadDefinition(
                    f"the formula of {self.name} gives {name} the shape {list(result.shape)}, "
                    f"and its signature says {tensor.shape}, which is {list(shape)}"
                )
            dtype, *others = _output_dtypes(tensor, call, result)
            preferred = asked.get(name, Asked()).dtype
            types[name] = TensorType(next((t for t in others if t == preferred), dtype), shape)
        return replace(call, outputs=types)

    def possible_outputs(self, call: Call) -> list[str]:
        """Those that a call with these inputs could ask for."""
        return [t.name for t in self.outputs] if call.is_empty else [*_traced(Tracing.of(call))]

    def applied(self, call: Call, inputs: Mapping[str, Expr]) -> Sequence[Expr | None]:
        """The formula of some expressions, in place of the call's own inputs."""
        known = {n: each.values for n, each in call.inputs.items() if each.contents is not None}
        reduces = any(isinstance(attr, FirstAxis | Axis | Axes) for attr in self.attrs)
        names = [each.name for each in (*self.inputs, *self.attrs)]
        axes = {"axes": call.axes} if reduces or "axes" not in names else {}
        returned = call.partial(self.formula, {**inputs, **known}, **axes)()
        return returned if isinstance(returned, tuple | list) else (returned,)

    def results(self, call: Call) -> dict[str, Expr]:
        """The formula's expression for every output that the call can have, wanted or not."""
        inputs = {name: placeholder(name, tensor) for name, tensor in call.inputs.items()}
        try:
            results = self.applied(call, inputs)
        except (InvalidInput, Unsupported):
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[2:]
            line = f" (at {frames[0].filename}:{frames[0].lineno})" if frames else ""
            given = ", ".join(f"{name} {tensor}" for name, tensor in call.inputs.items())
            cause = f"{type(error).__name__}: {error}{line}"
            raise BadDefinition(f"the formula of {self.name} fails on {given}: {cause}") from None
        if len(results) > len(self.outputs) and self.outputs[-1].optional:
            raise Unsupported(f"{self.name} gives at most {len(self.outputs)} outputs")
        pairs = zip(self.outputs, results, strict=False)
        named = {tensor.name: result for tensor, result in pairs if isinstance(result, Expr)}
        lacks = any(not (tensor.optional or tensor.name in named) for tensor in self.outputs)
        if lacks or len(named) < sum(result is not None for result in results):
            names = ", ".join(tensor.name for tensor in self.outputs)
            raise BadDefinition(f"the formula of {self.name} should return a tensor for {names}")
        return named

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


def only_moves(call: Call) -> bool:
    """Whether every float that it gives is a copy of one that it was given, in the same type."""
    floats = {tensor.dtype for tensor in call.tensors.values()} & FORMATS.keys()
    return len(floats) < 2 and all(
        position in step.primitive.copies(step) and step.dtype == operand.dtype
        for step in graph_of(call).steps
        for position, operand in enumerate(step.operands)
        if operand.dtype in FORMATS
    )


@lru_cache(RECENT)
def _graph(tracing: Tracing, outputs: tuple[tuple[str, TensorType], ...]) -> Graph:
    return graph_from(_traced(tracing), outputs)


def graph_from(results: Mapping[str, Expr], outputs: Iterable[tuple[str, TensorType]]) -> Graph:
    roots = {}
    for name, tensor in outputs:
        if name not in results:
            raise InvalidInput(f"the formula gives no {name} for this call")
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


def _with_contents(name: str, tensor: TensorType, read: Callable[[str], Array]) -> TensorType:
    if tensor.size > LARGEST_CONTROL:
        raise Unsupported(
            f"{name} decides a shape, so it may have at most {LARGEST_CONTROL:,} elements"
        )
    values = np.broadcast_to(read(name), tensor.shape)
    if tensor.dtype in INTEGERS and not np.array_equal(values, values.astype(tensor.dtype)):
        raise InvalidInput(f"{tensor.dtype} cannot hold the values of {name}")
    with np.errstate(over="ignore"):
        return replace(tensor, contents=values.astype(tensor.dtype).tobytes())


def _output_dtypes(tensor: Tensor[OutputRule], call: Call, result: Expr | None) -> tuple[str, ...]:
    """The type that an output has, and then any that it may be asked for in."""
    if tensor.fixed_dtypes:
        return tensor.fixed_dtypes
    if tensor.dtype == AS_COMPUTED and result is not None:
        return (result.dtype,)
    if result is not None and result.dtype in tensor.or_dtypes and result.dtype not in FORMATS:
        return (result.dtype,)
    own = call.inputs[tensor.dtype].dtype if tensor.dtype in call.inputs else call.dtype
    # Floating-point results are stored as T, unless the formula ends in a conversion.
    is_float = result is None or (result.dtype in FORMATS and own in USUAL_FLOATS)
    if result is not None and not tensor.dtype and (not is_float or result.params.get("required")):
        own = result.dtype
    others = (call.dtype, "float32", *(each for each in tensor.or_dtypes if each in FORMATS))
    return (own, *others) if {own, call.dtype} <= {*USUAL_FLOATS} else (own,)


def _squeezed(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)
