"""A PyTorch function as a formula. PyTorch is imported only when one is traced."""

from collections.abc import Callable, Sequence
from typing import Any

from opgauge.reference.ir.expr import Expr


def trace(function: Callable[..., Any], arguments: Sequence[Any]) -> list[Expr]:
    """The tensors that `function` returns, flattened, each with PyTorch's dtype and shape.

    An argument that is an `Expr` is passed as a tensor, and any other as it is. Raises
    `InvalidInput` if the function cannot be traced or is random.
    """
    from opgauge.reference.importers.pytorch.tracing import traced

    return traced(function, arguments)
