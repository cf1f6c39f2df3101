"""What a planted kernel is, and which ops it can be planted in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from opgauge.cases.factors import Factors
from opgauge.cases.sketch import Sketch
from opgauge.planted.simulation import Simulation
from opgauge.reference.ops.op import Op, graph_of
from opgauge.spec.attributes import Choice
from opgauge.spec.formats import Array
from opgauge.spec.shapes import BroadcastsTo
from opgauge.spec.signature import Call

Change: TypeAlias = Callable[[Simulation], Simulation]


@dataclass(frozen=True)
class Planted:
    name: str
    """Reads after "matches"."""
    change: Change
    needs: str = ""
    """Traits of the op, all of which it must have. `a|b` is either, and `!a` is its absence."""
    kind: str = ""
    instead: str = ""
    """What the op does instead, where that is worth saying."""

    def applies_to(self, op: Op) -> bool:
        has = traits(op)
        return all(
            need[1:] not in has if need[0] == "!" else has & set(need.split("|"))
            for need in self.needs.split()
        )

    def run(self, call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
        try:
            return self.change(Simulation(call, inputs)).run()
        except ValueError:  # The change makes no sense for this formula's shapes.
            return Simulation(call, inputs).run()


@cache
def traits(op: Op) -> frozenset[str]:
    """The words in an op's formula, the roles and attributes in its signature, and the like."""
    steps = graph_of(Sketch(op, "float16", left_out=frozenset()).point().call).steps
    found = {step.primitive.name for step in steps} | {attr.name for attr in op.attrs}
    found |= {tensor.role for tensor in op.tensors}
    facts = {
        "reduction": found & {"sum", "mean", "matmul"},
        "required_rounding": any(step.params.get("required") for step in steps),
        "axis_attribute": Factors(op).reduction,
        "choice": any(isinstance(attr, Choice) and attr.values[1:] for attr in op.attrs),
        "optional_input": any(tensor.optional and tensor.role != "index" for tensor in op.inputs),
        "broadcast": any(
            isinstance(t.shape, BroadcastsTo) and not t.shape.whole for t in op.inputs
        ),
        "two_data": sum(tensor.role == "data" for tensor in op.inputs) > 1,
    }
    return frozenset(found | {fact for fact, holds in facts.items() if holds})
