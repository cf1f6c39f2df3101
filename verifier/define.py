"""Everything that a file needs to define an op of its own."""

from collections.abc import Callable

from opgauge.reference import vocabulary
from opgauge.reference.formulas import FORMULAS, Formula
from opgauge.reference.ops.registry import OPS
from opgauge.spec.attributes import Axes, Axis, Choice, FirstAxis, Float, Int
from opgauge.spec.errors import InvalidInput
from opgauge.spec.shapes import BroadcastsTo, Dims, Elements, Reduced
from opgauge.spec.signature import Signature, Tensor

__all__ = [
    "Axes", "Axis", "BroadcastsTo", "Choice", "Dims", "Elements", "FirstAxis", "Float", "Int",
    "Reduced", "Signature", "Tensor", "define", "vocabulary",
]  # fmt: skip


def define(signature: Signature) -> Callable[[Formula], Formula]:
    """A decorator that makes a formula, with this signature, an op like any bundled one."""

    def register(formula: Formula) -> Formula:
        if any(
            op.name.lower() == signature.name.lower() and op != signature for op in OPS.values()
        ):
            raise InvalidInput(f"another op is already called {signature.name}")
        OPS[signature.id], FORMULAS[signature.id] = signature, formula
        return formula

    return register
