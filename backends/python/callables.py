"""Giving any callable a signature, which says what attributes it is passed."""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any


def with_signature(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """A keyword that a `partial` has bound stays as it is, whatever the case's attributes are."""
    if inspect.isfunction(kernel) and not hasattr(kernel, "__wrapped__"):
        return kernel
    bound = kernel.keywords if isinstance(kernel, partial) else {}
    try:
        parameters = inspect.signature(declaration(kernel)).parameters
    except ValueError:  # Written in C, like torch.tanh. It gets the inputs alone.
        parameters = inspect.Signature().parameters

    def call(*inputs: Any, **named: Any) -> Any:
        return kernel(*inputs, **named | bound)

    free = [parameter for name, parameter in parameters.items() if name not in bound]
    vars(call)["__signature__"] = inspect.Signature(free)
    return call


def declaration(kernel: Any) -> Any:
    """What declares the parameters. A PyTorch module takes anything, and passes it to `forward`."""
    if isinstance(kernel, partial):
        return partial(declaration(kernel.func), *kernel.args, **kernel.keywords)
    if "torch" in sys.modules and isinstance(kernel, sys.modules["torch"].nn.Module):
        return getattr(kernel, "_orig_mod", kernel).forward  # torch.compile keeps the original.
    return kernel
