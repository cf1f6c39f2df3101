"""What kind of op an ATen op is, by its schema and tags, and how it breaks into others."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves

from opgauge.reference.importers.pytorch import attention
from opgauge.spec.errors import InvalidInput

_BEYOND_THE_CORE = (
    "_native_batch_norm_legit", "_native_batch_norm_legit_no_training", "addmv", "elu", "hardtanh",
    "leaky_relu", "native_batch_norm", "native_group_norm", "native_layer_norm", "repeat",
    "diagonal_scatter", "as_strided_scatter", "unbind_copy", "view_copy", "permute_copy",
    "narrow_copy", "as_strided_copy", "dist",
)  # fmt: skip
"""Ops of core ATen that have no rule here, and whose decomposition loses nothing."""
_UNDECLARED_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")
_WITH_STATISTICS = ("native_layer_norm", "native_batch_norm", "_native_batch_norm_legit")


def name(op: OpOverload) -> str:
    return str(op.overloadpacket.__name__)


def check(op: OpOverload, args: Any, kwargs: Any) -> None:
    if op.namespace not in ("aten", "prims"):
        raise InvalidInput(f"it calls {op.name()}, and a reference must be made of ATen's ops")
    if op is torch.ops.aten.view.dtype and args[0].dtype != args[1]:
        raise InvalidInput(f"it reads the bits of a {args[0].dtype} tensor as {args[1]}")
    if torch.Tag.nondeterministic_seeded in op.tags and not is_composite(op):
        given = _by_name(op, args, kwargs)
        if given.get("dropout_p", given.get("train", given.get("training", True))):
            advice = ". Dropout needs p=0, or a module in eval mode"
            is_dropout = "dropout" in name(op) or name(op) == "bernoulli_" or "dropout_p" in given
            raise InvalidInput(f"it is random: it calls {name(op)}{advice * is_dropout}")


@cache
def is_composite(op: OpOverload) -> bool:
    """Whether PyTorch itself runs it as other ops."""
    has = partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    return bool(torch._C._dispatch_has_kernel(op.name())) and (
        has("CompositeImplicitAutograd") and not has("CPU")
    )


def is_view(op: OpOverload) -> bool:
    changes_view = torch.Tag.inplace_view in op.tags
    return bool(op.is_view) or changes_view or name(op) in _UNDECLARED_VIEWS


def redefines_ops(tensor: torch.Tensor) -> bool:
    """Whether it is of a subclass that gives its elements a meaning of its own."""
    own = set(type(tensor).__mro__) - set(torch.nn.Parameter.__mro__)
    return any({"__torch_function__", "__torch_dispatch__"} & vars(each).keys() for each in own)


def stays_float32(op: OpOverload, place: int) -> bool:
    """A GPU keeps the statistics that these norms save for their gradients in float32."""
    return place > 0 and name(op) in _WITH_STATISTICS


def operand_type(args: Any, result: torch.Tensor | None) -> torch.dtype:
    """The type to which an op converts its operands. A comparison's is not that of its result."""
    assert result is not None
    if result.dtype == torch.bool and len(args) == 2 and not isinstance(args[1], list):
        return torch.result_type(*args)
    return result.dtype


def without_mutation(
    op: OpOverload, args: Any, kwargs: Any
) -> tuple[list[torch.Tensor], Callable[[], Any]]:
    """The tensors that the op overwrites, and a call that returns what it writes to them."""
    written = [each for each in op._schema.arguments if each.is_write]
    given, outs = _by_name(op, args, kwargs), {each.name for each in written if each.is_out}
    if op is torch.ops.prims.copy_to.default:
        return [args[0]], partial(torch.ops.aten.copy, *args)
    if not (outs or name(op).endswith("_")):
        raise InvalidInput(f"it calls {op.name()}, which changes its arguments in an unknown way")
    functional = getattr(torch.ops.aten, name(op).removesuffix("_"))
    others = {key: value for key, value in kwargs.items() if key not in outs}
    return tree_leaves([given[each.name] for each in written]), partial(functional, *args, **others)


def decomposition_of(op: OpOverload) -> Callable[..., Any] | None:
    return _decompositions().get(op)


@cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    more = get_decompositions([getattr(torch.ops.aten, each) for each in _BEYOND_THE_CORE])
    table: dict[Any, Any] = {**_core_aten_decompositions_post_autograd(), **more}
    # One that works in place is traced as its plain form, so that its result is rounded.
    return {
        op: decomposition
        for op, decomposition in table.items()
        if not op._schema.is_mutable or op is torch.ops.aten._native_batch_norm_legit.default
    } | attention.DECOMPOSITIONS


def _by_name(op: OpOverload, args: Any, kwargs: Any) -> dict[str, Any]:
    parameters = op._schema.arguments
    defaults = {each.name: each.default_value for each in parameters}
    return defaults | dict(zip(defaults, args, strict=False)) | dict(kwargs)
