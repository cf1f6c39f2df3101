"""Calling the user's function on tensors that hold no data, and saying why if that fails."""

import random
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch._subclasses import fake_tensor
from torch.utils._pytree import tree_leaves

from opgauge.reference.importers.pytorch.precision import as_result, name_of, working
from opgauge.reference.importers.pytorch.recorder import Recorder
from opgauge.reference.importers.pytorch.stand_ins import NeedsCuda, StandIns, modules_restored
from opgauge.reference.ir.expr import Expr
from opgauge.spec.dtypes import DTYPES
from opgauge.spec.errors import InvalidInput

_NOT_THE_USERS = ("torch", "triton", "opgauge", "contextlib", "")
"""The last is code that a library has generated, which is in no module."""
_ONE_AT_A_TIME = threading.RLock()
"""A module holds stand-ins for its parameters while it is traced."""


def traced(function: Callable[..., Any], arguments: Sequence[Any]) -> list[Expr]:
    try:
        with _ONE_AT_A_TIME, _no_draws(), _settings():
            return _retried(function, arguments)
    except Exception as error:
        name = getattr(function, "__name__", type(function).__name__)
        raise InvalidInput(f"cannot trace {name}: {_cause(error)}{_line(error)}") from error


def _retried(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    device: str = "cpu",
    requires_grad: bool = False,
) -> list[Expr]:
    """No argument requires grad at first, since one that does cannot be changed in place."""
    try:
        return _results(function, arguments, device, requires_grad)
    except NeedsCuda:
        return _retried(function, arguments, "cuda", requires_grad)
    except RuntimeError as error:
        if requires_grad or "does not require grad" not in str(error):
            raise
        return _retried(function, arguments, device, True)


def _results(
    function: Callable[..., Any], arguments: Sequence[Any], device: str, requires_grad: bool
) -> list[Expr]:
    recorder = Recorder(device)

    def passed(argument: Any) -> Any:
        if not isinstance(argument, Expr):
            return argument
        if argument.dtype not in DTYPES:
            raise InvalidInput(_unfit("takes", argument.dtype))
        tensor = recorder.holding(working(argument), getattr(torch, argument.dtype))
        return tensor.requires_grad_(requires_grad and tensor.is_floating_point())

    with torch.inference_mode(False), torch.enable_grad():
        given = [passed(each) for each in arguments]
        with modules_restored(function, recorder), recorder.fakes, recorder, StandIns(recorder):
            returned = function(*given)
    tensors = [each for each in tree_leaves(returned) if isinstance(each, torch.Tensor)]
    if not tensors:
        raise InvalidInput(f"it returns {type(returned).__name__}, which holds no PyTorch tensor")
    if unfit := [name_of(each.dtype) for each in tensors if name_of(each.dtype) not in DTYPES]:
        raise InvalidInput(_unfit("returns", unfit[0]))
    return [as_result(recorder.read(recorder.fake_of(each)), each.dtype) for each in tensors]


def _unfit(verb: str, dtype: str) -> str:
    return f"it {verb} a {dtype} tensor, and a kernel can be judged only in {', '.join(DTYPES)}"


@contextmanager
def _settings() -> Iterator[None]:
    """Without vendors' libraries, whose ops have no rules, and without a log of each error."""

    def use(cudnn: bool, mkldnn: bool, no_log: bool) -> None:
        # Importing PyTorch's own test helpers freezes the public switches.
        torch._C._set_cudnn_enabled(cudnn)
        torch._C._set_mkldnn_enabled(mkldnn)
        fake_tensor.log.disabled = no_log

    before = torch.backends.cudnn.enabled, torch.backends.mkldnn.enabled, fake_tensor.log.disabled
    use(cudnn=False, mkldnn=False, no_log=True)
    try:
        yield
    finally:
        use(*before)


@contextmanager
def _no_draws() -> Iterator[None]:
    """A number drawn outside PyTorch would be taken for a constant."""
    pythons, numpys = random.getstate(), np.random.get_state()
    try:
        yield
        if random.getstate() != pythons or not all(
            map(np.array_equal, np.random.get_state(), numpys)
        ):
            raise InvalidInput("it is random: it draws from Python's or NumPy's generator")
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)


def _cause(error: Exception) -> str:
    if any(_package(frame) == "triton" for frame, _ in traceback.walk_tb(error.__traceback__)):
        return "it launches a Triton kernel, and a reference must be made of PyTorch's own ops"
    if isinstance(error, InvalidInput):
        return str(error)
    if isinstance(error, fake_tensor.DynamicOutputShapeException):
        return (
            f"the shape that {error.func} gives depends on a tensor's values. "
            "Keep the shape, and mask with torch.where"
        )
    if isinstance(error, fake_tensor.DataDependentOutputException):
        return f"{error.func} makes a Python value of a tensor's values"
    if isinstance(error, fake_tensor.UnsupportedOperatorException):
        return f"PyTorch cannot tell the shape that {error.func} gives without running it"
    return f"{type(error).__name__}: {error}".strip()


def _line(error: Exception) -> str:
    """The innermost line that is the user's, or failing that of a library that they call."""
    frames = traceback.walk_tb(error.__traceback__)
    outside = traceback.StackSummary.extract(
        (frame, line) for frame, line in frames if _package(frame) not in _NOT_THE_USERS
    )
    if not outside:
        return ""
    last = ([each for each in outside if "site-packages" not in each.filename] or outside)[-1]
    return f" (at {last.filename}:{last.lineno}{f': {last.line}' if last.line else ''})"


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]
