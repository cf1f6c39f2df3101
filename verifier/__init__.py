"""Verify ML operator kernels against a high-precision reference with derived error bounds."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opgauge.api import Verdict, assert_correct, check, expect
    from opgauge.reference.numerics.bounded import Expected

__all__ = ["Expected", "Verdict", "assert_correct", "check", "expect"]


def __getattr__(name: str) -> object:
    """Load the API on first use, so that the command line and pytest start without NumPy."""
    if name in __all__:
        return getattr(import_module("opgauge.api"), name)
    raise AttributeError(f"module 'opgauge' has no attribute {name!r}")
