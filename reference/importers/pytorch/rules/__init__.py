"""ATen's ops in the words of formulas, by family."""

from torch._ops import OpOverload

from opgauge.reference.importers.pytorch.rules import (
    convolution,
    indexing,
    interpolation,
    pointwise,
    pooling,
    products,
    reductions,
    tensors,
)
from opgauge.reference.importers.pytorch.rules.rule import Rule as Rule

_FAMILIES = (
    convolution,
    indexing,
    interpolation,
    pointwise,
    pooling,
    products,
    reductions,
    tensors,
)
_RULES: dict[str, Rule] = {name: rule for each in _FAMILIES for name, rule in each.RULES.items()}


def rule_for(op: OpOverload) -> Rule | None:
    name = op.overloadpacket.__name__
    name = name if op.namespace == "aten" else f"{op.namespace}::{name}"
    return _RULES.get(f"{name}.{op._overloadname}") or _RULES.get(name)
