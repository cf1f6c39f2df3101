"""The little complex arithmetic that rotary embeddings are often written in.

A complex tensor is a view of pairs of real numbers, so each op is traced as ops on those.
"""

from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves, tree_map_only

from opgauge.reference.importers.pytorch.aten import name
from opgauge.spec.errors import InvalidInput

_ON_EACH_PART = (
    "_to_copy", "add", "cat", "clone", "index", "index_select", "neg", "stack", "sub", "sum",
)  # fmt: skip


def is_among(*trees: Any) -> bool:
    return any(isinstance(each, Tensor) and each.is_complex() for each in tree_leaves(trees))


def fill(result: Any, op: OpOverload, args: Any, kwargs: Any) -> None:
    """Write to `result` what the op gives."""
    if not (isinstance(result, Tensor) and result.is_complex()):
        raise _refusal(op)
    torch.view_as_real(result).copy_(torch.stack(_computed(op, args, kwargs), -1))


def _computed(op: OpOverload, args: Any, kwargs: Any) -> list[Tensor]:
    match name(op), args:
        case "complex", (real, imaginary):
            return list(torch.broadcast_tensors(real, imaginary))
        case "polar", (size, angle):
            return [size * angle.cos(), size * angle.sin()]
        case "mul", (Tensor() as x, Tensor() as y) if x.is_complex() and y.is_complex():
            (a, b), (c, d) = _parts(x), _parts(y)
            return [a * c - b * d, a * d + b * c]
    reals = [x for x in tree_leaves(args) if isinstance(x, Tensor) and x.is_floating_point()]
    adds_a_real = name(op) in ("add", "sub") and not all(map(is_among, args[:2]))
    if name(op) not in _ON_EACH_PART or reals or adds_a_real:
        raise _refusal(op)
    others = {key: value for key, value in kwargs.items() if key != "dtype"}
    return [op(*_with_part(args, place), **others) for place in range(2)]


def _with_part(args: Any, place: int) -> Any:
    return tree_map_only(Tensor, lambda x: _parts(x)[place] if x.is_complex() else x, args)


def _parts(x: Tensor) -> tuple[Tensor, Tensor]:
    real, imaginary = torch.view_as_real(x.conj() if x.is_conj() else x).unbind(-1)
    return real, -imaginary if x.is_conj() else imaginary


def _refusal(op: OpOverload) -> InvalidInput:
    return InvalidInput(
        f"it calls {name(op)} with complex numbers, which can only be made from their parts or by "
        "polar, moved about, and added to or multiplied by each other"
    )
